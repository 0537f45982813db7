/* SPDX-License-Identifier: BSD-3-Clause */

#include "domain.h"

#include <common/nic.h>
#include <common/sealing.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace ccbuf {

namespace {

constexpr size_t GUARD_SIZE  = 256;
constexpr uint8_t GUARD_BYTE = 0xa5;

size_t page_size()
{
    return sysconf(_SC_PAGESIZE);
}

} // namespace

std::string to_string(memory kind)
{
    return (kind == memory::SHARED) ? "shared" : "private";
}

span span::sub(size_t offset, size_t sub_length) const
{
    return {data + offset, sub_length, memh, rkey};
}

uint64_t span::address() const
{
    return reinterpret_cast<uintptr_t>(data);
}

bytes span::read() const
{
    return {data, data + length};
}

void span::write(const bytes &content) const
{
    std::copy(content.begin(), content.end(), data);
}

bytes span::randomize(random_source &random) const
{
    random.fill(data, length);
    return read();
}

testing::AssertionResult span::holds(const bytes &expected) const
{
    return same_bytes(expected, data, length);
}

no_cpu_access::no_cpu_access(const span &pages)
{
    size_t head = -pages.address() % page_size();

    m_start  = pages.data + head;
    m_length = (pages.length - head) / page_size() * page_size();

    /* A simulated NIC that is no bounce device uses the process's own mapping
     */
    if (!nic::is_simulated() || nic::is_bounce()) {
        EXPECT_EQ(0, mprotect(m_start, m_length, PROT_NONE));
    }
}

no_cpu_access::~no_cpu_access()
{
    EXPECT_EQ(0, mprotect(m_start, m_length, PROT_READ | PROT_WRITE));
}

uct_component_h component()
{
    uct_component_h found = nullptr;
    uct_component_attr_t attr;
    uct_component_h *components;
    unsigned count;

    require_ok(uct_query_components(&components, &count));
    for (unsigned i = 0; i < count; ++i) {
        attr.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME;
        if ((uct_component_query(components[i], &attr) == UCS_OK) &&
            (strcmp(attr.name, "ccbuf") == 0)) {
            found = components[i];
        }
    }
    uct_release_component_list(components);

    if (found == nullptr) {
        abort_test("UCX did not load the module; use 'contrib/dev run'");
    }

    return found;
}

std::vector<std::string> list_domains()
{
    std::vector<std::string> names;
    uct_component_attr_t attr;

    attr.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
    require_ok(uct_component_query(component(), &attr));
    if (attr.md_resource_count == 0) {
        return names;
    }

    std::vector<uct_md_resource_desc_t> resources(attr.md_resource_count);
    attr.field_mask   = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    attr.md_resources = resources.data();
    require_ok(uct_component_query(component(), &attr));

    names.reserve(resources.size());
    for (const uct_md_resource_desc_t &resource : resources) {
        names.emplace_back(resource.md_name);
    }

    return names;
}

ucs_status_t
domain::open(const settings &config, uct_md_h *md_p, const std::string &port)
{
    static const std::vector<std::string> names = list_domains();
    uct_md_config_t *md_config;
    ucs_status_t status;

    if (names.empty()) {
        abort_test("the module lists no device");
    }

    status = uct_md_config_read(component(), nullptr, nullptr, &md_config);
    if (status != UCS_OK) {
        return status;
    }

    for (const auto &[name, value] : config) {
        if (status == UCS_OK) {
            status = uct_config_modify(md_config, ("CCBUF_" + name).c_str(),
                                       value.c_str());
        }
    }

    if (status == UCS_OK) {
        std::string name = port.empty()   ? names[0] :
                           (port == "lo") ? "ccbuf_ip" :
                                            port.substr(0, port.find(':'));

        status = uct_md_open(component(), name.c_str(), md_config, md_p);
    }

    uct_config_release(md_config);
    return status;
}

domain::domain(const variant &v) :
    m_shares_memory(nic::tracks_shared_memory() && !is_environment_sealed())
{
    settings config = {{"BACKEND", v.backend}};

    /* So that private memory takes the CPU's routes on an ordinary NIC too */
    if (getenv("UCX_CCBUF_MAX_PINNED") == nullptr) {
        config.emplace_back("MAX_PINNED", "0");
    }

    require_ok(open(config, &m_md, v.port));
}

domain::~domain()
{
    static uct_component_h owner = component();

    check_guards();

    for (const uct_rkey_bundle_t &key : m_keys) {
        EXPECT_EQ(UCS_OK, uct_rkey_release(owner, &key));
    }

    for (uct_mem_h memh : m_handles) {
        EXPECT_EQ(UCS_OK, uct_md_mem_dereg(m_md, memh));
    }

    for (const block &b : m_blocks) {
        if (b.kind == memory::SHARED) {
            EXPECT_EQ(UCS_OK, uct_mem_free(&b.mem));
        } else {
            free(b.mem.address);
        }
    }

    uct_md_close(m_md);
}

uct_md_h domain::md() const
{
    return m_md;
}

uct_md_attr_t domain::md_attr() const
{
    uct_md_attr_t attr;

    require_ok(uct_md_query(m_md, &attr));
    return attr;
}

span domain::alloc(memory kind, size_t length, unsigned rights)
{
    size_t total = length + (2 * GUARD_SIZE);
    block b      = {kind, {}, {}};

    if (kind == memory::SHARED) {
        require_ok(mem_alloc(total, &b.mem, LOCAL_ACCESS));
        EXPECT_EQ(m_shares_memory, nic::is_shared(b.mem.address, total));
    } else {
        b.mem.address = malloc(total);
    }

    b.inner = {static_cast<uint8_t *>(b.mem.address) + GUARD_SIZE, length};
    m_blocks.push_back(b);
    memset(b.mem.address, GUARD_BYTE, total);
    memset(b.inner.data, 0, length);
    return reg(b.inner.data, length, rights);
}

span domain::reg(void *address, size_t length, unsigned rights)
{
    span range = {static_cast<uint8_t *>(address), length};

    require_ok(uct_md_mem_reg(m_md, address, length, rights, &range.memh));
    m_handles.push_back(range.memh);
    require_ok(unpack_key(pack_key(range.memh), &range.rkey));
    return range;
}

void domain::dereg(const span &range)
{
    m_handles.remove(range.memh);
    require_ok(uct_md_mem_dereg(m_md, range.memh));
}

ucs_status_t domain::mem_alloc(size_t length, uct_allocated_memory_t *mem,
                               unsigned rights, const char *name,
                               ucs_memory_type_t type) const
{
    uct_alloc_method_t method     = UCT_ALLOC_METHOD_MD;
    uct_mem_alloc_params_t params = {};

    params.field_mask = UCT_MEM_ALLOC_PARAM_FIELD_FLAGS |
                        UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE |
                        UCT_MEM_ALLOC_PARAM_FIELD_MDS |
                        UCT_MEM_ALLOC_PARAM_FIELD_NAME;
    params.flags     = rights;
    params.mem_type  = type;
    params.mds.mds   = &m_md;
    params.mds.count = 1;
    params.name      = name;
    return uct_mem_alloc(length, &method, 1, &params, mem);
}

span domain::view(const uct_allocated_memory_t &mem)
{
    span range = {static_cast<uint8_t *>(mem.address), mem.length, mem.memh};

    require_ok(unpack_key(pack_key(mem.memh), &range.rkey));
    return range;
}

bytes domain::pack_key(uct_mem_h memh) const
{
    bytes packed(md_attr().rkey_packed_size);

    require_ok(uct_md_mkey_pack(m_md, memh, packed.data()));
    return packed;
}

ucs_status_t domain::unpack_key(const bytes &packed, uct_rkey_t *rkey_p)
{
    uct_rkey_bundle_t key;
    ucs_status_t status = uct_rkey_unpack(component(), packed.data(), &key);

    if (status == UCS_OK) {
        m_keys.push_back(key);
        *rkey_p = key.rkey;
    }

    return status;
}

void domain::check_guards() const
{
    const bytes guard(GUARD_SIZE, GUARD_BYTE);

    for (const block &b : m_blocks) {
        EXPECT_TRUE(same_bytes(guard, b.mem.address, GUARD_SIZE))
                << "before a " << to_string(b.kind) << " buffer";
        EXPECT_TRUE(
                same_bytes(guard, b.inner.data + b.inner.length, GUARD_SIZE))
                << "after a " << to_string(b.kind) << " buffer";
    }
}

} // namespace ccbuf

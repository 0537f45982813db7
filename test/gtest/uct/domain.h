/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A memory domain of the module, and the memory that tests take from it. Every
 * buffer lies between guard bytes, which are checked when the domain closes.
 */

#ifndef CCBUF_TEST_DOMAIN_H
#define CCBUF_TEST_DOMAIN_H

#include <common/helpers.h>
#include <common/variant.h>
#include <uct/api/uct.h>

#include <list>

namespace ccbuf {

enum class memory {
    SHARED,
    PRIVATE
};

constexpr memory MEMORY_KINDS[] = {memory::SHARED, memory::PRIVATE};

constexpr unsigned LOCAL_ACCESS = UCT_MD_MEM_ACCESS_LOCAL_READ |
                                  UCT_MD_MEM_ACCESS_LOCAL_WRITE;

std::string to_string(memory kind);

/* Part of a registered range, usable as either side of an operation */
struct span {
    uint8_t *data   = nullptr;
    size_t length   = 0;
    uct_mem_h memh  = UCT_MEM_HANDLE_NULL;
    uct_rkey_t rkey = UCT_INVALID_RKEY;

    /* Unchecked, so that a test can point outside the registered range */
    span sub(size_t offset, size_t sub_length) const;
    uint64_t address() const;
    bytes read() const;
    void write(const bytes &content) const;
    /* Returns what it wrote */
    bytes randomize(random_source &random) const;
    testing::AssertionResult holds(const bytes &expected) const;
};

/* While this exists, any access to the pages of a span by the CPU is fatal */
class no_cpu_access {
public:
    explicit no_cpu_access(const span &pages);
    ~no_cpu_access();
    no_cpu_access(const no_cpu_access &)            = delete;
    no_cpu_access &operator=(const no_cpu_access &) = delete;

private:
    uint8_t *m_start;
    size_t m_length;
};

uct_component_h component();

/* The names of the domains that the module lists */
std::vector<std::string> list_domains();

class domain {
public:
    explicit domain(const variant &v);
    ~domain();
    domain(const domain &)            = delete;
    domain &operator=(const domain &) = delete;

    /* Settings are named without their prefix. With no port, the first
     * domain is opened. */
    static ucs_status_t
    open(const settings &config, uct_md_h *md_p, const std::string &port = "");

    uct_md_h md() const;
    uct_md_attr_t md_attr() const;

    /* A guarded buffer, registered with exactly its bounds and these rights */
    span
    alloc(memory kind, size_t length, unsigned rights = UCT_MD_MEM_ACCESS_ALL);

    /* Registered until dereg(), or until the domain closes */
    span
    reg(void *address, size_t length, unsigned rights = UCT_MD_MEM_ACCESS_ALL);
    void dereg(const span &range);

    /* A bare allocation, for the caller to pass to uct_mem_free() */
    ucs_status_t mem_alloc(size_t length, uct_allocated_memory_t *mem,
                           unsigned rights        = UCT_MD_MEM_ACCESS_ALL,
                           const char *name       = "user memory",
                           ucs_memory_type_t type = UCS_MEMORY_TYPE_HOST) const;

    /* An allocation as a span, with the handle that it came with */
    span view(const uct_allocated_memory_t &mem);

    bytes pack_key(uct_mem_h memh) const;
    ucs_status_t unpack_key(const bytes &packed, uct_rkey_t *rkey_p);

    void check_guards() const;

private:
    struct block {
        memory kind;
        uct_allocated_memory_t mem;
        span inner;
    };

    bool m_shares_memory;
    uct_md_h m_md = nullptr;
    std::vector<block> m_blocks;
    std::list<uct_mem_h> m_handles;
    std::vector<uct_rkey_bundle_t> m_keys;
};

} // namespace ccbuf

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

#include "host_test.h"

namespace ccbuf {

host_test::~host_test()
{
    for (const auto &[owner, mem] : m_allocations) {
        owner->close_iface();
        EXPECT_EQ(UCS_OK, uct_mem_free(&mem));
    }
}

void host_test::SetUp()
{
    uct_test::SetUp();
    CCBUF_NEEDS_SIMULATOR();
    if (!nic::is_efa()) {
        CCBUF_NEEDS_SHARED_TRACKING();
        CCBUF_SKIP_UNLESS(nic::has_mlx5(), "needs a build with mlx5dv");
    }
}

void host_test::set_cipher(const std::string &cipher)
{
    settings variables = {{"UCX_CCBUF_SEAL", "off"}};

    if (cipher == BY_DEFAULT) {
        variables = default_variables();
    } else if (!cipher.empty()) {
        CCBUF_SKIP_UNLESS(has_cipher(cipher), "needs a build with libsodium");
        variables = m_key.variables(cipher);
        variables.emplace_back("UCX_CCBUF_KEY_LIMIT", "256k");
    }

    m_mode.emplace(variables);
}

span host_test::alloc(entity &owner, memory kind, size_t length)
{
    uct_allocated_memory_t mem;

    if (kind == memory::PRIVATE) {
        return owner.alloc(kind, length);
    }

    require_ok(owner.mem_alloc(length, &mem));
    m_allocations.emplace_back(&owner, mem);
    return owner.view(mem).sub(0, length);
}

} // namespace ccbuf

/* SPDX-License-Identifier: BSD-3-Clause */

#ifdef HAVE_CONFIG_H
#include "config.h"
#endif

#include "host_test.h"

#include <unistd.h>

namespace ccbuf {

host_test::~host_test()
{
    for (const auto &[owner, mem] : m_allocations) {
        owner->close_iface();
        EXPECT_EQ(UCS_OK, uct_mem_free(&mem));
    }

    for (const auto &[name, value] : m_saved_variables) {
        if (value) {
            setenv(name.c_str(), value->c_str(), 1);
        } else {
            unsetenv(name.c_str());
        }
    }

    if (!m_key_file.empty()) {
        unlink(m_key_file.c_str());
    }
}

void host_test::SetUp()
{
    uct_test::SetUp();
    CCBUF_NEEDS_SHARED_TRACKING();
    CCBUF_SKIP_UNLESS(nic::has_mlx5(), "needs a build with mlx5dv");
}

void host_test::set_variable(const std::string &name, const std::string &value)
{
    const char *old = getenv(name.c_str());

    m_saved_variables.emplace(name, (old != nullptr) ?
                                            std::optional<std::string>(old) :
                                            std::nullopt);
    setenv(name.c_str(), value.c_str(), 1);
}

void host_test::set_cipher(const std::string &cipher)
{
    const bytes key = m_random.make_bytes(32);
    int fd;

    set_variable("UCX_CCBUF_SEAL", cipher.empty() ? "off" : "on");
    if (cipher.empty()) {
        return;
    }

#if !HAVE_SODIUM
    CCBUF_SKIP_UNLESS(cipher != "aegis128l", "needs a build with libsodium");
#endif

    m_key_file = testing::TempDir() + "ccbuf_key_XXXXXX";
    fd         = mkstemp(m_key_file.data());
    ASSERT_GE(fd, 0);
    EXPECT_EQ(key.size(), (size_t)write(fd, key.data(), key.size()));
    close(fd);

    set_variable("UCX_CCBUF_KEY_FILE", m_key_file);
    set_variable("UCX_CCBUF_CIPHER", cipher);
    set_variable("UCX_CCBUF_KEY_LIMIT", "256k");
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

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The base of the suites in which the simulated NIC plays a host that watches
 * or attacks. They run on the mlx5 back end or on an EFA, and choose the mode
 * themselves.
 */

#ifndef CCBUF_TEST_HOST_TEST_H
#define CCBUF_TEST_HOST_TEST_H

#include <common/sealing.h>
#include <uct/uct_test.h>

#include <optional>

namespace ccbuf {

class host_test : public uct_test {
protected:
    ~host_test() override;
    void SetUp() override;

    /* In place of a cipher: no setting at all, and so no key file */
    static constexpr const char *BY_DEFAULT = "default";

    /* For the entities that are added afterwards. "" is open mode. */
    void set_cipher(const std::string &cipher);

    /* SHARED stands for mem_alloc's memory, which sealing makes private */
    span alloc(entity &owner, memory kind, size_t length);

private:
    std::vector<std::pair<entity *, uct_allocated_memory_t>> m_allocations;
    key_file m_key{key_line(1)};
    std::optional<scoped_environment> m_mode;
};

} // namespace ccbuf

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The base of the suites in which the simulated NIC plays a host that watches
 * or attacks. They run on the mlx5 back end, and choose the mode themselves.
 */

#ifndef CCBUF_TEST_HOST_TEST_H
#define CCBUF_TEST_HOST_TEST_H

#include <uct/uct_test.h>

#include <map>
#include <optional>

namespace ccbuf {

class host_test : public uct_test {
protected:
    ~host_test() override;
    void SetUp() override;

    /* For the entities that are added afterwards. "" is open mode. */
    void set_cipher(const std::string &cipher);

    /* SHARED stands for mem_alloc's memory, which sealing makes private */
    span alloc(entity &owner, memory kind, size_t length);

private:
    void set_variable(const std::string &name, const std::string &value);

    std::map<std::string, std::optional<std::string>> m_saved_variables;
    std::vector<std::pair<entity *, uct_allocated_memory_t>> m_allocations;
    std::string m_key_file;
};

} // namespace ccbuf

#endif

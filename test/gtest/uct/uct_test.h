/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Fixtures of the UCT suites, and the routes, methods and sizes that they loop
 * over.
 */

#ifndef CCBUF_TEST_UCT_TEST_H
#define CCBUF_TEST_UCT_TEST_H

#include "cluster.h"

#include <common/test.h>

namespace ccbuf {

struct route {
    memory local;
    memory remote;
};

constexpr route ROUTES[] = {{memory::SHARED, memory::SHARED},
                            {memory::PRIVATE, memory::SHARED},
                            {memory::SHARED, memory::PRIVATE},
                            {memory::PRIVATE, memory::PRIVATE}};

std::string to_string(route r);

/* Several staging chunks and a ragged end */
constexpr size_t BULK_SIZE = (200 * KIB) + 3;

/* What an atomic leaves in a word of this many bytes */
uint64_t atomic_result(uct_atomic_op_t opcode, size_t width, uint64_t old_value,
                       uint64_t value, uint64_t compare);

uint64_t load_word(const void *address, size_t width);

class uct_test : public test, public cluster {
protected:
    uct_test();

    /* Every pool and queue at the least that the module accepts */
    static settings smallest_settings();

    /* In order: those around each threshold and the limit, and the small sizes:
     * all of them if the variant is exhaustive, and otherwise a sample */
    std::vector<size_t> interesting_sizes(size_t least, size_t limit);

    /* Cuts a span at random places; some of the pieces may be empty */
    span_list split(const span &whole, size_t count);

    /* Buffers of these sizes, at odd addresses, with zeroes between them */
    static span_list
    alloc_each(entity &owner, memory kind, const std::vector<size_t> &sizes);

    /* Shared and private buffers in turn, of this length in all */
    span_list alloc_mixed(entity &owner, size_t length, size_t count);

    /* Repeats the operation until the endpoint stays out of resources, which
     * takes a peer that has paused. Returns how often it was accepted. */
    size_t exhaust(endpoint &ep, const operation &op);

    /* Moves fresh data each way with zcopy, and compares it */
    void check_put_and_get(endpoint &ep, const span &local, const span &remote);

    /* Shows that the endpoint works: a message, then the above on each route */
    void check_traffic(endpoint &ep, entity &target, size_t length = BULK_SIZE);

    /* Waits for the error handler, which must be called once */
    void expect_one_error(const endpoint &ep);

    /* The call itself must fail, and say why in the log */
    void expect_invalid(endpoint &ep, const operation &op,
                        const std::string &words, site at = site());

    /* On a new endpoint, either the call fails, or the completion does and the
     * error handler is called once. The log must say why. */
    void expect_refused(entity &from, entity &to, const operation &op,
                        const std::string &words, site at = site());
};

/* Starts with two entities, and a connection from the first to the second */
class uct_pair_test : public uct_test {
protected:
    void SetUp() override;
    virtual settings pair_settings() const;

    entity &initiator() const;
    entity &target() const;
    endpoint &ep() const;

private:
    entity *m_target = nullptr;
    endpoint *m_ep   = nullptr;
};

} // namespace ccbuf

#endif

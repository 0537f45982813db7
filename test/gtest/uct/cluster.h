/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The entities that one thread drives, and the operations that it has started.
 * Both live as long as the cluster, so a test that ends early leaves the
 * transport no dangling pointer. Every wait has a deadline.
 */

#ifndef CCBUF_TEST_CLUSTER_H
#define CCBUF_TEST_CLUSTER_H

#include "operation.h"

namespace ccbuf {

class cluster {
public:
    explicit cluster(variant v);
    ~cluster();
    cluster(const cluster &)            = delete;
    cluster &operator=(const cluster &) = delete;

    entity &add_entity(const settings &config = {});
    entity &add_entity_on(const std::string &port);

    /* Gives each entity one turn */
    unsigned progress();
    void wait_until(const condition &done, site at = site());

    /* Progresses until nothing has happened for a while. That proves nothing
     * by itself: it is the chance for something wrong to happen. */
    void settle();

    /* A copy that stays in place, not yet started */
    operation &keep(const operation &op);

    /* Starts the operation, with progress for as long as resources lack */
    operation &attempt(endpoint &ep, const operation &op, site at = site());

    /* The same, but an error ends the test */
    operation &post(endpoint &ep, const operation &op, site at = site());

    /* Waits for success */
    void wait(const operation &op, site at = site());
    void wait_all(site at = site());
    operation &run(endpoint &ep, const operation &op, site at = site());
    void flush(endpoint &ep, site at = site());

    /* An endpoint whose connection has been made */
    endpoint &establish(entity &from, entity &to);

    /* Runs after each turn of each entity */
    std::function<void()> observer;

private:
    variant m_variant;
    std::deque<operation> m_operations;
    size_t m_awaited      = 0;
    unsigned m_idle_turns = 0;
    std::list<entity> m_entities;
};

} // namespace ccbuf

#endif

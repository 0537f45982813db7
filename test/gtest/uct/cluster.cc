/* SPDX-License-Identifier: BSD-3-Clause */

#include "cluster.h"

#include <sched.h>
#include <unistd.h>

namespace ccbuf {

cluster::cluster(variant v) : m_variant(std::move(v))
{
}

cluster::~cluster()
{
    /* Callbacks may refer to the test's body, which has returned */
    observer = nullptr;
    for (operation &op : m_operations) {
        op.on_done   = nullptr;
        op.on_unpack = nullptr;
    }

    for (entity &e : m_entities) {
        e.on_message = nullptr;
        e.paused     = false;
        e.slowdown   = 1;
        e.sleep_on   = 0;
        e.destroy_endpoints();
    }

    /* An iface that still has connections lingers when it is closed */
    settle();
    for (entity &e : m_entities) {
        e.close_iface();
    }

    for (const operation &op : m_operations) {
        op.check_completion_count();
    }
}

entity &cluster::add_entity(const settings &config)
{
    return m_entities.emplace_back(m_variant, config);
}

entity &cluster::add_entity_on(const std::string &port)
{
    variant placed = m_variant;

    placed.port = port;
    return m_entities.emplace_back(placed, settings());
}

unsigned cluster::progress()
{
    unsigned count = 0;

    for (entity &e : m_entities) {
        count += e.progress();
        if (observer) {
            observer();
        }
    }

    m_idle_turns = (count == 0) ? (m_idle_turns + 1) : 0;
    if (m_idle_turns > 1024) {
        /* Only a time-out takes this long, and it needs no core */
        usleep(100);
    } else if (count == 0) {
        /* The simulated NIC's thread may be waiting for this core */
        sched_yield();
    }

    return count;
}

void cluster::wait_until(const condition &done, site at)
{
    poll_until(
            [&] {
                if (done()) {
                    return true;
                }
                progress();
                return false;
            },
            at);
}

void cluster::settle()
{
    const double quiet_seconds = m_variant.late ? 0.005 : 0.002;
    const double give_up       = now() + 30;
    double last_event          = now();
    unsigned idle_turns        = 0;

    while (!m_entities.empty() &&
           ((idle_turns < 8) || (now() < last_event + quiet_seconds))) {
        ++idle_turns;
        if (progress() == 0) {
            continue;
        }

        idle_turns = 0;
        last_event = now();
        if (last_event > give_up) {
            ADD_FAILURE() << "the entities never came to rest";
            return;
        }
    }
}

operation &cluster::keep(const operation &op)
{
    return m_operations.emplace_back(op);
}

operation &cluster::attempt(endpoint &ep, const operation &op, site at)
{
    operation &kept = keep(op);

    wait_until([&] { return kept.start(ep) != UCS_ERR_NO_RESOURCE; }, at);
    return kept;
}

operation &cluster::post(endpoint &ep, const operation &op, site at)
{
    operation &kept = attempt(ep, op, at);

    if (kept.done()) {
        require_ok(kept.status(), at);
    }

    return kept;
}

void cluster::wait(const operation &op, site at)
{
    wait_until([&] { return op.done(); }, at);
    require_ok(op.status(), at);
}

void cluster::wait_all(site at)
{
    for (; m_awaited < m_operations.size(); ++m_awaited) {
        wait(m_operations[m_awaited], at);
    }
}

operation &cluster::run(endpoint &ep, const operation &op, site at)
{
    operation &kept = post(ep, op, at);

    wait(kept, at);
    return kept;
}

void cluster::flush(endpoint &ep, site at)
{
    run(ep, operation::ep_flush(), at);
}

endpoint &cluster::establish(entity &from, entity &to)
{
    endpoint &ep = from.connect(to);
    span word    = to.alloc(memory::PRIVATE, sizeof(uint64_t));

    run(ep, operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, 1));
    flush(ep);
    return ep;
}

} // namespace ccbuf

/* SPDX-License-Identifier: BSD-3-Clause */

/* Credit, shared memory and links grow with use, and come back */

#include "survival_test.h"

#include <cstring>

namespace ccbuf {

class test_budgets : public survival_test {
protected:
    static constexpr size_t LENGTH = 4 * MIB;

    static uint64_t shared_bytes()
    {
        return nic::counters().shared_bytes;
    }
};

TEST_P(test_budgets, a_busy_peer_gets_a_window_of_512_messages)
{
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep       = establish(from, to);
    const span payload = from.alloc(memory::PRIVATE,
                                    from.attr().cap.am.max_bcopy);

    const operation send = operation::am(method::BCOPY, {payload});

    /* The progress thread takes them, and no handler runs */
    to.paused = true;
    for (int i = 0; i < 512; ++i) {
        post(ep, send);
    }

    const size_t sent = 512 + exhaust(ep, send);

    EXPECT_LE(sent, 513U);

    to.paused = false;
    wait_until([&] { return to.inbox.size() == sent; });
}

TEST_P(test_budgets, pools_shrink_when_idle_and_grow_again)
{
    CCBUF_NEEDS_SHARED_TRACKING();
    CCBUF_NEEDS_PEER_QUEUES();
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep        = establish(from, to);
    const span local    = from.alloc(memory::PRIVATE, LENGTH),
               remote   = to.alloc(memory::PRIVATE, LENGTH);
    const uint64_t idle = shared_bytes();

    check_put_and_get(ep, local, remote);
    EXPECT_GT(shared_bytes(), idle + MIB);

    /* With no call of the owners. One empty slab is kept. */
    poll_until([&] {
        usleep(10000);
        return shared_bytes() <= idle + MIB;
    });

    check_put_and_get(ep, local, remote);
    EXPECT_GT(shared_bytes(), idle + MIB);
}

TEST_P(test_budgets, a_pool_that_could_not_grow_tries_again)
{
    CCBUF_NEEDS_SHARED_TRACKING();
    CCBUF_NEEDS_PEER_QUEUES();
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep        = establish(from, to);
    const span local    = from.alloc(memory::PRIVATE, LENGTH),
               remote   = to.alloc(memory::PRIVATE, LENGTH);
    const uint64_t idle = shared_bytes();

    {
        const scoped_nic_limits no_more({0, idle, 0, 0});

        check_put_and_get(ep, local, remote);
        m_log.expect("shared heap ran out");
    }

    poll_until([&] {
        check_put_and_get(ep, local, remote);
        return shared_bytes() > idle + MIB;
    });
}

TEST_P(test_budgets, pools_leave_the_last_quarter_of_the_cap_to_the_user)
{
    CCBUF_NEEDS_SHARED_TRACKING();
    CCBUF_NEEDS_DIRECT_RDMA();
    if (!in_fresh_process({{"UCX_CCBUF_MAX_SHARED", "16m"},
                           {"UCX_CCBUF_SLAB_SIZE", "1m"}})) {
        return;
    }

    entity &from = add_entity(), &to = add_entity();
    endpoint &ep = establish(from, to);
    uct_allocated_memory_t mem;

    while (shared_bytes() < 12 * MIB) {
        to.alloc(memory::SHARED, MIB);
    }

    const uint64_t before = shared_bytes();

    m_log.allow("raise UCX_CCBUF_MAX_SHARED");
    check_put_and_get(ep, from.alloc(memory::PRIVATE, LENGTH),
                      to.alloc(memory::PRIVATE, LENGTH));
    EXPECT_LE(shared_bytes(), before);
    require_ok(to.mem_alloc(16 * MIB - before - MIB, &mem));
    require_ok(uct_mem_free(&mem));
}

/* Each side numbers its messages and counts with atomics, so a loss or a repeat
 * would show */
TEST_P(test_budgets, links_are_closed_and_made_again_unseen)
{
    CCBUF_NEEDS_PEER_QUEUES();
    struct direction {
        endpoint *ep;
        entity *to;
        span word, number;
        uint64_t adds, messages;
    };

    const unsigned peers = 5, steps = GetParam().rounds(600);
    entity &center = add_entity({{"MAX_CONNECTIONS", "2"}});
    std::vector<direction> directions;
    auto add_direction = [&](entity &from, entity &to) {
        directions.push_back({&from.connect(to), &to,
                              to.alloc(MEMORY_KINDS[m_random.below(2)], 8),
                              from.alloc(memory::PRIVATE, 8), 0, 0});
    };

    for (unsigned i = 0; i < peers; ++i) {
        entity &peer = add_entity({{"MAX_CONNECTIONS", "1"}});

        add_direction(center, peer);
        add_direction(peer, center);
    }

    for (unsigned step = 0; step < steps; ++step) {
        const uint8_t id = m_random.below(directions.size());
        direction &d     = directions[id];

        switch (m_random.below(8)) {
        case 0:
            check_works(*d.ep, *d.to);
            break;
        case 1:
        case 2:
        case 3:
            post(*d.ep, operation::atomic_post(UCT_ATOMIC_OP_ADD, d.word, 1));
            ++d.adds;
            break;
        default:
            memcpy(d.number.data, &d.messages, sizeof(d.messages));
            post(*d.ep, operation::am(method::SHORT, {d.number}, id));
            ++d.messages;
            break;
        }
    }

    for (size_t id = 0; id < directions.size(); ++id) {
        const direction &d = directions[id];
        uint64_t next      = 0;

        flush(*d.ep);
        settle();
        EXPECT_EQ(d.adds, load_word(d.word.data, 8));
        for (const message &m : d.to->inbox) {
            if (m.id == id) {
                EXPECT_EQ(next++, load_word(m.data.data(), 8));
            }
        }
        EXPECT_EQ(d.messages, next);
        EXPECT_TRUE(d.ep->errors.empty());
    }
}

CCBUF_INSTANTIATE_ON(test_budgets, ending_variants());

} // namespace ccbuf

/* SPDX-License-Identifier: BSD-3-Clause */

/* Chunks whose copies finish late, and in any order, as on other threads */

#include "fixture.h"

#include <cstring>

namespace ccbuf {

class test_copies : public proto_test {
protected:
    static constexpr size_t CHUNK  = 16 * KIB;
    static constexpr size_t LENGTH = 3 * CHUNK;

    /* The initiator holds all of its leases, and both pools have grown */
    test_copies()
    {
        m_config.room = 32;
        m_a           = &add_party();
        m_b           = &add_party();
        m_ep          = connect(*m_a, *m_b);

        region &local              = add_region(*m_a, 16 * CHUNK);
        region &remote             = add_region(*m_b, 16 * CHUNK);
        m_a->faults().holds_copies = 1;
        completion &comp           = put(m_ep, local, remote);
        settle();
        m_a->faults().holds_copies = 0;
        require_ok(wait(comp));

        m_local  = &add_region(*m_a, LENGTH);
        m_remote = &add_region(*m_b, LENGTH);
    }

    /* All that the initiator starts arrives together, and the target's copies
     * are then held */
    void start_held_at_target(const std::function<void()> &start)
    {
        m_b->is_stopped = true;
        start();
        settle();
        m_b->is_stopped            = false;
        m_b->faults().holds_copies = 1;
        settle();
    }

    void finish()
    {
        m_a->faults().holds_copies = m_b->faults().holds_copies = 0;
        flush(m_ep);
    }

    party *m_a, *m_b;
    uct_ep_h m_ep;
    region *m_local, *m_remote;
};

TEST_P(test_copies, run_side_by_side_on_both_sides)
{
    for (bool is_put : {true, false}) {
        for (party *p : {m_a, m_b}) {
            m_random.fill(m_local->data.data(), LENGTH);
            p->faults().holds_copies = 1;
            m_b->is_stopped          = true;
            completion &comp         = is_put ? put(m_ep, *m_local, *m_remote) :
                                                get(m_ep, *m_local, *m_remote);
            settle();
            m_b->is_stopped = false;
            settle();
            EXPECT_GE(p->stats().copies, 2u);
            EXPECT_FALSE(comp.is_done());

            finish();
            EXPECT_TRUE(same_bytes(m_local->data, m_remote->data));
        }
    }
}

TEST_P(test_copies, a_get_that_has_arrived_outlives_its_target)
{
    m_a->faults().holds_copies = 1;
    completion &comp           = get(m_ep, *m_local, *m_remote);

    settle();
    ASSERT_GT(m_a->stats().copies, 0u);
    ASSERT_FALSE(comp.is_done());

    m_a->faults().holds_copies     = 0;
    m_a->faults().holds_copies_for = 20;
    m_log.allow("closed its iface");
    close(*m_b);
    EXPECT_EQ(UCS_OK, wait(comp));
    EXPECT_TRUE(same_bytes(m_remote->data, m_local->data));
    m_a->errors.clear();
}

TEST_P(test_copies, a_lone_chunk_leaves_within_the_call)
{
    region &local   = add_region(*m_a, CHUNK);
    unsigned before = m_a->stats().frames[UCT_CCBUF_FRAME_PUT_CHUNK];

    m_a->faults().holds_copies = 1;
    put(m_ep, local, *m_remote);
    EXPECT_EQ(before + has(UCT_CCBUF_CAP_ORDERED_WRITES),
              m_a->stats().frames[UCT_CCBUF_FRAME_PUT_CHUNK]);
    finish();
}

TEST_P(test_copies, short_operations_do_not_pass_an_outgoing_chunk)
{
    uint64_t word = m_random.next(), old = 0;
    uint8_t *last = &m_remote->data[LENGTH - sizeof(word)];
    const std::vector<std::function<ucs_status_t()>> calls = {
            [&] { return ep_send(m_ep, &word, 0, sizeof(word)); },
            [&] {
                return ep_put_short(m_ep, &word, sizeof(word), last,
                                    m_remote->key());
            },
            [&] {
                return ep_atomic(m_ep, UCT_ATOMIC_OP_ADD, 8, 1, 0, &old, last,
                                 m_remote->key(), &add_completion());
            }};

    for (const auto &call : calls) {
        m_a->faults().holds_copies = 1;
        put(m_ep, *m_local, *m_remote);
        settle();

        unsigned packets = m_a->stats().packets;
        EXPECT_FALSE(UCS_STATUS_IS_ERR(call()));
        settle();
        EXPECT_EQ(packets, m_a->stats().packets);
        finish();
    }

    EXPECT_EQ(0,
              memcmp(&old, &m_local->data[LENGTH - sizeof(old)], sizeof(old)));
}

TEST_P(test_copies, a_message_waits_for_the_puts_before_it)
{
    start_held_at_target([&] {
        put(m_ep, *m_local, *m_remote);
        settle();
    });
    ASSERT_GT(m_b->stats().copies, 0u);

    send(m_ep, bytes(8));
    settle();
    EXPECT_EQ(1u, m_b->messages.size());
    EXPECT_TRUE(same_bytes(m_local->data, m_remote->data));
    finish();
}

TEST_P(test_copies, a_short_put_waits_for_the_copies_before_it)
{
    uint64_t word = m_random.next();

    for (bool is_put : {true, false}) {
        m_random.fill(m_remote->data.data(), LENGTH);
        bytes moved = is_put ? m_local->data : m_remote->data, after = moved;

        start_held_at_target([&] {
            is_put ? put(m_ep, *m_local, *m_remote) :
                     get(m_ep, *m_local, *m_remote);
        });
        ASSERT_GT(m_b->stats().copies, 0u);
        require_ok(ep_put_short(m_ep, &word, sizeof(word),
                                &m_remote->data[CHUNK], m_remote->key()));
        settle();
        finish();

        memcpy(&after[CHUNK], &word, sizeof(word));
        EXPECT_TRUE(same_bytes(moved, m_local->data));
        EXPECT_TRUE(same_bytes(after, m_remote->data));
    }
}

TEST_P(test_copies, chunks_that_overlap_keep_their_order)
{
    for (unsigned i = 0; i < 20; ++i) {
        region &first   = add_region(*m_a, CHUNK),
               &second  = add_region(*m_a, CHUNK);
        region &between = add_region(*m_a, CHUNK),
               &remote  = add_region(*m_b, CHUNK);

        start_held_at_target([&] {
            put(m_ep, first, remote);
            get(m_ep, between, remote);
            put(m_ep, second, remote);
        });
        finish();
        EXPECT_TRUE(same_bytes(first.data, between.data));
        EXPECT_TRUE(same_bytes(second.data, remote.data));
    }
}

TEST_P(test_copies, none_touches_the_users_memory_after_a_cancel)
{
    for (bool is_put : {true, false}) {
        uct_ep_h ep    = connect(*m_a, *m_b);
        region &local  = add_region(*m_a, LENGTH);
        region &remote = add_region(*m_b, LENGTH);
        bytes sent     = local.data;

        m_a->faults().holds_copies = 1;
        completion &comp           = is_put ? put(ep, local, remote) :
                                              get(ep, local, remote);
        settle();
        ASSERT_GT(m_a->stats().copies, 0u);
        ep_flush(ep, UCT_FLUSH_FLAG_CANCEL, nullptr);
        EXPECT_EQ(UCS_ERR_CANCELED, wait(comp));

        std::fill(local.data.begin(), local.data.end(), 0);
        m_a->faults().holds_copies = 0;
        settle();
        EXPECT_TRUE(same_bytes(bytes(LENGTH, 0), local.data));
        EXPECT_TRUE(!is_put || same_bytes(sent, remote.data));
    }
}

TEST_P(test_copies, a_deregistered_range_is_not_written)
{
    start_held_at_target([&] { put(m_ep, *m_local, *m_remote); });
    ASSERT_GT(m_b->stats().copies, 0u);
    deregister(*m_remote);
    bytes before = m_remote->data;

    m_b->faults().holds_copies = 0;
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, take_error(*m_a, m_ep));
    settle();
    EXPECT_TRUE(same_bytes(before, m_remote->data));
}

TEST_P(test_copies, end_before_their_link_does)
{
    start_held_at_target([&] { put(m_ep, *m_local, *m_remote); });
    ASSERT_GT(m_b->stats().copies, 0u);

    node_fail_link(m_b->node, m_a->node);
    node_fail_link(m_a->node, m_b->node);
    take_error(*m_a, m_ep);
    settle();
    EXPECT_EQ(0u, m_b->stats().copies);
    EXPECT_EQ(0u, m_b->stats().buffers_taken);
}

CCBUF_ON_LINKS(test_copies, THREADED, THREADED_AWKWARD, UNORDERED_THREADED);

} // namespace ccbuf

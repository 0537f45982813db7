/* SPDX-License-Identifier: BSD-3-Clause */

/* Flush, fence and cancel */

#include "fixture.h"

namespace ccbuf {

class test_flush : public proto_test {
protected:
    void SetUp() override
    {
        m_a  = &add_party();
        m_b  = &add_party();
        m_ep = connect(*m_a, *m_b);
    }

    completion &start_flush(uct_ep_h ep, unsigned flags = 0)
    {
        completion &comp    = add_completion();
        ucs_status_t status = ep_flush(ep, flags, &comp);

        EXPECT_FALSE(UCS_STATUS_IS_ERR(status));
        comp.count -= status != UCS_INPROGRESS;
        return comp;
    }

    party *m_a, *m_b;
    uct_ep_h m_ep;
};

TEST_P(test_flush, covers_a_message_that_no_op_tracks)
{
    EXPECT_EQ(UCS_OK, ep_flush(m_ep, 0, nullptr));
    m_a->faults().holds_sends = 1;
    send(m_ep, {1});

    completion &first = start_flush(m_ep), &second = start_flush(m_ep);
    settle();
    EXPECT_FALSE(first.is_done());
    EXPECT_FALSE(second.is_done());

    m_a->faults().holds_sends = 0;
    EXPECT_EQ(UCS_OK, wait(second));
    EXPECT_TRUE(first.is_done());
    EXPECT_EQ(UCS_OK, ep_flush(m_ep, 0, nullptr));
}

TEST_P(test_flush, waits_for_the_target_but_not_for_other_endpoints)
{
    region &local = add_region(*m_a, 100), &remote = add_region(*m_b, 100);
    uct_ep_h other = create_ep(*m_a, *m_b);

    m_b->is_stopped = true;
    put(m_ep, local, remote);
    completion &comp = start_flush(m_ep);
    settle();
    EXPECT_FALSE(comp.is_done());
    EXPECT_EQ(UCS_OK, ep_flush(other, 0, nullptr));

    m_b->is_stopped = false;
    EXPECT_EQ(UCS_OK, wait(comp));
    EXPECT_TRUE(same_bytes(local.data, remote.data));
}

TEST_P(test_flush, a_fence_holds_later_ops_back)
{
    region &local = add_region(*m_a, 100), &remote = add_region(*m_b, 100);
    uct_ep_h other = create_ep(*m_a, *m_b);

    m_b->is_stopped  = true;
    completion &comp = put(m_ep, local, remote);
    ep_fence(m_ep);
    settle();
    EXPECT_EQ(UCS_ERR_NO_RESOURCE, ep_send(m_ep, "x", 0, 1));
    EXPECT_EQ(UCS_OK, ep_send(other, "y", 0, 1));

    m_b->is_stopped = false;
    send(m_ep, {1});
    EXPECT_TRUE(comp.is_done());
}

TEST_P(test_flush, late_replies_touch_nothing_after_a_cancel)
{
    /* A cancel after each step of a get's life */
    for (size_t length : {8ul, BULK}) {
        for (unsigned steps = 0; steps < 12; ++steps) {
            region &local  = add_region(*m_a, length, steps % 3 == 2);
            region &remote = add_region(*m_b, length, steps % 4 == 3);
            uct_ep_h ep    = create_ep(*m_a, *m_b);
            completion &op = get(ep, local, remote);

            for (unsigned i = 0; i < steps; ++i) {
                step();
            }

            bool was_done = op.is_done();
            wait(start_flush(ep, UCT_FLUSH_FLAG_CANCEL));
            EXPECT_TRUE(op.is_done());
            EXPECT_EQ(was_done ? UCS_OK : UCS_ERR_CANCELED, op.status);
            EXPECT_EQ(UCS_ERR_CANCELED, ep_send(ep, "x", 0, 1));

            bytes reused = m_random.make_bytes(length);
            std::copy(reused.begin(), reused.end(), local.data.begin());
            deregister(local);
            deregister(remote);
            settle();
            EXPECT_TRUE(same_bytes(reused, local.data));
        }
    }

    send(m_ep, {1});
    flush(m_ep);
    EXPECT_EQ(1u, m_a->stats().links_made);
}

TEST_P(test_flush, a_cancel_does_not_wait_for_a_stopped_peer)
{
    region &remote  = add_region(*m_b, 8);
    uint64_t result = 0;
    completion &op  = add_completion();

    m_b->is_stopped = true;
    ASSERT_EQ(UCS_INPROGRESS,
              ep_atomic(m_ep, UCT_ATOMIC_OP_ADD, 8, 1, 0, &result,
                        remote.data.data(), remote.key(), &op));
    EXPECT_EQ(UCS_OK, wait(start_flush(m_ep, UCT_FLUSH_FLAG_CANCEL)));
    EXPECT_EQ(UCS_ERR_CANCELED, op.status);

    m_b->is_stopped = false;
    settle();
    EXPECT_EQ(1u, m_b->stats().frames[UCT_CCBUF_FRAME_REPLY]);
    EXPECT_EQ(0u, result);
}

TEST_P(test_flush, a_queued_message_outlives_its_endpoint)
{
    std::vector<bytes> sent;

    m_a->faults().holds_sends = 1;
    for (size_t length : {8ul, 8ul, 8ul, m_config.max_bcopy}) {
        send(m_ep, sent.emplace_back(m_random.make_bytes(length)));
    }

    destroy_ep(m_ep);
    m_a->faults().holds_sends = 0;
    run_until([&] { return m_a->stats().links == 0; });
    EXPECT_TRUE(sent == m_b->messages);
}

TEST_P(test_flush, a_cancel_waits_until_the_nic_is_done_with_the_buffer)
{
    region &local  = add_region(*m_a, BULK, true);
    region &remote = add_region(*m_b, BULK, true);

    m_a->faults().holds_completions = 1;
    completion &op                  = get(m_ep, local, remote);
    completion &cancel              = start_flush(m_ep, UCT_FLUSH_FLAG_CANCEL);
    settle();
    EXPECT_EQ(!has(UCT_CCBUF_CAP_DIRECT), op.is_done());
    EXPECT_EQ(op.is_done(), cancel.is_done());

    m_a->faults().holds_completions = 0;
    wait(cancel);
    EXPECT_EQ(UCS_ERR_CANCELED, op.status);
}

CCBUF_ON_ALL_LINKS(test_flush);

} // namespace ccbuf

/* SPDX-License-Identifier: BSD-3-Clause */

/* Active messages, and their credit */

#include "fixture.h"

namespace ccbuf {

class test_messages : public proto_test {
protected:
    /* Until the endpoint has no credit, even after all has settled */
    std::vector<bytes> fill(uct_ep_h ep, size_t length)
    {
        std::vector<bytes> sent;
        size_t before;

        do {
            before = sent.size();
            settle();
            for (bytes next = m_random.make_bytes(length);
                 ep_send(ep, next.data(), 0, length) == UCS_OK;
                 next = m_random.make_bytes(length)) {
                sent.push_back(next);
            }
        } while (sent.size() > before);

        return sent;
    }

    void stream(uct_ep_h ep, unsigned count, size_t length)
    {
        for (unsigned i = 0; i < count; ++i) {
            send(ep, bytes(length));
        }

        settle();
    }

    size_t backlog_bound(size_t senders, size_t length) const
    {
        /* Each has its minimum, and its last message may overdraw */
        return m_config.am_backlog + (senders * (m_config.limits.am_window +
                                                 uct_ccbuf_am_cost(length)));
    }
};

TEST_P(test_messages, arrive_whole_and_in_order)
{
    party &a = add_party(), &b = add_party();
    uct_ep_h ep  = create_ep(a, b);
    size_t frame = m_config.max_packet - sizeof(uct_ccbuf_frame_hdr_t);
    std::vector<bytes> sent;

    for (size_t length : {0ul, 1ul, frame, frame + 1, m_config.max_bcopy}) {
        send(ep, sent.emplace_back(m_random.make_bytes(length)));
    }

    for (unsigned i = 0; i < 300; ++i) {
        size_t most = (i % 4 == 0) ? m_config.max_bcopy : 100;

        send(ep, sent.emplace_back(m_random.make_bytes(m_random.below(most))));
    }

    settle();
    EXPECT_TRUE(sent == b.messages);
    EXPECT_GT(a.stats().frames[has(UCT_CCBUF_CAP_WRITE) ?
                                       UCT_CCBUF_FRAME_AM_CHUNK :
                                       UCT_CCBUF_FRAME_AM_PART],
              0u);
    EXPECT_EQ(m_config.merges != 0, b.stats().merged > 0);
}

TEST_P(test_messages, wait_in_order_while_the_owner_is_away)
{
    party &a = add_party(), &b = add_party();
    uct_ep_h ep = connect(a, b);

    b.is_away               = true;
    std::vector<bytes> sent = fill(ep, 100);
    EXPECT_EQ(sent.size() * uct_ccbuf_am_cost(100), b.stats().backlog);
    EXPECT_TRUE(b.messages.empty());

    b.is_away = false;
    send(ep, sent.emplace_back(m_random.make_bytes(8)));
    settle();
    EXPECT_TRUE(sent == b.messages);
}

TEST_P(test_messages, credit_grows_to_512_of_the_longest)
{
    uint32_t cost       = uct_ccbuf_am_cost(m_config.max_bcopy);
    m_config.am_window  = 512 * cost;
    m_config.am_backlog = 2 * m_config.am_window;
    party &a = add_party(), &b = add_party();
    uct_ep_h ep = connect(a, b);

    EXPECT_EQ(int32_t(m_config.limits.am_window), node_credit(a.node, b.node));
    b.is_away = true;
    EXPECT_EQ(512u, fill(ep, m_config.max_bcopy).size());
}

TEST_P(test_messages, credit_is_recalled_from_idle_peers)
{
    m_config.am_backlog = m_config.am_window;
    m_config.max_bcopy  = 1024;
    party &target = add_party(), &early = add_party(), &late = add_party();
    uct_ep_h late_ep = connect(late, target);

    stream(connect(early, target), 1000, 1024);
    int32_t before = node_credit(early.node, target.node);
    ASSERT_GT(before, int32_t(m_config.am_window / 3));

    for (unsigned period = 0; period < 4; ++period) {
        stream(late_ep, 400, 1024);
        pass_time(50);
    }

    EXPECT_EQ(1u, target.stats().frames[UCT_CCBUF_FRAME_RECALL]);
    EXPECT_EQ(1u, early.stats().frames[UCT_CCBUF_FRAME_RETURN]);
    EXPECT_LT(node_credit(early.node, target.node), before / 4);
    EXPECT_GT(node_credit(early.node, target.node), 0);

    target.is_away = true;
    fill(late_ep, 1024);
    EXPECT_GT(target.stats().backlog, m_config.am_backlog * 3 / 4);
}

TEST_P(test_messages, a_stopped_peer_with_all_credit_holds_nobody_up)
{
    m_config.am_backlog = 256;
    party &target = add_party(), &early = add_party(), &late = add_party();

    stream(connect(early, target), 1000, 100);
    ASSERT_EQ(m_config.am_backlog, target.stats().credit_used);
    early.is_stopped = true;

    stream(connect(late, target), 50, m_config.max_bcopy);
    EXPECT_EQ(1050u, target.messages.size());
}

TEST_P(test_messages, the_backlog_is_bounded)
{
    constexpr size_t SENDERS = 12, LENGTH = 500;
    party &target = add_party();
    size_t count  = 0;

    target.is_away = true;
    for (size_t i = 0; i < SENDERS; ++i) {
        count += fill(connect(add_party(), target), LENGTH).size();
    }

    EXPECT_LE(target.stats().backlog, backlog_bound(SENDERS, LENGTH));
    EXPECT_GT(target.stats().backlog, m_config.am_backlog / 2);

    target.is_away = false;
    settle();
    EXPECT_EQ(count, target.messages.size());
}

TEST_P(test_messages, the_backlog_is_bounded_across_links)
{
    m_config.am_backlog = 256;
    party &a = add_party(), &b = add_party();

    b.is_away = true;
    for (unsigned i = 0; i < 50; ++i) {
        uct_ep_h ep = create_ep(a, b);

        ep_check(ep, nullptr);
        fill(ep, 500);
        destroy_ep(ep);
        settle();
    }

    EXPECT_LE(b.stats().backlog, backlog_bound(1, 500));
}

TEST_P(test_messages, credit_wakes_a_pending_request)
{
    struct request : uct_pending_req_t {
        uct_ep_h ep;
    } req;
    party &a = add_party(), &b = add_party();

    req.ep   = connect(a, b);
    req.func = [](uct_pending_req_t *self) {
        return ep_send(static_cast<request *>(self)->ep, "z", 0, 1);
    };
    EXPECT_EQ(UCS_ERR_BUSY, ep_pending_add(req.ep, &req));

    b.is_away               = true;
    std::vector<bytes> sent = fill(req.ep, 1000);
    ASSERT_EQ(UCS_OK, ep_pending_add(req.ep, &req));
    settle();

    b.is_away = false;
    settle();
    sent.push_back({'z'});
    EXPECT_TRUE(sent == b.messages);
}

CCBUF_ON_ALL_LINKS(test_messages);

} // namespace ccbuf

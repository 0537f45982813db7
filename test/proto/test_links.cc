/* SPDX-License-Identifier: BSD-3-Clause */

/* Links that fail, close, and are made again */

#include "fixture.h"

namespace ccbuf {

class test_links : public proto_test {};

TEST_P(test_links, a_failure_ends_each_op_once)
{
    party &a = add_party(), &b = add_party();

    /* The fixture counts each op's completions. Each round fails later. */
    for (unsigned steps = 0; steps < 16; ++steps) {
        uct_ep_h ep    = connect(a, b);
        region &local  = add_region(a, BULK, steps & 2);
        region &remote = add_region(b, BULK, steps & 4);
        region &word = add_region(a, 8), &remote_word = add_region(b, 8);

        get(ep, word, remote_word);
        completion &op      = (steps & 1) ? put(ep, local, remote) :
                                            get(ep, local, remote);
        completion &flushed = add_completion();
        ASSERT_EQ(UCS_INPROGRESS, ep_flush(ep, 0, &flushed));
        for (unsigned i = 0; i < steps / 2; ++i) {
            step();
        }

        bool was_done = op.is_done();
        node_fail_link(a.node, b.node);
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, take_error(a, ep));
        EXPECT_TRUE(op.is_done() && flushed.is_done());
        EXPECT_EQ(was_done ? UCS_OK : UCS_ERR_CONNECTION_RESET, op.status);
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, ep_send(ep, "x", 0, 1));

        destroy_ep(ep);
        settle();
        EXPECT_EQ(0u, a.stats().buffers_taken + b.stats().buffers_taken);
    }
}

TEST_P(test_links, a_dead_peer_is_found_by_one_that_waits_for_its_reply)
{
    party &a = add_party(), &b = add_party();
    uct_ep_h ep = connect(a, b);

    b.is_stopped   = true;
    completion &op = get(ep, add_region(a, 8), add_region(b, 8));
    settle();
    b.faults().is_dead = 1;
    pass_time(2 * NODE_TIMEOUT_MS);
    EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, op.status);
    EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, take_error(a, ep));
    node_fail_link(b.node, a.node);
}

TEST_P(test_links, a_peer_that_has_left_fails_only_the_next_send)
{
    party &a = add_party(), &b = add_party();
    uct_ep_h ep = connect(a, b);

    send(ep, {1});
    settle();
    close(b);
    settle();
    EXPECT_EQ(UCS_OK, ep_flush(ep, 0, nullptr));
    EXPECT_TRUE(a.errors.empty());
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, ep_send(ep, "x", 0, 1));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, take_error(a, ep));
}

TEST_P(test_links, a_new_endpoint_sends_while_the_old_link_closes)
{
    party &a = add_party(), &b = add_party();

    destroy_ep(connect(a, b));
    send(create_ep(a, b), {1});
    settle();
    EXPECT_EQ(std::vector<bytes>{{1}}, b.messages);
    EXPECT_EQ(2u, a.stats().links_made);
}

TEST_P(test_links, a_new_endpoint_is_checked_while_the_old_link_closes)
{
    party &a = add_party(), &b = add_party();
    completion &comp = add_completion();

    destroy_ep(connect(a, b));
    node_progress(b.node);
    ASSERT_EQ(UCS_INPROGRESS, ep_check(create_ep(a, b), &comp));
    EXPECT_EQ(UCS_OK, wait(comp));
}

CCBUF_ON_ALL_LINKS(test_links);


class test_reclaim : public proto_test {};

TEST_P(test_reclaim, a_recalled_link_drains_and_is_made_again_unseen)
{
    party &a = add_party(), &b = add_party();
    uct_ep_h ab = connect(a, b), ba = connect(b, a);
    region &source = add_region(a, BULK), &stored = add_region(b, BULK);
    region &fetched = add_region(b, BULK);
    std::vector<bytes> sent;

    for (unsigned round = 0; round < 8; ++round) {
        m_random.fill(source.data.data(), BULK);
        send(ab, sent.emplace_back(m_random.make_bytes(100)));
        completion &putting = put(ab, source, stored);
        completion &getting = get(ba, fetched, source);
        for (unsigned i = 0; i < round; ++i) {
            step();
        }

        node_recall((round & 1) ? a.node : b.node, 1);
        run_until([&] { return (a.stats().links + b.stats().links) == 0; });
        EXPECT_EQ(UCS_OK, wait(putting));
        EXPECT_EQ(UCS_OK, wait(getting));
        EXPECT_TRUE(same_bytes(source.data, stored.data));
        EXPECT_TRUE(same_bytes(source.data, fetched.data));
        EXPECT_EQ(UCS_OK, ep_flush(ab, 0, nullptr));
    }

    EXPECT_TRUE(sent == b.messages);
    EXPECT_EQ(8u, a.stats().links_made);
}

TEST_P(test_reclaim, a_failure_during_a_recall_is_not_taken_for_consent)
{
    party &a = add_party(), &b = add_party();
    uct_ep_h ep = connect(a, b);

    /* The peer's NIC takes the message, but its link fails before a poll */
    b.is_stopped = true;
    send(ep, {1});
    node_recall(a.node, 1);
    settle();
    node_fail_link(b.node, a.node);
    b.is_stopped = false;

    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, take_error(a, ep));
    EXPECT_TRUE(b.messages.empty());
}

TEST_P(test_reclaim, all_reach_all_with_one_link_each)
{
    constexpr size_t PARTIES = 6;
    std::vector<uct_ep_h> waiting;

    m_config.max_links = 1;
    for (size_t i = 0; i < PARTIES; ++i) {
        add_party();
    }

    for (party &from : m_parties) {
        for (party &to : m_parties) {
            if (&from != &to) {
                waiting.push_back(create_ep(from, to));
            }
        }
    }

    for (size_t left = waiting.size(); left > 0; left = waiting.size()) {
        run_until([&] {
            auto sends = [](uct_ep_h ep) {
                return ep_send(ep, "x", 0, 1) != UCS_ERR_NO_RESOURCE;
            };

            waiting.erase(std::remove_if(waiting.begin(), waiting.end(), sends),
                          waiting.end());
            return waiting.size() < left;
        });
    }

    settle();
    for (const party &p : m_parties) {
        EXPECT_EQ(PARTIES - 1, p.messages.size());
        EXPECT_EQ(1u, p.stats().most_links);
    }
}

TEST_P(test_reclaim, a_stopped_peer_keeps_only_its_own_link)
{
    m_config.max_links = 2;
    party &hub = add_party(), &stopped = add_party();

    send(connect(hub, stopped), {1});
    stopped.is_stopped = true;
    for (unsigned i = 0; i < 4; ++i) {
        party &p = add_party();

        send(create_ep(hub, p), {2});
        settle();
        EXPECT_EQ(std::vector<bytes>{{2}}, p.messages);
    }

    EXPECT_EQ(2u, hub.stats().most_links);
}

TEST_P(test_reclaim, an_endpoint_fails_if_no_link_comes_back)
{
    m_config.max_links = 1;
    party &hub = add_party(), &stopped = add_party(), &other = add_party();
    uct_ep_h ep = create_ep(hub, other);

    connect(hub, stopped);
    stopped.is_stopped = true;
    EXPECT_EQ(UCS_ERR_NO_RESOURCE, ep_send(ep, "x", 0, 1));
    pass_time(NODE_TIMEOUT_MS * 4 / 10);
    EXPECT_TRUE(hub.errors.empty());
    pass_time(NODE_TIMEOUT_MS * 2 / 10);
    EXPECT_EQ(UCS_ERR_EXCEEDS_LIMIT, take_error(hub, ep));
}

CCBUF_ON_LINKS(test_reclaim, LIKE_RC, SEALED, AWKWARD);

} // namespace ccbuf

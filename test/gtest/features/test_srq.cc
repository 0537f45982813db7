/* SPDX-License-Identifier: BSD-3-Clause */

/* The shared receive queue, which only the plain NIC has */

#include "stream_test.h"

#include <algorithm>

namespace ccbuf {

namespace {

/* Nothing but its owner polls such an iface */
const settings NO_THREAD = {{"ASYNC_INTERVAL", "36000s"}};

/* A shared queue of 31. A datagram queue pair would not fit. */
const settings SMALL_DEVICE = {{"SIMNIC_MAX_RECEIVES", "32"},
                               {"UCX_CCBUF_HANDSHAKE_DEVICE", "lo"}};

/* Receives wait to be posted until there are so many */
constexpr uint64_t BATCH = 16;

} // namespace

class test_srq : public stream_test {
protected:
    /* A peer whose receives are not counted with those of shared queues */
    entity &add_peer()
    {
        return add_entity({{"SRQ", "n"},
                           {"RX_QUEUE_LEN", "16"},
                           {"TX_QUEUE_LEN", "256"}});
    }

    void expect_own_receives(const settings &config)
    {
        entity &from = add_entity(config), &to = add_entity(config);

        check_stream(from.connect(to), to, 100);
        EXPECT_EQ(0U, held().srqs);
        EXPECT_GE(held().rc_receives, 8U);
    }

    /* As many short messages as the endpoint takes with no progress */
    unsigned send_burst(endpoint &ep, unsigned most)
    {
        const span payload = ep.owner.alloc(memory::PRIVATE, 8);
        unsigned count     = 0;

        while ((count < most) &&
               (keep(operation::am(method::SHORT, {payload})).start(ep) ==
                UCS_OK)) {
            ++count;
        }

        return count;
    }

    const simnic_counters_t m_before = nic::counters();
};

#define CCBUF_NEEDS_SRQ() \
    CCBUF_SKIP_UNLESS(is_fresh_process() || nic::has_srq(), \
                      "needs a shared receive queue")

TEST_P(test_srq, a_plain_nic_holds_no_receive_for_any_peer)
{
    CCBUF_NEEDS_SRQ();
    entity &hub           = add_entity();
    const uint64_t length = held().srq_receives;
    const unsigned peers  = 4;

    reorder();
    for (unsigned i = 0; i < peers; ++i) {
        entity &peer = add_entity();
        endpoint &ep = peer.connect(hub);

        check_stream(ep, hub, 150);
        check_works(ep, hub);
    }

    EXPECT_EQ(1 + peers, held().srqs);
    EXPECT_EQ(0U, held().rc_receives);
    EXPECT_GT(held().srq_receives, (1 + peers) * (length - BATCH));
    EXPECT_GT(nic::counters().srq_receives, m_before.srq_receives + 100);
    EXPECT_EQ(m_before.rnr_naks, nic::counters().rnr_naks);
    EXPECT_EQ(nic::has_ooo(),
              nic::counters().ooo_receives > m_before.ooo_receives);
}

TEST_P(test_srq, a_bounce_device_has_none_and_a_plain_nic_need_not_use_it)
{
    expect_own_receives(nic::is_bounce() ? settings{} : settings{{"SRQ", "n"}});
}

TEST_P(test_srq, a_plain_nic_may_lack_it)
{
    CCBUF_NEEDS_SRQ();
    if (in_fresh_process({{"SIMNIC_NO_SRQ", "1"}})) {
        expect_own_receives({});
    }
}

/* The peers' credit adds up to more than the queue, and nobody polls */
TEST_P(test_srq, a_plain_nic_that_runs_out_delays_messages_and_loses_none)
{
    CCBUF_NEEDS_SRQ();
    if (!in_fresh_process(SMALL_DEVICE)) {
        return;
    }

    entity &hub = add_entity(NO_THREAD);
    std::vector<endpoint *> eps;
    size_t sent = 0;

    for (unsigned i = 0; i < 12; ++i) {
        eps.push_back(&add_peer().connect(hub));
        check_stream(*eps.back(), hub, 20, 8);
    }

    settle();
    for (endpoint *ep : eps) {
        sent += send_burst(*ep, 16);
    }

    poll_until([] { return held().srq_receives == 0; });
    poll_until([&] { return nic::counters().rnr_naks > m_before.rnr_naks; });
    wait_until([&] { return hub.inbox.size() >= sent; });
    EXPECT_EQ(sent, hub.inbox.size());

    hub.inbox.clear();
    for (endpoint *ep : eps) {
        check_stream(*ep, hub, 5);
    }
}

/* Three senders with a whole window each would empty the queue */
TEST_P(test_srq, busy_peers_of_a_plain_nic_get_even_parts_of_it)
{
    CCBUF_NEEDS_SRQ();
    CCBUF_SKIP_UNLESS(!GetParam().is_sealed(), "counts one packet a message");
    if (!in_fresh_process(SMALL_DEVICE)) {
        return;
    }

    entity &hub = add_entity(NO_THREAD);
    std::vector<endpoint *> eps;
    std::vector<unsigned> sent(3);

    for (size_t i = 0; i < sent.size(); ++i) {
        eps.push_back(&establish(add_peer(), hub));
    }

    /* The first rounds show who is busy */
    uint64_t naks = 0;
    for (unsigned round = 0; round < 40; ++round) {
        if (round == 10) {
            naks = nic::counters().rnr_naks;
            sent.assign(sent.size(), 0);
        }

        for (size_t i = 0; i < sent.size(); ++i) {
            sent[i] += send_burst(*eps[i], 16);
        }

        while (progress() > 0) {
        }
    }

    const auto [least, most] = std::minmax_element(sent.begin(), sent.end());
    EXPECT_GT(2 * *least, *most);
    EXPECT_EQ(naks, nic::counters().rnr_naks);
}

/* A bad first completion ends each link, with many more behind it. Some of
 * those are polled and ignored, and the rest go with the queue pair. */
TEST_P(test_srq, a_plain_nic_gets_back_the_receives_of_links_that_fail)
{
    CCBUF_NEEDS_SRQ();
    entity &hub = add_entity(NO_THREAD), &peer = add_peer();
    const uint64_t qps = held().qps, length = held().srq_receives;

    m_log.allow("the connection to .* failed");
    for (unsigned round = 0; round < 8; ++round) {
        endpoint &ep = peer.connect(hub);

        check_stream(ep, hub, 300, 8);
        settle();
        simnic_set_hostile(1, 100, SIMNIC_ACT_BIT(IMMEDIATE));
        EXPECT_GT(send_burst(ep, 120), 2 * BATCH);
        poll_until([&] { return held().srq_receives < length - (2 * BATCH); });
        simnic_set_hostile(0, 0, 0);

        expect_one_error(ep);
        ep.destroy();
        wait_until([&] { return held().qps == qps; });
        ASSERT_EQ(length, held().srq_receives);
    }
}

TEST_P(test_srq, a_plain_nic_without_room_for_it_names_the_remedy)
{
    CCBUF_NEEDS_SRQ();
    entity &e = add_entity();

    e.close_iface();
    const std::string before = holdings();
    simnic_fail_call(1, ENOMEM, "create_srq");
    EXPECT_EQ(UCS_ERR_NO_MEMORY, e.open_iface({}));
    log_tally::expect_one("shared receive queue failed.*UCX_CCBUF_SRQ=n");
    m_log.expect("shared receive queue");
    EXPECT_EQ(before, holdings());
}

CCBUF_INSTANTIATE_ON(test_srq, FEATURE_VARIANTS);

} // namespace ccbuf

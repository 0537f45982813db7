/* SPDX-License-Identifier: BSD-3-Clause */

/* Peers that stop, die or restart under traffic */

#include "survival_test.h"

#include <csignal>
#include <cstring>

extern "C" {
#include <uct/ib/ccbuf/wire/address.h>
}

namespace ccbuf {

class test_lost_peer : public survival_test {
protected:
    static operation increment(const remote_peer &peer)
    {
        return operation::atomic_fetch(UCT_ATOMIC_OP_ADD, peer.word, 1);
    }

    static uint32_t queue_pair(const iface_address &address)
    {
        uct_ccbuf_iface_addr_t fields;

        memcpy(&fields, address.iface.data(), address.iface.size());
        return fields.qpn;
    }
};

/* On RC, the stop lasts longer than the NIC's retries would */
TEST_P(test_lost_peer, a_stopped_one_is_logged_once_and_not_given_up)
{
    if (is_fresh_process()) {
        be_the_peer();
        return;
    }

    entity &from = add_entity(
            {{"STALL_TIMEOUT", "200ms"},
             {"TIMEOUT", GetParam().has_peer_queues() ? "20ms" : "60s"}});
    remote_peer peer(from);
    endpoint &ep = from.connect(peer.address);

    m_log.allow("stalled");
    run(ep, increment(peer));
    flush(ep);
    log_tally::take_complaints();

    peer.process.stop();
    operation &waiting = post(ep, increment(peer));
    wait_until([&] { return log_tally::count("stalled") > 0; });
    EXPECT_EQ(UCS_OK, uct_ep_check(ep.handle, 0, nullptr));
    progress_for(0.5);
    log_tally::expect_one("stalled for 0.2 s: peer " + process_name(peer.pid) +
                          " .*state up.*credits: [0-9]+ .*oldest request: "
                          "an atomic of 8 bytes, waiting for the peer's CPU");
    EXPECT_FALSE(waiting.done());

    kill(peer.pid, SIGCONT);
    wait(waiting);
    EXPECT_EQ(1U, waiting.fetched());
    EXPECT_TRUE(ep.errors.empty());

    from.close_iface();
    peer.process.line().send();
    peer.process.finish();
}

/* Only the message with id 1 is meant for the second process */
TEST_P(test_lost_peer, one_that_only_sent_to_us_gives_its_queue_pair_back)
{
    CCBUF_NEEDS_SIMULATOR();
    CCBUF_NEEDS_PEER_QUEUES();
    if (is_fresh_process()) {
        entity &self = add_entity();
        endpoint &ep = self.connect(iface_address::receive(line_to_parent()));

        run(ep, operation::am(method::SHORT, {self.alloc(memory::PRIVATE, 8)}));
        flush(ep);
        line_to_parent().send();
        line_to_parent().receive();
        return;
    }

    entity &to = add_entity({{"CONNECT_TIMEOUT", "2s"}, {"TIMEOUT", "20ms"}});
    child sender;
    const uint64_t before = nic::queue_pairs();

    to.address().send(sender.line());
    sender.line().receive();
    EXPECT_EQ(before + 1, nic::queue_pairs());
    sender.kill();
    wait_until([&] { return nic::queue_pairs() == before; });
}

TEST_P(test_lost_peer, a_restarted_one_gets_no_old_frame)
{
    if (is_fresh_process()) {
        const entity &self = be_the_peer();

        ASSERT_EQ(1U, self.inbox.size());
        EXPECT_EQ(1, self.inbox[0].id);
        return;
    }

    /* The simulator gives the new process the old queue pair number, so that it
     * refuses the old address. Elsewhere nobody need answer there. */
    const bool is_refused = nic::is_simulated() && !nic::is_hardened();
    entity &from          = add_entity(
            {{"TIMEOUT", GetParam().has_peer_queues() ? "50ms" : "2s"},
                      {"CONNECT_TIMEOUT", is_refused ? "60s" : "5s"}});
    span payload = from.alloc(memory::PRIVATE, 8);
    remote_peer first(from);
    endpoint &stale = from.connect(first.address);

    run(stale, increment(first));
    flush(stale);
    first.process.kill();

    /* The new process makes a connection too, for the old one to run into */
    remote_peer second(from);
    endpoint &fresh = from.connect(second.address);
    run(fresh, increment(second));
    if (is_refused) {
        EXPECT_EQ(queue_pair(first.address), queue_pair(second.address));
    }

    m_log.allow("connection to");
    attempt(stale, operation::am(method::SHORT, {payload}, 0));
    attempt(stale, increment(second));
    expect_one_error(stale);

    /* Nor does the old address lead to the new process */
    endpoint &late = from.connect(first.address);
    EXPECT_NE(UCS_OK, attempt(late, increment(second)).status());
    expect_one_error(late);

    post(fresh, operation::am(method::SHORT, {payload}, 1));
    EXPECT_EQ(1U, run(fresh, increment(second)).fetched());
    flush(fresh);
    from.close_iface();
    second.process.line().send();
    second.process.finish();
}

/* It would give up only after its time-out, which is longer than a test waits
 */
TEST_P(test_lost_peer, a_stopped_one_learns_that_we_closed_meanwhile)
{
    if (is_fresh_process()) {
        entity &self = be_the_peer();
        endpoint &ep = self.connect(iface_address::receive(line_to_parent()));

        line_to_parent().send();
        line_to_parent().receive();
        attempt(ep, operation::atomic_post(UCT_ATOMIC_OP_ADD,
                                           self.alloc(memory::PRIVATE, 8), 1));
        expect_one_error(ep);
        return;
    }

    entity &from = add_entity({{"LINGER", "50ms"}});
    remote_peer peer(from);
    const channel &line = peer.process.line();
    endpoint &ep        = from.connect(peer.address);

    run(ep, increment(peer));
    line.send();
    from.address().send(line);
    line.receive();

    peer.process.stop();
    post(ep, increment(peer));
    from.close_iface();
    kill(peer.pid, SIGCONT);
    line.send();
    peer.process.finish();
}

CCBUF_INSTANTIATE_ON(test_lost_peer, mode_variants());

} // namespace ccbuf

/* SPDX-License-Identifier: BSD-3-Clause */

/* A peer that is killed, silent or full gives one error, and never a hang */

#include "uct_test.h"

namespace ccbuf {

class test_failure : public uct_test {
protected:
    using waiter = std::function<operation &(endpoint &, child &)>;

    /* `begin` leaves an operation that only the peer's CPU can end */
    void check_peer_is_killed(const waiter &begin)
    {
        if (is_fresh_process()) {
            add_entity().address().send(line_to_parent());
            line_to_parent().receive();
            return;
        }

        child peer;
        entity &from = add_entity(
                {{"TIMEOUT", GetParam().has_peer_queues() ? "50ms" : "1s"}});
        endpoint &ep = from.connect(iface_address::receive(peer.line()));

        m_log.allow("connection");
        post(ep, message_from(from));
        flush(ep);

        operation &stuck = begin(ep, peer);
        settle();
        peer.kill();

        expect_one_error(ep);
        if (stuck.status() == UCS_ERR_NO_RESOURCE) {
            stuck.start(ep);
        }
        EXPECT_EQ(ep.errors[0], stuck.status());
    }

    static operation message_from(entity &e)
    {
        return operation::am(method::BCOPY,
                             {e.alloc(memory::PRIVATE, 4 * KIB)});
    }
};

TEST_P(test_failure, waiting_for_credit_from_a_killed_peer_ends)
{
    check_peer_is_killed([&](endpoint &ep, child &) -> operation & {
        operation &refused = keep(message_from(ep.owner));

        exhaust(ep, refused);
        EXPECT_EQ(UCS_ERR_NO_RESOURCE, refused.start(ep));
        return refused;
    });
}

TEST_P(test_failure, waiting_for_a_reply_from_a_killed_peer_ends)
{
    check_peer_is_killed([&](endpoint &ep, child &peer) -> operation & {
        /* The peer never reads the request, so any key will do */
        span word = ep.owner.alloc(memory::PRIVATE, 8);

        peer.stop();
        return post(ep, operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, 1));
    });
}

TEST_P(test_failure, a_silent_datagram_peer_times_out)
{
    CCBUF_NEEDS_SIMULATOR();
    CCBUF_SKIP_UNLESS(GetParam().retransmits(), "needs a datagram link");
    entity &from = add_entity({{"TIMEOUT", "200ms"}}), &to = add_entity();
    endpoint &ep = establish(from, to);
    span word    = to.alloc(memory::PRIVATE, 8);

    log_catcher::catch_info();
    m_log.allow("connection");
    nic::set_datagram_faults(100, 1);
    operation &fetch = post(ep, operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word,
                                                        1));

    expect_one_error(ep);
    m_log.expect("UCX_UD_CCBUF_TIMEOUT");
    EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, ep.errors[0]);
    EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, fetch.status());

    nic::set_datagram_faults(0, 0);
    check_traffic(from.connect(to), to, KIB);
}

CCBUF_INSTANTIATE_ON(test_failure, mode_variants());

} // namespace ccbuf

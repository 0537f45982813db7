/* SPDX-License-Identifier: BSD-3-Clause */

/* What must go on while a peer's whole process is stopped, its progress thread
 * included */

#include "survival_test.h"

namespace ccbuf {

class test_stopped_peer : public survival_test {
protected:
    static constexpr size_t LENGTH = MIB;

    static void
    send_span(const entity &owner, const span &s, const channel &line)
    {
        send_word(line, s.address());
        line.send(owner.pack_key(s.memh));
    }

    static span receive_span(entity &user, const channel &line)
    {
        span s = {reinterpret_cast<uint8_t *>(receive_word(line)), LENGTH};

        require_ok(user.unpack_key(line.receive(), &s.rkey));
        return s;
    }

    /* It gives away a buffer of each kind */
    entity &be_a_target()
    {
        entity &self = add_entity();

        self.address().send(line_to_parent());
        for (memory kind : MEMORY_KINDS) {
            send_span(self, self.alloc(kind, LENGTH), line_to_parent());
        }
        return self;
    }

    void cancel(endpoint &ep, const std::vector<operation *> &started)
    {
        operation &op = post(ep, operation::ep_flush(UCT_FLUSH_FLAG_CANCEL));

        wait_until([&] { return op.done(); });
        for (const operation *earlier : started) {
            EXPECT_TRUE((earlier->status() == UCS_OK) ||
                        (earlier->status() == UCS_ERR_CANCELED));
        }
    }
};

TEST_P(test_stopped_peer, a_cancel_waits_for_the_nic_but_never_for_the_peer)
{
    if (is_fresh_process()) {
        be_a_target();
        line_to_parent().receive();
        return;
    }

    child peer;
    entity &from                = add_entity();
    const iface_address address = iface_address::receive(peer.line());
    const span shared           = receive_span(from, peer.line()),
               hidden           = receive_span(from, peer.line());
    endpoint &sibling           = from.connect(address);

    for (route r : routes()) {
        SCOPED_TRACE(to_string(r));
        const span remote = (r.remote == memory::SHARED) ? shared : hidden;
        const span local  = from.alloc(r.local, LENGTH);
        endpoint &doomed  = from.connect(address);
        std::vector<operation *> started;

        run(sibling, operation::get(method::ZCOPY, {local}, remote));
        peer.stop();
        for (const operation &op :
             {operation::atomic_fetch(UCT_ATOMIC_OP_ADD, hidden.sub(0, 8), 0),
              operation::get(method::ZCOPY, {local}, remote),
              operation::put(method::ZCOPY, {local}, remote),
              operation::ep_flush()}) {
            if (operation &kept = keep(op);
                kept.start(doomed) != UCS_ERR_NO_RESOURCE) {
                started.push_back(&kept);
            }
        }

        cancel(doomed, started);
        EXPECT_EQ(UCS_ERR_CANCELED, started.at(0)->status());
        const bytes untouched = local.randomize(m_random);
        doomed.destroy();

        /* The peer now answers what was cancelled, and then the sibling */
        peer.resume();
        run(sibling,
            operation::atomic_fetch(UCT_ATOMIC_OP_ADD, hidden.sub(0, 8), 0));
        settle();
        EXPECT_TRUE(local.holds(untouched));
    }

    from.close_iface();
    peer.line().send();
    peer.finish();
}

TEST_P(test_stopped_peer, a_cancel_does_not_wait_for_a_connection)
{
    if (is_fresh_process()) {
        be_the_peer();
        return;
    }

    entity &from = add_entity();
    remote_peer peer(from);
    endpoint &doomed          = from.connect(peer.address);
    const operation increment = operation::atomic_fetch(UCT_ATOMIC_OP_ADD,
                                                        peer.word, 1);

    peer.process.stop();
    EXPECT_EQ(UCS_ERR_NO_RESOURCE, keep(increment).start(doomed));
    cancel(doomed, {});
    doomed.destroy();

    peer.process.resume();
    EXPECT_EQ(0U, run(from.connect(peer.address), increment).fetched());
    from.close_iface();
    peer.process.line().send();
    peer.process.finish();
}

/* The iface has one chunk of staging each way, and the stopped peer holds ours
 */
TEST_P(test_stopped_peer, it_does_not_keep_others_from_staging)
{
    const channel parent = line_to_parent();

    if (is_fresh_process()) {
        entity &self        = be_a_target();
        endpoint &ep        = self.connect(iface_address::receive(parent));
        const operation put = operation::put(method::ZCOPY,
                                             {self.alloc(memory::PRIVATE,
                                                         LENGTH)},
                                             receive_span(self, parent));

        run(ep, put);
        parent.send();
        for (;;) {
            post(ep, put);
        }
    }

    child peer;
    entity &busy = add_entity(smallest_settings()), &healthy = add_entity();
    endpoint &out   = busy.connect(iface_address::receive(peer.line()));
    const span here = busy.alloc(memory::PRIVATE, LENGTH);

    receive_span(busy, peer.line());
    const span there = receive_span(busy, peer.line());
    busy.address().send(peer.line());
    send_span(busy, here, peer.line());
    wait_until([&] { return is_readable(peer.line().fd); });
    post(out, operation::put(method::ZCOPY, {here}, there));
    progress();
    peer.stop();

    check_works(busy.connect(healthy), healthy, BULK_SIZE);
    check_works(healthy.connect(busy), busy, BULK_SIZE);
    peer.kill();
    m_log.allow("connection to");
}

/* An iface waits only briefly for a process that the last one waited for in
 * vain */
TEST_P(test_stopped_peer, one_that_has_answered_again_gets_the_whole_linger)
{
    const settings config = {{"LINGER", "400ms"}};

    if (is_fresh_process()) {
        be_the_peer();
        return;
    }

    entity &from = add_entity(config);
    remote_peer peer(from);

    for (int round = 0; round < 2; ++round) {
        run(from.connect(peer.address),
            operation::atomic_fetch(UCT_ATOMIC_OP_ADD, peer.word, 1));
        peer.process.stop();

        const double start = now();
        from.close_iface();
        EXPECT_GE(now() - start, 0.4) << "round " << round;
        peer.process.resume();
        require_ok(from.open_iface(config));
    }

    peer.process.line().send();
    peer.process.finish();
}

/* Its link cannot be closed without it */
TEST_P(test_stopped_peer, one_that_holds_the_last_link_is_named_as_the_limit)
{
    CCBUF_NEEDS_PEER_QUEUES();
    if (is_fresh_process()) {
        be_the_peer();
        return;
    }

    entity &full = add_entity(
                   {{"MAX_CONNECTIONS", "1"}, {"CONNECT_TIMEOUT", "1s"}}),
           &late = add_entity();
    remote_peer peer(full);
    endpoint &first           = full.connect(peer.address);
    const operation increment = operation::atomic_fetch(UCT_ATOMIC_OP_ADD,
                                                        peer.word, 1);
    auto message_from         = [](entity &e) {
        return operation::am(method::SHORT, {e.alloc(memory::PRIVATE, 8)});
    };

    const char *own_limit = nic::has_ud() ?
                                    "limit of 1 .*MAX_CONNECTIONS.*ud_ccbuf" :
                                    "limit of 1 .*MAX_CONNECTIONS$";

    run(first, increment);
    peer.process.stop();
    expect_refused(late, full, message_from(late),
                   "refused.*MAX_CONNECTIONS.*ud_ccbuf");
    m_log.expect(own_limit);
    expect_refused(full, late, message_from(full), own_limit);

    peer.process.resume();
    check_works(late.connect(full), full);
    EXPECT_EQ(1U, run(first, increment).fetched());
    full.close_iface();
    peer.process.line().send();
    peer.process.finish();
}

CCBUF_INSTANTIATE_ON(test_stopped_peer, ending_variants());

} // namespace ccbuf

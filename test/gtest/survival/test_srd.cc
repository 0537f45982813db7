/* SPDX-License-Identifier: BSD-3-Clause */

/* What only a queue pair that is unordered, and that all peers share, can do */

#include "survival_test.h"

#include <csignal>
#include <cstring>

namespace ccbuf {

class test_srd : public survival_test {
protected:
    ~test_srd() override
    {
        if (nic::is_simulated()) {
            set_reachable(true);
        }
    }

    void SetUp() override
    {
        survival_test::SetUp();
        CCBUF_NEEDS_SIMULATOR();
        log_catcher::catch_info();
    }

    /* While it is not, the NIC holds each request until its own time-out */
    static void set_reachable(bool is_reachable)
    {
        EXPECT_EQ(0, simnic_set_port_state(nic::simulated_name(), 1,
                                           is_reachable));
    }
};

TEST_P(test_srd, messages_keep_their_order_and_none_is_sent_twice)
{
    const size_t count = 2000;
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep                   = establish(from, to);
    span number                    = from.alloc(memory::PRIVATE, 4 * KIB);
    const simnic_counters_t before = nic::counters();

    to.inbox.clear();
    for (uint64_t i = 0; i < count; ++i) {
        memcpy(number.data, &i, sizeof(i));
        post(ep, operation::am(method::SHORT,
                               {number.sub(0, 8 << m_random.below(10))}));
    }

    flush(ep);
    wait_until([&] { return to.inbox.size() == count; });
    for (uint64_t i = 0; i < count; ++i) {
        ASSERT_EQ(i, load_word(to.inbox[i].data.data(), sizeof(i)));
    }

    /* Beside them go acknowledgements and credit */
    const simnic_counters_t after = nic::counters();
    EXPECT_GE(after.srd_sends - before.srd_sends, count / 2);
    EXPECT_LT(after.srd_sends - before.srd_sends, count * 3 / 2);
    EXPECT_EQ(GetParam().late,
              after.srd_late_arrivals > before.srd_late_arrivals);
    EXPECT_EQ(GetParam().late,
              after.srd_late_completions > before.srd_late_completions);
}

TEST_P(test_srd, bulk_data_goes_by_the_rdma_that_the_device_has)
{
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep = establish(from, to);

    for (route r : routes()) {
        SCOPED_TRACE(to_string(r));
        const simnic_counters_t before = nic::counters();

        check_put_and_get(ep, from.alloc(r.local, MIB),
                          to.alloc(r.remote, MIB));
        EXPECT_EQ(GetParam().has_writes() ? MIB : 0,
                  nic::counters().write_bytes - before.write_bytes);
        EXPECT_EQ(GetParam().has_reads() ? MIB : 0,
                  nic::counters().read_bytes - before.read_bytes);
    }
}

/* Its device is older than ours */
TEST_P(test_srd, a_peer_without_rdma_is_served_in_frames)
{
    if (is_fresh_process()) {
        nic::set_efa_rdma(false, false);
        entity &self = add_entity();
        span buffer  = self.alloc(memory::SHARED, BULK_SIZE);

        self.address().send(line_to_parent());
        send_word(line_to_parent(), buffer.address());
        line_to_parent().send(self.pack_key(buffer.memh));
        line_to_parent().receive();
        return;
    }

    child peer;
    entity &from     = add_entity();
    endpoint &ep     = from.connect(iface_address::receive(peer.line()));
    span remote      = {reinterpret_cast<uint8_t *>(receive_word(peer.line())),
                        BULK_SIZE};
    span out         = from.alloc(memory::SHARED, BULK_SIZE),
         in          = from.alloc(memory::SHARED, BULK_SIZE);
    const bytes data = out.randomize(m_random);

    require_ok(from.unpack_key(peer.line().receive(), &remote.rkey));
    run(ep, operation::put(method::ZCOPY, {out}, remote));
    run(ep, operation::get(method::ZCOPY, {in}, remote));
    EXPECT_TRUE(in.holds(data));

    from.close_iface();
    peer.line().send();
    peer.finish();
}

/* Its receives run out, and its NIC refuses the rest */
TEST_P(test_srd, a_peer_that_is_not_ready_loses_nothing_and_holds_nobody_up)
{
    const uint64_t count = 100;
    scoped_environment few(settings{{"UCX_SRD_CCBUF_RX_BUFFERS", "32"}});

    if (is_fresh_process()) {
        be_the_peer();
        return;
    }

    entity &from = add_entity({{"TX_QUEUE_LEN", "16"}}), &other = add_entity();
    remote_peer peer(from);
    endpoint &ep              = from.connect(peer.address);
    const operation increment = operation::atomic_fetch(UCT_ATOMIC_OP_ADD,
                                                        peer.word, 1);
    const uint64_t refusals   = nic::counters().srd_rnr_naks;
    std::vector<operation *> started;

    run(ep, increment);
    peer.process.stop();
    while (nic::counters().srd_rnr_naks == refusals) {
        ASSERT_LT(started.size(), count) << "nothing was refused";
        operation &op = keep(increment);

        if (op.start(ep) != UCS_ERR_NO_RESOURCE) {
            started.push_back(&op);
        }

        settle();
    }

    /* As many again as would fill the send queue */
    for (unsigned i = 0; i < 16; ++i) {
        if (operation &op = keep(increment);
            op.start(ep) != UCS_ERR_NO_RESOURCE) {
            started.push_back(&op);
        }
    }

    check_works(from.connect(other), other);

    kill(peer.pid, SIGCONT);
    while (started.size() < count) {
        started.push_back(&post(ep, increment));
    }

    for (uint64_t i = 0; i < count; ++i) {
        wait(*started[i]);
        ASSERT_EQ(i + 1, started[i]->fetched());
    }

    from.close_iface();
    peer.process.line().send();
    peer.process.finish();
}

TEST_P(test_srd, a_peer_that_was_given_up_cannot_write_to_its_lease)
{
    CCBUF_SKIP_UNLESS(GetParam().has_writes(), "needs RDMA writes");
    entity &from        = add_entity({{"ASYNC_INTERVAL", "36000s"}});
    entity &to          = add_entity({{"TIMEOUT", "50ms"}});
    endpoint &ep        = establish(from, to);
    const operation put = operation::put(method::ZCOPY,
                                         {from.alloc(memory::PRIVATE,
                                                     64 * KIB)},
                                         to.alloc(memory::PRIVATE, 64 * KIB));

    /* It finds its grant before the news that the link has ended */
    nic::set_late(0);
    settle();
    from.paused            = true;
    const operation &stale = post(ep, put);
    const uint64_t writes  = nic::counters().srd_writes;

    /* An endpoint of the target's tells when that has given the link up */
    m_log.allow("connection to");
    endpoint &back = to.connect(from);
    post(back, operation::atomic_fetch(UCT_ATOMIC_OP_ADD,
                                       from.alloc(memory::PRIVATE, 8), 1));
    expect_one_error(back);
    settle();

    from.paused = false;
    expect_one_error(ep);
    EXPECT_NE(UCS_OK, stale.status());
    EXPECT_EQ(writes, nic::counters().srd_writes);

    /* The lease serves the next peer */
    entity &next = add_entity();
    check_works(next.connect(to), to, BULK_SIZE);
}

/* A get's completion is the last that its buffer hears of the NIC */
TEST_P(test_srd, a_failed_link_waits_for_its_rdma)
{
    entity &from = add_entity({{"TIMEOUT", "40ms"}}), &to = add_entity();
    endpoint &ep = establish(from, to);

    m_log.allow("connection to");
    set_reachable(false);
    const workload work = start_work(ep, to);

    wait_until([&] { return log_tally::count("connection to") > 0; });
    set_reachable(true);
    EXPECT_GT(finish(work), 0U);
    expect_one_error(ep);
    EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, ep.errors[0]);
    check_works(from.connect(to), to);
}

TEST_P(test_srd, the_nic_reports_a_host_that_is_gone)
{
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep = establish(from, to);

    set_reachable(false);
    const workload work = start_work(ep, to);

    expect_one_error(ep);
    m_log.expect("its NIC does not answer");
    EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, ep.errors[0]);
    EXPECT_EQ(work.operations.size(), finish(work));

    set_reachable(true);
    check_works(from.connect(to), to);
}

TEST_P(test_srd, an_iface_closes_while_the_nic_still_tries)
{
    CCBUF_NEEDS_DIRECT_RDMA();
    entity &from = add_entity({{"LINGER", "1ms"}}), &to = add_entity();
    endpoint &ep       = establish(from, to);
    span local         = from.alloc(memory::SHARED, BULK_SIZE);
    span remote        = to.alloc(memory::SHARED, BULK_SIZE);
    const bytes before = local.randomize(m_random);

    m_log.allow("connection to");
    set_reachable(false);
    post(ep,
         operation::get(method::ZCOPY, {local}, remote).without_completion());
    from.close_iface();

    set_reachable(true);
    require_ok(from.open_iface({}));
    check_works(from.connect(to), to);
    EXPECT_TRUE(local.holds(before));
}

/* Only the peer's CPU confirms the message, and the flush that covers it */
TEST_P(test_srd, a_cancel_passes_a_flush_that_waits_for_the_peer)
{
    CCBUF_NEEDS_DIRECT_RDMA();
    entity &from      = add_entity();
    entity &to        = add_entity({{"ASYNC_INTERVAL", "36000s"}});
    endpoint &flushed = establish(from, to), &doomed = from.connect(to);

    settle();
    to.paused = true;
    post(flushed,
         operation::am(method::SHORT, {from.alloc(memory::PRIVATE, 8)}));
    const operation &waiting = post(flushed, operation::ep_flush());

    post(doomed,
         operation::put(method::ZCOPY, {from.alloc(memory::PRIVATE, BULK_SIZE)},
                        to.alloc(memory::SHARED, BULK_SIZE)));
    const operation &cancel = post(doomed,
                                   operation::ep_flush(UCT_FLUSH_FLAG_CANCEL));

    wait_until([&] { return cancel.done(); });
    EXPECT_FALSE(waiting.done());
    to.paused = false;
    wait(waiting);
}

CCBUF_INSTANTIATE_ON(test_srd,
                     nic::is_efa() ? all_variants() : std::vector<variant>());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(test_srd);

} // namespace ccbuf

/* SPDX-License-Identifier: BSD-3-Clause */

/* Peers, ports, devices and our own objects that go away under traffic */

#include "survival_test.h"

#include <sys/wait.h>

#include <csignal>
#include <cstring>

extern "C" {
#include <uct/ib/ccbuf/abi/abi.h>
#include <uct/ib/ccbuf/wire/address.h>

ucs_status_t
uct_md_mem_dereg_v2(uct_md_h md, const uct_ccbuf_abi_dereg_params_t *params);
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

        memcpy(&fields, address.iface.data(), sizeof(fields));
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
    auto queue_pairs = [] {
        simnic_objects_t objects;

        simnic_objects_get(&objects);
        return objects.qps;
    };
    const uint64_t before = queue_pairs();

    to.address().send(sender.line());
    sender.line().receive();
    EXPECT_EQ(before + 1, queue_pairs());
    sender.kill();
    wait_until([&] { return queue_pairs() == before; });
}

TEST_P(test_lost_peer, a_restarted_one_gets_no_old_frame)
{
    if (is_fresh_process()) {
        const entity &self = be_the_peer();

        ASSERT_EQ(1U, self.inbox.size());
        EXPECT_EQ(1, self.inbox[0].id);
        return;
    }

    entity &from = add_entity(
            {{"TIMEOUT", GetParam().has_peer_queues() ? "50ms" : "2s"}});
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
    if (nic::is_simulated()) {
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

/* Work ends in another way on each back end, when late, and when sealed */
static const std::vector<variant> ENDING_VARIANTS = {
        {"rc_ccbuf", "mlx5", true, 0},
        {"rc_ccbuf", "verbs", false, 0},
        {"ud_ccbuf", "mlx5", false, 0},
        {"ud_ccbuf", "verbs", true, 0},
        {"rc_ccbuf", "mlx5", false, 0, "aes256gcm"}};

class test_teardown : public survival_test {
protected:
    /* What a forked child does with all that it has inherited */
    static void be_the_fork(std::optional<cluster> &inherited, endpoint &ep,
                            const operation &send)
    {
        uct_allocated_memory_t mem;

        for (int turn = 0; turn < 100; ++turn) {
            EXPECT_EQ(0U, inherited->progress());
        }

        EXPECT_EQ(UCS_ERR_REJECTED, inherited->keep(send).start(ep));
        log_tally::expect_one("forked child cannot use its parent's");
        EXPECT_NE(UCS_OK, ep.owner.mem_alloc(KIB, &mem));
        log_tally::expect_one("forked child cannot use its parent's");
        inherited.reset();

        domain own(GetParam());
        own.alloc(memory::SHARED, MIB).write(bytes(MIB, 0xff));

        /* The refusal comes before the worker or the device is looked at */
        uct_iface_params_t params = {};
        uct_iface_config_t *config;
        uct_iface_h iface;

        params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                            UCT_IFACE_PARAM_FIELD_DEVICE;
        params.open_mode   = UCT_IFACE_OPEN_MODE_DEVICE;
        params.mode.device = {GetParam().transport.c_str(), "any"};
        require_ok(uct_md_iface_config_read(own.md(),
                                            params.mode.device.tl_name, nullptr,
                                            nullptr, &config));
        EXPECT_EQ(UCS_ERR_REJECTED,
                  uct_iface_open(own.md(), nullptr, &params, config, &iface));
        log_tally::expect_one("can open no ccbuf iface");
        uct_config_release(config);
    }
};

TEST_P(test_teardown, endpoints_and_ifaces_close_with_work_in_flight)
{
    /* On a busy machine, even the last word of a closing iface may not leave */
    const settings config = {{"LINGER", "20ms"},
                             {"TIMEOUT",
                              GetParam().has_peer_queues() ? "100ms" : "5s"}};
    entity &from = add_entity(config), &to = add_entity(config);

    m_log.allow("connection to|closed its iface");
    for (unsigned turns : {0, 3}) {
        for (int victim = 0; victim < 3; ++victim) {
            endpoint &ep  = establish(from, to);
            workload work = start_work(ep, to);
            entity &e     = (victim == 1) ? from : to;

            for (unsigned i = 0; i < turns; ++i) {
                progress();
            }

            if (victim > 0) {
                e.close_iface();
                require_ok(e.open_iface(config));
            } else {
                ep.destroy();
            }

            finish(work);
            EXPECT_LE(ep.errors.size(), (victim == 2) ? 1U : 0U);
            ep.destroy();
        }
    }

    check_works(from.connect(to), to);
}

TEST_P(test_teardown, memory_is_left_alone_once_it_is_deregistered)
{
    entity &from = add_entity(), &to = add_entity();
    endpoint &bystander = establish(add_entity(), to);
    const bytes reused(BULK_SIZE, 0xee);

    m_log.allow("connection to|key|refused");
    for (route r : ROUTES) {
        SCOPED_TRACE(to_string(r));
        endpoint &ep = establish(from, to);
        span local   = from.alloc(r.local, BULK_SIZE);
        span remote  = to.alloc(r.remote, BULK_SIZE);
        workload work;

        for (int i = 0; i < 4; ++i) {
            work.operations.push_back(
                    &post(ep, operation::put(method::ZCOPY, {local}, remote)));
        }

        progress();
        to.dereg(remote);
        remote.write(reused);
        attempt(ep, operation::put(method::ZCOPY, {local}, remote));
        work.operations.push_back(&attempt(ep, operation::ep_flush()));

        EXPECT_GT(finish(work), 0U);
        expect_one_error(ep);
        EXPECT_TRUE(remote.holds(reused));
        ep.destroy();
    }

    check_works(bystander, to);
}

TEST_P(test_teardown, an_invalidated_key_is_refused)
{
    entity &from = add_entity(), &to = add_entity();

    EXPECT_NE(0U, to.md_attr().cap.flags & UCT_MD_FLAG_INVALIDATE);
    for (memory kind : MEMORY_KINDS) {
        span local = from.alloc(kind, KIB), remote = to.alloc(kind, KIB);
        uct_completion_t comp = {[](uct_completion_t *self) {
                                     self->count = 100;
                                 },
                                 1, UCS_OK};

        require_ok(uct_md_mem_reg(to.md(), remote.data, KIB,
                                  UCT_MD_MEM_ACCESS_ALL, &remote.memh));
        require_ok(to.unpack_key(to.pack_key(remote.memh), &remote.rkey));
        check_put_and_get(from.connect(to), local, remote);

        const uct_ccbuf_abi_dereg_params_t params = {
                UCT_CCBUF_ABI_DEREG_MEMH | UCT_CCBUF_ABI_DEREG_FLAGS |
                        UCT_CCBUF_ABI_DEREG_COMP,
                UCT_CCBUF_ABI_DEREG_INVALIDATE, remote.memh, &comp};
        require_ok(uct_md_mem_dereg_v2(to.md(), &params));
        wait_until([&] { return comp.count == 100; });

        bytes before = local.read();
        remote.randomize(m_random);
        expect_refused(from, to, operation::get(method::ZCOPY, {local}, remote),
                       "key|refused|access");
        EXPECT_TRUE(local.holds(before));
    }
}

TEST_P(test_teardown, a_forked_child_leaves_its_parent_undisturbed)
{
    std::optional<cluster> own(GetParam());
    entity &from = own->add_entity(), &to = own->add_entity();
    endpoint &ep = own->establish(from, to);
    span payload = from.alloc(memory::PRIVATE, 8);
    std::vector<std::pair<span, span>> transfers;
    int status = -1;

    for (route r : ROUTES) {
        transfers.emplace_back(from.alloc(r.local, BULK_SIZE),
                               to.alloc(r.remote, BULK_SIZE));
    }

    /* Each round leaves its puts in flight, and the first one forks then */
    pid_t pid = 0;
    for (bool is_last = false, has_ended = false; !is_last;) {
        std::vector<bytes> sent;

        is_last = has_ended;
        for (const auto &[local, remote] : transfers) {
            sent.push_back(local.randomize(m_random));
            own->post(ep, operation::put(method::ZCOPY, {local}, remote));
        }

        if ((pid == 0) && ((pid = fork()) == 0)) {
            alarm(60);
            be_the_fork(own, ep, operation::am(method::SHORT, {payload}));
            fflush(stdout);
            _exit(HasFailure() ? EXIT_FAILURE : EXIT_SUCCESS);
        }

        own->flush(ep);
        for (size_t i = 0; i < sent.size(); ++i) {
            EXPECT_TRUE(transfers[i].second.holds(sent[i]));
        }

        has_ended = has_ended || (waitpid(pid, &status, WNOHANG) != 0);
    }

    EXPECT_EQ(0, status);
    EXPECT_TRUE(ep.errors.empty());
    EXPECT_TRUE(to.inbox.empty());

    /* The async thread still has the parent's descriptors */
    to.paused = true;
    own->run(ep, operation::atomic_fetch(UCT_ATOMIC_OP_ADD,
                                         to.alloc(memory::PRIVATE, 8), 1));
}

CCBUF_INSTANTIATE_ON(test_teardown, ENDING_VARIANTS);

class test_outage : public survival_test {
protected:
    static constexpr const char *DEVICE = "mlx5_0";

    ~test_outage() override
    {
        if (nic::is_simulated()) {
            set_port(true);
        }
    }

    void SetUp() override
    {
        survival_test::SetUp();
        CCBUF_NEEDS_SIMULATOR();
        log_catcher::catch_info();
    }

    static void set_port(bool is_up)
    {
        EXPECT_EQ(0, simnic_set_port_state(DEVICE, 1, is_up));
    }

    /* Each of the two ifaces has said so, and nothing else was said aloud */
    void expect_two_lines(const std::string &text)
    {
        EXPECT_EQ(2U, log_tally::count(text));
        m_log.expect(text);
    }
};

TEST_P(test_outage, a_short_one_is_ridden_out)
{
    entity &from = add_entity({{"PORT_TIMEOUT", "60s"}}),
           &to   = add_entity({{"PORT_TIMEOUT", "60s"}});
    endpoint &ep = establish(from, to);

    set_port(false);
    workload work = start_work(ep, to);
    wait_until([&] { return log_tally::count("port is") == 2; });
    progress_for(0.05);
    EXPECT_FALSE(work.operations.back()->done());

    set_port(true);
    EXPECT_EQ(0U, finish(work));
    check_works(ep, to);
    wait_until([&] { return log_tally::count("the port is back") == 2; });
}

TEST_P(test_outage, a_long_one_fails_each_endpoint_once_and_new_ones_work)
{
    entity &from   = add_entity({{"PORT_TIMEOUT", "100ms"}}),
           &to     = add_entity({{"PORT_TIMEOUT", "100ms"}});
    endpoint &busy = establish(from, to), &idle = establish(to, from);
    endpoint &unused = from.connect(from);
    workload before  = start_work(busy, to);

    set_port(false);
    workload after = start_work(busy, to);
    for (const endpoint *ep : {&busy, &idle, &unused}) {
        expect_one_error(*ep);
    }

    finish(before);
    EXPECT_EQ(after.operations.size(), finish(after));

    endpoint &late = from.connect(to);
    EXPECT_GT(finish(start_work(late, to)), 0U);
    expect_one_error(late);
    expect_two_lines("UCX_CCBUF_PORT_TIMEOUT");

    set_port(true);
    wait_until([&] { return log_tally::count("the port is back") == 2; });
    check_works(from.connect(to), to);
    check_works(to.connect(from), from);
}

TEST_P(test_outage, a_long_one_wakes_an_idle_sleeper)
{
    entity &self = add_entity({{"PORT_TIMEOUT", "50ms"}});
    endpoint &ep = establish(self, self);

    self.sleep_on = UCT_EVENT_RECV;
    progress_for(0.05);
    set_port(false);
    expect_one_error(ep);
    m_log.expect("UCX_CCBUF_PORT_TIMEOUT");
}

TEST_P(test_outage, a_fatal_event_ends_the_iface)
{
    entity &from = add_entity(), &to = add_entity();
    endpoint &busy = establish(from, to), &idle = establish(to, from);
    endpoint &unused = from.connect(from);
    span word        = to.alloc(memory::PRIVATE, 8);
    workload work    = start_work(busy, to);

    /* A pool may try to grow before the event is read */
    m_log.allow("failed: Input/output error");
    to.sleep_on = UCT_EVENT_RECV;
    ASSERT_EQ(0, simnic_fail_device(DEVICE));
    for (const endpoint *ep : {&busy, &idle, &unused}) {
        expect_one_error(*ep);
    }

    finish(work);
    endpoint &late = from.connect(to);
    EXPECT_TRUE(UCS_STATUS_IS_ERR(
            attempt(late, operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, 1))
                    .status()));
    expect_one_error(late);
    expect_two_lines("the iface is of no more use");

    /* The simulated device is back for whoever opens it anew */
    entity &a = add_entity(), &b = add_entity();
    check_works(a.connect(b), b);
}

CCBUF_INSTANTIATE_ON(test_outage, ENDING_VARIANTS);

} // namespace ccbuf

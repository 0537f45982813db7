/* SPDX-License-Identifier: BSD-3-Clause */

/* Our own objects that go away under traffic, or into a forked child */

#include "survival_test.h"

#include <sys/wait.h>

#include <csignal>
#include <cstring>

extern "C" {
#include <uct/ib/ccbuf/abi/abi.h>

ucs_status_t
uct_md_mem_dereg_v2(uct_md_h md, const uct_ccbuf_abi_dereg_params_t *params);
}

namespace ccbuf {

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

        /* UCP arms an iface that has lost its endpoints, and aborts on an error
         */
        EXPECT_EQ(UCS_OK,
                  uct_iface_event_arm(ep.owner.iface(), UCT_EVENT_RECV));
        inherited.reset();

        domain own(GetParam());
        own.alloc(memory::SHARED, MIB).write(bytes(MIB, 0xff));

        /* Its own ifaces work, with a progress thread for the one that is away
         */
        cluster fresh(GetParam());
        entity &from = fresh.add_entity(), &to = fresh.add_entity();
        span word = to.alloc(memory::PRIVATE, 8);

        to.paused = true;
        fresh.run(from.connect(to),
                  operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, 7));
        EXPECT_EQ(7U, load_word(word.data, 8));
        to.paused = false;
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

    /* The progress thread still has the parent's descriptors */
    to.paused = true;
    own->run(ep, operation::atomic_fetch(UCT_ATOMIC_OP_ADD,
                                         to.alloc(memory::PRIVATE, 8), 1));
}

CCBUF_INSTANTIATE_ON(test_teardown, ending_variants());

} // namespace ccbuf

/* SPDX-License-Identifier: BSD-3-Clause */

/* A flush means "executed at the target"; a cancel means "never touched again"
 */

#include "uct_test.h"

namespace ccbuf {

class test_flush : public uct_pair_test {
protected:
    /* Starts updates of each kind, and returns the check that all have landed
     */
    std::function<void()> start_updates(endpoint &via, entity &to, route r)
    {
        span local  = via.owner.alloc(r.local, BULK_SIZE);
        span remote = to.alloc(r.remote, BULK_SIZE);
        span words  = to.alloc(r.remote, 16);
        bytes data  = local.randomize(m_random);
        auto put    = [&](method how, size_t offset, size_t length) {
            post(via, operation::put(how, {local.sub(offset, length)},
                                        remote.sub(offset, length))
                                 .without_completion());
        };

        put(method::ZCOPY, 200, BULK_SIZE - 200);
        put(method::BCOPY, 8, 192);
        put(method::SHORT, 0, 8);
        post(via, operation::atomic_post(UCT_ATOMIC_OP_OR, words.sub(0, 8), 1));
        post(via,
             operation::atomic_post(UCT_ATOMIC_OP_ADD, words.sub(8, 4), 2));

        return [=] {
            EXPECT_EQ(2U, load_word(words.data + 8, 4));
            EXPECT_EQ(1U, load_word(words.data, 8));
            EXPECT_TRUE(remote.holds(data));
        };
    }

    void check_on_each_route(operation op)
    {
        target().slowdown = 20;
        for (route r : ROUTES) {
            SCOPED_TRACE(to_string(r));
            op.on_done = start_updates(ep(), target(), r);
            run(ep(), op);
        }
    }

    void check_by_polling(const operation &op)
    {
        operation &poll = keep(op.without_completion());

        target().slowdown = 20;
        for (route r : ROUTES) {
            SCOPED_TRACE(to_string(r));
            poll.on_done = start_updates(ep(), target(), r);
            wait_until([&] { return poll.start(ep()) == UCS_OK; });
        }
    }
};

TEST_P(test_flush, an_idle_endpoint_needs_none)
{
    settle();
    EXPECT_EQ(UCS_OK, keep(operation::ep_flush()).start(ep()));
    EXPECT_EQ(UCS_OK,
              keep(operation::iface_flush().without_completion()).start(ep()));
}

TEST_P(test_flush, ep_with_completion_whatever_the_flags)
{
    check_on_each_route(operation::ep_flush(UCT_FLUSH_FLAG_LOCAL));
    check_on_each_route(operation::ep_flush(UCT_FLUSH_FLAG_REMOTE));
}

TEST_P(test_flush, remote_reads_back_once_after_direct_writes)
{
    CCBUF_NEEDS_PEER_QUEUES();
    CCBUF_NEEDS_SIMULATOR();
    CCBUF_NEEDS_DIRECT_RDMA();

    span local  = initiator().alloc(memory::SHARED, 8);
    span remote = target().alloc(memory::SHARED, 8);

    for (method how : {method::SHORT, method::BCOPY, method::ZCOPY}) {
        uint64_t reads = nic::counters().rdma_reads;

        run(ep(), operation::put(how, {local}, remote));
        run(ep(), operation::ep_flush(UCT_FLUSH_FLAG_LOCAL));
        EXPECT_EQ(reads + nic::has_relaxed_keys_only(),
                  nic::counters().rdma_reads);
        run(ep(), operation::ep_flush(UCT_FLUSH_FLAG_REMOTE));
        run(ep(), operation::ep_flush(UCT_FLUSH_FLAG_REMOTE));
        EXPECT_EQ(reads + 1, nic::counters().rdma_reads);
    }
}

TEST_P(test_flush, ep_without_completion)
{
    check_by_polling(operation::ep_flush());
}

/* As with UCX's own transports */
TEST_P(test_flush, iface_takes_no_completion)
{
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, keep(operation::iface_flush()).start(ep()));
}

TEST_P(test_flush, iface_without_completion)
{
    check_by_polling(operation::iface_flush());
}

TEST_P(test_flush, iface_covers_every_peer)
{
    entity &other = add_entity();
    auto first    = start_updates(initiator().connect(other), other, ROUTES[3]);
    auto second   = start_updates(ep(), target(), ROUTES[3]);

    other.slowdown  = 50;
    operation &poll = keep(operation::iface_flush().without_completion());

    wait_until([&] { return poll.start(ep()) == UCS_OK; });
    first();
    second();
}

TEST_P(test_flush, several_may_be_outstanding)
{
    std::vector<operation *> flushes;

    target().slowdown = 20;
    for (route r : ROUTES) {
        auto landed = start_updates(ep(), target(), r);

        for (operation op : {operation::ep_flush(), operation::ep_flush()}) {
            op.on_done = landed;
            flushes.push_back(&post(ep(), op));
        }
    }

    for (operation *op : flushes) {
        wait(*op);
    }
}

TEST_P(test_flush, earlier_gets_have_completed)
{
    for (route r : ROUTES) {
        SCOPED_TRACE(to_string(r));
        span local     = initiator().alloc(r.local, BULK_SIZE);
        span remote    = target().alloc(r.remote, BULK_SIZE);
        bytes data     = remote.randomize(m_random);
        operation &get = post(ep(),
                              operation::get(method::ZCOPY, {local}, remote));

        flush(ep());
        EXPECT_TRUE(get.done());
        EXPECT_TRUE(local.holds(data));
    }
}

CCBUF_INSTANTIATE(test_flush);

class test_cancel : public uct_pair_test {
protected:
    /* Cancels puts and gets after this many turns, beside a sibling's put */
    void check_cancel(route r, unsigned turns)
    {
        SCOPED_TRACE(to_string(r) + ", turns " + std::to_string(turns));
        const size_t length = 2 * BULK_SIZE;
        endpoint &doomed    = initiator().connect(target());
        span source         = initiator().alloc(r.local, length);
        span result         = initiator().alloc(r.local, length);
        span written        = target().alloc(r.remote, length);
        span remote         = target().alloc(r.remote, length);
        span kept           = initiator().alloc(r.local, length);
        span delivered      = target().alloc(r.remote, length);
        bytes data          = kept.randomize(m_random);
        std::vector<operation *> started;

        remote.randomize(m_random);
        post(ep(), operation::put(method::ZCOPY, {kept}, delivered));
        for (const operation &op :
             {operation::get(method::BCOPY, {result.sub(0, 64)}, remote),
              operation::put(method::ZCOPY, {source}, written),
              operation::get(method::ZCOPY, {result}, remote),
              operation::atomic_fetch(UCT_ATOMIC_OP_XOR, remote.sub(0, 8), 0),
              operation::ep_flush()}) {
            started.push_back(&post(doomed, op));
        }

        while (turns-- > 0) {
            progress();
        }


        cancel(doomed, started);
        source.write(bytes(length, 0xff));
        bytes untouched = result.randomize(m_random);
        doomed.destroy();
        flush(ep());
        settle();
        EXPECT_TRUE(delivered.holds(data));
        EXPECT_TRUE(result.holds(untouched));
        EXPECT_TRUE(written.holds(bytes(length))) << "read after its cancel";
    }

    void cancel(endpoint &doomed, const std::vector<operation *> &started)
    {
        operation &op = post(doomed,
                             operation::ep_flush(UCT_FLUSH_FLAG_CANCEL));

        wait_until([&] { return op.done(); });
        expect_ended(op);
        for (operation *earlier : started) {
            expect_ended(*earlier);
        }
    }

private:
    static void expect_ended(const operation &op)
    {
        EXPECT_TRUE((op.status() == UCS_OK) ||
                    (op.status() == UCS_ERR_CANCELED))
                << ucs_status_string(op.status());
    }
};

TEST_P(test_cancel, ends_all_work_and_spares_a_sibling)
{
    for (route r : ROUTES) {
        const unsigned turns[] = {0, 1, 2, 4, 9};
        size_t first           = m_random.below(std::size(turns));

        for (size_t i = 0; i < GetParam().rounds(std::size(turns)); ++i) {
            check_cancel(r, turns[(first + (2 * i)) % std::size(turns)]);
        }
    }

    check_traffic(ep(), target());
}

CCBUF_INSTANTIATE(test_cancel);

} // namespace ccbuf

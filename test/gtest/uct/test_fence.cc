/* SPDX-License-Identifier: BSD-3-Clause */

/* A fence orders what precedes it before what follows, whatever their routes */

#include "uct_test.h"

namespace ccbuf {

class test_fence : public uct_pair_test {
protected:
    /* With each kind of fence, on each route, towards a slow target */
    void
    for_each_case(const std::function<void(const operation &, route)> &check)
    {
        target().slowdown = 8;
        for (bool whole_iface : {false, true}) {
            for (route r : ROUTES) {
                SCOPED_TRACE((whole_iface ? "iface, " : "ep, ") + to_string(r));
                check(whole_iface ? operation::iface_fence() :
                                    operation::ep_fence(),
                      r);
            }
        }
    }

    void run_in_order(const operation &first, const operation &fence,
                      const operation &second)
    {
        post(ep(), first);
        post(ep(), fence);
        post(ep(), second);
        flush(ep());
    }

    /* The last bytes are the likeliest to be overtaken */
    static span tail(const span &whole)
    {
        return whole.sub(whole.length - 16, 16);
    }
};

TEST_P(test_fence, a_later_put_wins)
{
    for_each_case([&](const operation &fence, route r) {
        span bulk   = initiator().alloc(r.local, BULK_SIZE);
        span small  = initiator().alloc(memory::SHARED, 16);
        span remote = target().alloc(r.remote, BULK_SIZE);

        for (method how : {method::SHORT, method::BCOPY, method::ZCOPY}) {
            bytes data = small.randomize(m_random);

            run_in_order(operation::put(method::ZCOPY, {bulk}, remote), fence,
                         operation::put(how, {small}, tail(remote)));
            EXPECT_TRUE(tail(remote).holds(data)) << to_string(how);
        }
    });
}

/* No op tracks these, and under adaptive routing one can pass another */
TEST_P(test_fence, a_short_put_is_not_passed)
{
    span local  = initiator().alloc(memory::SHARED, 8);
    span remote = target().alloc(memory::SHARED, 8);

    for (const operation &fence :
         {operation::ep_fence(), operation::iface_fence()}) {
        for (int round = 0; round < 50; ++round) {
            local.randomize(m_random);
            post(ep(), operation::put(method::SHORT, {local}, remote));
            post(ep(), fence);

            bytes data = local.randomize(m_random);
            post(ep(),
                 operation::put((round % 2) ? method::SHORT : method::ZCOPY,
                                {local}, remote));
            flush(ep());
            ASSERT_TRUE(remote.holds(data));
        }
    }
}

TEST_P(test_fence, the_mark_of_a_flush_is_fenced)
{
    CCBUF_NEEDS_PEER_QUEUES();
    CCBUF_NEEDS_SIMULATOR();
    CCBUF_NEEDS_DIRECT_RDMA();
    span word             = target().alloc(memory::SHARED, 8);
    const uint64_t before = nic::counters().fences;

    post(ep(), operation::atomic_post(UCT_ATOMIC_OP_ADD, word, 1));
    flush(ep());
    EXPECT_GT(nic::counters().fences, before);
}

TEST_P(test_fence, a_get_sees_the_put_before_it_and_not_the_put_after_it)
{
    for_each_case([&](const operation &fence, route r) {
        span bulk   = initiator().alloc(r.local, BULK_SIZE);
        span small  = initiator().alloc(memory::SHARED, 16);
        span remote = target().alloc(r.remote, BULK_SIZE);
        bytes data  = bulk.randomize(m_random);

        run_in_order(operation::put(method::ZCOPY, {bulk}, remote), fence,
                     operation::get(method::ZCOPY, {small}, tail(remote)));
        EXPECT_TRUE(small.holds(tail(bulk).read()));

        for (int i = 0; i < 4; ++i) {
            data = remote.read();
            small.randomize(m_random);
            run_in_order(operation::get(method::ZCOPY, {bulk}, remote), fence,
                         operation::put(method::SHORT, {small}, tail(remote)));
            EXPECT_TRUE(bulk.holds(data));
        }
    });
}

TEST_P(test_fence, atomics_are_ordered_with_puts_and_gets)
{
    for_each_case([&](const operation &fence, route r) {
        for (size_t width : {4, 8}) {
            span local = initiator().alloc(r.local, width);
            span word  = target().alloc(r.remote, width);

            local.randomize(m_random);
            uint64_t value = load_word(local.data, width);
            operation flip = operation::atomic_post(UCT_ATOMIC_OP_XOR, word, 1);
            operation put  = operation::put(method::ZCOPY, {local}, word);

            run_in_order(flip, fence, put);
            EXPECT_EQ(value, load_word(word.data, width));
            run_in_order(put, fence, flip);
            EXPECT_EQ(value ^ 1, load_word(word.data, width));
            run_in_order(flip, fence,
                         operation::get(method::ZCOPY, {local}, word));
            EXPECT_EQ(value, load_word(local.data, width));
        }
    });
}

TEST_P(test_fence, a_flag_never_shows_before_its_data)
{
    for_each_case([&](const operation &fence, route r) {
        for (memory kind : MEMORY_KINDS) {
            span local  = initiator().alloc(r.local, BULK_SIZE);
            span remote = target().alloc(r.remote, BULK_SIZE);
            span flag   = target().alloc(kind, 8);
            bytes data  = local.randomize(m_random);
            bool seen   = false;

            observer = [&] {
                if (!seen && (load_word(flag.data, 8) != 0)) {
                    seen = true;
                    EXPECT_TRUE(remote.holds(data))
                            << to_string(kind) << " flag";
                }
            };
            run_in_order(operation::put(method::ZCOPY, {local}, remote), fence,
                         operation::put(method::SHORT, {local.sub(0, 8)},
                                        flag));
            std::exchange(observer, nullptr)();
            EXPECT_TRUE(seen);
        }
    });
}

TEST_P(test_fence, a_message_waits_behind_a_put)
{
    for_each_case([&](const operation &fence, route r) {
        span local  = initiator().alloc(r.local, BULK_SIZE);
        span remote = target().alloc(r.remote, BULK_SIZE);

        for (method how :
             {method::SHORT, method::SHORT_IOV, method::BCOPY, method::ZCOPY}) {
            bytes data = local.randomize(m_random);

            target().inbox.clear();
            target().on_message = [&](const message &) {
                EXPECT_TRUE(remote.holds(data)) << to_string(how);
            };
            run_in_order(operation::put(method::ZCOPY, {local}, remote), fence,
                         operation::am(how, {local.sub(0, 16)}));
            wait_until([&] { return !target().inbox.empty(); });
        }
    });
}

/* A hardened NIC has only relaxed keys, under which a read alone orders writes
 */
TEST_P(test_fence, a_put_is_read_back_only_under_a_relaxed_key)
{
    CCBUF_NEEDS_SIMULATOR();
    CCBUF_NEEDS_DIRECT_RDMA();
    span local  = initiator().alloc(memory::SHARED, 8);
    span remote = target().alloc(memory::SHARED, 8);

    for (method how : {method::SHORT, method::ZCOPY}) {
        for (bool fences : {false, true}) {
            const uint64_t reads = nic::counters().rdma_reads;

            run(ep(), operation::put(how, {local}, remote));
            if (fences) {
                require_ok(uct_ep_fence(ep().handle, 0));
                settle();
                wait_until([&] {
                    return !nic::has_relaxed_keys_only() ||
                           (nic::counters().rdma_reads > reads);
                });
            }

            flush(ep());
            EXPECT_EQ(nic::has_relaxed_keys_only() ? 1U : 0U,
                      nic::counters().rdma_reads - reads);
        }
    }
}

CCBUF_INSTANTIATE(test_fence);

} // namespace ccbuf

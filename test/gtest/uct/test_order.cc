/* SPDX-License-Identifier: BSD-3-Clause */

/* What holds with no fence and no flush */

#include "uct_test.h"

namespace ccbuf {

class test_order : public uct_pair_test {};

TEST_P(test_order, a_write_to_private_memory_never_overtakes_a_get)
{
    target().slowdown = 4;
    for (memory kind : MEMORY_KINDS) {
        for (size_t length : {size_t(16), 8 * KIB, BULK_SIZE / 8 * 8}) {
            SCOPED_TRACE(to_string(kind) + ", " + std::to_string(length));
            span result = initiator().alloc(kind, length);
            span source = initiator().alloc(kind, length);
            span remote = target().alloc(memory::PRIVATE, length);
            span last   = remote.sub(length - 8, 8);

            source.randomize(m_random);
            for (const operation &write :
                 {operation::put(method::SHORT, {source.sub(0, 8)}, last),
                  operation::put(method::BCOPY, {source.sub(0, 8)}, last),
                  operation::put(method::ZCOPY, {source}, remote),
                  operation::atomic_post(UCT_ATOMIC_OP_ADD, last, 1)}) {
                bytes data = remote.randomize(m_random);

                post(ep(), operation::get(method::ZCOPY, {result}, remote));
                post(ep(), write);
                flush(ep());
                EXPECT_TRUE(result.holds(data));
                EXPECT_FALSE(remote.holds(data));
            }
        }
    }
}

TEST_P(test_order, each_add_takes_effect_once_and_in_turn)
{
    const size_t count = 500;
    span word          = target().alloc(memory::PRIVATE, 8);
    std::vector<operation *> fetches(count);

    for (operation *&fetch : fetches) {
        fetch = &post(ep(),
                      operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, 1));
        post(ep(), operation::atomic_post(UCT_ATOMIC_OP_ADD, word, 1));
    }
    flush(ep());
    settle();

    EXPECT_EQ(2 * count, load_word(word.data, 8));
    for (size_t i = 0; i < count; ++i) {
        ASSERT_EQ(2 * i, fetches[i]->fetched());
    }
}

TEST_P(test_order, closing_does_not_overtake_an_unflushed_put)
{
    span local    = initiator().alloc(memory::PRIVATE, 8);
    span remote   = target().alloc(memory::SHARED, 8);
    operation put = operation::put(method::SHORT, {local}, remote);

    ep().destroy();
    for (int round = 0; round < 30; ++round) {
        settle();
        endpoint &only = initiator().connect(target());

        /* On RC the target then has sent nothing, and agrees to close at once
         */
        post(only, put);
        flush(only);
        for (int i = 0; i < ((round % 2) ? 1 : 16); ++i) {
            local.randomize(m_random);
            post(only, put);
        }
        only.destroy();
        wait_until([&] {
            return load_word(remote.data, 8) == load_word(local.data, 8);
        });
    }
}

TEST_P(test_order, an_unpack_callback_may_destroy_its_endpoint)
{
    for (memory kind : MEMORY_KINDS) {
        endpoint &doomed = initiator().connect(target());
        span local       = initiator().alloc(memory::PRIVATE, KIB);
        span remote      = target().alloc(kind, KIB);
        bytes data       = remote.randomize(m_random);
        operation get    = operation::get(method::BCOPY, {local}, remote);
        unsigned calls   = 0;

        get.on_unpack = [&] {
            ++calls;
            doomed.destroy();
        };
        post(doomed, get);
        wait_until([&] { return calls > 0; });
        settle();
        EXPECT_EQ(1U, calls);
        EXPECT_TRUE(local.holds(data));
    }

    check_traffic(ep(), target(), KIB);
}

CCBUF_INSTANTIATE(test_order);

} // namespace ccbuf

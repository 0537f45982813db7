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
    span local  = initiator().alloc(memory::PRIVATE, 16 * sizeof(uint64_t));
    span remote = target().alloc(memory::SHARED, 16 * sizeof(uint64_t));

    ep().destroy();
    for (int round = 0; round < 30; ++round) {
        settle();
        endpoint &only = initiator().connect(target());

        /* On RC the target then has sent nothing, and agrees to close at once
         */
        post(only, operation::put(method::SHORT, {local.sub(0, 8)}, remote));
        flush(only);

        span words = local.sub(0, (round % 2) ? 8 : local.length);
        words.randomize(m_random);
        for (size_t offset = 0; offset < words.length; offset += 8) {
            post(only, operation::put(method::SHORT, {local.sub(offset, 8)},
                                      remote.sub(offset, 8)));
        }
        only.destroy();
        wait_until([&] { return remote.read() == local.read(); });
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

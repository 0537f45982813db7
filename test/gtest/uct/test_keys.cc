/* SPDX-License-Identifier: BSD-3-Clause */

/* A key reaches its own range, with its own rights, and nothing else */

#include "uct_test.h"

#include <cstring>

namespace ccbuf {

class test_keys : public uct_pair_test {
protected:
    static constexpr size_t LENGTH = 512;

    void SetUp() override
    {
        uct_pair_test::SetUp();
        /* The other side sees its connection fail, and may say so */
        m_log.allow("connection|peer");
    }

    /* The operation must be refused, and change neither side's memory */
    void check_refused(const operation &op, const span &local,
                       const span &around, const std::string &words,
                       site at = site())
    {
        bytes local_data  = local.randomize(m_random);
        bytes remote_data = around.randomize(m_random);

        expect_refused(initiator(), target(), op, words, at);
        EXPECT_TRUE(local.holds(local_data));
        EXPECT_TRUE(around.holds(remote_data));
    }

    void check_transfers_refused(const span &remote, const span &around,
                                 const std::string &words, site at = site())
    {
        for (memory kind : MEMORY_KINDS) {
            SCOPED_TRACE(to_string(kind) + " local");
            span local = initiator().alloc(kind, remote.length);

            check_refused(operation::put(method::ZCOPY, {local}, remote), local,
                          around, words, at);
            check_refused(operation::get(method::ZCOPY, {local}, remote), local,
                          around, words, at);
        }
    }

    void check_atomics_refused(const span &remote, const span &around,
                               const std::string &words, site at = site())
    {
        for (size_t width : {4, 8}) {
            check_refused(operation::atomic_fetch(UCT_ATOMIC_OP_ADD,
                                                  remote.sub(0, width), 1),
                          {}, around, words, at);
        }
    }

    /* A key that may be damaged: UCT_INVALID_RKEY if unpacking said so */
    uct_rkey_t unpack_damaged(const bytes &packed)
    {
        uct_rkey_t rkey = UCT_INVALID_RKEY;

        if (initiator().unpack_key(packed, &rkey) != UCS_OK) {
            m_log.expect("key");
        }

        return rkey;
    }
};

TEST_P(test_keys, subranges_have_keys_of_their_own)
{
    for (memory kind : MEMORY_KINDS) {
        SCOPED_TRACE(to_string(kind));
        span whole = target().alloc(kind, 2 * LENGTH, LOCAL_ACCESS);
        span low   = target().reg(whole.data, LENGTH);
        span high  = target().reg(whole.data + LENGTH, LENGTH);
        span local = initiator().alloc(memory::SHARED, LENGTH);

        EXPECT_NE(target().pack_key(low.memh), target().pack_key(high.memh));
        check_put_and_get(initiator().connect(target()), local, low);
        check_put_and_get(initiator().connect(target()), local, high);
        check_transfers_refused({high.data, LENGTH, low.memh, low.rkey}, whole,
                                "range|bounds|access");
    }
}

TEST_P(test_keys, nothing_outside_the_range_is_reached)
{
    const std::string words = "range|bounds|access";

    for (memory kind : MEMORY_KINDS) {
        SCOPED_TRACE(to_string(kind));
        span whole = target().alloc(kind, 3 * LENGTH, LOCAL_ACCESS);
        span range = target().reg(whole.data + LENGTH, LENGTH);
        span early = {range.data - 1, 2, range.memh, range.rkey};
        span local = initiator().alloc(memory::PRIVATE, 16);

        check_transfers_refused(early, whole, words);
        check_transfers_refused(range.sub(1, LENGTH), whole, words);
        check_atomics_refused(range.sub(LENGTH, 8), whole, words);

        for (method how : {method::SHORT, method::BCOPY}) {
            check_refused(operation::put(how, {local},
                                         range.sub(LENGTH - 15, 16)),
                          local, whole, words);
        }

        /* An end address that wraps around */
        memset(static_cast<void *>(&early.data), 0xff, sizeof(early.data));
        check_transfers_refused(early, whole, words);
    }
}

/* On a link in use, an add to shared memory has a bounds check of its own */
TEST_P(test_keys, an_add_needs_its_whole_word_inside_the_range)
{
    span whole = target().alloc(memory::SHARED, 16, LOCAL_ACCESS);
    span range = target().reg(whole.data, 15);

    post(ep(), operation::atomic_post(UCT_ATOMIC_OP_ADD, range.sub(0, 8), 1));
    expect_invalid(ep(),
                   operation::atomic_post(UCT_ATOMIC_OP_ADD, range.sub(8, 8),
                                          1),
                   "range|bounds");
    flush(ep());
    EXPECT_EQ(1U, load_word(whole.data, 8));
    EXPECT_EQ(0U, load_word(whole.data + 8, 8));
}

TEST_P(test_keys, a_bulk_transfer_that_ends_outside_moves_nothing)
{
    for (memory kind : MEMORY_KINDS) {
        SCOPED_TRACE(to_string(kind));
        span range = target().alloc(kind, BULK_SIZE);

        check_transfers_refused(range.sub(0, BULK_SIZE + 1), range,
                                "range|bounds|access");
    }
}

TEST_P(test_keys, each_right_allows_its_operation_only)
{
    const std::string words = "right|access|permi";

    for (memory kind : MEMORY_KINDS) {
        for (unsigned right : {0U, unsigned(UCT_MD_MEM_ACCESS_REMOTE_PUT),
                               unsigned(UCT_MD_MEM_ACCESS_REMOTE_GET),
                               unsigned(UCT_MD_MEM_ACCESS_REMOTE_ATOMIC)}) {
            SCOPED_TRACE(to_string(kind) + ", right " + std::to_string(right));
            span range = target().alloc(kind, LENGTH, LOCAL_ACCESS | right);
            span local = initiator().alloc(memory::SHARED, LENGTH);
            auto check = [&](unsigned needed, const operation &op) {
                if (needed == right) {
                    endpoint &allowed = initiator().connect(target());

                    run(allowed, op);
                    flush(allowed);
                    allowed.destroy();
                } else {
                    check_refused(op, local, range, words);
                }
            };

            check(UCT_MD_MEM_ACCESS_REMOTE_PUT,
                  operation::put(method::ZCOPY, {local}, range));
            check(UCT_MD_MEM_ACCESS_REMOTE_GET,
                  operation::get(method::ZCOPY, {local}, range));
            for (size_t width : {4, 8}) {
                check(UCT_MD_MEM_ACCESS_REMOTE_ATOMIC,
                      operation::atomic_fetch(UCT_ATOMIC_OP_ADD,
                                              range.sub(0, width), 1));
            }
        }
    }
}

TEST_P(test_keys, a_key_dies_with_its_registration)
{
    for (memory kind : MEMORY_KINDS) {
        SCOPED_TRACE(to_string(kind));
        span stale = target().alloc(kind, LENGTH);

        target().dereg(stale);
        check_transfers_refused(stale, stale, "key|access");

        /* Not even a new registration of the same range revives it */
        span fresh = target().reg(stale.data, LENGTH);
        check_atomics_refused(stale, stale, "key|access");
        check_put_and_get(initiator().connect(target()),
                          initiator().alloc(kind, LENGTH), fresh);
    }
}

/* The NIC gives the same rkey again, as it does when UCP reuses a buffer */
TEST_P(test_keys, a_late_access_misses_the_next_registration)
{
    for (memory kind : MEMORY_KINDS) {
        SCOPED_TRACE(to_string(kind));
        span stale = target().alloc(kind, LENGTH);

        target().dereg(stale);
        span fresh = target().reg(stale.data, LENGTH);

        check_transfers_refused(stale, fresh, "key|access");
        check_atomics_refused(stale, fresh, "key|access");
    }
}

TEST_P(test_keys, garbage_is_no_key)
{
    size_t size = target().md_attr().rkey_packed_size;
    span range  = target().alloc(memory::PRIVATE, LENGTH);

    for (const bytes &packed :
         {bytes(size), bytes(size, 0xff), m_random.make_bytes(size)}) {
        range.rkey = unpack_damaged(packed);
        if (range.rkey != UCT_INVALID_RKEY) {
            check_transfers_refused(range, range, "key|range|access");
        }
    }

    range.rkey = UCT_INVALID_RKEY;
    check_transfers_refused(range, range, "key");
}

/* The target must enforce the bounds, whatever the key claims */
TEST_P(test_keys, a_damaged_key_reaches_no_further)
{
    span local = initiator().alloc(memory::PRIVATE, 16);

    for (memory kind : MEMORY_KINDS) {
        span whole   = target().alloc(kind, 2 * LENGTH, LOCAL_ACCESS);
        span range   = target().reg(whole.data, LENGTH);
        span outside = range.sub(LENGTH - 8, local.length);

        for (size_t i = 0; i < target().md_attr().rkey_packed_size; ++i) {
            SCOPED_TRACE(to_string(kind) + ", byte " + std::to_string(i));
            bytes packed = target().pack_key(range.memh);

            packed[i] ^= 0x40;
            outside.rkey = unpack_damaged(packed);
            if (outside.rkey != UCT_INVALID_RKEY) {
                check_refused(operation::put(method::BCOPY, {local}, outside),
                              local, whole, "key|range|bounds|access");
            }
        }
    }
}

TEST_P(test_keys, a_misaligned_atomic_is_refused)
{
    for (memory kind : MEMORY_KINDS) {
        SCOPED_TRACE(to_string(kind));
        span range = target().alloc(kind, LENGTH);

        check_atomics_refused(range.sub(2, 8), range, "align");
        check_refused(operation::atomic_post(UCT_ATOMIC_OP_XOR, range.sub(4, 8),
                                             1),
                      {}, range, "align");
    }
}

TEST_P(test_keys, other_peers_go_on_after_a_refusal)
{
    endpoint &other = establish(add_entity(), target());

    for (memory kind : MEMORY_KINDS) {
        span stale = target().alloc(kind, BULK_SIZE);

        target().dereg(stale);
        check_transfers_refused(stale, stale, "key|access");
    }

    check_traffic(other, target());
}

CCBUF_INSTANTIATE(test_keys);

} // namespace ccbuf

/* SPDX-License-Identifier: BSD-3-Clause */

/* Puts, gets and atomics, on each route */

#include "fixture.h"

#include <cstring>

namespace ccbuf {

class test_rma : public proto_test {
protected:
    void SetUp() override
    {
        m_a  = &add_party();
        m_b  = &add_party();
        m_ep = connect(*m_a, *m_b);
    }

    /* How many bytes have taken the route that these should take */
    uint64_t routed(bool is_put, size_t length, bool is_remote_shared) const
    {
        node_stats_t stats = m_a->stats();

        if (!has(is_put ? UCT_CCBUF_CAP_WRITE : UCT_CCBUF_CAP_READ)) {
            return stats.in_frames;
        }

        return (is_remote_shared && has(UCT_CCBUF_CAP_DIRECT)) ? stats.direct :
               (length > m_config.max_packet) ? stats.by_lease :
                                                stats.in_frames;
    }

    void transfer(bool is_put, size_t length, bool is_local_shared,
                  bool is_remote_shared)
    {
        region &local   = add_region(*m_a, length, is_local_shared);
        region &remote  = add_region(*m_b, length + 64, is_remote_shared);
        uint64_t before = routed(is_put, length, is_remote_shared);
        bytes expected  = remote.data;

        if (is_put) {
            std::copy(local.data.begin(), local.data.end(), expected.begin());
        }

        EXPECT_EQ(UCS_OK, wait(is_put ? put(m_ep, local, remote) :
                                        get(m_ep, local, remote)));
        EXPECT_TRUE(same_bytes(expected, remote.data));
        EXPECT_TRUE(same_bytes(local.data, expected.data(), length));
        EXPECT_EQ(length, routed(is_put, length, is_remote_shared) - before);
    }

    void transfer_all(bool is_put)
    {
        for (size_t length : {1ul, 900ul, 5000ul, 16 * KIB, BULK}) {
            for (unsigned shared = 0; shared < 4; ++shared) {
                SCOPED_TRACE(testing::Message() << length << " " << shared);
                transfer(is_put, length, shared & 1, shared & 2);
            }
        }
    }

    template <typename T>
    void atomic(unsigned opcode, bool is_shared, bool fetches, bool matches)
    {
        region &remote = add_region(*m_b, 2 * sizeof(T), is_shared);
        T *word        = reinterpret_cast<T *>(remote.data.data());
        T old = word[0], next = word[1], operand = m_random.next(), result = 0;
        const std::map<unsigned, T> expected = {
                {UCT_ATOMIC_OP_ADD, old + operand},
                {UCT_ATOMIC_OP_AND, old & operand},
                {UCT_ATOMIC_OP_OR, old | operand},
                {UCT_ATOMIC_OP_XOR, old ^ operand},
                {UCT_ATOMIC_OP_SWAP, operand},
                {UCT_ATOMIC_OP_CSWAP, matches ? operand : old}};
        unsigned by_nic = m_a->stats().nic_atomics;

        EXPECT_EQ(fetches ? UCS_INPROGRESS : UCS_OK,
                  ep_atomic(m_ep, opcode, sizeof(T), operand, T(old + !matches),
                            fetches ? &result : nullptr, word, remote.key(),
                            fetches ? &add_completion() : nullptr));
        flush(m_ep);
        EXPECT_EQ(expected.at(opcode), word[0]);
        EXPECT_EQ(next, word[1]);
        EXPECT_EQ(fetches ? old : 0, result);
        EXPECT_EQ(is_shared &&
                          has(UCT_CCBUF_CAP_DIRECT | UCT_CCBUF_CAPS_ATOMICS) &&
                          (sizeof(T) == 8),
                  m_a->stats().nic_atomics > by_nic);
    }

    /* With no room at the target, its replies wait */
    void hold_replies()
    {
        uct_ep_h back = connect(*m_b, *m_a);

        m_b->faults().holds_sends = 1;
        for (unsigned i = 0; i < m_config.room; ++i) {
            ep_check(back, &add_completion());
        }
    }

    party *m_a, *m_b;
    uct_ep_h m_ep;
};

TEST_P(test_rma, put)
{
    transfer_all(true);
}

TEST_P(test_rma, get)
{
    transfer_all(false);
}

TEST_P(test_rma, a_short_put_keeps_no_hold_on_its_buffer)
{
    for (bool is_shared : {false, true}) {
        region &remote = add_region(*m_b, BULK, is_shared);
        bytes expected = remote.data;

        for (size_t offset = 0; offset < (BULK - 3000);) {
            size_t length = 1 + m_random.below(m_random.below(2) ? 64 : 3000);
            bytes data    = m_random.make_bytes(length);

            memcpy(&expected[offset], data.data(), length);
            ASSERT_EQ(UCS_OK, retry([&] {
                          return ep_put_short(m_ep, data.data(), length,
                                              &remote.data[offset],
                                              remote.key());
                      }));
            m_random.fill(data.data(), length);
            offset += length;
        }

        flush(m_ep);
        EXPECT_TRUE(same_bytes(expected, remote.data));
    }
}

TEST_P(test_rma, atomics)
{
    for (unsigned opcode = 0; opcode < UCT_ATOMIC_OP_LAST; ++opcode) {
        for (unsigned bits = 0; bits < 8; ++bits) {
            bool fetches = (bits & 2) || (opcode >= UCT_ATOMIC_OP_SWAP);

            SCOPED_TRACE(testing::Message() << opcode << " " << bits);
            atomic<uint32_t>(opcode, bits & 1, fetches, bits & 4);
            atomic<uint64_t>(opcode, bits & 1, fetches, bits & 4);
        }
    }
}

TEST_P(test_rma, a_get_does_not_see_a_later_put)
{
    region &remote  = add_region(*m_b, 900);
    region &fetched = add_region(*m_a, 900), &stored = add_region(*m_a, 900);
    bytes old = remote.data;

    hold_replies();
    get(m_ep, fetched, remote);
    put(m_ep, stored, remote);
    settle();
    m_b->faults().holds_sends = 0;
    flush(m_ep);
    EXPECT_TRUE(same_bytes(old, fetched.data));
    EXPECT_TRUE(same_bytes(stored.data, remote.data));
}

TEST_P(test_rma, the_first_of_two_gets_does_not_see_a_later_put)
{
    region &one = add_region(*m_b, 900), &other = add_region(*m_b, 900);
    region &fetched = add_region(*m_a, 900), &ignored = add_region(*m_a, 900);

    /* Once the second lies below the first, and once above */
    for (auto [first, second] : {std::pair(&one, &other), {&other, &one}}) {
        region &stored = add_region(*m_a, 900);
        bytes old      = first->data;

        hold_replies();
        get(m_ep, fetched, *first);
        get(m_ep, ignored, *second);
        put(m_ep, stored, *first);
        settle();
        m_b->faults().holds_sends = 0;
        flush(m_ep);
        EXPECT_TRUE(same_bytes(old, fetched.data));
        EXPECT_TRUE(same_bytes(stored.data, first->data));
    }
}

/* One request, which takes several replies on a link without leases */
TEST_P(test_rma, a_get_that_ends_outside_its_range_brings_nothing)
{
    region &local = add_region(*m_a, 5001);
    bytes before  = local.data;

    EXPECT_EQ(UCS_ERR_CONNECTION_RESET,
              wait(get(m_ep, local, add_region(*m_b, 5000))));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, take_error(*m_a, m_ep));
    m_log.expect("refused a get");
    EXPECT_TRUE(same_bytes(before, local.data));
}

TEST_P(test_rma, a_refusal_shows_nothing_of_an_earlier_frame)
{
    constexpr size_t LENGTH = 900;
    region &gone            = add_region(*m_b, LENGTH);
    bytes payload;

    transfer(false, LENGTH, false, false);
    deregister(gone);
    m_b->on_frame = [&](const bytes &frame) {
        if (frame.size() > LENGTH) {
            payload.assign(frame.end() - LENGTH, frame.end());
        }
    };

    wait(get(m_ep, add_region(*m_a, LENGTH), gone));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, take_error(*m_a, m_ep));
    EXPECT_TRUE(same_bytes(bytes(LENGTH), payload));
}

TEST_P(test_rma, the_error_handler_follows_all_failed_completions)
{
    /* More than one progress call delivers */
    m_config.room = m_config.limits.requests = 200;
    party &from = add_party(), &to = add_party();
    region &local = add_region(from, 8), &gone = add_region(to, 8);
    uct_ep_h ep = connect(from, to);
    std::vector<completion *> gets(m_config.room);

    deregister(gone);
    for (completion *&comp : gets) {
        comp = &get(ep, local, gone);
    }

    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, take_error(from, ep));
    for (const completion *comp : gets) {
        ASSERT_EQ(UCS_ERR_CONNECTION_RESET, comp->status);
    }
}

TEST_P(test_rma, a_refusal_fails_only_its_endpoint)
{
    for (size_t length : {8ul, BULK}) {
        for (bool is_put : {false, true}) {
            region &local = add_region(*m_a, length);
            region &gone  = add_region(*m_b, length);
            bytes before = local.data, before_remote = gone.data;
            uct_ep_h ep = create_ep(*m_a, *m_b);

            deregister(gone);
            EXPECT_EQ(UCS_ERR_CONNECTION_RESET,
                      wait(is_put ? put(ep, local, gone) :
                                    get(ep, local, gone)));
            EXPECT_EQ(UCS_ERR_CONNECTION_RESET, take_error(*m_a, ep));
            settle();
            EXPECT_TRUE(same_bytes(before, local.data));
            EXPECT_TRUE(same_bytes(before_remote, gone.data));
        }
    }

    transfer(true, BULK, false, false);
    EXPECT_EQ(1u, m_a->stats().links_made);
}

CCBUF_ON_ALL_LINKS(test_rma);

} // namespace ccbuf

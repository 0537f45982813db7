/* SPDX-License-Identifier: BSD-3-Clause */

/* Atomics of both widths, on shared and private words, alone and contended */

#include "uct_test.h"

#include <algorithm>

namespace ccbuf {

class test_atomic : public uct_pair_test {
protected:
    static constexpr size_t INITIATORS = 3;
    static constexpr size_t ROUNDS     = 41; /* Odd, so that a toggle shows */

    using word_check = std::function<void(const span &word)>;

    /* The word lies between others that must not change */
    void for_each_word(const word_check &check)
    {
        for (memory kind : MEMORY_KINDS) {
            for (auto [offset, width] : {std::pair(8, 8), {8, 4}, {12, 4}}) {
                SCOPED_TRACE(to_string(kind) + ", width " +
                             std::to_string(width));
                span around = target().alloc(kind, 24);
                bytes data  = around.randomize(m_random);
                span word   = around.sub(offset, width);

                word.write(bytes(width));
                check(word);
                std::copy_n(word.data, width, data.begin() + offset);
                EXPECT_TRUE(around.holds(data));
            }
        }
    }

    static uint64_t value_of(const span &word)
    {
        return load_word(word.data, word.length);
    }

    void check_one(uct_atomic_op_t opcode, const span &word, bool fetch,
                   uint64_t value, uint64_t compare = 0)
    {
        SCOPED_TRACE("opcode " + std::to_string(opcode));
        uint64_t old_value = value_of(word);

        if (fetch) {
            EXPECT_EQ(old_value,
                      run(ep(),
                          operation::atomic_fetch(opcode, word, value, compare))
                              .fetched());
        } else {
            post(ep(), operation::atomic_post(opcode, word, value));
            flush(ep());
        }

        EXPECT_EQ(atomic_result(opcode, word.length, old_value, value, compare),
                  value_of(word));
    }

    void check_opcode(uct_atomic_op_t opcode, bool fetch)
    {
        for_each_word([&](const span &word) {
            for (uint64_t value : {uint64_t(0), UINT64_MAX, m_random.next()}) {
                word.randomize(m_random);
                check_one(opcode, word, fetch, value);
            }
        });
    }

    /* Returns what the operations fetched, sorted */
    std::vector<uint64_t> contend(const std::function<operation(size_t)> &make)
    {
        std::vector<operation *> started(INITIATORS * ROUNDS);
        std::vector<uint64_t> fetched(started.size());

        while (m_rivals.size() < INITIATORS) {
            m_rivals.push_back(
                    &establish(m_rivals.empty() ? target() : add_entity(),
                               target()));
        }

        for (size_t i = 0; i < started.size(); ++i) {
            started[i] = &post(*m_rivals[i % INITIATORS], make(i));
        }
        for (endpoint *rival : m_rivals) {
            flush(*rival);
        }
        for (size_t i = 0; i < started.size(); ++i) {
            wait(*started[i]);
            fetched[i] = started[i]->fetched();
        }

        std::sort(fetched.begin(), fetched.end());
        return fetched;
    }

    static void expect_each_number_once(const std::vector<uint64_t> &sorted)
    {
        for (size_t i = 0; i < sorted.size(); ++i) {
            ASSERT_EQ(i, sorted[i]);
        }
    }

private:
    std::vector<endpoint *> m_rivals;
};

TEST_P(test_atomic, post)
{
    for (auto opcode : {UCT_ATOMIC_OP_ADD, UCT_ATOMIC_OP_AND, UCT_ATOMIC_OP_OR,
                        UCT_ATOMIC_OP_XOR}) {
        check_opcode(opcode, false);
    }
}

TEST_P(test_atomic, fetch)
{
    for (int opcode = 0; opcode < UCT_ATOMIC_OP_CSWAP; ++opcode) {
        check_opcode(static_cast<uct_atomic_op_t>(opcode), true);
    }
}

TEST_P(test_atomic, compare_and_swap)
{
    for_each_word([&](const span &word) {
        uint64_t top_bit = UCS_BIT((8 * word.length) - 1);

        for (uint64_t difference : {uint64_t(0), uint64_t(1), top_bit}) {
            word.randomize(m_random);
            check_one(UCT_ATOMIC_OP_CSWAP, word, true, m_random.next(),
                      value_of(word) ^ difference);
        }
    });
}

TEST_P(test_atomic, contended_add_gives_each_number_once)
{
    for_each_word([&](const span &word) {
        expect_each_number_once(contend([&](size_t) {
            return operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, 1);
        }));
        EXPECT_EQ(INITIATORS * ROUNDS, value_of(word));
    });
}

TEST_P(test_atomic, contended_swap_loses_no_value)
{
    for_each_word([&](const span &word) {
        std::vector<uint64_t> seen = contend([&](size_t i) {
            return operation::atomic_fetch(UCT_ATOMIC_OP_SWAP, word, i + 1);
        });

        seen.push_back(value_of(word));
        std::sort(seen.begin(), seen.end());
        expect_each_number_once(seen);
    });
}

TEST_P(test_atomic, different_opcodes_exclude_each_other)
{
    for_each_word([&](const span &word) {
        contend([&](size_t i) {
            size_t who = i % INITIATORS;

            return (who == 1) ? operation::atomic_post(UCT_ATOMIC_OP_ADD, word,
                                                       256) :
                                operation::atomic_post(UCT_ATOMIC_OP_XOR, word,
                                                       UCS_BIT(who));
        });
        EXPECT_EQ((ROUNDS * 256) | UCS_BIT(0) | UCS_BIT(2), value_of(word));
    });
}

TEST_P(test_atomic, the_nic_serves_wide_shared_words_only)
{
    CCBUF_NEEDS_SIMULATOR();
    CCBUF_NEEDS_DIRECT_RDMA();

    for (memory kind : MEMORY_KINDS) {
        for (size_t width : {4, 8}) {
            span word   = target().alloc(kind, width);
            bool by_nic = GetParam().has_nic_atomics() &&
                          (kind == memory::SHARED) && (width == 8);

            target().paused = by_nic;
            for (int opcode = 0; opcode < UCT_ATOMIC_OP_LAST; ++opcode) {
                uint64_t before = nic::counters().atomics;

                check_one(static_cast<uct_atomic_op_t>(opcode), word, true,
                          m_random.next());
                EXPECT_EQ(by_nic, nic::counters().atomics > before);
            }
        }
    }
}

CCBUF_INSTANTIATE(test_atomic);

} // namespace ccbuf

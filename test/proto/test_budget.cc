/* SPDX-License-Identifier: BSD-3-Clause */

/* Properties of a budget, with random sizes and holders */

#include "config.h"

#include <common/helpers.h>

extern "C" {
#include <uct/ib/ccbuf/flow/budget.h>
}

#include <list>

namespace ccbuf {

class test_budget : public testing::Test {
protected:
    static constexpr unsigned TRIALS = 200;

    struct holder {
        uct_ccbuf_share_t share;
        bool is_busy   = false;
        bool is_frozen = false; /* It neither grows nor answers a recall */
    };

    void start()
    {
        m_holders.clear();
        m_budget       = {};
        m_budget.total = 1 + m_random.below(100000);
        m_budget.min   = m_random.below(20);
        m_budget.max   = m_budget.min + 1 + m_random.below(2 * m_budget.total);
        m_budget.idle  = m_random.below(500);
    }

    holder &join(bool is_busy)
    {
        holder &h = m_holders.emplace_back();

        h.is_busy = is_busy;
        uct_ccbuf_budget_join(&m_budget, &h.share);
        return h;
    }

    void grow(holder &h)
    {
        uct_ccbuf_budget_set(&m_budget, &h.share,
                             uct_ccbuf_budget_grow(&m_budget, &h.share));
    }

    void end_period()
    {
        for (holder &h : m_holders) {
            if (!h.is_frozen &&
                uct_ccbuf_budget_should_recall(&m_budget, &h.share)) {
                uct_ccbuf_budget_set(&m_budget, &h.share,
                                     uct_ccbuf_budget_idle_size(&m_budget));
            }
        }

        uct_ccbuf_budget_end_period(&m_budget);
    }

    /* Enough for a share to double up to any total */
    void converge()
    {
        for (unsigned round = 1; round <= 60; ++round) {
            for (holder &h : m_holders) {
                if (h.is_busy && !h.is_frozen) {
                    grow(h);
                }
            }

            if (round % 10 == 0) {
                end_period();
            }
        }
    }

    void check_sums()
    {
        size_t used = 0;

        for (const holder &h : m_holders) {
            ASSERT_GE(h.share.size, m_budget.min);
            ASSERT_LE(h.share.size, m_budget.max);
            used += h.share.size - m_budget.min;
        }

        ASSERT_EQ(used, m_budget.used);
        ASSERT_LE(used, m_budget.total);
        ASSERT_EQ(m_holders.size(), m_budget.holders);
    }

    /* Busy holders have even parts of this much, but for rounding */
    void expect_shares(size_t total, size_t busy)
    {
        size_t even = std::min<size_t>(m_budget.min + (total / busy),
                                       m_budget.max);

        for (const holder &h : m_holders) {
            if (h.is_busy && !h.is_frozen) {
                ASSERT_GE(h.share.size + busy, even);
            }
        }
    }

    random_source m_random{run_seed()};
    uct_ccbuf_budget_t m_budget;
    std::list<holder> m_holders;
};

TEST_F(test_budget, sums_hold_and_all_comes_back)
{
    for (unsigned trial = 0; trial < TRIALS; ++trial) {
        start();
        for (unsigned i = 0; i < 300; ++i) {
            size_t choice = m_random.below(20);

            if (m_holders.empty() || (choice < 2)) {
                join(true);
                continue;
            }

            auto h = std::next(m_holders.begin(),
                               m_random.below(m_holders.size()));
            if (choice < 3) {
                uct_ccbuf_budget_leave(&m_budget, &h->share);
                m_holders.erase(h);
            } else if (choice < 4) {
                end_period();
            } else {
                grow(*h);
            }

            ASSERT_NO_FATAL_FAILURE(check_sums());
        }

        for (holder &h : m_holders) {
            uct_ccbuf_budget_leave(&m_budget, &h.share);
        }

        EXPECT_EQ(0u, m_budget.used + m_budget.holders + m_budget.busy);
        EXPECT_EQ(0u, m_budget.were_busy);
    }
}

TEST_F(test_budget, busy_holders_converge_to_even_shares)
{
    for (unsigned trial = 0; trial < TRIALS; ++trial) {
        size_t count = 1 + m_random.below(10);

        start();
        while (m_holders.size() < count) {
            join(true);
            converge();
            expect_shares(m_budget.total, m_holders.size());
        }
    }
}

TEST_F(test_budget, a_latecomer_gets_what_idle_holders_had)
{
    for (unsigned trial = 0; trial < TRIALS; ++trial) {
        size_t idle = 1 + m_random.below(10);

        start();
        while (m_holders.size() < idle) {
            join(true);
        }

        converge();
        for (holder &h : m_holders) {
            h.is_busy = false;
        }

        join(true);
        converge();
        size_t kept = uct_ccbuf_budget_idle_size(&m_budget) - m_budget.min;
        EXPECT_LE(idle * kept, m_budget.total / 2);
        expect_shares(m_budget.total - (idle * kept), 1);
    }
}

TEST_F(test_budget, frozen_holders_keep_only_what_they_have)
{
    for (unsigned trial = 0; trial < TRIALS; ++trial) {
        size_t count = 1 + m_random.below(10), left, frozen = 0;

        start();
        while (m_holders.size() < count) {
            join(true);
        }

        converge();
        left = m_budget.total;
        for (holder &h : m_holders) {
            h.is_frozen = m_random.below(2);
            frozen += h.is_frozen;
            left -= h.is_frozen ? (h.share.size - m_budget.min) : 0;
        }

        join(true);
        converge();
        ASSERT_NO_FATAL_FAILURE(check_sums());
        ASSERT_NO_FATAL_FAILURE(expect_shares(left, m_holders.size() - frozen));
    }
}

} // namespace ccbuf

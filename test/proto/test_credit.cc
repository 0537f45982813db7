/* SPDX-License-Identifier: BSD-3-Clause */

/* The arithmetic of credit for active messages */

#include "config.h"

#include <common/helpers.h>

extern "C" {
#include <uct/ib/ccbuf/flow/credit.h>
}

namespace ccbuf {

class test_credit : public testing::Test {
protected:
    test_credit()
    {
        m_budget.total = 1000;
        m_budget.min   = 16;
        m_budget.max   = 1000;
        uct_ccbuf_credit_rx_open(&m_rx, &m_budget, m_budget.min);
    }

    void resize(uint32_t size)
    {
        uct_ccbuf_credit_rx_resize(&m_rx, &m_budget, size);
    }

    uct_ccbuf_budget_t m_budget = {};
    uct_ccbuf_credit_rx_t m_rx  = {};
};

TEST_F(test_credit, what_waits_for_a_handler_is_not_granted_again)
{
    m_rx.left -= 10;
    m_rx.held += 10;
    EXPECT_TRUE(uct_ccbuf_credit_rx_is_low(&m_rx));

    resize(100);
    EXPECT_EQ(90, m_rx.left);
    EXPECT_EQ(100u, m_rx.limit);
    EXPECT_EQ(84u, m_budget.used);
    EXPECT_FALSE(uct_ccbuf_credit_rx_is_low(&m_rx));
}

TEST_F(test_credit, small_grants_wait_until_they_add_up)
{
    resize(100);
    m_rx.left -= 24;
    resize(100);
    EXPECT_EQ(100u, m_rx.limit);

    m_rx.left -= 1;
    resize(100);
    EXPECT_EQ(125u, m_rx.limit);
}

TEST_F(test_credit, a_window_shrinks_no_further_than_was_promised)
{
    resize(100);
    m_rx.left = 30;
    m_rx.held = 20;
    resize(16);
    EXPECT_EQ(50u, m_rx.window.size);
    EXPECT_EQ(100u, m_rx.limit);
}

TEST_F(test_credit, an_overdraft_is_made_good_without_a_larger_window)
{
    m_rx.left -= 200;
    m_rx.held = 200;
    resize(16);
    EXPECT_EQ(-184, m_rx.left);

    m_rx.held = 0;
    resize(16);
    EXPECT_EQ(16, m_rx.left);
    EXPECT_EQ(0u, m_budget.used);
}

TEST_F(test_credit, messages_count_after_their_link_has_closed)
{
    resize(100);
    m_rx.held = 40;
    uct_ccbuf_credit_rx_close(&m_rx, &m_budget);
    EXPECT_EQ(24u, m_budget.used);

    m_rx.held = 0;
    uct_ccbuf_credit_rx_close(&m_rx, &m_budget);
    EXPECT_EQ(0u, m_budget.used + m_budget.holders);
}

TEST_F(test_credit, the_sender_counts_across_a_wrap)
{
    uct_ccbuf_credit_tx_t tx = {20, UINT32_MAX - 9, 12};

    EXPECT_EQ(30, uct_ccbuf_credit_tx_left(&tx));
    EXPECT_EQ(18u, uct_ccbuf_credit_tx_excess(&tx));

    tx.spent += 35;
    EXPECT_EQ(-5, uct_ccbuf_credit_tx_left(&tx));
    EXPECT_EQ(0u, uct_ccbuf_credit_tx_excess(&tx));
}

} // namespace ccbuf

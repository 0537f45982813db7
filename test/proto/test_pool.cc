/* SPDX-License-Identifier: BSD-3-Clause */

/* How a pool of shared buffers shrinks */

#include "config.h"

#include <common/helpers.h>

extern "C" {
#include "nic_memory.h"

#include <uct/ib/ccbuf/mem/pool.h>
}

namespace ccbuf {

/* Three blocks of two buffers */
class test_pool : public testing::Test {
protected:
    test_pool()
    {
        ucs_status_t status;

        m_pool.size      = 64;
        m_pool.max_count = 6;
        while (m_pool.count < m_pool.max_count) {
            uct_ccbuf_pool_add_block(
                    &m_pool,
                    uct_ccbuf_pool_make_block(&m_pool, nullptr, 2,
                                              UCS_LOG_LEVEL_ERROR, &status));
        }
    }

    ~test_pool() override
    {
        uct_ccbuf_pool_free_blocks(m_pool.blocks);
        EXPECT_EQ(0u, nic_memory_count());
    }

    /* Returns how many blocks are left */
    unsigned shrink(bool is_urgent)
    {
        uct_ccbuf_pool_free_blocks(uct_ccbuf_pool_shrink(&m_pool, is_urgent));
        EXPECT_EQ(2 * nic_memory_count(), m_pool.count);
        return nic_memory_count();
    }

    uct_ccbuf_pool_t m_pool = {};
};

TEST_F(test_pool, gives_back_blocks_that_lay_idle_for_a_period)
{
    EXPECT_EQ(3u, shrink(false));
    uct_ccbuf_pool_put(uct_ccbuf_pool_take(&m_pool));
    EXPECT_EQ(2u, shrink(false));
    EXPECT_TRUE(uct_ccbuf_pool_has_grown(&m_pool));
    EXPECT_EQ(1u, shrink(false));
    EXPECT_FALSE(uct_ccbuf_pool_has_grown(&m_pool));
    EXPECT_EQ(1u, shrink(true));
}

TEST_F(test_pool, keeps_a_block_while_one_buffer_is_taken)
{
    uct_ccbuf_buffer_t *taken = uct_ccbuf_pool_take(&m_pool);
    unsigned free             = 0;

    EXPECT_EQ(2u, shrink(true));
    EXPECT_EQ(2u, shrink(false));
    uct_ccbuf_pool_put(taken);

    for (; m_pool.free != nullptr; ++free) {
        taken = uct_ccbuf_pool_take(&m_pool);
        EXPECT_EQ(taken->address, nic_memory_find(nullptr, taken->lkey,
                                                  taken->nic_address, 64));
    }

    EXPECT_EQ(4u, free);
}

} // namespace ccbuf

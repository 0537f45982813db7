/* SPDX-License-Identifier: BSD-3-Clause */

/* The bounds check, and the table of ranges that peers may reach */

#include "unit_test.h"

extern "C" {
#include <ucs/memory/region.h>
}

#include <atomic>
#include <set>
#include <thread>

namespace ccbuf {

namespace {

class unit_region : public unit_test {
protected:
    unit_region()
    {
        require_ok(ucs_region_table_create(&m_table));
    }

    ~unit_region() override
    {
        ucs_region_table_destroy(m_table);
    }

    ucs_region_verdict_t
    access(uint64_t token, uint64_t address, uint64_t length, unsigned right)
    {
        auto verdict = ucs_region_enter(m_table, token, address, length, right);

        if (verdict == UCS_REGION_OK) {
            ucs_region_leave(m_table);
        }

        return verdict;
    }

    ucs_region_table_t *m_table = nullptr;
};

TEST_F(unit_region, the_bounds_check_agrees_with_wider_arithmetic)
{
    using wide             = __uint128_t;
    const uint64_t top     = UINT64_MAX;
    const uint64_t edges[] = {0,       1,           2,       3,       4096,
                              top / 2, top / 2 + 1, top - 2, top - 1, top};

    for (uint64_t base : edges) {
        for (uint64_t size : edges) {
            /* No key and no registration has a range that wraps */
            size = std::min(size, top - base);
            for (uint64_t address : edges) {
                for (uint64_t length : edges) {
                    ASSERT_EQ((address >= base) &&
                                      (wide(address) + length <= base + size),
                              !!ucs_range_contains(base, size, address, length))
                            << length << " at " << address << " in " << size
                            << " at " << base;
                }
            }
        }
    }
}

TEST_F(unit_region, each_fault_has_its_verdict)
{
    ucs_region_t region = {0, 4096, 64, UCS_REGION_GET | UCS_REGION_ATOMIC};

    require_ok(ucs_region_add(m_table, &region));
    uint64_t token = region.token;

    EXPECT_EQ(UCS_REGION_OK, access(token, 4096, 64, UCS_REGION_GET));
    EXPECT_EQ(UCS_REGION_OK, access(token, 4100, 4, UCS_REGION_ATOMIC));
    EXPECT_EQ(UCS_REGION_BAD_TOKEN, access(~token, 4096, 1, UCS_REGION_GET));
    EXPECT_EQ(UCS_REGION_BAD_RANGE, access(token, 4095, 1, UCS_REGION_GET));
    EXPECT_EQ(UCS_REGION_BAD_RANGE, access(token, 4097, 64, UCS_REGION_GET));
    EXPECT_EQ(UCS_REGION_BAD_RIGHTS, access(token, 4096, 1, UCS_REGION_PUT));
    EXPECT_EQ(UCS_REGION_BAD_ALIGNMENT,
              access(token, 4100, 8, UCS_REGION_ATOMIC));

    ucs_region_remove(m_table, &region);
    EXPECT_EQ(UCS_REGION_BAD_TOKEN, access(token, 4096, 1, UCS_REGION_GET));
}

TEST_F(unit_region, a_range_gets_a_new_token_each_time)
{
    ucs_region_t region = {0, 4096, 64, UCS_REGION_ALL};
    std::set<uint64_t> tokens;

    for (unsigned i = 0; i < 1000; ++i) {
        require_ok(ucs_region_add(m_table, &region));
        ASSERT_TRUE(tokens.insert(region.token).second);
        ucs_region_remove(m_table, &region);
    }
}

TEST_F(unit_region, removal_waits_for_a_running_access)
{
    ucs_region_t region = {0, 4096, 64, UCS_REGION_ALL};
    std::atomic<bool> has_started{false}, is_removed{false};

    require_ok(ucs_region_add(m_table, &region));
    ASSERT_EQ(UCS_REGION_OK,
              ucs_region_enter(m_table, region.token, 4096, 1, UCS_REGION_PUT));

    std::thread remover([&] {
        has_started = true;
        ucs_region_remove(m_table, &region);
        is_removed = true;
    });

    for (unsigned turns = 0; turns < 20; turns += has_started) {
        std::this_thread::yield();
    }

    EXPECT_FALSE(is_removed);
    ucs_region_leave(m_table);
    remover.join();
}

} // namespace

} // namespace ccbuf

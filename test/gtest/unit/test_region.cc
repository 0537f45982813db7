/* SPDX-License-Identifier: BSD-3-Clause */

/* The bounds check, and the table of ranges that peers may reach */

#include "unit_test.h"

extern "C" {
#include <ucs/memory/region.h>
#include <ucm/api/ucm.h>

/* libucm exports them for its own modules, with no installed header */
void ucm_event_enter(void);
void ucm_event_leave(void);
void ucm_event_dispatch(ucm_event_type_t type, ucm_event_t *event);
}

#include <sys/mman.h>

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

    ucs_region_result_t
    access(uint64_t token, uint64_t address, uint64_t length, unsigned right)
    {
        return ucs_region_access(
                m_table, token, address, length, right, [](void *) {}, nullptr);
    }

    ucs_region_table_t *m_table = nullptr;
};

/* UCM then reports one byte */
TEST_F(unit_region, a_gpu_free_of_unknown_size_ends_the_rest_of_its_range)
{
    ucs_region_t freed = {0, 64 * KIB, 8 * KIB, UCS_REGION_ALL},
                 next  = {0, 72 * KIB, 8 * KIB, UCS_REGION_ALL};
    ucm_event_t event  = {};

    ucs_region_table_destroy(m_table);
    require_ok(ucs_region_table_create_for_gpu(&m_table));
    require_ok(ucs_region_add(m_table, &freed));
    require_ok(ucs_region_add(m_table, &next));

    event.mem_type.address = reinterpret_cast<void *>(68 * KIB);
    event.mem_type.size    = 1;
    ucm_event_enter();
    ucm_event_dispatch(UCM_EVENT_MEM_TYPE_FREE, &event);
    ucm_event_leave();

    EXPECT_EQ(UCS_REGION_OK, access(freed.token, 64 * KIB, 8, UCS_REGION_PUT));
    EXPECT_EQ(UCS_REGION_UNMAPPED,
              access(freed.token, 70 * KIB, 8, UCS_REGION_PUT));
    EXPECT_EQ(UCS_REGION_OK, access(next.token, 72 * KIB, 8, UCS_REGION_PUT));
}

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
    std::atomic<int> stage{0};

    require_ok(ucs_region_add(m_table, &region));
    std::thread remover([&] {
        while (stage == 0) {
            std::this_thread::yield();
        }

        stage = 2;
        ucs_region_remove(m_table, &region);
        stage = 3;
    });

    auto linger = [](void *arg) {
        auto &now = *static_cast<std::atomic<int> *>(arg);

        now = 1;
        for (unsigned turns = 0; turns < 20; turns += now >= 2) {
            std::this_thread::yield();
        }

        EXPECT_EQ(2, now);
    };

    EXPECT_EQ(UCS_REGION_OK, ucs_region_access(m_table, region.token, 4096, 1,
                                               UCS_REGION_PUT, linger, &stage));
    remover.join();
}

/* Each region has a word that is set only while it is in the table */
TEST_F(unit_region, no_thread_is_in_a_region_after_its_removal)
{
    std::atomic<uint64_t> token{0}, accesses{0};
    std::atomic<bool> is_over{false};
    int is_listed = 0;

    run_threads(4, [&](unsigned index) {
        auto look = [](void *word) {
            EXPECT_EQ(1, *static_cast<volatile int *>(word));
            std::this_thread::yield();
            EXPECT_EQ(1, *static_cast<volatile int *>(word));
        };

        while ((index > 0) && !is_over) {
            accesses += ucs_region_access(m_table, token, 4096, 1,
                                          UCS_REGION_GET, look,
                                          &is_listed) == UCS_REGION_OK;
            std::this_thread::yield();
        }

        for (double end = now() + 0.1; (index == 0) && !is_over;) {
            ucs_region_t region = {0, 4096, 64, UCS_REGION_ALL};

            is_listed = 1;
            EXPECT_EQ(UCS_OK, ucs_region_add(m_table, &region));
            token = region.token;
            std::this_thread::yield();
            ucs_region_remove(m_table, &region);
            is_listed = 0;
            std::this_thread::yield();
            is_over = HasFailure() || ((now() > end) && (accesses > 10));
        }
    });
}

/* Many regions that overlap, against a list of the pages that each has lost */
TEST_F(unit_region, an_unmapped_page_is_lost_to_the_regions_of_that_time)
{
    const size_t PAGES = 400, PAGE = getpagesize();
    struct known {
        ucs_region_t region;
        std::set<uint64_t> lost;
    };
    std::vector<known> regions;

    auto *arena = static_cast<char *>(mmap(nullptr, PAGES * PAGE, PROT_NONE,
                                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    auto base   = reinterpret_cast<uint64_t>(arena);

    for (unsigned step = 0; step < 4000; ++step) {
        size_t first = m_random.below(PAGES),
               count = 1 + m_random.below(PAGES - first);
        size_t which = m_random.below(regions.size() + 1);

        if (((step % 3) == 0) || (which == regions.size())) {
            regions.push_back(
                    {{0, base + (first * PAGE), count * PAGE, UCS_REGION_ALL},
                     {}});
            require_ok(ucs_region_add(m_table, &regions.back().region));
        } else if ((step % 5) == 0) {
            ucs_region_remove(m_table, &regions[which].region);
            regions.erase(regions.begin() + which);
        } else if ((step % 7) == 0) {
            ASSERT_NE(MAP_FAILED,
                      mmap(arena + (first * PAGE), 1, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
            for (known &k : regions) {
                k.lost.insert(base + (first * PAGE));
            }
        } else {
            const known &k = regions[which];

            for (uint64_t page = k.region.address;
                 page < k.region.address + k.region.length; page += PAGE) {
                ASSERT_EQ(k.lost.count(page) ? UCS_REGION_UNMAPPED :
                                               UCS_REGION_OK,
                          access(k.region.token, page + m_random.below(PAGE), 1,
                                 UCS_REGION_GET));
            }
        }
    }

    munmap(arena, PAGES * PAGE);
}

} // namespace

} // namespace ccbuf

/* SPDX-License-Identifier: BSD-3-Clause */

/* The slab allocator, on a source that hands out dirty heap memory */

#include "unit_test.h"

extern "C" {
#include <ucs/memory/slab.h>
}

#include <cstring>

namespace ccbuf {

namespace {

constexpr size_t PAGE = UCS_SLAB_PAGE_SIZE;
constexpr size_t SLAB = 16 * PAGE;

struct block {
    ucs_slab_t *slab;
    void *address;
    size_t length;
    uint8_t fill;
};

struct heap_source : ucs_slab_source_t {
    size_t maps, mapped_bytes;
    bool is_broken;
};

struct mapping {
    heap_source *source;
    void *address;
    size_t size;
};

ucs_status_t map_heap(ucs_slab_source_t *base, size_t size, void **address_p,
                      void **handle_p)
{
    auto *source = static_cast<heap_source *>(base);

    if (source->is_broken) {
        return UCS_ERR_IO_ERROR;
    }

    ++source->maps;
    source->mapped_bytes += size;
    *address_p = memset(aligned_alloc(PAGE, size), 0xa5, size);
    *handle_p  = new mapping{source, *address_p, size};
    return UCS_OK;
}

void unmap_heap(void *handle)
{
    auto *gone = static_cast<mapping *>(handle);

    gone->source->mapped_bytes -= gone->size;
    free(gone->address);
    delete gone;
}

class unit_slab : public unit_test {
protected:
    ~unit_slab() override
    {
        while (!m_blocks.empty()) {
            release(0);
        }

        ucs_slab_trim();
        EXPECT_EQ(0u, ucs_slab_usage());
        EXPECT_EQ(0u, m_source.mapped_bytes);
    }

    /* Each block is filled, so that an overlap shows when one is released */
    ucs_status_t allocate(size_t length)
    {
        block next = {nullptr, nullptr, length, uint8_t(m_random.next() | 1)};
        ucs_status_t status = ucs_slab_alloc(&m_source, length, &next.slab,
                                             &next.address);

        if (status == UCS_OK) {
            EXPECT_EQ(0u, uintptr_t(next.address) % PAGE);
            EXPECT_TRUE(same_bytes(bytes(length), next.address, length));
            memset(next.address, next.fill, length);
            m_blocks.push_back(next);
        }

        return status;
    }

    block release(size_t index)
    {
        block gone = m_blocks.at(index);

        EXPECT_TRUE(same_bytes(bytes(gone.length, gone.fill), gone.address,
                               gone.length));
        ucs_slab_free(gone.slab, gone.address, gone.length);
        m_blocks.erase(m_blocks.begin() + index);
        return gone;
    }

    heap_source m_source = {{1, 0, 0, SLAB, 4 * SLAB, map_heap, unmap_heap},
                            0,
                            0,
                            0};
    std::vector<block> m_blocks;
};

TEST_F(unit_slab, a_freed_range_is_cleared_and_reused_with_no_new_slab)
{
    require_ok(allocate(PAGE + 1));
    block gone = release(0);

    EXPECT_TRUE(same_bytes(bytes(2 * PAGE), gone.address, 2 * PAGE));
    memset(gone.address, 0xff, 2 * PAGE); /* As the host may */
    require_ok(allocate(SLAB));
    EXPECT_EQ(gone.address, m_blocks[0].address);
    EXPECT_EQ(1u, m_source.maps);
}

TEST_F(unit_slab, only_one_empty_slab_of_the_usual_size_is_kept)
{
    for (size_t length : {2 * SLAB, SLAB, SLAB}) {
        require_ok(allocate(length));
    }

    for (size_t left : {2 * SLAB, 2 * SLAB, SLAB}) {
        release(0);
        EXPECT_EQ(left, m_source.mapped_bytes);
    }
}

TEST_F(unit_slab, slabs_are_whole_mebibytes_while_there_is_room)
{
    m_source.min_slab_size = MIB;
    m_source.limit         = 128 * MIB;

    require_ok(allocate((2 * MIB) + 1));
    EXPECT_EQ((2 * MIB) + (64 * KIB), m_source.mapped_bytes)
            << "3 MiB would waste too much";
    release(0);

    /* The third slab is an eighth of what is held, rounded down */
    for (size_t length : {11 * MIB + 1, 5 * MIB, MIB + PAGE, MIB}) {
        require_ok(allocate(length));
        EXPECT_EQ(0u, m_blocks.back().slab->size % MIB);
    }

    /* A small block must not keep a huge slab from being freed */
    require_ok(allocate(33 * MIB + 1));
    require_ok(allocate(MIB - PAGE));
    require_ok(allocate(MIB - PAGE));
    require_ok(allocate(MIB - PAGE));
    require_ok(allocate(MIB - PAGE));
    const size_t held = m_source.mapped_bytes;
    release(4);
    EXPECT_EQ(held - (34 * MIB), m_source.mapped_bytes);

    m_source.limit = ucs_slab_usage() + (8 * MIB) + PAGE;
    EXPECT_EQ(UCS_OK, allocate((8 * MIB) + PAGE));
}

TEST_F(unit_slab, the_limit_counts_slabs_and_charges)
{
    require_ok(ucs_slab_charge(&m_source, 4 * SLAB - PAGE));
    EXPECT_EQ(UCS_ERR_EXCEEDS_LIMIT, allocate(PAGE + 1));
    require_ok(allocate(PAGE));
    EXPECT_EQ(4 * SLAB, ucs_slab_usage());
    EXPECT_EQ(UCS_ERR_EXCEEDS_LIMIT, ucs_slab_charge(&m_source, 1));
    ucs_slab_uncharge(4 * SLAB - PAGE);

    /* The empty slab gives way */
    release(0);
    EXPECT_EQ(UCS_OK, allocate(4 * SLAB));
}

TEST_F(unit_slab, the_last_slab_leaves_room_for_charges)
{
    m_source.limit = SLAB;
    require_ok(allocate(PAGE));
    require_ok(ucs_slab_charge(&m_source, SLAB / 2));
    ucs_slab_uncharge(SLAB / 2);
}

TEST_F(unit_slab, a_failed_allocation_holds_nothing)
{
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, allocate(0));
    EXPECT_EQ(UCS_ERR_EXCEEDS_LIMIT, allocate(SIZE_MAX));
    m_source.is_broken = true;
    EXPECT_EQ(UCS_ERR_IO_ERROR, allocate(1));
    EXPECT_EQ(0u, ucs_slab_usage());
}

TEST_F(unit_slab, kinds_share_no_slab)
{
    require_ok(allocate(1));
    ++m_source.kind;
    require_ok(allocate(1));
    EXPECT_NE(m_blocks[0].slab, m_blocks[1].slab);
}

TEST_F(unit_slab, a_look_up_needs_the_whole_range_and_keeps_the_slab)
{
    require_ok(allocate(2 * SLAB));
    auto *base = static_cast<char *>(m_blocks[0].address);

    EXPECT_EQ(nullptr, ucs_slab_get(base - 1, 2));
    EXPECT_EQ(nullptr, ucs_slab_get(base + 1, 2 * SLAB));
    EXPECT_EQ(nullptr, ucs_slab_get(base + 1, SIZE_MAX));
    ASSERT_EQ(m_blocks[0].slab, ucs_slab_get(base + 1, 2 * SLAB - 1));

    block gone = release(0);
    ucs_slab_trim();
    EXPECT_EQ(2 * SLAB, m_source.mapped_bytes);
    ucs_slab_put(gone.slab);
    EXPECT_EQ(0u, m_source.mapped_bytes);
}

TEST_F(unit_slab, random_blocks_never_overlap_or_pass_the_limit)
{
    m_source.limit = 16 * SLAB + 100;

    for (unsigned step = 0; (step < 3000) && !HasFailure(); ++step) {
        size_t length = 1 +
                        m_random.below(m_random.below(8) ? SLAB / 4 : 3 * SLAB);

        if (!m_blocks.empty() && (m_random.below(5) < 2)) {
            release(m_random.below(m_blocks.size()));
        } else if (allocate(length) != UCS_OK) {
            EXPECT_GT(ucs_slab_usage() + ucs_slab_round_up(length),
                      m_source.limit);
        }

        EXPECT_EQ(m_source.mapped_bytes, ucs_slab_usage());
        EXPECT_LE(m_source.mapped_bytes, m_source.limit);
    }
}

} // namespace

} // namespace ccbuf

/* SPDX-License-Identifier: BSD-3-Clause */

/* A peer's request touches only the memory that was registered, and never ends
 * its target */

#include "uct_test.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>

namespace ccbuf {

class test_ranges : public uct_pair_test {
protected:
    static constexpr size_t LENGTH = 64 * KIB;
    static constexpr int RW        = PROT_READ | PROT_WRITE;

    void TearDown() override
    {
        for (auto [address, length] : m_mappings) {
            munmap(address, length);
        }
    }

    /* Anonymous, unless fd is a file */
    uint8_t *map(size_t length, int protection = RW, int fd = -1)
    {
        void *address = mmap(nullptr, length, protection,
                             (fd < 0) ? (MAP_PRIVATE | MAP_ANONYMOUS |
                                         MAP_NORESERVE) :
                                        MAP_SHARED,
                             fd, 0);

        if (address == MAP_FAILED) {
            abort_test("mmap() failed");
        }

        m_mappings.emplace_back(address, length);
        return static_cast<uint8_t *>(address);
    }

    static void remap(const span &range)
    {
        ASSERT_EQ(0, munmap(range.data, range.length));
        ASSERT_EQ(range.data,
                  mmap(range.data, range.length, RW,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
                       0));
    }

    /* In a frame, in a chunk, and as an atomic */
    void expect_writes_refused(const span &range, const std::string &words)
    {
        for (size_t length : {size_t(8), range.length}) {
            span local = initiator().alloc(memory::PRIVATE, length);

            local.randomize(m_random);
            expect_refused(initiator(), target(),
                           operation::put(method::ZCOPY, {local},
                                          range.sub(0, length)),
                           words);
        }

        expect_refused(initiator(), target(),
                       operation::atomic_fetch(UCT_ATOMIC_OP_ADD,
                                               range.sub(0, 8), 1),
                       words);
    }

    void expect_all_refused(const span &range, const std::string &words)
    {
        expect_writes_refused(range, words);
        for (size_t length : {size_t(8), range.length}) {
            span local   = initiator().alloc(memory::PRIVATE, length);
            bytes before = local.randomize(m_random);

            expect_refused(initiator(), target(),
                           operation::get(method::ZCOPY, {local},
                                          range.sub(0, length)),
                           words);
            EXPECT_TRUE(local.holds(before));
        }
    }

    void expect_usable(const span &range)
    {
        check_put_and_get(ep(),
                          initiator().alloc(memory::PRIVATE, range.length),
                          range);
    }

    void expect_no_registration(void *address, size_t length)
    {
        uct_mem_h memh;

        EXPECT_EQ(UCS_ERR_INVALID_ADDR,
                  uct_md_mem_reg(target().md(), address, length,
                                 UCT_MD_MEM_ACCESS_ALL, &memh));
        m_log.expect("not all mapped, or cannot be read");
    }

private:
    std::vector<std::pair<void *, size_t>> m_mappings;
};

TEST_P(test_ranges, what_is_not_there_is_refused_at_registration)
{
    uint8_t *gapped = map(3 * LENGTH);

    expect_no_registration(map(LENGTH, PROT_NONE), LENGTH);
    ASSERT_EQ(0, mprotect(gapped + LENGTH, LENGTH, PROT_NONE));
    expect_no_registration(gapped, 2 * LENGTH);

    int fd = memfd_create("short", 0);
    ASSERT_EQ(0, ftruncate(fd, LENGTH));
    expect_no_registration(map(2 * LENGTH, RW, fd), 2 * LENGTH);
    close(fd);

    ASSERT_EQ(0, munmap(gapped + LENGTH, LENGTH));
    expect_no_registration(gapped, 3 * LENGTH);
    ASSERT_NE(MAP_FAILED,
              mmap(gapped + LENGTH, LENGTH, RW,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
}

TEST_P(test_ranges, a_sparse_terabyte_registers_without_being_touched)
{
#ifdef __SANITIZE_THREAD__
    GTEST_SKIP() << "ThreadSanitizer leaves no room for it";
#endif
    constexpr size_t SIZE     = MIB * MIB;
    uint8_t *data             = map(SIZE);
    span range                = target().reg(data, SIZE);
    unsigned char is_resident = 1;

    expect_usable(range.sub(SIZE - LENGTH, LENGTH));
    ASSERT_EQ(0, mincore(data + (SIZE / 2), 1, &is_resident));
    EXPECT_EQ(0, is_resident & 1);
}

TEST_P(test_ranges, what_takes_the_place_of_unmapped_memory_is_not_reached)
{
    span range = target().reg(map(3 * LENGTH), 3 * LENGTH);
    span gone  = range.sub(LENGTH, LENGTH);

    remap(gone);
    bytes successor = gone.randomize(m_random);
    expect_all_refused(gone, "unmapped after its registration");
    EXPECT_TRUE(gone.holds(successor));

    /* UCP merges the buffers of unrelated transfers into one registration */
    expect_usable(range.sub(0, LENGTH));
    expect_usable(range.sub(2 * LENGTH, LENGTH));
    expect_usable(target().reg(gone.data, LENGTH));
}

TEST_P(test_ranges, memory_that_is_mapped_over_or_moved_is_not_reached)
{
    span covered = target().reg(map(LENGTH), LENGTH);
    span moved   = target().reg(map(LENGTH), LENGTH);

    ASSERT_EQ(covered.data,
              mmap(covered.data, LENGTH, RW,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    expect_all_refused(covered, "unmapped after its registration");

    /* This both takes memory away, and maps it over other memory */
    covered = target().reg(covered.data, LENGTH);
    ASSERT_EQ(covered.data,
              mremap(moved.data, LENGTH, LENGTH, MREMAP_MAYMOVE | MREMAP_FIXED,
                     covered.data));
    ASSERT_NE(MAP_FAILED,
              mmap(moved.data, LENGTH, RW,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
    expect_all_refused(moved, "unmapped after its registration");
    expect_all_refused(covered, "unmapped after its registration");
}

TEST_P(test_ranges, protection_holds_against_peers_while_it_lasts)
{
    span range = target().reg(map(LENGTH), LENGTH);
    span local = initiator().alloc(memory::PRIVATE, LENGTH);
    bytes data = range.randomize(m_random);

    ASSERT_EQ(0, mprotect(range.data, LENGTH, PROT_NONE));
    expect_all_refused(range, "protected");

    ASSERT_EQ(0, mprotect(range.data, LENGTH, PROT_READ));
    expect_writes_refused(range, "protected");
    run(ep(), operation::get(method::ZCOPY, {local}, range));
    EXPECT_TRUE(local.holds(data));

    ASSERT_EQ(0, mprotect(range.data, LENGTH, RW));
    expect_usable(range);
}

TEST_P(test_ranges,
       a_truncated_file_fails_the_request_also_while_the_owner_is_away)
{
    int fd = memfd_create("truncated", 0);

    ASSERT_EQ(0, ftruncate(fd, 2 * LENGTH));
    span range = target().reg(map(2 * LENGTH, RW, fd), 2 * LENGTH);
    ASSERT_EQ(0, ftruncate(fd, LENGTH));
    close(fd);

    for (bool is_away : {false, true}) {
        target().paused = is_away;
        expect_all_refused(range.sub(LENGTH, LENGTH), "truncated");
        expect_usable(range.sub(0, LENGTH));
    }
}

TEST_P(test_ranges, a_key_inside_a_freed_allocation_does_not_reach_the_next)
{
    CCBUF_NEEDS_OPEN_MODE();
    uct_allocated_memory_t first, second;

    m_log.allow("connection|peer");
    require_ok(target().mem_alloc(LENGTH, &first));
    span stale = target().reg(first.address, LENGTH);
    require_ok(uct_mem_free(&first));
    require_ok(target().mem_alloc(LENGTH, &second));
    ASSERT_EQ(stale.data, second.address);

    bytes successor = stale.randomize(m_random);
    expect_all_refused(stale, "key");
    EXPECT_TRUE(stale.holds(successor));
    require_ok(uct_mem_free(&second));
}

TEST_P(test_ranges, no_access_flags_allow_puts_and_gets)
{
    for (memory kind : MEMORY_KINDS) {
        span range = target().alloc(kind, LENGTH, 0);

        expect_usable(range);
        expect_invalid(ep(),
                       operation::atomic_fetch(UCT_ATOMIC_OP_ADD,
                                               range.sub(0, 8), 1),
                       "rights");
    }
}

/* As a runtime does that installs its handler after UCX has started */
TEST_P(test_ranges, the_programs_own_faults_still_reach_its_handler)
{
    static sigjmp_buf recovery;
    struct sigaction own = {}, before = {};
    uint8_t *page = map(LENGTH);

    target().reg(page, LENGTH);
    own.sa_handler = [](int) { siglongjmp(recovery, 1); };
    ASSERT_EQ(0, sigaction(SIGSEGV, &own, &before));
    span range = target().reg(page, LENGTH);

    ASSERT_EQ(0, mprotect(page, LENGTH, PROT_NONE));
    expect_all_refused(range, "protected");
    if (sigsetjmp(recovery, 1) == 0) { // NOLINT(cert-err52-cpp)
        *static_cast<volatile uint8_t *>(page) = 1;
        ADD_FAILURE() << "the store did not fault";
    }

    sigaction(SIGSEGV, &before, nullptr);
}

CCBUF_INSTANTIATE_ON(test_ranges, mode_variants());

} // namespace ccbuf

/* SPDX-License-Identifier: BSD-3-Clause */

/* Our allocator, which only the plain NIC's provider calls, and its pages */

#include "stream_test.h"

#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstring>
#include <fstream>

namespace ccbuf {

namespace {

constexpr size_t HUGE_PAGE = 2 * MIB;

/* Whether this kernel gives huge pages of either kind, and the NIC sees it */
bool shows_huge_pages()
{
    const int anonymous   = MAP_PRIVATE | MAP_ANONYMOUS;
    const uint64_t before = nic::counters().huge_keys;
    ibv_device **devices  = ibv_get_device_list(nullptr);
    ibv_context *context  = ibv_open_device(devices[0]);
    ibv_pd *pd            = ibv_alloc_pd(context);

    for (int flags : {anonymous, anonymous | MAP_HUGETLB}) {
        auto *memory = static_cast<char *>(mmap(nullptr, 2 * HUGE_PAGE,
                                                PROT_READ | PROT_WRITE, flags,
                                                -1, 0));

        if (memory != MAP_FAILED) {
            madvise(memory, 2 * HUGE_PAGE, MADV_HUGEPAGE);
            ibv_mr *mr = ibv_reg_mr(pd, memory + HUGE_PAGE, 1,
                                    IBV_ACCESS_LOCAL_WRITE);
            if (mr != nullptr) {
                ibv_dereg_mr(mr);
            }

            munmap(memory, 2 * HUGE_PAGE);
        }
    }

    ibv_dealloc_pd(pd);
    ibv_close_device(context);
    ibv_free_device_list(devices);
    return nic::counters().huge_keys > before;
}

/* Of this process: those that a forked child does not get */
size_t count_unforked_mappings()
{
    std::ifstream maps("/proc/self/smaps");
    bool is_anonymous = false;
    size_t count      = 0;

    for (std::string line; std::getline(maps, line);) {
        if (line.rfind("VmFlags:", 0) == 0) {
            count += is_anonymous && (line.find(" dc") != std::string::npos);
        } else if (line.find('-') < line.find(' ')) {
            is_anonymous = (line.find('/') == std::string::npos) ||
                           (line.find("anon_hugepage") != std::string::npos);
        }
    }

    return count;
}

bool has_reserved_huge_pages()
{
    size_t count = 0;

    std::ifstream("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages") >>
            count;
    return count > 0;
}

} // namespace

class test_allocator : public stream_test {
protected:
    void SetUp() override
    {
        stream_test::SetUp();
        CCBUF_SKIP_UNLESS(nic::has_mlx5(), "needs a build with mlx5dv");
    }

    /* What two new ifaces and their traffic add to the NIC's counters */
    simnic_counters_t work(const settings &config = {})
    {
        const simnic_counters_t before = nic::counters();
        entity &from = add_entity(config), &to = add_entity(config);
        simnic_counters_t after;

        check_works(from.connect(to), to, BULK_SIZE);
        after = nic::counters();
        after.allocator_bytes -= before.allocator_bytes;
        after.huge_rings -= before.huge_rings;
        after.huge_keys -= before.huge_keys;
        return after;
    }

    void expect_ordinary_pages()
    {
        const simnic_counters_t used = work();

        EXPECT_GT(used.allocator_bytes, 2 * MIB);
        EXPECT_EQ(0U, used.huge_rings + used.huge_keys);
    }

    /* Whether a child finds these bytes there; it may die of trying */
    static bool child_sees(const span &range, const bytes &content)
    {
        const pid_t pid = fork();
        int status      = -1;

        if (pid == 0) {
            unsigned char is_present;

            _exit((mincore(range.data - (range.address() % getpagesize()), 1,
                           &is_present) != 0) ||
                  (memcmp(range.data, content.data(), content.size()) != 0));
        }

        EXPECT_EQ(pid, waitpid(pid, &status, 0));
        EXPECT_TRUE(WIFEXITED(status));
        return status == 0;
    }

    void check_fork(bool child_keeps_slabs)
    {
        const size_t before = count_unforked_mappings();
        {
            cluster own(GetParam());
            entity &from = own.add_entity(), &to = own.add_entity();
            endpoint &ep      = own.establish(from, to);
            const span local  = from.alloc(memory::SHARED, KIB);
            const span remote = to.alloc(memory::SHARED, KIB);

            EXPECT_GT(count_unforked_mappings(), before) << "the rings";
            EXPECT_EQ(child_keeps_slabs,
                      child_sees(remote, remote.randomize(m_random)));

            const bytes data = local.randomize(m_random);
            own.post(ep, operation::put(method::ZCOPY, {local}, remote));
            own.flush(ep);
            EXPECT_TRUE(remote.holds(data));
        }

        EXPECT_EQ(before, count_unforked_mappings());
    }
};

#define CCBUF_NEEDS_ALLOCATOR() \
    CCBUF_SKIP_UNLESS(is_fresh_process() || nic::has_allocators(), \
                      "needs a provider that calls it")

/* The NIC checks that each block is zeroed and aligned. These rings are long
 * enough to need more alignment than a page's. */
TEST_P(test_allocator, a_plain_nic_takes_rings_and_slabs_from_it)
{
    const settings config = {{"TX_QUEUE_LEN", "1024"}, {"MAX_INLINE", "256"}};
    entity &first         = add_entity(config);

    for (unsigned round = 0; round < 3; ++round) {
        const uint64_t before = nic::counters().allocator_bytes;
        entity &peer          = add_entity(config);

        /* This dirties the memory that the next round's rings get */
        check_stream(peer.connect(first), first, 200);
        peer.close_iface();
        EXPECT_EQ(nic::has_allocators(),
                  nic::counters().allocator_bytes > before + MIB);
    }

    const uint64_t before = nic::counters().allocator_bytes;
    first.alloc(memory::SHARED, 8 * MIB);
    EXPECT_EQ(nic::has_allocators(),
              nic::counters().allocator_bytes >= before + (8 * MIB));
}

TEST_P(test_allocator, a_plain_nic_may_refuse_it)
{
    CCBUF_NEEDS_ALLOCATOR();
    if (in_fresh_process({{"SIMNIC_NO_ALLOCATORS", "1"}})) {
        EXPECT_EQ(0U, work().allocator_bytes);
    }
}

TEST_P(test_allocator, a_plain_nic_gets_huge_pages)
{
    CCBUF_NEEDS_ALLOCATOR();
    CCBUF_SKIP_UNLESS(shows_huge_pages(), "the kernel shows no huge pages");
    const simnic_counters_t used = work();

    /* Each has a completion queue, a datagram queue pair and an RC one */
    EXPECT_GE(used.huge_rings, 6U);
    EXPECT_GE(used.huge_keys, 4U);
}

TEST_P(test_allocator, a_plain_nic_gets_ordinary_pages_if_there_are_no_others)
{
    CCBUF_NEEDS_ALLOCATOR();
    CCBUF_SKIP_UNLESS(!has_reserved_huge_pages(), "some are reserved");
    if (in_fresh_process({})) {
        ASSERT_EQ(0, prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
        expect_ordinary_pages();
    }
}

TEST_P(test_allocator, a_plain_nic_gets_ordinary_pages_on_request)
{
    std::string policy;

    CCBUF_NEEDS_ALLOCATOR();
    std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"),
                 policy);
    CCBUF_SKIP_UNLESS(policy.find("[always]") == std::string::npos,
                      "the kernel gives huge pages unasked");
    if (in_fresh_process({{"UCX_CCBUF_HUGE_PAGES", "n"}})) {
        expect_ordinary_pages();
    }
}

TEST_P(test_allocator, a_child_of_a_plain_nic_gets_slabs_and_no_rings)
{
    CCBUF_NEEDS_ALLOCATOR();
    check_fork(true);
}

TEST_P(test_allocator, on_an_old_kernel_a_child_of_a_plain_nic_gets_neither)
{
    CCBUF_NEEDS_ALLOCATOR();
    if (in_fresh_process({{"SIMNIC_NO_FORK_COPY", "1"}})) {
        check_fork(false);
    }
}

CCBUF_INSTANTIATE_ON(test_allocator,
                     (std::vector<variant>{{"rc_ccbuf", "mlx5", false, 0},
                                           {"rc_ccbuf", "verbs", false, 0}}));

} // namespace ccbuf

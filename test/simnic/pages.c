/* SPDX-License-Identifier: BSD-3-Clause */

/* A parent domain's allocator, and the pages that it gives. */

#include "nic_test.h"

#include <sys/mman.h>

#define PAGE      4096ul
#define HUGE_PAGE (2ul << 20)

/* What the allocator gives next */
static uint8_t *next;


static void *allocate(struct ibv_pd *pd, void *arg, size_t size,
                      size_t alignment, uint64_t type)
{
    CHECK(arg == &next);
    return (type == MLX5DV_RES_TYPE_DBR) ? IBV_ALLOCATOR_USE_DEFAULT : next;
}

static void release(struct ibv_pd *pd, void *arg, void *memory, uint64_t type)
{
}

static struct ibv_pd *domain_with_allocator(void)
{
    const host_t *host                      = host_open();
    struct ibv_parent_domain_init_attr attr = {
            .pd        = host->base_pd,
            .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
                         IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT |
                         IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC,
            .alloc      = allocate,
            .free       = release,
            .pd_context = (void *)&next};

    return ibv_alloc_parent_domain(host->context, &attr);
}

/* A huge page's worth of zeros, with that advice */
static uint8_t *map(int advice)
{
    uint8_t *memory = mmap(NULL, 2 * HUGE_PAGE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(memory != MAP_FAILED);
    memory += -(uintptr_t)memory % HUGE_PAGE;
    madvise(memory, HUGE_PAGE, advice);
    memset(memory, 0, HUGE_PAGE);
    return memory;
}

/* Its ring takes one page */
static void create_cq(struct ibv_pd *pd)
{
    struct ibv_cq_init_attr_ex attr = {.cqe       = 1,
                                       .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
                                       .parent_domain = pd};

    CHECK((pd != NULL) && (ibv_create_cq_ex(pd->context, &attr) != NULL));
}

TEST_ON(only_an_ordinary_nic_calls_the_allocator, "coco plain", "thread", "")
{
    const char *nic = getenv("SIMNIC_NIC");

    CHECK(nic != NULL);
    next = map(MADV_NOHUGEPAGE);
    create_cq(domain_with_allocator());
    CHECK_EQ(counters().allocator_bytes,
             strcmp(nic, "plain") ? 0 : sysconf(_SC_PAGESIZE));
}

TEST_ON(an_allocator_must_give_zeros, "plain", "thread", "not zeroed")
{
    next           = map(MADV_NOHUGEPAGE);
    next[PAGE - 1] = 1;
    create_cq(domain_with_allocator());
}

TEST_ON(an_allocator_must_align, "plain", "thread", "not aligned")
{
    next = map(MADV_NOHUGEPAGE) + 64;
    create_cq(domain_with_allocator());
}

TEST_ON(a_setting_takes_allocators_away, "plain", "thread", "")
{
    CHECK(!setenv("SIMNIC_NO_ALLOCATORS", "1", 1));
    CHECK((domain_with_allocator() == NULL) && (errno == EOPNOTSUPP));
}

/* Whether the kernel gave a huge page, and has the call that tells of it */
static bool is_visibly_huge(const uint8_t *memory)
{
    FILE *maps    = fopen("/proc/self/smaps", "re");
    FILE *release = fopen("/proc/sys/kernel/osrelease", "re");
    bool is_ours = false, is_huge = false;
    unsigned long version;
    char line[256], *end;

    CHECK((maps != NULL) && (release != NULL));
    while (fgets(line, sizeof(line), maps) != NULL) {
        if (strncmp(line, "AnonHugePages:", 14) == 0) {
            is_huge |= is_ours && (strtoul(line + 14, NULL, 10) != 0);
            is_ours = false;
        } else {
            is_ours |= strtoul(line, NULL, 16) == (uintptr_t)memory;
        }
    }

    CHECK(fgets(line, sizeof(line), release) != NULL);
    version = 1000 * strtoul(line, &end, 10);
    fclose(maps);
    fclose(release);
    return is_huge && (version + strtoul(end + 1, NULL, 10) >= 6007);
}

TEST_ON(rings_and_keys_on_huge_pages_are_counted, "plain", "thread", "")
{
    const int advice[] = {MADV_NOHUGEPAGE, MADV_HUGEPAGE};
    struct ibv_pd *pd  = domain_with_allocator();
    simnic_counters_t before;
    bool is_huge;
    unsigned i;

    for (i = 0; i < 2; ++i) {
        next    = map(advice[i]);
        is_huge = is_visibly_huge(next);
        before  = counters();
        create_cq(pd);
        CHECK(ibv_reg_mr(pd, next + PAGE, PAGE, 0) != NULL);
        CHECK_EQ(counters().huge_rings - before.huge_rings, is_huge);
        CHECK_EQ(counters().huge_keys - before.huge_keys, is_huge);
    }
}

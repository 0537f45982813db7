/* SPDX-License-Identifier: BSD-3-Clause */

/* The size of the pages behind private memory */

#include "memory/memory.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* PAGEMAP_SCAN of Linux 6.7, which needs no privilege */
typedef struct {
    uint64_t size;
    uint64_t flags;
    uint64_t start, end, stopped_at;
    uint64_t regions, max_regions;
    uint64_t max_pages;
    uint64_t inverted, required, any_of, reported;
} simnic_page_scan_t;

#define SIMNIC_PAGE_SCAN    _IOWR('f', 16, simnic_page_scan_t)
#define SIMNIC_PAGE_IS_HUGE (1u << 6)


/* Takes an address, and leaves in its place whether that page is huge. */
static void simnic_pages_scan(int fd, void *arg)
{
    uint64_t *value = arg;
    uint64_t region[3];
    simnic_page_scan_t scan = {.size        = sizeof(scan),
                               .start       = *value,
                               .end         = *value + simnic.page_size,
                               .regions     = (uintptr_t)region,
                               .max_regions = 1,
                               .required    = SIMNIC_PAGE_IS_HUGE,
                               .reported    = SIMNIC_PAGE_IS_HUGE};

    *value = syscall(SYS_ioctl, fd, SIMNIC_PAGE_SCAN, &scan) == 1;
}

bool simnic_mem_is_huge(const simnic_mem_t *mem)
{
    uint64_t value = mem->address & ~(simnic.page_size - 1);

    return (mem->pinned != 0) &&
           (simnic_with_file("/proc/self/pagemap", O_RDONLY, simnic_pages_scan,
                             &value) == 0) &&
           (value == 1);
}

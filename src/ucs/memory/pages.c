/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "pages.h"

#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* The default size may be 1 GiB */
#define UCS_PAGES_MAP_HUGE \
    (MAP_HUGETLB | (__builtin_ctzl(UCS_PAGES_HUGE_SIZE) << MAP_HUGE_SHIFT))


static char *ucs_pages_mmap(size_t size, int flags)
{
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE,
                         flags | MAP_ANONYMOUS, -1, 0);

    return (address != MAP_FAILED) ? address : NULL;
}

/* A container's limit does not fail the mapping, but raises SIGBUS at the first
 * access. So the pages are taken at once, in order, and the last is checked. */
static char *ucs_pages_map_reserved(size_t size)
{
    char *address = ucs_pages_mmap(size, MAP_SHARED | MAP_POPULATE |
                                                 UCS_PAGES_MAP_HUGE);
    unsigned char is_present;

    if ((address != NULL) &&
        ((mincore(address + size - UCS_PAGES_HUGE_SIZE, 1, &is_present) != 0) ||
         !(is_present & 1))) {
        munmap(address, size);
        return NULL;
    }

    return address;
}

/* Only aligned ranges become huge pages, so more is mapped and then cut off */
static char *ucs_pages_map_transparent(size_t size)
{
    char *address = ucs_pages_mmap(size + UCS_PAGES_HUGE_SIZE, MAP_PRIVATE);
    size_t before = -(uintptr_t)address % UCS_PAGES_HUGE_SIZE;

    if (address == NULL) {
        return NULL;
    }

    if (before > 0) {
        munmap(address, before);
    }

    address += before;
    size += -size % (size_t)sysconf(_SC_PAGESIZE);
    munmap(address + size, UCS_PAGES_HUGE_SIZE - before);

    /* A kernel without them refuses, and the pages stay ordinary */
    madvise(address, size, MADV_HUGEPAGE);
    return address;
}

void *ucs_pages_map(size_t size, unsigned flags)
{
    char *address = NULL;
    int error;

    if ((flags & UCS_PAGES_RESERVED) && ((size % UCS_PAGES_HUGE_SIZE) == 0)) {
        address = ucs_pages_map_reserved(size);
    }

    if (address == NULL) {
        address = ((flags & UCS_PAGES_TRANSPARENT) &&
                   (size >= UCS_PAGES_HUGE_SIZE)) ?
                          ucs_pages_map_transparent(size) :
                          ucs_pages_mmap(size, MAP_PRIVATE);
    }

    if ((address != NULL) && (flags & UCS_PAGES_NO_FORK) &&
        (madvise(address, size, MADV_DONTFORK) != 0)) {
        error = errno;
        munmap(address, size);
        errno = error;
        return NULL;
    }

    return address;
}

void ucs_pages_unmap(void *address, size_t size)
{
    munmap(address, size);
}

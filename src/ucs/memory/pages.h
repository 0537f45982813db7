/* SPDX-License-Identifier: BSD-3-Clause */

/* Zeroed memory straight from the kernel, on the largest pages that it has */

#ifndef UCS_CCBUF_PAGES_H_
#define UCS_CCBUF_PAGES_H_

#include <stddef.h>

#define UCS_PAGES_HUGE_SIZE (2ul << 20)

enum {
    /* Try the administrator's pool of huge pages. A forked child shares those:
     * a copy would need more of them, and without any the fork would fail. */
    UCS_PAGES_RESERVED = 1 << 0,
    /* Otherwise ask for transparent ones, which the kernel may not give */
    UCS_PAGES_TRANSPARENT = 1 << 1,
    /* A forked child gets no such mapping */
    UCS_PAGES_NO_FORK = 1 << 2
};


/* It is aligned to a page at the least. NULL leaves the cause in errno. */
void *ucs_pages_map(size_t size, unsigned flags);


void ucs_pages_unmap(void *address, size_t size);

#endif

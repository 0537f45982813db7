/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "secret.h"

#include <ucs/debug/log_def.h>

#include <string.h>
#include <sys/mman.h>

/* A mapping starts with its own length, padded to keep the rest aligned */
#define UCT_CCBUF_SECRET_HEADER 64


ucs_status_t
uct_ccbuf_secret_alloc(ucs_mpool_t *pool, size_t *size_p, void **address_p)
{
    size_t size = *size_p + UCT_CCBUF_SECRET_HEADER;
    size_t *map = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (map == MAP_FAILED) {
        ucs_error("mmap() of %zu bytes for keys failed: %m", size);
        return UCS_ERR_NO_MEMORY;
    }

    if ((madvise(map, size, MADV_DONTDUMP) != 0) ||
        (madvise(map, size, MADV_WIPEONFORK) != 0)) {
        ucs_error(
                "madvise() cannot keep keys from core dumps and children: %m");
        munmap(map, size);
        return UCS_ERR_UNSUPPORTED;
    }

    *map       = size;
    *address_p = UCS_PTR_BYTE_OFFSET(map, UCT_CCBUF_SECRET_HEADER);
    return UCS_OK;
}

void uct_ccbuf_secret_free(ucs_mpool_t *pool, void *address)
{
    size_t *map = (size_t *)((char *)address - UCT_CCBUF_SECRET_HEADER);
    size_t size = *map;

    explicit_bzero(map, size);
    munmap(map, size);
}

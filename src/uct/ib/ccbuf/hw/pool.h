/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Equal buffers in shared memory, with their descriptors in private memory.
 * A pool starts with a few, so that its users can always make progress, and
 * grows on demand to its bound. The caller provides the locking.
 */

#ifndef UCT_CCBUF_POOL_H_
#define UCT_CCBUF_POOL_H_

#include "shmem.h"

typedef struct uct_ccbuf_pool uct_ccbuf_pool_t;


typedef struct uct_ccbuf_buffer {
    void *address;
    uint32_t lkey;
    uint32_t rkey;
    uct_ccbuf_pool_t *pool;
    struct uct_ccbuf_buffer *next;
} uct_ccbuf_buffer_t;


struct uct_ccbuf_pool {
    uct_ccbuf_buffer_t *free; /* Last in, first out: it is the warmest */
    unsigned in_use;
    unsigned count;
    unsigned max_count;
    unsigned rights;
    size_t size;
    const char *name;
    uct_ccbuf_device_t *device;
    struct uct_ccbuf_pool_block *blocks;
};


/* rights are UCS_REGION_xx, for peers. A pool of no buffers takes nothing. */
ucs_status_t uct_ccbuf_pool_init(uct_ccbuf_pool_t *pool,
                                 uct_ccbuf_device_t *device, const char *name,
                                 size_t size, unsigned max_count,
                                 unsigned rights);


/* Harmless on a pool that is all zeros */
void uct_ccbuf_pool_cleanup(uct_ccbuf_pool_t *pool);


/* Returns whether there is now a free buffer */
int uct_ccbuf_pool_grow(uct_ccbuf_pool_t *pool);


/* The pool is known to have a free buffer */
static inline uct_ccbuf_buffer_t *uct_ccbuf_pool_take(uct_ccbuf_pool_t *pool)
{
    uct_ccbuf_buffer_t *buffer = pool->free;

    pool->free = buffer->next;
    ++pool->in_use;
    return buffer;
}

/* Grows the pool if need be */
static inline int uct_ccbuf_pool_has_free(uct_ccbuf_pool_t *pool)
{
    return ucs_likely(pool->free != NULL) || uct_ccbuf_pool_grow(pool);
}

static inline void uct_ccbuf_pool_put(uct_ccbuf_buffer_t *buffer)
{
    uct_ccbuf_pool_t *pool = buffer->pool;

    buffer->next = pool->free;
    pool->free   = buffer;
    --pool->in_use;
}

#endif

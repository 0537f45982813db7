/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Equal buffers in shared memory, with their descriptors in private memory. A
 * pool grows and shrinks by blocks, and always keeps its first one.
 *
 * The caller provides the locking. Making or freeing a block converts pages,
 * which is slow, so those two calls touch no state of the pool and need no
 * lock.
 */

#ifndef UCT_CCBUF_POOL_H_
#define UCT_CCBUF_POOL_H_

#include "shmem.h"

#include <assert.h>

typedef struct uct_ccbuf_pool uct_ccbuf_pool_t;
typedef struct uct_ccbuf_pool_block uct_ccbuf_pool_block_t;


typedef enum {
    UCT_CCBUF_BUFFER_TAKEN,
    UCT_CCBUF_BUFFER_FREE,
    UCT_CCBUF_BUFFER_IDLE, /* Free ever since the last uct_ccbuf_pool_shrink()
                            */
    UCT_CCBUF_BUFFER_REMOVED
} uct_ccbuf_buffer_state_t;


typedef struct uct_ccbuf_buffer {
    void *address; /* For the CPU */
    uint64_t nic_address; /* The same byte, as lkey and rkey address it */
    uint32_t lkey;
    uint32_t rkey;
    uct_ccbuf_buffer_state_t state;
    uct_ccbuf_pool_t *pool;
    struct uct_ccbuf_buffer *next; /* While it is free; otherwise its taker's */
} uct_ccbuf_buffer_t;


struct uct_ccbuf_pool {
    uct_ccbuf_buffer_t *free; /* Last in, first out: it is the warmest */
    size_t size; /* Of a buffer */
    unsigned count;
    unsigned max_count;
    unsigned rights; /* UCS_REGION_xx, for peers */
    const char *name;
    uct_ccbuf_pool_block_t *blocks; /* Newest first */
};


/* NULL, with a log line at the given level, if there is no memory for it */
uct_ccbuf_pool_block_t *
uct_ccbuf_pool_make_block(uct_ccbuf_pool_t *pool, uct_ccbuf_device_t *device,
                          unsigned count, ucs_log_level_t level,
                          ucs_status_t *status_p);


void uct_ccbuf_pool_add_block(uct_ccbuf_pool_t *pool,
                              uct_ccbuf_pool_block_t *block);


/*
 * Takes out the blocks that nobody has used since the last call, or with
 * is_urgent all that nobody is using now. Returns them as a list, for the
 * caller to free.
 */
uct_ccbuf_pool_block_t *
uct_ccbuf_pool_shrink(uct_ccbuf_pool_t *pool, int is_urgent);


void uct_ccbuf_pool_free_blocks(uct_ccbuf_pool_block_t *blocks);


/* Give a taken buffer that is alone in its block a new key, which ends the old
 * one even if that fails. It needs no lock. */
ucs_status_t uct_ccbuf_pool_rekey(uct_ccbuf_buffer_t *buffer,
                                  uct_ccbuf_device_t *device,
                                  ucs_log_level_t level);


/* Whether it has more than its first block */
int uct_ccbuf_pool_has_grown(const uct_ccbuf_pool_t *pool);


static inline uct_ccbuf_buffer_t *uct_ccbuf_pool_take(uct_ccbuf_pool_t *pool)
{
    uct_ccbuf_buffer_t *buffer = pool->free;

    assert(buffer != NULL);
    pool->free    = buffer->next;
    buffer->state = UCT_CCBUF_BUFFER_TAKEN;
    return buffer;
}

static inline void uct_ccbuf_pool_put(void *taken)
{
    uct_ccbuf_buffer_t *buffer = (uct_ccbuf_buffer_t *)taken;

    assert(buffer->state == UCT_CCBUF_BUFFER_TAKEN);
    buffer->state      = UCT_CCBUF_BUFFER_FREE;
    buffer->next       = buffer->pool->free;
    buffer->pool->free = buffer;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "pool.h"

#include <ucs/sys/math.h>

#include <stdlib.h>

/* A pool doubles at each step, within these sizes of a step */
#define UCT_CCBUF_POOL_MIN_STEP (32 * UCS_KBYTE)
#define UCT_CCBUF_POOL_MAX_STEP (512 * UCS_KBYTE)


typedef struct uct_ccbuf_pool_block {
    struct uct_ccbuf_pool_block *next;
    uct_ccbuf_shmem_t shmem;
    uct_ccbuf_buffer_t buffers[];
} uct_ccbuf_pool_block_t;


static ucs_status_t
uct_ccbuf_pool_add_block(uct_ccbuf_pool_t *pool, ucs_log_level_t level)
{
    size_t step = ucs_max(pool->count * pool->size, UCT_CCBUF_POOL_MIN_STEP);
    uct_ccbuf_pool_block_t *block;
    uct_ccbuf_buffer_t *buffer;
    ucs_status_t status;
    size_t count, i;

    step  = ucs_min(step, UCT_CCBUF_POOL_MAX_STEP);
    count = ucs_max(step / pool->size, 1ul);
    count = ucs_min(count, (size_t)(pool->max_count - pool->count));

    block = malloc(sizeof(*block) + (count * sizeof(*block->buffers)));
    if (block == NULL) {
        ucs_log(level, "%s: failed to allocate descriptors for %s",
                pool->device->name, pool->name);
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_ccbuf_shmem_alloc(pool->device, count * pool->size,
                                   pool->rights, level, pool->name,
                                   &block->shmem);
    if (status != UCS_OK) {
        free(block);
        return status;
    }

    for (i = count; i-- > 0;) {
        buffer          = &block->buffers[i];
        buffer->address = UCS_PTR_BYTE_OFFSET(block->shmem.address,
                                              i * pool->size);
        buffer->lkey    = block->shmem.lkey;
        buffer->rkey    = block->shmem.rkey;
        buffer->pool    = pool;
        buffer->next    = pool->free;
        pool->free      = buffer;
    }

    block->next  = pool->blocks;
    pool->blocks = block;
    pool->count += count;
    return UCS_OK;
}

ucs_status_t uct_ccbuf_pool_init(uct_ccbuf_pool_t *pool,
                                 uct_ccbuf_device_t *device, const char *name,
                                 size_t size, unsigned max_count,
                                 unsigned rights)
{
    *pool = (uct_ccbuf_pool_t){.max_count = max_count,
                               .rights    = rights,
                               .size      = size,
                               .name      = name,
                               .device    = device};

    return (max_count == 0) ?
                   UCS_OK :
                   uct_ccbuf_pool_add_block(pool, UCS_LOG_LEVEL_ERROR);
}

void uct_ccbuf_pool_cleanup(uct_ccbuf_pool_t *pool)
{
    uct_ccbuf_pool_block_t *block;

    while (pool->blocks != NULL) {
        block        = pool->blocks;
        pool->blocks = block->next;
        uct_ccbuf_shmem_free(&block->shmem);
        free(block);
    }
}

int uct_ccbuf_pool_grow(uct_ccbuf_pool_t *pool)
{
    if (pool->count == pool->max_count) {
        return 0;
    }

    /* Carry on with what there is, and warn only this once */
    if (uct_ccbuf_pool_add_block(pool, UCS_LOG_LEVEL_WARN) != UCS_OK) {
        pool->max_count = pool->count;
        return 0;
    }

    return 1;
}

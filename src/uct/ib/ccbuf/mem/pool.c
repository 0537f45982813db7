/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "pool.h"

#include <stdlib.h>


struct uct_ccbuf_pool_block {
    uct_ccbuf_pool_block_t *next;
    uct_ccbuf_shmem_t shmem;
    unsigned count;
    uct_ccbuf_buffer_t buffers[];
};


uct_ccbuf_pool_block_t *
uct_ccbuf_pool_make_block(uct_ccbuf_pool_t *pool, uct_ccbuf_device_t *device,
                          unsigned count, ucs_log_level_t level,
                          ucs_status_t *status_p)
{
    uct_ccbuf_pool_block_t *block;
    unsigned i;

    block = malloc(sizeof(*block) + (count * sizeof(*block->buffers)));
    if (block == NULL) {
        ucs_log(level, "%s: failed to allocate descriptors for %s",
                device->name, pool->name);
        *status_p = UCS_ERR_NO_MEMORY;
        return NULL;
    }

    *status_p = uct_ccbuf_shmem_alloc(device, count * pool->size, pool->rights,
                                      level, pool->name, &block->shmem);
    if (*status_p != UCS_OK) {
        free(block);
        return NULL;
    }

    block->count = count;
    for (i = 0; i < count; ++i) {
        block->buffers[i] = (uct_ccbuf_buffer_t){
                .address     = UCS_PTR_BYTE_OFFSET(block->shmem.address,
                                                   i * pool->size),
                .nic_address = block->shmem.nic_address + (i * pool->size),
                .lkey        = block->shmem.lkey,
                .rkey        = block->shmem.rkey,
                .pool        = pool};
    }

    return block;
}

void uct_ccbuf_pool_add_block(uct_ccbuf_pool_t *pool,
                              uct_ccbuf_pool_block_t *block)
{
    unsigned i;

    for (i = block->count; i > 0; --i) {
        uct_ccbuf_pool_put(&block->buffers[i - 1]);
    }

    block->next  = pool->blocks;
    pool->blocks = block;
    pool->count += block->count;
    assert(pool->count <= pool->max_count);
}

/* Marks a block's buffers as removed, if all have reached the given state */
static int uct_ccbuf_pool_try_remove(uct_ccbuf_pool_block_t *block,
                                     uct_ccbuf_buffer_state_t least)
{
    unsigned i;

    for (i = 0; i < block->count; ++i) {
        if (block->buffers[i].state < least) {
            return 0;
        }
    }

    for (i = 0; i < block->count; ++i) {
        block->buffers[i].state = UCT_CCBUF_BUFFER_REMOVED;
    }

    return 1;
}

uct_ccbuf_pool_block_t *
uct_ccbuf_pool_shrink(uct_ccbuf_pool_t *pool, int is_urgent)
{
    uct_ccbuf_pool_block_t **block_p = &pool->blocks;
    uct_ccbuf_buffer_t **buffer_p    = &pool->free;
    uct_ccbuf_pool_block_t *removed  = NULL;
    uct_ccbuf_pool_block_t *block;

    while ((*block_p != NULL) && ((*block_p)->next != NULL)) {
        block = *block_p;
        if (uct_ccbuf_pool_try_remove(block, is_urgent ?
                                                     UCT_CCBUF_BUFFER_FREE :
                                                     UCT_CCBUF_BUFFER_IDLE)) {
            pool->count -= block->count;
            *block_p    = block->next;
            block->next = removed;
            removed     = block;
        } else {
            block_p = &block->next;
        }
    }

    while (*buffer_p != NULL) {
        if ((*buffer_p)->state == UCT_CCBUF_BUFFER_REMOVED) {
            *buffer_p = (*buffer_p)->next;
        } else {
            (*buffer_p)->state = UCT_CCBUF_BUFFER_IDLE;
            buffer_p           = &(*buffer_p)->next;
        }
    }

    return removed;
}

void uct_ccbuf_pool_free_blocks(uct_ccbuf_pool_block_t *blocks)
{
    uct_ccbuf_pool_block_t *next;

    for (; blocks != NULL; blocks = next) {
        next = blocks->next;
        uct_ccbuf_shmem_free(&blocks->shmem);
        free(blocks);
    }
}

ucs_status_t uct_ccbuf_pool_rekey(uct_ccbuf_buffer_t *buffer,
                                  uct_ccbuf_device_t *device,
                                  ucs_log_level_t level)
{
    uct_ccbuf_pool_block_t *block = ucs_container_of(buffer,
                                                     uct_ccbuf_pool_block_t,
                                                     buffers);
    ucs_status_t status;

    assert((block->count == 1) && (buffer->state == UCT_CCBUF_BUFFER_TAKEN));
    status = uct_ccbuf_shmem_rekey(device, buffer->pool->rights, level,
                                   &block->shmem);
    buffer->nic_address = block->shmem.nic_address;
    buffer->lkey        = block->shmem.lkey;
    buffer->rkey        = block->shmem.rkey;
    return status;
}

int uct_ccbuf_pool_has_grown(const uct_ccbuf_pool_t *pool)
{
    return (pool->blocks != NULL) && (pool->blocks->next != NULL);
}

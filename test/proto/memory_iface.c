/* SPDX-License-Identifier: BSD-3-Clause */

/* What the links in memory of one iface share. Its pools start with one buffer,
 * and grow by one at a time. */

#include "config.h"

#include "memory_link.h"

#define MEMORY_SMALL_BUFFERS 4


void memory_give_lock_up(uct_ccbuf_link_iface_t *iface)
{
    const node_callbacks_t *callbacks = &node_of(iface)->callbacks;

    assert(node_of(iface)->iface.connect.is_running);
    uct_ccbuf_unlock(&iface->lock);
    callbacks->on_unlocked(callbacks->arg);
    uct_ccbuf_lock(&iface->lock);
}

/* There is only one thread, which would wait for itself */
int uct_ccbuf_lock_slow(uct_ccbuf_lock_t *lock)
{
    abort();
}

static void memory_grow(uct_ccbuf_link_iface_t *iface, uct_ccbuf_pool_t *pool)
{
    ucs_status_t status;

    uct_ccbuf_pool_add_block(pool,
                             uct_ccbuf_pool_make_block(pool, iface->port.device,
                                                       1, UCS_LOG_LEVEL_ERROR,
                                                       &status));
}

ucs_status_t uct_ccbuf_link_iface_init(uct_ccbuf_link_iface_t *iface,
                                       const uct_ccbuf_port_t *port,
                                       const uct_ccbuf_link_params_t *params)
{
    const size_t sizes[] = {UCT_CCBUF_CELL_SIZE, UCT_CCBUF_MAX_FRAME,
                            params->limits.chunk_size,
                            params->limits.chunk_size};
    unsigned i;

    iface->port            = *port;
    iface->params          = *params;
    iface->id              = fabric_next_id();
    iface->alarm.is_polled = 1;
    ucs_list_head_init(&iface->links);
    ucs_list_head_init(&iface->noticed);
    ucs_list_head_init(&iface->down);
    ucs_list_head_init(&iface->stopping);
    ucs_list_head_init(&iface->controls);
    for (i = 0; i < UCT_CCBUF_RESOURCE_LAST; ++i) {
        STAILQ_INIT(&iface->waiters.queues[i]);
    }

    for (i = 0; i < UCT_CCBUF_POOL_LAST; ++i) {
        iface->pools[i].size      = sizes[i];
        iface->pools[i].max_count = (i < UCT_CCBUF_POOL_CHUNKS) ?
                                            MEMORY_SMALL_BUFFERS :
                                            params->staging_chunks;
        if (iface->pools[i].max_count > 0) {
            memory_grow(iface, &iface->pools[i]);
        }
    }

    iface->sink = uct_ccbuf_pool_take(&iface->pools[UCT_CCBUF_POOL_CELLS]);
    return UCS_OK;
}

void uct_ccbuf_link_iface_cleanup(uct_ccbuf_link_iface_t *iface)
{
    arrival_t *arrival, *next;
    unsigned i;

    assert((iface->num_links == 0) && (iface->num_controls == 0));
    ucs_list_for_each_safe(arrival, next, &node_of(iface)->arrivals, in_node) {
        free(arrival);
    }

    for (i = 0; i < UCT_CCBUF_POOL_LAST; ++i) {
        uct_ccbuf_pool_free_blocks(iface->pools[i].blocks);
    }
}

void uct_ccbuf_link_iface_maintain(uct_ccbuf_link_iface_t *iface)
{
    unsigned id;

    while (iface->memory.wanted != 0) {
        id = __builtin_ctz(iface->memory.wanted);
        memory_give_lock_up(iface);
        memory_grow(iface, &iface->pools[id]);
        iface->memory.wanted &= ~UCS_BIT(id);
        uct_ccbuf_link_iface_resume(iface);
    }
}

uct_ccbuf_link_t *uct_ccbuf_link_next_waiter(uct_ccbuf_link_iface_t *iface,
                                             uct_ccbuf_resource_t resource)
{
    uct_ccbuf_link_t *link = STAILQ_FIRST(&iface->waiters.queues[resource]);

    if (link == NULL) {
        return NULL;
    }

    if (!uct_ccbuf_link_iface_has_buffer(iface,
                                         (uct_ccbuf_pool_id_t)resource)) {
        iface->waiters.has_any = 1;
        return NULL;
    }

    STAILQ_REMOVE_HEAD(&iface->waiters.queues[resource], in_waiters[resource]);
    link->waits_for &= ~UCS_BIT(resource);
    return link;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "buffers.h"

#include <ucs/sys/math.h>

#define UCT_CCBUF_BUFFERS_MAX_FRAMES 256

/* The most for a block, unless one buffer is larger */
#define UCT_CCBUF_BUFFERS_MAX_BLOCK (512 * UCS_KBYTE)

/* Long, because it is slow to make pages shared again */
#define UCT_CCBUF_BUFFERS_PERIOD (2 * UCT_CCBUF_SEC)


static uint32_t uct_ccbuf_buffers_pages(const uct_ccbuf_pool_t *pool)
{
    return ucs_div_round_up(pool->count * pool->size, UCS_SLAB_PAGE_SIZE);
}

/* What the process may take before it eats into the last quarter of its limit
 */
static size_t uct_ccbuf_buffers_room(const uct_ccbuf_link_iface_t *iface)
{
    size_t most  = iface->port.device->slabs.limit / 4 * 3;
    size_t usage = ucs_slab_usage();

    return most - ucs_min(most, usage);
}

/* How many buffers a block of this size holds. A lease that may need a new key
 * shares its key with no other. */
static size_t uct_ccbuf_buffers_per_block(const uct_ccbuf_link_iface_t *iface,
                                          uct_ccbuf_pool_id_t id, size_t size)
{
    return ((id == UCT_CCBUF_POOL_LEASES) && iface->params.ops->has_late_rdma) ?
                   1 :
                   ucs_max(size / iface->pools[id].size, 1ul);
}

static void
uct_ccbuf_buffers_on_timer(uct_ccbuf_timer_t *timer, uct_ccbuf_time_t now)
{
    uct_ccbuf_link_iface_t *iface = ucs_container_of(timer,
                                                     uct_ccbuf_link_iface_t,
                                                     memory.timer);

    iface->memory.should_shrink = 1;
    uct_ccbuf_link_iface_request_setup(iface);
}

ucs_status_t
uct_ccbuf_buffers_init(uct_ccbuf_link_iface_t *iface, unsigned max_cells)
{
    size_t chunk_size = iface->params.limits.chunk_size;
    unsigned chunks   = iface->params.staging_chunks;
    const uct_ccbuf_pool_t pools[UCT_CCBUF_POOL_LAST] = {
            {.name      = "short send buffers",
             .size      = UCT_CCBUF_CELL_SIZE,
             .max_count = max_cells},
            {.name      = "send buffers",
             .size      = UCT_CCBUF_MAX_FRAME,
             .max_count = UCT_CCBUF_BUFFERS_MAX_FRAMES},
            {.name      = "the initiator's staging",
             .size      = chunk_size,
             .max_count = chunks},
            {.name      = "the target's staging",
             .size      = chunk_size,
             .max_count = chunks,
             .rights    = UCS_REGION_PUT | UCS_REGION_GET}};
    uct_ccbuf_pool_block_t *block;
    uct_ccbuf_pool_t *pool;
    ucs_status_t status;
    unsigned id, count;

    iface->memory.budget.max = UINT32_MAX;
    iface->memory.timer.func = uct_ccbuf_buffers_on_timer;

    for (id = 0; (id < UCT_CCBUF_POOL_LAST) && (pools[id].max_count > 0);
         ++id) {
        pool  = &iface->pools[id];
        *pool = pools[id];
        count = uct_ccbuf_buffers_per_block(iface, id, UCT_CCBUF_FIRST_BLOCK);
        block = uct_ccbuf_pool_make_block(pool, iface->port.device,
                                          ucs_min(count, pool->max_count),
                                          UCS_LOG_LEVEL_ERROR, &status);
        if (block == NULL) {
            return status;
        }

        uct_ccbuf_pool_add_block(pool, block);
        uct_ccbuf_budget_join(&iface->memory.budget, &iface->memory.shares[id]);
        uct_ccbuf_budget_set(&iface->memory.budget, &iface->memory.shares[id],
                             uct_ccbuf_buffers_pages(pool));
    }

    iface->sink = uct_ccbuf_pool_take(&iface->pools[UCT_CCBUF_POOL_CELLS]);
    return UCS_OK;
}

void uct_ccbuf_buffers_cleanup(uct_ccbuf_link_iface_t *iface)
{
    unsigned id;

    for (id = 0; id < UCT_CCBUF_POOL_LAST; ++id) {
        uct_ccbuf_pool_free_blocks(iface->pools[id].blocks);
    }
}

/* How many buffers the budget lets a pool add */
static size_t
uct_ccbuf_buffers_step(uct_ccbuf_link_iface_t *iface, uct_ccbuf_pool_id_t id)
{
    uct_ccbuf_budget_t *budget   = &iface->memory.budget;
    uct_ccbuf_share_t *share     = &iface->memory.shares[id];
    const uct_ccbuf_pool_t *pool = &iface->pools[id];
    size_t most                  = uct_ccbuf_buffers_per_block(iface, id,
                                                               UCT_CCBUF_BUFFERS_MAX_BLOCK);
    size_t room, count;

    /* Another thread may hold the slabs' lock while it converts pages */
    uct_ccbuf_unlock(&iface->lock);
    room = uct_ccbuf_buffers_room(iface);
    uct_ccbuf_lock(&iface->lock);

    budget->total = budget->used + (room / UCS_SLAB_PAGE_SIZE);
    count         = uct_ccbuf_budget_grow(budget, share) * UCS_SLAB_PAGE_SIZE /
            pool->size;
    count = ucs_min(count, (size_t)pool->max_count);
    count -= ucs_min(count, (size_t)pool->count);
    return ucs_min(count, most);
}

static void
uct_ccbuf_buffers_grow(uct_ccbuf_link_iface_t *iface, uct_ccbuf_pool_id_t id)
{
    ucs_log_level_t level  = iface->memory.has_warned ? UCS_LOG_LEVEL_DEBUG :
                                                        UCS_LOG_LEVEL_WARN;
    size_t count           = uct_ccbuf_buffers_step(iface, id);
    uct_ccbuf_pool_t *pool = &iface->pools[id];
    uct_ccbuf_pool_block_t *block = NULL;
    uct_ccbuf_link_t *link;
    ucs_status_t status;

    uct_ccbuf_unlock(&iface->lock);
    if (count > 0) {
        block = uct_ccbuf_pool_make_block(pool, iface->port.device, count,
                                          level, &status);
    } else {
        uct_ccbuf_device_log_limit(iface->port.device, level, pool->size,
                                   pool->name);
    }

    uct_ccbuf_lock(&iface->lock);
    if (block != NULL) {
        uct_ccbuf_pool_add_block(pool, block);
        uct_ccbuf_budget_set(&iface->memory.budget, &iface->memory.shares[id],
                             uct_ccbuf_buffers_pages(pool));
    } else {
        /* Carry on with what there is, and try again in the next period */
        iface->memory.capped |= UCS_BIT(id);
        iface->memory.has_warned = 1;
    }

    /* Those that get none of the last chunks must go on without */
    if ((id == UCT_CCBUF_POOL_CHUNKS) &&
        !uct_ccbuf_link_iface_can_grow(iface, id)) {
        STAILQ_FOREACH(link, &iface->waiters.queues[id], in_waiters[id]) {
            uct_ccbuf_link_notice(link);
        }
    }

    uct_ccbuf_alarm_start(&iface->alarm, &iface->memory.timer,
                          UCT_CCBUF_BUFFERS_PERIOD);
    uct_ccbuf_link_iface_resume(iface);
}

static void
uct_ccbuf_buffers_shrink(uct_ccbuf_link_iface_t *iface, int is_urgent)
{
    uct_ccbuf_pool_block_t *blocks;
    uct_ccbuf_pool_t *pool;
    unsigned id;

    for (id = 0; id < UCT_CCBUF_POOL_LAST; ++id) {
        pool   = &iface->pools[id];
        blocks = uct_ccbuf_pool_shrink(pool, is_urgent);
        uct_ccbuf_budget_set(&iface->memory.budget, &iface->memory.shares[id],
                             uct_ccbuf_buffers_pages(pool));
        if (uct_ccbuf_pool_has_grown(pool)) {
            uct_ccbuf_alarm_start(&iface->alarm, &iface->memory.timer,
                                  UCT_CCBUF_BUFFERS_PERIOD);
        }

        uct_ccbuf_unlock(&iface->lock);
        uct_ccbuf_pool_free_blocks(blocks);
        uct_ccbuf_lock(&iface->lock);
    }
}

/* One that gets no new key is of no use until the next try */
static void uct_ccbuf_buffers_rekey(uct_ccbuf_link_iface_t *iface)
{
    uct_ccbuf_buffer_t *buffer = iface->memory.stale;
    uct_ccbuf_buffer_t *next;
    ucs_status_t status;

    for (iface->memory.stale = NULL; buffer != NULL; buffer = next) {
        next = buffer->next;
        uct_ccbuf_unlock(&iface->lock);
        status = uct_ccbuf_pool_rekey(buffer, iface->port.device,
                                      iface->memory.has_warned ?
                                              UCS_LOG_LEVEL_DEBUG :
                                              UCS_LOG_LEVEL_WARN);
        uct_ccbuf_lock(&iface->lock);
        if (status == UCS_OK) {
            uct_ccbuf_pool_put(buffer);
            continue;
        }

        buffer->next             = iface->memory.stale;
        iface->memory.stale      = buffer;
        iface->memory.has_warned = 1;
        uct_ccbuf_alarm_start(&iface->alarm, &iface->memory.timer,
                              UCT_CCBUF_BUFFERS_PERIOD);
    }
}

void uct_ccbuf_buffers_maintain(uct_ccbuf_link_iface_t *iface)
{
    uct_ccbuf_pool_id_t id;

    uct_ccbuf_buffers_rekey(iface);
    if (iface->memory.should_shrink) {
        iface->memory.should_shrink = 0;
        iface->memory.capped        = 0;
        uct_ccbuf_budget_end_period(&iface->memory.budget);
        uct_ccbuf_buffers_shrink(iface, 0);
        uct_ccbuf_link_iface_resume(iface);
    }

    while (iface->memory.wanted != 0) {
        id = __builtin_ctz(iface->memory.wanted);
        uct_ccbuf_buffers_grow(iface, id);
        iface->memory.wanted &= ~UCS_BIT(id);
    }
}

void uct_ccbuf_buffers_make_room(uct_ccbuf_link_iface_t *iface)
{
    size_t room;

    uct_ccbuf_unlock(&iface->lock);
    room = uct_ccbuf_buffers_room(iface);
    uct_ccbuf_lock(&iface->lock);
    if (room == 0) {
        uct_ccbuf_buffers_shrink(iface, 1);
    }
}

uct_ccbuf_link_t *uct_ccbuf_link_next_waiter(uct_ccbuf_link_iface_t *iface,
                                             uct_ccbuf_resource_t resource)
{
    uct_ccbuf_link_t *link = STAILQ_FIRST(&iface->waiters.queues[resource]);
    int is_there;

    if (link == NULL) {
        return NULL;
    }

    is_there = (resource != UCT_CCBUF_RESOURCE_QUEUE) ?
                       uct_ccbuf_link_iface_has_buffer(
                               iface, (uct_ccbuf_pool_id_t)resource) :
                       ((iface->cq.tx_credits > 0) &&
                        (uct_ccbuf_link_iface_is_scarce(iface) ||
                         (iface->dgram.qp.tx.available > 0)));
    if (!is_there) {
        iface->waiters.has_any = 1;
        return NULL;
    }

    STAILQ_REMOVE_HEAD(&iface->waiters.queues[resource], in_waiters[resource]);
    link->waits_for &= ~UCS_BIT(resource);
    return link;
}

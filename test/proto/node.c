/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "memory_link.h"
#include "nic_memory.h"

#include <uct/ib/ccbuf/proto/delivery.h>
#include <uct/ib/ccbuf/proto/iface_init.h>
#include <uct/ib/ccbuf/proto/linger.h>
#include <uct/ib/ccbuf/proto/reclaim.h>

#define NODE_TIMEOUT (NODE_TIMEOUT_MS * UCT_CCBUF_MSEC)


ucs_status_t
uct_iface_handle_ep_err(uct_iface_h iface, uct_ep_h ep, ucs_status_t status)
{
    const node_callbacks_t *callbacks = &((node_t *)iface)->callbacks;

    return callbacks->on_error(callbacks->arg, ep, status);
}

/* Each node is a process with one iface */
static void node_reclaim_others(const uct_ccbuf_iface_t *iface, unsigned count,
                                int takes_busy)
{
}

node_t *
node_open(const node_config_t *config, const node_callbacks_t *callbacks)
{
    node_t *node          = fabric_alloc(sizeof(*node));
    uct_ccbuf_port_t port = {.device = &node->device, .max_rdma = UCS_MBYTE};
    uct_ccbuf_link_params_t link_params = {.ops             = &node->ops,
                                           .caps            = config->caps,
                                           .max_links       = config->max_links,
                                           .staging_chunks  = config->chunks,
                                           .limits          = config->limits,
                                           .connect_timeout = NODE_TIMEOUT,
                                           .peer_timeout    = NODE_TIMEOUT,
                                           .failure_level = UCS_LOG_LEVEL_DIAG};
    uct_ccbuf_iface_params_t params     = {.max_bcopy      = config->max_bcopy,
                                           .copy_threads   = config->copy_threads,
                                           .am_window      = config->am_window,
                                           .am_backlog     = config->am_backlog,
                                           .linger         = NODE_TIMEOUT / 10,
                                           .stall_timeout  = 6 * NODE_TIMEOUT,
                                           .reclaim_others = node_reclaim_others};

    node->config                      = *config;
    node->callbacks                   = *callbacks;
    node->ops                         = memory_link_ops;
    node->ops.caps                    = config->caps;
    node->ops.min_receives            = config->caps != 0;
    node->iface.super.super.am[0].cb  = callbacks->on_message;
    node->iface.super.super.am[0].arg = callbacks->arg;
    snprintf(port.name, sizeof(port.name), "node%lu",
             ucs_list_length(&fabric_nodes));
    ucs_list_head_init(&node->arrivals);
    ucs_list_add_tail(&fabric_nodes, &node->in_fabric);

    params.gpu = (uct_ccbuf_gpu_t *)node;
    if ((ucs_region_table_create(&params.regions) != UCS_OK) ||
        (ucs_region_table_create_for_gpu(&node->gpu_regions) != UCS_OK) ||
        (uct_ccbuf_iface_init(&node->iface, &port, &link_params, &params) !=
         UCS_OK)) {
        abort();
    }

    return node;
}

void node_close(node_t *node)
{
    uct_ccbuf_iface_lock(&node->iface);
    uct_ccbuf_linger(&node->iface);
    uct_ccbuf_iface_unlock(&node->iface);

    ucs_list_del(&node->in_fabric);
    uct_ccbuf_iface_cleanup(&node->iface);
    ucs_region_table_destroy(node->iface.params.regions);
    ucs_region_table_destroy(node->gpu_regions);
    free(node);
}

void node_exit(node_t *node)
{
    uct_ccbuf_iface_lock(&node->iface);
    uct_ccbuf_linger_acknowledge(&node->iface);
    uct_ccbuf_iface_unlock(&node->iface);
}

node_faults_t *node_faults(node_t *node)
{
    return &node->faults;
}

static unsigned node_count_taken(const uct_ccbuf_pool_t *pool)
{
    unsigned count = pool->count;
    const uct_ccbuf_buffer_t *buffer;

    for (buffer = pool->free; buffer != NULL; buffer = buffer->next) {
        --count;
    }

    return count;
}

node_stats_t node_stats(node_t *node)
{
    uct_ccbuf_iface_t *iface = &node->iface;
    node_stats_t stats       = node->stats;
    const uct_ccbuf_message_t *message;
    unsigned i;

    stats.links       = iface->super.num_links;
    stats.peers       = kh_size(&iface->peers);
    stats.copies      = ucs_list_length(&iface->copies.chunks);
    stats.in_frames   = iface->counters.in_frames;
    stats.credit_used = iface->inbox.budget.used;
    stats.leases_used = iface->leases.budget.used;
    stats.holders = iface->inbox.budget.holders + iface->leases.budget.holders;
    for (i = 0; i < 2; ++i) {
        stats.by_lease += iface->counters.by_rdma[i][0];
        stats.direct += iface->counters.by_rdma[i][1];
    }

    for (i = 0; i < UCT_CCBUF_POOL_LAST; ++i) {
        stats.buffers_taken += node_count_taken(&iface->super.pools[i]);
    }

    ucs_list_for_each(message, &iface->backlog, in_backlog) {
        stats.backlog += uct_ccbuf_am_cost(message->length);
    }

    --stats.buffers_taken; /* The sink */
    return stats;
}

static void node_on_packet(uct_ccbuf_iface_t *iface, uct_ccbuf_link_t *link,
                           void *data, size_t length)
{
    uct_ccbuf_delivery_packet(UCT_CCBUF_KIND_MEMORY, iface, link, data, length);
}

/* The module reads the clock only in some calls; here one call does it all */
int node_progress(node_t *node)
{
    uct_ccbuf_iface_t *iface = &node->iface;
    unsigned count           = 0;

    if (!uct_ccbuf_delivery_is_idle(UCT_CCBUF_KIND_MEMORY, iface)) {
        count = uct_ccbuf_delivery_progress(UCT_CCBUF_KIND_MEMORY, iface,
                                            node_on_packet);
    }

    if (uct_ccbuf_timers_deadline(&iface->super.alarm.timers) <=
        uct_ccbuf_now()) {
        iface->polls = (iface->polls | UCT_CCBUF_DELIVERY_TIME_MASK) + 1;
        count += 1 + uct_ccbuf_delivery_run(iface);
    }

    return (count > 0) ||
           (uct_ccbuf_progress_is_copying(iface) && !node->faults.holds_copies);
}

int node_serve(node_t *node)
{
    unsigned count;

    uct_ccbuf_iface_lock(&node->iface);
    count = uct_ccbuf_progress_poll(&node->iface);
    count -= uct_ccbuf_progress_is_copying(&node->iface) &&
             node->faults.holds_copies;
    uct_ccbuf_iface_unlock(&node->iface);
    return count > 0;
}

void node_recall(node_t *node, unsigned count)
{
    uct_ccbuf_iface_lock(&node->iface);
    uct_ccbuf_reclaim_links(&node->iface, count, 1);
    uct_ccbuf_iface_unlock(&node->iface);
}

int node_fail_link(node_t *node, const node_t *peer)
{
    memory_link_t *link = memory_link_find(node, peer->iface.super.id);

    if (link != NULL) {
        uct_ccbuf_link_fail(&link->super, UCS_ERR_CONNECTION_RESET, "a test");
    }

    return link != NULL;
}

void node_inject(node_t *node, const node_t *peer, const void *data,
                 size_t length)
{
    memory_link_t *link = memory_link_find(node, peer->iface.super.id);

    assert((link != NULL) && (length <= node->config.max_packet));
    memory_link_arrive(node, link, data, length);
}

int32_t node_credit(node_t *node, const node_t *peer)
{
    return uct_ccbuf_credit_tx_left(
            &uct_ccbuf_peer_find(&node->iface, peer->iface.super.id)
                     ->tx.credit);
}

node_memory_t
node_register(node_t *node, void *address, size_t length, int is_shared)
{
    node_memory_t memory = {
            .key = {.region    = {.address = (uintptr_t)address,
                                  .length  = length,
                                  .rights  = UCS_REGION_ALL},
                    .mem_class = is_shared ? UCT_CCBUF_MEM_SHARED :
                                             UCT_CCBUF_MEM_PRIVATE}};
    uct_ccbuf_shmem_t shmem;

    if (ucs_region_add(node->iface.params.regions, &memory.key.region) !=
        UCS_OK) {
        abort();
    }

    if (is_shared) {
        shmem                 = nic_memory_add(&node->device, address, length);
        memory.key.nic_offset = shmem.nic_address - (uintptr_t)address;
        memory.key.rkey       = shmem.rkey;
        memory.lkey           = shmem.lkey;
    }

    return memory;
}

node_memory_t node_register_gpu(node_t *node, void *contents, size_t length)
{
    node_memory_t memory = {
            .key = {.region    = {.address = (uintptr_t)contents | NODE_GPU_BIT,
                                  .length  = length,
                                  .rights  = UCS_REGION_PUT | UCS_REGION_GET},
                    .mem_class = UCT_CCBUF_MEM_GPU}};

    if (ucs_region_add(node->gpu_regions, &memory.key.region) != UCS_OK) {
        abort();
    }

    return memory;
}

void node_deregister(node_t *node, const node_memory_t *memory)
{
    ucs_region_remove((memory->key.mem_class == UCT_CCBUF_MEM_GPU) ?
                              node->gpu_regions :
                              node->iface.params.regions,
                      &memory->key.region);
    if (uct_ccbuf_rkey_nic_reaches(&memory->key)) {
        nic_memory_remove(memory->lkey);
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "iface_init.h"
#include "connect.h"
#include "inbox.h"
#include "keepalive.h"
#include "lease_client.h"
#include "lease_server.h"
#include "op.h"
#include "target.h"

#include <uct/ib/ccbuf/mem/mpool.h>


static void uct_ccbuf_iface_cleanup_mpools(uct_ccbuf_iface_t *iface)
{
    ucs_mpool_t *pools[] = {&iface->ops, &iface->frags, &iface->replies,
                            &iface->chunks, &iface->buffers};
    size_t i;

    for (i = 0; (i < ucs_static_array_size(pools)) && (pools[i]->data != NULL);
         ++i) {
        ucs_mpool_cleanup(pools[i], 1);
    }
}

static ucs_status_t uct_ccbuf_iface_init_mpools(uct_ccbuf_iface_t *iface)
{
    const struct {
        ucs_mpool_t *pool;
        size_t size;
        const char *name;
    } pools[] = {
            {&iface->ops, sizeof(uct_ccbuf_op_t), "ccbuf operations"},
            {&iface->frags, sizeof(uct_ccbuf_frag_t), "ccbuf fragments"},
            {&iface->replies, sizeof(uct_ccbuf_reply_t), "ccbuf replies"},
            {&iface->chunks, sizeof(uct_ccbuf_chunk_t), "ccbuf chunks"},
            {&iface->buffers, iface->params.max_bcopy, "ccbuf buffers"},
    };
    ucs_status_t status;
    size_t i;

    for (i = 0; i < ucs_static_array_size(pools); ++i) {
        status = uct_ccbuf_mpool_init(pools[i].pool, pools[i].size,
                                      pools[i].name);
        if (status != UCS_OK) {
            pools[i].pool->data = NULL;
            return status;
        }
    }

    return UCS_OK;
}

ucs_status_t uct_ccbuf_iface_init(uct_ccbuf_iface_t *iface,
                                  const uct_ccbuf_port_t *port,
                                  const uct_ccbuf_link_params_t *link_params,
                                  const uct_ccbuf_iface_params_t *params)
{
    ucs_status_t status;

    iface->params = *params;
    ucs_list_head_init(&iface->runnable);
    ucs_list_head_init(&iface->backlog);
    ucs_list_head_init(&iface->done);
    ucs_list_head_init(&iface->failed);
    ucs_list_head_init(&iface->dispatch);
    ucs_list_head_init(&iface->dirty);
    ucs_list_head_init(&iface->copies.chunks);

    status = uct_ccbuf_copy_queue_create(params->copy_threads,
                                         &iface->copies.queue);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_iface_init_mpools(iface);
    if (status == UCS_OK) {
        status = uct_ccbuf_link_iface_init(&iface->super, port, link_params);
    }

    if (status != UCS_OK) {
        uct_ccbuf_iface_cleanup_mpools(iface);
        uct_ccbuf_copy_queue_destroy(iface->copies.queue);
        return status;
    }

    uct_ccbuf_inbox_init(iface);
    uct_ccbuf_lease_client_init(iface);
    uct_ccbuf_lease_server_init(iface);
    uct_ccbuf_keepalive_init(iface);
    uct_ccbuf_connect_init(iface);
    return UCS_OK;
}

void uct_ccbuf_iface_cleanup(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_peer_t *peer;
    uct_ccbuf_op_t *op;

    uct_ccbuf_inbox_cleanup(iface);
    kh_foreach_value(&iface->peers, peer, uct_ccbuf_peer_destroy(peer));
    kh_destroy_inplace(uct_ccbuf_peers, &iface->peers);
    kh_destroy_inplace(uct_ccbuf_gpu_runs, &iface->gpu_runs);
    assert((iface->inbox.budget.holders == 0) &&
           (iface->leases.budget.holders == 0));

    while (iface->free_ops != NULL) {
        op              = iface->free_ops;
        iface->free_ops = op->next_free;
        ucs_mpool_put(op);
    }

    if (iface->scratch != NULL) {
        ucs_mpool_put(iface->scratch);
    }

    uct_ccbuf_copy_queue_destroy(iface->copies.queue);
    uct_ccbuf_link_iface_cleanup(&iface->super);
    uct_ccbuf_iface_cleanup_mpools(iface);
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "iface_ops.h"
#include "async.h"
#include "caps.h"
#include "cost.h"
#include "entry.h"
#include "md.h"
#include "process.h"
#include "vfs.h"

#include <uct/ib/ccbuf/proto/delivery.h>
#include <uct/ib/ccbuf/proto/flush.h>
#include <uct/ib/ccbuf/proto/iface_init.h>
#include <uct/ib/ccbuf/proto/linger.h>
#include <uct/ib/ccbuf/wire/trace.h>


/* A local flush has left these with RDMA writes that were not read back */
static void uct_ccbuf_iface_find_writers(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_peer_t *peer;
    uct_ccbuf_ep_t *ep;

    iface->has_written = 0;
    kh_foreach_value(&iface->peers, peer, {
        ucs_list_for_each(ep, &peer->eps, in_peer) {
            if (ep->rdma & UCT_CCBUF_RDMA_WRITE) {
                uct_ccbuf_enlist(&iface->dirty, &ep->in_dirty);
}
}
})
}

static ucs_status_t uct_ccbuf_iface_flush(uct_iface_h tl_iface, unsigned flags,
                                          uct_completion_t *comp)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_iface);
    ucs_status_t result      = UCS_OK;
    uct_ccbuf_ep_t *ep, *next;
    ucs_status_t status;

    /* As with UCX's own transports, the caller polls */
    if (comp != NULL) {
        return UCS_ERR_UNSUPPORTED;
    }

    uct_ccbuf_iface_lock(iface);
    if ((flags == UCT_FLUSH_FLAG_REMOTE) && iface->has_written) {
        uct_ccbuf_iface_find_writers(iface);
    }

    ucs_list_for_each_safe(ep, next, &iface->dirty, in_dirty) {
        status = uct_ccbuf_flush_start(ep, flags, NULL);
        if (ep->gate & UCT_CCBUF_GATE_FAILED) {
            status = ucs_list_is_empty(&ep->ops) ? UCS_OK : UCS_INPROGRESS;
        }

        if (status == UCS_OK) {
            uct_ccbuf_unlist(&ep->in_dirty);
            iface->has_written |= ep->rdma & UCT_CCBUF_RDMA_WRITE;
        } else if ((status != UCS_INPROGRESS) &&
                   (status != UCS_ERR_NO_RESOURCE)) {
            result = status;
            break;
        } else {
            result = UCS_INPROGRESS;
        }
    }
    uct_ccbuf_iface_unlock(iface);

    return result;
}

static ucs_status_t uct_ccbuf_iface_fence(uct_iface_h tl_iface, unsigned flags)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_iface);
    uct_ccbuf_ep_t *ep;

    uct_ccbuf_iface_lock(iface);
    ucs_list_for_each(ep, &iface->dirty, in_dirty) {
        uct_ccbuf_flush_fence(ep);
    }
    uct_ccbuf_iface_unlock(iface);

    return UCS_OK;
}

static ucs_status_t
uct_ccbuf_iface_event_fd_get(uct_iface_h tl_iface, int *fd_p)
{
    *fd_p = uct_ccbuf_iface(tl_iface)->async.event_fd;
    return UCS_OK;
}

/* Any news signals: a request needs an inactive iface polled as a message does
 */
static ucs_status_t
uct_ccbuf_iface_event_arm(uct_iface_h tl_iface, unsigned events)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_iface);
    ucs_status_t status;

    uct_ccbuf_iface_lock(iface);
    status = uct_ccbuf_async_arm(iface);
    uct_ccbuf_iface_unlock(iface);

    return status;
}

static void uct_ccbuf_iface_destroy_eps(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_peer_t *peer;
    ucs_list_link_t *link;
    khiter_t iter;

    /* Destroying an endpoint can free its peer, and add others to the table */
    for (iter = kh_begin(&iface->peers); iter < kh_end(&iface->peers);) {
        peer = kh_exist(&iface->peers, iter) ? kh_value(&iface->peers, iter) :
                                               NULL;
        if ((peer == NULL) || ucs_list_is_empty(&peer->eps)) {
            ++iter;
            continue;
        }

        link = peer->eps.next;
        uct_ep_destroy(&ucs_container_of(link, uct_ccbuf_ep_t, in_peer)->super);
    }
}

static void uct_ccbuf_iface_close(uct_iface_h tl_iface)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_iface);

    uct_base_iface_progress_disable(tl_iface,
                                    UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    uct_ccbuf_process_remove(iface);
    uct_ccbuf_async_stop(iface);
    if (uct_ccbuf_md(iface->super.super.md)->config.summary) {
        uct_ccbuf_vfs_summary(iface);
    }

    iface->super.is_closing = 1;
    uct_ccbuf_iface_destroy_eps(iface);
    uct_ccbuf_iface_lock(iface);
    uct_ccbuf_linger(iface);
    uct_ccbuf_iface_unlock(iface);
    uct_ccbuf_iface_cleanup(iface);
    uct_ccbuf_abi_iface_cleanup(&iface->super.super);
    free(iface);
}

/* It is split in two so that an idle call saves no registers */
#define UCT_CCBUF_DEFINE_PROGRESS(_name, _kind) \
    static UCS_F_NOINLINE void _name##_packet(uct_ccbuf_iface_t *iface, \
                                              uct_ccbuf_link_t *link, \
                                              void *data, size_t length) \
    { \
        uct_ccbuf_delivery_packet(_kind, iface, link, data, length); \
    } \
\
    static UCS_F_NOINLINE unsigned _name##_work(uct_ccbuf_iface_t *iface) \
    { \
        return uct_ccbuf_delivery_progress(_kind, iface, _name##_packet); \
    } \
\
    static unsigned _name(uct_iface_h iface) \
    { \
        return uct_ccbuf_delivery_is_idle(_kind, uct_ccbuf_iface(iface)) ? \
                       0 : \
                       _name##_work(uct_ccbuf_iface(iface)); \
    }

UCT_CCBUF_DEFINE_PROGRESS(uct_ccbuf_any_progress, UCT_CCBUF_KIND_ANY)
UCT_CCBUF_DEFINE_PROGRESS(uct_ccbuf_rc_mlx5_progress, UCT_CCBUF_KIND_RC_MLX5)
UCT_CCBUF_DEFINE_PROGRESS(uct_ccbuf_rc_sealed_progress,
                          UCT_CCBUF_KIND_RC_SEALED)
UCT_CCBUF_DEFINE_PROGRESS(uct_ccbuf_rc_verbs_progress, UCT_CCBUF_KIND_RC_VERBS)
UCT_CCBUF_DEFINE_PROGRESS(uct_ccbuf_ud_mlx5_progress, UCT_CCBUF_KIND_UD_MLX5)
UCT_CCBUF_DEFINE_PROGRESS(uct_ccbuf_ud_verbs_progress, UCT_CCBUF_KIND_UD_VERBS)
UCT_CCBUF_DEFINE_PROGRESS(uct_ccbuf_srd_progress, UCT_CCBUF_KIND_SRD)

static const uct_iface_progress_func_t
        uct_ccbuf_iface_progress[UCT_CCBUF_KIND_LAST] = {
                [UCT_CCBUF_KIND_ANY]       = uct_ccbuf_any_progress,
                [UCT_CCBUF_KIND_RC_MLX5]   = uct_ccbuf_rc_mlx5_progress,
                [UCT_CCBUF_KIND_RC_SEALED] = uct_ccbuf_rc_sealed_progress,
                [UCT_CCBUF_KIND_RC_VERBS]  = uct_ccbuf_rc_verbs_progress,
                [UCT_CCBUF_KIND_UD_MLX5]   = uct_ccbuf_ud_mlx5_progress,
                [UCT_CCBUF_KIND_UD_VERBS]  = uct_ccbuf_ud_verbs_progress,
                [UCT_CCBUF_KIND_SRD]       = uct_ccbuf_srd_progress};

/* The hot entry points leave the trace out, so an iface that traces does
 * without them */
static uct_ccbuf_kind_t
uct_ccbuf_iface_kind(const uct_ccbuf_link_params_t *params)
{
    int is_mlx5 = params->backend == UCT_CCBUF_BACKEND_MLX5;

    if (uct_ccbuf_trace_is_on() ||
        (params->backend == UCT_CCBUF_BACKEND_SOCKET)) {
        return UCT_CCBUF_KIND_ANY;
    } else if (params->ops == &uct_ccbuf_srd_link_ops) {
        return UCT_CCBUF_KIND_SRD;
    } else if (params->ops == &uct_ccbuf_rc_link_ops) {
        return !is_mlx5               ? UCT_CCBUF_KIND_RC_VERBS :
               params->seal.is_sealed ? UCT_CCBUF_KIND_RC_SEALED :
                                        UCT_CCBUF_KIND_RC_MLX5;
    }

    return is_mlx5 ? UCT_CCBUF_KIND_UD_MLX5 : UCT_CCBUF_KIND_UD_VERBS;
}

#define UCT_CCBUF_HOT(_table) \
    (((_table)[kind] != NULL) ? (_table)[kind] : (_table)[UCT_CCBUF_KIND_ANY])

void uct_ccbuf_iface_get_ops(const uct_ccbuf_link_params_t *params,
                             uct_iface_ops_t *ops,
                             uct_ccbuf_abi_iface_ops_t *internal_ops)
{
    uct_ccbuf_kind_t kind = uct_ccbuf_iface_kind(params);

    *ops = (uct_iface_ops_t){
            .ep_am_short           = UCT_CCBUF_HOT(uct_ccbuf_ep_am_short),
            .ep_put_short          = UCT_CCBUF_HOT(uct_ccbuf_ep_put_short),
            .ep_get_bcopy          = UCT_CCBUF_HOT(uct_ccbuf_ep_get_bcopy),
            .ep_atomic64_post      = UCT_CCBUF_HOT(uct_ccbuf_ep_atomic64_post),
            .ep_atomic64_fetch     = UCT_CCBUF_HOT(uct_ccbuf_ep_atomic64_fetch),
            .iface_progress        = UCT_CCBUF_HOT(uct_ccbuf_iface_progress),
            .ep_am_short_iov       = uct_ccbuf_ep_am_short_iov,
            .ep_am_bcopy           = uct_ccbuf_ep_am_bcopy,
            .ep_am_zcopy           = uct_ccbuf_ep_am_zcopy,
            .ep_put_bcopy          = uct_ccbuf_ep_put_bcopy,
            .ep_put_zcopy          = uct_ccbuf_ep_put_zcopy,
            .ep_get_short          = uct_ccbuf_ep_get_short,
            .ep_get_zcopy          = uct_ccbuf_ep_get_zcopy,
            .ep_atomic32_post      = uct_ccbuf_ep_atomic32_post,
            .ep_atomic32_fetch     = uct_ccbuf_ep_atomic32_fetch,
            .ep_atomic_cswap32     = uct_ccbuf_ep_atomic_cswap32,
            .ep_atomic_cswap64     = uct_ccbuf_ep_atomic_cswap64,
            .ep_pending_add        = uct_ccbuf_ep_pending_add,
            .ep_pending_purge      = uct_ccbuf_ep_pending_purge,
            .ep_flush              = uct_ccbuf_ep_flush,
            .ep_fence              = uct_ccbuf_ep_fence,
            .ep_check              = uct_ccbuf_ep_check,
            .ep_create             = uct_ccbuf_ep_create,
            .ep_destroy            = uct_ccbuf_ep_destroy,
            .iface_flush           = uct_ccbuf_iface_flush,
            .iface_fence           = uct_ccbuf_iface_fence,
            .iface_event_fd_get    = uct_ccbuf_iface_event_fd_get,
            .iface_event_arm       = uct_ccbuf_iface_event_arm,
            .iface_close           = uct_ccbuf_iface_close,
            .iface_progress_enable = uct_ccbuf_async_progress_enable,
            .iface_progress_disable   = uct_ccbuf_async_progress_disable,
            .iface_query              = uct_ccbuf_caps_query,
            .iface_get_device_address = uct_ccbuf_caps_device_address,
            .iface_get_address        = uct_ccbuf_caps_iface_address,
            .iface_is_reachable       = uct_base_iface_is_reachable};

    *internal_ops = (uct_ccbuf_abi_iface_ops_t){
            .iface_query_v2        = uct_iface_base_query_v2,
            .iface_estimate_perf   = uct_ccbuf_cost_estimate,
            .iface_vfs_refresh     = uct_ccbuf_vfs_refresh,
            .iface_is_reachable_v2 = uct_ccbuf_caps_is_reachable,
            .ep_invalidate         = uct_ccbuf_ep_invalidate,
            .ep_is_connected       = uct_ccbuf_ep_is_connected};

    uct_ccbuf_abi_fill_ops(ops, sizeof(*ops));
    uct_ccbuf_abi_fill_ops(internal_ops, sizeof(*internal_ops));
}

/* SPDX-License-Identifier: BSD-3-Clause */

/* UCT's calls on an endpoint that move no data */

#include "config.h"

#include "iface.h"

#include <uct/ib/ccbuf/proto/delivery.h>
#include <uct/ib/ccbuf/proto/ep.h>


static ucs_status_t
uct_ccbuf_endpoint_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(params->iface);
    const char *name         = iface->engine.hub.port.name;

    uct_ccbuf_peer_t peer;
    ucs_status_t status;
    uct_ccbuf_ep_t *ep;
    char reason[UCT_CCBUF_REASON_SIZE];

    if (!(params->field_mask & UCT_EP_PARAM_FIELD_DEV_ADDR) ||
        !(params->field_mask & UCT_EP_PARAM_FIELD_IFACE_ADDR)) {
        ucs_error("%s: an endpoint needs the peer's device and iface addresses",
                  name);
        return UCS_ERR_INVALID_PARAM;
    }

    if (!uct_ccbuf_iface_reaches(iface, params->dev_addr, params->iface_addr,
                                 reason, sizeof(reason))) {
        ucs_error("%s: cannot create an endpoint: %s", name, reason);
        return UCS_ERR_UNREACHABLE;
    }

    ep = malloc(sizeof(*ep));
    if (ep == NULL) {
        ucs_error("%s: failed to allocate an endpoint", name);
        return UCS_ERR_NO_MEMORY;
    }

    peer = uct_ccbuf_iface_peer(iface, params->dev_addr, params->iface_addr);

    uct_ccbuf_engine_lock(&iface->engine);
    status = uct_ccbuf_ep_init(ep, &iface->engine, &peer);
    uct_ccbuf_engine_unlock(&iface->engine);
    if (status != UCS_OK) {
        free(ep);
        return status;
    }

    *ep_p = &ep->super;
    return UCS_OK;
}

static void uct_ccbuf_endpoint_destroy(uct_ep_h tl_ep)
{
    uct_ccbuf_engine_t *engine = uct_ccbuf_engine(tl_ep->iface);
    uct_ccbuf_ep_t *ep         = uct_ccbuf_ep(tl_ep);

    uct_ccbuf_engine_lock(engine);
    uct_ccbuf_ep_abandon(ep);
    uct_ccbuf_delivery_drain_ep(ep);
    if (!ucs_list_is_empty(&ep->pending)) {
        ucs_warn("%s: an endpoint is destroyed with pending requests",
                 engine->hub.port.name);
    }

    uct_ccbuf_ep_cleanup(ep);
    uct_ccbuf_engine_unlock(engine);
    free(ep);
}

static int
uct_ccbuf_endpoint_is_connected(uct_ep_h tl_ep,
                                const uct_ccbuf_abi_peer_params_t *params)
{
    const uct_ccbuf_peer_t *peer       = &uct_ccbuf_ep(tl_ep)->conn->peer;
    const uct_ccbuf_iface_addr_t *addr = (const void *)params->iface_addr;

    return (params->field_mask & UCT_CCBUF_ABI_PEER_DEVICE_ADDR) &&
           (params->field_mask & UCT_CCBUF_ABI_PEER_IFACE_ADDR) &&
           (uct_ccbuf_iface_check_peer(uct_ccbuf_iface(tl_ep->iface),
                                       params->device_addr,
                                       params->iface_addr) == NULL) &&
           (addr->id == peer->iface_id);
}

static ucs_status_t uct_ccbuf_endpoint_pending_add(uct_ep_h tl_ep,
                                                   uct_pending_req_t *req,
                                                   unsigned flags)
{
    uct_ccbuf_engine_t *engine = uct_ccbuf_engine(tl_ep->iface);
    ucs_status_t status;

    uct_ccbuf_engine_lock(engine);
    status = uct_ccbuf_ep_add_pending(uct_ccbuf_ep(tl_ep), req);
    uct_ccbuf_engine_unlock(engine);

    return status;
}

static void uct_ccbuf_endpoint_pending_purge(uct_ep_h tl_ep,
                                             uct_pending_purge_callback_t cb,
                                             void *arg)
{
    uct_ccbuf_engine_t *engine = uct_ccbuf_engine(tl_ep->iface);
    ucs_list_link_t purged, *link, *next;

    ucs_list_head_init(&purged);
    uct_ccbuf_engine_lock(engine);
    uct_ccbuf_ep_take_pending(uct_ccbuf_ep(tl_ep), &purged);
    uct_ccbuf_engine_unlock(engine);

    for (link = purged.next; link != &purged; link = next) {
        next = link->next;
        if (cb != NULL) {
            cb(uct_ccbuf_pending_req(link), arg);
        } else {
            ucs_warn("%s: a pending request is purged with no callback",
                     engine->hub.port.name);
        }
    }
}

/* UCP asks for a local flush where it needs the target done, so all wait for it
 */
static ucs_status_t
uct_ccbuf_endpoint_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_ccbuf_engine_t *engine = uct_ccbuf_engine(tl_ep->iface);
    ucs_status_t status;

    uct_ccbuf_engine_lock(engine);
    status = uct_ccbuf_ep_start_flush(uct_ccbuf_ep(tl_ep), flags, comp);
    uct_ccbuf_engine_unlock(engine);

    return status;
}

static ucs_status_t uct_ccbuf_endpoint_fence(uct_ep_h tl_ep, unsigned flags)
{
    uct_ccbuf_engine_t *engine = uct_ccbuf_engine(tl_ep->iface);

    uct_ccbuf_engine_lock(engine);
    uct_ccbuf_ep_set_fence(uct_ccbuf_ep(tl_ep));
    uct_ccbuf_engine_unlock(engine);

    return UCS_OK;
}


static ucs_status_t
uct_ccbuf_endpoint_check(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_ccbuf_engine_t *engine = uct_ccbuf_engine(tl_ep->iface);
    ucs_status_t status;

    if (flags != 0) {
        ucs_error("%s: uct_ep_check() takes no flags", engine->hub.port.name);
        return UCS_ERR_INVALID_PARAM;
    }

    uct_ccbuf_engine_lock(engine);
    status = uct_ccbuf_ep_check_peer(uct_ccbuf_ep(tl_ep), comp);
    uct_ccbuf_engine_unlock(engine);
    return status;
}

/* As if the connection had broken, but for this endpoint alone */
static ucs_status_t
uct_ccbuf_endpoint_invalidate(uct_ep_h tl_ep,
                              const uct_ccbuf_abi_params_t *params)
{
    uct_ccbuf_engine_t *engine = uct_ccbuf_engine(tl_ep->iface);

    uct_ccbuf_engine_lock(engine);
    uct_ccbuf_ep_fail(uct_ccbuf_ep(tl_ep), UCS_ERR_ENDPOINT_TIMEOUT,
                      "it was invalidated");
    uct_ccbuf_engine_unlock(engine);

    return UCS_OK;
}

void uct_ccbuf_endpoint_set_ops(uct_iface_ops_t *ops,
                                uct_ccbuf_abi_iface_ops_t *internal_ops)
{
    ops->ep_create                = uct_ccbuf_endpoint_create;
    ops->ep_destroy               = uct_ccbuf_endpoint_destroy;
    ops->ep_pending_add           = uct_ccbuf_endpoint_pending_add;
    ops->ep_pending_purge         = uct_ccbuf_endpoint_pending_purge;
    ops->ep_flush                 = uct_ccbuf_endpoint_flush;
    ops->ep_fence                 = uct_ccbuf_endpoint_fence;
    ops->ep_check                 = uct_ccbuf_endpoint_check;
    internal_ops->ep_invalidate   = uct_ccbuf_endpoint_invalidate;
    internal_ops->ep_is_connected = uct_ccbuf_endpoint_is_connected;
}

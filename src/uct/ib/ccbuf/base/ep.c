/* SPDX-License-Identifier: BSD-3-Clause */

/* UCT's calls on an endpoint that move no data */

#include "config.h"

#include "caps.h"
#include "entry.h"

#include <uct/ib/ccbuf/proto/ep.h>


ucs_status_t uct_ccbuf_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(params->iface);
    const char *name         = iface->super.port.name;

    uct_ccbuf_peer_addr_t peer;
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

    peer = uct_ccbuf_iface_peer(iface, params->dev_addr, params->iface_addr);
    if ((peer.flags & UCT_CCBUF_ADDR_SEALED) && (peer.iface_id == 0)) {
        return UCS_ERR_IO_ERROR;
    }

    ep = malloc(sizeof(*ep));
    if (ep == NULL) {
        ucs_error("%s: failed to allocate an endpoint", name);
        return UCS_ERR_NO_MEMORY;
    }

    uct_ccbuf_iface_lock(iface);
    status = uct_ccbuf_ep_init(ep, iface, &peer);
    uct_ccbuf_iface_unlock(iface);
    if (status != UCS_OK) {
        free(ep);
        return status;
    }

    *ep_p = &ep->super;
    return UCS_OK;
}

void uct_ccbuf_ep_destroy(uct_ep_h tl_ep)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_ep->iface);
    uct_ccbuf_ep_t *ep       = uct_ccbuf_ep(tl_ep);

    uct_ccbuf_iface_lock(iface);
    uct_ccbuf_ep_cleanup(ep);
    if (!ucs_list_is_empty(&ep->pending)) {
        ucs_warn("%s: an endpoint is destroyed with pending requests",
                 iface->super.port.name);
    }

    uct_ccbuf_iface_unlock(iface);
    free(ep);
}

int uct_ccbuf_ep_is_connected(uct_ep_h tl_ep,
                              const uct_ccbuf_abi_peer_params_t *params)
{
    const uct_ccbuf_peer_addr_t *peer = &uct_ccbuf_ep(tl_ep)->peer->addr;
    const uct_ccbuf_iface_t *iface    = uct_ccbuf_iface(tl_ep->iface);

    return (params->field_mask & UCT_CCBUF_ABI_PEER_DEVICE_ADDR) &&
           (params->field_mask & UCT_CCBUF_ABI_PEER_IFACE_ADDR) &&
           (uct_ccbuf_iface_check_peer(iface, params->device_addr,
                                       params->iface_addr) == NULL) &&
           (uct_ccbuf_iface_peer(iface, params->device_addr, params->iface_addr)
                    .iface_id == peer->iface_id);
}

ucs_status_t
uct_ccbuf_ep_pending_add(uct_ep_h tl_ep, uct_pending_req_t *req, unsigned flags)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_ep->iface);
    ucs_status_t status;

    uct_ccbuf_iface_lock(iface);
    status = uct_ccbuf_pending_add(uct_ccbuf_ep(tl_ep), req);
    uct_ccbuf_iface_unlock(iface);

    return status;
}

void uct_ccbuf_ep_pending_purge(uct_ep_h tl_ep, uct_pending_purge_callback_t cb,
                                void *arg)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_ep->iface);
    ucs_list_link_t purged, *link, *next;

    ucs_list_head_init(&purged);
    uct_ccbuf_iface_lock(iface);
    uct_ccbuf_list_move(&purged, &uct_ccbuf_ep(tl_ep)->pending);
    uct_ccbuf_pending_schedule(uct_ccbuf_ep(tl_ep));
    uct_ccbuf_iface_unlock(iface);

    for (link = purged.next; link != &purged; link = next) {
        next = link->next;
        if (cb != NULL) {
            cb(uct_ccbuf_pending_req(link), arg);
        } else {
            ucs_warn("%s: a pending request is purged with no callback",
                     iface->super.port.name);
        }
    }
}

/* UCP asks for a local flush where it needs the target done, so all wait for it
 */
ucs_status_t
uct_ccbuf_ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_ep->iface);
    ucs_status_t status;

    uct_ccbuf_iface_lock(iface);
    status = uct_ccbuf_flush_start(uct_ccbuf_ep(tl_ep), flags, comp);
    uct_ccbuf_iface_unlock(iface);

    return status;
}

ucs_status_t uct_ccbuf_ep_fence(uct_ep_h tl_ep, unsigned flags)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_ep->iface);

    uct_ccbuf_iface_lock(iface);
    uct_ccbuf_flush_fence(uct_ccbuf_ep(tl_ep));
    uct_ccbuf_iface_unlock(iface);

    return UCS_OK;
}


ucs_status_t
uct_ccbuf_ep_check(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_ep->iface);
    ucs_status_t status;

    if (flags != 0) {
        ucs_error("%s: uct_ep_check() takes no flags", iface->super.port.name);
        return UCS_ERR_INVALID_PARAM;
    }

    uct_ccbuf_iface_lock(iface);
    status = uct_ccbuf_ep_check_peer(uct_ccbuf_ep(tl_ep), comp);
    uct_ccbuf_iface_unlock(iface);
    return status;
}

/* As if the connection had broken, but for this endpoint alone */
ucs_status_t
uct_ccbuf_ep_invalidate(uct_ep_h tl_ep, const uct_ccbuf_abi_params_t *params)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_ep->iface);

    uct_ccbuf_iface_lock(iface);
    uct_ccbuf_ep_fail(uct_ccbuf_ep(tl_ep), UCS_ERR_ENDPOINT_TIMEOUT,
                      "it was invalidated");
    uct_ccbuf_iface_unlock(iface);

    return UCS_OK;
}

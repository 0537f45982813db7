/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "pending.h"


int uct_ccbuf_pending_can_retry(const uct_ccbuf_ep_t *ep)
{
    const uct_ccbuf_peer_t *peer = ep->peer;

    return !((ep->gate | peer->gate) & UCT_CCBUF_GATE_WAIT) &&
           (!ep->lacked_credit || (peer->link == NULL) ||
            uct_ccbuf_peer_has_credit(peer));
}

void uct_ccbuf_pending_schedule(uct_ccbuf_ep_t *ep)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_ep_iface(ep);

    /* A failed endpoint's requests stay for the user to purge */
    if ((ep->gate & UCT_CCBUF_GATE_FAILED) || (iface->dispatching == ep)) {
        return;
    }

    uct_ccbuf_unlist(&ep->in_turn);
    if (ucs_list_is_empty(&ep->pending)) {
        ep->gate &= ~UCT_CCBUF_GATE_PENDING;
        return;
    }

    ep->gate |= UCT_CCBUF_GATE_PENDING;
    if (uct_ccbuf_pending_can_retry(ep)) {
        ucs_list_add_tail(&iface->dispatch, &ep->in_turn);
        uct_ccbuf_link_iface_add_work(&iface->super);
    } else {
        ucs_list_add_tail(&ep->peer->waiting, &ep->in_turn);
        ep->peer->is_blocked = 1;
    }
}

void uct_ccbuf_pending_wake(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_ep_t *ep, *next;

    if (!(peer->gate & UCT_CCBUF_GATE_WAIT)) {
        ucs_list_for_each_safe(ep, next, &peer->waiting, in_turn) {
            if (uct_ccbuf_pending_can_retry(ep)) {
                uct_ccbuf_pending_schedule(ep);
            }
        }
    }

    peer->is_blocked |= !ucs_list_is_empty(&peer->waiting);
}

ucs_status_t uct_ccbuf_pending_add(uct_ccbuf_ep_t *ep, uct_pending_req_t *req)
{
    int is_first = ucs_list_is_empty(&ep->pending);

    UCS_STATIC_ASSERT(sizeof(ucs_list_link_t) <= sizeof(req->priv));

    if (is_first && !(ep->gate & UCT_CCBUF_GATE_FAILED) &&
        uct_ccbuf_pending_can_retry(ep)) {
        return UCS_ERR_BUSY;
    }

    ucs_list_add_tail(&ep->pending, uct_ccbuf_pending_link(req));
    if (is_first) {
        uct_ccbuf_enlist(&uct_ccbuf_ep_iface(ep)->dirty, &ep->in_dirty);
        uct_ccbuf_pending_schedule(ep);
    }

    return UCS_OK;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "ep.h"
#include "connect.h"
#include "delivery.h"
#include "peer_sched.h"


ucs_status_t uct_ccbuf_ep_init(uct_ccbuf_ep_t *ep, uct_ccbuf_iface_t *iface,
                               const uct_ccbuf_peer_addr_t *addr)
{
    uct_ccbuf_peer_t *peer = uct_ccbuf_peer_get(iface, addr);

    if (peer == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *ep = (uct_ccbuf_ep_t){.super = {&iface->super.super.super},
                           .peer  = peer,
                           .gate  = UCT_CCBUF_GATE_CONFIRMED};
    ucs_list_head_init(&ep->ops);
    ucs_list_head_init(&ep->pending);
    ucs_list_head_init(&ep->in_dirty);
    ucs_list_head_init(&ep->in_turn);
    ucs_list_add_tail(&peer->eps, &ep->in_peer);
    ++peer->live_eps;

    /* A recalled link is closed whoever uses it */
    if ((peer->link != NULL) && !peer->link->is_recalled) {
        uct_ccbuf_link_hold(peer->link);
    }

    return UCS_OK;
}

void uct_ccbuf_ep_cleanup(uct_ccbuf_ep_t *ep)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_ep_iface(ep);

    /* An op that is not done now has the user's memory with the NIC */
    uct_ccbuf_ep_stop(ep, UCS_ERR_CANCELED, 1);
    while (!ucs_list_is_empty(&ep->ops)) {
        uct_ccbuf_delivery_step(iface,
                                ucs_list_head(&ep->ops, uct_ccbuf_op_t, in_ep));
    }

    if (iface->dispatching == ep) {
        iface->dispatching = NULL;
    }

    ucs_list_del(&ep->in_turn);
    ucs_list_del(&ep->in_dirty);
    ucs_list_del(&ep->in_peer);

    /* Now, since the owner may never call progress again */
    uct_ccbuf_peer_run(ep->peer);
    uct_ccbuf_progress_close_outbox(iface);
}

ucs_status_t uct_ccbuf_ep_admit_slow(uct_ccbuf_ep_t *ep, int is_tracked)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_ep_iface(ep);
    uct_ccbuf_peer_t *peer   = ep->peer;

    if (!uct_ccbuf_ep_has_failed(ep) && (peer->gate & UCT_CCBUF_GATE_NO_LINK)) {
        uct_ccbuf_connect_request(peer);
        uct_ccbuf_progress_finish(iface);
    }

    if (!uct_ccbuf_ep_has_failed(ep) &&
        (peer->gate & UCT_CCBUF_GATE_PEER_LEFT)) {
        ucs_log(iface->super.params.failure_level,
                "%s: cannot send to a peer that has closed its iface",
                iface->super.port.name);
        uct_ccbuf_ep_fail(ep, UCS_ERR_CONNECTION_RESET,
                          "the peer has closed its iface");
    }

    if (ep->gate & UCT_CCBUF_GATE_FAILED) {
        return ep->status;
    }

    peer->gate &= ~(UCT_CCBUF_GATE_UNUSED | UCT_CCBUF_GATE_IDLE);
    if (ep->gate & UCT_CCBUF_GATE_PENDING) {
        return UCS_ERR_NO_RESOURCE;
    }

    if ((ep->gate | peer->gate) &
        (UCT_CCBUF_GATE_WAIT | UCT_CCBUF_GATE_NO_LINK)) {
        ep->lacked_credit = 0;
        return UCS_ERR_NO_RESOURCE;
    }

    /* A recall has waited for this first use */
    if ((peer->gate & UCT_CCBUF_GATE_FRESH) && peer->link->is_recalled) {
        uct_ccbuf_peer_schedule(peer);
    }

    peer->gate &= ~UCT_CCBUF_GATE_FRESH;
    if (!is_tracked) {
        ep->gate &= ~UCT_CCBUF_GATE_CONFIRMED;
        uct_ccbuf_enlist(&iface->dirty, &ep->in_dirty);
    }

    return UCS_OK;
}

ucs_status_t uct_ccbuf_ep_check_peer(uct_ccbuf_ep_t *ep, uct_completion_t *comp)
{
    uct_ccbuf_peer_t *peer = ep->peer;
    ucs_status_t status;

    if (ep->gate & UCT_CCBUF_GATE_FAILED) {
        return ep->status;
    }

    /* An endpoint that must wait is connecting, or watched: both find a dead
     * peer */
    status = uct_ccbuf_ep_admit(ep, 1);
    if (comp == NULL) {
        if ((status == UCS_OK) && uct_ccbuf_peer_is_open(peer)) {
            uct_ccbuf_link_ops(peer->link)->probe(peer->link, 0);
        }

        /* The error handler tells of a failure, even of one that is found at
         * once */
        return UCS_OK;
    }

    if (ep->gate & UCT_CCBUF_GATE_FAILED) {
        return ep->status;
    }

    if (peer->gate & UCT_CCBUF_GATE_NO_LINK) {
        uct_ccbuf_connect_request(peer);
    }

    return uct_ccbuf_flush_mark_first(ep, UCT_CCBUF_OP_CHECK,
                                      UCT_CCBUF_MARK_ALIVE, comp);
}

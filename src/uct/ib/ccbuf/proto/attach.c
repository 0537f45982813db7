/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "attach.h"
#include "flush.h"
#include "gpu_run.h"
#include "inbox.h"
#include "keepalive.h"
#include "lease_client.h"
#include "lease_server.h"
#include "target.h"
#include "tx_comp.h"


void uct_ccbuf_peer_attach(uct_ccbuf_peer_t *peer, uct_ccbuf_link_t *link,
                           int is_ours)
{
    int is_scarce = uct_ccbuf_link_iface_is_scarce(link->iface);

    assert(peer->link == NULL);
    link->owner = peer;
    peer->link  = link;
    peer->gate  = UCT_CCBUF_GATE_NOT_UP |
                 ((is_ours && is_scarce) ? UCT_CCBUF_GATE_FRESH : 0);
    if (is_ours || (peer->live_eps > 0)) {
        uct_ccbuf_link_hold(link);
    }

    uct_ccbuf_inbox_open(peer);
    uct_ccbuf_keepalive_add(peer);
}

void uct_ccbuf_peer_fail(uct_ccbuf_peer_t *peer, ucs_status_t status,
                         const char *cause)
{
    uct_ccbuf_ep_t *ep;

    ucs_list_for_each(ep, &peer->eps, in_peer) {
        uct_ccbuf_ep_fail(ep, status, cause);
    }
}

/* What the end of the link means for the peer's endpoints */
static void uct_ccbuf_peer_end_eps(uct_ccbuf_peer_t *peer, int has_left)
{
    const uct_ccbuf_link_t *link = peer->link;
    unsigned unfinished          = uct_ccbuf_tx_comp_unfinished(peer);
    /* A peer that agreed to close had all that we sent. A check goes on over
     * the next link. */
    unsigned passed = UCS_BIT(UCT_CCBUF_OP_FLUSH) |
                      (has_left ? 0 : UCS_BIT(UCT_CCBUF_OP_CHECK));
    uct_ccbuf_ep_t *ep;

    if ((link->status == UCS_ERR_ENDPOINT_TIMEOUT) &&
        (peer->gate & UCT_CCBUF_GATE_IDLE) && (unfinished == 0) &&
        (link->iface->health.fault == NULL)) {
        /* Only our own probe has found this out, and the user may never care */
        ucs_list_for_each(ep, &peer->eps, in_peer) {
            ep->gate |= (ep->gate & UCT_CCBUF_GATE_CONFIRMED) ?
                                0 :
                                UCT_CCBUF_GATE_LOST;
        }
    } else if (link->status != UCS_OK) {
        uct_ccbuf_peer_fail(peer, link->status,
                            link->was_refused ?
                                    uct_ccbuf_reject_string(
                                            UCT_CCBUF_REJECT_ACCESS) :
                                    NULL);
    } else if (unfinished & ~passed) {
        ucs_log((peer->live_eps > 0) ? link->iface->params.failure_level :
                                       UCS_LOG_LEVEL_DEBUG,
                "%s: %s closed its iface before our operations were done",
                link->iface->port.name, link->peer_name);
        uct_ccbuf_peer_fail(peer, UCS_ERR_CONNECTION_RESET, NULL);
    }

    ucs_list_for_each(ep, &peer->eps, in_peer) {
        ep->gate |= UCT_CCBUF_GATE_CONFIRMED;
        ep->rdma = 0;
    }
}

void uct_ccbuf_peer_detach(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_link_t *link = peer->link;
    int has_left           = link->handshake.end == UCT_CCBUF_END_PEER_LEFT;

    /* Closing gives the lock up, and meanwhile no operation may start on this
     * link */
    peer->gate |= UCT_CCBUF_GATE_NOT_UP;
    uct_ccbuf_link_close(link);
    uct_ccbuf_chunk_wait_all(peer);

    uct_ccbuf_flush_follow_marks(peer);
    uct_ccbuf_peer_end_eps(peer, has_left);
    uct_ccbuf_outbox_drop(peer);
    uct_ccbuf_tx_comp_drop_all(peer);
    uct_ccbuf_target_reset(peer);
    uct_ccbuf_gpu_run_end_all(peer);
    uct_ccbuf_lease_client_reset(peer);
    uct_ccbuf_lease_server_reset(peer);
    uct_ccbuf_inbox_close(peer);
    uct_ccbuf_link_destroy(link);

    peer->link  = NULL;
    peer->gate  = has_left ? UCT_CCBUF_GATE_PEER_LEFT : UCT_CCBUF_GATE_NO_LINK;
    peer->tx    = (uct_ccbuf_peer_tx_t){0};
    peer->rx    = (uct_ccbuf_peer_rx_t){0};
    peer->watch = (uct_ccbuf_peer_watch_t){0};
    peer->owes_control = 0;
    uct_ccbuf_unlist(&peer->in_watch);
    uct_ccbuf_peer_schedule(peer);
}

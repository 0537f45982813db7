/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "peer_sched.h"
#include "flush.h"
#include "inbox.h"
#include "lease_client.h"
#include "lease_server.h"
#include "target.h"
#include "tx.h"


/* A queued message has been charged already, so what is given back is never
 * needed for it */
static int uct_ccbuf_peer_return_credit(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_credit_tx_t *credit = &peer->tx.credit;
    uct_ccbuf_frame_units_t units;

    if (credit->keep == 0) {
        return 1;
    }

    units.count = uct_ccbuf_credit_tx_excess(credit);
    if (!uct_ccbuf_frame_send(peer, UCT_CCBUF_FRAME_RETURN, 0, &units, NULL,
                              0)) {
        return 0;
    }

    credit->spent += units.count;
    credit->keep = 0;
    return 1;
}

/* Leases, credit and the link's own packets. Returns whether all went out. */
static int uct_ccbuf_peer_send_control(uct_ccbuf_peer_t *peer)
{
    int is_done = uct_ccbuf_lease_client_send(peer);

    is_done &= uct_ccbuf_lease_server_send(peer);
    is_done &= uct_ccbuf_peer_return_credit(peer);
    is_done &= uct_ccbuf_inbox_send(peer);
    uct_ccbuf_frame_end_batch(peer);

    /* Pending requests are about to be retried, and can share the packet */
    if (ucs_list_is_empty(&peer->waiting) || peer->link->is_recalled) {
        is_done &= uct_ccbuf_outbox_close(peer);
    }

    is_done &= uct_ccbuf_link_ops(peer->link)->send_own(peer->link);
    return is_done;
}

/* Returns whether all went out. Credit and ACKs go last, since any other frame
 * carries them too, and may save a packet. */
static int uct_ccbuf_peer_send_all(uct_ccbuf_peer_t *peer)
{
    int is_done;

    if (peer->owes_control) {
        uct_ccbuf_peer_send_control(peer);
    }

    if (!ucs_list_is_empty(&peer->replies) ||
        !ucs_list_is_empty(&peer->queue) ||
        (peer->gate & UCT_CCBUF_GATE_CHUNKS)) {
        uct_ccbuf_outbox_open(peer);
    }

    /* Replies went out last, so it is the turn of our own ops */
    if (peer->has_replied) {
        uct_ccbuf_tx_send_queued(peer);
    }

    is_done = uct_ccbuf_target_send_replies(peer);
    is_done &= uct_ccbuf_tx_send_queued(peer);
    is_done &= uct_ccbuf_flush_follow_marks(peer);
    peer->owes_control = !uct_ccbuf_peer_send_control(peer);
    return is_done && !peer->owes_control;
}

/*
 * Endpoints outlive a recalled link, so all that they have sent must be
 * confirmed first. The peer's NIC is not enough: if the peer's end failed with
 * messages unread, we could mistake its notice of that for consent to close.
 */
static int uct_ccbuf_peer_is_drained(uct_ccbuf_peer_t *peer)
{
    const uct_ccbuf_link_ops_t *ops = uct_ccbuf_link_ops(peer->link);

    if (!peer->tx.has_drain_mark) {
        peer->tx.has_drain_mark = ops->mark(peer->link, UCT_CCBUF_MARK_TAKEN,
                                            &peer->tx.drain_mark);
        peer->gate |= UCT_CCBUF_GATE_IDLE;
    }

    if (!peer->tx.has_drain_mark ||
        !ops->has_passed(peer->link, peer->tx.drain_mark)) {
        return 0;
    }

    uct_ccbuf_flush_confirm_all(peer);
    return 1;
}

/* Let a link go that has no endpoints, or is recalled. Returns 0 if that must
 * wait for an event. */
static int uct_ccbuf_peer_close_link(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_link_t *link = peer->link;
    int is_up              = link->handshake.state == UCT_CCBUF_STATE_UP;

    if (!link->iface->is_closing && !(link->handshake.is_held && is_up)) {
        return 1;
    }

    /* The datagram that closes must not overtake a put that nothing tracks */
    if (uct_ccbuf_tx_has_work(peer) ||
        ((peer->live_eps > 0) && !uct_ccbuf_peer_is_drained(peer)) ||
        !uct_ccbuf_link_ops(link)->is_quiet(link, 1)) {
        return 0;
    }

    if (link->iface->is_closing) {
        uct_ccbuf_link_leave(link);
    } else {
        uct_ccbuf_link_release(link);
    }

    return 1;
}

static void uct_ccbuf_peer_run_link(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_link_t *link = peer->link;
    /* A link that we asked for is used at least once, or we might never get
     * anything through */
    int is_draining = link->is_recalled && !(peer->gate & UCT_CCBUF_GATE_FRESH);

    if (uct_ccbuf_link_is_open(link)) {
        peer->is_blocked = !uct_ccbuf_peer_send_all(peer);
    }

    if (is_draining) {
        uct_ccbuf_peer_watch(peer);
    }

    if ((is_draining || (peer->live_eps == 0)) &&
        (link->handshake.state != UCT_CCBUF_STATE_DOWN)) {
        peer->is_blocked |= !uct_ccbuf_peer_close_link(peer);
    }

    peer->gate &= UCT_CCBUF_GATE_USE | UCT_CCBUF_GATE_OUTBOX |
                  UCT_CCBUF_GATE_CHUNKS;
    peer->gate |= ((link->handshake.state == UCT_CCBUF_STATE_UP) ?
                           0 :
                           UCT_CCBUF_GATE_NOT_UP) |
                  (ucs_list_is_empty(&peer->queue) ? 0 : UCT_CCBUF_GATE_QUEUE) |
                  (is_draining ? UCT_CCBUF_GATE_DRAINING : 0);
}

void uct_ccbuf_peer_run(uct_ccbuf_peer_t *peer)
{
    peer->is_blocked = 0;
    if (peer->link != NULL) {
        uct_ccbuf_peer_run_link(peer);
    } else if (ucs_list_is_empty(&peer->eps) && (peer->inbox.held == 0) &&
               !(peer->gate & UCT_CCBUF_GATE_NOT_UP)) {
        uct_ccbuf_peer_destroy(peer);
        return;
    }

    uct_ccbuf_pending_wake(peer);
}

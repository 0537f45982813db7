/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "flush.h"
#include "tx.h"


void uct_ccbuf_ep_stop(uct_ccbuf_ep_t *ep, ucs_status_t status, int keeps_rdma)
{
    if (!(ep->gate & UCT_CCBUF_GATE_FAILED)) {
        ep->gate |= UCT_CCBUF_GATE_FAILED | UCT_CCBUF_GATE_CONFIRMED;
        ep->status = status;
        --ep->peer->live_eps;
        uct_ccbuf_unlist(&ep->in_turn);
        uct_ccbuf_peer_schedule(ep->peer);
    } else if (!keeps_rdma) {
        return;
    }

    uct_ccbuf_op_cancel_all(ep, ep->status, keeps_rdma);
}

void uct_ccbuf_ep_fail(uct_ccbuf_ep_t *ep, ucs_status_t status,
                       const char *cause)
{
    if (!(ep->gate & UCT_CCBUF_GATE_FAILED)) {
        uct_ccbuf_ep_stop(ep, status, 0);
        ep->cause = cause;
        ucs_list_add_tail(&uct_ccbuf_ep_iface(ep)->failed, &ep->in_turn);
    }
}

int uct_ccbuf_ep_has_failed(uct_ccbuf_ep_t *ep)
{
    if (ucs_unlikely(ep->gate & UCT_CCBUF_GATE_LOST)) {
        uct_ccbuf_ep_fail(ep, UCS_ERR_ENDPOINT_TIMEOUT,
                          "the peer's NIC no longer answers");
    }

    return ep->gate & UCT_CCBUF_GATE_FAILED;
}

/* With nothing to send, a flush only waits for the endpoint's earlier ops */
static ucs_status_t
uct_ccbuf_flush_wait_for_ops(uct_ccbuf_ep_t *ep, uct_completion_t *comp)
{
    uct_ccbuf_op_t *op;

    if (ucs_list_is_empty(&ep->ops)) {
        return UCS_OK;
    }

    if (comp != NULL) {
        op = uct_ccbuf_op_create(ep, UCT_CCBUF_OP_FLUSH, comp);
        if (op == NULL) {
            return UCS_ERR_NO_MEMORY;
        }

        op->flags &= ~UCT_CCBUF_OP_SENDING;
    }

    return UCS_INPROGRESS;
}

static uct_ccbuf_op_t *
uct_ccbuf_flush_create(uct_ccbuf_ep_t *ep, uct_ccbuf_op_type_t type,
                       uct_ccbuf_mark_type_t mark, uct_completion_t *comp)
{
    uct_ccbuf_op_t *op = uct_ccbuf_op_create(ep, type, comp);

    if (op != NULL) {
        op->arg       = mark;
        op->remaining = 0;
    }

    return op;
}

ucs_status_t
uct_ccbuf_flush_mark_first(uct_ccbuf_ep_t *ep, uct_ccbuf_op_type_t type,
                           uct_ccbuf_mark_type_t mark, uct_completion_t *comp)
{
    uct_ccbuf_op_t *op     = uct_ccbuf_flush_create(ep, type, mark, comp);
    uct_ccbuf_peer_t *peer = ep->peer;

    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    op->flags |= UCT_CCBUF_OP_URGENT;
    ucs_list_add_head(&peer->queue, &op->in_queue);
    uct_ccbuf_peer_watch(peer);
    uct_ccbuf_peer_schedule(peer);
    if (uct_ccbuf_peer_is_open(peer)) {
        peer->is_blocked |= !uct_ccbuf_tx_send_queued(peer);
        uct_ccbuf_frame_end_batch(peer);
    }

    return UCS_INPROGRESS;
}

/*
 * After a cancel, the peer's memory may be deregistered. RDMA that was still on
 * its way there would then fail the whole connection, so it is waited for. The
 * mark goes ahead of the queue, which may be waiting for the peer's CPU.
 */
static ucs_status_t
uct_ccbuf_flush_cancel(uct_ccbuf_ep_t *ep, uct_completion_t *comp)
{
    uct_ccbuf_link_t *link = ep->peer->link;

    uct_ccbuf_ep_stop(ep, UCS_ERR_CANCELED, 0);
    if (!(ep->rdma & UCT_CCBUF_RDMA_ANY) || !uct_ccbuf_peer_is_open(ep->peer) ||
        uct_ccbuf_link_ops(link)->is_quiet(link, 0)) {
        return uct_ccbuf_flush_wait_for_ops(ep, comp);
    }

    ep->rdma = 0;
    return uct_ccbuf_flush_mark_first(ep, UCT_CCBUF_OP_FLUSH,
                                      UCT_CCBUF_MARK_QUIET, comp);
}

/* An op whose mark covers all that the endpoint has sent untracked */
static ucs_status_t uct_ccbuf_flush_mark_last(uct_ccbuf_ep_t *ep,
                                              uct_ccbuf_mark_type_t mark,
                                              uct_completion_t *comp)
{
    uct_ccbuf_op_t *op = uct_ccbuf_flush_create(ep, UCT_CCBUF_OP_FLUSH, mark,
                                                comp);

    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ep->gate |= UCT_CCBUF_GATE_CONFIRMED;
    ep->rdma &= (mark == UCT_CCBUF_MARK_PLACED) ? ~UCT_CCBUF_RDMA_WRITE : ~0;
    uct_ccbuf_tx_start(op);
    return UCS_INPROGRESS;
}

/* A NIC acknowledges a write that is still on its way to memory. One through
 * another NIC could pass it there, and under a relaxed key so could any. */
static int uct_ccbuf_flush_needs_read(const uct_ccbuf_ep_t *ep, int is_remote)
{
    return (ep->rdma & UCT_CCBUF_RDMA_WRITE) &&
           uct_ccbuf_peer_is_open(ep->peer) &&
           (is_remote || (ep->peer->link->caps & UCT_CCBUF_CAP_RELAXED));
}

ucs_status_t uct_ccbuf_flush_start(uct_ccbuf_ep_t *ep, unsigned flags,
                                   uct_completion_t *comp)
{
    uct_ccbuf_peer_t *peer = ep->peer;
    int needs_read;

    if (flags & UCT_FLUSH_FLAG_CANCEL) {
        return uct_ccbuf_flush_cancel(ep, comp);
    } else if (uct_ccbuf_ep_has_failed(ep)) {
        return ep->status;
    } else if (ep->gate & UCT_CCBUF_GATE_PENDING) {
        return UCS_ERR_NO_RESOURCE;
    }

    assert((ep->gate & UCT_CCBUF_GATE_CONFIRMED) || (peer->link != NULL));
    if (!(ep->gate & UCT_CCBUF_GATE_CONFIRMED) &&
        ucs_list_is_empty(&peer->queue) &&
        (peer->link->handshake.state == UCT_CCBUF_STATE_UP) &&
        uct_ccbuf_frame_all_arrived(peer)) {
        ep->gate |= UCT_CCBUF_GATE_CONFIRMED;
    }

    /* UCP's fence rests on this flag */
    needs_read = uct_ccbuf_flush_needs_read(ep, flags == UCT_FLUSH_FLAG_REMOTE);
    if ((ep->gate & UCT_CCBUF_GATE_CONFIRMED) && !needs_read) {
        return uct_ccbuf_flush_wait_for_ops(ep, comp);
    }

    return uct_ccbuf_flush_mark_last(ep,
                                     needs_read ? UCT_CCBUF_MARK_PLACED :
                                                  UCT_CCBUF_MARK_ARRIVED,
                                     comp);
}

/*
 * Of what no op tracks, a link keeps frames in order by itself, and its fence
 * holds later work behind an add. But under adaptive routing a write can pass a
 * write, fenced or not, so an inline write is waited for.
 */
void uct_ccbuf_flush_fence(uct_ccbuf_ep_t *ep)
{
    uct_ccbuf_link_t *link = ep->peer->link;
    int needs_mark         = ep->rdma & UCT_CCBUF_RDMA_UNTRACKED;
    int needs_read         = !(ep->gate & UCT_CCBUF_GATE_FAILED) &&
                     uct_ccbuf_flush_needs_read(ep, 0);

    /* RDMA would pass a message in the outbox, or any on a link without order
     */
    needs_mark |= !(ep->gate & UCT_CCBUF_GATE_CONFIRMED) &&
                  (link->caps & UCT_CCBUF_CAP_DIRECT) &&
                  (!(link->caps & UCT_CCBUF_CAP_ORDERED_WRITES) ||
                   !uct_ccbuf_outbox_send(ep->peer));
    ep->rdma &= ~UCT_CCBUF_RDMA_UNTRACKED;
    if ((needs_read ||
         (needs_mark && !(ep->gate & UCT_CCBUF_GATE_CONFIRMED))) &&
        (uct_ccbuf_flush_mark_last(ep,
                                   needs_read ? UCT_CCBUF_MARK_PLACED :
                                                UCT_CCBUF_MARK_ARRIVED,
                                   NULL) != UCS_INPROGRESS)) {
        uct_ccbuf_ep_fail(ep, UCS_ERR_NO_MEMORY,
                          "there is no memory for a fence");
        return;
    }

    if (!ucs_list_is_empty(&ep->ops)) {
        ep->gate |= UCT_CCBUF_GATE_FENCE;
    }

    if (!(ep->gate & UCT_CCBUF_GATE_CONFIRMED) &&
        (link->caps & UCT_CCBUF_CAP_FETCH_ADD)) {
        uct_ccbuf_link_ops(link)->fence(link);
    }
}

int uct_ccbuf_flush_follow_marks(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_op_t *op;

    while (!ucs_list_is_empty(&peer->marks)) {
        op = ucs_list_head(&peer->marks, uct_ccbuf_op_t, in_queue);
        if (!uct_ccbuf_link_ops(peer->link)->has_passed(peer->link, op->mark)) {
            return 0;
        }

        ++peer->tx.finished;
        uct_ccbuf_op_sent(peer->iface, op);
    }

    return 1;
}

void uct_ccbuf_flush_confirm_all(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_ep_t *ep;

    ucs_list_for_each(ep, &peer->eps, in_peer) {
        ep->gate |= UCT_CCBUF_GATE_CONFIRMED;
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "tx.h"
#include "gpu_run.h"
#include "lease_client.h"
#include "target.h"
#include "tx_bulk.h"

/* After a lease is refused, at most this many GET frames are outstanding. The
 * rest of the data waits, in case a lease is granted meanwhile. */
#define UCT_CCBUF_TX_FALLBACK_GETS 2

/* A function below that sends a fragment returns whether it went out. If not,
 * the op has not advanced, and the call can be repeated. */


/* Send the next bytes of a put or a message inside a frame */
static int uct_ccbuf_tx_frame_out(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    uct_ccbuf_frame_type_t type = UCT_CCBUF_FRAME_PUT;
    uct_ccbuf_seg_t local;

    if (op->type == UCT_CCBUF_OP_AM) {
        type = ((op->seg->length == op->length) &&
                (op->length <=
                 uct_ccbuf_frame_max_payload(peer, UCT_CCBUF_FRAME_AM))) ?
                       UCT_CCBUF_FRAME_AM :
                       UCT_CCBUF_FRAME_AM_PART;
    }

    local = uct_ccbuf_op_next(op, uct_ccbuf_frame_max_payload(peer, type));
    if ((peer->gate & UCT_CCBUF_GATE_CHUNKS) ||
        ((type == UCT_CCBUF_FRAME_PUT) &&
         (uct_ccbuf_request_create(peer, op, UCT_CCBUF_FRAG_ACK, type,
                                   local.length) == NULL))) {
        return 0;
    }

    if (local.length < op->length) {
        uct_ccbuf_frame_begin_batch(peer);
    }

    if (!uct_ccbuf_frame_send(peer, type, op->arg, &op->place, local.address,
                              local.length)) {
        return 0;
    }

    peer->iface->counters.in_frames += local.length;
    uct_ccbuf_op_advance(op, local.length);
    return 1;
}

/* Ask for the next bytes of a get, which come inside REPLY frames */
static int uct_ccbuf_tx_frame_in(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    uct_ccbuf_frame_request_t request = {.place = op->place};
    uct_ccbuf_frame_type_t type       = (op->arg & UCT_CCBUF_CHUNK_GPU) ?
                                                UCT_CCBUF_FRAME_GPU_GET :
                                                UCT_CCBUF_FRAME_GET;
    uct_ccbuf_frag_t *frag;

    frag = uct_ccbuf_request_create(peer, op, UCT_CCBUF_FRAG_GET, type, 0);
    if (frag == NULL) {
        return 0;
    }

    frag->local        = uct_ccbuf_op_next(op,
                                    uct_ccbuf_op_uses_gpu(op) ?
                                                   UCT_CCBUF_MAX_GPU_RUN :
                                                   uct_ccbuf_peer_chunk_size(peer));
    request.get.length = frag->local.length;
    uct_ccbuf_frame_send(peer, type, 0, &request, NULL, 0);
    uct_ccbuf_request_add_get(peer, op->place.address, frag->local.length);
    peer->iface->counters.in_frames += frag->local.length;
    uct_ccbuf_op_advance(op, frag->local.length);
    return 1;
}

/* Send the next fragment of a message, a put or a get, by its route */
static int uct_ccbuf_tx_route(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    uct_ccbuf_frame_type_t frame = (op->type == UCT_CCBUF_OP_AM) ?
                                           UCT_CCBUF_FRAME_AM :
                                           UCT_CCBUF_FRAME_PUT;
    uct_ccbuf_bulk_result_t result;

    if (op->flags & UCT_CCBUF_OP_DIRECT) {
        return uct_ccbuf_tx_bulk_direct(peer, op);
    }

    if ((peer->link->caps & uct_ccbuf_op_rdma_cap(op)) &&
        (op->seg->length > uct_ccbuf_frame_max_payload(peer, frame)) &&
        !(op->flags & UCT_CCBUF_OP_IN_RUN)) {
        result = uct_ccbuf_tx_bulk_leased(peer, op);
        if (result != UCT_CCBUF_BULK_NO_LEASE) {
            return result == UCT_CCBUF_BULK_SENT;
        }

        if ((op->type == UCT_CCBUF_OP_GET) &&
            (peer->tx.gets >= UCT_CCBUF_TX_FALLBACK_GETS)) {
            return 0;
        }
    }

    if (op->type == UCT_CCBUF_OP_GET) {
        return uct_ccbuf_tx_frame_in(peer, op);
    }

    return uct_ccbuf_op_uses_gpu(op) ? uct_ccbuf_gpu_run_send_put(peer, op) :
                                       uct_ccbuf_tx_frame_out(peer, op);
}

static int uct_ccbuf_tx_cpu_atomic(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    uct_ccbuf_frame_request_t request = {.place  = op->place,
                                         .atomic = op->atomic};
    uct_ccbuf_frag_t *frag;

    frag = uct_ccbuf_request_create(peer, op,
                                    (op->result != NULL) ?
                                            UCT_CCBUF_FRAG_RESULT :
                                            UCT_CCBUF_FRAG_ACK,
                                    UCT_CCBUF_FRAME_ATOMIC, 0);
    if (frag == NULL) {
        return 0;
    }

    frag->local = uct_ccbuf_seg_private(op->result, op->length);
    return uct_ccbuf_frame_send(peer, UCT_CCBUF_FRAME_ATOMIC, op->arg, &request,
                                NULL, 0);
}

/* What the op makes of the 64 bits around its word, if they are as it guesses
 */
static uint64_t uct_ccbuf_tx_swap_value(uct_ccbuf_op_t *op)
{
    uint64_t value                   = op->old;
    uct_ccbuf_target_access_t access = {
            UCS_PTR_BYTE_OFFSET(&value, op->place.address % sizeof(value)),
            &op->atomic, op->arg};

    uct_ccbuf_target_atomic(&access);
    return value;
}

/*
 * The NIC has only add and compare-swap, of 64 bits. The rest is a loop over
 * the latter, which stays at the head of the queue until one of its rounds
 * succeeds.
 */
static int uct_ccbuf_tx_nic_atomic(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    unsigned kind = op->arg & (UCT_CCBUF_ATOMIC_OPCODE | UCT_CCBUF_ATOMIC_WIDE);
    int is_add    = kind == (UCT_ATOMIC_OP_ADD | UCT_CCBUF_ATOMIC_WIDE);
    int is_loop   = !is_add &&
                  (kind != (UCT_ATOMIC_OP_CSWAP | UCT_CCBUF_ATOMIC_WIDE));
    uct_ccbuf_seg_t local = uct_ccbuf_seg_private(
            (op->result != NULL) ? op->result : &op->old, sizeof(uint64_t));
    uct_ccbuf_wr_t wr = {.opcode         = is_add ? UCT_CCBUF_WR_FETCH_ADD :
                                                    UCT_CCBUF_WR_COMPARE_SWAP,
                         .remote_address = op->place.address &
                                           ~(sizeof(uint64_t) - 1),
                         .rkey    = op->rkey,
                         .compare = is_loop ? op->old : op->atomic.compare,
                         .operand = is_loop ? uct_ccbuf_tx_swap_value(op) :
                                              op->atomic.operand};

    if ((op->flags & UCT_CCBUF_OP_FIRST_BUSY) ||
        !uct_ccbuf_tx_bulk_can_post(peer, &local)) {
        return 0;
    }

    uct_ccbuf_tx_post_atomic(UCT_CCBUF_KIND_ANY, peer->iface, peer, peer->link,
                             op,
                             is_loop ? UCT_CCBUF_FRAG_SWAP_ROUND :
                                       UCT_CCBUF_FRAG_ATOMIC,
                             local.address, &wr);
    return !is_loop;
}

/* A flush or a check goes on to the peer's marks, where it waits until the link
 * has passed it. A cancel goes first, since the others may wait for the peer's
 * CPU. */
static int uct_ccbuf_tx_mark(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    const uct_ccbuf_link_ops_t *ops = uct_ccbuf_link_ops(peer->link);
    int is_cancel                   = op->arg == UCT_CCBUF_MARK_QUIET;

    if (!((op->flags & UCT_CCBUF_OP_URGENT) || uct_ccbuf_outbox_send(peer)) ||
        !ops->mark(peer->link, op->arg, &op->mark)) {
        return 0;
    }

    uct_ccbuf_unlist(&op->in_queue);
    ucs_list_insert_after(is_cancel ? &peer->marks : peer->marks.prev,
                          &op->in_queue);
    uct_ccbuf_peer_watch(peer);
    peer->is_blocked = 1;
    if (ops->has_passed(peer->link, op->mark)) {
        uct_ccbuf_peer_schedule(peer);
    }

    return 1;
}

static int uct_ccbuf_tx_send(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    int is_sent;

    if (op->type >= UCT_CCBUF_OP_FLUSH) {
        return uct_ccbuf_tx_mark(peer, op);
    } else if (op->type == UCT_CCBUF_OP_ATOMIC) {
        is_sent = (op->flags & UCT_CCBUF_OP_DIRECT) ?
                          uct_ccbuf_tx_nic_atomic(peer, op) :
                          uct_ccbuf_tx_cpu_atomic(peer, op);
    } else {
        /* An empty active message still takes a frame */
        do {
            is_sent = uct_ccbuf_tx_route(peer, op);
        } while (is_sent && (op->remaining > 0));
    }

    if (is_sent) {
        uct_ccbuf_op_sent(peer->iface, op);
    }

    return is_sent;
}

int uct_ccbuf_tx_start(uct_ccbuf_op_t *op)
{
    uct_ccbuf_peer_t *peer = op->ep->peer;
    int is_sent            = ucs_list_is_empty(&peer->queue) &&
                  uct_ccbuf_tx_send(peer, op);

    if (!is_sent) {
        ucs_list_add_tail(&peer->queue, &op->in_queue);
        uct_ccbuf_peer_watch(peer);
        peer->gate |= UCT_CCBUF_GATE_QUEUE;
        peer->is_blocked = 1;
        uct_ccbuf_lease_client_send(peer);
    }

    uct_ccbuf_frame_end_batch(peer);
    return is_sent;
}

int uct_ccbuf_tx_send_queued(uct_ccbuf_peer_t *peer)
{
    int is_done = uct_ccbuf_tx_bulk_resume(peer);
    uct_ccbuf_op_t *op;
    size_t remaining;

    while (!ucs_list_is_empty(&peer->queue)) {
        op        = ucs_list_head(&peer->queue, uct_ccbuf_op_t, in_queue);
        remaining = op->remaining;

        /* Earlier gets have the first claim on our staging */
        if ((uct_ccbuf_lease_client_filled(peer) != NULL) &&
            !(op->flags & UCT_CCBUF_OP_URGENT)) {
            return 0;
        }

        if (!uct_ccbuf_tx_send(peer, op)) {
            peer->has_replied &= op->remaining == remaining;
            return 0;
        }

        peer->has_replied = 0;
    }

    return is_done && !(peer->gate & UCT_CCBUF_GATE_CHUNKS);
}

int uct_ccbuf_tx_has_fragments(const uct_ccbuf_peer_t *peer)
{
    return !ucs_list_is_empty(&peer->posted) ||
           !ucs_list_is_empty(&peer->requests) ||
           (peer->gate & UCT_CCBUF_GATE_CHUNKS) ||
           (uct_ccbuf_lease_client_filled(peer) != NULL);
}

int uct_ccbuf_tx_has_work(const uct_ccbuf_peer_t *peer)
{
    return !ucs_list_is_empty(&peer->queue) ||
           !ucs_list_is_empty(&peer->marks) ||
           uct_ccbuf_outbox_has_frames(peer) ||
           uct_ccbuf_tx_has_fragments(peer);
}

ucs_status_t uct_ccbuf_tx_start_copy(uct_ccbuf_op_t *op)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_ep_iface(op->ep);
    size_t offset;

    if (uct_ccbuf_tx_start(op)) {
        return UCS_OK;
    }

    op->flags |= UCT_CCBUF_OP_BUFFER | UCT_CCBUF_OP_PROMISED;
    op->buffer     = iface->scratch;
    iface->scratch = NULL;

    /* Packed data is there already */
    if ((size_t)UCS_PTR_BYTE_DIFF(op->buffer, op->seg->address) >=
        iface->params.max_bcopy) {
        for (offset = 0; offset < op->remaining;
             offset += (op->seg++)->length) {
            memcpy(UCS_PTR_BYTE_OFFSET(op->buffer, offset), op->seg->address,
                   op->seg->length);
        }

        op->seg  = op->segs;
        *op->seg = uct_ccbuf_seg_private(op->buffer, op->remaining);
    }

    return UCS_OK;
}

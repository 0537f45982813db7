/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "tx.h"
#include "lease_client.h"

#include <uct/ib/ccbuf/crypto/channel.h>
#include <ucs/sys/math.h>

/* Large fragments cost less per byte. But an op is cut into this many, so that
 * the copy of one overlaps the transfer of another. */
#define UCT_CCBUF_TX_STAGES     4
#define UCT_CCBUF_TX_LEAST_FRAG (64 * UCS_KBYTE)

/* After a lease is refused, at most this many GET frames are outstanding. The
 * rest of the data waits, in case a lease is granted meanwhile. */
#define UCT_CCBUF_TX_FALLBACK_GETS 2

/* A function below that sends a fragment returns whether it went out. If not,
 * the op has not advanced, and the call can be repeated. */


static size_t uct_ccbuf_tx_chunk_size(const uct_ccbuf_peer_t *peer)
{
    return ucs_min(peer->limits.chunk_size,
                   peer->iface->super.params.limits.chunk_size);
}

static size_t
uct_ccbuf_tx_frag_size(const uct_ccbuf_op_t *op, size_t chunk_size)
{
    size_t part = (op->length / UCT_CCBUF_TX_STAGES) &
                  ~(UCT_CCBUF_MIN_CHUNK - 1ul);

    return ucs_min(chunk_size, ucs_max(part, UCT_CCBUF_TX_LEAST_FRAG));
}

/* The op's next bytes, up to max */
static uct_ccbuf_seg_t uct_ccbuf_tx_next(const uct_ccbuf_op_t *op, size_t max)
{
    uct_ccbuf_seg_t local = *op->seg;

    local.length = ucs_min(local.length, max);
    return local;
}

static void uct_ccbuf_tx_advance(uct_ccbuf_op_t *op, size_t length)
{
    assert((length <= op->seg->length) && (length <= op->remaining));
    op->place.address += length;
    op->remaining -= length;
    uct_ccbuf_seg_advance(op->seg, length);
    op->seg += op->seg->length == 0;
}

/* Whether the op needs staging while transfers to other peers hold all of it.
 * The op must not wait then: a transfer to a dead peer keeps its chunk until
 * the link times out. */
static int
uct_ccbuf_tx_lacks_chunk(const uct_ccbuf_peer_t *peer, const uct_ccbuf_op_t *op)
{
    const uct_ccbuf_link_iface_t *iface = &peer->iface->super;

    return !uct_ccbuf_seg_nic_reaches(op->seg) && (peer->tx.staged == 0) &&
           (iface->pools[UCT_CCBUF_POOL_CHUNKS].free == NULL) &&
           !uct_ccbuf_link_iface_can_grow(iface, UCT_CCBUF_POOL_CHUNKS);
}

/* Whether RDMA can move this memory now. One peer may not take all of our
 * chunks. */
static int
uct_ccbuf_tx_can_post(uct_ccbuf_peer_t *peer, const uct_ccbuf_seg_t *local)
{
    return uct_ccbuf_link_call_rdma(UCT_CCBUF_KIND_ANY, &peer->iface->super,
                                    can_post, peer->link) &&
           (uct_ccbuf_seg_nic_reaches(local) ||
            (((uct_ccbuf_link_pool_for(local->length) !=
               UCT_CCBUF_POOL_CHUNKS) ||
              (peer->tx.staged < peer->iface->super.params.limits.leases)) &&
             uct_ccbuf_link_has_buffer(peer->link, local->length)));
}

/* Post a fragment's read or write, through staging unless the NIC reaches its
 * memory */
static void uct_ccbuf_tx_post(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag,
                              uint64_t remote_address, uint32_t rkey,
                              void *seal)
{
    uct_ccbuf_link_iface_t *iface = &peer->iface->super;
    int is_write                  = frag->type == UCT_CCBUF_FRAG_WRITE;
    uct_ccbuf_copy_job_t job      = {.user   = frag->local.address,
                                     .length = frag->local.length};
    uct_ccbuf_wr_t wr             = {.opcode = is_write ? UCT_CCBUF_WR_WRITE :
                                                          UCT_CCBUF_WR_READ,
                                     .flags = (peer->batched != 0) ? UCT_CCBUF_WR_BATCH : 0,
                                     .data  = (void *)frag->local.nic_address,
                                     .length         = frag->local.length,
                                     .lkey           = frag->local.lkey,
                                     .remote_address = remote_address,
                                     .rkey           = rkey,
                                     .context        = frag};

    assert(!uct_ccbuf_seg_nic_reaches(&frag->local) ||
           (peer->link->keys == NULL));
    if (!uct_ccbuf_seg_nic_reaches(&frag->local)) {
        frag->staging = uct_ccbuf_link_take_buffer(iface, wr.length);
        peer->tx.staged += frag->staging->pool ==
                           &iface->pools[UCT_CCBUF_POOL_CHUNKS];
        wr.data = (void *)frag->staging->nic_address;
        wr.lkey = frag->staging->lkey;
        if (is_write) {
            job.staging = frag->staging->address;
            uct_ccbuf_channel_seal_chunk(peer->link->keys, &job, seal);
            uct_ccbuf_copy_job_run(&job, iface->bounce);
        }
    }

    uct_ccbuf_link_call_rdma(UCT_CCBUF_KIND_ANY, iface, post, peer->link, &wr);
}

/* Send the next fragment by RDMA, straight to or from shared remote memory */
static int uct_ccbuf_tx_direct(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    const uct_ccbuf_link_iface_t *iface = &peer->iface->super;
    int nic_reaches                     = uct_ccbuf_seg_nic_reaches(op->seg);
    uct_ccbuf_seg_t local               = uct_ccbuf_tx_next(
            op,
            nic_reaches ?
                                  iface->port.max_message :
                          uct_ccbuf_tx_lacks_chunk(peer, op) ?
                                  UCT_CCBUF_MAX_FRAME :
                                  uct_ccbuf_tx_frag_size(op,
                                                         iface->params.limits.chunk_size));
    uct_ccbuf_frag_t *frag;

    frag = uct_ccbuf_tx_can_post(peer, &local) ?
                   uct_ccbuf_frag_create(peer, op,
                                         (op->type == UCT_CCBUF_OP_PUT) ?
                                                 UCT_CCBUF_FRAG_WRITE :
                                                 UCT_CCBUF_FRAG_READ,
                                         &peer->posted) :
                   NULL;
    if (frag == NULL) {
        return 0;
    }

    peer->iface->counters.by_rdma[nic_reaches][1] += local.length;
    frag->local = local;
    uct_ccbuf_tx_post(peer, frag, op->place.address, op->rkey, NULL);
    uct_ccbuf_tx_advance(op, local.length);
    return 1;
}

/* Whether this write must wait for earlier gets. The target reads the memory of
 * a GET frame only when it has room to reply, and would see the write. */
static int uct_ccbuf_tx_may_overtake(const uct_ccbuf_peer_t *peer,
                                     const uct_ccbuf_op_t *op)
{
    return (peer->tx.gets > 0) &&
           ((op->type == UCT_CCBUF_OP_PUT) ||
            (op->type == UCT_CCBUF_OP_ATOMIC)) &&
           (op->place.address < peer->tx.gets_end) &&
           ((op->place.address + op->remaining) > peer->tx.gets_start);
}

/* Create the fragment that waits for a request's reply, or return NULL if the
 * request cannot go out now. posts is the number of RDMA writes that go before
 * its frame, and need room too. */
static uct_ccbuf_frag_t *
uct_ccbuf_tx_request(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op,
                     uct_ccbuf_frag_type_t type, uct_ccbuf_frame_type_t frame,
                     size_t payload, int posts)
{
    uct_ccbuf_frag_t *frag;

    if (((peer->tx.requests - peer->tx.answered) >= peer->limits.requests) ||
        uct_ccbuf_tx_may_overtake(peer, op) ||
        !uct_ccbuf_link_call(UCT_CCBUF_KIND_ANY, &peer->iface->super, has_room,
                             peer->link, uct_ccbuf_frame_length(frame, payload),
                             posts)) {
        return NULL;
    }

    frag = uct_ccbuf_frag_create(peer, op, type, &peer->requests);
    peer->tx.requests += frag != NULL;
    uct_ccbuf_peer_watch(peer);
    return frag;
}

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

    local = uct_ccbuf_tx_next(op, uct_ccbuf_frame_max_payload(peer, type));
    if ((type == UCT_CCBUF_FRAME_PUT) &&
        (uct_ccbuf_tx_request(peer, op, UCT_CCBUF_FRAG_ACK, type, local.length,
                              0) == NULL)) {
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
    uct_ccbuf_tx_advance(op, local.length);
    return 1;
}

/* Ask for the next bytes of a get, which come inside REPLY frames */
static int uct_ccbuf_tx_frame_in(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    uct_ccbuf_frame_request_t request = {.place = op->place};
    uint64_t start                    = op->place.address;
    uct_ccbuf_frag_t *frag;

    frag = uct_ccbuf_tx_request(peer, op, UCT_CCBUF_FRAG_GET,
                                UCT_CCBUF_FRAME_GET, 0, 0);
    if (frag == NULL) {
        return 0;
    }

    frag->local        = uct_ccbuf_tx_next(op, uct_ccbuf_tx_chunk_size(peer));
    request.get.length = frag->local.length;
    uct_ccbuf_frame_send(peer, UCT_CCBUF_FRAME_GET, 0, &request, NULL, 0);
    peer->iface->counters.in_frames += frag->local.length;
    uct_ccbuf_tx_advance(op, frag->local.length);

    if (peer->tx.gets++ == 0) {
        peer->tx.gets_start = start;
        peer->tx.gets_end   = start;
    }

    peer->tx.gets_start = ucs_min(peer->tx.gets_start, start);
    peer->tx.gets_end = ucs_max(peer->tx.gets_end, start + frag->local.length);
    return 1;
}

/* Send, or ask for, the op's next bytes through a leased chunk */
static int
uct_ccbuf_tx_chunk(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op, size_t frag_size)
{
    static const uct_ccbuf_frame_type_t types[] = {
            [UCT_CCBUF_OP_AM]  = UCT_CCBUF_FRAME_AM_CHUNK,
            [UCT_CCBUF_OP_PUT] = UCT_CCBUF_FRAME_PUT_CHUNK,
            [UCT_CCBUF_OP_GET] = UCT_CCBUF_FRAME_GET_CHUNK};
    uct_ccbuf_seg_t local             = uct_ccbuf_tx_next(op, frag_size);
    uct_ccbuf_frame_request_t request = {.place = op->place,
                                         .chunk = {.length = local.length}};
    int is_write                      = op->type != UCT_CCBUF_OP_GET;
    const uct_ccbuf_frame_grant_t *chunk;
    uct_ccbuf_frag_t *frag;

    frag = (!is_write || uct_ccbuf_tx_can_post(peer, &local)) ?
                   uct_ccbuf_tx_request(peer, op,
                                        is_write ? UCT_CCBUF_FRAG_ACK :
                                                   UCT_CCBUF_FRAG_GET_CHUNK,
                                        types[op->type], 0, is_write) :
                   NULL;
    if (frag == NULL) {
        return 0;
    }

    frag->local         = local;
    frag->lease         = uct_ccbuf_lease_client_take(peer);
    request.chunk.lease = (uint8_t)frag->lease;
    chunk               = &peer->leases->chunks[frag->lease];
    peer->iface->counters.by_rdma[uct_ccbuf_seg_nic_reaches(&local)][0] +=
            local.length;
    uct_ccbuf_frame_begin_batch(peer);

    /* The frame's arrival tells the peer that the write before it has landed */
    if (is_write) {
        frag = uct_ccbuf_frag_create(peer, op, UCT_CCBUF_FRAG_WRITE,
                                     &peer->posted);
        if (frag == NULL) {
            return 0;
        }

        frag->local = local;
        uct_ccbuf_tx_post(peer, frag, chunk->address, chunk->rkey,
                          request.chunk.seal);
    }

    uct_ccbuf_frame_send(peer, types[op->type], op->arg, &request, NULL, 0);

    /* The NIC moves this chunk while we copy the next */
    if (is_write) {
        uct_ccbuf_frame_end_batch(peer);
    }

    uct_ccbuf_tx_advance(op, local.length);
    return 1;
}

/* Send the next fragment of a message, a put or a get, by its route */
static int uct_ccbuf_tx_route(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    uct_ccbuf_frame_type_t frame = (op->type == UCT_CCBUF_OP_AM) ?
                                           UCT_CCBUF_FRAME_AM :
                                           UCT_CCBUF_FRAME_PUT;
    uct_ccbuf_lease_state_t lease;
    size_t size;

    if (op->flags & UCT_CCBUF_OP_DIRECT) {
        return uct_ccbuf_tx_direct(peer, op);
    }

    if (ucs_test_all_flags(peer->link->caps, UCT_CCBUF_TX_LEASE_CAPS) &&
        (op->seg->length > uct_ccbuf_frame_max_payload(peer, frame))) {
        size  = uct_ccbuf_tx_frag_size(op, uct_ccbuf_tx_chunk_size(peer));
        lease = uct_ccbuf_tx_lacks_chunk(peer, op) ?
                        UCT_CCBUF_LEASE_REFUSED :
                        uct_ccbuf_lease_client_want(
                                peer, ucs_div_round_up(op->remaining, size));
        if (lease != UCT_CCBUF_LEASE_REFUSED) {
            return (lease == UCT_CCBUF_LEASE_READY) &&
                   uct_ccbuf_tx_chunk(peer, op, size);
        }

        if ((op->type == UCT_CCBUF_OP_GET) &&
            (peer->tx.gets >= UCT_CCBUF_TX_FALLBACK_GETS)) {
            return 0;
        }
    }

    return (op->type == UCT_CCBUF_OP_GET) ? uct_ccbuf_tx_frame_in(peer, op) :
                                            uct_ccbuf_tx_frame_out(peer, op);
}

static int uct_ccbuf_tx_cpu_atomic(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    uct_ccbuf_frame_request_t request = {.place  = op->place,
                                         .atomic = op->atomic};
    uct_ccbuf_frag_t *frag;

    frag = uct_ccbuf_tx_request(peer, op,
                                (op->result != NULL) ? UCT_CCBUF_FRAG_RESULT :
                                                       UCT_CCBUF_FRAG_ACK,
                                UCT_CCBUF_FRAME_ATOMIC, 0, 0);
    if (frag == NULL) {
        return 0;
    }

    frag->local = uct_ccbuf_seg_private(op->result, op->length);
    return uct_ccbuf_frame_send(peer, UCT_CCBUF_FRAME_ATOMIC, op->arg, &request,
                                NULL, 0);
}

/*
 * The NIC has only add and compare-swap. The rest is a loop over the latter,
 * which stays at the head of the queue until one of its rounds succeeds.
 */
static int uct_ccbuf_tx_nic_atomic(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    uint64_t operand = op->atomic.operand;
    unsigned opcode  = op->arg & UCT_CCBUF_ATOMIC_OPCODE;
    int is_loop      = (opcode != UCT_ATOMIC_OP_ADD) &&
                  (opcode != UCT_ATOMIC_OP_CSWAP);
    uct_ccbuf_seg_t local = uct_ccbuf_seg_private(
            (op->result != NULL) ? op->result : &op->old, op->length);
    uct_ccbuf_wr_t wr = {
            .opcode = (opcode == UCT_ATOMIC_OP_ADD) ? UCT_CCBUF_WR_FETCH_ADD :
                                                      UCT_CCBUF_WR_COMPARE_SWAP,
            .remote_address = op->place.address,
            .rkey           = op->rkey,
            .compare        = is_loop ? op->old : op->atomic.compare,
            .operand = (opcode == UCT_ATOMIC_OP_AND) ? (op->old & operand) :
                       (opcode == UCT_ATOMIC_OP_OR)  ? (op->old | operand) :
                       (opcode == UCT_ATOMIC_OP_XOR) ? (op->old ^ operand) :
                                                       operand};

    if ((op->flags & UCT_CCBUF_OP_FIRST_BUSY) ||
        !uct_ccbuf_tx_can_post(peer, &local)) {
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
 * has passed it */
static int uct_ccbuf_tx_mark(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    const uct_ccbuf_link_ops_t *ops = uct_ccbuf_link_ops(peer->link);

    if (!ops->mark(peer->link, op->arg, &op->mark)) {
        return 0;
    }

    uct_ccbuf_unlist(&op->in_queue);
    ucs_list_add_tail(&peer->marks, &op->in_queue);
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

/* Read a leased chunk that the target has filled for a get. Our staging is
 * taken only now, so that it is never held while we wait for the target. */
static int
uct_ccbuf_tx_read_chunk(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag)
{
    const uct_ccbuf_frame_grant_t *chunk = &peer->leases->chunks[frag->lease];

    if (frag->op == NULL) {
        uct_ccbuf_lease_client_put(peer, frag->lease);
        uct_ccbuf_frag_free(peer, frag, frag->is_first);
        return 1;
    }

    if (!uct_ccbuf_tx_can_post(peer, &frag->local)) {
        return 0;
    }

    frag->type = UCT_CCBUF_FRAG_READ;
    ucs_list_del(&frag->in_peer);
    ucs_list_add_tail(&peer->posted, &frag->in_peer);
    uct_ccbuf_frame_begin_batch(peer);
    uct_ccbuf_tx_post(peer, frag, chunk->address, chunk->rkey, NULL);
    return 1;
}

int uct_ccbuf_tx_send_queued(uct_ccbuf_peer_t *peer)
{
    ucs_list_link_t *filled;
    uct_ccbuf_op_t *op;
    size_t remaining;

    while ((filled = uct_ccbuf_lease_client_filled(peer)) != NULL) {
        if (!uct_ccbuf_tx_read_chunk(peer,
                                     ucs_list_head(filled, uct_ccbuf_frag_t,
                                                   in_peer))) {
            return 0;
        }
    }

    while (!ucs_list_is_empty(&peer->queue)) {
        op        = ucs_list_head(&peer->queue, uct_ccbuf_op_t, in_queue);
        remaining = op->remaining;
        if (!uct_ccbuf_tx_send(peer, op)) {
            peer->has_replied &= op->remaining == remaining;
            return 0;
        }

        peer->has_replied = 0;
    }

    return 1;
}

int uct_ccbuf_tx_has_work(const uct_ccbuf_peer_t *peer)
{
    return !ucs_list_is_empty(&peer->queue) ||
           !ucs_list_is_empty(&peer->marks) ||
           !ucs_list_is_empty(&peer->posted) ||
           !ucs_list_is_empty(&peer->requests) ||
           (uct_ccbuf_lease_client_filled(peer) != NULL);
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

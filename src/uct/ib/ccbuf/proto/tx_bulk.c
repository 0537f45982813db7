/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "tx_bulk.h"
#include "chunk.h"
#include "lease_client.h"
#include "request.h"

#include <uct/ib/ccbuf/crypto/channel.h>

/* Large fragments cost less per byte. But an op is cut into this many, so that
 * the copy of one overlaps the transfer of another. Not so with a GPU, whose
 * every copy takes long to start. */
#define UCT_CCBUF_TX_STAGES     4
#define UCT_CCBUF_TX_LEAST_FRAG (64 * UCS_KBYTE)


static size_t
uct_ccbuf_tx_bulk_frag_size(const uct_ccbuf_op_t *op, size_t chunk_size)
{
    size_t part = (op->length / UCT_CCBUF_TX_STAGES) &
                  ~(UCT_CCBUF_MIN_CHUNK - 1ul);

    return uct_ccbuf_op_uses_gpu(op) ?
                   chunk_size :
                   ucs_min(chunk_size, ucs_max(part, UCT_CCBUF_TX_LEAST_FRAG));
}

/* Whether the op needs staging while transfers to other peers hold all of it.
 * The op must not wait then: a transfer to a dead peer keeps its chunk until
 * the link times out. */
static int uct_ccbuf_tx_bulk_lacks_chunk(const uct_ccbuf_peer_t *peer,
                                         const uct_ccbuf_op_t *op)
{
    const uct_ccbuf_link_iface_t *iface = &peer->iface->super;

    return !uct_ccbuf_seg_nic_reaches(op->seg) && (peer->tx.staged == 0) &&
           (iface->pools[UCT_CCBUF_POOL_CHUNKS].free == NULL) &&
           !uct_ccbuf_link_iface_can_grow(iface, UCT_CCBUF_POOL_CHUNKS);
}

static int uct_ccbuf_tx_bulk_has_room(uct_ccbuf_peer_t *peer)
{
    return uct_ccbuf_link_call_rdma(UCT_CCBUF_KIND_ANY, &peer->iface->super,
                                    can_post, peer->link);
}

/* One peer may not take all of our chunks */
int uct_ccbuf_tx_bulk_can_post(uct_ccbuf_peer_t *peer,
                               const uct_ccbuf_seg_t *local)
{
    return uct_ccbuf_tx_bulk_has_room(peer) &&
           (uct_ccbuf_seg_nic_reaches(local) ||
            (((uct_ccbuf_link_pool_for(local->length) !=
               UCT_CCBUF_POOL_CHUNKS) ||
              (peer->tx.staged < peer->iface->super.params.limits.leases)) &&
             uct_ccbuf_link_has_buffer(peer->link, local->length)));
}

/* Give the fragment staging, unless the NIC reaches its memory */
static void
uct_ccbuf_tx_bulk_take_staging(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag)
{
    uct_ccbuf_link_iface_t *iface = &peer->iface->super;

    if (uct_ccbuf_seg_nic_reaches(&frag->local)) {
        assert(peer->link->keys == NULL);
    } else {
        frag->staging = uct_ccbuf_link_take_buffer(iface, frag->local.length);
        peer->tx.staged += frag->staging->pool ==
                           &iface->pools[UCT_CCBUF_POOL_CHUNKS];
    }
}

/* Post a fragment's read or write */
static void uct_ccbuf_tx_bulk_post(uct_ccbuf_peer_t *peer,
                                   uct_ccbuf_frag_t *frag,
                                   uint64_t remote_address, uint32_t rkey)
{
    const uct_ccbuf_buffer_t *staging = frag->staging;
    uct_ccbuf_wr_t wr = {.opcode = (frag->type == UCT_CCBUF_FRAG_WRITE) ?
                                           UCT_CCBUF_WR_WRITE :
                                           UCT_CCBUF_WR_READ,
                         .flags = (peer->batched != 0) ? UCT_CCBUF_WR_BATCH : 0,
                         .data  = (void *)((staging != NULL) ?
                                                   staging->nic_address :
                                                   frag->local.nic_address),
                         .length         = frag->local.length,
                         .lkey           = (staging != NULL) ? staging->lkey :
                                                               frag->local.lkey,
                         .remote_address = remote_address,
                         .rkey           = rkey,
                         .context        = frag};

    uct_ccbuf_link_call_rdma(UCT_CCBUF_KIND_ANY, &peer->iface->super, post,
                             peer->link, &wr);
}

/* A write is posted at once, since a flush or a cancel goes by what the NIC has
 */
int uct_ccbuf_tx_bulk_direct(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    const uct_ccbuf_link_iface_t *iface = &peer->iface->super;
    int nic_reaches                     = uct_ccbuf_seg_nic_reaches(op->seg);
    int is_put                          = op->type == UCT_CCBUF_OP_PUT;
    uct_ccbuf_frag_t *frag;
    uct_ccbuf_seg_t local;
    size_t most;

    if (nic_reaches) {
        most = iface->port.max_rdma;
    } else if (uct_ccbuf_tx_bulk_lacks_chunk(peer, op)) {
        most = UCT_CCBUF_MAX_FRAME;
    } else {
        most = uct_ccbuf_tx_bulk_frag_size(op, iface->params.limits.chunk_size);
    }

    local = uct_ccbuf_op_next(op, most);
    frag  = uct_ccbuf_tx_bulk_can_post(peer, &local) ?
                    uct_ccbuf_frag_create(peer, op,
                                         is_put ? UCT_CCBUF_FRAG_WRITE :
                                                   UCT_CCBUF_FRAG_READ,
                                          &peer->posted) :
                    NULL;
    if (frag == NULL) {
        return 0;
    }

    peer->iface->counters.by_rdma[nic_reaches][1] += local.length;
    frag->local = local;
    uct_ccbuf_tx_bulk_take_staging(peer, frag);
    if (is_put && uct_ccbuf_seg_is_on_gpu(&local)) {
        if (!uct_ccbuf_chunk_copy_gpu(
                    peer, (uct_ccbuf_gpu_copy_t){.address = local.address,
                                                 .host = frag->staging->address,
                                                 .length = local.length})) {
            return 0;
        }
    } else if (is_put && !nic_reaches) {
        ucs_copy(frag->staging->address, local.address, local.length);
    }

    uct_ccbuf_tx_bulk_post(peer, frag, op->place.address, op->rkey);
    uct_ccbuf_op_advance(op, local.length);
    return 1;
}

/* The frame's arrival tells the peer that the write before it has landed */
static int
uct_ccbuf_tx_bulk_announce(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag)
{
    uct_ccbuf_chunk_t *chunk          = frag->chunk;
    uct_ccbuf_frame_request_t request = {.place = chunk->place,
                                         .chunk = {(uint8_t)frag->lease,
                                                   frag->local.length}};
    int is_part = (frag->op != NULL) && (frag->local.length < frag->op->length);

    if ((chunk->frag != NULL) ||
        (peer->leases->landing & UCS_BIT(frag->lease)) ||
        !uct_ccbuf_request_has_credit(peer) ||
        !uct_ccbuf_frame_send(peer, chunk->type, chunk->arg, &request,
                              chunk->seal,
                              uct_ccbuf_channel_chunk_seal_size(
                                      peer->link->keys, frag->local.length))) {
        return 0;
    }

    uct_ccbuf_outbox_add_bulk(peer, is_part ? uct_ccbuf_peer_chunk_size(peer) :
                                              frag->local.length);
    uct_ccbuf_chunk_destroy(chunk);
    frag->chunk = NULL;
    ++peer->tx.requests;
    ucs_list_del(&frag->in_peer);
    ucs_list_add_tail(&peer->requests, &frag->in_peer);
    return 1;
}

/* A write waits for nothing but its copy and our NIC, so that a stopped peer
 * holds none of our staging. Returns whether no outgoing chunk is left. */
static int uct_ccbuf_tx_bulk_send_outgoing(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_lease_client_t *leases = peer->leases;
    const uct_ccbuf_frame_grant_t *grant;
    uct_ccbuf_frag_t *frag, *next;
    uct_ccbuf_chunk_t *chunk;

    uct_ccbuf_frame_begin_batch(peer);
    ucs_list_for_each_safe(frag, next, &leases->outgoing, in_peer) {
        chunk = frag->chunk;
        grant = &leases->chunks[frag->lease];
        if ((chunk->frag != NULL) && !uct_ccbuf_chunk_is_busy(chunk) &&
            uct_ccbuf_tx_bulk_has_room(peer) &&
            uct_ccbuf_chunk_is_copied(chunk)) {
            if (!(peer->link->caps & UCT_CCBUF_CAP_ORDERED_WRITES)) {
                leases->landing |= UCS_BIT(frag->lease);
                chunk->frag->lease = frag->lease;
            }

            uct_ccbuf_tx_bulk_post(peer, chunk->frag, grant->address,
                                   grant->rkey);
            chunk->frag = NULL;
        }

        if (leases->outgoing.next == &frag->in_peer) {
            uct_ccbuf_tx_bulk_announce(peer, frag);
        }
    }

    /* The NIC moves these while we copy the next */
    uct_ccbuf_frame_end_batch(peer);
    if (ucs_list_is_empty(&leases->outgoing)) {
        peer->gate &= ~UCT_CCBUF_GATE_CHUNKS;
        return 1;
    }

    peer->gate |= UCT_CCBUF_GATE_CHUNKS;
    peer->is_blocked = 1;
    return 0;
}

/* Copy the next bytes of a put or a message, for a lease that is free */
static int uct_ccbuf_tx_bulk_put(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op,
                                 const uct_ccbuf_seg_t *local)
{
    uct_ccbuf_frame_type_t type = (op->type == UCT_CCBUF_OP_AM) ?
                                          UCT_CCBUF_FRAME_AM_CHUNK :
                                          UCT_CCBUF_FRAME_PUT_CHUNK;
    int has_company             = (peer->gate & UCT_CCBUF_GATE_CHUNKS) ||
                      !ucs_list_is_empty(&peer->requests);
    uct_ccbuf_frag_t *request, *write;
    uct_ccbuf_chunk_t *chunk;

    if (!uct_ccbuf_request_has_credit(peer) ||
        uct_ccbuf_request_must_wait(peer, op) ||
        !uct_ccbuf_frame_has_room(peer, type,
                                  uct_ccbuf_channel_chunk_seal_size(
                                          peer->link->keys, local->length),
                                  1) ||
        !uct_ccbuf_tx_bulk_can_post(peer, local)) {
        return 0;
    }

    /* Without memory the link fails, and ends what it finds on this list */
    request = uct_ccbuf_frag_create(peer, op, UCT_CCBUF_FRAG_ACK,
                                    &peer->posted);
    write   = (request != NULL) ?
                      uct_ccbuf_frag_create(peer, op, UCT_CCBUF_FRAG_ACK,
                                            &peer->posted) :
                      NULL;
    chunk   = (write != NULL) ? uct_ccbuf_chunk_create(peer) : NULL;
    if (chunk == NULL) {
        return 0;
    }

    request->local = *local;
    request->lease = uct_ccbuf_lease_client_take(peer);
    request->chunk = chunk;
    ucs_list_del(&request->in_peer);
    ucs_list_add_tail(&peer->leases->outgoing, &request->in_peer);
    write->type  = UCT_CCBUF_FRAG_WRITE;
    write->local = *local;
    chunk->frag  = write;
    chunk->type  = type;
    chunk->arg   = op->arg;
    chunk->place = op->place;

    uct_ccbuf_tx_bulk_take_staging(peer, write);
    if (write->staging != NULL) {
        chunk->job.user      = local->address;
        chunk->job.staging   = write->staging->address;
        chunk->job.length    = local->length;
        chunk->job.is_on_gpu = uct_ccbuf_seg_is_on_gpu(local);
        uct_ccbuf_chunk_start(chunk, has_company);

        /* The caller of so short an op may be told that its buffer is free */
        if (op->length <= peer->iface->params.max_bcopy) {
            uct_ccbuf_chunk_wait(chunk);
        }
    }

    uct_ccbuf_peer_watch(peer);
    uct_ccbuf_tx_bulk_send_outgoing(peer);
    return 1;
}

/* Ask the target to fill a lease. An early request names one that we have only
 * just asked for, which saves the round trip for its grant. */
static int uct_ccbuf_tx_bulk_get(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op,
                                 const uct_ccbuf_seg_t *local, int is_early)
{
    uct_ccbuf_frame_request_t request = {.place = op->place};
    uct_ccbuf_frag_t *frag;

    uct_ccbuf_frame_begin_batch(peer);
    frag = (!is_early || uct_ccbuf_lease_client_send(peer)) ?
                   uct_ccbuf_request_create(peer, op,
                                            is_early ?
                                                    UCT_CCBUF_FRAG_GET_EARLY :
                                                    UCT_CCBUF_FRAG_GET_CHUNK,
                                            UCT_CCBUF_FRAME_GET_CHUNK, 0) :
                   NULL;
    if (frag == NULL) {
        return 0;
    }

    if (is_early) {
        uct_ccbuf_request_add_get(peer, op->place.address, local->length);
    }

    frag->local          = *local;
    frag->lease          = uct_ccbuf_lease_client_take(peer);
    request.chunk.lease  = (uint8_t)frag->lease;
    request.chunk.length = local->length;
    return uct_ccbuf_frame_send(
            peer, UCT_CCBUF_FRAME_GET_CHUNK,
            op->arg | (is_early ? UCT_CCBUF_CHUNK_EARLY : 0) |
                    ((local->length < op->length) ? UCT_CCBUF_CHUNK_PART : 0),
            &request, NULL, 0);
}

uct_ccbuf_bulk_result_t
uct_ccbuf_tx_bulk_leased(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    size_t most = uct_ccbuf_peer_chunk_size(peer);
    size_t size = uct_ccbuf_tx_bulk_frag_size(op, most);
    int is_get  = op->type == UCT_CCBUF_OP_GET;
    uct_ccbuf_lease_state_t lease;
    uct_ccbuf_seg_t local;
    int is_early;

    lease = uct_ccbuf_tx_bulk_lacks_chunk(peer, op) ?
                    UCT_CCBUF_LEASE_REFUSED :
                    uct_ccbuf_lease_client_want(peer,
                                                ucs_div_round_up(op->remaining,
                                                                 size));
    if (lease == UCT_CCBUF_LEASE_REFUSED) {
        return UCT_CCBUF_BULK_NO_LEASE;
    }

    is_early = lease == UCT_CCBUF_LEASE_WAIT;
    if (is_early && !(is_get && uct_ccbuf_lease_client_has_none(peer))) {
        return UCT_CCBUF_BULK_WAITS;
    }

    local = uct_ccbuf_op_next(op, is_early ? most : size);
    if (!(is_get ? uct_ccbuf_tx_bulk_get(peer, op, &local, is_early) :
                   uct_ccbuf_tx_bulk_put(peer, op, &local))) {
        return UCT_CCBUF_BULK_WAITS;
    }

    peer->iface->counters.by_rdma[uct_ccbuf_seg_nic_reaches(&local)][0] +=
            local.length;
    uct_ccbuf_op_advance(op, local.length);
    return UCT_CCBUF_BULK_SENT;
}

/* Read a leased chunk that the target has filled for a get. Our staging is
 * taken only now, so that it is never held while we wait for the target. */
static int
uct_ccbuf_tx_bulk_read(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag)
{
    const uct_ccbuf_frame_grant_t *grant = &peer->leases->chunks[frag->lease];

    if (frag->op == NULL) {
        uct_ccbuf_lease_client_put(peer, frag->lease);
        uct_ccbuf_chunk_destroy(frag->chunk);
        uct_ccbuf_frag_free(peer, frag, frag->is_first);
        return 1;
    }

    /* The reply to an early request may come before its grant */
    if (!(peer->leases->held & UCS_BIT(frag->lease)) ||
        !uct_ccbuf_tx_bulk_can_post(peer, &frag->local)) {
        return 0;
    }

    frag->type = UCT_CCBUF_FRAG_READ;
    ucs_list_del(&frag->in_peer);
    ucs_list_add_tail(&peer->posted, &frag->in_peer);
    uct_ccbuf_frame_begin_batch(peer);
    uct_ccbuf_tx_bulk_take_staging(peer, frag);
    uct_ccbuf_tx_bulk_post(peer, frag, grant->address, grant->rkey);
    return 1;
}

int uct_ccbuf_tx_bulk_resume(uct_ccbuf_peer_t *peer)
{
    int is_done = !(peer->gate & UCT_CCBUF_GATE_CHUNKS) ||
                  uct_ccbuf_tx_bulk_send_outgoing(peer);
    ucs_list_link_t *filled;

    while ((filled = uct_ccbuf_lease_client_filled(peer)) != NULL) {
        if (!uct_ccbuf_tx_bulk_read(peer,
                                    ucs_list_head(filled, uct_ccbuf_frag_t,
                                                  in_peer))) {
            return 0;
        }
    }

    return is_done;
}

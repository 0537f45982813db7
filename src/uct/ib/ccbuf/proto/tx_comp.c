/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "tx_comp.h"
#include "flush.h"
#include "frame_tx.h"
#include "gpu_run.h"

#include <uct/ib/ccbuf/crypto/channel.h>


static void
uct_ccbuf_tx_comp_put_lease(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag)
{
    if (frag->lease == UCT_CCBUF_NO_LEASE) {
        return;
    }

    /* The lease of a write is its request's, whose frame may now follow */
    if (frag->type == UCT_CCBUF_FRAG_WRITE) {
        peer->leases->landing &= ~UCS_BIT(frag->lease);
    } else {
        uct_ccbuf_lease_client_put(peer, frag->lease);
    }

    frag->lease = UCT_CCBUF_NO_LEASE;
}

/* Give back all that it holds. Returns its op, or NULL. */
static uct_ccbuf_op_t *
uct_ccbuf_tx_comp_release(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag)
{
    if (frag->staging != NULL) {
        peer->tx.staged -= frag->staging->pool ==
                           &peer->iface->super.pools[UCT_CCBUF_POOL_CHUNKS];
        uct_ccbuf_pool_put(frag->staging);
    }

    if (frag->chunk != NULL) {
        uct_ccbuf_chunk_destroy(frag->chunk);
    }

    if (frag->type == UCT_CCBUF_FRAG_GET) {
        uct_ccbuf_gpu_run_end(peer, UCT_CCBUF_RUN_GET_IN);
    }

    uct_ccbuf_tx_comp_put_lease(peer, frag);
    peer->tx.gets -= (frag->type == UCT_CCBUF_FRAG_GET) ||
                     (frag->type == UCT_CCBUF_FRAG_GET_EARLY);
    return uct_ccbuf_frag_free(peer, frag, frag->is_first);
}

static void
uct_ccbuf_tx_comp_finish(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag)
{
    uct_ccbuf_op_t *op = uct_ccbuf_tx_comp_release(peer, frag);

    if (op != NULL) {
        uct_ccbuf_op_check(peer->iface, op);
    }
}

/* End a compare-swap loop if this round succeeded. Otherwise the op stays at
 * the head of the queue, and tries again with the value that it saw. */
static void
uct_ccbuf_tx_comp_swap_round(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag)
{
    uct_ccbuf_op_t *op = frag->op;
    uint64_t guess     = op->old;

    ucs_copy_from_shared(&op->old, frag->staging->address, sizeof(op->old));
    if (op->old == guess) {
        memcpy(frag->local.address,
               UCS_PTR_BYTE_OFFSET(&guess, op->place.address % sizeof(guess)),
               op->length);
        uct_ccbuf_op_sent(peer->iface, op);
    }
}

/* A read's data has left our staging. Returns its op, or NULL. */
static uct_ccbuf_op_t *
uct_ccbuf_tx_comp_end_read(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag)
{
    if (frag->chunk->job.is_forged) {
        /* The fragment ends with the link, and its op with the error */
        uct_ccbuf_link_violation(peer->link, "a chunk failed authentication");
        return NULL;
    }

    return uct_ccbuf_chunk_is_copied(frag->chunk) ?
                   uct_ccbuf_tx_comp_release(peer, frag) :
                   NULL;
}

/* Copy what was read to the user. The lease can be filled again meanwhile. */
static uct_ccbuf_op_t *
uct_ccbuf_tx_comp_read(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag)
{
    uct_ccbuf_chunk_t *chunk = (frag->chunk != NULL) ?
                                       frag->chunk :
                                       uct_ccbuf_chunk_create(peer);

    if (chunk == NULL) {
        return NULL;
    }

    frag->chunk           = chunk;
    chunk->frag           = frag;
    chunk->job.user       = frag->local.address;
    chunk->job.staging    = frag->staging->address;
    chunk->job.length     = frag->local.length;
    chunk->job.is_to_user = 1;
    chunk->job.is_on_gpu  = uct_ccbuf_seg_is_on_gpu(&frag->local);
    uct_ccbuf_tx_comp_put_lease(peer, frag);
    uct_ccbuf_chunk_start(chunk, (peer->tx.staged > 1) ||
                                         !ucs_list_is_empty(&peer->requests));
    return uct_ccbuf_is_listed(&chunk->in_iface) ?
                   NULL :
                   uct_ccbuf_tx_comp_end_read(peer, frag);
}

void uct_ccbuf_tx_comp_copied(uct_ccbuf_chunk_t *chunk)
{
    uct_ccbuf_peer_t *peer = chunk->peer;
    uct_ccbuf_op_t *op;

    if ((chunk->frag != NULL) && chunk->job.is_to_user) {
        op = uct_ccbuf_tx_comp_end_read(peer, chunk->frag);
        if (op != NULL) {
            uct_ccbuf_op_check(peer->iface, op);
        }
    }
}

uct_ccbuf_op_t *
uct_ccbuf_tx_comp_rdma_slow(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag)
{
    if ((frag->op != NULL) && (frag->type == UCT_CCBUF_FRAG_SWAP_ROUND)) {
        uct_ccbuf_tx_comp_swap_round(peer, frag);
    } else if ((frag->op != NULL) && (frag->type == UCT_CCBUF_FRAG_READ) &&
               (frag->staging != NULL)) {
        return uct_ccbuf_tx_comp_read(peer, frag);
    }

    return uct_ccbuf_tx_comp_release(peer, frag);
}

static void uct_ccbuf_tx_comp_refusal(uct_ccbuf_peer_t *peer,
                                      const uct_ccbuf_op_t *op,
                                      ucs_region_result_t result)
{
    const uct_ccbuf_link_iface_t *iface = &peer->iface->super;
    const char *cause                   = ucs_region_result_string(result);

    /* A peer that gives a rendezvous up ends its key, which is no fault of the
     * program's. The status is that of UCX's own transports, which UCP expects.
     */
    ucs_log((result == UCS_REGION_BAD_TOKEN) ? iface->params.failure_level :
                                               UCS_LOG_LEVEL_ERROR,
            "%s: %s refused %s: %s", iface->port.name, peer->link->peer_name,
            uct_ccbuf_op_name(op->type), cause);
    if (op->ep != NULL) {
        uct_ccbuf_ep_fail(op->ep, UCS_ERR_CONNECTION_RESET, cause);
    }
}

/* The reply says by which route an early request is served */
static void uct_ccbuf_tx_comp_settle_early(uct_ccbuf_peer_t *peer,
                                           uct_ccbuf_frag_t *frag,
                                           int has_chunk)
{
    uct_ccbuf_iface_t *iface = peer->iface;

    if (has_chunk) {
        frag->type = UCT_CCBUF_FRAG_GET_CHUNK;
        --peer->tx.gets;
        return;
    }

    frag->type = UCT_CCBUF_FRAG_GET;
    uct_ccbuf_tx_comp_put_lease(peer, frag);
    iface->counters.by_rdma[uct_ccbuf_seg_nic_reaches(&frag->local)][0] -=
            frag->local.length;
    iface->counters.in_frames += frag->local.length;
}

/* The lease is filled. Returns whether the reply holds its seal. */
static int uct_ccbuf_tx_comp_filled(uct_ccbuf_peer_t *peer,
                                    uct_ccbuf_frag_t *frag,
                                    const uct_ccbuf_frame_t *frame)
{
    if (frame->payload_length !=
        uct_ccbuf_channel_chunk_seal_size(peer->link->keys,
                                          frag->local.length)) {
        return 0;
    }

    frag->chunk = uct_ccbuf_chunk_create(peer);
    if (frag->chunk != NULL) {
        memcpy(frag->chunk->seal, frame->payload, frame->payload_length);
        ++peer->tx.answered;
        ucs_list_del(&frag->in_peer);
        ucs_list_add_tail(&peer->leases->filled, &frag->in_peer);
        uct_ccbuf_peer_schedule(peer);
    }

    return 1;
}

/* Returns whether the reply fits the request */
static int uct_ccbuf_tx_comp_answer(uct_ccbuf_peer_t *peer,
                                    uct_ccbuf_frag_t *frag,
                                    const uct_ccbuf_frame_t *frame)
{
    ucs_region_result_t result = frame->hdr.arg & UCT_CCBUF_REPLY_RESULT;
    int has_more               = frame->hdr.arg & UCT_CCBUF_REPLY_MORE;
    size_t length              = frame->payload_length;

    /* A short request has set only the address and the length */
    if (frag->is_whole) {
        frag->is_whole        = 0;
        frag->local.mem_class = UCT_CCBUF_MEM_PRIVATE;
    }

    if (frag->type == UCT_CCBUF_FRAG_GET_EARLY) {
        uct_ccbuf_tx_comp_settle_early(peer, frag,
                                       !(frame->hdr.arg &
                                         UCT_CCBUF_REPLY_NO_CHUNK));
    }

    if (result != UCS_REGION_OK) {
        if (frag->op != NULL) {
            uct_ccbuf_tx_comp_refusal(peer, frag->op, result);
        }
    } else if (frag->type == UCT_CCBUF_FRAG_GET_CHUNK) {
        return uct_ccbuf_tx_comp_filled(peer, frag, frame);
    } else if (frag->type != UCT_CCBUF_FRAG_ACK) {
        if (has_more ? (length >= frag->local.length) :
                       (length != frag->local.length)) {
            return 0;
        }

        if ((frag->op != NULL) && !uct_ccbuf_seg_is_on_gpu(&frag->local)) {
            ucs_copy(frag->local.address, frame->payload, length);
        } else if ((frag->op != NULL) &&
                   !uct_ccbuf_gpu_run_take_reply(peer, &frag->local, frame)) {
            return 1; /* The fragment ends with the link */
        }

        uct_ccbuf_seg_advance(&frag->local, length);
        if (has_more) {
            return 1;
        }
    }

    ++peer->tx.answered;
    uct_ccbuf_tx_comp_finish(peer, frag);
    return 1;
}

void uct_ccbuf_tx_comp_reply(uct_ccbuf_peer_t *peer,
                             const uct_ccbuf_frame_t *frame)
{
    const uct_ccbuf_frame_reply_t *reply = frame->fixed;
    uint32_t before                      = reply->count - peer->tx.answered - 1;
    uct_ccbuf_frag_t *frag;

    if (before >= (peer->tx.requests - peer->tx.answered)) {
        uct_ccbuf_link_violation(peer->link, "a reply to no request");
        return;
    }

    uct_ccbuf_lease_client_set_low(peer, frame->hdr.arg);

    /* A reply also answers the earlier requests that need no data back */
    for (;; --before) {
        assert(!ucs_list_is_empty(&peer->requests));
        frag = ucs_list_head(&peer->requests, uct_ccbuf_frag_t, in_peer);
        if ((before == 0) || (frag->type != UCT_CCBUF_FRAG_ACK)) {
            break;
        }

        ++peer->tx.answered;
        uct_ccbuf_tx_comp_finish(peer, frag);
    }

    if ((before > 0) || !uct_ccbuf_tx_comp_answer(peer, frag, frame)) {
        uct_ccbuf_link_violation(peer->link,
                                 "a reply that does not fit its request");
    }
}

unsigned uct_ccbuf_tx_comp_unfinished(const uct_ccbuf_peer_t *peer)
{
    const uct_ccbuf_lease_client_t *leases = peer->leases;
    const ucs_list_link_t *frags[]         = {&peer->posted, &peer->requests,
                                      (leases != NULL) ? &leases->filled : NULL,
                                      (leases != NULL) ? &leases->outgoing :
                                                                 NULL};
    const ucs_list_link_t *ops[]           = {&peer->queue, &peer->marks};
    const uct_ccbuf_frag_t *frag;
    const uct_ccbuf_op_t *op;
    unsigned types = 0;
    size_t i;

    for (i = 0; i < ucs_static_array_size(ops); ++i) {
        ucs_list_for_each(op, ops[i], in_queue) {
            types |= UCS_BIT(op->type);
        }
    }

    for (i = 0; (i < ucs_static_array_size(frags)) && (frags[i] != NULL); ++i) {
        ucs_list_for_each(frag, frags[i], in_peer) {
            types |= (frag->op != NULL) ? UCS_BIT(frag->op->type) : 0;
        }
    }

    if (uct_ccbuf_outbox_has_frames(peer) &&
        (peer->iface->outbox.flags & UCT_CCBUF_LINK_CONFIRM)) {
        types |= UCS_BIT(UCT_CCBUF_OP_AM);
    }

    return types;
}

void uct_ccbuf_tx_comp_drop_all(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_op_t *op;

    uct_ccbuf_list_move(&peer->marks, &peer->queue);
    while ((op = uct_ccbuf_list_pop(&peer->marks, uct_ccbuf_op_t, in_queue)) !=
           NULL) {
        if (op->type == UCT_CCBUF_OP_CHECK) {
            ucs_list_add_tail(&peer->queue, &op->in_queue);
        } else {
            uct_ccbuf_op_sent(peer->iface, op);
        }
    }

    uct_ccbuf_list_move(&peer->posted, &peer->requests);
    if (peer->leases != NULL) {
        uct_ccbuf_list_move(&peer->posted, &peer->leases->outgoing);
        uct_ccbuf_list_move(&peer->posted, &peer->leases->filled);
    }

    while (!ucs_list_is_empty(&peer->posted)) {
        uct_ccbuf_tx_comp_finish(peer,
                                 ucs_list_head(&peer->posted, uct_ccbuf_frag_t,
                                               in_peer));
    }

    assert((peer->tx.staged == 0) && (peer->tx.gets == 0));
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The initiator's way back: completions from the NIC and replies from the peer
 * finish fragments. The user's memory is written only for an op that has not
 * been cancelled.
 */

#ifndef UCT_CCBUF_TX_COMP_H_
#define UCT_CCBUF_TX_COMP_H_

#include "chunk.h"
#include "lease_client.h"
#include "op.h"

#include <ucs/memory/copy.h>

/* The part of uct_ccbuf_tx_comp_rdma() for all but single atomics */
uct_ccbuf_op_t *
uct_ccbuf_tx_comp_rdma_slow(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag);


void uct_ccbuf_tx_comp_reply(uct_ccbuf_peer_t *peer,
                             const uct_ccbuf_frame_t *frame);


/* Another thread has finished a chunk, perhaps of one of our gets */
void uct_ccbuf_tx_comp_copied(uct_ccbuf_chunk_t *chunk);


/* A bit for each type of op that is not finished with this peer */
unsigned uct_ccbuf_tx_comp_unfinished(const uct_ccbuf_peer_t *peer);


/* The link is gone, and no chunk is busy: end every op and fragment of the
 * peer's, with the status that it has. Checks stay queued. */
void uct_ccbuf_tx_comp_drop_all(uct_ccbuf_peer_t *peer);


/* The NIC has finished a fragment. Returns its op, for the caller to check; or
 * NULL. */
static UCS_F_ALWAYS_INLINE uct_ccbuf_op_t *
uct_ccbuf_tx_comp_rdma(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag)
{
    if (frag->type != UCT_CCBUF_FRAG_ATOMIC) {
        return uct_ccbuf_tx_comp_rdma_slow(peer, frag);
    }

    if (ucs_likely(frag->op != NULL)) {
        ucs_copy_from_shared(frag->local.address, frag->staging->address,
                             sizeof(uint64_t));
    }

    uct_ccbuf_pool_put(frag->staging);
    return uct_ccbuf_frag_free(peer, frag, 1);
}

/*
 * The usual case of uct_ccbuf_tx_comp_reply(): the reply ends the oldest
 * request, which is a whole op, with success. Returns that op, with the payload
 * not yet copied; or NULL, having done nothing.
 */
static UCS_F_ALWAYS_INLINE uct_ccbuf_op_t *
uct_ccbuf_tx_comp_whole(uct_ccbuf_peer_t *peer, const uct_ccbuf_frame_t *frame)
{
    const uct_ccbuf_frame_reply_t *reply = (const uct_ccbuf_frame_reply_t *)
                                                   frame->fixed;
    uct_ccbuf_frag_t *frag = ucs_list_head(&peer->requests, uct_ccbuf_frag_t,
                                           in_peer);

    if (ucs_unlikely(ucs_list_is_empty(&peer->requests) ||
                     (reply->count != (peer->tx.answered + 1)) ||
                     (frame->hdr.arg & ~UCT_CCBUF_STAGING_LOW) ||
                     !frag->is_whole || (frag->op == NULL) ||
                     (frame->payload_length != frag->local.length))) {
        return NULL;
    }

    uct_ccbuf_lease_client_set_low(peer, frame->hdr.arg);
    ++peer->tx.answered;
    peer->tx.gets -= frag->type == UCT_CCBUF_FRAG_GET;
    return uct_ccbuf_frag_free(peer, frag, 1);
}

#endif

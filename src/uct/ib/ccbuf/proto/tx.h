/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The initiator's way out. It takes operations whose arguments have been
 * checked, on an endpoint that has been admitted, cuts them into fragments, and
 * sends each by its route.
 *
 * A peer's ops go out strictly in order. One that finds no room is queued, and
 * no new operation is admitted until the queue is empty. The inline "try" calls
 * send a short operation whole or not at all.
 */

#ifndef UCT_CCBUF_TX_H_
#define UCT_CCBUF_TX_H_

#include "request.h"


/* Send a new op, or queue it. Returns whether it is all sent, and so may be
 * gone. */
int uct_ccbuf_tx_start(uct_ccbuf_op_t *op);


/*
 * The same for a message or a put of at most max_bcopy, whose caller is told
 * UCS_OK. What cannot go out now is copied to the iface's scratch, which must
 * be there: a message cannot be taken back.
 */
ucs_status_t uct_ccbuf_tx_start_copy(uct_ccbuf_op_t *op);


/* Send what is queued; returns whether nothing is left. It may leave a batch
 * open. */
int uct_ccbuf_tx_send_queued(uct_ccbuf_peer_t *peer);


/* Whether any op or fragment of ours is unfinished */
int uct_ccbuf_tx_has_work(const uct_ccbuf_peer_t *peer);


/* Whether any is with the NIC, with the peer, or being copied */
int uct_ccbuf_tx_has_fragments(const uct_ccbuf_peer_t *peer);


/* The caller has checked for credit. flags are UCT_CCBUF_LINK_xx. */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_tx_try_am(uct_ccbuf_kind_t kind, uct_ccbuf_iface_t *iface,
                    uct_ccbuf_peer_t *peer, uint8_t id,
                    const uct_ccbuf_seg_t *segs, unsigned count, size_t length,
                    unsigned flags)
{
    uct_ccbuf_link_t *link = peer->link;
    int is_tiny            = flags & UCT_CCBUF_LINK_IN_PLACE;
    uct_ccbuf_draft_t draft;
    unsigned i;
    char *dest;

    if (((kind == UCT_CCBUF_KIND_ANY) &&
         (peer->gate & UCT_CCBUF_GATE_CHUNKS)) ||
        (!is_tiny &&
         ucs_unlikely(length >
                      uct_ccbuf_frame_max_payload(peer, UCT_CCBUF_FRAME_AM)))) {
        return 0;
    }

    dest = (char *)uct_ccbuf_frame_begin(kind, peer, link, UCT_CCBUF_FRAME_AM,
                                         length, flags, &draft);
    if (ucs_unlikely(dest == NULL)) {
        return 0;
    }

#pragma GCC unroll 2
    for (i = 0; i < count; dest += segs[i++].length) {
        uct_ccbuf_frame_copy(dest, segs[i].address, segs[i].length, flags);
    }

    peer->tx.credit.spent += uct_ccbuf_am_cost(length);
    iface->counters.in_frames += length;
    uct_ccbuf_frame_end(kind, peer, link, id, NULL, flags, &draft);
    return 1;
}

/* An inline RDMA write to shared memory, which no op tracks */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_tx_try_put(uct_ccbuf_kind_t kind, uct_ccbuf_iface_t *iface,
                     uct_ccbuf_ep_t *ep, const void *data, size_t length,
                     uct_ccbuf_remote_t remote)
{
    uct_ccbuf_link_t *link = ep->peer->link;
    uct_ccbuf_wr_t wr      = {.opcode         = UCT_CCBUF_WR_WRITE,
                              .flags          = UCT_CCBUF_WR_INLINE,
                              .data           = data,
                              .length         = (uint32_t)length,
                              .remote_address = uct_ccbuf_remote_nic_address(remote),
                              .rkey           = remote.key->rkey};

    if (((length - 1) >= link->max_direct_inline) ||
        ucs_unlikely(!uct_ccbuf_link_call_rdma(kind, &iface->super, can_post,
                                               link))) {
        return 0;
    }

    ep->rdma = UCT_CCBUF_RDMA_ANY | UCT_CCBUF_RDMA_WRITE |
               UCT_CCBUF_RDMA_UNTRACKED;
    iface->counters.by_rdma[0][1] += length;
    uct_ccbuf_link_call_rdma(kind, &iface->super, post, link, &wr);
    return 1;
}

/* Post an atomic that an op tracks. The caller has checked for room, and for a
 * short send buffer to take the old value. */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_tx_post_atomic(uct_ccbuf_kind_t kind, uct_ccbuf_iface_t *iface,
                         uct_ccbuf_peer_t *peer, uct_ccbuf_link_t *link,
                         uct_ccbuf_op_t *op, uct_ccbuf_frag_type_t type,
                         void *result, uct_ccbuf_wr_t *wr)
{
    uct_ccbuf_frag_t *frag = uct_ccbuf_frag_create(peer, op, type,
                                                   &peer->posted);

    frag->local.address = result;
    frag->staging = uct_ccbuf_link_take_buffer(&iface->super, sizeof(uint64_t));
    wr->data      = (void *)frag->staging->nic_address;
    wr->length    = sizeof(uint64_t);
    wr->lkey      = frag->staging->lkey;
    wr->context   = frag;
    wr->flags     = UCT_CCBUF_WR_SIGNAL;
    uct_ccbuf_link_call_rdma(kind, &iface->super, post, link, wr);
}

/* A 64-bit add by the NIC, to shared memory. Only one with a result is tracked
 * by an op. */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_tx_try_add(uct_ccbuf_kind_t kind, uct_ccbuf_iface_t *iface,
                     uct_ccbuf_ep_t *ep, uint64_t operand, void *result,
                     uct_ccbuf_remote_t remote, uct_completion_t *comp)
{
    uct_ccbuf_peer_t *peer = ep->peer;
    uct_ccbuf_link_t *link = peer->link;
    uct_ccbuf_wr_t wr      = {.opcode         = UCT_CCBUF_WR_FETCH_ADD,
                              .remote_address = uct_ccbuf_remote_nic_address(remote),
                              .rkey           = remote.key->rkey,
                              .operand        = operand};

    if (!peer->has_nic_atomics ||
        ucs_unlikely(
                ((result != NULL) &&
                 ((iface->free_ops == NULL) ||
                  (iface->super.pools[UCT_CCBUF_POOL_CELLS].free == NULL))) ||
                !uct_ccbuf_link_call_rdma(kind, &iface->super, can_post,
                                          link))) {
        return 0;
    }

    ep->rdma |= UCT_CCBUF_RDMA_ANY;
    if (result != NULL) {
        uct_ccbuf_tx_post_atomic(kind, iface, peer, link,
                                 uct_ccbuf_op_take(iface, ep,
                                                   UCT_CCBUF_OP_ATOMIC,
                                                   UCT_CCBUF_OP_DIRECT, comp),
                                 UCT_CCBUF_FRAG_ATOMIC, result, &wr);
    } else {
        wr.data   = (void *)iface->super.sink->nic_address;
        wr.length = sizeof(operand);
        wr.lkey   = iface->super.sink->lkey;
        uct_ccbuf_link_call_rdma(kind, &iface->super, post, link, &wr);
    }

    return 1;
}

#endif

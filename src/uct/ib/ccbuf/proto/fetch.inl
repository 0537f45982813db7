/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A short cut for fetch-adds that the NIC executes. A finished one is not taken
 * apart: its op, its piece and its cell wait together for the next. While it is
 * in flight it is an op like any other, so cancelling and failing need no more.
 */

#ifndef UCT_CCBUF_FETCH_INL_
#define UCT_CCBUF_FETCH_INL_

#include "op.h"
#include "send.inl"


/* Returns 0, having done nothing, if it cannot; send.h then takes it */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_fetch_try_add(uct_ccbuf_engine_t *engine, uct_ccbuf_ep_t *ep,
                        uct_ccbuf_backend_t backend, uint64_t operand,
                        void *result, uct_ccbuf_remote_t remote,
                        uct_completion_t *comp)
{
    uct_ccbuf_conn_t *conn = ep->conn;
    uct_ccbuf_link_t *link = conn->link;
    uct_ccbuf_wr_t wr      = {.opcode         = UCT_CCBUF_WR_FETCH_ADD,
                              .flags          = UCT_CCBUF_WR_SIGNAL,
                              .length         = sizeof(operand),
                              .remote_address = remote.address,
                              .rkey           = remote.key->rkey,
                              .operand        = operand};
    uct_ccbuf_piece_t *piece;
    uct_ccbuf_op_t *op;

    if (ucs_unlikely(((ep->gate & ~UCT_CCBUF_GATE_CONFIRMED) | conn->gate) ||
                     (engine->num_spares == 0) || !link->has_atomics ||
                     !uct_ccbuf_is_listed(&ep->in_dirty) ||
                     !uct_ccbuf_qp_has_room(&uct_ccbuf_rc(link)->qp, 1))) {
        return 0;
    }

    piece      = engine->spares[--engine->num_spares];
    op         = piece->op;
    op->ep     = ep;
    op->comp   = comp;
    op->result = result;
    ep->rdma |= UCT_CCBUF_RDMA_ANY;
    ucs_list_add_tail(&ep->ops, &op->in_ep);
    ucs_list_add_tail(&conn->posted, &piece->in_conn);

    wr.data    = piece->staging->address;
    wr.lkey    = piece->staging->lkey;
    wr.context = piece;
    uct_ccbuf_rc_post(link, backend, &wr);
    return 1;
}

/*
 * Take a completion from the NIC, if it ends such an op and nothing waits to be
 * delivered before it. Returns what the owner must now complete, or else NULL.
 */
static UCS_F_ALWAYS_INLINE uct_completion_t *
uct_ccbuf_fetch_try_finish(uct_ccbuf_engine_t *engine, uct_ccbuf_conn_t *conn,
                           uct_ccbuf_piece_t *piece)
{
    uct_ccbuf_op_t *op = piece->op;
    uct_ccbuf_ep_t *ep;

    if ((piece->type != UCT_CCBUF_PIECE_NIC_FETCH) ||
        ucs_unlikely((op == NULL) || (op->comp == NULL) || conn->is_stalled ||
                     (engine->num_spares == UCT_CCBUF_MAX_SPARES) ||
                     !ucs_list_is_empty(&engine->done))) {
        return NULL;
    }

    ep = op->ep;
    ucs_copy_from_shared(op->result, piece->staging->address, sizeof(uint64_t));
    ucs_list_del(&piece->in_conn);
    ucs_list_del(&op->in_ep);
    ++conn->tx.finished;
    engine->spares[engine->num_spares++] = piece;
    if (ucs_unlikely(!ucs_list_is_empty(&ep->ops) ||
                     (ep->gate & UCT_CCBUF_GATE_FENCE))) {
        uct_ccbuf_op_advance_ep(ep);
    }

    return op->comp;
}

#endif

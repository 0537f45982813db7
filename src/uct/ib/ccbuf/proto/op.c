/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "op.h"
#include "ep.h"
#include "lease.h"

#include <uct/ib/ccbuf/link/mpool.h>


const char *uct_ccbuf_op_name(uct_ccbuf_op_type_t type)
{
    switch (type) {
    case UCT_CCBUF_OP_AM:
        return "a message";
    case UCT_CCBUF_OP_PUT:
        return "a put";
    case UCT_CCBUF_OP_GET:
        return "a get";
    case UCT_CCBUF_OP_ATOMIC:
        return "an atomic";
    case UCT_CCBUF_OP_FLUSH:
        return "a flush";
    default:
        return "a check";
    }
}

uct_ccbuf_op_t *uct_ccbuf_op_create(uct_ccbuf_ep_t *ep,
                                    uct_ccbuf_op_type_t type,
                                    uct_completion_t *comp)
{
    uct_ccbuf_engine_t *engine = ep->conn->engine;
    uct_ccbuf_op_t *op         = ucs_mpool_get(&engine->ops);

    if (ucs_unlikely(op == NULL)) {
        ucs_error("%s: failed to allocate an operation", engine->hub.port.name);
        return NULL;
    }

    op->type       = type;
    op->status     = UCS_OK;
    op->ep         = ep;
    op->comp       = comp;
    op->done_p     = NULL;
    op->is_issuing = 1;
    op->is_done    = 0;
    op->arg        = 0;
    op->buffer     = NULL;
    op->unpack     = NULL;
    op->remaining  = 0;
    op->seg        = op->segs;
    ucs_list_head_init(&op->pieces);
    ucs_list_head_init(&op->in_queue);
    ucs_list_add_tail(&ep->ops, &op->in_ep);
    uct_ccbuf_enlist(&engine->dirty, &ep->in_dirty);
    return op;
}

static void uct_ccbuf_op_free(uct_ccbuf_op_t *op)
{
    if (op->done_p != NULL) {
        *op->done_p = op->status;
    }

    if (op->buffer != NULL) {
        ucs_mpool_put(op->buffer);
    }

    ucs_list_del(&op->in_queue);
    ucs_list_del(&op->in_ep);
    ucs_mpool_put(op);
}

static int uct_ccbuf_op_is_finished(const uct_ccbuf_op_t *op)
{
    return !op->is_issuing && !op->is_done && ucs_list_is_empty(&op->pieces) &&
           ((op->type != UCT_CCBUF_OP_FLUSH) ||
            (op->ep->ops.next == &op->in_ep));
}

/* Returns whether the op now waits for the owner; if not, free it */
static int
uct_ccbuf_op_hand_over(uct_ccbuf_engine_t *engine, uct_ccbuf_op_t *op)
{
    if ((op->comp == NULL) && (op->unpack == NULL)) {
        return 0;
    }

    op->is_done = 1;
    ucs_list_add_tail(&engine->done, &op->in_queue);
    uct_ccbuf_hub_attend(&engine->hub);
    return 1;
}

void uct_ccbuf_op_advance_ep(uct_ccbuf_ep_t *ep)
{
    uct_ccbuf_op_t *op, *next;

    ucs_list_for_each_safe(op, next, &ep->ops, in_ep) {
        if ((op->type != UCT_CCBUF_OP_FLUSH) || !uct_ccbuf_op_is_finished(op) ||
            uct_ccbuf_op_hand_over(ep->conn->engine, op)) {
            return;
        }

        uct_ccbuf_op_free(op);
    }

    if (ucs_unlikely(ep->gate & UCT_CCBUF_GATE_FENCE)) {
        ep->gate &= ~UCT_CCBUF_GATE_FENCE;
        uct_ccbuf_ep_schedule(ep);
    }
}

void uct_ccbuf_op_retire(uct_ccbuf_op_t *op)
{
    uct_ccbuf_ep_t *ep = op->ep;

    uct_ccbuf_op_free(op);
    if (ep != NULL) {
        uct_ccbuf_op_advance_ep(ep);
    }
}

static void uct_ccbuf_op_check(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op)
{
    if (uct_ccbuf_op_is_finished(op) &&
        !uct_ccbuf_op_hand_over(conn->engine, op)) {
        uct_ccbuf_op_retire(op);
    }
}

static void uct_ccbuf_op_dequeue(uct_ccbuf_op_t *op)
{
    op->is_issuing = 0;
    uct_ccbuf_unlist(&op->in_queue);
}

void uct_ccbuf_op_issued(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op)
{
    uct_ccbuf_op_dequeue(op);
    uct_ccbuf_op_check(conn, op);
}

void uct_ccbuf_op_advance(uct_ccbuf_op_t *op, size_t length)
{
    op->place.address += length;
    op->remaining -= length;
    op->seg->address = UCS_PTR_BYTE_OFFSET(op->seg->address, length);
    op->seg->length -= length;
    if (op->seg->length == 0) {
        ++op->seg;
    }
}

void uct_ccbuf_op_keep_data(uct_ccbuf_op_t *op)
{
    uct_ccbuf_engine_t *engine = op->ep->conn->engine;
    size_t offset              = 0;

    op->buffer      = engine->scratch;
    engine->scratch = NULL;

    /* Packed data is there already */
    if ((size_t)UCS_PTR_BYTE_DIFF(op->buffer, op->seg->address) <
        engine->params.max_bcopy) {
        return;
    }

    for (; offset < op->remaining; offset += (op->seg++)->length) {
        memcpy(UCS_PTR_BYTE_OFFSET(op->buffer, offset), op->seg->address,
               op->seg->length);
    }

    op->seg  = op->segs;
    *op->seg = (uct_ccbuf_seg_t){op->buffer, op->remaining, 0, 0};
}

static void uct_ccbuf_op_cancel(uct_ccbuf_op_t *op, ucs_status_t status)
{
    uct_ccbuf_piece_t *piece, *next;
    int is_user_dma;

    op->status = status;
    uct_ccbuf_op_dequeue(op);

    ucs_list_for_each_safe(piece, next, &op->pieces, in_op) {
        is_user_dma = (piece->type <= UCT_CCBUF_PIECE_READ) &&
                      (piece->staging == NULL);
        if (!is_user_dma) {
            piece->op = NULL;
            uct_ccbuf_unlist(&piece->in_op);
        }
    }
}

/* Whether its caller was told UCS_OK, and some of it is still to be sent */
static int uct_ccbuf_op_is_promised(const uct_ccbuf_op_t *op)
{
    return op->is_issuing &&
           ((op->type == UCT_CCBUF_OP_ATOMIC) ?
                    (op->result == NULL) :
                    ((op->type <= UCT_CCBUF_OP_PUT) && (op->buffer != NULL)));
}

void uct_ccbuf_op_cancel_all(uct_ccbuf_ep_t *ep, ucs_status_t status,
                             int keeps_rdma)
{
    uct_ccbuf_op_t *op, *next;

    ucs_list_for_each_safe(op, next, &ep->ops, in_ep) {
        if (op->is_done) {
            continue;
        }

        if (uct_ccbuf_op_is_promised(op) && (keeps_rdma || !op->is_direct)) {
            op->ep = NULL;
            uct_ccbuf_unlist(&op->in_ep);
            continue;
        }

        /* Flushes wait for the pass below, which may free several at once */
        uct_ccbuf_op_cancel(op, status);
        if ((op->type != UCT_CCBUF_OP_FLUSH) && uct_ccbuf_op_is_finished(op) &&
            !uct_ccbuf_op_hand_over(ep->conn->engine, op)) {
            uct_ccbuf_op_free(op);
        }
    }

    uct_ccbuf_op_advance_ep(ep);
}

void uct_ccbuf_op_release_flushes(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_piece_t *piece;
    uct_ccbuf_op_t *op;

    ucs_list_for_each(piece, &conn->requests, in_conn) {
        op = piece->op;
        if ((op != NULL) && (op->type == UCT_CCBUF_OP_FLUSH)) {
            piece->op = NULL;
            uct_ccbuf_unlist(&piece->in_op);
            uct_ccbuf_op_check(conn, op);
        }
    }
}

void uct_ccbuf_op_drop_all(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_piece_t *piece;
    uct_ccbuf_op_t *op;

    while ((op = uct_ccbuf_list_pop(&conn->queue, uct_ccbuf_op_t, in_queue)) !=
           NULL) {
        uct_ccbuf_op_issued(conn, op);
    }

    uct_ccbuf_list_move(&conn->posted, &conn->requests);
    uct_ccbuf_list_move(&conn->posted, &conn->filled);
    while ((piece = uct_ccbuf_list_pop(&conn->posted, uct_ccbuf_piece_t,
                                       in_conn)) != NULL) {
        uct_ccbuf_piece_finish(conn, piece);
    }
}

uct_ccbuf_piece_t *
uct_ccbuf_piece_create(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op,
                       uct_ccbuf_piece_type_t type, ucs_list_link_t *list)
{
    uct_ccbuf_piece_t *piece = uct_ccbuf_link_alloc(conn->link,
                                                    &conn->engine->pieces);

    if (ucs_unlikely(piece == NULL)) {
        return NULL;
    }

    piece->type    = type;
    piece->lease   = UCT_CCBUF_NO_LEASE;
    piece->op      = op;
    piece->staging = NULL;
    ucs_list_head_init(&piece->in_op);
    if (op != NULL) {
        ucs_list_add_tail(&op->pieces, &piece->in_op);
    }


    ucs_list_add_tail(list, &piece->in_conn);
    return piece;
}

void uct_ccbuf_piece_finish(uct_ccbuf_conn_t *conn, uct_ccbuf_piece_t *piece)
{
    uct_ccbuf_op_t *op = piece->op;

    if (piece->staging != NULL) {
        conn->tx.staged -= piece->staging->pool == &conn->engine->hub.chunks;
        uct_ccbuf_pool_put(piece->staging);
    }

    conn->tx.gets -= piece->type == UCT_CCBUF_PIECE_GET;
    if (piece->lease != UCT_CCBUF_NO_LEASE) {
        uct_ccbuf_lease_put(conn, piece->lease);
    }

    ucs_list_del(&piece->in_op);
    ucs_list_del(&piece->in_conn);
    ucs_mpool_put(piece);

    if (op != NULL) {
        ++conn->tx.finished;
        uct_ccbuf_op_check(conn, op);
    }
}

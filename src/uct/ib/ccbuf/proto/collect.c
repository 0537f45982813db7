/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "collect.h"
#include "ep.h"
#include "issue.h"
#include "lease.h"
#include "op.h"

#include <uct/ib/ccbuf/link/sealed.h>
#include <ucs/memory/copy.h>


static void
uct_ccbuf_collect_atomic(uct_ccbuf_conn_t *conn, uct_ccbuf_piece_t *piece)
{
    uct_ccbuf_op_t *op = piece->op;
    uint64_t old;

    ucs_copy_from_shared(&old, piece->staging->address, sizeof(old));
    if (uct_ccbuf_issue_is_loop(op)) {
        if (old != op->guess) {
            op->guess = old;
            return;
        }

        uct_ccbuf_op_issued(conn, op);
    }

    if (op->result != NULL) {
        memcpy(op->result, &old, sizeof(old));
    }
}

/* Returns 0 if the link has failed, which then ends the piece with its op */
static int
uct_ccbuf_collect_read(uct_ccbuf_conn_t *conn, uct_ccbuf_piece_t *piece)
{
    const void *data = piece->staging->address;

    if (conn->link->session != NULL) {
        data = uct_ccbuf_sealed_get_chunk(conn->link, data, piece->local.length,
                                          piece->seal);
        if (data == NULL) {
            return 0;
        }
    }

    ucs_copy_from_shared(piece->local.address, data, piece->local.length);
    return 1;
}

void uct_ccbuf_collect_completion(uct_ccbuf_conn_t *conn,
                                  uct_ccbuf_piece_t *piece)
{
    if ((piece->op != NULL) && (piece->staging != NULL)) {
        if (piece->type == UCT_CCBUF_PIECE_READ) {
            if (!uct_ccbuf_collect_read(conn, piece)) {
                return;
            }
        } else if (piece->type != UCT_CCBUF_PIECE_WRITE) {
            uct_ccbuf_collect_atomic(conn, piece);
        }
    }

    uct_ccbuf_piece_finish(conn, piece);
}

static void uct_ccbuf_collect_refusal(uct_ccbuf_conn_t *conn,
                                      uct_ccbuf_piece_t *piece,
                                      ucs_region_verdict_t verdict)
{
    const uct_ccbuf_hub_t *hub = &conn->engine->hub;
    const char *cause          = ucs_region_verdict_string(verdict);

    if (piece->op == NULL) {
        return;
    }

    /* A peer that gives a rendezvous up ends its key, which is no fault of the
     * program's. The status is that of UCX's own transports, which UCP expects.
     */
    ucs_log((verdict == UCS_REGION_BAD_TOKEN) ? hub->params.failure_level :
                                                UCS_LOG_LEVEL_ERROR,
            "%s: %s refused %s: %s", hub->port.name, conn->link->peer_name,
            uct_ccbuf_op_name(piece->op->type), cause);
    if (piece->op->ep != NULL) {
        uct_ccbuf_ep_fail(piece->op->ep, UCS_ERR_CONNECTION_RESET, cause);
    }
}

/* Returns whether the payload is what the piece waits for */
static int
uct_ccbuf_collect_data(uct_ccbuf_piece_t *piece, const uct_ccbuf_frame_t *frame)
{
    uct_ccbuf_seg_t *local = &piece->local;
    size_t length          = frame->payload_length;

    if ((frame->arg & UCT_CCBUF_REPLY_MORE) ? (length >= local->length) :
                                              (length != local->length)) {
        return 0;
    }

    if (piece->op != NULL) {
        ucs_copy(local->address, frame->payload, length);
    }

    local->address = UCS_PTR_BYTE_OFFSET(local->address, length);
    local->length -= length;
    return 1;
}

/* Returns whether the reply fits the request */
static int uct_ccbuf_collect_answer(uct_ccbuf_conn_t *conn,
                                    uct_ccbuf_piece_t *piece,
                                    const uct_ccbuf_frame_t *frame)
{
    ucs_region_verdict_t verdict = frame->arg & UCT_CCBUF_REPLY_VERDICT;

    if (verdict != UCS_REGION_OK) {
        uct_ccbuf_collect_refusal(conn, piece, verdict);
    } else if ((piece->type == UCT_CCBUF_PIECE_RESULT) ||
               (piece->type == UCT_CCBUF_PIECE_GET)) {
        if (!uct_ccbuf_collect_data(piece, frame)) {
            return 0;
        }

        if (frame->arg & UCT_CCBUF_REPLY_MORE) {
            return 1;
        }
    } else if (piece->type == UCT_CCBUF_PIECE_GET_CHUNK) {
        if (frame->payload_length != conn->link->seal_size) {
            return 0;
        }

        memcpy(piece->seal, frame->payload, frame->payload_length);
        ++conn->tx.answered;
        ucs_list_del(&piece->in_conn);
        ucs_list_add_tail(&conn->filled, &piece->in_conn);
        uct_ccbuf_conn_kick(conn);
        return 1;
    }

    ++conn->tx.answered;
    uct_ccbuf_piece_finish(conn, piece);
    return 1;
}

void uct_ccbuf_collect_reply(uct_ccbuf_conn_t *conn,
                             const uct_ccbuf_frame_t *frame)
{
    const uct_ccbuf_frame_reply_t *reply = frame->fixed;
    uint32_t before                      = reply->count - conn->tx.answered - 1;
    uct_ccbuf_piece_t *piece;

    if (before >= (conn->tx.requests - conn->tx.answered)) {
        uct_ccbuf_link_violation(conn->link, "a reply to no request");
        return;
    }

    uct_ccbuf_lease_set_tight(conn, frame->arg);

    for (;; --before) {
        piece = ucs_list_head(&conn->requests, uct_ccbuf_piece_t, in_conn);
        if ((before == 0) || (piece->type != UCT_CCBUF_PIECE_ACK)) {
            break;
        }

        ++conn->tx.answered;
        uct_ccbuf_piece_finish(conn, piece);
    }

    if ((before > 0) || !uct_ccbuf_collect_answer(conn, piece, frame)) {
        uct_ccbuf_link_violation(conn->link,
                                 "a reply that does not fit its request");
    }
}

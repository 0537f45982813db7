/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The life of ops and their pieces. An op is finished when it is all issued and
 * has no pieces left; a flush must also be its endpoint's oldest. A finished op
 * that has callbacks waits on the engine's done list for the owner.
 */

#ifndef UCT_CCBUF_OP_H_
#define UCT_CCBUF_OP_H_

#include "conn.h"

/* Such as "a put" */
const char *uct_ccbuf_op_name(uct_ccbuf_op_type_t type);


/* It starts out issuing. NULL, with a log line, if there is no memory. */
uct_ccbuf_op_t *uct_ccbuf_op_create(uct_ccbuf_ep_t *ep,
                                    uct_ccbuf_op_type_t type,
                                    uct_completion_t *comp);


/* Free an op that has no pieces, and let its endpoint go on. No callbacks. */
void uct_ccbuf_op_retire(uct_ccbuf_op_t *op);


/* An op has left the endpoint: the flushes behind it, or a fence, may be over
 */
void uct_ccbuf_op_advance_ep(uct_ccbuf_ep_t *ep);

/* No more pieces will come */
void uct_ccbuf_op_issued(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op);


/* Cut the next bytes off an op's segments. length fits the present one. */
void uct_ccbuf_op_advance(uct_ccbuf_op_t *op, size_t length);


/* Copy what is not yet issued into the engine's scratch, and take that over */
void uct_ccbuf_op_keep_data(uct_ccbuf_op_t *op);


/*
 * Drop what is not posted and disown what the peer has. An op ends only once
 * the NIC is done with the user's memory. One whose sender was told UCS_OK
 * goes on, without its endpoint; if it is direct RDMA, only with keeps_rdma.
 */
void uct_ccbuf_op_cancel_all(uct_ccbuf_ep_t *ep, ucs_status_t status,
                             int keeps_rdma);


/* All messages are acknowledged, so no flush need wait for the reply to its
 * SYNC */
void uct_ccbuf_op_release_flushes(uct_ccbuf_conn_t *conn);


/* The link is gone: end every op and piece of the conn */
void uct_ccbuf_op_drop_all(uct_ccbuf_conn_t *conn);


/* A piece on a list of the conn; op may be NULL. Without memory, the link
 * fails. */
uct_ccbuf_piece_t *
uct_ccbuf_piece_create(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op,
                       uct_ccbuf_piece_type_t type, ucs_list_link_t *list);


/* Give back its staging and its lease, and finish its op if it was the last */
void uct_ccbuf_piece_finish(uct_ccbuf_conn_t *conn, uct_ccbuf_piece_t *piece);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The initiator's way out: cuts ops into pieces and sends each by its route.
 * A conn's ops are issued strictly in order, so one that waits for room, for a
 * lease or for a compare-swap loop holds back those behind it.
 */

#ifndef UCT_CCBUF_ISSUE_H_
#define UCT_CCBUF_ISSUE_H_

#include "conn.h"

/* Returns 1 if the op is all issued, and so may be gone; else it is queued */
int uct_ccbuf_issue_start(uct_ccbuf_op_t *op);


/* For an op that nothing is ordered with: it passes the queue, and needs no
 * open link yet */
void uct_ccbuf_issue_start_first(uct_ccbuf_op_t *op);


/* A request that does nothing, if it can go out now. op may be NULL. */
int uct_ccbuf_issue_sync(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op);


/* Returns whether nothing is left waiting. It may leave a batch open. */
int uct_ccbuf_issue_pump(uct_ccbuf_conn_t *conn);


/* The NIC has only add and compare-swap; the rest is a loop over the latter */
static inline int uct_ccbuf_issue_is_loop(const uct_ccbuf_op_t *op)
{
    unsigned opcode = op->arg & UCT_CCBUF_ATOMIC_OPCODE;

    return (opcode != UCT_ATOMIC_OP_ADD) && (opcode != UCT_ATOMIC_OP_CSWAP);
}

#endif

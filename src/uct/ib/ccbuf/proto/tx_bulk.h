/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The initiator's way out for data that moves by RDMA: straight to or from the
 * peer's shared memory, or through a lease.
 *
 * An outgoing chunk is copied to staging, perhaps by another thread, and is
 * then written to its lease. Its frame follows in the order of the ops: at once
 * on a link with ordered writes, and otherwise when the write has completed.
 * Until then no other message or request may go to that peer.
 *
 * A call that sends a fragment returns whether it went out. If not, the op has
 * not advanced, and the call can be repeated.
 */

#ifndef UCT_CCBUF_TX_BULK_H_
#define UCT_CCBUF_TX_BULK_H_

#include "op.h"

typedef enum {
    UCT_CCBUF_BULK_WAITS,
    UCT_CCBUF_BULK_SENT,
    UCT_CCBUF_BULK_NO_LEASE /* The data must go in frames */
} uct_ccbuf_bulk_result_t;


/* Whether RDMA can move this memory now */
int uct_ccbuf_tx_bulk_can_post(uct_ccbuf_peer_t *peer,
                               const uct_ccbuf_seg_t *local);


/* Send the next fragment of a put or a get on shared remote memory */
int uct_ccbuf_tx_bulk_direct(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op);


/* Send, or ask for, the op's next bytes through a lease */
uct_ccbuf_bulk_result_t
uct_ccbuf_tx_bulk_leased(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op);


/* Send the outgoing chunks that are ready, and read the filled ones. Returns
 * whether none is left. It may leave a batch open. */
int uct_ccbuf_tx_bulk_resume(uct_ccbuf_peer_t *peer);

#endif

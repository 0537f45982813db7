/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What an endpoint waits for, and how it ends: flush, fence, cancel and
 * failure.
 *
 * Most operations are tracked by an op. The shortest are not: a message, an
 * inline write and a posted add. A flush covers those with a mark on the link.
 */

#ifndef UCT_CCBUF_FLUSH_H_
#define UCT_CCBUF_FLUSH_H_

#include "op.h"

/* UCS_OK, UCS_INPROGRESS or an error, as UCT's flush */
ucs_status_t uct_ccbuf_flush_start(uct_ccbuf_ep_t *ep, unsigned flags,
                                   uct_completion_t *comp);


/* Later operations wait for earlier ones. Without memory the endpoint fails. */
void uct_ccbuf_flush_fence(uct_ccbuf_ep_t *ep);


/* Queue an op for a mark ahead of all others. It needs no open link yet. */
ucs_status_t
uct_ccbuf_flush_mark_first(uct_ccbuf_ep_t *ep, uct_ccbuf_op_type_t type,
                           uct_ccbuf_mark_type_t mark, uct_completion_t *comp);


/* Finish the ops whose marks have passed; returns whether none is left */
int uct_ccbuf_flush_follow_marks(uct_ccbuf_peer_t *peer);


/* All that the peer's endpoints have sent is known to have arrived */
void uct_ccbuf_flush_confirm_all(uct_ccbuf_peer_t *peer);


/* End its ops with this status, and refuse new ones. See
 * uct_ccbuf_op_cancel_all(). */
void uct_ccbuf_ep_stop(uct_ccbuf_ep_t *ep, ucs_status_t status, int keeps_rdma);


/*
 * The same, and have the error handler called. cause, unless NULL, is a
 * constant that is logged if there is no handler.
 */
void uct_ccbuf_ep_fail(uct_ccbuf_ep_t *ep, ucs_status_t status,
                       const char *cause);


/* Returns whether it has failed. One whose idle link was lost does so now. */
int uct_ccbuf_ep_has_failed(uct_ccbuf_ep_t *ep);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Polls an iface on the progress thread while the owner is away, and wakes an
 * owner that sleeps.
 *
 * While the owner polls, the thread only looks at its count of progress calls,
 * at intervals that double up to a bound. Once that count stands still, the
 * thread arms the completion queue and works by events, with no timer. The
 * owner makes no system call either way.
 */

#ifndef UCT_CCBUF_ASYNC_H_
#define UCT_CCBUF_ASYNC_H_

#include <uct/ib/ccbuf/proto/iface.h>

ucs_status_t uct_ccbuf_async_start(uct_ccbuf_iface_t *iface);


/* Without the lock; waits for a handler that is running */
void uct_ccbuf_async_stop(uct_ccbuf_iface_t *iface);


/* With the lock: have event_fd signalled at the next news, or UCS_ERR_BUSY if
 * there is some already. An iface whose progress is disabled signals instead.
 */
ucs_status_t uct_ccbuf_async_arm(uct_ccbuf_iface_t *iface);


/* The iface's operations */
void uct_ccbuf_async_progress_enable(uct_iface_h tl_iface, unsigned flags);


void uct_ccbuf_async_progress_disable(uct_iface_h tl_iface, unsigned flags);

#endif

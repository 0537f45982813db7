/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The half of progress that needs no callback: it polls, acknowledges, executes
 * requests and sends what was waiting. Any thread may run it. The caller holds
 * the lock, which these calls may give up for a while. What they find for the
 * owner waits for delivery.h.
 */

#ifndef UCT_CCBUF_PROGRESS_H_
#define UCT_CCBUF_PROGRESS_H_

#include "frame_tx.h"

/* Events that one pass takes, so that it ends under any load */
#define UCT_CCBUF_PROGRESS_BATCH 16


/* One pass; returns how many events it took, and one more while copies run */
unsigned uct_ccbuf_progress_poll(uct_ccbuf_iface_t *iface);


/* For a caller that must wait in place: one pass, and a turn for other threads
 */
void uct_ccbuf_progress_wait(uct_ccbuf_iface_t *iface);


/* Run the timers that are due, and look for the device's events */
void uct_ccbuf_progress_timers(uct_ccbuf_iface_t *iface);


/* Run the scheduled peers, and do the set-up that is due. Frames may be left in
 * the outbox. */
void uct_ccbuf_progress_run(uct_ccbuf_iface_t *iface);


/* The end of a pass: the same, and send those frames */
void uct_ccbuf_progress_finish(uct_ccbuf_iface_t *iface);


/* With nothing else to do while other threads copy: do one of the copies that
 * wait, with the lock free, and go on with those that are done */
void uct_ccbuf_progress_copy(uct_ccbuf_iface_t *iface);


static inline int uct_ccbuf_progress_is_copying(const uct_ccbuf_iface_t *iface)
{
    return !ucs_list_is_empty(&iface->copies.chunks);
}

static inline void uct_ccbuf_progress_close_outbox(uct_ccbuf_iface_t *iface)
{
    if (iface->outbox.peer != NULL) {
        uct_ccbuf_outbox_close(iface->outbox.peer);
    }
}

#endif

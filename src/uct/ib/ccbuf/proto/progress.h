/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The half of progress that needs no callback: it polls, acknowledges, executes
 * requests and sends what was waiting. Any thread may run it. The caller holds
 * the lock, which these calls may give up for a while. What they find for the
 * owner waits for delivery.h.
 */

#ifndef UCT_CCBUF_PROGRESS_H_
#define UCT_CCBUF_PROGRESS_H_

#include "iface.h"

/* Events that one pass takes, so that it ends under any load */
#define UCT_CCBUF_PROGRESS_BATCH 16


/* One pass; returns how many events it took */
unsigned uct_ccbuf_progress_poll(uct_ccbuf_iface_t *iface);


/* For a caller that must wait in place: one pass, and a turn for other threads
 */
void uct_ccbuf_progress_wait(uct_ccbuf_iface_t *iface);


/* Run the timers that are due, and look for the device's events */
void uct_ccbuf_progress_timers(uct_ccbuf_iface_t *iface);


/* The end of a pass: run the scheduled peers, and do the set-up that is due */
void uct_ccbuf_progress_finish(uct_ccbuf_iface_t *iface);

#endif

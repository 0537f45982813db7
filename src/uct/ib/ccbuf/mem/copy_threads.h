/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The threads of the copy pool: how many there are, and when they sleep. They
 * know only how much work waits; copy_queue.c has the work itself.
 */

#ifndef UCT_CCBUF_COPY_THREADS_H_
#define UCT_CCBUF_COPY_THREADS_H_

/* Takes one piece of work, if any is left, and does it. thread counts from 0.
 */
typedef void (*uct_ccbuf_copy_serve_t)(unsigned thread);


/* One fewer than the cores that the process may use, up to a cap */
unsigned uct_ccbuf_copy_threads_auto(void);


unsigned uct_ccbuf_copy_threads_count(void);


/*
 * Starts up to count more, to a total of at most limit. After a failure it
 * tries none for a second. The caller lets only one thread at a time start or
 * stop.
 */
void uct_ccbuf_copy_threads_start(unsigned count, unsigned limit,
                                  uct_ccbuf_copy_serve_t serve);


/* Joins them all. No work waits. */
void uct_ccbuf_copy_threads_stop(void);


/* After each piece of work was offered, and after anyone took it. The first may
 * wake a thread. */
void uct_ccbuf_copy_threads_work_added(void);

void uct_ccbuf_copy_threads_work_taken(void);


/* In a forked child */
void uct_ccbuf_copy_threads_disown(void);

#endif

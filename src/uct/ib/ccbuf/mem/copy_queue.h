/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The copy jobs of one iface, and the pool of threads that serves all such
 * queues of the process in turn. Jobs start in order, and may end in any.
 *
 * A pool thread calls nothing back and takes no iface's lock: the iface polls
 * uct_ccbuf_copy_job_is_done(). Threads start when jobs first wait, sleep while
 * none does, and end with the last queue. No job depends on them, since
 * uct_ccbuf_copy_queue_help() runs what they do not.
 */

#ifndef UCT_CCBUF_COPY_QUEUE_H_
#define UCT_CCBUF_COPY_QUEUE_H_

#include "copy_job.h"

#include <ucs/sys/string.h>

#define UCT_CCBUF_COPY_THREADS_AUTO ((unsigned)UCS_ULUNITS_AUTO)


typedef struct uct_ccbuf_copy_queue uct_ccbuf_copy_queue_t;


/* threads is the value of UCX_CCBUF_THREADS. None is started here. */
ucs_status_t
uct_ccbuf_copy_queue_create(unsigned threads, uct_ccbuf_copy_queue_t **queue_p);


/* It has no jobs. The last one joins the threads. */
void uct_ccbuf_copy_queue_destroy(uct_ccbuf_copy_queue_t *queue);


/* Whether the pool may use any for this queue */
int uct_ccbuf_copy_queue_has_threads(const uct_ccbuf_copy_queue_t *queue);


unsigned uct_ccbuf_copy_queue_max_threads(const uct_ccbuf_copy_queue_t *queue);


/* Under the iface's lock: run a job here and now */
void uct_ccbuf_copy_queue_run(uct_ccbuf_copy_queue_t *queue,
                              uct_ccbuf_copy_job_t *job);


/* Under the iface's lock. It allocates nothing and starts no thread, but may
 * wake one. */
void uct_ccbuf_copy_queue_submit(uct_ccbuf_copy_queue_t *queue,
                                 uct_ccbuf_copy_job_t *job);


/*
 * Without the iface's lock, from any number of threads: start pool threads for
 * the jobs that wait, and run the oldest of those. Returns whether it ran one.
 * In a forked child an inherited queue runs none.
 */
int uct_ccbuf_copy_queue_help(uct_ccbuf_copy_queue_t *queue);


/* Under the iface's lock: run a submitted job here if nobody has started it, or
 * else wait until it is done */
void uct_ccbuf_copy_queue_finish(uct_ccbuf_copy_queue_t *queue,
                                 uct_ccbuf_copy_job_t *job);


/* In a forked child: forget the parent's threads and queues */
void uct_ccbuf_copy_queue_disown(void);

#endif

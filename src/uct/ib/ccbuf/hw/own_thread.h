/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What all threads of ours have in common: the program does not notice them.
 * They take none of its signals, and a fork waits for their work. Otherwise a
 * child could inherit a lock that one of them holds in another library, such as
 * the one in UCX's hook of mmap(), and would wait for it for ever.
 */

#ifndef UCT_CCBUF_OWN_THREAD_H_
#define UCT_CCBUF_OWN_THREAD_H_

#include <pthread.h>


/* Returns 0, or the error's number */
int uct_ccbuf_own_thread_create(pthread_t *id, void *(*func)(void *),
                                void *arg);


/* Around each piece of work. They do not nest. */
void uct_ccbuf_own_thread_begin_work(void);

void uct_ccbuf_own_thread_end_work(void);


/* Before a fork: let the work in hand finish, and none begin */
void uct_ccbuf_own_threads_pause(void);


/* After it, in the parent */
void uct_ccbuf_own_threads_resume(void);


/* After it, in the child */
void uct_ccbuf_own_threads_disown(void);

#endif

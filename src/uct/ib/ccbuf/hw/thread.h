/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The progress thread: one for the process, which waits on descriptors and runs
 * their handlers one at a time. It exists only while there is a descriptor.
 *
 * UCX's async thread would not do. It does not survive a fork, and a child's
 * descriptors would wake the parent's.
 */

#ifndef UCT_CCBUF_THREAD_H_
#define UCT_CCBUF_THREAD_H_

#include <ucs/datastruct/list.h>

#include <stdint.h>
#include <sys/epoll.h>


/* events are epoll's. One with EPOLLERR or EPOLLHUP is the last. */
typedef void (*uct_ccbuf_handler_func_t)(void *arg, uint32_t events);


typedef struct {
    int fd;
    uct_ccbuf_handler_func_t func;
    void *arg;
    ucs_list_link_t in_thread;
} uct_ccbuf_handler_t;


/* Has func called whenever fd has these events. Returns 0, or -1 with the cause
 * in errno. */
int uct_ccbuf_thread_add(uct_ccbuf_handler_t *handler, int fd, uint32_t events,
                         uct_ccbuf_handler_func_t func, void *arg);


/* Have a handler with EPOLLONESHOT called again. It must not be removed
 * meanwhile. */
void uct_ccbuf_thread_rearm(uct_ccbuf_handler_t *handler, uint32_t events);


/* Waits for the handler if it is running, so not for handlers to call */
void uct_ccbuf_thread_remove(uct_ccbuf_handler_t *handler);


/* In a forked child: forget the parent's thread and all its handlers */
void uct_ccbuf_thread_disown(void);

#endif

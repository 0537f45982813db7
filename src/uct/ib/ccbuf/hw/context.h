/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The process's one verbs context for a device, which all its domains share.
 * A context takes a doorbell page, and its thread domains one more for every
 * two. A virtual function has only a few hundred, for the whole guest.
 *
 * Protection domains and settings are not shared; see device.h.
 */

#ifndef UCT_CCBUF_CONTEXT_H_
#define UCT_CCBUF_CONTEXT_H_

#include "thread.h"

#include <infiniband/verbs.h>
#include <pthread.h>

/* What to do about a lack of doorbell pages */
#define UCT_CCBUF_DOORBELL_REMEDY \
    "run fewer ranks or workers on the node, or on the host raise " \
    "VF_LOG_BAR_SIZE with mlxconfig (PF_LOG_BAR_SIZE for a physical function)"


typedef struct {
    struct ibv_context *verbs;
    struct {
        pthread_mutex_t handler_lock; /* Taken first */
        pthread_mutex_t list_lock;
        pthread_mutex_t read_lock; /* Taken last; either it or list_lock keeps
                                      the list as it is */
        ucs_list_link_t listeners;
        uct_ccbuf_handler_t handler;
    } events;
    /* libefa forgets a queue pair's number only after the kernel has freed it,
     * and would then forget another thread's new one. So on an EFA this covers
     * their creation and destruction. */
    pthread_mutex_t qp_lock;
    int has_failed; /* Atomic */

    /* The rest belongs to context.c */
    ucs_list_link_t in_process; /* Empty once it is no longer handed out */
    unsigned refcount;
} uct_ccbuf_context_t;


/* Never one whose device has failed. NULL leaves the cause in errno. */
uct_ccbuf_context_t *uct_ccbuf_context_get(struct ibv_device *device);


void uct_ccbuf_context_put(uct_ccbuf_context_t *context);


/* In a forked child: leave all contexts to the parent, and start with none */
void uct_ccbuf_context_disown(void);

#endif

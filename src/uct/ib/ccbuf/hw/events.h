/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A device's asynchronous events. The progress thread takes them while anyone
 * listens, leaves word, and notifies: the listener acts under its own lock. The
 * listeners of all domains are on the one context that those share.
 */

#ifndef UCT_CCBUF_EVENTS_H_
#define UCT_CCBUF_EVENTS_H_

#include "device.h"

enum {
    UCT_CCBUF_NEWS_PORT = 1
                          << 0, /* Its state or its address may have changed */
    UCT_CCBUF_NEWS_DEVICE = 1 << 1, /* The device has failed, or is gone */
    UCT_CCBUF_NEWS_CQ     = 1 << 2 /* The completion queue has failed */
};


typedef struct uct_ccbuf_listener {
    ucs_list_link_t list;
    unsigned port_number;
    const struct ibv_cq *cq;
    void (*notify)(void *arg); /* On the progress thread, when there is news */
    void *arg;
    /* In its place, if another thread has read the event. That one holds no
     * iface's lock, and must not do the listener's work. */
    void (*wake)(struct uct_ccbuf_listener *listener);
    unsigned news; /* Atomic */
} uct_ccbuf_listener_t;


ucs_status_t uct_ccbuf_events_listen(uct_ccbuf_device_t *device,
                                     uct_ccbuf_listener_t *listener);

/* Not from the progress thread */
void uct_ccbuf_events_unlisten(uct_ccbuf_device_t *device,
                               uct_ccbuf_listener_t *listener);


/*
 * Wait until a queue pair in error takes no more from its shared receive queue,
 * and has completed what it took. Returns 0 if the time ran out. Any thread may
 * call it, without an iface's lock, once the device has had a listener.
 */
int uct_ccbuf_events_await_last_receive(uct_ccbuf_device_t *device,
                                        struct ibv_qp *qp, unsigned msec);

#endif

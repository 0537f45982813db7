/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An endpoint, and its queue of UCT's pending requests. An endpoint is a
 * reference to a peer with its own flush, fence and failure; none of those
 * affects the peer's others.
 */

#ifndef UCT_CCBUF_PENDING_H_
#define UCT_CCBUF_PENDING_H_

#include "peer.h"

/* What we keep in a pending request */
#define uct_ccbuf_pending_link(_req) ((ucs_list_link_t *)(void *)(_req)->priv)
#define uct_ccbuf_pending_req(_link) \
    ucs_container_of((void *)(_link), uct_pending_req_t, priv)


/* What an endpoint has had the NIC do to the peer's registered memory */
enum {
    UCT_CCBUF_RDMA_ANY       = 1 << 0, /* Since it was last cancelled */
    UCT_CCBUF_RDMA_WRITE     = 1 << 1, /* Since its last remote flush */
    UCT_CCBUF_RDMA_UNTRACKED = 1
                               << 2 /* An inline write, since its last fence */
};


typedef struct uct_ccbuf_ep {
    uct_ep_t super;
    uct_ccbuf_peer_t *peer;
    unsigned gate;
    ucs_status_t status; /* Why it has failed */
    uint8_t rdma; /* UCT_CCBUF_RDMA_xx */
    uint8_t lacked_credit; /* That is why it was last refused */
    const char *cause; /* The status in words, if the log has not had them; or
                          NULL */
    ucs_list_link_t ops; /* Oldest first, until their callbacks run */
    ucs_list_link_t pending;
    ucs_list_link_t in_peer;
    ucs_list_link_t in_dirty;
    ucs_list_link_t in_turn; /* The peer's waiting list, or the iface's dispatch
                                or failed */
} uct_ccbuf_ep_t;


/* Whether the operation that it was last refused could go now */
int uct_ccbuf_pending_can_retry(const uct_ccbuf_ep_t *ep);


/* Line its requests up: for dispatch if they can go on, and else to wait */
void uct_ccbuf_pending_schedule(uct_ccbuf_ep_t *ep);


/* The same for all of the peer's endpoints that wait */
void uct_ccbuf_pending_wake(uct_ccbuf_peer_t *peer);


ucs_status_t uct_ccbuf_pending_add(uct_ccbuf_ep_t *ep, uct_pending_req_t *req);


static inline uct_ccbuf_ep_t *uct_ccbuf_ep(uct_ep_h ep)
{
    return ucs_derived_of(ep, uct_ccbuf_ep_t);
}

static inline uct_ccbuf_iface_t *uct_ccbuf_ep_iface(const uct_ccbuf_ep_t *ep)
{
    return uct_ccbuf_iface(ep->super.iface);
}

#endif

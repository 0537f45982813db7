/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An endpoint's own state: when it may send, what a flush or a fence waits for,
 * its pending requests, and its failure. None of it affects the other endpoints
 * of its conn. The caller holds the engine's lock.
 */

#ifndef UCT_CCBUF_EP_H_
#define UCT_CCBUF_EP_H_

#include "conn.h"

/* What we keep in a pending request */
#define uct_ccbuf_pending_link(_req) ((ucs_list_link_t *)(void *)(_req)->priv)
#define uct_ccbuf_pending_req(_link) \
    ucs_container_of((void *)(_link), uct_pending_req_t, priv)


ucs_status_t uct_ccbuf_ep_init(uct_ccbuf_ep_t *ep, uct_ccbuf_engine_t *engine,
                               const uct_ccbuf_peer_t *peer);


/* It must have no ops left */
void uct_ccbuf_ep_cleanup(uct_ccbuf_ep_t *ep);


/* Before it is destroyed: end its ops, but for those whose caller was told
 * UCS_OK */
void uct_ccbuf_ep_abandon(uct_ccbuf_ep_t *ep);


/* End its ops with this status, refuse new ones, and have the error handler
 * called. cause, unless NULL, is a constant that is logged if there is no
 * handler. */
void uct_ccbuf_ep_fail(uct_ccbuf_ep_t *ep, ucs_status_t status,
                       const char *cause);


ucs_status_t uct_ccbuf_ep_check_gate(uct_ccbuf_ep_t *ep, int is_tracked);


/* Whether the operation that it was last refused could go now */
int uct_ccbuf_ep_can_retry(const uct_ccbuf_ep_t *ep);


/* Line its pending requests up: for dispatch if they can go on, else to wait */
void uct_ccbuf_ep_schedule(uct_ccbuf_ep_t *ep);


void uct_ccbuf_ep_wake_all(uct_ccbuf_conn_t *conn);


ucs_status_t
uct_ccbuf_ep_add_pending(uct_ccbuf_ep_t *ep, uct_pending_req_t *req);


/* Move its pending requests to the given list */
void uct_ccbuf_ep_take_pending(uct_ccbuf_ep_t *ep, ucs_list_link_t *list);


/* UCS_OK, UCS_INPROGRESS or an error, as UCT's flush */
ucs_status_t uct_ccbuf_ep_start_flush(uct_ccbuf_ep_t *ep, unsigned flags,
                                      uct_completion_t *comp);


void uct_ccbuf_ep_set_fence(uct_ccbuf_ep_t *ep);

/* Have the endpoint fail, in time, if its peer is gone. comp, unless NULL, gets
 * the answer. */
ucs_status_t
uct_ccbuf_ep_check_peer(uct_ccbuf_ep_t *ep, uct_completion_t *comp);


/*
 * May the endpoint start an operation? One that is not tracked by an op is
 * known to have arrived only after the next flush.
 */
static UCS_F_ALWAYS_INLINE ucs_status_t uct_ccbuf_ep_admit(uct_ccbuf_ep_t *ep,
                                                           int is_tracked)
{
    unsigned ignored = is_tracked ? UCT_CCBUF_GATE_CONFIRMED : 0;

    if (ucs_likely(((ep->gate & ~ignored) | ep->conn->gate) == 0)) {
        return UCS_OK;
    }

    return uct_ccbuf_ep_check_gate(ep, is_tracked);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* An endpoint's life, and whether it may start an operation. The caller holds
 * the lock. */

#ifndef UCT_CCBUF_EP_H_
#define UCT_CCBUF_EP_H_

#include "flush.h"

ucs_status_t uct_ccbuf_ep_init(uct_ccbuf_ep_t *ep, uct_ccbuf_iface_t *iface,
                               const uct_ccbuf_peer_addr_t *addr);


/* Ends its ops, with their callbacks; but those whose caller was told UCS_OK go
 * on without it */
void uct_ccbuf_ep_cleanup(uct_ccbuf_ep_t *ep);


/* Have the endpoint fail, in time, if its peer is gone. comp, unless NULL, gets
 * the answer. */
ucs_status_t
uct_ccbuf_ep_check_peer(uct_ccbuf_ep_t *ep, uct_completion_t *comp);


/* It may have to make a link, and so give the lock up */
ucs_status_t uct_ccbuf_ep_admit_slow(uct_ccbuf_ep_t *ep, int is_tracked);


/* Whether an operation needs no closer look. One that no op tracks must be
 * covered by the next flush. */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_ep_is_clear(const uct_ccbuf_ep_t *ep, int is_tracked)
{
    return ((ep->gate & ~(is_tracked ? UCT_CCBUF_GATE_CONFIRMED : 0)) |
            ep->peer->gate) == 0;
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_ccbuf_ep_admit(uct_ccbuf_ep_t *ep,
                                                           int is_tracked)
{
    return ucs_likely(uct_ccbuf_ep_is_clear(ep, is_tracked)) ?
                   UCS_OK :
                   uct_ccbuf_ep_admit_slow(ep, is_tracked);
}

/* The same, and with credit for an active message */
static UCS_F_ALWAYS_INLINE ucs_status_t
uct_ccbuf_ep_admit_am(uct_ccbuf_ep_t *ep)
{
    ucs_status_t status = uct_ccbuf_ep_admit(ep, 0);

    if (ucs_likely(status == UCS_OK) &&
        ucs_unlikely(!uct_ccbuf_peer_has_credit(ep->peer))) {
        ep->lacked_credit = 1;
        ++uct_ccbuf_ep_iface(ep)->counters.credit_stalls;
        uct_ccbuf_peer_watch(ep->peer);
        return UCS_ERR_NO_RESOURCE;
    }

    return status;
}

#endif

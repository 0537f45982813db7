/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The initiator's side of leases. Bulk data for a peer's private memory passes
 * through a chunk of the peer's staging, which we ask for by slot, use, and
 * return.
 *
 * A lease is kept between operations, which saves a round trip, and is returned
 * once it lies idle. While the target says that its staging is low, each goes
 * back after one use.
 */

#ifndef UCT_CCBUF_LEASE_CLIENT_H_
#define UCT_CCBUF_LEASE_CLIENT_H_

#include "peer.h"

/* Each mask has a bit for each slot, the number that names a lease */
typedef struct uct_ccbuf_lease_client {
    uct_ccbuf_peer_t *peer;
    uint32_t asked; /* And not yet granted */
    uint32_t held;
    uint32_t busy; /* In use by a fragment; held, or only asked for */
    uint32_t landing; /* Its frame waits until the write to it has completed */
    uint32_t to_ask, to_return; /* For the next LEASE frame */
    int is_low; /* The last reply or grant said that staging is low */
    int is_refused; /* The target has no chunk for us, until its next grant */
    int was_used; /* Since the last look for idle leases */
    ucs_list_link_t outgoing; /* Requests whose chunk is being copied, or whose
                                 frame waits; in order */
    ucs_list_link_t
            filled; /* Fragments of gets whose chunk is ready to be read */
    ucs_list_link_t in_holders;
    uct_ccbuf_frame_grant_t chunks[UCT_CCBUF_MAX_LEASES];
} uct_ccbuf_lease_client_t;


typedef enum {
    UCT_CCBUF_LEASE_READY,
    UCT_CCBUF_LEASE_WAIT, /* One will come, or come free */
    UCT_CCBUF_LEASE_REFUSED /* Go on without */
} uct_ccbuf_lease_state_t;


void uct_ccbuf_lease_client_init(uct_ccbuf_iface_t *iface);


/* Whether a lease is free to take. If not, the next LEASE frame asks for more,
 * up to useful, the number of chunks that the op has left. */
uct_ccbuf_lease_state_t
uct_ccbuf_lease_client_want(uct_ccbuf_peer_t *peer, size_t useful);


/* Mark a free lease as busy, and return its slot. If we hold none, that is the
 * first that we have asked for. */
int uct_ccbuf_lease_client_take(uct_ccbuf_peer_t *peer);


/* A fragment is done with the lease. We keep it, unless staging is low. */
void uct_ccbuf_lease_client_put(uct_ccbuf_peer_t *peer, int lease);


/* Act on a GRANT or a NO_CHUNK frame; returns 0 if we had not asked */
int uct_ccbuf_lease_client_receive(uct_ccbuf_peer_t *peer,
                                   const uct_ccbuf_frame_t *frame);


/* Send the LEASE frame that is due; returns 0 if it must wait */
int uct_ccbuf_lease_client_send(uct_ccbuf_peer_t *peer);


/* The link is gone, and no fragment is left */
void uct_ccbuf_lease_client_reset(uct_ccbuf_peer_t *peer);


/* From the arg of a reply */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_lease_client_set_low(uct_ccbuf_peer_t *peer, uint8_t arg)
{
    if (peer->leases != NULL) {
        peer->leases->is_low = arg & UCT_CCBUF_STAGING_LOW;
    }
}

/* Whether we have only asked for leases, and no fragment counts on one yet */
static inline int uct_ccbuf_lease_client_has_none(const uct_ccbuf_peer_t *peer)
{
    return ((peer->leases->held | peer->leases->busy) == 0) &&
           (peer->leases->asked != 0);
}

/* The list of filled fragments; NULL if there are none */
static inline ucs_list_link_t *
uct_ccbuf_lease_client_filled(const uct_ccbuf_peer_t *peer)
{
    return ((peer->leases == NULL) ||
            ucs_list_is_empty(&peer->leases->filled)) ?
                   NULL :
                   &peer->leases->filled;
}

#endif

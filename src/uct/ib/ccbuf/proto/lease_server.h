/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The target's side of leases. Peers that want a chunk of our staging get one
 * each in turn, as far as their share of the budget goes.
 *
 * A lease cannot be taken back from a peer that has stopped, since its NIC may
 * still write there. So a peer that has none, and can get none, is told so. It
 * then sends its data in frames, which need nothing that other peers hold.
 */

#ifndef UCT_CCBUF_LEASE_SERVER_H_
#define UCT_CCBUF_LEASE_SERVER_H_

#include "peer.h"

/* Each mask has a bit for each of the peer's slots */
typedef struct uct_ccbuf_lease_server {
    uct_ccbuf_peer_t *peer;
    uint32_t wanted; /* And not yet granted */
    uint32_t granted;
    uint32_t to_grant; /* Granted, but the frame has not gone out */
    int is_refused; /* It has been told, or is to be told, that there is no
                       chunk */
    int owes_refusal;
    uct_ccbuf_share_t share; /* In the budget while it wants or holds any */
    ucs_list_link_t in_waiters;
    uct_ccbuf_buffer_t *chunks[UCT_CCBUF_MAX_LEASES];
} uct_ccbuf_lease_server_t;


void uct_ccbuf_lease_server_init(uct_ccbuf_iface_t *iface);


/* Act on a LEASE frame; returns 0 if it does not fit the state of the slots */
int uct_ccbuf_lease_server_receive(uct_ccbuf_peer_t *peer,
                                   const uct_ccbuf_frame_lease_t *lease);


/* The chunk that a request names; NULL if the peer holds no such lease */
void *uct_ccbuf_lease_server_use(uct_ccbuf_peer_t *peer,
                                 const uct_ccbuf_frame_chunk_t *chunk);


/* Whether the peer has asked for this slot, and has not been granted it */
int uct_ccbuf_lease_server_is_wanted(const uct_ccbuf_peer_t *peer,
                                     uint32_t lease);


/* Whether the peer holds no lease, and will soon be granted one or refused */
int uct_ccbuf_lease_server_is_undecided(const uct_ccbuf_peer_t *peer);


/* After the pool has grown, or has failed to: grant, or refuse, all that wait
 */
void uct_ccbuf_lease_server_serve_all(uct_ccbuf_iface_t *iface);


/* Send the GRANT and NO_CHUNK frames that are due; returns 0 if some must wait
 */
int uct_ccbuf_lease_server_send(uct_ccbuf_peer_t *peer);


/* The link is gone */
void uct_ccbuf_lease_server_reset(uct_ccbuf_peer_t *peer);


/* UCT_CCBUF_STAGING_LOW or 0, for our replies and grants */
static inline unsigned
uct_ccbuf_lease_server_flags(const uct_ccbuf_iface_t *iface)
{
    return (iface->leases.budget.used > (iface->leases.budget.total / 2)) ?
                   UCT_CCBUF_STAGING_LOW :
                   0;
}

#endif

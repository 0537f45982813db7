/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Leases on the target's staging, from both sides. The initiator asks for
 * chunks by slot, uses each for any number of requests, and returns it.
 *
 * The target serves its waiters in turn, and lets no peer have more than half
 * of the pool. While half is free, leases may be kept between operations, which
 * saves a round trip; one that then lies idle is returned after a short while.
 * Beyond that the target calls its staging tight, and each lease comes back
 * after a single use.
 */

#ifndef UCT_CCBUF_LEASE_H_
#define UCT_CCBUF_LEASE_H_

#include "conn.h"

/* Whether one is free to take. If not, ask for as many as could be used. */
int uct_ccbuf_lease_is_ready(uct_ccbuf_conn_t *conn, size_t useful);


int uct_ccbuf_lease_take(uct_ccbuf_conn_t *conn);


void uct_ccbuf_lease_put(uct_ccbuf_conn_t *conn, int lease);


/* arg is that of a reply or a grant */
void uct_ccbuf_lease_set_tight(uct_ccbuf_conn_t *conn, unsigned arg);


/* UCT_CCBUF_STAGING_TIGHT or 0, for our own replies and grants */
unsigned uct_ccbuf_lease_tightness(const uct_ccbuf_engine_t *engine);


/* The chunk that a request names; NULL if the peer holds no such lease */
void *uct_ccbuf_lease_find(const uct_ccbuf_conn_t *conn,
                           const uct_ccbuf_frame_chunk_t *chunk);


/* Act on a LEASE or a GRANT frame */
void uct_ccbuf_lease_input(uct_ccbuf_conn_t *conn,
                           const uct_ccbuf_frame_t *frame);


/* Returns whether all that is to be said of leases went out */
int uct_ccbuf_lease_pump(uct_ccbuf_conn_t *conn);


/* Return the leases that lie idle */
void uct_ccbuf_lease_expire(uct_ccbuf_engine_t *engine, uct_ccbuf_time_t now);


/* The link is gone, and no piece is left */
void uct_ccbuf_lease_reset(uct_ccbuf_conn_t *conn);

#endif

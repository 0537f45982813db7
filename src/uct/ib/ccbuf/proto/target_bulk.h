/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The target's side of requests that name a lease. Their copies may run at the
 * same time, on other threads, unless they write what another reads or writes.
 * Their replies keep the order of the requests, and all other requests and
 * messages wait for the copies before them.
 *
 * A call that returns 0 has failed the link.
 */

#ifndef UCT_CCBUF_TARGET_BULK_H_
#define UCT_CCBUF_TARGET_BULK_H_

#include "reply.h"

/* Check the request and start its copy. has_more: other input waits. */
int uct_ccbuf_target_bulk_start(uct_ccbuf_peer_t *peer,
                                const uct_ccbuf_frame_t *frame,
                                uct_ccbuf_reply_t *reply, int has_more);


/* Whether the reply can go out. No other may wait ahead of it. An early request
 * that gets no lease becomes a GET. */
int uct_ccbuf_target_bulk_is_ready(uct_ccbuf_peer_t *peer,
                                   uct_ccbuf_reply_t *reply);


/* Finish the copies of the waiting replies: all, or those to the user's memory
 */
int uct_ccbuf_target_bulk_wait(uct_ccbuf_peer_t *peer, int only_writes);


/* Whether a waiting reply names one of these slots */
int uct_ccbuf_target_bulk_uses(const uct_ccbuf_peer_t *peer, uint32_t slots);

#endif

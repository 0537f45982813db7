/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Runs a scheduled peer: sends all that was waiting, as far as the link has
 * room, and lets the link go if there is no more use for it.
 *
 * Replies and our own ops take turns to go first. Credit and leases that found
 * no room go before both the next time. No room is set aside, so a long frame
 * waits until enough is free at once.
 */

#ifndef UCT_CCBUF_PEER_SCHED_H_
#define UCT_CCBUF_PEER_SCHED_H_

#include "peer.h"

/* Frees the peer if it has no link, no endpoints and no messages, and waits for
 * no link */
void uct_ccbuf_peer_run(uct_ccbuf_peer_t *peer);

#endif

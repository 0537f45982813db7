/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The slow side of progress: making and destroying links, control datagrams,
 * and the size of the pools. These send the kernel commands, so the lock is
 * given up for each. One thread at a time does all of it; another that finds
 * work leaves it to that one.
 *
 * If a link cannot be made for lack of resources, its peer waits in line while
 * other links are reclaimed. It fails only if none has come back in half of the
 * connect time-out.
 */

#ifndef UCT_CCBUF_CONNECT_H_
#define UCT_CCBUF_CONNECT_H_

#include "peer.h"

void uct_ccbuf_connect_init(uct_ccbuf_iface_t *iface);


/* Have a link made to a peer that has none */
void uct_ccbuf_connect_request(uct_ccbuf_peer_t *peer);


/* Do all that is due. No other thread may be doing it. */
void uct_ccbuf_connect_run(uct_ccbuf_iface_t *iface);


/* In a forked child, whose links are its parent's */
void uct_ccbuf_connect_disown(void);

#endif

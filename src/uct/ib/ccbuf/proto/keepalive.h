/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finds dead peers. One that we only wait for, to reply or to give a lease or
 * credit, has nothing in flight that could fail, so it is probed now and then.
 * If its work gets no further for long, its state is logged.
 *
 * A peer that holds our leases is probed too, and so, far less often, is an
 * idle link that holds a queue pair. No user would ever find those dead.
 */

#ifndef UCT_CCBUF_KEEPALIVE_H_
#define UCT_CCBUF_KEEPALIVE_H_

#include "peer.h"

void uct_ccbuf_keepalive_init(uct_ccbuf_iface_t *iface);


/* The peer has a new link */
void uct_ccbuf_keepalive_add(uct_ccbuf_peer_t *peer);

#endif

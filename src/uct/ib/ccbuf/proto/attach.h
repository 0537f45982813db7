/* SPDX-License-Identifier: BSD-3-Clause */

/* What a peer does when it gets a link, and when it loses one */

#ifndef UCT_CCBUF_ATTACH_H_
#define UCT_CCBUF_ATTACH_H_

#include "peer.h"

/* is_ours: we asked for it */
void uct_ccbuf_peer_attach(uct_ccbuf_peer_t *peer, uct_ccbuf_link_t *link,
                           int is_ours);


/* Set-up: its link is down. End all work on it, and destroy it. */
void uct_ccbuf_peer_detach(uct_ccbuf_peer_t *peer);


/* Fail all of its endpoints. cause is as for uct_ccbuf_ep_fail(). */
void uct_ccbuf_peer_fail(uct_ccbuf_peer_t *peer, ucs_status_t status,
                         const char *cause);

#endif

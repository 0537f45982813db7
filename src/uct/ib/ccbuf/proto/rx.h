/* SPDX-License-Identifier: BSD-3-Clause */

/* The one dispatcher: it hands each frame, and each completion, to the part
 * that it is for */

#ifndef UCT_CCBUF_RX_H_
#define UCT_CCBUF_RX_H_

#include "peer.h"

/* has_more: other events may be waiting */
void uct_ccbuf_rx_event(uct_ccbuf_event_type_t type, uct_ccbuf_link_t *link,
                        void *data, size_t length, int has_more);


/* Any frame may bring credit for active messages, or room on the link */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_rx_header(uct_ccbuf_peer_t *peer, const uct_ccbuf_frame_hdr_t *hdr)
{
    peer->tx.credit.limit = hdr->am_limit;
    uct_ccbuf_peer_unblock(peer);
}

#endif

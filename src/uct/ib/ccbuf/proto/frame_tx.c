/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "frame_tx.h"

/* The NIC starts on this many frames while we copy the next ones */
#define UCT_CCBUF_FRAME_BATCH 8


void uct_ccbuf_frame_end_any(uct_ccbuf_peer_t *peer, uint8_t arg,
                             const void *fixed, const uct_ccbuf_draft_t *draft)
{
    uct_ccbuf_frame_end(UCT_CCBUF_KIND_ANY, peer, peer->link, arg, fixed,
                        (peer->batched != 0) ? UCT_CCBUF_LINK_BATCH : 0, draft);
    peer->batched += peer->batched != 0;
    if (peer->batched > UCT_CCBUF_FRAME_BATCH) {
        uct_ccbuf_frame_end_batch(peer);
        uct_ccbuf_frame_begin_batch(peer);
    }
}

int uct_ccbuf_frame_send(uct_ccbuf_peer_t *peer, uct_ccbuf_frame_type_t type,
                         uint8_t arg, const void *fixed, const void *payload,
                         size_t length)
{
    uct_ccbuf_draft_t draft;
    void *dest = uct_ccbuf_frame_begin(UCT_CCBUF_KIND_ANY, peer->link, type,
                                       length, 0, &draft);

    if (dest == NULL) {
        return 0;
    }

    if (payload != NULL) {
        ucs_copy(dest, payload, length);
    }

    uct_ccbuf_frame_end_any(peer, arg, fixed, &draft);
    return 1;
}

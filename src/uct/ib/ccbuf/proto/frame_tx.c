/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "frame_tx.h"

/* The NIC starts on this many frames while we copy the next ones */
#define UCT_CCBUF_FRAME_BATCH 8

/* To copy a longer frame twice more would cost more than a packet of its own */
#define UCT_CCBUF_OUTBOX_MAX_FRAME 1024


static int
uct_ccbuf_frame_fits(const uct_ccbuf_peer_t *peer, size_t length, int posts)
{
    return uct_ccbuf_link_call(UCT_CCBUF_KIND_ANY, &peer->iface->super,
                               has_room, peer->link, length, posts);
}

int uct_ccbuf_outbox_send(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_iface_t *iface = peer->iface;
    uct_ccbuf_link_tx_t tx;
    void *dest;

    if (!uct_ccbuf_outbox_has_frames(peer)) {
        return 1;
    }

    /* There was room when the last frame was added, but others draw on it too
     */
    dest = uct_ccbuf_link_call(UCT_CCBUF_KIND_ANY, &iface->super, reserve,
                               peer->link, iface->outbox.length, 0, &tx);
    if (dest == NULL) {
        peer->is_blocked = 1;
        return 0;
    }

    ucs_copy(dest, iface->outbox.frames, iface->outbox.length);
    uct_ccbuf_link_call(UCT_CCBUF_KIND_ANY, &iface->super, commit, peer->link,
                        iface->outbox.length, iface->outbox.flags, &tx);
    iface->outbox.length = 0;
    iface->outbox.bulk   = 0;
    iface->outbox.flags  = 0;
    return 1;
}

void uct_ccbuf_outbox_drop(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_iface_t *iface = peer->iface;

    if (iface->outbox.peer == peer) {
        peer->gate &= ~UCT_CCBUF_GATE_OUTBOX;
        iface->outbox.peer   = NULL;
        iface->outbox.length = 0;
        iface->outbox.bulk   = 0;
        iface->outbox.flags  = 0;
    }
}

int uct_ccbuf_outbox_close(uct_ccbuf_peer_t *peer)
{
    if (!uct_ccbuf_outbox_send(peer)) {
        return 0;
    }

    uct_ccbuf_outbox_drop(peer);
    return 1;
}

void uct_ccbuf_outbox_open(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_iface_t *iface = peer->iface;

    if ((iface->outbox.peer != peer) && uct_ccbuf_peer_is_open(peer) &&
        ((iface->outbox.peer == NULL) ||
         uct_ccbuf_outbox_close(iface->outbox.peer))) {
        iface->outbox.peer = peer;
        peer->gate |= UCT_CCBUF_GATE_OUTBOX;
        uct_ccbuf_link_iface_add_work(&iface->super);
    }
}

void uct_ccbuf_outbox_add_bulk(uct_ccbuf_peer_t *peer, size_t length)
{
    uct_ccbuf_iface_t *iface = peer->iface;

    if (uct_ccbuf_outbox_has_frames(peer)) {
        iface->outbox.bulk += length;
        if (iface->outbox.bulk >= uct_ccbuf_peer_chunk_size(peer)) {
            uct_ccbuf_outbox_send(peer);
        }
    }
}

/* Whether the frame can join those in the outbox */
static int
uct_ccbuf_outbox_takes(const uct_ccbuf_peer_t *peer, size_t length, int posts)
{
    size_t total = peer->iface->outbox.length + length;

    return (length <= UCT_CCBUF_OUTBOX_MAX_FRAME) &&
           (total <= peer->link->max_packet) &&
           uct_ccbuf_frame_fits(peer, total, posts);
}

void uct_ccbuf_outbox_reserve(uct_ccbuf_peer_t *peer, uct_ccbuf_draft_t *draft)
{
    uct_ccbuf_iface_t *iface = peer->iface;

    draft->start        = NULL;
    draft->is_in_outbox = uct_ccbuf_outbox_takes(peer, draft->length, 0);
    if (!draft->is_in_outbox) {
        if (!uct_ccbuf_outbox_send(peer)) {
            return;
        }

        draft->is_in_outbox = uct_ccbuf_outbox_takes(peer, draft->length, 0);
    }

    draft->start = draft->is_in_outbox ?
                           (iface->outbox.frames + iface->outbox.length) :
                           uct_ccbuf_link_call(UCT_CCBUF_KIND_ANY,
                                               &iface->super, reserve,
                                               peer->link, draft->length, 0,
                                               &draft->tx);
}

int uct_ccbuf_frame_has_room(uct_ccbuf_peer_t *peer,
                             uct_ccbuf_frame_type_t type, size_t payload,
                             int posts)
{
    size_t length = uct_ccbuf_frame_length(type, payload);

    return (uct_ccbuf_outbox_has_frames(peer) &&
            uct_ccbuf_outbox_takes(peer, length, posts)) ||
           (uct_ccbuf_outbox_send(peer) &&
            uct_ccbuf_frame_fits(peer, length, posts));
}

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
    void *dest = uct_ccbuf_frame_begin(UCT_CCBUF_KIND_ANY, peer, peer->link,
                                       type, length, 0, &draft);

    if (dest == NULL) {
        return 0;
    }

    if (payload != NULL) {
        ucs_copy(dest, payload, length);
    }

    uct_ccbuf_frame_end_any(peer, arg, fixed, &draft);
    return 1;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The one writer of frames. A frame is begun, its payload is written in place,
 * and it is ended. The hot entry points use these same calls, with constants
 * filled in.
 *
 * Short frames that are ready together share a packet, and so a work request
 * and a seal. A caller that knows of more to come opens the iface's outbox for
 * the peer, and the progress call closes it before it ends. Nothing else ever
 * holds a frame back.
 */

#ifndef UCT_CCBUF_FRAME_TX_H_
#define UCT_CCBUF_FRAME_TX_H_

#include "peer.h"

#include <uct/ib/ccbuf/link/dispatch.h>
#include <uct/ib/ccbuf/wire/trace.h>

/* The most payload for which a hot entry point tries its kind's tiny flags */
#define UCT_CCBUF_FRAME_TINY 32

/* A frame that has its place on the link, and is being written */
typedef struct {
    uct_ccbuf_frame_type_t type;
    size_t length; /* With the header */
    void *start;
    int is_in_outbox;
    uct_ccbuf_link_tx_t tx;
} uct_ccbuf_draft_t;


/* Begin and end, with a copy of the payload. Returns 0, having sent nothing, if
 * there is no room. */
int uct_ccbuf_frame_send(uct_ccbuf_peer_t *peer, uct_ccbuf_frame_type_t type,
                         uint8_t arg, const void *fixed, const void *payload,
                         size_t length);


/* The end of a frame that is part of a batch, if one is open */
void uct_ccbuf_frame_end_any(uct_ccbuf_peer_t *peer, uint8_t arg,
                             const void *fixed, const uct_ccbuf_draft_t *draft);


/* Whether a frame could be begun after this many posts. It may send the outbox,
 * to make room. */
int uct_ccbuf_frame_has_room(uct_ccbuf_peer_t *peer,
                             uct_ccbuf_frame_type_t type, size_t payload,
                             int posts);


/* From now on the peer's short frames gather, unless another peer's are stuck
 * in the outbox */
void uct_ccbuf_outbox_open(uct_ccbuf_peer_t *peer);


/* Send what has gathered for this peer, and go on gathering. Returns 0 if there
 * is no room; the peer is then blocked. */
int uct_ccbuf_outbox_send(uct_ccbuf_peer_t *peer);


/* The same, and if that succeeds gather no more */
int uct_ccbuf_outbox_close(uct_ccbuf_peer_t *peer);


/* The link is gone */
void uct_ccbuf_outbox_drop(uct_ccbuf_peer_t *peer);


/* The last frame stands for this much bulk data. The peer should start on that
 * while we copy more, so a whole chunk's worth is sent at once. */
void uct_ccbuf_outbox_add_bulk(uct_ccbuf_peer_t *peer, size_t length);


/* For uct_ccbuf_frame_begin(). Sets the draft's start, which is NULL if there
 * is no room. */
void uct_ccbuf_outbox_reserve(uct_ccbuf_peer_t *peer, uct_ccbuf_draft_t *draft);


static inline int uct_ccbuf_outbox_has_frames(const uct_ccbuf_peer_t *peer)
{
    return (peer->gate & UCT_CCBUF_GATE_OUTBOX) &&
           (peer->iface->outbox.length > 0);
}

/* Whether all frames that a mark would have to cover are at the peer */
static inline int uct_ccbuf_frame_all_arrived(const uct_ccbuf_peer_t *peer)
{
    return !uct_ccbuf_outbox_has_frames(peer) &&
           uct_ccbuf_link_ops(peer->link)->has_arrived(peer->link);
}

/*
 * Between these two, requests share doorbells. That suits bulk data, where
 * the CPU's time counts for more than one request's latency.
 */
static inline void uct_ccbuf_frame_begin_batch(uct_ccbuf_peer_t *peer)
{
    peer->batched += peer->batched == 0;
}

static inline void uct_ccbuf_frame_end_batch(uct_ccbuf_peer_t *peer)
{
    if (peer->batched != 0) {
        peer->batched = 0;
        uct_ccbuf_link_ops(peer->link)->push(peer->link);
    }
}

static UCS_F_ALWAYS_INLINE size_t
uct_ccbuf_frame_length(uct_ccbuf_frame_type_t type, size_t payload)
{
    return sizeof(uct_ccbuf_frame_hdr_t) + uct_ccbuf_frame_fixed_size(type) +
           payload;
}

static UCS_F_ALWAYS_INLINE size_t uct_ccbuf_frame_max_payload(
        const uct_ccbuf_peer_t *peer, uct_ccbuf_frame_type_t type)
{
    return peer->link->max_packet - uct_ccbuf_frame_length(type, 0);
}

/* Returns where the payload goes, or NULL if the link has no room. Unless NULL,
 * end it next. A hot entry point has seen that the outbox is not the peer's. */
static UCS_F_ALWAYS_INLINE void *
uct_ccbuf_frame_begin(uct_ccbuf_kind_t kind, uct_ccbuf_peer_t *peer,
                      uct_ccbuf_link_t *link, uct_ccbuf_frame_type_t type,
                      size_t payload, unsigned flags, uct_ccbuf_draft_t *draft)
{
    draft->type         = type;
    draft->length       = uct_ccbuf_frame_length(type, payload);
    draft->is_in_outbox = 0;
    assert(draft->length <= link->max_packet);

    if ((kind == UCT_CCBUF_KIND_ANY) && (peer->gate & UCT_CCBUF_GATE_OUTBOX)) {
        uct_ccbuf_outbox_reserve(peer, draft);
    } else {
        assert(!(peer->gate & UCT_CCBUF_GATE_OUTBOX));
        draft->start = uct_ccbuf_link_call(kind, link->iface, reserve, link,
                                           draft->length, flags, &draft->tx);
    }

    return ucs_likely(draft->start != NULL) ?
                   UCS_PTR_BYTE_OFFSET(draft->start, draft->length - payload) :
                   NULL;
}

/* Write payload into a frame that was begun with these flags */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_frame_copy(void *dest, const void *source, size_t length,
                     unsigned flags)
{
    if (flags & UCT_CCBUF_LINK_IN_PLACE) {
        ucs_copy_tiny(dest, source, length);
    } else {
        ucs_copy(dest, source, length);
    }
}

/* Every frame carries our credit for active messages */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_frame_end(uct_ccbuf_kind_t kind, uct_ccbuf_peer_t *peer,
                    uct_ccbuf_link_t *link, uint8_t arg, const void *fixed,
                    unsigned flags, const uct_ccbuf_draft_t *draft)
{
    uct_ccbuf_frame_hdr_t hdr = {draft->type, arg, draft->length - sizeof(hdr),
                                 peer->inbox.limit};

    peer->inbox.reported = hdr.am_limit;
    uct_ccbuf_frame_hdr_store(draft->start, hdr.type, arg, hdr.length,
                              hdr.am_limit);
    if (fixed != NULL) {
        memcpy(UCS_PTR_BYTE_OFFSET(draft->start, sizeof(hdr)), fixed,
               uct_ccbuf_frame_fixed_size(draft->type));
    }

    /* An iface that is opened with the trace on has no hot entry points */
    if ((kind == UCT_CCBUF_KIND_ANY) && uct_ccbuf_trace_is_on()) {
        uct_ccbuf_trace_frame(link->iface->port.name, "TX", link->peer_name,
                              hdr, fixed);
    }

    flags |= (draft->type <= UCT_CCBUF_FRAME_AM_PART) ? UCT_CCBUF_LINK_CONFIRM :
                                                        0;
    if ((kind == UCT_CCBUF_KIND_ANY) && draft->is_in_outbox) {
        peer->iface->outbox.length += draft->length;
        peer->iface->outbox.flags |= flags & UCT_CCBUF_LINK_CONFIRM;
    } else {
        uct_ccbuf_link_call(kind, link->iface, commit, link, draft->length,
                            flags, &draft->tx);
    }
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The one writer of frames. A frame is begun, its payload is written in place,
 * and it is ended. The hot entry points use these same calls, with constants
 * filled in.
 */

#ifndef UCT_CCBUF_FRAME_TX_H_
#define UCT_CCBUF_FRAME_TX_H_

#include "peer.h"

#include <uct/ib/ccbuf/link/dispatch.h>
#include <uct/ib/ccbuf/wire/trace.h>

/* A frame that has its place on the link, and is being written */
typedef struct {
    uct_ccbuf_frame_type_t type;
    size_t length; /* With the header */
    void *start;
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
 * end it next. */
static UCS_F_ALWAYS_INLINE void *
uct_ccbuf_frame_begin(uct_ccbuf_kind_t kind, uct_ccbuf_link_t *link,
                      uct_ccbuf_frame_type_t type, size_t payload,
                      unsigned flags, uct_ccbuf_draft_t *draft)
{
    draft->type   = type;
    draft->length = uct_ccbuf_frame_length(type, payload);
    assert(draft->length <= link->max_packet);

    draft->start = uct_ccbuf_link_call(kind, link->iface, reserve, link,
                                       draft->length, flags, &draft->tx);
    return ucs_likely(draft->start != NULL) ?
                   UCS_PTR_BYTE_OFFSET(draft->start, draft->length - payload) :
                   NULL;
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
        ucs_copy(UCS_PTR_BYTE_OFFSET(draft->start, sizeof(hdr)), fixed,
                 uct_ccbuf_frame_fixed_size(draft->type));
    }

    /* An iface that is opened with the trace on has no hot entry points */
    if ((kind == UCT_CCBUF_KIND_ANY) && uct_ccbuf_trace_is_on()) {
        uct_ccbuf_trace_frame(link->iface->port.name, "TX", link->peer_name,
                              hdr, fixed);
    }

    flags |= (draft->type <= UCT_CCBUF_FRAME_AM_PART) ? UCT_CCBUF_LINK_CONFIRM :
                                                        0;
    uct_ccbuf_link_call(kind, link->iface, commit, link, draft->length, flags,
                        &draft->tx);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The target's side of requests. Each is checked against the table of regions
 * and executed as it arrives, so none ever waits for the owner. Only replies
 * wait, and the limit on requests bounds them.
 *
 * has_more says that other input waits. Replies then share a packet, and
 * requests that return no data share one reply.
 */

#ifndef UCT_CCBUF_TARGET_H_
#define UCT_CCBUF_TARGET_H_

#include "frame_tx.h"
#include "gpu_run.h"
#include "lease_server.h"
#include "target_bulk.h"

/* An access to the user's memory, which runs once it has been checked */
typedef struct {
    void *user;
    void *data; /* In a frame. For an atomic, the operands. */
    size_t length; /* For an atomic, the frame's arg; it gets the old value */
} uct_ccbuf_target_access_t;

void uct_ccbuf_target_write(void *arg);
void uct_ccbuf_target_read(void *arg);
void uct_ccbuf_target_atomic(void *arg);


/* Any request */
void uct_ccbuf_target_execute(uct_ccbuf_peer_t *peer,
                              const uct_ccbuf_frame_t *frame, int has_more);


/* Send the reply, or have it sent later */
void uct_ccbuf_target_answer(uct_ccbuf_peer_t *peer, uct_ccbuf_reply_t *reply,
                             int has_more);


/* Returns whether every request is answered. It may leave a batch open. */
int uct_ccbuf_target_send_replies(uct_ccbuf_peer_t *peer);


/* The link is gone, and no chunk is busy */
void uct_ccbuf_target_reset(uct_ccbuf_peer_t *peer);


/* Whether the peer may send a request. If not, the link fails. */
static UCS_F_ALWAYS_INLINE int uct_ccbuf_target_admit(uct_ccbuf_peer_t *peer)
{
    if (ucs_unlikely((peer->rx.executed - peer->rx.answered) >=
                     peer->iface->super.params.limits.requests)) {
        uct_ccbuf_link_violation(peer->link, "a request without credit");
        return 0;
    }

    return 1;
}

/* Send one frame of a reply, with length bytes of its payload. A get reads its
 * memory only now, and so holds no copy. */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_target_send_frame(uct_ccbuf_kind_t kind, uct_ccbuf_peer_t *peer,
                            uct_ccbuf_frame_type_t type,
                            uct_ccbuf_reply_t *reply, size_t length)
{
    uct_ccbuf_frame_reply_t fixed = {reply->count};
    uct_ccbuf_link_t *link        = peer->link;
    uct_ccbuf_target_access_t access;
    unsigned flags = uct_ccbuf_kind_tiny_flags(kind);
    uct_ccbuf_draft_t draft;
    uint8_t arg;
    void *dest;

    dest = uct_ccbuf_frame_begin(kind, peer, link, UCT_CCBUF_FRAME_REPLY,
                                 length, flags, &draft);
    if (ucs_unlikely(dest == NULL)) {
        return 0;
    }

    if (type == UCT_CCBUF_FRAME_GPU_GET) {
        ucs_copy(dest, uct_ccbuf_gpu_run_rest(peer, reply), length);
    } else if (type != UCT_CCBUF_FRAME_GET) {
        uct_ccbuf_frame_copy(dest,
                             (type == UCT_CCBUF_FRAME_GET_CHUNK) ?
                                     (const void *)reply->chunk->seal :
                                     &reply->value,
                             length, flags);
    } else {
        /* Check all that is left of the request, so that one that ends outside
         * its range is refused before any data goes out */
        access = (uct_ccbuf_target_access_t){(void *)reply->place.address, dest,
                                             length};
        reply->result = ucs_region_access(peer->iface->params.regions,
                                          reply->place.token,
                                          reply->place.address, reply->length,
                                          UCS_REGION_GET, uct_ccbuf_target_read,
                                          &access);
        reply->place.address += length;
    }

    reply->length -= length;
    if (ucs_unlikely(reply->result != UCS_REGION_OK)) {
        /* The frame cannot be shortened now, and its buffer may still hold an
         * earlier frame, which this peer must not see */
        memset(dest, 0, length);
        reply->length = 0;
    }

    arg = reply->result | reply->flags |
          uct_ccbuf_lease_server_flags(peer->iface) |
          ((reply->length > 0) ? UCT_CCBUF_REPLY_MORE : 0);
    if (kind == UCT_CCBUF_KIND_ANY) {
        uct_ccbuf_frame_end_any(peer, arg, &fixed, &draft);
    } else {
        uct_ccbuf_frame_end(kind, peer, link, arg, &fixed, flags, &draft);
    }

    peer->rx.answered = reply->count - (reply->length > 0);
    peer->has_replied = 1;
    return 1;
}

/* Execute a PUT, a GET or an ATOMIC, with no copy running ahead of it. A hot
 * caller has seen that nothing at all waits to go to this peer. */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_target_execute_short(uct_ccbuf_kind_t kind, uct_ccbuf_peer_t *peer,
                               uct_ccbuf_frame_type_t type,
                               const uct_ccbuf_frame_t *frame, int has_more)
{
    const uct_ccbuf_frame_request_t *request =
            (const uct_ccbuf_frame_request_t *)frame->fixed;
    ucs_region_table_t *regions = peer->iface->params.regions;
    uint64_t address            = request->place.address;
    uint8_t arg                 = frame->hdr.arg;
    size_t width = (arg & UCT_CCBUF_ATOMIC_WIDE) ? sizeof(uint64_t) :
                                                   sizeof(uint32_t);
    uct_ccbuf_target_access_t access;
    uct_ccbuf_reply_t reply, deferred;

    if (!uct_ccbuf_target_admit(peer)) {
        return;
    }

    if (ucs_unlikely(
                ((type == UCT_CCBUF_FRAME_GET) && (request->get.length == 0)) ||
                ((type == UCT_CCBUF_FRAME_ATOMIC) &&
                 ((arg & UCT_CCBUF_ATOMIC_OPCODE) >= UCT_ATOMIC_OP_LAST)))) {
        uct_ccbuf_link_violation(peer->link, "a malformed request");
        return;
    }

    reply = (uct_ccbuf_reply_t){.type = type, .count = ++peer->rx.executed};
    if (type == UCT_CCBUF_FRAME_GET) {
        reply.place  = request->place;
        reply.length = request->get.length;
    } else if (type == UCT_CCBUF_FRAME_PUT) {
        access       = (uct_ccbuf_target_access_t){(void *)address,
                                                   (void *)frame->payload,
                                                   frame->payload_length};
        reply.result = ucs_region_access(regions, request->place.token, address,
                                         access.length, UCS_REGION_PUT,
                                         uct_ccbuf_target_write, &access);
    } else {
        access       = (uct_ccbuf_target_access_t){(void *)address,
                                                   (void *)&request->atomic, arg};
        reply.result = ucs_region_access(regions, request->place.token, address,
                                         width, UCS_REGION_ATOMIC,
                                         uct_ccbuf_target_atomic, &access);
        reply.value  = access.length;
        reply.length = ((reply.result == UCS_REGION_OK) &&
                        (arg & UCT_CCBUF_ATOMIC_FETCH)) ?
                               width :
                               0;
    }

    if ((kind == UCT_CCBUF_KIND_ANY) || has_more ||
        ucs_unlikely(((type == UCT_CCBUF_FRAME_GET) &&
                      (reply.length >
                       ((uct_ccbuf_kind_tiny_flags(kind) != 0) ?
                                UCT_CCBUF_FRAME_TINY :
                                uct_ccbuf_frame_max_payload(
                                        peer, UCT_CCBUF_FRAME_REPLY)))) ||
                     !uct_ccbuf_target_send_frame(kind, peer, type, &reply,
                                                  reply.length))) {
        /* A copy, so that the reply itself can stay in registers */
        deferred = reply;
        uct_ccbuf_target_answer(peer, &deferred, has_more);
    }
}

/* Whether a hot caller may execute a request, and reply */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_target_is_clear(const uct_ccbuf_peer_t *peer)
{
    return !(peer->gate & UCT_CCBUF_GATE_OUTBOX) && !peer->is_blocked &&
           ucs_list_is_empty(&peer->replies) &&
           uct_ccbuf_link_is_open(peer->link);
}

#endif

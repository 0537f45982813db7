/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * When the initiator may send a request, and how it sends one that fits a frame
 * together with its reply. A request waits on the peer's list, as a fragment,
 * until the reply that counts it.
 */

#ifndef UCT_CCBUF_REQUEST_H_
#define UCT_CCBUF_REQUEST_H_

#include "frame_tx.h"
#include "op_build.h"

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_request_has_credit(const uct_ccbuf_peer_t *peer)
{
    return (peer->tx.requests - peer->tx.answered) < peer->limits.requests;
}

/* Whether a write must wait for earlier gets. The target reads the memory of a
 * GET frame only when it has room to reply, and would see the write. */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_request_may_overtake(const uct_ccbuf_peer_t *peer, uint64_t address,
                               size_t length)
{
    return ucs_unlikely(peer->tx.gets > 0) && (address < peer->tx.gets_end) &&
           ((address + length) > peer->tx.gets_start);
}

/* Such a get has been sent */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_request_add_get(uct_ccbuf_peer_t *peer, uint64_t address,
                          size_t length)
{
    if (peer->tx.gets++ == 0) {
        peer->tx.gets_start = address;
        peer->tx.gets_end   = address + length;
    } else {
        peer->tx.gets_start = ucs_min(peer->tx.gets_start, address);
        peer->tx.gets_end   = ucs_max(peer->tx.gets_end, address + length);
    }
}

/* Whether the op's next request would be out of order */
static inline int uct_ccbuf_request_must_wait(const uct_ccbuf_peer_t *peer,
                                              const uct_ccbuf_op_t *op)
{
    return ((op->type == UCT_CCBUF_OP_PUT) ||
            (op->type == UCT_CCBUF_OP_ATOMIC)) &&
           uct_ccbuf_request_may_overtake(peer, op->place.address,
                                          op->remaining);
}

/* Create the fragment that waits for the reply, or return NULL if the op's next
 * request cannot go out now. Its frame must follow. */
static inline uct_ccbuf_frag_t *
uct_ccbuf_request_create(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op,
                         uct_ccbuf_frag_type_t type,
                         uct_ccbuf_frame_type_t frame, size_t payload)
{
    uct_ccbuf_frag_t *frag;

    if (!uct_ccbuf_request_has_credit(peer) ||
        (peer->gate & UCT_CCBUF_GATE_CHUNKS) ||
        uct_ccbuf_request_must_wait(peer, op) ||
        !uct_ccbuf_frame_has_room(peer, frame, payload, 0)) {
        return NULL;
    }

    frag = uct_ccbuf_frag_create(peer, op, type, &peer->requests);
    peer->tx.requests += frag != NULL;
    uct_ccbuf_peer_watch(peer);
    return frag;
}

/*
 * Send a whole PUT, GET or ATOMIC at once, on an endpoint that has been
 * admitted. local is the data of a put, or where the answer goes, if there is
 * one. Returns the op, or NULL if nothing was sent.
 */
static UCS_F_ALWAYS_INLINE uct_ccbuf_op_t *
uct_ccbuf_request_try(uct_ccbuf_kind_t kind, uct_ccbuf_iface_t *iface,
                      uct_ccbuf_ep_t *ep, uct_ccbuf_frame_type_t type,
                      uint8_t arg, const uct_ccbuf_frame_request_t *request,
                      void *local, size_t length, uct_completion_t *comp)
{
    uct_ccbuf_peer_t *peer = ep->peer;
    uct_ccbuf_link_t *link = peer->link;
    int is_put             = type == UCT_CCBUF_FRAME_PUT;
    int is_get             = type == UCT_CCBUF_FRAME_GET;
    int has_answer         = is_get || (!is_put && (local != NULL));
    unsigned flags         = uct_ccbuf_kind_tiny_flags(kind);
    uct_ccbuf_draft_t draft;
    uct_ccbuf_frag_t *frag;
    uct_ccbuf_op_t *op;
    void *dest;

    if (ucs_unlikely(
                (iface->free_ops == NULL) ||
                !uct_ccbuf_request_has_credit(peer) ||
                ((kind == UCT_CCBUF_KIND_ANY) &&
                 (peer->gate & UCT_CCBUF_GATE_CHUNKS)) ||
                ((is_put || is_get) &&
                 ((length - 1) >=
                  ((is_put && (flags != 0)) ?
                           UCT_CCBUF_FRAME_TINY :
                           uct_ccbuf_frame_max_payload(
                                   peer, UCT_CCBUF_FRAME_PUT)))) ||
                (!is_get && uct_ccbuf_request_may_overtake(
                                    peer, request->place.address, length)))) {
        return NULL;
    }

    dest = uct_ccbuf_frame_begin(kind, peer, link, type, is_put ? length : 0,
                                 flags, &draft);
    if (ucs_unlikely(dest == NULL)) {
        return NULL;
    }

    if (is_put) {
        uct_ccbuf_frame_copy(dest, local, length, flags);
    } else if (is_get) {
        uct_ccbuf_request_add_get(peer, request->place.address, length);
    }

    uct_ccbuf_frame_end(kind, peer, link, arg, request, flags, &draft);
    iface->counters.in_frames += (is_put || is_get) ? length : 0;
    ++peer->tx.requests;

    op                  = uct_ccbuf_op_take(iface, ep,
                           is_put ? UCT_CCBUF_OP_PUT :
                                            is_get ? UCT_CCBUF_OP_GET :
                                                     UCT_CCBUF_OP_ATOMIC,
                                            0, comp);
    frag                = uct_ccbuf_frag_create(peer, op,
                                 is_get ? UCT_CCBUF_FRAG_GET :
                                                has_answer ? UCT_CCBUF_FRAG_RESULT :
                                                             UCT_CCBUF_FRAG_ACK,
                                                &peer->requests);
    op->length          = length;
    frag->is_whole      = 1;
    frag->local.address = local;
    frag->local.length  = has_answer ? length : 0;
    uct_ccbuf_peer_watch(peer);
    return op;
}

static UCS_F_ALWAYS_INLINE uct_ccbuf_frame_place_t
uct_ccbuf_request_place(uct_ccbuf_remote_t remote)
{
    return (uct_ccbuf_frame_place_t){.token   = remote.key->region.token,
                                     .address = remote.address};
}

/* These three are for private memory, and return whether they have sent */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_request_try_put(uct_ccbuf_kind_t kind, uct_ccbuf_iface_t *iface,
                          uct_ccbuf_ep_t *ep, const void *data, size_t length,
                          uct_ccbuf_remote_t remote)
{
    uct_ccbuf_frame_request_t request;

    request.place = uct_ccbuf_request_place(remote);
    return uct_ccbuf_request_try(kind, iface, ep, UCT_CCBUF_FRAME_PUT, 0,
                                 &request, (void *)data, length, NULL) != NULL;
}

/* length is at most max_bcopy */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_request_try_get(uct_ccbuf_kind_t kind, uct_ccbuf_iface_t *iface,
                          uct_ccbuf_ep_t *ep, uct_unpack_callback_t unpack,
                          void *arg, size_t length, uct_ccbuf_remote_t remote,
                          uct_completion_t *comp)
{
    uct_ccbuf_frame_request_t request;
    uct_ccbuf_op_t *op;

    request.place      = uct_ccbuf_request_place(remote);
    request.get.length = length;
    op                 = ucs_likely(iface->scratch != NULL) ?
                                 uct_ccbuf_request_try(kind, iface, ep, UCT_CCBUF_FRAME_GET, 0,
                                                       &request, iface->scratch, length, comp) :
                                 NULL;
    if (ucs_likely(op != NULL)) {
        uct_ccbuf_op_set_unpack(iface, op, unpack, arg);
    }

    return op != NULL;
}

/* result is NULL for a post */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_request_try_atomic(uct_ccbuf_kind_t kind, uct_ccbuf_iface_t *iface,
                             uct_ccbuf_ep_t *ep, unsigned opcode, size_t width,
                             uct_ccbuf_frame_atomic_t atomic, void *result,
                             uct_ccbuf_remote_t remote, uct_completion_t *comp)
{
    uct_ccbuf_frame_request_t request = {.place = uct_ccbuf_request_place(
                                                 remote),
                                         .atomic = atomic};

    return uct_ccbuf_request_try(kind, iface, ep, UCT_CCBUF_FRAME_ATOMIC,
                                 uct_ccbuf_op_atomic_arg(opcode, width, result),
                                 &request, result, width, comp) != NULL;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The half of progress that runs the user's code: handlers, completions, error
 * and pending callbacks. Only the owner of the iface runs it. The lock is free
 * during each callback, which may therefore send, or destroy endpoints.
 *
 * While nothing waits ahead of it, a message or a completion goes straight from
 * the poll to its callback. The rest waits on the iface's lists.
 */

#ifndef UCT_CCBUF_DELIVERY_H_
#define UCT_CCBUF_DELIVERY_H_

#include "inbox.h"
#include "progress.h"
#include "rx.h"
#include "target.h"
#include "tx_comp.h"

#include <uct/ib/ccbuf/link/dispatch.h>

/* The clock is read at most once in this many calls */
#define UCT_CCBUF_DELIVERY_TIME_MASK 63


/* Takes the lock itself, and serves the lists. Returns how many callbacks it
 * made. */
unsigned uct_ccbuf_delivery_run(uct_ccbuf_iface_t *iface);


/* With the lock, for a caller that waits in place: complete the op if it is
 * done, and else poll */
void uct_ccbuf_delivery_step(uct_ccbuf_iface_t *iface, uct_ccbuf_op_t *op);


/* Without the lock. The data is the handler's only for the call, unless flags
 * say otherwise. */
static UCS_F_ALWAYS_INLINE ucs_status_t
uct_ccbuf_delivery_invoke_am(uct_ccbuf_iface_t *iface, unsigned id, void *data,
                             size_t length, unsigned flags)
{
    assert(id < UCT_AM_ID_MAX);
    /* The inbox has checked the id */
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound) */
    return iface->super.super.am[id].cb(iface->super.super.am[id].arg, data,
                                        length, flags);
}

/* Without the lock */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_delivery_invoke_comp(uct_completion_t *comp, ucs_status_t status)
{
    uct_completion_update_status(comp, status);
    if (--comp->count == 0) {
        comp->func(comp);
    }
}

/* Whether a packet is one whole message, with none ahead of it. With the trace
 * on, the kind is ANY, and every packet goes through rx.c to be printed. */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_delivery_is_direct(uct_ccbuf_kind_t kind, uct_ccbuf_iface_t *iface,
                             const uct_ccbuf_event_t *event)
{
    const uct_ccbuf_frame_hdr_t *hdr = (const uct_ccbuf_frame_hdr_t *)
                                               event->data;
    const uct_ccbuf_peer_t *peer = (uct_ccbuf_peer_t *)event->link->owner;
    size_t length                = event->length - sizeof(*hdr);

    return (kind != UCT_CCBUF_KIND_ANY) && (hdr->type == UCT_CCBUF_FRAME_AM) &&
           (hdr->length == length) && (length < peer->rx.direct_limit) &&
           (peer->rx.writing == 0) && ucs_list_is_empty(&iface->backlog);
}

/* These four are called with the lock, and give it up */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_delivery_message(uct_ccbuf_kind_t kind, uct_ccbuf_iface_t *iface,
                           const uct_ccbuf_event_t *event)
{
    uct_ccbuf_frame_hdr_t *hdr = (uct_ccbuf_frame_hdr_t *)event->data;
    uct_ccbuf_peer_t *peer     = (uct_ccbuf_peer_t *)event->link->owner;
    size_t length              = event->length - sizeof(*hdr);
    unsigned id                = hdr->arg;

    uct_ccbuf_rx_header(peer, hdr);
    if (ucs_unlikely(!uct_ccbuf_inbox_admit(peer, id, length))) {
        uct_ccbuf_iface_unlock(iface);
        return;
    }

    if (uct_ccbuf_link_needs_acks(kind, event->link)) {
        uct_ccbuf_inbox_ack(peer, iface->polls);
    }

    uct_ccbuf_iface_unlock(iface);
    uct_ccbuf_delivery_invoke_am(iface, id, hdr + 1, length, 0);
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_delivery_completion(uct_ccbuf_iface_t *iface, uct_ccbuf_peer_t *peer,
                              uct_ccbuf_frag_t *frag)
{
    int is_atomic = frag->type == UCT_CCBUF_FRAG_ATOMIC;
    uct_ccbuf_op_t *op;
    uct_completion_t *comp;

    uct_ccbuf_peer_unblock(peer);
    op = uct_ccbuf_tx_comp_rdma(peer, frag);

    /* An atomic has one fragment, and op is NULL if it was cancelled */
    assert(!is_atomic || (op == NULL) || uct_ccbuf_op_has_succeeded(op));
    if (ucs_likely((op != NULL) &&
                   (is_atomic || uct_ccbuf_op_has_succeeded(op)) &&
                   (op->comp != NULL) && ucs_list_is_empty(&iface->done))) {
        comp = op->comp;
        uct_ccbuf_op_retire(iface, op, 1);
        uct_ccbuf_iface_unlock(iface);
        uct_ccbuf_delivery_invoke_comp(comp, UCS_OK);
        return;
    }

    if (op != NULL) {
        uct_ccbuf_op_check(iface, op);
    }

    uct_ccbuf_iface_unlock(iface);
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_delivery_reply(uct_ccbuf_iface_t *iface, uct_ccbuf_op_t *op,
                         const uct_ccbuf_frame_t *frame)
{
    uct_completion_t *comp       = op->comp;
    uct_unpack_callback_t unpack = NULL;
    void *unpack_arg             = op->unpack_arg;
    uct_ccbuf_op_t *flush;

    if (op->flags & UCT_CCBUF_OP_UNPACK) {
        unpack = op->unpack;
        uct_ccbuf_op_put_buffer(iface, op->buffer);
    } else {
        ucs_copy(op->first.local.address, frame->payload,
                 frame->payload_length);
    }

    /* A put has no callback, but the flush behind it has */
    flush = (comp == NULL) ? uct_ccbuf_op_next_flush(op) : NULL;
    if (flush != NULL) {
        uct_ccbuf_op_free(iface, op, 1);
        op   = flush;
        comp = flush->comp;
    }

    uct_ccbuf_op_retire(iface, op, 1);
    uct_ccbuf_iface_unlock(iface);
    if (unpack != NULL) {
        unpack(unpack_arg, frame->payload, frame->payload_length);
    }

    if (comp != NULL) {
        uct_ccbuf_delivery_invoke_comp(comp, UCS_OK);
    }
}

/* Whether the packet is just one frame, and well formed */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_delivery_is_one(uct_ccbuf_frame_type_t type, const void *data,
                          size_t length, uct_ccbuf_frame_t *frame)
{
    return (*(const uint8_t *)data == type) && (length >= sizeof(frame->hdr)) &&
           (uct_ccbuf_frame_parse_as(type, data, length, frame) == length);
}

/* Returns whether the packet was such a request, and has been executed */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_delivery_request(uct_ccbuf_kind_t kind, uct_ccbuf_peer_t *peer,
                           uct_ccbuf_frame_type_t type, const void *data,
                           size_t length)
{
    uct_ccbuf_frame_t frame;

    if (!uct_ccbuf_delivery_is_one(type, data, length, &frame) ||
        ucs_unlikely(!uct_ccbuf_target_is_clear(peer))) {
        return 0;
    }

    uct_ccbuf_rx_header(peer, &frame.hdr);
    uct_ccbuf_target_execute_short(kind, peer, type, &frame,
                                   uct_ccbuf_link_peek(kind,
                                                       &peer->iface->super));
    return 1;
}

/* A packet that is not one message. It is a function of its own for each kind,
 * so that a message does not pay for its registers. */
typedef void (*uct_ccbuf_delivery_func_t)(uct_ccbuf_iface_t *iface,
                                          uct_ccbuf_link_t *link, void *data,
                                          size_t length);

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_delivery_packet(uct_ccbuf_kind_t kind, uct_ccbuf_iface_t *iface,
                          uct_ccbuf_link_t *link, void *data, size_t length)
{
    uct_ccbuf_peer_t *peer = (uct_ccbuf_peer_t *)link->owner;
    uct_ccbuf_frame_t frame;
    uct_ccbuf_op_t *op;

    op = ((kind != UCT_CCBUF_KIND_ANY) &&
          uct_ccbuf_delivery_is_one(UCT_CCBUF_FRAME_REPLY, data, length,
                                    &frame) &&
          ucs_list_is_empty(&iface->done)) ?
                 uct_ccbuf_tx_comp_whole(peer, &frame) :
                 NULL;
    if (op != NULL) {
        uct_ccbuf_rx_header(peer, &frame.hdr);
        uct_ccbuf_delivery_reply(iface, op, &frame);
        return;
    }

    if ((kind == UCT_CCBUF_KIND_ANY) ||
        !(uct_ccbuf_delivery_request(kind, peer, UCT_CCBUF_FRAME_PUT, data,
                                     length) ||
          uct_ccbuf_delivery_request(kind, peer, UCT_CCBUF_FRAME_GET, data,
                                     length) ||
          uct_ccbuf_delivery_request(kind, peer, UCT_CCBUF_FRAME_ATOMIC, data,
                                     length))) {
        uct_ccbuf_rx_event(UCT_CCBUF_EVENT_PACKET, link, data, length,
                           uct_ccbuf_link_peek(kind, &iface->super));
    }

    uct_ccbuf_iface_unlock(iface);
}

/* Returns whether there was an event */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_delivery_poll(uct_ccbuf_kind_t kind, uct_ccbuf_iface_t *iface,
                        uct_ccbuf_delivery_func_t on_packet)
{
    uct_ccbuf_event_t event = {0};
    uct_ccbuf_event_type_t type;

    if (!uct_ccbuf_iface_lock(iface)) {
        return 0;
    }

    type = uct_ccbuf_link_call(kind, &iface->super, poll, &iface->super,
                               iface->owner_packet, &event);
    if (ucs_likely((type == UCT_CCBUF_EVENT_PACKET) &&
                   uct_ccbuf_delivery_is_direct(kind, iface, &event))) {
        uct_ccbuf_delivery_message(kind, iface, &event);
    } else if (type == UCT_CCBUF_EVENT_PACKET) {
        on_packet(iface, event.link, event.data, event.length);
    } else if (uct_ccbuf_kind_may_post(kind) &&
               (type == UCT_CCBUF_EVENT_SENT) && (event.data != NULL)) {
        uct_ccbuf_delivery_completion(iface,
                                      (uct_ccbuf_peer_t *)event.link->owner,
                                      (uct_ccbuf_frag_t *)event.data);
    } else {
        if (type != UCT_CCBUF_EVENT_NONE) {
            uct_ccbuf_rx_event(type, event.link, event.data, event.length, 1);
        }

        uct_ccbuf_iface_unlock(iface);
    }

    return type != UCT_CCBUF_EVENT_NONE;
}

/* Counts the owner's progress call, and tells, without the lock, that it has
 * nothing to do */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_delivery_is_idle(uct_ccbuf_kind_t kind, uct_ccbuf_iface_t *iface)
{
    unsigned polls = iface->polls + 1;

    __atomic_store_n(&iface->polls, polls, __ATOMIC_RELAXED);
    if (ucs_unlikely(!(polls & UCT_CCBUF_DELIVERY_TIME_MASK))) {
        uct_ccbuf_link_iface_add_work(&iface->super);
        return 0;
    }

    return !uct_ccbuf_link_peek(kind, &iface->super) &&
           !__atomic_load_n(&iface->super.has_work, __ATOMIC_RELAXED);
}

/* The owner's progress call, if it is not idle */
static UCS_F_ALWAYS_INLINE unsigned
uct_ccbuf_delivery_progress(uct_ccbuf_kind_t kind, uct_ccbuf_iface_t *iface,
                            uct_ccbuf_delivery_func_t on_packet)
{
    unsigned count = 0;

    while (uct_ccbuf_delivery_poll(kind, iface, on_packet) &&
           (++count < UCT_CCBUF_PROGRESS_BATCH) &&
           uct_ccbuf_link_peek(kind, &iface->super)) {
    }

    if (ucs_unlikely(
                __atomic_load_n(&iface->super.has_work, __ATOMIC_RELAXED))) {
        count += uct_ccbuf_delivery_run(iface);
    }

    return count;
}

#endif

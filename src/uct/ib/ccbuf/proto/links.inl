/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The calls that the protocol makes on any link. Where the kind is a constant,
 * each folds to one link's code on one back end.
 */

#ifndef UCT_CCBUF_LINKS_INL_
#define UCT_CCBUF_LINKS_INL_

#include "types.h"

#include <uct/ib/ccbuf/rc/rc_link.inl>
#include <uct/ib/ccbuf/ud/ud_link.inl>

static UCS_F_ALWAYS_INLINE int uct_ccbuf_kind_has_rdma(uct_ccbuf_kind_t kind)
{
    return kind <= UCT_CCBUF_KIND_RC_SEALED;
}

static UCS_F_ALWAYS_INLINE uct_ccbuf_backend_t
uct_ccbuf_kind_backend(const uct_ccbuf_hub_t *hub, uct_ccbuf_kind_t kind)
{
    if (kind == UCT_CCBUF_KIND_RC_SEALED) {
        return hub->cq.backend;
    }


    return ((kind == UCT_CCBUF_KIND_RC_MLX5) ||
            (kind == UCT_CCBUF_KIND_UD_MLX5)) ?
                   UCT_CCBUF_BACKEND_MLX5 :
                   UCT_CCBUF_BACKEND_VERBS;
}

/* Whether a frame may be sent, after this many direct RDMA requests */
static UCS_F_ALWAYS_INLINE int uct_ccbuf_link_can_send(uct_ccbuf_link_t *link,
                                                       uct_ccbuf_kind_t kind,
                                                       size_t length, int posts)
{
    if (kind == UCT_CCBUF_KIND_RC_SEALED) {
        length += link->seal_size;
    }


    return uct_ccbuf_kind_has_rdma(kind) ?
                   uct_ccbuf_rc_has_room(link, length, posts + 1, 1) :
                   uct_ccbuf_ud_has_room(link, length);
}

/* Where to write the frame. It may be shared memory: never read it back. */
static UCS_F_ALWAYS_INLINE void *
uct_ccbuf_link_begin(uct_ccbuf_link_t *link, uct_ccbuf_kind_t kind,
                     size_t length, void *scratch, uct_ccbuf_link_tx_t *tx)
{
    if (kind == UCT_CCBUF_KIND_RC_SEALED) {
        *tx = (uct_ccbuf_link_tx_t){NULL, NULL};
        return uct_ccbuf_rc_begin_sealed(link);
    }

    return uct_ccbuf_kind_has_rdma(kind) ?
                   uct_ccbuf_rc_begin(link,
                                      uct_ccbuf_kind_backend(link->hub, kind),
                                      length, scratch, tx) :
                   uct_ccbuf_ud_begin(link, length, tx);
}

/* With UCT_CCBUF_WR_BATCH in flags it may wait for uct_ccbuf_link_push() */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_link_end(uct_ccbuf_link_t *link, uct_ccbuf_kind_t kind, size_t length,
                   unsigned flags, const uct_ccbuf_link_tx_t *tx)
{
    uct_ccbuf_backend_t backend = uct_ccbuf_kind_backend(link->hub, kind);

    if (kind == UCT_CCBUF_KIND_RC_SEALED) {
        uct_ccbuf_rc_end_sealed(link, length, flags);
    } else if (uct_ccbuf_kind_has_rdma(kind)) {
        uct_ccbuf_rc_end(link, backend, length, flags, tx);
    } else {
        uct_ccbuf_ud_end(link, backend, length, flags, tx);
    }
}

/* Whether it takes the peer's CPU, and not its NIC, to confirm a frame */
static UCS_F_ALWAYS_INLINE int uct_ccbuf_kind_needs_acks(uct_ccbuf_kind_t kind)
{
    return kind >= UCT_CCBUF_KIND_RC_SEALED;
}

/* The frame just sent has an active message in it, which a flush must wait for
 */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_link_await(uct_ccbuf_link_t *link, uct_ccbuf_kind_t kind)
{
    if (kind == UCT_CCBUF_KIND_RC_SEALED) {
        uct_ccbuf_rc(link)->awaited = uct_ccbuf_rc(link)->tx.end;
    } else if (!uct_ccbuf_kind_has_rdma(kind)) {
        uct_ccbuf_ud(link)->awaited = uct_ccbuf_ud(link)->tx.next;
    }
}

static inline void
uct_ccbuf_link_push(uct_ccbuf_link_t *link, uct_ccbuf_kind_t kind)
{
    uct_ccbuf_qp_push(uct_ccbuf_kind_has_rdma(kind) ? &uct_ccbuf_rc(link)->qp :
                                                      &link->hub->dgram.qp);
}

/* context comes back once the messages and the direct RDMA so far have reached
 * the peer */
static inline int uct_ccbuf_link_mark(uct_ccbuf_link_t *link,
                                      uct_ccbuf_kind_t kind, void *context)
{
    return uct_ccbuf_kind_has_rdma(kind) ? uct_ccbuf_rc_mark(link, context) :
                                           uct_ccbuf_ud_mark(link, context);
}

/* Needs no lock. False means that a poll would have found nothing. */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_link_peek(const uct_ccbuf_hub_t *hub, uct_ccbuf_kind_t kind)
{
    return uct_ccbuf_cq_peek(&hub->cq, uct_ccbuf_kind_backend(hub, kind)) ||
           (!uct_ccbuf_kind_has_rdma(kind) &&
            __atomic_load_n(&hub->has_events, __ATOMIC_RELAXED));
}

static UCS_F_ALWAYS_INLINE uct_ccbuf_event_type_t
uct_ccbuf_link_poll(uct_ccbuf_hub_t *hub, uct_ccbuf_kind_t kind, void *buffer,
                    uct_ccbuf_event_t *event)
{
    uct_ccbuf_backend_t backend = uct_ccbuf_kind_backend(hub, kind);

    return uct_ccbuf_kind_has_rdma(kind) ?
                   uct_ccbuf_rc_poll(hub, backend,
                                     kind == UCT_CCBUF_KIND_RC_SEALED, buffer,
                                     event) :
                   uct_ccbuf_ud_poll(hub, backend, buffer, event);
}

#endif

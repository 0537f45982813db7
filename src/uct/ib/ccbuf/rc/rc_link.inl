/* SPDX-License-Identifier: BSD-3-Clause */

/* The hot calls of an RC link */

#ifndef UCT_CCBUF_RC_LINK_INL_
#define UCT_CCBUF_RC_LINK_INL_

#include "rc_link.h"

#include <uct/ib/ccbuf/hw/queue.inl>
#include <uct/ib/ccbuf/link/sealed.h>
#include <ucs/memory/copy.h>

/* Whether this many work requests may be posted */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_rc_can_post(uct_ccbuf_link_t *link, int count)
{
    uct_ccbuf_qp_t *qp = &uct_ccbuf_rc(link)->qp;

    if (ucs_likely(uct_ccbuf_qp_has_room(qp, count))) {
        return 1;
    }

    /* Otherwise a completion of its own is on the way */
    if (qp->tx.available >= count) {
        uct_ccbuf_link_starve(link, UCT_CCBUF_RESOURCE_QUEUE);
    }

    return 0;
}

static UCS_F_ALWAYS_INLINE int uct_ccbuf_rc_has_room(uct_ccbuf_link_t *link,
                                                     size_t length, int posts,
                                                     unsigned reserve)
{
    uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);

    length += sizeof(uct_ccbuf_rc_credit_t);
    return uct_ccbuf_rc_tx_fits(&rc->tx, uct_ccbuf_rc_units(length), reserve) &&
           uct_ccbuf_rc_can_post(link, posts) &&
           ((length <= rc->qp.tx.max_inline) ||
            uct_ccbuf_link_can_stage(link, length));
}

/* Find where a frame is sent from; length includes the link's header */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_rc_find_space(uct_ccbuf_link_t *link, uct_ccbuf_backend_t backend,
                        size_t length, void *scratch, uct_ccbuf_link_tx_t *tx)
{
    uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);

    if (ucs_likely(length <= rc->qp.tx.max_inline)) {
        tx->buffer = NULL;
        tx->data   = uct_ccbuf_qp_inline_space(&rc->qp, backend,
                                               UCT_CCBUF_WR_WRITE_IMM, length);
        if (tx->data == NULL) {
            tx->data = scratch;
        }
    } else {
        tx->buffer = uct_ccbuf_pool_take(uct_ccbuf_hub_pool(link->hub, length));
        tx->data   = tx->buffer->address;
    }
}

/* Returns what follows the header */
static UCS_F_ALWAYS_INLINE void *
uct_ccbuf_rc_write_header(uct_ccbuf_link_t *link, void *dest)
{
    uct_ccbuf_rc_credit_t credit = uct_ccbuf_rc_rx_report(
            &uct_ccbuf_rc(link)->rx);

    memcpy(dest, &credit, sizeof(credit));
    return UCS_PTR_BYTE_OFFSET(dest, sizeof(credit));
}

/* scratch is private, and holds UCT_CCBUF_MAX_INLINE bytes until the end */
static UCS_F_ALWAYS_INLINE void *
uct_ccbuf_rc_begin(uct_ccbuf_link_t *link, uct_ccbuf_backend_t backend,
                   size_t length, void *scratch, uct_ccbuf_link_tx_t *tx)
{
    uct_ccbuf_rc_find_space(link, backend,
                            sizeof(uct_ccbuf_rc_credit_t) + length, scratch,
                            tx);
    return uct_ccbuf_rc_write_header(link, tx->data);
}

/*
 * The check for room and the beginning in one, for a frame that is written
 * straight into its work request. NULL, with no effect, if it cannot be.
 */
static UCS_F_ALWAYS_INLINE void *
uct_ccbuf_rc_begin_in_place(uct_ccbuf_link_t *link, uct_ccbuf_backend_t backend,
                            size_t length, uct_ccbuf_link_tx_t *tx)
{
    uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);

    length += sizeof(uct_ccbuf_rc_credit_t);
    tx->buffer = NULL;
    tx->data   = uct_ccbuf_qp_inline_space(&rc->qp, backend,
                                           UCT_CCBUF_WR_WRITE_IMM, length);
    if (ucs_unlikely((tx->data == NULL) || (length > rc->qp.tx.max_inline) ||
                     !uct_ccbuf_qp_has_room(&rc->qp, 1) ||
                     !uct_ccbuf_rc_tx_fits(&rc->tx, uct_ccbuf_rc_units(length),
                                           1))) {
        return NULL;
    }

    return uct_ccbuf_rc_write_header(link, tx->data);
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_rc_end(uct_ccbuf_link_t *link, uct_ccbuf_backend_t backend,
                 size_t length, unsigned flags, const uct_ccbuf_link_tx_t *tx)
{
    uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);
    uct_ccbuf_wr_t wr       = {.opcode = UCT_CCBUF_WR_WRITE_IMM,
                               .flags  = flags,
                               .data   = tx->data,
                               .length = sizeof(uct_ccbuf_rc_credit_t) + length,
                               .rkey   = rc->peer_rkey,
                               .imm    = rc->tx.sent,
                               .buffer = tx->buffer};

    if (ucs_likely(tx->buffer == NULL)) {
        wr.flags |= UCT_CCBUF_WR_INLINE;
    } else {
        wr.lkey = tx->buffer->lkey;
    }

    wr.remote_address = rc->peer_ring +
                        uct_ccbuf_rc_tx_take(&rc->tx,
                                             uct_ccbuf_rc_units(wr.length));
    uct_ccbuf_qp_post(&rc->qp, backend, &wr);
}

/* Direct RDMA, after uct_ccbuf_rc_can_post() */
static UCS_F_ALWAYS_INLINE void uct_ccbuf_rc_post(uct_ccbuf_link_t *link,
                                                  uct_ccbuf_backend_t backend,
                                                  const uct_ccbuf_wr_t *wr)
{
    uct_ccbuf_rc(link)->has_direct = wr->context == NULL;
    uct_ccbuf_qp_post(&uct_ccbuf_rc(link)->qp, backend, wr);
}

static UCS_F_ALWAYS_INLINE size_t
uct_ccbuf_rc_max_inline(const uct_ccbuf_link_t *link)
{
    return uct_ccbuf_rc(link)->qp.tx.max_inline;
}


/* Later work waits for the reads and atomics that are already posted */
static UCS_F_ALWAYS_INLINE void uct_ccbuf_rc_fence(uct_ccbuf_link_t *link)
{
    uct_ccbuf_rc(link)->qp.tx.needs_fence = 1;
}

static UCS_F_ALWAYS_INLINE uct_ccbuf_event_type_t uct_ccbuf_rc_receive(
        uct_ccbuf_rc_link_t *rc, int is_sealed, const uct_ccbuf_wc_t *wc,
        void *buffer, uct_ccbuf_event_t *event)
{
    size_t length = wc->length;
    uct_ccbuf_rc_credit_t credit;
    size_t offset;

    if (ucs_unlikely(((wc->length - sizeof(credit)) >
                      (UCT_CCBUF_MAX_FRAME - sizeof(credit))) ||
                     (wc->imm != rc->rx.received))) {
        uct_ccbuf_link_violation(&rc->super, "a frame's length or number");
        return UCT_CCBUF_EVENT_CONTROL;
    }

    offset = uct_ccbuf_rc_rx_take(&rc->rx, uct_ccbuf_rc_units(wc->length));
    ucs_copy_from_shared(buffer, UCS_PTR_BYTE_OFFSET(rc->ring.address, offset),
                         wc->length);

    /* Its number, and a counter that may only rise, rule out any other order */
    if (is_sealed) {
        length = uct_ccbuf_sealed_unwrap(&rc->super,
                                         UCT_CCBUF_SEAL_RC_FRAME | wc->imm,
                                         buffer, 0, length, 0);
        if (ucs_unlikely(length < sizeof(credit))) {
            uct_ccbuf_link_violation(&rc->super,
                                     "a frame failed authentication");
            return UCT_CCBUF_EVENT_CONTROL;
        }
    }

    memcpy(&credit, buffer, sizeof(credit));
    if (ucs_unlikely(!uct_ccbuf_rc_tx_update(&rc->tx, credit))) {
        uct_ccbuf_link_violation(&rc->super, "a frame's credits");
        return UCT_CCBUF_EVENT_CONTROL;
    }

    if (ucs_unlikely(uct_ccbuf_rc_rx_is_short(&rc->rx))) {
        uct_ccbuf_rc_refill(rc);
    }

    event->length = length - sizeof(credit);
    if (ucs_unlikely(event->length == 0)) {
        event->data = NULL;
        return UCT_CCBUF_EVENT_SENT;
    }

    event->data = UCS_PTR_BYTE_OFFSET(buffer, sizeof(credit));
    return UCT_CCBUF_EVENT_FRAME;
}

/* Take one completion. buffer is private, and holds UCT_CCBUF_MAX_FRAME. */
static UCS_F_ALWAYS_INLINE uct_ccbuf_event_type_t
uct_ccbuf_rc_poll(uct_ccbuf_hub_t *hub, uct_ccbuf_backend_t backend,
                  int is_sealed, void *buffer, uct_ccbuf_event_t *event)
{
    uct_ccbuf_wc_t wc        = {0};
    uct_ccbuf_wc_type_t type = uct_ccbuf_cq_poll(&hub->cq, backend, &wc);
    uct_ccbuf_rc_link_t *rc;

    if (type == UCT_CCBUF_WC_EMPTY) {
        return UCT_CCBUF_EVENT_NONE;
    }

    if (ucs_unlikely(((type != UCT_CCBUF_WC_RECEIVED) &&
                      (type != UCT_CCBUF_WC_SENT)) ||
                     wc.qp->is_datagram)) {
        uct_ccbuf_rc_complete_other(hub, type, wc);
        return UCT_CCBUF_EVENT_CONTROL;
    }

    rc          = ucs_container_of(wc.qp, uct_ccbuf_rc_link_t, qp);
    event->link = &rc->super;
    if (type == UCT_CCBUF_WC_RECEIVED) {
        return uct_ccbuf_rc_receive(rc, is_sealed, &wc, buffer, event);
    }

    uct_ccbuf_hub_feed(hub);
    event->data = wc.context;
    return UCT_CCBUF_EVENT_SENT;
}

#endif

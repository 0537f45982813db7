/* SPDX-License-Identifier: BSD-3-Clause */

/* The hot calls of an RC link */

#ifndef UCT_CCBUF_RC_LINK_INL_
#define UCT_CCBUF_RC_LINK_INL_

#include "rc_link.h"

#include <uct/ib/ccbuf/crypto/channel.h>
#include <uct/ib/ccbuf/link/dgram.inl>

/* The longest packet that takes one unit of the ring */
#define UCT_CCBUF_RC_TINY (UCT_CCBUF_RC_UNIT - sizeof(uct_ccbuf_rc_credit_t))


static UCS_F_ALWAYS_INLINE int
uct_ccbuf_rc_has_requests(uct_ccbuf_link_t *link, int count)
{
    uct_ccbuf_qp_t *qp = &uct_ccbuf_rc(link)->qp;

    if (ucs_likely(uct_ccbuf_qp_has_room(qp, count))) {
        return 1;
    }

    /* Otherwise a completion of its own is on the way */
    if (qp->tx.available >= count) {
        uct_ccbuf_link_wait_for(link, UCT_CCBUF_RESOURCE_QUEUE);
    }

    return 0;
}

static UCS_F_ALWAYS_INLINE int uct_ccbuf_rc_fits(uct_ccbuf_link_t *link,
                                                 size_t length, int posts,
                                                 unsigned reserve)
{
    uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);

    length += sizeof(uct_ccbuf_rc_credit_t) + link->seal_size;
    return uct_ccbuf_ring_tx_fits(&rc->tx, uct_ccbuf_ring_units(length),
                                  reserve) &&
           uct_ccbuf_rc_has_requests(link, posts + 1) &&
           ((length <= rc->qp.tx.max_inline) ||
            uct_ccbuf_link_has_buffer(link, length));
}

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_rc_has_room(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                      size_t length, int posts)
{
    return uct_ccbuf_rc_fits(link, length, posts, 1);
}

/* Find where a packet is sent from; length includes the link's header */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_rc_find_space(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                        size_t length, uct_ccbuf_link_tx_t *tx)
{
    uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);

    if (ucs_likely(length <= rc->qp.tx.max_inline)) {
        tx->buffer = NULL;
        tx->data   = uct_ccbuf_qp_inline_space(&rc->qp, backend,
                                               UCT_CCBUF_WR_WRITE_IMM, length);
        if (tx->data == NULL) {
            tx->data = link->iface->bounce;
        }
    } else {
        tx->buffer = uct_ccbuf_link_take_buffer(link->iface, length);
        tx->data   = tx->buffer->address;
    }
}

/* A sealed packet is written to the iface's bounce buffer, and sealed there */
static UCS_F_ALWAYS_INLINE void *
uct_ccbuf_rc_reserve(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                     size_t length, unsigned flags, uct_ccbuf_link_tx_t *tx)
{
    int is_sealed = (flags & UCT_CCBUF_LINK_IN_PLACE) ?
                            !!(flags & UCT_CCBUF_LINK_SEALED) :
                            (link->keys != NULL);
    size_t whole  = sizeof(uct_ccbuf_rc_credit_t) + length +
                   (is_sealed ? link->seal_size : 0);
    uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);
    uct_ccbuf_rc_credit_t credit;
    void *packet;

    if (flags & UCT_CCBUF_LINK_IN_PLACE) {
        tx->buffer = NULL;
        tx->data   = uct_ccbuf_qp_inline_space(&rc->qp, backend,
                                               UCT_CCBUF_WR_WRITE_IMM, whole);
        if (ucs_unlikely((tx->data == NULL) ||
                         (whole > rc->max_in_place[is_sealed]) ||
                         !uct_ccbuf_qp_has_room(&rc->qp, 1) ||
                         !uct_ccbuf_ring_tx_fits(&rc->tx,
                                                 uct_ccbuf_ring_units(whole),
                                                 1))) {
            return NULL;
        }
    } else if (uct_ccbuf_rc_fits(link, length, 0,
                                 !(flags & UCT_CCBUF_RC_GIVES_CREDIT))) {
        uct_ccbuf_rc_find_space(backend, link, whole, tx);
    } else {
        return NULL;
    }

    packet = is_sealed ? link->iface->bounce : tx->data;
    credit = uct_ccbuf_ring_rx_report(&rc->rx);
    memcpy(packet, &credit, sizeof(credit));
    return UCS_PTR_BYTE_OFFSET(packet, sizeof(credit));
}

/* The next request's completion is to free these */
static UCS_F_ALWAYS_INLINE uct_ccbuf_buffer_t *
uct_ccbuf_rc_take_unsignalled(uct_ccbuf_rc_link_t *rc)
{
    uct_ccbuf_buffer_t *buffers = rc->unsignalled;

    rc->super.iface->unsignalled_cells -= rc->num_unsignalled;
    rc->num_unsignalled = 0;
    rc->unsignalled     = NULL;
    return buffers;
}

/*
 * Returns the list of buffers that this one's request must be signalled for.
 * A link that falls idle keeps its unsignalled cells until its next probe. So
 * they are at most half of the pool's first block, which is never given back.
 */
static UCS_F_ALWAYS_INLINE uct_ccbuf_buffer_t *
uct_ccbuf_rc_add_buffer(uct_ccbuf_rc_link_t *rc, uct_ccbuf_buffer_t *buffer,
                        size_t length)
{
    uct_ccbuf_link_iface_t *iface = rc->super.iface;
    unsigned cells                = iface->pools[UCT_CCBUF_POOL_CELLS].count;

    buffer->next    = rc->unsignalled;
    rc->unsignalled = buffer;
    if ((length > UCT_CCBUF_CELL_SIZE) ||
        (cells > (UCT_CCBUF_FIRST_BLOCK / UCT_CCBUF_CELL_SIZE)) ||
        ((iface->unsignalled_cells + 1) >= (cells / 2)) ||
        (rc->num_unsignalled == (UCT_CCBUF_RC_CELLS_PER_SIGNAL - 1))) {
        return uct_ccbuf_rc_take_unsignalled(rc);
    }

    ++rc->num_unsignalled;
    ++iface->unsignalled_cells;
    return NULL;
}

static UCS_F_ALWAYS_INLINE void uct_ccbuf_rc_put_buffers(void *list)
{
    uct_ccbuf_buffer_t *buffer, *next;

    for (buffer = (uct_ccbuf_buffer_t *)list; buffer != NULL; buffer = next) {
        next = buffer->next;
        uct_ccbuf_pool_put(buffer);
    }
}

/* length includes the link's header, and the seal */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_rc_write(uct_ccbuf_backend_t backend, uct_ccbuf_rc_link_t *rc,
                   size_t length, unsigned flags, const uct_ccbuf_link_tx_t *tx)
{
    uct_ccbuf_wr_t wr = {.opcode = UCT_CCBUF_WR_WRITE_IMM,
                         .flags  = flags &
                                  (UCT_CCBUF_WR_BATCH | UCT_CCBUF_WR_IN_PLACE),
                         .data   = tx->data,
                         .length = length,
                         .rkey   = rc->peer_rkey,
                         .imm    = rc->tx.sent};

    if (ucs_likely(tx->buffer == NULL)) {
        wr.flags |= UCT_CCBUF_WR_INLINE;
    } else {
        wr.data   = (void *)tx->buffer->nic_address;
        wr.lkey   = tx->buffer->lkey;
        wr.buffer = uct_ccbuf_rc_add_buffer(rc, tx->buffer, length);
    }

    wr.remote_address = rc->peer_ring +
                        uct_ccbuf_ring_tx_take(&rc->tx,
                                               uct_ccbuf_ring_units(length));
    uct_ccbuf_qp_post(&rc->qp, backend, &wr);
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_rc_commit(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                    size_t length, unsigned flags,
                    const uct_ccbuf_link_tx_t *tx)
{
    uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);
    void *bounce            = link->iface->bounce;

    length += sizeof(uct_ccbuf_rc_credit_t);
    if ((flags & UCT_CCBUF_LINK_IN_PLACE) ? !(flags & UCT_CCBUF_LINK_SEALED) :
                                            (link->keys == NULL)) {
        uct_ccbuf_rc_write(backend, rc, length, flags, tx);
        return;
    }

    /* Left behind, it would come round again and pass for a new packet */
    if (!(flags & UCT_CCBUF_LINK_CONFIRM) &&
        uct_ccbuf_ring_tx_has_passed(&rc->tx, rc->awaited)) {
        rc->awaited = rc->tx.credit.freed;
    }

    /* The header is encrypted too: associated data would cost a call more */
    length = uct_ccbuf_channel_seal_frame(link->keys,
                                          UCT_CCBUF_SEAL_RC_FRAME | rc->tx.sent,
                                          bounce, 0, length, bounce);
    if ((flags & UCT_CCBUF_LINK_IN_PLACE) || (tx->data != bounce)) {
        ucs_copy_packet(tx->data, bounce, length);
    }

    uct_ccbuf_rc_write(backend, rc, length, flags, tx);
    if (flags & UCT_CCBUF_LINK_CONFIRM) {
        rc->awaited = rc->tx.end;
    }
}

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_rc_can_post(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link)
{
    return uct_ccbuf_rc_has_requests(link, 1);
}

static UCS_F_ALWAYS_INLINE void uct_ccbuf_rc_post(uct_ccbuf_backend_t backend,
                                                  uct_ccbuf_link_t *link,
                                                  const uct_ccbuf_wr_t *wr)
{
    uct_ccbuf_rc(link)->has_direct = wr->context == NULL;
    uct_ccbuf_qp_post(&uct_ccbuf_rc(link)->qp, backend, wr);
}

static UCS_F_ALWAYS_INLINE uct_ccbuf_event_type_t
uct_ccbuf_rc_receive(uct_ccbuf_rc_link_t *rc, const uct_ccbuf_wc_t *wc,
                     uint8_t *frames, uct_ccbuf_event_t *event)
{
    uint8_t *packet = frames - sizeof(uct_ccbuf_rc_credit_t);
    size_t length   = wc->length;
    uct_ccbuf_rc_credit_t credit;
    const void *source;
    size_t offset;

    if (ucs_unlikely(((length - sizeof(credit)) >
                      (UCT_CCBUF_MAX_FRAME - sizeof(credit))) ||
                     (wc->imm != rc->rx.received))) {
        uct_ccbuf_link_violation(&rc->super, "a frame's length or number");
        return UCT_CCBUF_EVENT_INTERNAL;
    }

    offset = uct_ccbuf_ring_rx_take(&rc->rx, uct_ccbuf_ring_units(length));
    source = UCS_PTR_BYTE_OFFSET(rc->ring.address, offset);
    if (rc->super.keys == NULL) {
        ucs_copy_from_shared(packet, source, length);
    } else {
        /* Its number, and a counter that may only rise, rule out any other
         * order */
        ucs_copy_packet(packet, source, length);
        length = uct_ccbuf_channel_open_frame(rc->super.keys,
                                              UCT_CCBUF_SEAL_RC_FRAME | wc->imm,
                                              packet, 0, length, 0);
        if (ucs_unlikely(length < sizeof(credit))) {
            uct_ccbuf_link_violation(&rc->super,
                                     "a frame failed authentication");
            return UCT_CCBUF_EVENT_INTERNAL;
        }
    }

    memcpy(&credit, packet, sizeof(credit));
    if (ucs_unlikely(!uct_ccbuf_ring_tx_update(&rc->tx, credit))) {
        uct_ccbuf_link_violation(&rc->super, "a frame's credits");
        return UCT_CCBUF_EVENT_INTERNAL;
    }

    length -= sizeof(credit);
    if (ucs_unlikely(uct_ccbuf_ring_rx_is_short(&rc->rx))) {
        uct_ccbuf_rc_refill(rc, length > 1);
    }

    if (ucs_unlikely(length <= 1)) {
        uct_ccbuf_rc_receive_own(rc, (length == 1) ? *frames : 0);
        event->data = NULL;
        return UCT_CCBUF_EVENT_SENT;
    }

    event->data   = frames;
    event->length = length;
    return UCT_CCBUF_EVENT_PACKET;
}

static UCS_F_ALWAYS_INLINE uct_ccbuf_event_type_t
uct_ccbuf_rc_poll(uct_ccbuf_backend_t backend, uct_ccbuf_link_iface_t *iface,
                  void *buffer, uct_ccbuf_event_t *event)
{
    uct_ccbuf_wc_t wc;
    uct_ccbuf_wc_type_t type = uct_ccbuf_cq_poll(&iface->cq, backend, &wc);
    uct_ccbuf_rc_link_t *rc;

    if (type == UCT_CCBUF_WC_EMPTY) {
        return UCT_CCBUF_EVENT_NONE;
    }

    if (ucs_unlikely(((type != UCT_CCBUF_WC_RECEIVED) &&
                      (type != UCT_CCBUF_WC_SENT)) ||
                     wc.qp->is_datagram)) {
        uct_ccbuf_rc_complete_other(iface, type, wc);
        return UCT_CCBUF_EVENT_INTERNAL;
    }

    rc          = ucs_container_of(wc.qp, uct_ccbuf_rc_link_t, qp);
    event->link = &rc->super;
    if (type == UCT_CCBUF_WC_RECEIVED) {
        return uct_ccbuf_rc_receive(rc, &wc,
                                    (uint8_t *)buffer + sizeof(uint64_t),
                                    event);
    }

    uct_ccbuf_rc_put_buffers(wc.buffer);
    uct_ccbuf_link_iface_resume(iface);
    event->data = wc.context;
    return UCT_CCBUF_EVENT_SENT;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* The hot calls of a UD link */

#ifndef UCT_CCBUF_UD_LINK_INL_
#define UCT_CCBUF_UD_LINK_INL_

#include "ud_link.h"

#include <uct/ib/ccbuf/crypto/channel.h>
#include <uct/ib/ccbuf/link/control_rx.h>
#include <uct/ib/ccbuf/link/dgram.inl>
#include <ucs/sys/math.h>

/*
 * Sequence numbers make a replay harmless until they wrap. One acknowledgement
 * covers at most a window, so they cannot wrap within this many of the peer's
 * datagrams; an older one is dropped.
 */
#define UCT_CCBUF_UD_MAX_AGE ((1ul << 30) / UCT_CCBUF_UD_MAX_WINDOW)

/* Whether the device can take a datagram of this length; if not, the link waits
 */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_ud_can_transmit(uct_ccbuf_link_t *link, size_t length)
{
    uct_ccbuf_qp_t *qp = &link->iface->dgram.qp;

    length += link->seal_size;
    if (ucs_unlikely(!uct_ccbuf_qp_has_room(qp, 1))) {
        uct_ccbuf_link_wait_for(link, UCT_CCBUF_RESOURCE_QUEUE);
        return 0;
    }

    return (length <= qp->tx.max_inline) ||
           uct_ccbuf_link_has_buffer(link, length);
}

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_ud_is_rationed(const uct_ccbuf_link_t *link)
{
    return uct_ccbuf_ud_iface(link->iface)->unacked >= UCT_CCBUF_UD_MAX_UNACKED;
}

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_ud_has_room(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                      size_t length, int posts)
{
    uct_ccbuf_ud_link_t *ud = uct_ccbuf_ud(link);

    length += sizeof(uct_ccbuf_ud_hdr_t);
    return uct_ccbuf_retransmit_has_room(&ud->tx) &&
           (ucs_likely(!uct_ccbuf_ud_is_rationed(link)) ||
            ((ud->tx.next - ud->tx.acked) < UCT_CCBUF_MIN_CWND)) &&
           uct_ccbuf_ud_can_transmit(link, length) &&
           (ucs_likely(uct_ccbuf_demux_pool(link->iface, length)->freelist !=
                       NULL) ||
            uct_ccbuf_ud_grow_pool(ud, length));
}

/* Every transmission carries the latest acknowledgement. hdr is private. */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_ud_transmit(uct_ccbuf_ud_link_t *ud, uct_ccbuf_backend_t backend,
                      uct_ccbuf_ud_hdr_t *hdr, size_t length, uint32_t bits,
                      unsigned flags)
{
    hdr->word = ud->word | bits;
    hdr->ack  = ud->rx.next;

    /* Only an acknowledgement of its own can tell of a gap */
    if (ucs_likely(ud->rx.held == NULL)) {
        ud->rx.owes_ack = 0;
    }

    /* The header has changed, so a retransmission takes a new nonce too */
    if (ud->super.keys != NULL) {
        length = uct_ccbuf_channel_seal_frame(ud->super.keys,
                                              UCT_CCBUF_SEAL_DATAGRAM, hdr,
                                              sizeof(*hdr), length,
                                              ud->super.iface->bounce);
        hdr    = ud->super.iface->bounce;
    }

    uct_ccbuf_dgram_post(ud->super.iface, backend, ud->super.ah, ud->super.addr,
                         hdr, length, flags);
}

static UCS_F_ALWAYS_INLINE void *
uct_ccbuf_ud_reserve(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                     size_t length, unsigned flags, uct_ccbuf_link_tx_t *tx)
{
    if (ucs_unlikely(!uct_ccbuf_ud_has_room(backend, link, length, 0))) {
        return NULL;
    }

    tx->data = ucs_mpool_get(
            uct_ccbuf_demux_pool(link->iface,
                                 length + sizeof(uct_ccbuf_ud_hdr_t)));
    return uct_ccbuf_demux_bytes(tx->data) + 1;
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_ud_commit(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                    size_t length, unsigned flags,
                    const uct_ccbuf_link_tx_t *tx)
{
    uct_ccbuf_ud_link_t *ud    = uct_ccbuf_ud(link);
    uct_ccbuf_packet_t *packet = tx->data;
    uct_ccbuf_ud_hdr_t *hdr    = uct_ccbuf_demux_bytes(packet);
    int asks;

    ++uct_ccbuf_ud_iface(link->iface)->unacked;
    asks = uct_ccbuf_retransmit_push(&ud->tx, packet) ||
           uct_ccbuf_ud_is_rationed(link);
    packet->length = sizeof(*hdr) + length;
    hdr->seq       = packet->seq;
    uct_ccbuf_ud_transmit(ud, backend, hdr, packet->length,
                          asks ? UCT_CCBUF_UD_ASK : 0,
                          flags & UCT_CCBUF_WR_BATCH);
    if (flags & UCT_CCBUF_LINK_CONFIRM) {
        ud->awaited = ud->tx.next;
    }

    if (ucs_unlikely(asks)) {
        uct_ccbuf_retransmit_asked(&ud->tx, uct_ccbuf_now());
    }

    if (ucs_unlikely(!uct_ccbuf_timer_is_set(&ud->timer))) {
        uct_ccbuf_ud_start_timer(ud);
    }
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_ud_take_ack(uct_ccbuf_ud_link_t *ud, const uct_ccbuf_ud_hdr_t *hdr)
{
    uint32_t ack = hdr->ack;
    uct_ccbuf_packet_t *packet;
    unsigned window;

    if (ack == ud->tx.acked) {
        return;
    }

    window        = 1u << ((hdr->word & UCT_CCBUF_UD_WINDOW) >>
                    UCT_CCBUF_UD_WINDOW_SHIFT);
    ud->tx.window = ucs_min(window, UCT_CCBUF_UD_MAX_WINDOW);

    while ((packet = uct_ccbuf_retransmit_pop(&ud->tx, ack)) != NULL) {
        --uct_ccbuf_ud_iface(ud->super.iface)->unacked;
        ucs_mpool_put(packet);
    }

    if (ucs_unlikely(ud->tx.is_sampling || (ud->tx.lost > 0))) {
        uct_ccbuf_ud_acked(ud);
    }
}

static UCS_F_ALWAYS_INLINE void uct_ccbuf_ud_owe_ack(uct_ccbuf_ud_link_t *ud)
{
    ud->rx.owes_ack = 1;
    uct_ccbuf_link_notice(&ud->super);
}

static UCS_F_ALWAYS_INLINE uct_ccbuf_event_type_t
uct_ccbuf_ud_receive(uct_ccbuf_link_iface_t *iface, uct_ccbuf_ud_hdr_t *hdr,
                     size_t length, uct_ccbuf_event_t *event)
{
    /* Anyone can send a datagram, so one that does not fit fails nothing */
    uct_ccbuf_ud_link_t *ud = uct_ccbuf_ud(
            uct_ccbuf_demux_find(iface, hdr->word));

    if ((ud != NULL) && (ud->super.keys != NULL)) {
        length = uct_ccbuf_channel_open_frame(ud->super.keys,
                                              UCT_CCBUF_SEAL_DATAGRAM, hdr,
                                              sizeof(*hdr), length,
                                              UCT_CCBUF_UD_MAX_AGE);
    }

    if (ucs_unlikely((ud == NULL) || (ud->word == 0) || (length == 0) ||
                     !uct_ccbuf_retransmit_is_valid_ack(&ud->tx, hdr->ack))) {
        ++iface->counters.rejected;
        return UCT_CCBUF_EVENT_INTERNAL;
    }

    event->link = &ud->super;
    uct_ccbuf_ud_take_ack(ud, hdr);

    if (ucs_unlikely((hdr->word & UCT_CCBUF_UD_ACK_ONLY) ||
                     !uct_ccbuf_reorder_take(&ud->rx, hdr->seq))) {
        uct_ccbuf_ud_receive_other(ud, hdr, length);
        event->data = NULL;
        return UCT_CCBUF_EVENT_SENT;
    }

    if (ucs_unlikely((hdr->word & UCT_CCBUF_UD_ASK) || (ud->rx.held != NULL))) {
        uct_ccbuf_ud_share_receives(ud);
        uct_ccbuf_ud_owe_ack(ud);
        if (uct_ccbuf_reorder_is_ready(&ud->rx)) {
            uct_ccbuf_ud_set_ready(ud);
        }
    }

    event->data   = hdr + 1;
    event->length = length - sizeof(*hdr);
    return UCT_CCBUF_EVENT_PACKET;
}


static UCS_F_ALWAYS_INLINE uct_ccbuf_event_type_t
uct_ccbuf_ud_poll(uct_ccbuf_backend_t backend, uct_ccbuf_link_iface_t *iface,
                  void *buffer, uct_ccbuf_event_t *event)
{
    uct_ccbuf_ud_hdr_t *hdr = uct_ccbuf_demux_place(buffer);
    uint8_t ip[UCT_CCBUF_IP_SIZE];
    uct_ccbuf_wc_t wc;
    uct_ccbuf_wc_type_t type;
    size_t length;

    if (ucs_unlikely(iface->has_events)) {
        return uct_ccbuf_ud_poll_ready(iface, hdr, event);
    }

    if (backend == UCT_CCBUF_BACKEND_SOCKET) {
        if (!uct_ccbuf_socket_read(&iface->dgram.socket, hdr,
                                   iface->dgram.max_length, &length, ip)) {
            return UCT_CCBUF_EVENT_NONE;
        }
    } else {
        type = uct_ccbuf_cq_poll(&iface->cq, backend, &wc);
        if (type == UCT_CCBUF_WC_EMPTY) {
            return UCT_CCBUF_EVENT_NONE;
        }

        if (type != UCT_CCBUF_WC_RECEIVED) {
            uct_ccbuf_control_complete(iface, type, wc);
            return UCT_CCBUF_EVENT_INTERNAL;
        }

        length = uct_ccbuf_dgram_read(iface, wc.length, hdr);
    }

    if (ucs_unlikely((length < sizeof(*hdr)) || (hdr->word == 0))) {
        uct_ccbuf_control_receive(iface, hdr, length,
                                  (backend == UCT_CCBUF_BACKEND_SOCKET) ? ip :
                                                                          NULL);
        return UCT_CCBUF_EVENT_INTERNAL;
    }

    return uct_ccbuf_ud_receive(iface, hdr, length, event);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* The hot calls of a UD link */

#ifndef UCT_CCBUF_UD_LINK_INL_
#define UCT_CCBUF_UD_LINK_INL_

#include "ud_link.h"

#include <uct/ib/ccbuf/link/dgram.inl>
#include <uct/ib/ccbuf/link/sealed.h>

/*
 * Sequence numbers make a replay harmless until they wrap. One acknowledgement
 * covers at most a window, so they cannot wrap within this many of the peer's
 * datagrams; an older one is dropped.
 */
#define UCT_CCBUF_UD_MAX_AGE ((1ul << 30) / UCT_CCBUF_UD_MAX_WINDOW)

/* Whether the device can take a datagram of this length; if not, it starves */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_ud_can_post(uct_ccbuf_link_t *link, size_t length)
{
    uct_ccbuf_qp_t *qp = &link->hub->dgram.qp;

    length += link->seal_size;
    if (ucs_unlikely(!uct_ccbuf_qp_has_room(qp, 1))) {
        uct_ccbuf_link_starve(link, UCT_CCBUF_RESOURCE_QUEUE);
        return 0;
    }

    return (length <= qp->tx.max_inline) ||
           uct_ccbuf_link_can_stage(link, length);
}

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_ud_is_rationed(const uct_ccbuf_link_t *link)
{
    return uct_ccbuf_ud_hub(link->hub)->unacked >= UCT_CCBUF_UD_MAX_UNACKED;
}

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_ud_has_room(uct_ccbuf_link_t *link, size_t length)
{
    uct_ccbuf_ud_link_t *ud = uct_ccbuf_ud(link);

    length += sizeof(uct_ccbuf_ud_hdr_t);
    return uct_ccbuf_ud_tx_has_room(&ud->tx) &&
           (ucs_likely(!uct_ccbuf_ud_is_rationed(link)) ||
            ((ud->tx.next - ud->tx.acked) < UCT_CCBUF_UD_MIN_CWND)) &&
           uct_ccbuf_ud_can_post(link, length) &&
           (ucs_likely(uct_ccbuf_ud_pool(link->hub, length)->freelist !=
                       NULL) ||
            uct_ccbuf_ud_reserve(ud, length));
}

/* Every transmission carries the latest acknowledgement. hdr is private. */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_ud_transmit(uct_ccbuf_ud_link_t *ud, uct_ccbuf_backend_t backend,
                      uct_ccbuf_ud_hdr_t *hdr, size_t length, uint32_t bits,
                      unsigned flags)
{
    hdr->word = ud->peer_number | bits;
    hdr->ack  = ud->rx.next;

    /* Only an acknowledgement of its own can tell of a gap */
    if (ucs_likely(ud->rx.held == NULL)) {
        ud->rx.owes_ack = 0;
    }

    /* The header has changed, so a retransmission takes a new nonce too */
    if (ud->super.session != NULL) {
        length = uct_ccbuf_sealed_wrap(&ud->super, UCT_CCBUF_SEAL_DATAGRAM, hdr,
                                       sizeof(*hdr), length);
        hdr    = ud->super.hub->bounce;
    }

    uct_ccbuf_dgram_post(ud->super.hub, backend, &ud->super.path->ah,
                         ud->super.peer.qpn, hdr, length, flags);
}

static UCS_F_ALWAYS_INLINE void *uct_ccbuf_ud_begin(uct_ccbuf_link_t *link,
                                                    size_t length,
                                                    uct_ccbuf_link_tx_t *tx)
{
    length += sizeof(uct_ccbuf_ud_hdr_t);
    tx->buffer = NULL;
    tx->data   = ucs_mpool_get(uct_ccbuf_ud_pool(link->hub, length));
    return uct_ccbuf_ud_bytes(tx->data) + 1;
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_ud_end(uct_ccbuf_link_t *link, uct_ccbuf_backend_t backend,
                 size_t length, unsigned flags, const uct_ccbuf_link_tx_t *tx)
{
    uct_ccbuf_ud_link_t *ud       = uct_ccbuf_ud(link);
    uct_ccbuf_ud_packet_t *packet = tx->data;
    uct_ccbuf_ud_hdr_t *hdr       = uct_ccbuf_ud_bytes(packet);
    int asks;

    ++uct_ccbuf_ud_hub(link->hub)->unacked;
    asks = uct_ccbuf_ud_tx_push(&ud->tx, packet) ||
           uct_ccbuf_ud_is_rationed(link);
    packet->length = sizeof(*hdr) + length;
    hdr->seq       = packet->seq;
    uct_ccbuf_ud_transmit(ud, backend, hdr, packet->length,
                          asks ? UCT_CCBUF_UD_ASK : 0, flags);

    if (ucs_unlikely(asks)) {
        uct_ccbuf_ud_tx_asked(&ud->tx, uct_ccbuf_now());
    }

    if (ucs_unlikely(!uct_ccbuf_timer_is_set(&ud->timer))) {
        uct_ccbuf_ud_start_timer(ud);
    }
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_ud_take_ack(uct_ccbuf_ud_link_t *ud, uint32_t ack)
{
    uct_ccbuf_ud_packet_t *packet;

    if (ack == ud->tx.acked) {
        return;
    }

    while ((packet = uct_ccbuf_ud_tx_pop(&ud->tx, ack)) != NULL) {
        --uct_ccbuf_ud_hub(ud->super.hub)->unacked;
        ucs_mpool_put(packet);
    }

    if (ucs_unlikely(ud->tx.is_sampling || (ud->tx.lost > 0) ||
                     !ucs_list_is_empty(&ud->marks))) {
        uct_ccbuf_ud_acked(ud);
    }
}

static UCS_F_ALWAYS_INLINE void uct_ccbuf_ud_owe_ack(uct_ccbuf_ud_link_t *ud)
{
    ud->rx.owes_ack = 1;
    uct_ccbuf_link_notice(&ud->super);
}

static UCS_F_ALWAYS_INLINE uct_ccbuf_event_type_t
uct_ccbuf_ud_receive(uct_ccbuf_hub_t *hub, uct_ccbuf_ud_hdr_t *hdr,
                     size_t length, uct_ccbuf_event_t *event)
{
    khash_t(uct_ccbuf_ud_links) *links = &uct_ccbuf_ud_hub(hub)->links;
    uct_ccbuf_ud_link_t *ud;
    khiter_t iter;

    /* Anyone can send a datagram, so one that does not fit fails nothing */
    iter = kh_get(uct_ccbuf_ud_links, links, hdr->word & UCT_CCBUF_UD_NUMBER);
    ud   = (iter != kh_end(links)) ? kh_value(links, iter) : NULL;
    if ((ud != NULL) && (ud->super.session != NULL)) {
        length = uct_ccbuf_sealed_unwrap(&ud->super, UCT_CCBUF_SEAL_DATAGRAM,
                                         hdr, sizeof(*hdr), length,
                                         UCT_CCBUF_UD_MAX_AGE);
    }

    if (ucs_unlikely((ud == NULL) || (ud->peer_number == 0) || (length == 0) ||
                     !uct_ccbuf_ud_tx_is_valid_ack(&ud->tx, hdr->ack))) {
        ++hub->counters.rejected;
        return UCT_CCBUF_EVENT_CONTROL;
    }

    event->link = &ud->super;
    uct_ccbuf_ud_take_ack(ud, hdr->ack);

    if (ucs_unlikely((hdr->word & UCT_CCBUF_UD_ACK_ONLY) ||
                     !uct_ccbuf_ud_rx_take(&ud->rx, hdr->seq))) {
        uct_ccbuf_ud_receive_other(ud, hdr, length);
        event->data = NULL;
        return UCT_CCBUF_EVENT_SENT;
    }

    if (ucs_unlikely((hdr->word & UCT_CCBUF_UD_ASK) || (ud->rx.held != NULL))) {
        uct_ccbuf_ud_owe_ack(ud);
        if (uct_ccbuf_ud_rx_is_ready(&ud->rx)) {
            uct_ccbuf_ud_set_ready(ud);
        }
    }

    event->data   = hdr + 1;
    event->length = length - sizeof(*hdr);
    return UCT_CCBUF_EVENT_FRAME;
}

/* Take one event. buffer is private, and holds UCT_CCBUF_MAX_FRAME. */
static UCS_F_ALWAYS_INLINE uct_ccbuf_event_type_t
uct_ccbuf_ud_poll(uct_ccbuf_hub_t *hub, uct_ccbuf_backend_t backend,
                  void *buffer, uct_ccbuf_event_t *event)
{
    uct_ccbuf_ud_hdr_t *hdr = buffer;
    uct_ccbuf_wc_t wc       = {0};
    uct_ccbuf_wc_type_t type;
    size_t length;

    if (ucs_unlikely(hub->has_events)) {
        return uct_ccbuf_ud_poll_ready(hub, buffer, event);
    }

    type = uct_ccbuf_cq_poll(&hub->cq, backend, &wc);
    if (type == UCT_CCBUF_WC_EMPTY) {
        return UCT_CCBUF_EVENT_NONE;
    }

    if (type != UCT_CCBUF_WC_RECEIVED) {
        uct_ccbuf_dgram_complete(hub, type, wc);
        return UCT_CCBUF_EVENT_CONTROL;
    }

    length = uct_ccbuf_dgram_read(hub, wc.length, buffer);
    if (ucs_unlikely((length <= sizeof(*hdr)) || (hdr->word == 0))) {
        uct_ccbuf_dgram_control(hub, buffer, length);
        return UCT_CCBUF_EVENT_CONTROL;
    }

    return uct_ccbuf_ud_receive(hub, hdr, length, event);
}

#endif

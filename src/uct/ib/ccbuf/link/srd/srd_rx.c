/* SPDX-License-Identifier: BSD-3-Clause */

/* Sealed and early packets, acknowledgements and control datagrams */

#include "config.h"

#include "srd_rx.inl"

#include <uct/ib/ccbuf/crypto/channel.h>
#include <uct/ib/ccbuf/link/control_rx.h>


/*
 * Open a packet of a sealed link; returns its length, or 0. Packets come in any
 * order and only once, so none may be dropped for its age. But one that is
 * still to come was sealed after all that have been handed up. That keeps a
 * replay out when sequence numbers have wrapped.
 */
static size_t uct_ccbuf_srd_unseal(uct_ccbuf_srd_link_t *srd,
                                   uct_ccbuf_ud_hdr_t *hdr, size_t length,
                                   uint64_t *counter_p)
{
    if (srd->super.keys == NULL) {
        *counter_p = 0;
        return length;
    }

    memcpy(counter_p, UCS_PTR_BYTE_OFFSET(hdr, length - srd->super.seal_size),
           sizeof(*counter_p));
    return (*counter_p < srd->least_counter) ?
                   0 :
                   uct_ccbuf_channel_open_frame(srd->super.keys,
                                                UCT_CCBUF_SEAL_DATAGRAM, hdr,
                                                sizeof(*hdr), length,
                                                UINT64_MAX);
}

/* A full window must hold a packet that asks. So it narrows only when those
 * which asked less often have been acknowledged. */
static void uct_ccbuf_srd_take_window(uct_ccbuf_srd_link_t *srd, uint32_t word)
{
    unsigned told   = UCS_BIT((word & UCT_CCBUF_UD_WINDOW) >>
                              UCT_CCBUF_UD_WINDOW_SHIFT);
    unsigned window = ucs_min(told, (unsigned)srd->tx.max_window);
    uint16_t mask   = (window - 1) / 2;

    if (mask < srd->tx.ask_mask) {
        srd->tx.narrowed = srd->tx.next;
    }

    srd->tx.ask_mask = mask;
    if ((window >= srd->tx.peer_window) ||
        ((int32_t)(srd->tx.acked - srd->tx.narrowed) >= 0)) {
        srd->tx.peer_window = window;
        srd->tx.window      = (srd->tx.window != 0) ? window : 0;
    }
}

static uct_ccbuf_event_type_t
uct_ccbuf_srd_receive_ack(uct_ccbuf_srd_link_t *srd, uct_ccbuf_ud_hdr_t *hdr,
                          size_t length)
{
    uint64_t counter;

    /* A packet has overtaken it, and said more */
    if (uct_ccbuf_seq_is_before(hdr->ack, srd->tx.acked)) {
        return UCT_CCBUF_EVENT_INTERNAL;
    }

    /* One that brings only a window may be older than a packet that we have */
    if (uct_ccbuf_srd_unseal(srd, hdr, length, &counter) != sizeof(*hdr)) {
        srd->super.iface->counters.rejected += hdr->ack != srd->tx.acked;
        return UCT_CCBUF_EVENT_INTERNAL;
    }

    srd->peer_next = hdr->seq;
    uct_ccbuf_srd_take_ack(srd, hdr->ack);
    uct_ccbuf_srd_take_window(srd, hdr->word);
    return UCT_CCBUF_EVENT_SENT;
}

/* It has the link's number and a place in its window, which a stranger could
 * not guess. If it is not authentic, the real one will not come. */
static uct_ccbuf_event_type_t
uct_ccbuf_srd_receive_packet(uct_ccbuf_srd_link_t *srd, uct_ccbuf_ud_hdr_t *hdr,
                             size_t length, uct_ccbuf_event_t *event)
{
    uct_ccbuf_packet_t *packet;
    uint64_t counter;

    length = uct_ccbuf_srd_unseal(srd, hdr, length, &counter);
    if (length == 0) {
        uct_ccbuf_link_violation(&srd->super, "a frame failed authentication");
        return UCT_CCBUF_EVENT_INTERNAL;
    }

    if (uct_ccbuf_reorder_take(&srd->rx, hdr->seq)) {
        srd->least_counter = counter;
        return uct_ccbuf_srd_deliver(srd, hdr, length, event);
    }

    packet = uct_ccbuf_demux_copy(&srd->super, hdr, length);
    if (packet != NULL) {
        uct_ccbuf_reorder_hold(&srd->rx, packet);
    }

    return UCT_CCBUF_EVENT_INTERNAL;
}

uct_ccbuf_event_type_t
uct_ccbuf_srd_receive_other(uct_ccbuf_link_iface_t *iface,
                            uct_ccbuf_srd_link_t *srd, uct_ccbuf_ud_hdr_t *hdr,
                            size_t length, uct_ccbuf_event_t *event)
{
    *event = (uct_ccbuf_event_t){(srd != NULL) ? &srd->super : NULL, NULL, 0};
    if (hdr->word == 0) {
        uct_ccbuf_control_receive(iface,
                                  UCS_PTR_BYTE_OFFSET(hdr,
                                                      UCT_CCBUF_SRD_IMM_SIZE),
                                  length - UCT_CCBUF_SRD_IMM_SIZE, NULL);
        return UCT_CCBUF_EVENT_INTERNAL;
    }

    if ((srd != NULL) && (srd->word != 0)) {
        if (length == UCT_CCBUF_SRD_IMM_SIZE) {
            /* A ping. Our last ACK may have failed, so it is repeated. */
            srd->reported = srd->rx.next - 1;
            uct_ccbuf_srd_owe_ack(srd);
            return UCT_CCBUF_EVENT_INTERNAL;
        }

        if (length < (sizeof(*hdr) + srd->super.seal_size)) {
            /* Rejected below */
        } else if (hdr->word & UCT_CCBUF_UD_ACK_ONLY) {
            return uct_ccbuf_srd_receive_ack(srd, hdr, length);
        } else if (uct_ccbuf_reorder_wants(&srd->rx, hdr->seq)) {
            return uct_ccbuf_srd_receive_packet(srd, hdr, length, event);
        }
    }

    /* Anyone can send a message, so one that does not fit fails nothing. An ACK
     * or a ping may well come after its link has closed. */
    iface->counters.rejected += (srd != NULL) ||
                                !(hdr->word & UCT_CCBUF_UD_ACK_ONLY);
    return UCT_CCBUF_EVENT_INTERNAL;
}

uct_ccbuf_event_type_t uct_ccbuf_srd_poll_ready(uct_ccbuf_link_iface_t *iface,
                                                uct_ccbuf_ud_hdr_t *hdr,
                                                uct_ccbuf_event_t *event)
{
    uct_ccbuf_event_type_t type = UCT_CCBUF_EVENT_INTERNAL;
    uct_ccbuf_packet_t *packet;
    uct_ccbuf_srd_link_t *srd;

    srd = uct_ccbuf_list_pop(&uct_ccbuf_demux(iface)->ready,
                             uct_ccbuf_srd_link_t, in_ready);
    if (srd != NULL) {
        assert(uct_ccbuf_reorder_is_ready(&srd->rx));
        packet = uct_ccbuf_reorder_pop(&srd->rx);
        memcpy(hdr, uct_ccbuf_demux_bytes(packet), packet->length);
        type = uct_ccbuf_srd_deliver(srd, hdr, packet->length, event);
        ucs_mpool_put(packet);
    }

    uct_ccbuf_demux_update(iface);
    return type;
}

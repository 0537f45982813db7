/* SPDX-License-Identifier: BSD-3-Clause */

/* The hot calls by which an SRD link receives */

#ifndef UCT_CCBUF_SRD_RX_INL_
#define UCT_CCBUF_SRD_RX_INL_

#include "srd_state.h"


static UCS_F_ALWAYS_INLINE void uct_ccbuf_srd_owe_ack(uct_ccbuf_srd_link_t *srd)
{
    srd->rx.owes_ack = 1;
    uct_ccbuf_link_notice(&srd->super);
}

/* One that was overtaken changes nothing, nor does one that cannot be true */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_srd_take_ack(uct_ccbuf_srd_link_t *srd, uint32_t ack)
{
    if ((ack - srd->tx.acked) <= (srd->tx.next - srd->tx.acked)) {
        srd->tx.acked = ack;
    }
}

/* Hand up the packet whose turn it is; length is without the seal */
static UCS_F_ALWAYS_INLINE uct_ccbuf_event_type_t
uct_ccbuf_srd_deliver(uct_ccbuf_srd_link_t *srd, uct_ccbuf_ud_hdr_t *hdr,
                      size_t length, uct_ccbuf_event_t *event)
{
    uct_ccbuf_srd_take_ack(srd, hdr->ack);
    if (ucs_unlikely(hdr->word & UCT_CCBUF_UD_ASK)) {
        uct_ccbuf_srd_owe_ack(srd);
    }

    if (ucs_unlikely(uct_ccbuf_reorder_is_ready(&srd->rx))) {
        uct_ccbuf_demux_set_ready(srd->super.iface, &srd->in_ready);
    }

    event->link   = &srd->super;
    event->data   = hdr + 1;
    event->length = length - sizeof(*hdr);
    return UCT_CCBUF_EVENT_PACKET;
}

/* length is with the immediate, which is in the header */
static UCS_F_ALWAYS_INLINE uct_ccbuf_event_type_t
uct_ccbuf_srd_receive(uct_ccbuf_link_iface_t *iface, uct_ccbuf_ud_hdr_t *hdr,
                      size_t length, uct_ccbuf_event_t *event)
{
    uct_ccbuf_srd_link_t *srd = uct_ccbuf_srd(
            uct_ccbuf_demux_find(iface, hdr->word));
    uct_ccbuf_event_type_t type;
    uct_ccbuf_event_t other;

    if (ucs_likely((srd != NULL) && (srd->word != 0) &&
                   (srd->super.keys == NULL) && (length >= sizeof(*hdr)) &&
                   !(hdr->word & UCT_CCBUF_UD_ACK_ONLY) &&
                   uct_ccbuf_reorder_take(&srd->rx, hdr->seq))) {
        return uct_ccbuf_srd_deliver(srd, hdr, length, event);
    }

    /* The caller's event so stays in registers */
    type   = uct_ccbuf_srd_receive_other(iface, srd, hdr, length, &other);
    *event = other;
    return type;
}

#endif

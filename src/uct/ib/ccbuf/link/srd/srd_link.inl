/* SPDX-License-Identifier: BSD-3-Clause */

/* The hot calls of an SRD link. Those that send are in srd_tx.inl. */

#ifndef UCT_CCBUF_SRD_LINK_INL_
#define UCT_CCBUF_SRD_LINK_INL_

#include "srd_link.h"
#include "srd_rx.inl"
#include "srd_tx.inl"

#include <uct/ib/ccbuf/link/dgram.inl>
#include <uct/ib/ccbuf/link/health.h>


/* Completions of packets concern only the links that wait for room, so any
 * number of them make no event */
static UCS_F_ALWAYS_INLINE uct_ccbuf_event_type_t
uct_ccbuf_srd_poll(uct_ccbuf_backend_t backend, uct_ccbuf_link_iface_t *iface,
                   void *buffer, uct_ccbuf_event_t *event)
{
    uct_ccbuf_ud_hdr_t *hdr = uct_ccbuf_demux_place(buffer);
    int is_drained          = 0;
    uct_ccbuf_wc_type_t type;
    uct_ccbuf_efa_wc_t wc;

    if (ucs_unlikely(iface->has_events)) {
        return uct_ccbuf_srd_poll_ready(iface, hdr, event);
    }

    while ((type = uct_ccbuf_efa_poll(&iface->dgram.srd, &iface->cq,
                                      &is_drained, &wc)) == UCT_CCBUF_WC_SENT) {
        if (ucs_unlikely((wc.status != IBV_WC_SUCCESS) ||
                         (wc.request->purpose > UCT_CCBUF_SRD_ACK))) {
            return uct_ccbuf_srd_complete(iface, wc.request, wc.status, event);
        }

        uct_ccbuf_link_iface_sent(iface, wc.request->buffer);
    }

    if (type == UCT_CCBUF_WC_EMPTY) {
        return UCT_CCBUF_EVENT_NONE;
    }

    if (ucs_unlikely(type == UCT_CCBUF_WC_FAILED)) {
        uct_ccbuf_health_kill(iface, "the SRD queue pair failed",
                              ibv_wc_status_str(wc.status));
        return UCT_CCBUF_EVENT_INTERNAL;
    }

    if (ucs_unlikely((type != UCT_CCBUF_WC_RECEIVED) ||
                     (wc.length >
                      (iface->dgram.max_length - UCT_CCBUF_SRD_IMM_SIZE)))) {
        ++iface->counters.rejected;
        return UCT_CCBUF_EVENT_INTERNAL;
    }

    hdr->word = wc.imm;
    ucs_copy_from_shared(UCS_PTR_BYTE_OFFSET(hdr, UCT_CCBUF_SRD_IMM_SIZE),
                         UCS_PTR_BYTE_OFFSET(iface->dgram.buffers.address,
                                             wc.offset),
                         wc.length);
    return uct_ccbuf_srd_receive(iface, hdr, UCT_CCBUF_SRD_IMM_SIZE + wc.length,
                                 event);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What links need whose packets all come through the iface's one datagram queue
 * pair, in any order: a number by which a packet names its link, private memory
 * for packets that must wait, and the list of links whose next packet is there.
 */

#ifndef UCT_CCBUF_DEMUX_H_
#define UCT_CCBUF_DEMUX_H_

#include "link.h"

#include <uct/ib/ccbuf/flow/packet.h>

/* Packets of up to this length come from a pool of their own */
#define UCT_CCBUF_DEMUX_SHORT 256


KHASH_MAP_INIT_INT(uct_ccbuf_demux_links, uct_ccbuf_link_t *)


/* The iface's link_state starts with this */
typedef struct {
    ucs_list_link_t ready; /* Links with a held packet whose turn has come */
    khash_t(uct_ccbuf_demux_links) links; /* By number */
    ucs_mpool_t short_packets, long_packets;
} uct_ccbuf_demux_t;


/* Make the iface's link_state, of this size; the rest of it is zero */
ucs_status_t uct_ccbuf_demux_open(uct_ccbuf_link_iface_t *iface, size_t size);


void uct_ccbuf_demux_close(uct_ccbuf_link_iface_t *iface);


/* A random number and first sequence number keep a predecessor's packets out */
ucs_status_t uct_ccbuf_demux_add(uct_ccbuf_link_t *link, uint32_t *number_p,
                                 uint32_t *first_seq_p);


void uct_ccbuf_demux_remove(uct_ccbuf_link_t *link, uint32_t number);


/* A packet with a copy of these bytes. Without memory it is NULL, and the link
 * fails. */
uct_ccbuf_packet_t *uct_ccbuf_demux_copy(uct_ccbuf_link_t *link,
                                         const uct_ccbuf_ud_hdr_t *hdr,
                                         size_t length);


/* Free a list of packets; returns how many there were */
unsigned uct_ccbuf_demux_free(uct_ccbuf_packet_t **list_p);


static inline uct_ccbuf_demux_t *
uct_ccbuf_demux(const uct_ccbuf_link_iface_t *iface)
{
    return (uct_ccbuf_demux_t *)iface->link_state;
}

/* The link that a header's first word names, or NULL */
static UCS_F_ALWAYS_INLINE uct_ccbuf_link_t *
uct_ccbuf_demux_find(const uct_ccbuf_link_iface_t *iface, uint32_t word)
{
    khash_t(uct_ccbuf_demux_links) *links = &uct_ccbuf_demux(iface)->links;
    khiter_t iter                         = kh_get(uct_ccbuf_demux_links, links,
                                                   word & UCT_CCBUF_UD_NUMBER);

    return (iter != kh_end(links)) ? kh_value(links, iter) : NULL;
}

/* A packet's bytes, from the header on, follow its descriptor */
static inline uct_ccbuf_ud_hdr_t *
uct_ccbuf_demux_bytes(uct_ccbuf_packet_t *packet)
{
    return (uct_ccbuf_ud_hdr_t *)(packet + 1);
}

static inline ucs_mpool_t *
uct_ccbuf_demux_pool(const uct_ccbuf_link_iface_t *iface, size_t length)
{
    return (length <= UCT_CCBUF_DEMUX_SHORT) ?
                   &uct_ccbuf_demux(iface)->short_packets :
                   &uct_ccbuf_demux(iface)->long_packets;
}

static inline void uct_ccbuf_demux_set_ready(uct_ccbuf_link_iface_t *iface,
                                             ucs_list_link_t *in_ready)
{
    uct_ccbuf_enlist(&uct_ccbuf_demux(iface)->ready, in_ready);
    __atomic_store_n(&iface->has_events, 1, __ATOMIC_RELAXED);
}

/* After a link was taken off the list */
static inline void uct_ccbuf_demux_update(uct_ccbuf_link_iface_t *iface)
{
    __atomic_store_n(&iface->has_events,
                     !ucs_list_is_empty(&uct_ccbuf_demux(iface)->ready),
                     __ATOMIC_RELAXED);
}

/* Where a poll puts a header, so that the first frame behind it is aligned */
static UCS_F_ALWAYS_INLINE uct_ccbuf_ud_hdr_t *
uct_ccbuf_demux_place(void *buffer)
{
    return (uct_ccbuf_ud_hdr_t *)((uint64_t *)buffer + 2) - 1;
}

/*
 * The window of a peer that is busy now. The receives are not set aside, since
 * an idle peer fills none. If the busy ones could overrun them, those whose
 * packet found none would back off, and starve. A quarter is left for
 * acknowledgements and for newcomers.
 */
static inline unsigned uct_ccbuf_demux_window(uct_ccbuf_link_iface_t *iface,
                                              uct_ccbuf_share_t *share,
                                              unsigned most)
{
    uct_ccbuf_budget_t *budget = &iface->receives.budget;
    unsigned window            = iface->params.dgram_rx_length / 4 * 3 /
                      uct_ccbuf_budget_note_busy(budget, share);

    if (uct_ccbuf_budget_has_gone_round(budget)) {
        uct_ccbuf_budget_end_period(budget);
    }

    window = ucs_min(window, most);
    return ucs_max(window, 1u);
}

#endif

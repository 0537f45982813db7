/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A link on the iface's one datagram queue pair. It has no device resources of
 * its own: frames wait in private memory until they are acknowledged, and one
 * that comes early waits there for its turn. ud_link.inl has the hot calls.
 */

#ifndef UCT_CCBUF_UD_LINK_H_
#define UCT_CCBUF_UD_LINK_H_

#include <uct/ib/ccbuf/flow/reorder.h>
#include <uct/ib/ccbuf/flow/retransmit.h>
#include <uct/ib/ccbuf/link/demux.h>

/* Beyond this many unacknowledged packets in all, each link gets just a few */
#define UCT_CCBUF_UD_MAX_UNACKED 2048


typedef struct {
    uct_ccbuf_link_t super;
    uct_ccbuf_retransmit_t tx;
    uct_ccbuf_reorder_t rx;
    uint32_t number; /* By which we find the link of a packet */
    uint32_t word; /* Of our headers: the peer's number and its window; 0 until
                      bound */
    uint32_t first_seq;
    uct_ccbuf_share_t receives;
    uint32_t awaited; /* Past the last packet that a mark must cover */
    uct_ccbuf_timer_t timer; /* For retransmission */
    ucs_list_link_t in_ready;
} uct_ccbuf_ud_link_t;


/* What the UD links of one iface share */
typedef struct {
    uct_ccbuf_demux_t super;
    unsigned unacked, held;
} uct_ccbuf_ud_iface_t;


extern const uct_ccbuf_link_ops_t uct_ccbuf_ud_link_ops;


/* Have a free packet of this length; without memory, the link fails */
int uct_ccbuf_ud_grow_pool(uct_ccbuf_ud_link_t *ud, size_t length);


/* The peer is busy: set its window to an even part of the iface's receives */
void uct_ccbuf_ud_share_receives(uct_ccbuf_ud_link_t *ud);

void uct_ccbuf_ud_start_timer(uct_ccbuf_ud_link_t *ud);


/* What follows from acknowledged packets, beyond their release */
void uct_ccbuf_ud_acked(uct_ccbuf_ud_link_t *ud);


/* A datagram of the link that is not simply the next frame */
void uct_ccbuf_ud_receive_other(uct_ccbuf_ud_link_t *ud,
                                const uct_ccbuf_ud_hdr_t *hdr, size_t length);


/* Hand up one held packet */
uct_ccbuf_event_type_t uct_ccbuf_ud_poll_ready(uct_ccbuf_link_iface_t *iface,
                                               void *buffer,
                                               uct_ccbuf_event_t *event);


/* NULL stays NULL */
static inline uct_ccbuf_ud_link_t *uct_ccbuf_ud(const uct_ccbuf_link_t *link)
{
    return (uct_ccbuf_ud_link_t *)link;
}

static inline uct_ccbuf_ud_iface_t *
uct_ccbuf_ud_iface(const uct_ccbuf_link_iface_t *iface)
{
    return iface->link_state;
}

static inline void uct_ccbuf_ud_set_ready(uct_ccbuf_ud_link_t *ud)
{
    uct_ccbuf_demux_set_ready(ud->super.iface, &ud->in_ready);
}

#endif

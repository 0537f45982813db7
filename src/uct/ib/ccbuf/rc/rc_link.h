/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A link on an RC queue pair. Frames are written, with immediate, into a small
 * ring at the peer; the queue pair also carries the owner's direct RDMA, in the
 * same order. rc_link.inl has the hot calls.
 */

#ifndef UCT_CCBUF_RC_LINK_H_
#define UCT_CCBUF_RC_LINK_H_

#include "rc_flow.h"

#include <uct/ib/ccbuf/link/link.h>
#include <uct/ib/ccbuf/wire/frame.h>

/* Two whole frames, one of them skipped, and the quarter that goes unreported
 */
#define UCT_CCBUF_RC_MIN_RING (32u << 10)
#define UCT_CCBUF_RC_MAX_RING (1u << 20)


typedef struct {
    uct_ccbuf_link_t super;
    uct_ccbuf_rc_tx_t tx;
    uct_ccbuf_rc_rx_t rx;
    uint64_t peer_ring;
    uint32_t peer_rkey;
    uint8_t has_direct; /* An unsignalled request may be direct RDMA */
    uint8_t owes_ack;
    uint16_t awaited; /* Sealed: the unit of the ring past the last message */
    uint16_t first_window; /* What the offer says, however late it is sent */
    uct_ccbuf_qp_t qp;
    uct_ccbuf_shmem_t ring;
} uct_ccbuf_rc_link_t;


extern const uct_ccbuf_link_ops_t uct_ccbuf_rc_link_ops;


void uct_ccbuf_rc_refill(uct_ccbuf_rc_link_t *rc);


/* Any completion but a good one of an RC queue pair */
void uct_ccbuf_rc_complete_other(uct_ccbuf_hub_t *hub, uct_ccbuf_wc_type_t type,
                                 uct_ccbuf_wc_t wc);


/* A sealed frame is written to the hub's bounce buffer, and sent from there */
void *uct_ccbuf_rc_begin_sealed(uct_ccbuf_link_t *link);

void uct_ccbuf_rc_end_sealed(uct_ccbuf_link_t *link, size_t length,
                             unsigned flags);


/* Returns 0 if the mark must wait for room */
int uct_ccbuf_rc_mark(uct_ccbuf_link_t *link, void *context);


/* The same, and it crosses the wire even if nothing is outstanding */
int uct_ccbuf_rc_ping(uct_ccbuf_link_t *link, void *context);


/* As a mark, but earlier writes are then in the peer's memory, not just its NIC
 */
int uct_ccbuf_rc_read_back(uct_ccbuf_link_t *link,
                           const uct_ccbuf_buffer_t *sink, void *context);


static inline uct_ccbuf_rc_link_t *uct_ccbuf_rc(const uct_ccbuf_link_t *link)
{
    return ucs_container_of(link, uct_ccbuf_rc_link_t, super);
}

#endif

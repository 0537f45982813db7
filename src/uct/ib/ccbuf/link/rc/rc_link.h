/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A link on an RC queue pair. Packets are written, with immediate, into a small
 * ring at the peer; the queue pair also carries the owner's RDMA. Data may land
 * in any order, but completions keep theirs, and the link goes by those alone.
 * rc_link.inl has the hot calls.
 *
 * In open mode a completion shows that the peer has a packet. The host can
 * forge one, so a sealed link goes by what the peer says that it has read from
 * its ring.
 */

#ifndef UCT_CCBUF_RC_LINK_H_
#define UCT_CCBUF_RC_LINK_H_

#include <uct/ib/ccbuf/flow/ring.h>
#include <uct/ib/ccbuf/link/link.h>

/* Two whole packets, one of them skipped, and the quarter that goes unreported
 */
#define UCT_CCBUF_RC_MIN_RING (32u << 10)
#define UCT_CCBUF_RC_MAX_RING (1u << 20)

#define UCT_CCBUF_RC_MIN_RECEIVES 8

/* So many packets from cells share a completion */
#define UCT_CCBUF_RC_CELLS_PER_SIGNAL 12

/* For reserve: the packet gives credit back, and so may take the last of the
 * room */
#define UCT_CCBUF_RC_GIVES_CREDIT (1 << 16)


typedef struct {
    uct_ccbuf_link_t super;
    uct_ccbuf_ring_tx_t tx;
    uct_ccbuf_ring_rx_t rx;
    uint64_t peer_ring;
    uint32_t peer_rkey;
    /* The longest packet in a work request: open, and sealed. The other is 0.
     */
    uint16_t max_in_place[2];
    uint16_t awaited; /* Sealed: the unit of the ring past the last packet to
                         confirm */
    uint8_t has_direct; /* An unsignalled request may be RDMA */
    uint8_t has_failed; /* Its queue pair has reported an error */
    uint8_t owes_ack;
    uint8_t owes_recall; /* We want the peer to use up its receives */
    uint8_t has_recalled; /* We have asked it to, and it has not been busy since
                           */
    uint16_t to_use_up; /* Empty packets that the peer has asked of us */
    uint8_t num_unsignalled;
    uct_ccbuf_buffer_t
            *unsignalled; /* Cells that no completion will free yet */
    uct_ccbuf_share_t receives;
    uct_ccbuf_qp_t qp;
    uct_ccbuf_shmem_t ring;
} uct_ccbuf_rc_link_t;


extern const uct_ccbuf_link_ops_t uct_ccbuf_rc_link_ops;


/* The peer is running short of receives or of ring. is_busy: it has sent a
 * frame. */
void uct_ccbuf_rc_refill(uct_ccbuf_rc_link_t *rc, int is_busy);


/* Act on the one byte of a packet that is for the link itself */
void uct_ccbuf_rc_receive_own(uct_ccbuf_rc_link_t *rc, uint8_t bits);


/* Any completion but a good one of an RC queue pair */
void uct_ccbuf_rc_complete_other(uct_ccbuf_link_iface_t *iface,
                                 uct_ccbuf_wc_type_t type, uct_ccbuf_wc_t wc);


static inline uct_ccbuf_rc_link_t *uct_ccbuf_rc(const uct_ccbuf_link_t *link)
{
    return ucs_container_of(link, uct_ccbuf_rc_link_t, super);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* The state of an SRD link, and the slow calls of its two directions */

#ifndef UCT_CCBUF_SRD_STATE_H_
#define UCT_CCBUF_SRD_STATE_H_

#include <uct/ib/ccbuf/flow/reorder.h>
#include <uct/ib/ccbuf/link/demux.h>
#include <uct/ib/ccbuf/link/dgram.h>

/* The header's first word travels as the immediate */
#define UCT_CCBUF_SRD_IMM_SIZE sizeof(uint32_t)

/* Reads and writes from a link's oldest unfinished one to its newest */
#define UCT_CCBUF_SRD_RDMA_WINDOW 64


typedef struct {
    uct_ccbuf_link_t super;
    uint32_t number; /* By which we find the link of a packet */
    uint32_t word; /* Of our headers: the peer's number; 0 until bound */
    uint32_t first_seq;

    struct {
        uint32_t next, acked;
        uint32_t awaited; /* Past the last packet that a mark must cover */
        uint32_t asked; /* Past the last empty packet, which asks for an ACK */
        uint32_t narrowed; /* The first packet since ask_mask last shrank */
        uint16_t window; /* peer_window, or 0 while no packet may go out */
        uint16_t peer_window; /* As its ACKs give it, up to max_window */
        uint16_t max_window;
        uint16_t ask_mask; /* A packet asks if its number has none of these */
    } tx;

    uct_ccbuf_reorder_t rx;
    uint32_t reported; /* rx.next, as the peer was last told */
    uint32_t peer_next; /* Its tx.next, as its latest ACK gave it */
    uint64_t least_counter; /* Sealed: of any packet that is still to come */
    uct_ccbuf_share_t receives; /* Only to count the busy peers */
    uint8_t log_window; /* As the peer was last told */
    ucs_list_link_t in_ready;

    struct {
        uint16_t next, oldest; /* Serial numbers, which wrap */
        uint16_t window; /* 0 while it is not bound */
        uint64_t done; /* Bit i is for the serial number oldest + i */
    } rdma;

    /* While the peer's NIC refuses sends for lack of receives */
    struct {
        uct_ccbuf_packet_t *refused; /* They go out first, after the timer */
        uct_ccbuf_timer_t timer;
        uint32_t delay;
        uint32_t acked; /* tx.acked, when the timer was last set */
    } rnr;

    /* What the last probe found */
    struct {
        uct_ccbuf_time_t time;
        uct_ccbuf_time_t silence; /* For how long nothing has moved */
        uint32_t acked, received;
        uint8_t had_unacked, had_gap;
    } watch;
} uct_ccbuf_srd_link_t;


/* Send a numbered packet with no frame, which asks for an ACK. Returns 0 if
 * there is no room. */
int uct_ccbuf_srd_ask(uct_ccbuf_srd_link_t *srd);


/* Send a message of no bytes, if the device has room. It takes no place in the
 * window. A dead peer's NIC refuses it, and a live peer acknowledges. */
void uct_ccbuf_srd_ping(uct_ccbuf_srd_link_t *srd);


int uct_ccbuf_srd_send_own(uct_ccbuf_link_t *link);


/* Any completion of a request but a good one of a packet. Returns the event. */
uct_ccbuf_event_type_t
uct_ccbuf_srd_complete(uct_ccbuf_link_iface_t *iface,
                       const uct_ccbuf_efa_request_t *request,
                       enum ibv_wc_status status, uct_ccbuf_event_t *event);


/* Any message but the next packet of an open link. length is with the
 * immediate. srd is the link that it names, or NULL. */
uct_ccbuf_event_type_t
uct_ccbuf_srd_receive_other(uct_ccbuf_link_iface_t *iface,
                            uct_ccbuf_srd_link_t *srd, uct_ccbuf_ud_hdr_t *hdr,
                            size_t length, uct_ccbuf_event_t *event);


/* Hand up one held packet */
uct_ccbuf_event_type_t uct_ccbuf_srd_poll_ready(uct_ccbuf_link_iface_t *iface,
                                                uct_ccbuf_ud_hdr_t *hdr,
                                                uct_ccbuf_event_t *event);


/* NULL stays NULL */
static inline uct_ccbuf_srd_link_t *uct_ccbuf_srd(const uct_ccbuf_link_t *link)
{
    return (uct_ccbuf_srd_link_t *)link;
}

static inline int uct_ccbuf_srd_has_rdma(const uct_ccbuf_srd_link_t *srd)
{
    return srd->rdma.next != srd->rdma.oldest;
}

#endif

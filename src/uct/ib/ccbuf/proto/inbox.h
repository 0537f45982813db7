/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The one receiver of active messages. It charges each to its sender's credit.
 * A message that cannot go straight to its handler, because it comes in parts
 * or the owner is away, waits here in private memory, in order, and keeps that
 * credit until it is delivered.
 */

#ifndef UCT_CCBUF_INBOX_H_
#define UCT_CCBUF_INBOX_H_

#include "peer.h"

/*
 * A process may take its last message and die without another call. Where its
 * CPU does the acknowledging, the sender's flush would then time out. So the
 * progress call that delivers a message also acknowledges it. For a stream that
 * would double the packets, so it is done for only so many in each period.
 */
#define UCT_CCBUF_INBOX_PROMPT_ACKS 16
#define UCT_CCBUF_INBOX_ACK_PERIOD  UCT_CCBUF_MSEC

/* A new period begins only with a message that this many progress calls waited
 * for */
#define UCT_CCBUF_INBOX_IDLE_POLLS 8


/* How far we are in taking credit back from an idle peer */
typedef enum {
    UCT_CCBUF_RECALL_NONE,
    UCT_CCBUF_RECALL_DUE,
    UCT_CCBUF_RECALL_SENT
} uct_ccbuf_recall_t;


typedef struct uct_ccbuf_message {
    ucs_list_link_t in_backlog;
    uct_ccbuf_peer_t *peer;
    uint32_t length;
    uint32_t filled; /* Bytes that have come */
    uint8_t id;
    uint8_t size_class; /* Of the iface's spares; UCT_CCBUF_INBOX_SIZES if none
                         */
    uint8_t may_be_kept; /* By its handler, which then releases it */
    uct_recv_desc_t release;
    void *data; /* Further on in the same allocation */
} uct_ccbuf_message_t;


void uct_ccbuf_inbox_init(uct_ccbuf_iface_t *iface);


/* The peer has a new link */
void uct_ccbuf_inbox_open(uct_ccbuf_peer_t *peer);


/* Its link is gone. Its whole messages are still delivered, and still count. */
void uct_ccbuf_inbox_close(uct_ccbuf_peer_t *peer);


/*
 * Returns where a part of a message goes; NULL if the link has failed. A whole
 * message is its own only part. Once the bytes are there, end it.
 */
void *uct_ccbuf_inbox_begin_part(uct_ccbuf_peer_t *peer, unsigned id,
                                 const uct_ccbuf_frame_place_t *place,
                                 size_t length);

void uct_ccbuf_inbox_end_part(uct_ccbuf_peer_t *peer, size_t length);


/* The oldest whole message, for the caller to free; NULL if there is none */
uct_ccbuf_message_t *uct_ccbuf_inbox_take(uct_ccbuf_iface_t *iface);


/* It may be kept for a later message, so that a stream allocates nothing */
void uct_ccbuf_inbox_free(uct_ccbuf_iface_t *iface,
                          uct_ccbuf_message_t *message);


/* Frees the messages that still wait, and the spare ones */
void uct_ccbuf_inbox_cleanup(uct_ccbuf_iface_t *iface);


/* Act on a RETURN frame; returns 0 if the peer had no such credit */
int uct_ccbuf_inbox_take_back(uct_ccbuf_peer_t *peer, uint32_t units);


/* Send the RECALL and CREDIT frames that are due; returns 0 if one must wait */
int uct_ccbuf_inbox_send(uct_ccbuf_peer_t *peer);


int uct_ccbuf_inbox_admit_slow(uct_ccbuf_peer_t *peer, unsigned id,
                               size_t length);

void uct_ccbuf_inbox_ack_slow(uct_ccbuf_peer_t *peer, unsigned polls);


/* Charge a message to the peer. Returns 0, and fails the link, if it had no
 * right to send it. */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_inbox_admit(uct_ccbuf_peer_t *peer, unsigned id, size_t length)
{
    peer->inbox.left -= uct_ccbuf_am_cost(length);
    return ucs_likely((id < UCT_AM_ID_MAX) &&
                      !uct_ccbuf_credit_rx_is_low(&peer->inbox)) ||
           uct_ccbuf_inbox_admit_slow(peer, id, length);
}

/* For a message that goes straight to its handler; polls is the iface's count
 */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_inbox_ack(uct_ccbuf_peer_t *peer, unsigned polls)
{
    if (ucs_unlikely(
                (peer->rx.prompt_acks < UCT_CCBUF_INBOX_PROMPT_ACKS) ||
                ((polls - peer->rx.polls) >= UCT_CCBUF_INBOX_IDLE_POLLS))) {
        uct_ccbuf_inbox_ack_slow(peer, polls);
    }

    peer->rx.polls = polls;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The sending side of a lossy link, with no device and no clock in it: sequence
 * numbers, acknowledgements, loss detection, the congestion window and the
 * time-out. Sequence numbers wrap. The caller owns the packets' storage.
 *
 * The receiver acknowledges only when asked or when it sees a gap, and so needs
 * no timer. The sender asks twice a window, and probes a tail that went
 * unasked.
 */

#ifndef UCT_CCBUF_RETRANSMIT_H_
#define UCT_CCBUF_RETRANSMIT_H_

#include "packet.h"

#define UCT_CCBUF_MIN_CWND 4

/* In nanoseconds. The peer's CPU acknowledges, and may be busy for a while. */
#define UCT_CCBUF_MIN_RTO   500000u
#define UCT_CCBUF_FIRST_RTO 4000000u
#define UCT_CCBUF_MAX_RTO   250000000u

typedef struct {
    uct_ccbuf_packet_t *head, *tail; /* Those not cumulatively acknowledged */
    uint32_t next, acked;
    uint32_t serial;
    uint32_t recovery; /* Losses before this number were answered already */
    uint16_t window; /* The peer's */
    uint16_t cwnd, ssthresh, growth;
    uint16_t in_flight, lost;
    uint16_t
            unasked; /* Packets since the last request for an acknowledgement */
    uint8_t forced; /* Retransmissions that may exceed cwnd */
    uint8_t is_backed_off, is_sampling;
    uint8_t owes_probe; /* Set and cleared by the link */
    uint32_t sample_seq;
    uint64_t sample_time;
    uint32_t srtt, rttvar, rto;
    uint32_t timer_acked, timer_next; /* As they were when the timer was set */
    uint64_t silence; /* How long the timer has run with no sign of the peer */
} uct_ccbuf_retransmit_t;


void uct_ccbuf_retransmit_init(uct_ccbuf_retransmit_t *tx, uint32_t first,
                               unsigned window);


/* After a packet or a probe that asks for an acknowledgement */
void uct_ccbuf_retransmit_asked(uct_ccbuf_retransmit_t *tx, uint64_t now);


/* After acknowledgements, once uct_ccbuf_retransmit_has_sample(). Returns
 * whether to set the timer again, since it may still run on a backed-off
 * time-out. */
int uct_ccbuf_retransmit_sample(uct_ccbuf_retransmit_t *tx, uint64_t now);


/* After the cumulative part of the same acknowledgement */
void uct_ccbuf_retransmit_sack(uct_ccbuf_retransmit_t *tx, uint32_t ack,
                               const uct_ccbuf_ud_sack_t *sack);


/* The packet to send again now, if any. Call uct_ccbuf_retransmit_resent()
 * then. */
uct_ccbuf_packet_t *uct_ccbuf_retransmit_due(const uct_ccbuf_retransmit_t *tx);


void uct_ccbuf_retransmit_resent(uct_ccbuf_retransmit_t *tx,
                                 uct_ccbuf_packet_t *packet);


/* Returns when to call uct_ccbuf_retransmit_expire(), from now */
uint32_t uct_ccbuf_retransmit_set_timer(uct_ccbuf_retransmit_t *tx);


/* Returns whether packets are left, and so the timer must be set again */
int uct_ccbuf_retransmit_expire(uct_ccbuf_retransmit_t *tx);


/* A peer that has not been asked yet owes no answer, however long it takes */
static inline int
uct_ccbuf_retransmit_is_ignored(const uct_ccbuf_retransmit_t *tx,
                                uint64_t limit)
{
    return (tx->silence > limit) && (tx->unasked == 0);
}


static inline int
uct_ccbuf_retransmit_has_room(const uct_ccbuf_retransmit_t *tx)
{
    return (tx->lost == 0) && (tx->in_flight < tx->cwnd) &&
           ((tx->next - tx->acked) < tx->window);
}

/* Number a new packet. Returns whether it should ask for an acknowledgement. */
static inline int uct_ccbuf_retransmit_push(uct_ccbuf_retransmit_t *tx,
                                            uct_ccbuf_packet_t *packet)
{
    packet->next   = NULL;
    packet->seq    = tx->next++;
    packet->serial = ++tx->serial;
    packet->state  = UCT_CCBUF_PACKET_IN_FLIGHT;

    if (tx->head == NULL) {
        tx->head = packet;
    } else {
        tx->tail->next = packet;
    }

    tx->tail = packet;
    ++tx->in_flight;

    /* Only a new sample brings the time-out down again */
    return (++tx->unasked >= (tx->cwnd / 2)) ||
           !uct_ccbuf_retransmit_has_room(tx) ||
           (tx->is_backed_off && !tx->is_sampling);
}

/* Whether an honest peer could have said so */
static inline int
uct_ccbuf_retransmit_is_valid_ack(const uct_ccbuf_retransmit_t *tx,
                                  uint32_t ack)
{
    return !uct_ccbuf_seq_is_before(tx->next, ack);
}

static inline void uct_ccbuf_retransmit_grow(uct_ccbuf_retransmit_t *tx)
{
    if ((tx->cwnd < tx->window) &&
        ((tx->cwnd < tx->ssthresh) || (++tx->growth >= tx->cwnd))) {
        ++tx->cwnd;
        tx->growth = 0;
    }
}

/* The next packet that a valid acknowledgement frees; NULL after the last */
static inline uct_ccbuf_packet_t *
uct_ccbuf_retransmit_pop(uct_ccbuf_retransmit_t *tx, uint32_t ack)
{
    uct_ccbuf_packet_t *packet = tx->head;

    if ((packet == NULL) || !uct_ccbuf_seq_is_before(packet->seq, ack)) {
        return NULL;
    }

    tx->head = packet->next;
    ++tx->acked;
    tx->in_flight -= packet->state == UCT_CCBUF_PACKET_IN_FLIGHT;
    tx->lost -= packet->state == UCT_CCBUF_PACKET_LOST;
    uct_ccbuf_retransmit_grow(tx);
    return packet;
}

static inline int
uct_ccbuf_retransmit_has_sample(const uct_ccbuf_retransmit_t *tx)
{
    return tx->is_sampling &&
           !uct_ccbuf_seq_is_before(tx->acked, tx->sample_seq);
}

#endif

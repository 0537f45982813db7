/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reliability of a UD link, with no device and no clock in it: sequence
 * numbers, acknowledgements, loss detection, the congestion window and the
 * time-out. Sequence numbers wrap. The caller owns the packets' storage.
 *
 * The receiver acknowledges only when asked or when it sees a gap, and so needs
 * no timer. The sender asks twice a window, and probes a tail that went
 * unasked.
 */

#ifndef UCT_CCBUF_UD_FLOW_H_
#define UCT_CCBUF_UD_FLOW_H_

#include <ucs/sys/compiler_def.h>

#include <stddef.h>
#include <stdint.h>

#define UCT_CCBUF_UD_MAX_WINDOW 256
#define UCT_CCBUF_UD_MIN_CWND   4

/* In nanoseconds. The peer's CPU acknowledges, and may be busy for a while. */
#define UCT_CCBUF_UD_MIN_RTO   500000u
#define UCT_CCBUF_UD_FIRST_RTO 4000000u
#define UCT_CCBUF_UD_MAX_RTO   250000000u

/* The first word of a datagram. A control datagram's is zero. */
#define UCT_CCBUF_UD_NUMBER   0x3fffffffu /* The receiver's, for the link */
#define UCT_CCBUF_UD_ASK      0x40000000u /* Acknowledge at once */
#define UCT_CCBUF_UD_ACK_ONLY 0x80000000u /* A sack follows, and no frame */


typedef struct {
    uint32_t word;
    uint32_t seq;
    uint32_t ack; /* The sender has had all packets before this one */
} uct_ccbuf_ud_hdr_t;


typedef enum {
    UCT_CCBUF_UD_IN_FLIGHT,
    UCT_CCBUF_UD_SACKED,
    UCT_CCBUF_UD_LOST
} uct_ccbuf_ud_packet_state_t;


typedef struct uct_ccbuf_ud_packet {
    struct uct_ccbuf_ud_packet *next;
    uint32_t seq;
    uint32_t serial; /* Of its latest transmission, among all of the link's */
    uint16_t length;
    uint8_t state;
} uct_ccbuf_ud_packet_t;


/* Bit i says that the packet i after the cumulative acknowledgement is here */
typedef struct {
    uint8_t bits[UCT_CCBUF_UD_MAX_WINDOW / 8];
} uct_ccbuf_ud_sack_t;


typedef struct {
    uct_ccbuf_ud_packet_t *head,
            *tail; /* Those not cumulatively acknowledged */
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
} uct_ccbuf_ud_tx_t;


typedef struct {
    uct_ccbuf_ud_packet_t *held; /* Those that came early, in order */
    uint32_t next;
    uint16_t window;
    uint8_t owes_ack; /* Set and cleared by the link */
} uct_ccbuf_ud_rx_t;


void uct_ccbuf_ud_tx_init(uct_ccbuf_ud_tx_t *tx, uint32_t first,
                          unsigned window);


/* After a packet or a probe that asks for an acknowledgement */
void uct_ccbuf_ud_tx_asked(uct_ccbuf_ud_tx_t *tx, uint64_t now);


/* After acknowledgements, once uct_ccbuf_ud_tx_has_sample(). Returns whether to
 * set the timer again, since it may still run on a backed-off time-out. */
int uct_ccbuf_ud_tx_sample(uct_ccbuf_ud_tx_t *tx, uint64_t now);


/* After the cumulative part of the same acknowledgement */
void uct_ccbuf_ud_tx_sack(uct_ccbuf_ud_tx_t *tx, uint32_t ack,
                          const uct_ccbuf_ud_sack_t *sack);


/* The packet to send again now, if any. Call uct_ccbuf_ud_tx_resent() then. */
uct_ccbuf_ud_packet_t *uct_ccbuf_ud_tx_due(const uct_ccbuf_ud_tx_t *tx);


void uct_ccbuf_ud_tx_resent(uct_ccbuf_ud_tx_t *tx,
                            uct_ccbuf_ud_packet_t *packet);


/* Returns when to call uct_ccbuf_ud_tx_expire(), from now */
uint32_t uct_ccbuf_ud_tx_set_timer(uct_ccbuf_ud_tx_t *tx);


/* Returns whether packets are left, and so the timer must be set again */
int uct_ccbuf_ud_tx_expire(uct_ccbuf_ud_tx_t *tx);


/* A peer that has not been asked yet owes no answer, however long it takes */
static inline int
uct_ccbuf_ud_tx_is_ignored(const uct_ccbuf_ud_tx_t *tx, uint64_t limit)
{
    return (tx->silence > limit) && (tx->unasked == 0);
}


/* Whether a packet that is not the next one is new, and may be held */
int uct_ccbuf_ud_rx_wants(const uct_ccbuf_ud_rx_t *rx, uint32_t seq);


void uct_ccbuf_ud_rx_hold(uct_ccbuf_ud_rx_t *rx, uct_ccbuf_ud_packet_t *packet);


void uct_ccbuf_ud_rx_sack(const uct_ccbuf_ud_rx_t *rx,
                          uct_ccbuf_ud_sack_t *sack);


static inline int uct_ccbuf_ud_is_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

static inline int uct_ccbuf_ud_tx_has_room(const uct_ccbuf_ud_tx_t *tx)
{
    return (tx->lost == 0) && (tx->in_flight < tx->cwnd) &&
           ((tx->next - tx->acked) < tx->window);
}

/* Number a new packet. Returns whether it should ask for an acknowledgement. */
static inline int
uct_ccbuf_ud_tx_push(uct_ccbuf_ud_tx_t *tx, uct_ccbuf_ud_packet_t *packet)
{
    packet->next   = NULL;
    packet->seq    = tx->next++;
    packet->serial = ++tx->serial;
    packet->state  = UCT_CCBUF_UD_IN_FLIGHT;

    if (tx->head == NULL) {
        tx->head = packet;
    } else {
        tx->tail->next = packet;
    }

    tx->tail = packet;
    ++tx->in_flight;

    /* Only a new sample brings the time-out down again */
    return (++tx->unasked >= (tx->cwnd / 2)) || !uct_ccbuf_ud_tx_has_room(tx) ||
           (tx->is_backed_off && !tx->is_sampling);
}

/* Whether an honest peer could have said so */
static inline int
uct_ccbuf_ud_tx_is_valid_ack(const uct_ccbuf_ud_tx_t *tx, uint32_t ack)
{
    return !uct_ccbuf_ud_is_before(tx->next, ack);
}

static inline void uct_ccbuf_ud_tx_grow(uct_ccbuf_ud_tx_t *tx)
{
    if ((tx->cwnd < tx->window) &&
        ((tx->cwnd < tx->ssthresh) || (++tx->growth >= tx->cwnd))) {
        ++tx->cwnd;
        tx->growth = 0;
    }
}

/* The next packet that a valid acknowledgement frees; NULL after the last */
static inline uct_ccbuf_ud_packet_t *
uct_ccbuf_ud_tx_pop(uct_ccbuf_ud_tx_t *tx, uint32_t ack)
{
    uct_ccbuf_ud_packet_t *packet = tx->head;

    if ((packet == NULL) || !uct_ccbuf_ud_is_before(packet->seq, ack)) {
        return NULL;
    }

    tx->head = packet->next;
    ++tx->acked;
    tx->in_flight -= packet->state == UCT_CCBUF_UD_IN_FLIGHT;
    tx->lost -= packet->state == UCT_CCBUF_UD_LOST;
    uct_ccbuf_ud_tx_grow(tx);
    return packet;
}

static inline int uct_ccbuf_ud_tx_has_sample(const uct_ccbuf_ud_tx_t *tx)
{
    return tx->is_sampling &&
           !uct_ccbuf_ud_is_before(tx->acked, tx->sample_seq);
}

/* Take a packet that has arrived if it is the next one, and is not held too */
static inline int uct_ccbuf_ud_rx_take(uct_ccbuf_ud_rx_t *rx, uint32_t seq)
{
    if ((seq != rx->next) || ((rx->held != NULL) && (rx->held->seq == seq))) {
        return 0;
    }

    ++rx->next;
    return 1;
}

static inline int uct_ccbuf_ud_rx_is_ready(const uct_ccbuf_ud_rx_t *rx)
{
    return (rx->held != NULL) && (rx->held->seq == rx->next);
}

/* The held packet whose turn has come, once uct_ccbuf_ud_rx_is_ready() */
static inline uct_ccbuf_ud_packet_t *uct_ccbuf_ud_rx_pop(uct_ccbuf_ud_rx_t *rx)
{
    uct_ccbuf_ud_packet_t *packet = rx->held;

    rx->held = packet->next;
    ++rx->next;
    return packet;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "retransmit.h"

#include <ucs/sys/math.h>

#include <string.h>

#define UCT_CCBUF_FIRST_CWND 16

/* Transmissions that may overtake a packet before it counts as lost */
#define UCT_CCBUF_REORDERING 3


void uct_ccbuf_retransmit_init(uct_ccbuf_retransmit_t *tx, uint32_t first,
                               unsigned window)
{
    memset(tx, 0, sizeof(*tx));
    tx->next     = first;
    tx->acked    = first;
    tx->recovery = first;
    tx->window   = window;
    tx->ssthresh = window;
    tx->cwnd     = ucs_min(window, UCT_CCBUF_FIRST_CWND);
    tx->rto      = UCT_CCBUF_FIRST_RTO;
}

void uct_ccbuf_retransmit_asked(uct_ccbuf_retransmit_t *tx, uint64_t now)
{
    tx->unasked = 0;
    if (!tx->is_sampling && (tx->in_flight == (tx->next - tx->acked))) {
        tx->is_sampling = 1;
        tx->sample_seq  = tx->next;
        tx->sample_time = now;
    }
}

/* Jacobson's estimator */
int uct_ccbuf_retransmit_sample(uct_ccbuf_retransmit_t *tx, uint64_t now)
{
    uint32_t rtt = ucs_min(now - tx->sample_time, (uint64_t)UCT_CCBUF_MAX_RTO);
    int was_backed_off = tx->is_backed_off;
    uint32_t error, rto;

    if (tx->srtt == 0) {
        tx->srtt   = rtt;
        tx->rttvar = rtt / 2;
    } else {
        error      = (rtt > tx->srtt) ? (rtt - tx->srtt) : (tx->srtt - rtt);
        tx->rttvar = tx->rttvar - (tx->rttvar / 4) + (error / 4);
        tx->srtt   = tx->srtt - (tx->srtt / 8) + (rtt / 8);
    }

    rto               = ucs_max(tx->srtt + (4 * tx->rttvar), UCT_CCBUF_MIN_RTO);
    tx->rto           = ucs_min(rto, UCT_CCBUF_MAX_RTO);
    tx->is_sampling   = 0;
    tx->is_backed_off = 0;
    return was_backed_off;
}

static void uct_ccbuf_retransmit_set_state(uct_ccbuf_retransmit_t *tx,
                                           uct_ccbuf_packet_t *packet,
                                           uct_ccbuf_packet_state_t state)
{
    tx->in_flight += (state == UCT_CCBUF_PACKET_IN_FLIGHT) -
                     (packet->state == UCT_CCBUF_PACKET_IN_FLIGHT);
    tx->lost += (state == UCT_CCBUF_PACKET_LOST) -
                (packet->state == UCT_CCBUF_PACKET_LOST);
    packet->state = state;
}

/* An acknowledgement no longer tells which transmission it answers (Karn) */
static void uct_ccbuf_retransmit_lose(uct_ccbuf_retransmit_t *tx,
                                      uct_ccbuf_packet_t *packet)
{
    uct_ccbuf_retransmit_set_state(tx, packet, UCT_CCBUF_PACKET_LOST);
    tx->is_sampling = 0;
}

/* Halve the window, once for all losses of one round trip */
static void
uct_ccbuf_retransmit_congested(uct_ccbuf_retransmit_t *tx, uint32_t seq)
{
    if ((tx->recovery - tx->acked) > (tx->next - tx->acked)) {
        tx->recovery = tx->acked;
    }

    if (!uct_ccbuf_seq_is_before(seq, tx->recovery)) {
        tx->recovery = tx->next;
        tx->ssthresh = ucs_max(tx->cwnd / 2, UCT_CCBUF_MIN_CWND);
        tx->cwnd     = tx->ssthresh;
        tx->growth   = 0;
    }
}

void uct_ccbuf_retransmit_sack(uct_ccbuf_retransmit_t *tx, uint32_t ack,
                               const uct_ccbuf_ud_sack_t *sack)
{
    const uct_ccbuf_packet_t *latest = NULL;
    uct_ccbuf_packet_t *packet;
    int32_t threshold;
    uint32_t bit;

    tx->silence = 0;
    for (packet = tx->head; packet != NULL; packet = packet->next) {
        bit = packet->seq - ack;
        if ((bit < UCT_CCBUF_UD_MAX_WINDOW) &&
            (sack->bits[bit / 8] & UCS_BIT(bit % 8))) {
            uct_ccbuf_retransmit_set_state(tx, packet, UCT_CCBUF_PACKET_SACKED);
            if ((latest == NULL) ||
                uct_ccbuf_seq_is_before(latest->serial, packet->serial)) {
                latest = packet;
            }
        }
    }

    if (latest == NULL) {
        return;
    }

    /* If the very last transmission has arrived, no more evidence will come */
    threshold = (latest->serial == tx->serial) ? 1 : UCT_CCBUF_REORDERING;
    for (packet = tx->head; packet != NULL; packet = packet->next) {
        if ((packet->state == UCT_CCBUF_PACKET_IN_FLIGHT) &&
            ((int32_t)(latest->serial - packet->serial) >= threshold)) {
            uct_ccbuf_retransmit_lose(tx, packet);
            uct_ccbuf_retransmit_congested(tx, packet->seq);
        }
    }
}

uct_ccbuf_packet_t *uct_ccbuf_retransmit_due(const uct_ccbuf_retransmit_t *tx)
{
    uct_ccbuf_packet_t *packet = tx->head;

    if ((tx->lost == 0) || ((tx->in_flight >= tx->cwnd) && (tx->forced == 0))) {
        return NULL;
    }

    while (packet->state != UCT_CCBUF_PACKET_LOST) {
        packet = packet->next;
    }

    return packet;
}

void uct_ccbuf_retransmit_resent(uct_ccbuf_retransmit_t *tx,
                                 uct_ccbuf_packet_t *packet)
{
    uct_ccbuf_retransmit_set_state(tx, packet, UCT_CCBUF_PACKET_IN_FLIGHT);
    packet->serial = ++tx->serial;
    tx->unasked    = 0;
    tx->forced -= tx->forced > 0;
}

uint32_t uct_ccbuf_retransmit_set_timer(uct_ccbuf_retransmit_t *tx)
{
    tx->timer_acked = tx->acked;
    tx->timer_next  = tx->next;
    return tx->rto;
}

int uct_ccbuf_retransmit_expire(uct_ccbuf_retransmit_t *tx)
{
    /* Sends and acknowledgements leave the timer alone, so it may be stale */
    if ((tx->acked != tx->timer_acked) || (tx->acked == tx->timer_next)) {
        tx->silence = 0;
        return tx->head != NULL;
    }

    /* The answer to the last packet shows which of the others are missing */
    tx->silence += tx->rto;
    tx->forced = 2;
    uct_ccbuf_retransmit_lose(tx, tx->tail);
    if (tx->unasked > 0) {
        return 1;
    }

    uct_ccbuf_retransmit_lose(tx, tx->head);
    uct_ccbuf_retransmit_congested(tx, tx->acked);
    tx->cwnd          = UCT_CCBUF_MIN_CWND;
    tx->rto           = ucs_min(2 * tx->rto, UCT_CCBUF_MAX_RTO);
    tx->is_backed_off = 1;
    return 1;
}

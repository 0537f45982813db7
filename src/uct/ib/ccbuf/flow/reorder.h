/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The receiving side of a link whose packets may come early or twice: it hands
 * each up once, in order. The caller owns the packets' storage.
 */

#ifndef UCT_CCBUF_REORDER_H_
#define UCT_CCBUF_REORDER_H_

#include "packet.h"

typedef struct {
    uct_ccbuf_packet_t *held; /* Those that came early, in order */
    uint32_t next;
    uint16_t window;
    uint8_t owes_ack; /* Set and cleared by the link */
} uct_ccbuf_reorder_t;


/* Whether a packet that is not the next one is new, and may be held */
int uct_ccbuf_reorder_wants(const uct_ccbuf_reorder_t *rx, uint32_t seq);


void uct_ccbuf_reorder_hold(uct_ccbuf_reorder_t *rx,
                            uct_ccbuf_packet_t *packet);


void uct_ccbuf_reorder_sack(const uct_ccbuf_reorder_t *rx,
                            uct_ccbuf_ud_sack_t *sack);


/* Take a packet that has arrived if it is the next one, and is not held too */
static inline int uct_ccbuf_reorder_take(uct_ccbuf_reorder_t *rx, uint32_t seq)
{
    if ((seq != rx->next) || ((rx->held != NULL) && (rx->held->seq == seq))) {
        return 0;
    }

    ++rx->next;
    return 1;
}

static inline int uct_ccbuf_reorder_is_ready(const uct_ccbuf_reorder_t *rx)
{
    return (rx->held != NULL) && (rx->held->seq == rx->next);
}

/* The held packet whose turn has come, once uct_ccbuf_reorder_is_ready() */
static inline uct_ccbuf_packet_t *uct_ccbuf_reorder_pop(uct_ccbuf_reorder_t *rx)
{
    uct_ccbuf_packet_t *packet = rx->held;

    rx->held = packet->next;
    ++rx->next;
    return packet;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Credit for active messages between two peers, in units. It bounds what the
 * receiver may have to keep in private memory for its handlers. Counters wrap.
 *
 * The receiver's window is its share of a budget. It covers the credit that the
 * sender has left and the messages that still wait. Any credit at all lets a
 * message go, since its length may not be known before it is packed; so the
 * last one may overdraw.
 */

#ifndef UCT_CCBUF_CREDIT_H_
#define UCT_CCBUF_CREDIT_H_

#include "budget.h"

typedef struct {
    uint32_t limit; /* What the receiver has allowed, in all */
    uint32_t spent; /* What was sent or given back, in all */
    uint32_t keep; /* A recall waits for its answer, and leaves us this much; or
                      0 */
} uct_ccbuf_credit_tx_t;


typedef struct {
    uct_ccbuf_share_t window; /* Its size is 0 while it is in no budget */
    int32_t left; /* The sender's credit, as far as we have seen */
    uint32_t held; /* Of messages that wait for their handler */
    uint32_t limit; /* What we have allowed, in all */
    uint32_t reported; /* The limit in our last frame */
} uct_ccbuf_credit_rx_t;


/* A new link begins with this credit, beside what is still held */
void uct_ccbuf_credit_rx_open(uct_ccbuf_credit_rx_t *rx,
                              uct_ccbuf_budget_t *budget, uint32_t first);


/* With no link: shrink the window to what is held, and leave the budget if that
 * is nothing */
void uct_ccbuf_credit_rx_close(uct_ccbuf_credit_rx_t *rx,
                               uct_ccbuf_budget_t *budget);


/* Move the window towards a size, and raise the limit if enough of it is free
 */
void uct_ccbuf_credit_rx_resize(uct_ccbuf_credit_rx_t *rx,
                                uct_ccbuf_budget_t *budget, uint32_t size);


/* Whether the sender has half of the window left, or less */
static inline int uct_ccbuf_credit_rx_is_low(const uct_ccbuf_credit_rx_t *rx)
{
    return (2 * rx->left) <= (int32_t)rx->window.size;
}

static inline int32_t uct_ccbuf_credit_tx_left(const uct_ccbuf_credit_tx_t *tx)
{
    return (int32_t)(tx->limit - tx->spent);
}

/* What to give back in answer to the recall */
static inline uint32_t
uct_ccbuf_credit_tx_excess(const uct_ccbuf_credit_tx_t *tx)
{
    int64_t excess = (int64_t)uct_ccbuf_credit_tx_left(tx) - tx->keep;

    return (excess > 0) ? excess : 0;
}

#endif

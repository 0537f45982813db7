/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Flow control of an RC link, with no device in it. A frame takes one posted
 * receive and some units of the peer's ring. Both ends work out its place from
 * the lengths alone, so no offset travels. All counters wrap.
 *
 * The last receive and the last unit are kept for a frame of credits. That one
 * is sent only when it gives back at least one of each, so the two ends can
 * never both be left with nothing.
 */

#ifndef UCT_CCBUF_RING_H_
#define UCT_CCBUF_RING_H_

#include <uct/ib/ccbuf/wire/link_hdr.h>
#include <ucs/sys/compiler_def.h>

#include <stddef.h>
#include <stdint.h>


typedef struct {
    uct_ccbuf_rc_credit_t credit;
    uint16_t sent; /* Frames */
    uint16_t end; /* Units */
    uint16_t size; /* Of the peer's ring, in units; a power of two */
} uct_ccbuf_ring_tx_t;


typedef struct {
    uct_ccbuf_rc_credit_t credit, reported;
    uint16_t received; /* Frames */
    uint16_t size; /* Of our ring, in units; a power of two */
    uint16_t window; /* Receives that we keep posted */
} uct_ccbuf_ring_rx_t;


static inline uint16_t uct_ccbuf_ring_units(size_t length)
{
    return (length + UCT_CCBUF_RC_UNIT - 1) / UCT_CCBUF_RC_UNIT;
}

/* Where a frame starts: one that would cross the ring's end skips to its start
 */
static UCS_F_ALWAYS_INLINE uint16_t uct_ccbuf_ring_place(uint16_t end,
                                                         uint16_t size,
                                                         uint16_t units)
{
    uint16_t left;

    if (ucs_likely(units == 1)) {
        return end;
    }

    left = size - (end & (size - 1));
    return ucs_likely(units <= left) ? end : (end + left);
}

/* reserve is 1, or 0 for a frame of credits */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_ring_tx_fits(const uct_ccbuf_ring_tx_t *tx, uint16_t units,
                       unsigned reserve)
{
    uint16_t end = uct_ccbuf_ring_place(tx->end, tx->size, units) + units;

    return ((uint16_t)(tx->credit.limit - tx->sent) > reserve) &&
           (((uint16_t)(end - tx->credit.freed) + reserve) <= tx->size);
}

/* Returns the frame's byte offset in the peer's ring */
static UCS_F_ALWAYS_INLINE size_t
uct_ccbuf_ring_tx_take(uct_ccbuf_ring_tx_t *tx, uint16_t units)
{
    uint16_t start = uct_ccbuf_ring_place(tx->end, tx->size, units);

    ++tx->sent;
    tx->end = start + units;
    return (size_t)(start & (tx->size - 1)) * UCT_CCBUF_RC_UNIT;
}

/* Whether the peer has read up to this unit */
static inline int
uct_ccbuf_ring_tx_has_passed(const uct_ccbuf_ring_tx_t *tx, uint16_t unit)
{
    return (uint16_t)(tx->end - unit) >= (uint16_t)(tx->end - tx->credit.freed);
}

/* Returns 0, and changes nothing, if no honest peer could have said so */
static inline int
uct_ccbuf_ring_tx_update(uct_ccbuf_ring_tx_t *tx, uct_ccbuf_rc_credit_t credit)
{
    if (ucs_unlikely(((int16_t)(credit.limit - tx->credit.limit) < 0) ||
                     ((uint16_t)(credit.freed - tx->credit.freed) >
                      (uint16_t)(tx->end - tx->credit.freed)))) {
        return 0;
    }

    tx->credit = credit;
    return 1;
}

/* Returns the frame's byte offset in our ring. Read it before the next send. */
static inline size_t
uct_ccbuf_ring_rx_take(uct_ccbuf_ring_rx_t *rx, uint16_t units)
{
    uint16_t start = uct_ccbuf_ring_place(rx->credit.freed, rx->size, units);

    ++rx->received;
    rx->credit.freed = start + units;
    return (size_t)(start & (rx->size - 1)) * UCT_CCBUF_RC_UNIT;
}

/* Whether the peer, going by what we last told it, is running short */
static inline int uct_ccbuf_ring_rx_is_short(const uct_ccbuf_ring_rx_t *rx)
{
    return ((uint16_t)(rx->reported.limit - rx->received) <=
            (rx->window / 2)) ||
           ((uint16_t)(rx->credit.freed - rx->reported.freed) >=
            (rx->size / 4));
}

/*
 * Top the posted receives up to a window that moves towards the wanted one, but
 * leaves at least one new receive to report. Returns how many to post.
 */
static inline unsigned
uct_ccbuf_ring_rx_refill(uct_ccbuf_ring_rx_t *rx, unsigned wanted)
{
    unsigned posted = (uint16_t)(rx->credit.limit - rx->received);

    if (posted < rx->window) {
        rx->window = (wanted > posted) ? wanted : (posted + 1);
    }

    rx->credit.limit = rx->received + rx->window;
    return rx->window - posted;
}

/* Whether a frame of credits is due. Only after a refill. */
static inline int uct_ccbuf_ring_rx_owes(const uct_ccbuf_ring_rx_t *rx)
{
    return uct_ccbuf_ring_rx_is_short(rx) &&
           (rx->credit.limit != rx->reported.limit) &&
           (rx->credit.freed != rx->reported.freed);
}

/* The header for a frame that is about to be sent */
static inline uct_ccbuf_rc_credit_t
uct_ccbuf_ring_rx_report(uct_ccbuf_ring_rx_t *rx)
{
    rx->reported = rx->credit;
    return rx->credit;
}

#endif

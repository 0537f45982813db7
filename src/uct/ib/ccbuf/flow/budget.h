/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A resource that many holders share: message credit, receives, leases or
 * shared memory. It is a plain state machine with no clock. Its owner says when
 * a period has ended, and does the giving and taking that the sizes here stand
 * for.
 *
 * - Each holder is sure of a minimum, which lies outside the common total. So a
 * holder that has stopped, or died, cannot keep another from making progress.
 * - A holder starts at the minimum, and doubles each time that it runs short.
 * - Busy holders get even shares of what the idle ones leave.
 * - One step takes at most half of what is free, so that latecomers find some.
 * - If a holder cannot get its share, the idle ones should be asked to shrink.
 */

#ifndef UCT_CCBUF_BUDGET_H_
#define UCT_CCBUF_BUDGET_H_

#include <stddef.h>
#include <stdint.h>

/* In nanoseconds; for budgets that cost nothing to grow */
#define UCT_CCBUF_BUDGET_TICK 50000000ul

/* So many requests in a row may come from a few holders, though many are busy
 */
#define UCT_CCBUF_BUDGET_BURST 64


/* The owner sets the first four, and zeroes the rest. Sizes are in any unit. */
typedef struct {
    size_t total; /* For all holders together, beyond their minimums; may change
                   */
    uint32_t min; /* What each holder is sure of */
    uint32_t max; /* The most for one holder */
    uint32_t idle; /* The most, beyond its minimum, that an idle holder keeps */

    size_t used; /* Of total */
    size_t busy_used; /* Of that, by those that ran short in this period */
    size_t kept; /* By the others, if the period before was short; else 0 */
    unsigned holders;
    unsigned busy; /* Holders that have run short in this period */
    unsigned were_busy; /* Those that did so in the period before, and not since
                         */
    unsigned requests; /* Times that any has run short in this period */
    unsigned requests_at_tick;
    uint32_t period;
    int is_short; /* In this period a holder could not get its share */
} uct_ccbuf_budget_t;


/* One holder's part */
typedef struct {
    uint32_t size;
    uint32_t busy_period; /* When it last ran short */
} uct_ccbuf_share_t;


void uct_ccbuf_budget_join(uct_ccbuf_budget_t *budget,
                           uct_ccbuf_share_t *share);


void uct_ccbuf_budget_leave(uct_ccbuf_budget_t *budget,
                            uct_ccbuf_share_t *share);


/* The holder has run short. Returns the size that it should move to, which may
 * be smaller. */
uint32_t
uct_ccbuf_budget_grow(uct_ccbuf_budget_t *budget, uct_ccbuf_share_t *share);


/* The same, for a resource that is never set aside. Returns only how many
 * holders are busy. */
unsigned uct_ccbuf_budget_note_busy(uct_ccbuf_budget_t *budget,
                                    uct_ccbuf_share_t *share);

/* The size that an idle holder should move to */
uint32_t uct_ccbuf_budget_idle_size(const uct_ccbuf_budget_t *budget);


/* Record the holder's new size. It may only grow as far as
 * uct_ccbuf_budget_grow() said. */
void uct_ccbuf_budget_set(uct_ccbuf_budget_t *budget, uct_ccbuf_share_t *share,
                          uint32_t size);


/* For a timer. Returns whether the period should end: holders have gone round,
 * or all are quiet. */
int uct_ccbuf_budget_tick(uct_ccbuf_budget_t *budget);

/* Returns whether any holder was busy; if none was, periods may pause until one
 * is */
int uct_ccbuf_budget_end_period(uct_ccbuf_budget_t *budget);


/*
 * Whether the period has lasted long enough for each busy holder to show
 * itself. No fixed time would do: with hundreds of them, each one's turn comes
 * seldom.
 */
static inline int
uct_ccbuf_budget_has_gone_round(const uct_ccbuf_budget_t *budget)
{
    return budget->requests >= ((3 * budget->busy) + UCT_CCBUF_BUDGET_BURST);
}

/* Just before a period ends: whether to ask this holder to shrink */
static inline int
uct_ccbuf_budget_should_recall(const uct_ccbuf_budget_t *budget,
                               const uct_ccbuf_share_t *share)
{
    return budget->is_short && ((budget->period - share->busy_period) > 1) &&
           (share->size > uct_ccbuf_budget_idle_size(budget));
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "budget.h"

#include <ucs/sys/math.h>

#include <assert.h>


void uct_ccbuf_budget_join(uct_ccbuf_budget_t *budget, uct_ccbuf_share_t *share)
{
    share->size        = budget->min;
    share->busy_period = budget->period - 2;
    ++budget->holders;
}

void uct_ccbuf_budget_leave(uct_ccbuf_budget_t *budget,
                            uct_ccbuf_share_t *share)
{
    assert(budget->holders > 0);
    uct_ccbuf_budget_set(budget, share, budget->min);
    budget->busy -= share->busy_period == budget->period;
    budget->were_busy -= share->busy_period == (budget->period - 1);
    --budget->holders;
    share->size = 0;
}

/* All idle holders together keep at most half of the total */
uint32_t uct_ccbuf_budget_idle_size(const uct_ccbuf_budget_t *budget)
{
    size_t extra = ucs_min((size_t)budget->idle,
                           budget->total / (2ul * budget->holders));

    return ucs_min(budget->min + extra, (size_t)budget->max);
}

unsigned
uct_ccbuf_budget_note_busy(uct_ccbuf_budget_t *budget, uct_ccbuf_share_t *share)
{
    if (share->busy_period != budget->period) {
        budget->were_busy -= share->busy_period == (budget->period - 1);
        budget->busy_used += share->size - budget->min;
        ++budget->busy;
        share->busy_period = budget->period;
    }

    ++budget->requests;
    return budget->busy + budget->were_busy;
}

uint32_t
uct_ccbuf_budget_grow(uct_ccbuf_budget_t *budget, uct_ccbuf_share_t *share)
{
    size_t busy = uct_ccbuf_budget_note_busy(budget, share);
    size_t idle = uct_ccbuf_budget_idle_size(budget);
    size_t free = budget->total - ucs_min(budget->total, budget->used);
    size_t fair, wanted, most;

    fair = budget->total - (budget->holders * (idle - budget->min));
    fair = idle + ucs_max(fair / busy, (size_t)(fair > 0));
    fair = ucs_min(fair, (size_t)budget->max);

    wanted = ucs_max(2ul * share->size, 1ul);
    wanted = ucs_max(wanted, idle);
    wanted = ucs_min(wanted, fair);
    most   = share->size + ucs_div_round_up(free, 2);
    budget->is_short |= wanted > most;

    /* A stopped holder answers no recall, and what it keeps cannot be shared */
    fair   = budget->total - ucs_min(budget->total, budget->kept);
    fair   = ucs_max(budget->min + ucs_div_round_up(fair, busy), idle);
    wanted = ucs_min(wanted, ucs_max(fair, 1ul));
    return ucs_min(wanted, most);
}

void uct_ccbuf_budget_set(uct_ccbuf_budget_t *budget, uct_ccbuf_share_t *share,
                          uint32_t size)
{
    assert((size >= budget->min) && (size <= budget->max));
    assert((budget->used + budget->min) >= share->size);
    budget->used = budget->used + size - share->size;
    if (share->busy_period == budget->period) {
        budget->busy_used = budget->busy_used + size - share->size;
    }

    share->size = size;
}

int uct_ccbuf_budget_tick(uct_ccbuf_budget_t *budget)
{
    int is_quiet = budget->requests == budget->requests_at_tick;

    budget->requests_at_tick = budget->requests;
    return is_quiet || uct_ccbuf_budget_has_gone_round(budget);
}

int uct_ccbuf_budget_end_period(uct_ccbuf_budget_t *budget)
{
    budget->requests         = 0;
    budget->requests_at_tick = 0;
    budget->kept = budget->is_short ? (budget->used - budget->busy_used) : 0;
    budget->busy_used = 0;
    budget->were_busy = budget->busy;
    budget->busy      = 0;
    budget->is_short  = 0;
    ++budget->period;
    return budget->were_busy > 0;
}

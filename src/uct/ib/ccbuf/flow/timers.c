/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "timers.h"


static void
uct_ccbuf_timer_attach(uct_ccbuf_timer_t **link, uct_ccbuf_timer_t *timer)
{
    *link = timer;
    if (timer != NULL) {
        timer->link = link;
    }
}

/* Two heaps as one, whose root has no sibling. Either may be NULL. */
static uct_ccbuf_timer_t *
uct_ccbuf_timer_meld(uct_ccbuf_timer_t *one, uct_ccbuf_timer_t *other)
{
    int is_first = (other == NULL) ||
                   ((one != NULL) && (one->when <= other->when));
    uct_ccbuf_timer_t *root  = is_first ? one : other;
    uct_ccbuf_timer_t *below = is_first ? other : one;

    if (below != NULL) {
        uct_ccbuf_timer_attach(&below->sibling, root->child);
        uct_ccbuf_timer_attach(&root->child, below);
    }

    if (root != NULL) {
        root->sibling = NULL;
    }

    return root;
}

/* A row of siblings as one heap: in pairs from the left, and then those from
 * the right */
static uct_ccbuf_timer_t *uct_ccbuf_timer_meld_row(uct_ccbuf_timer_t *row)
{
    uct_ccbuf_timer_t *pairs = NULL, *heap = NULL, *pair, *next;

    for (; row != NULL; row = next) {
        next          = (row->sibling != NULL) ? row->sibling->sibling : NULL;
        pair          = uct_ccbuf_timer_meld(row, row->sibling);
        pair->sibling = pairs;
        pairs         = pair;
    }

    for (; pairs != NULL; pairs = next) {
        next = pairs->sibling;
        heap = uct_ccbuf_timer_meld(heap, pairs);
    }

    return heap;
}

void uct_ccbuf_timer_stop(uct_ccbuf_timers_t *timers, uct_ccbuf_timer_t *timer)
{
    uct_ccbuf_timer_t *later;

    if (!uct_ccbuf_timer_is_set(timer)) {
        return;
    }

    uct_ccbuf_timer_attach(timer->link, timer->sibling);
    later  = uct_ccbuf_timer_meld_row(timer->child);
    *timer = (uct_ccbuf_timer_t){.func = timer->func};
    uct_ccbuf_timer_attach(&timers->first,
                           uct_ccbuf_timer_meld(timers->first, later));
}

void uct_ccbuf_timer_set(uct_ccbuf_timers_t *timers, uct_ccbuf_timer_t *timer,
                         uct_ccbuf_time_t when)
{
    uct_ccbuf_timer_stop(timers, timer);
    timer->when = when;
    uct_ccbuf_timer_attach(&timers->first,
                           uct_ccbuf_timer_meld(timers->first, timer));
}

void uct_ccbuf_timers_expire(uct_ccbuf_timers_t *timers, uct_ccbuf_time_t now)
{
    uct_ccbuf_timer_t *timer;

    while (uct_ccbuf_timers_deadline(timers) <= now) {
        timer = timers->first;
        uct_ccbuf_timer_stop(timers, timer);
        timer->func(timer, now);
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Timers in the order of their deadlines. It is a pairing heap in the caller's
 * nodes: setting one takes constant time, stopping one logarithmic time on
 * average, and no call allocates.
 */

#ifndef UCT_CCBUF_TIMERS_H_
#define UCT_CCBUF_TIMERS_H_

#include "clock.h"

#include <stddef.h>


/* All zeros is one that is not set */
typedef struct uct_ccbuf_timer {
    uct_ccbuf_time_t when;
    struct uct_ccbuf_timer
            *child; /* The first of those that are due no sooner */
    struct uct_ccbuf_timer *sibling;
    struct uct_ccbuf_timer *
            *link; /* The pointer that leads here; NULL if it is not set */
} uct_ccbuf_timer_t;


typedef struct {
    uct_ccbuf_timer_t *first; /* NULL if none is set */
} uct_ccbuf_timers_t;


/* Moves the timer if it is set already */
void uct_ccbuf_timer_set(uct_ccbuf_timers_t *timers, uct_ccbuf_timer_t *timer,
                         uct_ccbuf_time_t when);


/* Harmless on one that is not set */
void uct_ccbuf_timer_stop(uct_ccbuf_timers_t *timers, uct_ccbuf_timer_t *timer);


static inline int uct_ccbuf_timer_is_set(const uct_ccbuf_timer_t *timer)
{
    return timer->link != NULL;
}

#endif

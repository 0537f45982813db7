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


typedef struct uct_ccbuf_timer uct_ccbuf_timer_t;


/* With nothing but func filled in, it is not set */
struct uct_ccbuf_timer {
    void (*func)(uct_ccbuf_timer_t *timer, uct_ccbuf_time_t now);
    uct_ccbuf_time_t when;
    uct_ccbuf_timer_t *child; /* The first of those that are due no sooner */
    uct_ccbuf_timer_t *sibling;
    uct_ccbuf_timer_t **link; /* What points here; NULL if it is not set */
};


typedef struct {
    uct_ccbuf_timer_t *first; /* NULL if none is set */
} uct_ccbuf_timers_t;


/* Moves the timer if it is set already */
void uct_ccbuf_timer_set(uct_ccbuf_timers_t *timers, uct_ccbuf_timer_t *timer,
                         uct_ccbuf_time_t when);


/* Harmless on one that is not set */
void uct_ccbuf_timer_stop(uct_ccbuf_timers_t *timers, uct_ccbuf_timer_t *timer);


/* Stop each timer that is due, and call its function, which may set it for
 * after now */
void uct_ccbuf_timers_expire(uct_ccbuf_timers_t *timers, uct_ccbuf_time_t now);


static inline uct_ccbuf_time_t
uct_ccbuf_timers_deadline(const uct_ccbuf_timers_t *timers)
{
    return (timers->first != NULL) ? timers->first->when : UCT_CCBUF_NEVER;
}

static inline int uct_ccbuf_timer_is_set(const uct_ccbuf_timer_t *timer)
{
    return timer->link != NULL;
}

#endif

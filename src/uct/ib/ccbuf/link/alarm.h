/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An iface's one list of timers, and the descriptor that wakes the progress
 * thread for them. While the owner polls, it looks at the timers itself, and
 * setting one costs no system call.
 */

#ifndef UCT_CCBUF_ALARM_H_
#define UCT_CCBUF_ALARM_H_

#include <uct/ib/ccbuf/flow/timers.h>
#include <ucs/debug/log_def.h>

#include <sys/timerfd.h>

typedef struct {
    uct_ccbuf_timers_t timers;
    uct_ccbuf_time_t rings_at; /* When fd becomes readable */
    int is_polled; /* The owner is polling, so fd need not follow the timers */
    int fd;
} uct_ccbuf_alarm_t;


/* Needs no lock, and leaves rings_at as it is */
static inline void
uct_ccbuf_alarm_program(const uct_ccbuf_alarm_t *alarm, uct_ccbuf_time_t when)
{
    struct itimerspec spec = {{0, 0},
                              {(time_t)(when / UCT_CCBUF_SEC),
                               (long)(when % UCT_CCBUF_SEC)}};

    if (timerfd_settime(alarm->fd, TFD_TIMER_ABSTIME, &spec, NULL) != 0) {
        ucs_error("timerfd_settime() failed: %m");
    }
}

static inline void
uct_ccbuf_alarm_ring_at(uct_ccbuf_alarm_t *alarm, uct_ccbuf_time_t when)
{
    alarm->rings_at = when;
    uct_ccbuf_alarm_program(alarm, when);
}

/* Have the iface progressed by then, whether its owner is there or not */
static inline void
uct_ccbuf_alarm_wake_by(uct_ccbuf_alarm_t *alarm, uct_ccbuf_time_t when)
{
    if (!alarm->is_polled && (when < alarm->rings_at)) {
        uct_ccbuf_alarm_ring_at(alarm, when);
    }
}

static inline void uct_ccbuf_alarm_set(uct_ccbuf_alarm_t *alarm,
                                       uct_ccbuf_timer_t *timer,
                                       uct_ccbuf_time_t when)
{
    uct_ccbuf_timer_set(&alarm->timers, timer, when);
    uct_ccbuf_alarm_wake_by(alarm, when);
}

/* Set a timer, unless it is running already */
static inline void uct_ccbuf_alarm_start(uct_ccbuf_alarm_t *alarm,
                                         uct_ccbuf_timer_t *timer,
                                         uct_ccbuf_time_t delay)
{
    if (ucs_unlikely(!uct_ccbuf_timer_is_set(timer))) {
        uct_ccbuf_alarm_set(alarm, timer, uct_ccbuf_now() + delay);
    }
}

#endif

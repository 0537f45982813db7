/* SPDX-License-Identifier: BSD-3-Clause */

#include "work_clock.h"
#include "threads.h"
#include "uct_ifaces.h"

#include <ucs/sys/math.h>

#include <sched.h>

#define LONG_SPAN_NSEC 3000
#define CLOCK_TRIALS   8

static struct {
    work_time_t total;
    int64_t span_start;
    int64_t clock_nsec; /* What reading the clock adds to a span */
    int is_busy;
} work;

static int64_t thread_nsec(void)
{
    return clock_nsec(CLOCK_THREAD_CPUTIME_ID);
}

void work_clock_start(void)
{
    int64_t before;
    int i;

    work.total      = (work_time_t){0, -threads_usage(NULL).nsec};
    work.is_busy    = 0;
    work.clock_nsec = INT64_MAX;
    work.span_start = thread_nsec();
    for (i = 0; i < CLOCK_TRIALS; ++i) {
        before          = work.span_start;
        work.span_start = thread_nsec();
        work.clock_nsec = ucs_min(work.clock_nsec, work.span_start - before);
    }
}

void work_clock_busy(void)
{
    work.is_busy = 1;
}

void work_clock_idle(void)
{
    int64_t span = thread_nsec() - work.span_start - work.clock_nsec;

    if (work.is_busy || (span > LONG_SPAN_NSEC)) {
        work.total.own += span;
    }

    sched_yield();
    work.is_busy    = 0;
    work.span_start = thread_nsec();
}

work_time_t work_clock_stop(void)
{
    if (work.is_busy) {
        work_clock_idle();
    }

    work.total.others += threads_usage(NULL).nsec;
    return work.total;
}

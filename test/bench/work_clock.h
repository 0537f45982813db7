/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The CPU time that a process spends working: that of the calling thread, less
 * its polls that find nothing, and all that of its other threads, but for the
 * simulated NIC's.
 *
 * Empty polls cut the caller's time into spans. A span counts if it was marked
 * as busy, or if it is too long for an empty poll alone. So a poll that works
 * and still returns 0 is not overlooked.
 */

#ifndef BENCH_WORK_CLOCK_H_
#define BENCH_WORK_CLOCK_H_

#include <stdint.h>

typedef struct {
    int64_t own, others; /* Nanoseconds */
} work_time_t;

void work_clock_start(void);

/* The present span has work in it */
void work_clock_busy(void);

/* After an empty poll: ends the span, lets others run, and begins the next */
void work_clock_idle(void);

work_time_t work_clock_stop(void);

#endif

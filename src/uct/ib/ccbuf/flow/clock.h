/* SPDX-License-Identifier: BSD-3-Clause */

/* Monotonic time */

#ifndef UCT_CCBUF_CLOCK_H_
#define UCT_CCBUF_CLOCK_H_

#include <stdint.h>
#include <time.h>

#define UCT_CCBUF_NEVER UINT64_MAX
#define UCT_CCBUF_USEC  1000ul
#define UCT_CCBUF_MSEC  1000000ul
#define UCT_CCBUF_SEC   1000000000ul


typedef uint64_t uct_ccbuf_time_t; /* Nanoseconds */


static inline uct_ccbuf_time_t uct_ccbuf_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * UCT_CCBUF_SEC) + now.tv_nsec;
}

#endif

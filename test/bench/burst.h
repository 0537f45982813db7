/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The host's time for active messages. They go in bursts, which spreads the
 * cost of reading the clock. The NIC is left to finish between a burst's sends
 * and its progress calls, untimed.
 */

#ifndef BENCH_BURST_H_
#define BENCH_BURST_H_

#include "uct_ifaces.h"

#define BURST_MAX_SIZE 65536

/* One sample: nanoseconds for each message. probe is for pair_settle(). */
double burst_time(pair_t *pair, pair_t *probe, size_t size);

#endif

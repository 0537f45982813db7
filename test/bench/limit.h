/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The limit of a timed stream: a bare loop that does on each side the least
 * that a transfer from malloc to malloc must do. README.md lists its steps.
 * What is fastest depends on the CPU, so it adds several ways, named limit_*:
 * each size of tile with each kind of store.
 *
 * A thread stands in for the NIC, and copies the sender's staging to the
 * receiver's. So staging is as warm as it is under the simulator.
 */

#ifndef BENCH_LIMIT_H_
#define BENCH_LIMIT_H_

/* Before stream_start(). The mode is "open", or a cipher. */
void limit_init(const char *mode);

/* After it */
void limit_start(int sends);

void limit_stop(void);

#endif

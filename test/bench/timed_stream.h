/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A sender and a receiver of data: two processes, each pinned to its CPU. They
 * move messages of a list of sizes, in one or more ways that take turns.
 * Transports and their limits share this code, so that they are timed alike.
 *
 * The output has lines such as "WAY.SIZE.wall VALUE", medians of short passes:
 *
 *   wall               GB/s from end to end
 *   requests           the simulated NIC's work requests for each message
 *
 * Unless NIC_CPU is "-", the simulator's threads move there, and there are
 * also:
 *
 *   sender, receiver   GB for each second that this side works; see
 * work_clock.h helpers            the percentage of that work that other
 * threads did
 */

#ifndef BENCH_TIMED_STREAM_H_
#define BENCH_TIMED_STREAM_H_

#include <stddef.h>
#include <stdint.h>

#define STREAM_USAGE    "SENDER_CPU RECEIVER_CPU NIC_CPU MSEC SIZE..."
#define STREAM_MAX_WAYS 16

/* One side's part in a way */
typedef struct {
    char name[32];
    /* Moves 'count' messages from or into its buffer. NULL for a side that
     * starts nothing, as the target of a put. */
    void (*move)(char *buffer, size_t size, uint64_t count);
    /* Returns whether it found work. May be NULL. */
    unsigned (*poll)(void);
    /* Called with 'arg' when the next calls of those two are for this way */
    void (*choose)(void *arg);
    void *arg;
    int is_asleep; /* During a pass this side does not even poll */
} stream_way_t;

/* Zeroed memory that both sides will see, if taken before stream_start */
void *stream_share(size_t size);

/* Forks, given the arguments of STREAM_USAGE. Returns nonzero in the sender. */
int stream_start(int argc, char **argv);

/* Ways count from 0, in the order in which they were added */
void stream_add(const stream_way_t *way);

void stream_choose(unsigned way);

size_t stream_max_size(void);

/* One step of any wait */
void stream_poll(void);

void stream_barrier(void);

/* Spends MSEC on each way and size, and checks what arrives */
void stream_run(char *buffer);

/* Both sides call it last, and return its result from main */
int stream_finish(void);

#endif

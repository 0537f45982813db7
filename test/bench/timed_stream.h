/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A sender and a receiver: two processes, each pinned to its CPU. They move
 * messages of a list of sizes, and the sender prints "SIZE GB/S" for each.
 * Transports and their limits share this code, so that they are timed alike.
 */

#ifndef BENCH_TIMED_STREAM_H_
#define BENCH_TIMED_STREAM_H_

#include <stddef.h>
#include <stdint.h>

#define STREAM_USAGE "SENDER_CPU RECEIVER_CPU MSEC SIZE..."

typedef struct {
    /* This side's part in moving 'count' messages from or into its buffer */
    void (*move)(char *buffer, size_t size, uint64_t count);
    /* Called while this side waits for the other; may be NULL */
    void (*poll)(void);
} stream_ops_t;

/* Zeroed memory that both sides will see, if taken before stream_start */
void *stream_share(size_t size);

/* Forks, given the arguments of STREAM_USAGE. Returns nonzero in the sender. */
int stream_start(int argc, char **argv, const stream_ops_t *ops);

size_t stream_max_size(void);

void stream_barrier(void);

/* Takes each size's median of short passes over MSEC, and checks what arrived
 */
void stream_run(char *buffer);

/* Both sides call it last, and return its result from main */
int stream_finish(void);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A sender and a receiver: two processes, each pinned to its CPU. They move
 * messages of a list of sizes, and the sender prints "SIZE GB/S" for each.
 * Transports and their limits share this code, so that they are timed alike.
 */

#ifndef BENCH_DUO_H_
#define BENCH_DUO_H_

#include <stddef.h>
#include <stdint.h>

#define DUO_USAGE "SENDER_CPU RECEIVER_CPU MSEC SIZE..."

typedef struct {
    /* This side's part in moving 'count' messages from or into its buffer */
    void (*move)(char *buffer, size_t size, uint64_t count);
    /* Called while this side waits for the other; may be NULL */
    void (*poll)(void);
} duo_ops_t;

/* Zeroed memory that both sides will see, if taken before duo_start */
void *duo_share(size_t size);

/* Forks, given the arguments of DUO_USAGE. Returns nonzero in the sender. */
int duo_start(int argc, char **argv, const duo_ops_t *ops);

size_t duo_max_size(void);

void duo_barrier(void);

/* Takes each size's median of short passes over MSEC, and checks what arrived
 */
void duo_run(char *buffer);

/* Both sides call it last, and return its result from main */
int duo_finish(void);

#endif

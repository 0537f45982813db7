/* SPDX-License-Identifier: BSD-3-Clause */

/* The other threads of this process, by the names that they gave themselves */

#ifndef BENCH_THREADS_H_
#define BENCH_THREADS_H_

#include <stdint.h>

#define THREAD_SIMULATOR "simnic"
#define THREAD_PROGRESS  "ccbuf"

typedef struct {
    int64_t nsec; /* On a CPU */
    int64_t turns; /* The times that it got one */
} thread_usage_t;

/* So far, of all with this name; with NULL, of all but the simulator's */
thread_usage_t threads_usage(const char *name);

void threads_pin(const char *name, const char *cpu);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* Short timings, whose median leaves out those that were interrupted */

#ifndef BENCH_SAMPLES_H_
#define BENCH_SAMPLES_H_

#include <stdlib.h>

#define MAX_SAMPLES 4096

typedef struct {
    double values[MAX_SAMPLES];
    size_t count;
} samples_t;

/* Returns whether there is room for another */
static inline int samples_add(samples_t *samples, double value)
{
    if (samples->count < MAX_SAMPLES) {
        samples->values[samples->count++] = value;
    }

    return samples->count < MAX_SAMPLES;
}

static inline int samples_compare(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;

    return (x > y) - (x < y);
}

static inline double samples_median(samples_t *samples)
{
    qsort(samples->values, samples->count, sizeof(double), samples_compare);
    return samples->values[samples->count / 2];
}

#endif

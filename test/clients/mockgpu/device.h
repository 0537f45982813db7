/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The driver of a mock GPU. Its memory has addresses in this process, as CUDA's
 * has, but any load or store there faults: only mockgpu_copy() reaches it.
 */

#ifndef MOCKGPU_DEVICE_H_
#define MOCKGPU_DEVICE_H_

#include <stddef.h>

/* NULL if the device is full. Its addresses are never used again. */
void *mockgpu_alloc(size_t length);

/* Tells UCX, as its hook on cudaFree does */
void mockgpu_free(void *address, size_t length);

int mockgpu_owns(const void *address);

/* Each side may be device or host memory */
void mockgpu_copy(void *to, const void *from, size_t length);


/* The copies that UCX has asked for, as opposed to the program's own */
typedef struct {
    size_t copies;
    size_t bytes;
    size_t longest;
} mockgpu_counters_t;

extern mockgpu_counters_t mockgpu_ucx_counters;

#endif

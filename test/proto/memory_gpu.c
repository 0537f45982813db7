/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * mem/gpu.h with no driver. A node stands for its GPU, whose addresses are the
 * host's with a bit that makes the CPU fault.
 */

#include "config.h"

#include "memory_link.h"

typedef struct {
    uct_ccbuf_gpu_t *gpu;
    uct_ccbuf_gpu_copy_t copy;
    ucs_region_result_t result;
} memory_gpu_call_t;


ucs_region_result_t
uct_ccbuf_gpu_copy(uct_ccbuf_gpu_t *gpu, uct_ccbuf_gpu_copy_t copy)
{
    void *contents = (void *)((uintptr_t)copy.address ^ NODE_GPU_BIT);
    node_t *node   = (node_t *)gpu;

    if (++node->stats.gpu_copies == node->faults.failing_gpu_copy) {
        return UCS_REGION_COPY_FAILED;
    }

    memcpy(copy.is_to_gpu ? contents : copy.host,
           copy.is_to_gpu ? copy.host : contents, copy.length);
    return UCS_REGION_OK;
}

static void memory_gpu_call(void *arg)
{
    memory_gpu_call_t *call = arg;

    call->result = uct_ccbuf_gpu_copy(call->gpu, call->copy);
}

ucs_region_result_t uct_ccbuf_gpu_access(uct_ccbuf_gpu_t *gpu, uint64_t token,
                                         uct_ccbuf_gpu_copy_t copy)
{
    memory_gpu_call_t call = {.gpu = gpu, .copy = copy};
    ucs_region_result_t result;

    result = ucs_region_access(((node_t *)gpu)->gpu_regions, token,
                               (uintptr_t)copy.address, copy.length,
                               copy.is_to_gpu ? UCS_REGION_PUT : UCS_REGION_GET,
                               memory_gpu_call, &call);
    return (result == UCS_REGION_OK) ? call.result : result;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * GPU memory, which neither the CPU nor the NIC reaches. It is copied to and
 * from host memory by an iface of our own on UCX's copy transport for that GPU.
 * A copy is done on return, and any thread may make one.
 *
 * The ranges that peers may reach have a table of their own. A copy runs inside
 * the GPU's driver, which allocates, and so must not hold the lock of host
 * memory's table.
 */

#ifndef UCT_CCBUF_GPU_H_
#define UCT_CCBUF_GPU_H_

#include <ucs/memory/region.h>
#include <uct/api/uct.h>

typedef struct uct_ccbuf_gpu uct_ccbuf_gpu_t;


typedef struct {
    void *address; /* On the GPU */
    void *host;
    size_t length;
    int is_to_gpu;
} uct_ccbuf_gpu_copy_t;


/* Gives NULL if the component is NULL, or has found no GPU. It opens nothing
 * yet, so a program that keeps to host memory never enters the driver. */
ucs_status_t
uct_ccbuf_gpu_create(uct_component_h component, uct_ccbuf_gpu_t **gpu_p);


/* gpu may be NULL */
void uct_ccbuf_gpu_destroy(uct_ccbuf_gpu_t *gpu);


/* UCS_OK for GPU memory, which can be copied from then on, and UCS_ERR_NO_ELEM
 * for any other. gpu may be NULL. */
ucs_status_t
uct_ccbuf_gpu_detect(uct_ccbuf_gpu_t *gpu, const void *address, size_t length);


ucs_region_table_t *uct_ccbuf_gpu_regions(const uct_ccbuf_gpu_t *gpu);


/* Of memory that the program has named. A failure is logged. */
ucs_region_result_t
uct_ccbuf_gpu_copy(uct_ccbuf_gpu_t *gpu, uct_ccbuf_gpu_copy_t copy);


/* The same for memory that a peer has named, if the token allows it. gpu may be
 * NULL. */
ucs_region_result_t uct_ccbuf_gpu_access(uct_ccbuf_gpu_t *gpu, uint64_t token,
                                         uct_ccbuf_gpu_copy_t copy);

#endif

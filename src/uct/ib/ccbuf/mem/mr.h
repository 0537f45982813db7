/* SPDX-License-Identifier: BSD-3-Clause */

/* What all of the NIC's keys have in common: their addresses and their flags */

#ifndef UCT_CCBUF_MR_H_
#define UCT_CCBUF_MR_H_

#include <uct/ib/ccbuf/hw/device.h>

#include <ucs/memory/region.h>

/* Beside the rights: no completion tells of a peer's writes, so they must reach
 * memory in order. A device that is_relaxed_only cannot keep to that. */
#define UCT_CCBUF_MR_ORDERED (UCS_REGION_ALL + 1)


/* NIC addresses that no other key of the process ever has. position is the
 * memory's address, or its offset in a dma-buf. */
uint64_t uct_ccbuf_mr_new_iova(uint64_t position, size_t length);


/* The verbs flags for UCS_REGION_xx rights */
int uct_ccbuf_mr_access(const uct_ccbuf_device_t *device, unsigned rights);


/* Pins ordinary memory, under new NIC addresses. Leaves the cause of a failure
 * in errno. */
struct ibv_mr *uct_ccbuf_mr_create(const uct_ccbuf_device_t *device,
                                   void *address, size_t length, int access,
                                   uint64_t *iova_p);


void uct_ccbuf_mr_destroy(const uct_ccbuf_device_t *device, struct ibv_mr *mr);

#endif

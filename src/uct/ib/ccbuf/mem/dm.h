/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Device memory: an allocation on the NIC itself, which peers reach by RDMA.
 * UCX names memory by an address, so it gets one that no CPU can read or write.
 */

#ifndef UCT_CCBUF_DM_H_
#define UCT_CCBUF_DM_H_

#include "mr.h"

typedef struct {
    void *address; /* The placeholder. The key's addresses start at 0. */
    size_t length; /* Rounded up to the NIC's unit */
    struct ibv_dm *dm;
    struct ibv_mr *mr;
} uct_ccbuf_dm_t;


/* It holds zeros. rights are UCS_REGION_xx; a failure is logged at the given
 * level. */
ucs_status_t uct_ccbuf_dm_alloc(const uct_ccbuf_device_t *device, size_t length,
                                unsigned rights, ucs_log_level_t level,
                                uct_ccbuf_dm_t *dm);


void uct_ccbuf_dm_free(const uct_ccbuf_device_t *device,
                       const uct_ccbuf_dm_t *dm);

#endif

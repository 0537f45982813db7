/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "mem_device.h"


const char *uct_ccbuf_mem_device_obstacle(const uct_ccbuf_md_t *md)
{
    if (md->device->max_dm_size == 0) {
        return "this device has none; use host memory";
    }

    if (md->is_sealed) {
        return "the host can read it, and ccbuf is sealed; use host memory, or "
               "set UCX_CCBUF_SEAL=off";
    }

    if (!uct_ccbuf_md_may_go_direct(md)) {
        return "only RDMA reaches it; add rc_ccbuf to UCX_TLS";
    }

    if (!md->device->has_compare_swap) {
        return "this device lacks the atomics for it; use host memory";
    }

    if (md->config.intra_node == UCS_NO) {
        return "only the NIC reaches it, also from this node; unset "
               "UCX_CCBUF_INTRA_NODE";
    }

    return NULL;
}

ucs_status_t uct_ccbuf_mem_device_alloc(const uct_ccbuf_md_t *md,
                                        ucs_log_level_t level,
                                        uct_ccbuf_memh_t *memh)
{
    const char *obstacle = uct_ccbuf_mem_device_obstacle(md);
    ucs_region_t *region = &memh->key.region;
    uct_ccbuf_dm_t *dm   = &memh->dm;
    ucs_status_t status;

    if (obstacle != NULL) {
        ucs_log(level, "%s: cannot allocate device memory: %s",
                md->device->name, obstacle);
        return UCS_ERR_UNSUPPORTED;
    }

    status = uct_ccbuf_dm_alloc(md->device, region->length, region->rights,
                                level, dm);
    if (status != UCS_OK) {
        return status;
    }

    region->address = (uintptr_t)dm->address;
    region->length  = dm->length;
    uct_ccbuf_memh_set_keys(memh, UCT_CCBUF_MEM_DEVICE, dm->mr->lkey,
                            dm->mr->rkey, -region->address);
    return UCS_OK;
}

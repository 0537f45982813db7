/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "dm.h"

#include <sys/mman.h>

/* A ConnectX hands its memory out in these. Whole ones also keep each 32-bit
 * word inside a 64-bit one, and satisfy the provider's copies. */
#define UCT_CCBUF_DM_LOG_UNIT 6
#define UCT_CCBUF_DM_UNIT     (1ul << UCT_CCBUF_DM_LOG_UNIT)


/* The driver does not, and the memory passes from process to process. Returns
 * an errno. */
static int uct_ccbuf_dm_clear(const uct_ccbuf_dm_t *dm)
{
    static const uint64_t zeros[UCT_CCBUF_DM_UNIT / sizeof(uint64_t)];
    size_t offset;
    int ret = 0;

    for (offset = 0; (offset < dm->length) && (ret == 0);
         offset += sizeof(zeros)) {
        ret = ibv_memcpy_to_dm(dm->dm, offset, zeros, sizeof(zeros));
    }

    return ret;
}

static void
uct_ccbuf_dm_release(const uct_ccbuf_device_t *device, const uct_ccbuf_dm_t *dm)
{
    uct_ccbuf_device_check_release(device, "ibv_free_dm()",
                                   ibv_free_dm(dm->dm));
}

static ucs_status_t uct_ccbuf_dm_take(const uct_ccbuf_device_t *device,
                                      size_t length, ucs_log_level_t level,
                                      uct_ccbuf_dm_t *dm)
{
    struct ibv_alloc_dm_attr attr = {.length = length +
                                               (-length % UCT_CCBUF_DM_UNIT),
                                     .log_align_req = UCT_CCBUF_DM_LOG_UNIT};

    dm->length = attr.length;
    dm->dm     = (length <= device->max_dm_size) ?
                         ibv_alloc_dm(device->context, &attr) :
                         NULL;
    if (dm->dm != NULL) {
        return UCS_OK;
    }

    /* libmlx5 does not pass the kernel's errno on reliably */
    ucs_log(level,
            "%s: no device memory for %zu bytes: the NIC has %zu for all "
            "processes together, and too little is free; allocate less, or use "
            "host memory",
            device->name, length, device->max_dm_size);
    return UCS_ERR_NO_MEMORY;
}

ucs_status_t uct_ccbuf_dm_alloc(const uct_ccbuf_device_t *device, size_t length,
                                unsigned rights, ucs_log_level_t level,
                                uct_ccbuf_dm_t *dm)
{
    int access = uct_ccbuf_mr_access(device, rights | UCT_CCBUF_MR_ORDERED) |
                 IBV_ACCESS_ZERO_BASED;
    ucs_status_t status = uct_ccbuf_dm_take(device, length, level, dm);
    int error;

    if (status != UCS_OK) {
        return status;
    }

    error = uct_ccbuf_dm_clear(dm);
    if (error != 0) {
        status = uct_ccbuf_device_log_error(device, level, "ibv_memcpy_to_dm()",
                                            error);
        goto err_release;
    }

    dm->mr = ibv_reg_dm_mr(device->pd, dm->dm, 0, dm->length, access);
    if (dm->mr == NULL) {
        status = uct_ccbuf_device_log_error(device, level, "ibv_reg_dm_mr()",
                                            errno);
        goto err_release;
    }

    dm->address = mmap(NULL, dm->length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
                       -1, 0);
    if (dm->address == MAP_FAILED) {
        status = uct_ccbuf_device_log_error(device, level, "mmap()", errno);
        goto err_deregister;
    }

    return UCS_OK;

err_deregister:
    uct_ccbuf_mr_destroy(device, dm->mr);
err_release:
    uct_ccbuf_dm_release(device, dm);
    return status;
}

void uct_ccbuf_dm_free(const uct_ccbuf_device_t *device,
                       const uct_ccbuf_dm_t *dm)
{
    uct_ccbuf_mr_destroy(device, dm->mr);
    uct_ccbuf_dm_clear(dm);
    uct_ccbuf_dm_release(device, dm);
    munmap(dm->address, dm->length);
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Shared memory as a device sees it: slabs from ibv_alloc_buf(), and their
 * keys. Any device of the process can use a slab, whichever one allocated it.
 * A remote key covers exactly the range and the rights that were asked for,
 * at NIC addresses that no other key of the process ever has.
 */

#ifndef UCT_CCBUF_SHMEM_H_
#define UCT_CCBUF_SHMEM_H_

#include "mr.h"

/* A range of a slab, registered with one device */
typedef struct {
    void *address; /* For the CPU */
    uint64_t nic_address; /* The same byte, as lkey and rkey address it */
    size_t length;
    uint32_t lkey;
    uint32_t rkey; /* Valid if mr is not NULL */
    struct ibv_mr *mr;
    ucs_slab_t *slab;
} uct_ccbuf_shmem_t;


/* Let the device allocate, while the process holds at most limit bytes */
void uct_ccbuf_shmem_attach(uct_ccbuf_device_t *device, size_t slab_size,
                            size_t limit);


/* Drop the device's keys of all slabs */
void uct_ccbuf_shmem_detach(uct_ccbuf_device_t *device);

/* In a forked child: leave all slabs to the parent, and start with none */
void uct_ccbuf_shmem_disown(void);


/* rights are UCS_REGION_xx, for peers; a failure is logged at the given level
 */
ucs_status_t uct_ccbuf_shmem_alloc(uct_ccbuf_device_t *device, size_t length,
                                   unsigned rights, ucs_log_level_t level,
                                   const char *purpose,
                                   uct_ccbuf_shmem_t *shmem);


void uct_ccbuf_shmem_free(uct_ccbuf_shmem_t *shmem);


/* UCS_ERR_NO_ELEM, with no log line, if the device cannot reach the range */
ucs_status_t uct_ccbuf_shmem_register(uct_ccbuf_device_t *device, void *address,
                                      size_t length, unsigned rights,
                                      ucs_log_level_t level,
                                      uct_ccbuf_shmem_t *shmem);


void uct_ccbuf_shmem_deregister(uct_ccbuf_shmem_t *shmem);


/* Ends the remote key now. The range must still be deregistered or freed. */
void uct_ccbuf_shmem_revoke(uct_ccbuf_shmem_t *shmem);


/* Ends it, and makes another. After a failure the range has none. */
ucs_status_t uct_ccbuf_shmem_rekey(uct_ccbuf_device_t *device, unsigned rights,
                                   ucs_log_level_t level,
                                   uct_ccbuf_shmem_t *shmem);


#endif

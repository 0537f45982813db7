/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An open verbs device, with the domain that its shared memory comes from.
 * It is counted, because a slab outlives the memory domain that allocated it
 * and needs its protection domain to the end.
 */

#ifndef UCT_CCBUF_DEVICE_H_
#define UCT_CCBUF_DEVICE_H_

#include "addressing.h"
#include "allocator.h"
#include "context.h"
#include "device_error.h"
#include "efa/efa_device.h"

#include <ucs/debug/log_def.h>
#include <ucs/memory/slab.h>
#include <ucs/sys/topo/base/topo.h>

#include <infiniband/verbs.h>
#include <pthread.h>

#define UCT_CCBUF_HEAP_NODE "/dev/dma_heap/system_cc_shared"

#define UCT_CCBUF_SRQ_SCARCE \
    "the device's shared receive queues, or memory for them, have run out; " \
    "run fewer workers on the node, or set UCX_CCBUF_SRQ=n"

/* The fewest receives that are worth having in a queue of any kind */
#define UCT_CCBUF_MIN_RX_LENGTH 16

/* Log a failed verbs call with errno's cause and remedy; gives the status */
#define uct_ccbuf_device_error(_device, _call) \
    uct_ccbuf_device_log_error(_device, UCS_LOG_LEVEL_ERROR, _call, errno)


struct uct_ccbuf_device {
    char name[IBV_SYSFS_NAME_MAX];
    uct_ccbuf_context_t *shared;
    struct ibv_context *context; /* That of shared */
    struct ibv_pd *pd;
    struct ibv_pd *alloc_pd; /* The parent domain, or pd if none is needed */
    struct ibv_device_attr attr;
    int is_bounce; /* The device reaches shared memory only */
    size_t max_dm_size; /* Its own memory, for all processes together */
    int is_mlx5;
    int has_allocator; /* Its parent domains take ours */
    unsigned max_ooo_receives; /* Of an RC queue pair; 0 if it has no
                                  out-of-order placement */
    int is_efa; /* Of its queue pairs we use only SRD */
    uct_ccbuf_efa_attr_t efa; /* Zero on any other device */
    int has_ud;
    int has_srq;
    int has_compare_swap;
    int has_checked_poller; /* ibv_poll_cq() survives a hostile device */
    int has_direct_queues; /* libmlx5 hands its rings over */
    int is_relaxed_only; /* It has no key that keeps writes in order */
    uint64_t send_ops; /* For an RC queue pair to name; 0 if it must not */
    ucs_sys_device_t sys_device;
    double pci_bandwidth;
    ucs_slab_source_t slabs;
    uct_ccbuf_allocator_t allocator;
    uct_ccbuf_addressing_t addressing;
    unsigned refcount;
};


typedef void (*uct_ccbuf_device_func_t)(const char *name, int is_bounce,
                                        void *arg);


/* Call func for each device that opens, and is an EFA or speaks the InfiniBand
 * transport */
void uct_ccbuf_device_for_each(uct_ccbuf_device_func_t func, void *arg);


/* For a name that the call above has given */
int uct_ccbuf_device_is_efa(const char *name);


/* A failure is logged at the given level. UCS_ERR_UNSUPPORTED means that the
 * device has shared memory, and cannot register it. */
ucs_status_t uct_ccbuf_device_open(const char *name, ucs_log_level_t level,
                                   uct_ccbuf_device_t **device_p);


/* The last step of opening: fills the fields from has_ud to send_ops */
ucs_status_t
uct_ccbuf_device_probe(uct_ccbuf_device_t *device, ucs_log_level_t level);


void uct_ccbuf_device_get(uct_ccbuf_device_t *device);


void uct_ccbuf_device_put(uct_ccbuf_device_t *device);


/* Sets alloc_pd and has_allocator */
ucs_status_t
uct_ccbuf_device_open_domain(uct_ccbuf_device_t *device, ucs_log_level_t level);


/* Has no effect on a device without our allocator */
void uct_ccbuf_device_use_huge_pages(uct_ccbuf_device_t *device);


/* A parent domain that may allocate shared memory; td may be NULL */
ucs_status_t
uct_ccbuf_device_parent_domain(uct_ccbuf_device_t *device, struct ibv_td *td,
                               ucs_log_level_t level, struct ibv_pd **pd_p);


/* rdma-core reports that as another error, or as an empty table */
int uct_ccbuf_device_is_out_of_fds(void);


/* Logs that length bytes would exceed the process's limit of shared memory */
void uct_ccbuf_device_log_limit(const uct_ccbuf_device_t *device,
                                ucs_log_level_t level, size_t length,
                                const char *purpose);


/* Count a ring that the provider allocates; ucs_slab_uncharge() undoes it */
ucs_status_t uct_ccbuf_device_charge(uct_ccbuf_device_t *device, size_t length,
                                     ucs_log_level_t level,
                                     const char *purpose);


/* Takes the result of a call that destroys; a failed device refuses them all */
void uct_ccbuf_device_check_release(const uct_ccbuf_device_t *device,
                                    const char *call, int error);


/* RDMA, which only some EFAs lack */
static inline int uct_ccbuf_device_has_read(const uct_ccbuf_device_t *device)
{
    return !device->is_efa || device->efa.has_read;
}

static inline int uct_ccbuf_device_has_write(const uct_ccbuf_device_t *device)
{
    return !device->is_efa || device->efa.has_write;
}

#endif

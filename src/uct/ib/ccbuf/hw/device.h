/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An open verbs device, with the domain that its shared memory comes from.
 * It is counted, because a slab outlives the memory domain that allocated it
 * and needs its protection domain to the end.
 */

#ifndef UCT_CCBUF_DEVICE_H_
#define UCT_CCBUF_DEVICE_H_

#include <ucs/debug/log_def.h>
#include <ucs/memory/slab.h>
#include <ucs/sys/topo/base/topo.h>

#include <infiniband/verbs.h>

/* Log a failed verbs call with errno's cause and remedy; gives the status */
#define uct_ccbuf_device_error(_device, _call) \
    uct_ccbuf_device_log_error(_device, UCS_LOG_LEVEL_ERROR, _call, errno)


typedef struct {
    char name[IBV_SYSFS_NAME_MAX];
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_pd *alloc_pd; /* The parent domain, or pd if none is needed */
    struct ibv_device_attr attr;
    int is_bounce; /* The device reaches shared memory only */
    int is_mlx5;
    ucs_sys_device_t sys_device;
    double pci_bandwidth;
    ucs_slab_source_t slabs;
    unsigned refcount;
} uct_ccbuf_device_t;


typedef void (*uct_ccbuf_device_func_t)(const char *name, int is_bounce,
                                        void *arg);


/* Call func for each device that opens and speaks the InfiniBand transport */
void uct_ccbuf_device_for_each(uct_ccbuf_device_func_t func, void *arg);


ucs_status_t
uct_ccbuf_device_open(const char *name, uct_ccbuf_device_t **device_p);


void uct_ccbuf_device_get(uct_ccbuf_device_t *device);


void uct_ccbuf_device_put(uct_ccbuf_device_t *device);


/* A parent domain that may allocate shared memory; td may be NULL */
ucs_status_t uct_ccbuf_device_parent_domain(uct_ccbuf_device_t *device,
                                            struct ibv_td *td,
                                            struct ibv_pd **pd_p);


void uct_ccbuf_device_report(const uct_ccbuf_device_t *device,
                             ucs_log_level_t level, const char *call,
                             int error);


static inline ucs_status_t
uct_ccbuf_device_log_error(const uct_ccbuf_device_t *device,
                           ucs_log_level_t level, const char *call, int error)
{
    uct_ccbuf_device_report(device, level, call, error);
    return (error == ENOMEM) ? UCS_ERR_NO_MEMORY : UCS_ERR_IO_ERROR;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "device.h"
#include "smi.h"

#if HAVE_MLX5DV
#include <infiniband/mlx5dv.h>
#endif

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* UCX keeps the device name that was given with the highest priority */
#define UCT_CCBUF_TOPO_NAME_PRIORITY 20


typedef struct uct_ccbuf_known_device {
    struct uct_ccbuf_known_device *next;
    char name[IBV_SYSFS_NAME_MAX];
    __be64 guid;
    int is_bounce;
    int is_efa;
} uct_ccbuf_known_device_t;


static uct_ccbuf_known_device_t
        *uct_ccbuf_known_devices; /* Atomic; it only grows */


static int uct_ccbuf_device_is_bounce(const struct ibv_device_attr_ex *attr)
{
    return !!(attr->device_cap_flags_ex & IBV_DEVICE_CC_DMA_BOUNCE);
}

/* Returns an errno */
static int uct_ccbuf_device_query(uct_ccbuf_device_t *device)
{
    struct ibv_device_attr_ex attr;
    int ret = ibv_query_device_ex(device->context, NULL, &attr);

    if (ret == 0) {
        device->attr        = attr.orig_attr;
        device->is_bounce   = uct_ccbuf_device_is_bounce(&attr);
        device->max_dm_size = attr.max_dm_size;
    }

    return ret;
}

/* Opening a device is slow, and what it is does not change */
static const uct_ccbuf_known_device_t *
uct_ccbuf_device_identify(struct ibv_device *device)
{
    uct_ccbuf_known_device_t *known = __atomic_load_n(&uct_ccbuf_known_devices,
                                                      __ATOMIC_ACQUIRE);
    struct ibv_context *context;
    struct ibv_device_attr_ex attr;
    uct_ccbuf_efa_attr_t efa;

    for (; known != NULL; known = known->next) {
        if ((known->guid == ibv_get_device_guid(device)) &&
            (strcmp(known->name, device->name) == 0)) {
            return known;
        }
    }

    if (uct_ccbuf_smi_is_device(device->name)) {
        ucs_debug("%s: it is for subnet management only", device->name);
        return NULL;
    }

    context = ibv_open_device(device);
    if (context == NULL) {
        ucs_diag("%s: ibv_open_device() failed: %m", device->name);
        return NULL;
    }

    known = calloc(1, sizeof(*known));
    if ((known != NULL) && (ibv_query_device_ex(context, NULL, &attr) == 0)) {
        known->is_bounce = uct_ccbuf_device_is_bounce(&attr);
        known->guid      = ibv_get_device_guid(device);
        known->is_efa    = uct_ccbuf_efa_query(context, &efa);
        memcpy(known->name, device->name, sizeof(known->name));
        while (!__atomic_compare_exchange_n(&uct_ccbuf_known_devices,
                                            &known->next, known, 0,
                                            __ATOMIC_RELEASE,
                                            __ATOMIC_RELAXED)) {
        }
    } else {
        ucs_diag("%s: the device cannot be queried", device->name);
        free(known);
        known = NULL;
    }

    ibv_close_device(context);
    return known;
}

void uct_ccbuf_device_for_each(uct_ccbuf_device_func_t func, void *arg)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    const uct_ccbuf_known_device_t *known;
    struct ibv_device **device;
    int is_ib;

    if (list == NULL) {
        ucs_debug("ibv_get_device_list() failed: %m");
        return;
    }

    for (device = list; *device != NULL; ++device) {
        is_ib = (*device)->transport_type == IBV_TRANSPORT_IB;
        known = (is_ib || uct_ccbuf_efa_is_candidate(*device)) ?
                        uct_ccbuf_device_identify(*device) :
                        NULL;
        if ((known != NULL) && (is_ib || known->is_efa)) {
            func(known->name, known->is_bounce, arg);
        }
    }

    ibv_free_device_list(list);
}

int uct_ccbuf_device_is_efa(const char *name)
{
    const uct_ccbuf_known_device_t *known =
            __atomic_load_n(&uct_ccbuf_known_devices, __ATOMIC_ACQUIRE);

    while ((known != NULL) && (strcmp(known->name, name) != 0)) {
        known = known->next;
    }

    return (known != NULL) && known->is_efa;
}

static int uct_ccbuf_device_list_error(int error)
{
    return uct_ccbuf_device_is_out_of_fds() ? EMFILE : error;
}

static ucs_status_t
uct_ccbuf_device_open_context(uct_ccbuf_device_t *device, ucs_log_level_t level)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    ucs_status_t status      = UCS_OK;
    struct ibv_device **entry;

    if (list == NULL) {
        return uct_ccbuf_device_log_error(device, level,
                                          "ibv_get_device_list()",
                                          uct_ccbuf_device_list_error(errno));
    }

    for (entry = list; *entry != NULL; ++entry) {
        if (strcmp((*entry)->name, device->name) == 0) {
            break;
        }
    }

    if ((*entry == NULL) && uct_ccbuf_device_is_out_of_fds()) {
        status = uct_ccbuf_device_log_error(device, level,
                                            "ibv_get_device_list()", EMFILE);
    } else if (*entry == NULL) {
        ucs_log(level, "%s: there is no such RDMA device", device->name);
        status = UCS_ERR_NO_DEVICE;
    } else {
        device->shared = uct_ccbuf_context_get(*entry);
        if (device->shared == NULL) {
            status = uct_ccbuf_device_log_error(device, level,
                                                "ibv_open_device()", errno);
        } else {
            device->context = device->shared->verbs;
        }
    }

    ibv_free_device_list(list);
    return status;
}

/* libmlx5 answers from what it learnt when this context was opened */
static void uct_ccbuf_device_query_mlx5(uct_ccbuf_device_t *device)
{
#if HAVE_MLX5DV
    struct mlx5dv_context attr = {
            .comp_mask = MLX5DV_CONTEXT_MASK_OOO_RECV_WRS};

    device->is_mlx5 = mlx5dv_is_supported(device->context->device);
    if (device->is_mlx5 && (mlx5dv_query_device(device->context, &attr) == 0) &&
        (attr.comp_mask & MLX5DV_CONTEXT_MASK_OOO_RECV_WRS) &&
        (attr.ooo_recv_wrs_caps.max_rc >= UCT_CCBUF_MIN_RX_LENGTH)) {
        device->max_ooo_receives = attr.ooo_recv_wrs_caps.max_rc;
    }
#endif
}

static void uct_ccbuf_device_locate(uct_ccbuf_device_t *device)
{
    char buffer[PATH_MAX];
    const char *path;

    path = ucs_topo_resolve_sysfs_path(device->context->device->ibdev_path,
                                       buffer);
    device->sys_device    = ucs_topo_get_sysfs_dev(device->name, path,
                                                   UCT_CCBUF_TOPO_NAME_PRIORITY);
    device->pci_bandwidth = ucs_topo_get_pci_bw(device->name, path);
}

/* On an old kernel a fork would move our pages away from under the NIC. Those
 * of a bounce device are shared with the child, and stay. */
static void uct_ccbuf_device_prepare_for_fork(const uct_ccbuf_device_t *device)
{
    if (!device->is_bounce &&
        (ibv_is_fork_initialized() == IBV_FORK_DISABLED) &&
        (ibv_fork_init() != 0)) {
        ucs_diag("%s: ibv_fork_init() failed, so this process must not fork",
                 device->name);
    }
}

ucs_status_t uct_ccbuf_device_open(const char *name, ucs_log_level_t level,
                                   uct_ccbuf_device_t **device_p)
{
    uct_ccbuf_device_t *device = calloc(1, sizeof(*device));
    ucs_status_t status;

    if (device == NULL) {
        ucs_error("%s: failed to allocate the device", name);
        return UCS_ERR_NO_MEMORY;
    }

    snprintf(device->name, sizeof(device->name), "%s", name);
    device->refcount = 1;

    status = uct_ccbuf_device_open_context(device, level);
    if (status != UCS_OK) {
        goto err_free;
    }

    errno = uct_ccbuf_device_query(device);
    if (errno != 0) {
        status = uct_ccbuf_device_log_error(device, level,
                                            "ibv_query_device_ex()", errno);
        goto err_close;
    }

    device->is_efa = uct_ccbuf_efa_query(device->context, &device->efa);
    if (device->is_efa && device->is_bounce) {
        ucs_log(level,
                "%s: an EFA cannot work in a confidential guest, since its "
                "driver keeps the queues in private memory; use a guest that "
                "is not confidential, or a ConnectX NIC",
                device->name);
        status = UCS_ERR_NO_DEVICE;
        goto err_close;
    }

    uct_ccbuf_device_prepare_for_fork(device);
    device->pd = ibv_alloc_pd(device->context);
    if (device->pd == NULL) {
        status = uct_ccbuf_device_log_error(device, level, "ibv_alloc_pd()",
                                            errno);
        goto err_close;
    }

    status = uct_ccbuf_device_open_domain(device, level);
    if (status != UCS_OK) {
        goto err_dealloc_pd;
    }

    uct_ccbuf_device_query_mlx5(device);
    status = uct_ccbuf_device_probe(device, level);
    if (status != UCS_OK) {
        uct_ccbuf_device_put(device);
        return status;
    }

    uct_ccbuf_device_locate(device);
    *device_p = device;
    return UCS_OK;

err_dealloc_pd:
    ibv_dealloc_pd(device->pd);
err_close:
    uct_ccbuf_context_put(device->shared);
err_free:
    free(device);
    return status;
}

void uct_ccbuf_device_get(uct_ccbuf_device_t *device)
{
    __atomic_add_fetch(&device->refcount, 1, __ATOMIC_RELAXED);
}

void uct_ccbuf_device_put(uct_ccbuf_device_t *device)
{
    if (__atomic_sub_fetch(&device->refcount, 1, __ATOMIC_ACQ_REL) > 0) {
        return;
    }

    if (device->alloc_pd != device->pd) {
        ibv_dealloc_pd(device->alloc_pd);
    }

    ibv_dealloc_pd(device->pd);
    uct_ccbuf_context_put(device->shared);
    free(device);
}

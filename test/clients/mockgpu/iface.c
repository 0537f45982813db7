/* SPDX-License-Identifier: BSD-3-Clause */

#include "iface.h"

#include "device.h"

#include <ucs/sys/math.h>
#include <ucs/sys/stubs.h>
#include <ucs/type/init_once.h>

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* UCP chooses protocols by these, so they are of cuda_copy's order */
#define BANDWIDTH 10e9
#define LATENCY   2e-6
#define OVERHEAD  4e-6

typedef struct {
    uct_ccbuf_abi_iface_t super;
    ucs_list_link_t copies;
    int is_copying; /* Atomic */
} iface_t;

/* An iface reaches only itself */
typedef struct {
    uint64_t pid;
    uint64_t iface;
} address_t;

typedef struct {
    ucs_list_link_t list;
    void *to;
    const void *from;
    size_t length;
    uct_completion_t *comp;
} copy_t;

static void count_copy(size_t length)
{
    static pthread_mutex_t lock  = PTHREAD_MUTEX_INITIALIZER;
    mockgpu_counters_t *counters = &mockgpu_ucx_counters;

    pthread_mutex_lock(&lock);
    __atomic_fetch_add(&counters->copies, length > 0, __ATOMIC_RELAXED);
    counters->bytes += length;
    counters->longest = ucs_max(counters->longest, length);
    pthread_mutex_unlock(&lock);
}

/* Copies of MOCKGPU_FAILS bytes and more fail */
static ucs_status_t
copy_now(uct_iface_h tl_iface, void *to, const void *from, size_t length)
{
    const char *failing = getenv("MOCKGPU_FAILS");
    iface_t *iface      = (iface_t *)tl_iface;

    if ((failing != NULL) && (length >= strtoul(failing, NULL, 0))) {
        return UCS_ERR_IO_ERROR;
    }

    if (__atomic_exchange_n(&iface->is_copying, 1, __ATOMIC_RELAXED)) {
        ucs_error("mockgpu: two threads use one iface at once");
        abort();
    }

    mockgpu_copy(to, from, length);
    count_copy(length);
    __atomic_store_n(&iface->is_copying, 0, __ATOMIC_RELAXED);
    return UCS_OK;
}

static ucs_status_t copy_later(uct_ep_h ep, void *to, const void *from,
                               size_t length, uct_completion_t *comp)
{
    copy_t *copy = malloc(sizeof(*copy));

    if (copy == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *copy = (copy_t){.to = to, .from = from, .length = length, .comp = comp};
    ucs_list_add_tail(&((iface_t *)ep->iface)->copies, &copy->list);
    return UCS_INPROGRESS;
}

static unsigned iface_progress(uct_iface_h tl_iface)
{
    iface_t *iface = (iface_t *)tl_iface;
    copy_t *copy;

    if (ucs_list_is_empty(&iface->copies)) {
        return 0;
    }

    copy = ucs_list_extract_head(&iface->copies, copy_t, list);
    copy_now(tl_iface, copy->to, copy->from, copy->length);
    if ((copy->comp != NULL) && (--copy->comp->count == 0)) {
        copy->comp->func(copy->comp);
    }

    free(copy);
    return 1;
}

static ucs_status_t ep_put_short(uct_ep_h ep, const void *buffer,
                                 unsigned length, uint64_t remote_addr,
                                 uct_rkey_t rkey)
{
    return copy_now(ep->iface, (void *)remote_addr, buffer, length);
}

static ucs_status_t ep_get_short(uct_ep_h ep, void *buffer, unsigned length,
                                 uint64_t remote_addr, uct_rkey_t rkey)
{
    return copy_now(ep->iface, buffer, (void *)remote_addr, length);
}

static ucs_status_t ep_put_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                 size_t iovcnt, uint64_t remote_addr,
                                 uct_rkey_t rkey, uct_completion_t *comp)
{
    return (iovcnt == 0) ? UCS_OK :
                           copy_later(ep, (void *)remote_addr, iov->buffer,
                                      iov->length, comp);
}

static ucs_status_t ep_get_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                 size_t iovcnt, uint64_t remote_addr,
                                 uct_rkey_t rkey, uct_completion_t *comp)
{
    return (iovcnt == 0) ? UCS_OK :
                           copy_later(ep, iov->buffer, (void *)remote_addr,
                                      iov->length, comp);
}

static ucs_status_t
iface_flush(uct_iface_h iface, unsigned flags, uct_completion_t *comp)
{
    if (comp != NULL) {
        return UCS_ERR_UNSUPPORTED;
    }

    return ucs_list_is_empty(&((iface_t *)iface)->copies) ? UCS_OK :
                                                            UCS_INPROGRESS;
}

static ucs_status_t
ep_flush(uct_ep_h ep, unsigned flags, uct_completion_t *comp)
{
    ucs_status_t status = iface_flush(ep->iface, flags, NULL);

    return ((status == UCS_OK) || (comp == NULL)) ?
                   status :
                   copy_later(ep, NULL, NULL, 0, comp);
}

static ucs_status_t ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    uct_ep_h ep = malloc(sizeof(*ep));

    if (ep == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ep->iface = params->iface;
    *ep_p     = ep;
    return UCS_OK;
}

static void ep_destroy(uct_ep_h ep)
{
    free(ep);
}

static void
ep_pending_purge(uct_ep_h ep, uct_pending_purge_callback_t cb, void *arg)
{
}

static ucs_status_t iface_query(uct_iface_h iface, uct_iface_attr_t *attr)
{
    uct_base_iface_query(&((iface_t *)iface)->super, attr);
    attr->cap.flags = UCT_IFACE_FLAG_CONNECT_TO_IFACE | UCT_IFACE_FLAG_PENDING |
                      UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_PUT_ZCOPY |
                      UCT_IFACE_FLAG_GET_SHORT | UCT_IFACE_FLAG_GET_ZCOPY;

    attr->cap.put.max_short = attr->cap.get.max_short = UINT_MAX;
    attr->cap.put.max_zcopy = attr->cap.get.max_zcopy = SIZE_MAX;
    attr->cap.put.max_iov = attr->cap.get.max_iov = 1;
    attr->cap.put.align_mtu = attr->cap.get.align_mtu = 1;
    attr->cap.put.opt_zcopy_align = attr->cap.get.opt_zcopy_align = 1;

    attr->iface_addr_len   = sizeof(address_t);
    attr->bandwidth.shared = BANDWIDTH;
    attr->latency          = ucs_linear_func_make(LATENCY, 0);
    attr->overhead         = OVERHEAD;
    return UCS_OK;
}

static ucs_status_t
iface_estimate_perf(uct_iface_h iface, uct_ccbuf_abi_perf_attr_t *attr)
{
    ucs_status_t status;

    /* Host memory is registered too, but only to be one side of a copy */
    const uint64_t both_types = UCS_BIT(1) | UCS_BIT(2);

    if (((attr->field_mask & both_types) == both_types) &&
        (attr->memory_type[0] == UCS_MEMORY_TYPE_HOST) &&
        (attr->memory_type[1] == UCS_MEMORY_TYPE_HOST)) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = uct_base_iface_estimate_perf(iface, attr);

    /* UCP asserts that a copy is one-sided */
    attr->recv_overhead = 0;
    return status;
}

static ucs_status_t iface_get_address(uct_iface_h iface, uct_iface_addr_t *addr)
{
    const address_t address = {.pid = getpid(), .iface = (uintptr_t)iface};

    memcpy(addr, &address, sizeof(address));
    return UCS_OK;
}

static ucs_status_t
iface_get_device_address(uct_iface_h iface, uct_device_addr_t *addr)
{
    return UCS_OK;
}

static int
iface_is_reachable(uct_iface_h iface, const uct_ccbuf_abi_peer_params_t *params)
{
    address_t own;

    iface_get_address(iface, (uct_iface_addr_t *)&own);
    return (params->field_mask & UCT_CCBUF_ABI_PEER_IFACE_ADDR) &&
           (params->iface_addr != NULL) &&
           (memcmp(params->iface_addr, &own, sizeof(own)) == 0);
}

static int
ep_is_connected(uct_ep_h ep, const uct_ccbuf_abi_peer_params_t *params)
{
    return iface_is_reachable(ep->iface, params);
}

static void iface_close(uct_iface_h tl_iface)
{
    iface_t *iface = (iface_t *)tl_iface;

    if (!ucs_list_is_empty(&iface->copies)) {
        ucs_warn("mockgpu: closed with copies outstanding");
    }

    uct_base_iface_progress_disable(tl_iface,
                                    UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    uct_ccbuf_abi_iface_cleanup(&iface->super);
    free(iface);
}

static void iface_vfs_refresh(uct_iface_h iface)
{
}

static ucs_status_t
iface_open(uct_md_h md, uct_worker_h worker, const uct_iface_params_t *params,
           const uct_iface_config_t *config, uct_iface_h *iface_p)
{
    static ucs_init_once_t once = UCS_INIT_ONCE_INITIALIZER;
    static uct_iface_ops_t ops  = {
             .ep_put_short             = ep_put_short,
             .ep_put_zcopy             = ep_put_zcopy,
             .ep_get_short             = ep_get_short,
             .ep_get_zcopy             = ep_get_zcopy,
             .ep_pending_purge         = ep_pending_purge,
             .ep_flush                 = ep_flush,
             .ep_create                = ep_create,
             .ep_destroy               = ep_destroy,
             .iface_flush              = iface_flush,
             .iface_progress_enable    = uct_base_iface_progress_enable,
             .iface_progress_disable   = uct_base_iface_progress_disable,
             .iface_progress           = iface_progress,
             .iface_close              = iface_close,
             .iface_query              = iface_query,
             .iface_get_device_address = iface_get_device_address,
             .iface_get_address        = iface_get_address,
             .iface_is_reachable       = uct_base_iface_is_reachable};
    static uct_ccbuf_abi_iface_ops_t internal_ops = {
            .iface_query_v2        = uct_iface_base_query_v2,
            .iface_estimate_perf   = iface_estimate_perf,
            .iface_vfs_refresh     = iface_vfs_refresh,
            .iface_is_reachable_v2 = iface_is_reachable,
            .ep_is_connected       = ep_is_connected};
    iface_t *iface = calloc(1, sizeof(*iface));
    ucs_status_t status;

    if (iface == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    UCS_INIT_ONCE(&once)
    {
        uct_ccbuf_abi_fill_ops(&ops, sizeof(ops));
        uct_ccbuf_abi_fill_ops(&internal_ops, sizeof(internal_ops));
    }

    status = uct_ccbuf_abi_iface_init(&iface->super, &ops, &internal_ops, md,
                                      worker, params, config);
    if (status != UCS_OK) {
        free(iface);
        return status;
    }

    ucs_list_head_init(&iface->copies);
    *iface_p = &iface->super.super;
    return UCS_OK;
}

static ucs_status_t query_devices(uct_md_h md,
                                  uct_ccbuf_abi_device_t **devices_p,
                                  unsigned *num_devices_p)
{
    uct_ccbuf_abi_device_t *device = ucs_calloc(1, sizeof(*device), "mockgpu");

    if (device == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *device = (uct_ccbuf_abi_device_t){.name       = "mockgpu",
                                       .type       = UCT_DEVICE_TYPE_ACC,
                                       .sys_device = UCS_SYS_DEVICE_ID_UNKNOWN};

    *devices_p     = device;
    *num_devices_p = 1;
    return UCS_OK;
}

static ucs_config_field_t config_table[] = {
        {"", "", NULL, 0, UCS_CONFIG_TYPE_TABLE(uct_iface_config_table)},
        {NULL}};

uct_ccbuf_abi_tl_t uct_mockgpu_tl = {.name          = "mockgpu",
                                     .query_devices = query_devices,
                                     .iface_open    = iface_open,
                                     .config = {.name   = "mockgpu transport",
                                                .prefix = "MOCKGPU_",
                                                .table  = config_table,
                                                .size   = sizeof(
                                                        uct_iface_config_t)}};

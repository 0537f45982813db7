/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "gpu.h"

#include <uct/ib/ccbuf/abi/abi.h>
#include <ucs/memory/memtype_cache.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* UCP's addresses have room for no more */
#define UCT_CCBUF_GPU_MAX_ADDRESS 256


struct uct_ccbuf_gpu {
    uct_component_h component;
    uct_md_resource_desc_t resource;
    ucs_region_table_t *regions;

    /* An iface serves one thread at a time. Taken before the table's lock. */
    pthread_mutex_t lock;

    /* Each is NULL until it is open */
    uct_md_h md;
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_iface_h iface;
    uct_ep_h ep;
};


typedef struct {
    uct_ep_h ep;
    uct_ccbuf_gpu_copy_t copy;
    ucs_status_t status;
} uct_ccbuf_gpu_call_t;


/* A copy transport has one domain, for all GPUs */
static int
uct_ccbuf_gpu_find(uct_component_h component, uct_md_resource_desc_t *resource)
{
    uct_md_resource_desc_t *resources;
    unsigned count;

    if ((component == NULL) ||
        (component->query_md_resources(component, &resources, &count) !=
         UCS_OK)) {
        return 0;
    }

    if (count > 0) {
        *resource = resources[0];
    }

    ucs_free(resources);
    return count > 0;
}

ucs_status_t
uct_ccbuf_gpu_create(uct_component_h component, uct_ccbuf_gpu_t **gpu_p)
{
    uct_md_resource_desc_t resource;
    uct_ccbuf_gpu_t *gpu;
    ucs_status_t status;

    if (!uct_ccbuf_gpu_find(component, &resource)) {
        *gpu_p = NULL;
        return UCS_OK;
    }

    gpu = calloc(1, sizeof(*gpu));
    if (gpu == NULL) {
        ucs_error("failed to allocate the state for GPU memory");
        return UCS_ERR_NO_MEMORY;
    }

    status = ucs_region_table_create_for_gpu(&gpu->regions);
    if (status != UCS_OK) {
        free(gpu);
        return status;
    }

    gpu->component = component;
    gpu->resource  = resource;
    pthread_mutex_init(&gpu->lock, NULL);
    *gpu_p = gpu;
    return UCS_OK;
}

void uct_ccbuf_gpu_destroy(uct_ccbuf_gpu_t *gpu)
{
    if (gpu == NULL) {
        return;
    }

    if (gpu->ep != NULL) {
        uct_ep_destroy(gpu->ep);
    }

    if (gpu->iface != NULL) {
        uct_iface_close(gpu->iface);
    }

    if (gpu->worker != NULL) {
        uct_worker_destroy(gpu->worker);
    }

    if (gpu->async != NULL) {
        ucs_async_context_destroy(gpu->async);
    }

    if (gpu->md != NULL) {
        uct_md_close(gpu->md);
    }

    ucs_region_table_destroy(gpu->regions);
    pthread_mutex_destroy(&gpu->lock);
    free(gpu);
}

static ucs_status_t uct_ccbuf_gpu_open_md(uct_ccbuf_gpu_t *gpu)
{
    uct_md_config_t *config;
    ucs_memory_info_t unused;
    ucs_status_t status;

    /* Or else the first copy makes that cache, and takes UCM's lock under our
     * table's. A free on the GPU takes them in the other order. */
    ucs_memtype_cache_lookup(gpu, 1, &unused);

    status = uct_md_config_read(gpu->component, NULL, NULL, &config);
    if (status == UCS_OK) {
        status = uct_md_open(gpu->component, gpu->resource.md_name, config,
                             &gpu->md);
        uct_config_release(config);
    }

    return status;
}

static ucs_status_t uct_ccbuf_gpu_open_iface(uct_ccbuf_gpu_t *gpu)
{
    uct_iface_params_t params = {.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                                               UCT_IFACE_PARAM_FIELD_DEVICE,
                                 .open_mode = UCT_IFACE_OPEN_MODE_DEVICE};
    uct_tl_resource_desc_t *transports;
    uct_iface_config_t *config;
    ucs_status_t status;
    unsigned count;

    status = uct_md_query_tl_resources(gpu->md, &transports, &count);
    if (status != UCS_OK) {
        return status;
    }

    status = (count > 0) ?
                     uct_md_iface_config_read(gpu->md, transports->tl_name,
                                              NULL, NULL, &config) :
                     UCS_ERR_NO_DEVICE;
    if (status == UCS_OK) {
        params.mode.device.tl_name  = transports->tl_name;
        params.mode.device.dev_name = transports->dev_name;
        status = uct_iface_open(gpu->md, gpu->worker, &params, config,
                                &gpu->iface);
        uct_config_release(config);
    }

    uct_release_tl_resource_list(transports);
    return status;
}

/* The iface reaches only itself */
static ucs_status_t uct_ccbuf_gpu_open_ep(uct_ccbuf_gpu_t *gpu)
{
    uint64_t device[UCT_CCBUF_GPU_MAX_ADDRESS / sizeof(uint64_t)];
    uint64_t iface[UCT_CCBUF_GPU_MAX_ADDRESS / sizeof(uint64_t)];
    const uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                                  UCT_EP_PARAM_FIELD_DEV_ADDR |
                                                  UCT_EP_PARAM_FIELD_IFACE_ADDR,
                                    .iface      = gpu->iface,
                                    .dev_addr   = (void *)device,
                                    .iface_addr = (void *)iface};
    ucs_status_t status          = uct_iface_get_device_address(gpu->iface,
                                                                (void *)device);

    if (status == UCS_OK) {
        status = uct_iface_get_address(gpu->iface, (void *)iface);
    }

    return (status == UCS_OK) ? uct_ep_create(&params, &gpu->ep) : status;
}

/* After a failure, the next call goes on with what is missing */
static ucs_status_t uct_ccbuf_gpu_open(uct_ccbuf_gpu_t *gpu)
{
    ucs_status_t status = (gpu->md == NULL) ? uct_ccbuf_gpu_open_md(gpu) :
                                              UCS_OK;

    if ((status == UCS_OK) && (gpu->async == NULL)) {
        status = ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                          &gpu->async);
    }

    if ((status == UCS_OK) && (gpu->worker == NULL)) {
        status = uct_worker_create(gpu->async, UCS_THREAD_MODE_SERIALIZED,
                                   &gpu->worker);
    }

    if ((status == UCS_OK) && (gpu->iface == NULL)) {
        status = uct_ccbuf_gpu_open_iface(gpu);
    }

    if ((status == UCS_OK) && (gpu->ep == NULL)) {
        status = uct_ccbuf_gpu_open_ep(gpu);
    }

    if (status != UCS_OK) {
        ucs_error("ccbuf cannot copy GPU memory, since UCX's %s does not open: "
                  "%s; check it with ucx_info -d",
                  gpu->resource.md_name, ucs_status_string(status));
    }

    return status;
}

ucs_status_t
uct_ccbuf_gpu_detect(uct_ccbuf_gpu_t *gpu, const void *address, size_t length)
{
    uct_md_mem_attr_t attr = {.field_mask = UCT_MD_MEM_ATTR_FIELD_MEM_TYPE};
    ucs_status_t status;

    if (gpu == NULL) {
        return UCS_ERR_NO_ELEM;
    }

    pthread_mutex_lock(&gpu->lock);
    status = uct_ccbuf_gpu_open(gpu);
    pthread_mutex_unlock(&gpu->lock);
    if (status != UCS_OK) {
        return status;
    }

    return ((uct_md_mem_query(gpu->md, address, length, &attr) == UCS_OK) &&
            (attr.mem_type != UCS_MEMORY_TYPE_HOST)) ?
                   UCS_OK :
                   UCS_ERR_NO_ELEM;
}

ucs_region_table_t *uct_ccbuf_gpu_regions(const uct_ccbuf_gpu_t *gpu)
{
    return gpu->regions;
}

/* The transport's short calls wait for the GPU, and take any length of ours */
static void uct_ccbuf_gpu_call(void *arg)
{
    uct_ccbuf_gpu_call_t *call       = arg;
    const uct_ccbuf_gpu_copy_t *copy = &call->copy;
    uint64_t address                 = (uintptr_t)copy->address;

    call->status = copy->is_to_gpu ?
                           uct_ep_put_short(call->ep, copy->host, copy->length,
                                            address, UCT_INVALID_RKEY) :
                           uct_ep_get_short(call->ep, copy->host, copy->length,
                                            address, UCT_INVALID_RKEY);
}

static ucs_region_result_t
uct_ccbuf_gpu_result(const uct_ccbuf_gpu_call_t *call)
{
    if (call->status == UCS_OK) {
        return UCS_REGION_OK;
    }

    ucs_error("a copy of %zu bytes %s GPU memory at %p failed: %s",
              call->copy.length, call->copy.is_to_gpu ? "to" : "from",
              call->copy.address, ucs_status_string(call->status));
    return UCS_REGION_COPY_FAILED;
}

ucs_region_result_t
uct_ccbuf_gpu_copy(uct_ccbuf_gpu_t *gpu, uct_ccbuf_gpu_copy_t copy)
{
    uct_ccbuf_gpu_call_t call = {.copy = copy};

    pthread_mutex_lock(&gpu->lock);
    call.ep = gpu->ep;
    uct_ccbuf_gpu_call(&call);
    pthread_mutex_unlock(&gpu->lock);
    return uct_ccbuf_gpu_result(&call);
}

ucs_region_result_t uct_ccbuf_gpu_access(uct_ccbuf_gpu_t *gpu, uint64_t token,
                                         uct_ccbuf_gpu_copy_t copy)
{
    uct_ccbuf_gpu_call_t call = {.copy = copy};
    ucs_region_result_t result;

    if (gpu == NULL) {
        return UCS_REGION_BAD_TOKEN;
    }

    pthread_mutex_lock(&gpu->lock);
    call.ep = gpu->ep;
    result  = ucs_region_access(gpu->regions, token, (uintptr_t)copy.address,
                                copy.length,
                               copy.is_to_gpu ? UCS_REGION_PUT : UCS_REGION_GET,
                                uct_ccbuf_gpu_call, &call);
    pthread_mutex_unlock(&gpu->lock);
    return (result == UCS_REGION_OK) ? uct_ccbuf_gpu_result(&call) : result;
}

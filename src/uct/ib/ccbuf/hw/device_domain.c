/* SPDX-License-Identifier: BSD-3-Clause */

/* Parent domains, through which the provider allocates shared memory, or calls
 * our allocator */

#include "config.h"

#include "device.h"

#include <ucs/memory/pages.h>


static const char *uct_ccbuf_device_heap_remedy(int error)
{
    switch (error) {
    case ENOENT:
        return UCT_CCBUF_HEAP_NODE
                " is missing; use a kernel with "
                "CONFIG_DMABUF_HEAPS_SYSTEM_CC_SHARED, and pass the node into "
                "the container";
    case EACCES:
    case EPERM:
        return "this user may not open " UCT_CCBUF_HEAP_NODE
               "; grant access with a udev rule";
    case EOPNOTSUPP:
        return "the provider has no shared memory support, or libibverbs was "
               "built without the dma-buf heap; use mlx5 and a complete "
               "rdma-core 65 or later";
    default:
        return NULL;
    }
}

ucs_status_t
uct_ccbuf_device_parent_domain(uct_ccbuf_device_t *device, struct ibv_td *td,
                               ucs_log_level_t level, struct ibv_pd **pd_p)
{
    struct ibv_parent_domain_init_attr attr = {.pd = device->pd, .td = td};
    const char *remedy;
    struct ibv_pd *pd;

    if (device->is_bounce) {
        attr.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC;
    } else if (device->has_allocator) {
        uct_ccbuf_allocator_offer(&device->allocator, &attr);
    }

    pd = ibv_alloc_parent_domain(device->context, &attr);
    if (pd != NULL) {
        *pd_p = pd;
        return UCS_OK;
    }

    remedy = device->is_bounce ? uct_ccbuf_device_heap_remedy(errno) : NULL;
    if (remedy == NULL) {
        return uct_ccbuf_device_log_error(device, level,
                                          "ibv_alloc_parent_domain()", errno);
    }

    ucs_log(level, "%s: ibv_alloc_parent_domain() gives no shared memory: %s",
            device->name, remedy);
    return UCS_ERR_NO_DEVICE;
}

ucs_status_t
uct_ccbuf_device_open_domain(uct_ccbuf_device_t *device, ucs_log_level_t level)
{
    struct ibv_parent_domain_init_attr attr = {.pd = device->pd};

    if (device->is_bounce) {
        return uct_ccbuf_device_parent_domain(device, NULL, level,
                                              &device->alloc_pd);
    }

    uct_ccbuf_allocator_init(&device->allocator);
    uct_ccbuf_allocator_offer(&device->allocator, &attr);
    device->alloc_pd = ibv_alloc_parent_domain(device->context, &attr);
    if (device->alloc_pd != NULL) {
        device->has_allocator     = 1;
        device->allocator.slab_pd = device->alloc_pd;
        return UCS_OK;
    }

    /* Most providers have no parent domains, or refuse this kind */
    device->alloc_pd = device->pd;
    return ((errno == EOPNOTSUPP) || (errno == EINVAL)) ?
                   UCS_OK :
                   uct_ccbuf_device_log_error(device, level,
                                              "ibv_alloc_parent_domain()",
                                              errno);
}

void uct_ccbuf_device_use_huge_pages(uct_ccbuf_device_t *device)
{
    if (device->has_allocator) {
        uct_ccbuf_allocator_use_huge_pages(&device->allocator);
        device->slabs.huge_page = UCS_PAGES_HUGE_SIZE;
    }
}

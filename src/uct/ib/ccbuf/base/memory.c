/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "md.h"
#include "bypass.h"

#include <ucm/api/ucm.h>

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>


static unsigned uct_ccbuf_mem_rights(uint64_t flags)
{
    return ((flags & UCT_MD_MEM_ACCESS_REMOTE_PUT) ? UCS_REGION_PUT : 0) |
           ((flags & UCT_MD_MEM_ACCESS_REMOTE_GET) ? UCS_REGION_GET : 0) |
           ((flags & UCT_MD_MEM_ACCESS_REMOTE_ATOMIC) ? UCS_REGION_ATOMIC : 0);
}

static ucs_log_level_t uct_ccbuf_mem_log_level(uint64_t flags)
{
    return (flags & UCT_MD_MEM_FLAG_HIDE_ERRORS) ? UCS_LOG_LEVEL_DIAG :
                                                   UCS_LOG_LEVEL_ERROR;
}

static uct_ccbuf_memh_t *
uct_ccbuf_memh_create(const uct_ccbuf_md_t *md, size_t length, uint64_t flags)
{
    uct_ccbuf_memh_t *memh = calloc(1, sizeof(*memh));

    if (memh == NULL) {
        ucs_error("%s: failed to allocate a memory handle", md->device->name);
        return NULL;
    }

    memh->key.region.length = length;
    memh->key.region.rights = uct_ccbuf_mem_rights(flags);
    return memh;
}

/* Shared memory gets a token too: the CPU runs the atomics that the NIC lacks
 */
static ucs_status_t uct_ccbuf_memh_publish(uct_ccbuf_md_t *md,
                                           uct_ccbuf_memh_t *memh,
                                           void *address)
{
    memh->key.region.address = (uintptr_t)address;
    memh->key.rkey           = memh->shmem.rkey;

    return (memh->key.region.rights == 0) ?
                   UCS_OK :
                   ucs_region_add(md->regions, &memh->key.region);
}

static void uct_ccbuf_memh_withdraw(uct_ccbuf_md_t *md, uct_ccbuf_memh_t *memh)
{
    if (memh->key.region.rights != 0) {
        ucs_region_remove(md->regions, &memh->key.region);
    }
}

static int uct_ccbuf_mem_may_share(const uct_ccbuf_md_t *md, const char *name)
{
    static int has_advised = 0;

    if (md->is_sealed) {
        return 0;
    }

    /* UCP's pools hold pointers beside their payload, all but this one */
    if ((strncmp(name, "ucp_", 4) == 0) &&
        (strcmp(name, "ucp_rndv_frags") != 0)) {
        return 0;
    }

    /* cma cannot read the heap, and UCP has no fallback when it fails */
    if (md->device->is_bounce && md->may_meet_cma) {
        if ((strcmp(name, "user memory") == 0) &&
            !__atomic_exchange_n(&has_advised, 1, __ATOMIC_RELAXED)) {
            ucs_diag("%s: allocating private memory, which costs a copy, since "
                     "UCX's cma transport cannot read shared memory; for zero "
                     "copy leave cma out of UCX_TLS, as in "
                     "rc_ccbuf,posix,sysv,self",
                     md->device->name);
        }

        return 0;
    }

    return 1;
}

static void uct_ccbuf_mem_release(uct_ccbuf_memh_t *memh)
{
    void *address = (void *)memh->key.region.address;

    if (memh->key.is_shared) {
        /* The range will be handed out again with no unmap, which UCP's cache
         * of registrations must hear of. It may call back, so we hold no lock.
         */
        ucm_vm_munmap(address, memh->key.region.length);
        uct_ccbuf_shmem_free(&memh->shmem);
    } else {
        munmap(address, memh->key.region.length);
    }

    free(memh);
}

ucs_status_t uct_ccbuf_mem_alloc(uct_md_h tl_md, size_t *length_p,
                                 void **address_p, ucs_memory_type_t mem_type,
                                 ucs_sys_device_t sys_dev, unsigned flags,
                                 const char *name, uct_mem_h *memh_p)
{
    ucs_log_level_t level = uct_ccbuf_mem_log_level(flags);
    uct_ccbuf_md_t *md    = uct_ccbuf_md(tl_md);
    size_t length         = *length_p;
    uct_ccbuf_memh_t *memh;
    ucs_status_t status;
    void *address;

    if ((mem_type != UCS_MEMORY_TYPE_HOST) || (flags & UCT_MD_MEM_FLAG_FIXED)) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (uct_ccbuf_md_is_inherited(md)) {
        return uct_ccbuf_md_refuse_child(md);
    }

    if (length == 0) {
        ucs_log(level, "%s: cannot allocate 0 bytes", md->device->name);
        return UCS_ERR_INVALID_PARAM;
    }

    memh = uct_ccbuf_memh_create(md, length, flags);
    if (memh == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    name                = (name != NULL) ? name : "an allocation";
    memh->key.is_shared = uct_ccbuf_mem_may_share(md, name);
    if (memh->key.is_shared) {
        status  = uct_ccbuf_shmem_alloc(md->device, length,
                                        memh->key.region.rights, level, name,
                                        &memh->shmem);
        address = memh->shmem.address;
    } else {
        address = mmap(NULL, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        status  = (address != MAP_FAILED) ?
                          UCS_OK :
                          uct_ccbuf_device_log_error(md->device, level, "mmap()",
                                                     errno);
    }

    if (status != UCS_OK) {
        free(memh);
        return status;
    }

    /* An ordinary device's slab may be reused heap, which UCP's cache can still
     * hold. UCP would then free the cached handle in place of this one. */
    if (memh->key.is_shared) {
        ucm_vm_munmap(address, length);
    }

    status = uct_ccbuf_memh_publish(md, memh, address);
    if (status != UCS_OK) {
        uct_ccbuf_mem_release(memh);
        return status;
    }

    *address_p = address;
    *memh_p    = memh;
    return UCS_OK;
}

ucs_status_t uct_ccbuf_mem_free(uct_md_h tl_md, uct_mem_h tl_memh)
{
    if (!uct_ccbuf_md_is_inherited(uct_ccbuf_md(tl_md))) {
        uct_ccbuf_memh_withdraw(uct_ccbuf_md(tl_md), tl_memh);
        uct_ccbuf_mem_release(tl_memh);
    }

    return UCS_OK;
}

static void uct_ccbuf_memh_deregister(uct_ccbuf_memh_t *memh)
{
    if (memh->key.is_shared) {
        uct_ccbuf_shmem_deregister(&memh->shmem);
    }

    free(memh);
}

ucs_status_t uct_ccbuf_mem_reg(uct_md_h tl_md, void *address, size_t length,
                               const uct_ccbuf_abi_reg_params_t *params,
                               uct_mem_h *memh_p)
{
    uint64_t flags        = (params->field_mask & UCT_CCBUF_ABI_REG_FLAGS) ?
                                    params->flags :
                                    0;
    ucs_log_level_t level = uct_ccbuf_mem_log_level(flags);
    uct_ccbuf_md_t *md    = uct_ccbuf_md(tl_md);
    uct_ccbuf_memh_t *memh;
    ucs_status_t status;

    if (uct_ccbuf_md_is_inherited(md)) {
        return uct_ccbuf_md_refuse_child(md);
    }

    if ((address == NULL) || (length == 0) ||
        (length > (UINTPTR_MAX - (uintptr_t)address))) {
        ucs_log(level,
                "%s: cannot register the invalid range of %zu bytes at %p",
                md->device->name, length, address);
        return UCS_ERR_INVALID_PARAM;
    }

    memh = uct_ccbuf_memh_create(md, length, flags);
    if (memh == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status              = md->is_sealed ?
                                  UCS_ERR_NO_ELEM :
                                  uct_ccbuf_shmem_register(md->device, address, length,
                                                           memh->key.region.rights, level,
                                                           &memh->shmem);
    memh->key.is_shared = status == UCS_OK;
    if ((status == UCS_OK) || (status == UCS_ERR_NO_ELEM)) {
        status = uct_ccbuf_memh_publish(md, memh, address);
    }

    if (status != UCS_OK) {
        uct_ccbuf_memh_deregister(memh);
        return status;
    }

    if (md->prefers_cma) {
        uct_ccbuf_bypass_mark(&memh->key, flags);
    }

    *memh_p = memh;
    return UCS_OK;
}

ucs_status_t
uct_ccbuf_mem_dereg(uct_md_h tl_md, const uct_ccbuf_abi_dereg_params_t *params)
{
    if (!(params->field_mask & UCT_CCBUF_ABI_DEREG_MEMH) ||
        (params->memh == NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    if (!uct_ccbuf_md_is_inherited(uct_ccbuf_md(tl_md))) {
        uct_ccbuf_memh_withdraw(uct_ccbuf_md(tl_md), params->memh);
        uct_ccbuf_memh_deregister(params->memh);
    }

    /* No key outlives its handle, so to invalidate is only to say so */
    if ((params->field_mask & UCT_CCBUF_ABI_DEREG_FLAGS) &&
        (params->flags & UCT_CCBUF_ABI_DEREG_INVALIDATE) &&
        (params->field_mask & UCT_CCBUF_ABI_DEREG_COMP) &&
        (--params->comp->count == 0)) {
        params->comp->func(params->comp);
    }


    return UCS_OK;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "mem.h"
#include "mem_device.h"
#include "prefer_cma.h"

#include <ucm/api/ucm.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>


/* Registrations inside shared allocations, of all domains */
static pthread_mutex_t uct_ccbuf_mem_borrowers_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(uct_ccbuf_mem_borrowers);


/* A caller that names no access at all has withheld nothing */
static unsigned uct_ccbuf_mem_rights(uint64_t flags)
{
    if (!(flags & UCT_MD_MEM_ACCESS_ALL)) {
        flags = UCT_MD_MEM_ACCESS_RMA;
    }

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

    memh->flags             = flags;
    memh->key.region.length = length;
    memh->key.region.rights = uct_ccbuf_mem_rights(flags);
    return memh;
}

static int uct_ccbuf_memh_is_shared(const uct_ccbuf_memh_t *memh)
{
    return memh->key.mem_class == UCT_CCBUF_MEM_SHARED;
}

static void uct_ccbuf_memh_set_shared(uct_ccbuf_memh_t *memh)
{
    const uct_ccbuf_shmem_t *shmem = &memh->shmem;

    uct_ccbuf_memh_set_keys(memh, UCT_CCBUF_MEM_SHARED, shmem->lkey,
                            shmem->rkey,
                            shmem->nic_address - (uintptr_t)shmem->address);
}

/* A caller that asks not to block does not want its pages faulted in */
static void uct_ccbuf_memh_try_pin(const uct_ccbuf_md_t *md,
                                   uct_ccbuf_memh_t *memh, void *address)
{
    uct_ccbuf_pinned_t *pinned = &memh->pinned;

    if ((md->max_pinned > 0) && !(memh->flags & UCT_MD_MEM_FLAG_NONBLOCK) &&
        uct_ccbuf_pinned_register(md->device, address, memh->key.region.length,
                                  memh->key.region.rights, md->max_pinned,
                                  pinned)) {
        uct_ccbuf_memh_set_keys(memh, UCT_CCBUF_MEM_PINNED, pinned->mr->lkey,
                                pinned->mr->rkey,
                                pinned->nic_address - (uintptr_t)address);
    }
}

static int uct_ccbuf_memh_is_on_gpu(const uct_ccbuf_memh_t *memh)
{
    return memh->key.mem_class == UCT_CCBUF_MEM_GPU;
}

static ucs_region_table_t *
uct_ccbuf_memh_table(const uct_ccbuf_md_t *md, const uct_ccbuf_memh_t *memh)
{
    return uct_ccbuf_memh_is_on_gpu(memh) ? uct_ccbuf_gpu_regions(md->gpu) :
                                            md->regions;
}

/* What the NIC reaches gets a token too: the CPU runs the atomics that the NIC
 * does not, and serves the links that have no RDMA */
static ucs_status_t uct_ccbuf_memh_publish(uct_ccbuf_md_t *md,
                                           uct_ccbuf_memh_t *memh,
                                           void *address)
{
    memh->key.region.address = (uintptr_t)address;
    if (memh->key.region.rights == 0) {
        return UCS_OK;
    }

    return ucs_region_add(uct_ccbuf_memh_table(md, memh), &memh->key.region);
}

static void
uct_ccbuf_memh_deregister(const uct_ccbuf_md_t *md, uct_ccbuf_memh_t *memh)
{
    if (memh->key.mem_class == UCT_CCBUF_MEM_PINNED) {
        uct_ccbuf_pinned_deregister(md->device, &memh->pinned);
    } else if (uct_ccbuf_memh_is_shared(memh)) {
        pthread_mutex_lock(&uct_ccbuf_mem_borrowers_lock);
        ucs_list_del(&memh->in_borrowers);
        pthread_mutex_unlock(&uct_ccbuf_mem_borrowers_lock);
        uct_ccbuf_shmem_deregister(&memh->shmem);
    }

    free(memh);
}

static void uct_ccbuf_memh_withdraw(uct_ccbuf_md_t *md, uct_ccbuf_memh_t *memh)
{
    if (memh->for_ucp != NULL) {
        ucs_region_remove(uct_ccbuf_memh_table(md, memh->for_ucp),
                          &memh->for_ucp->key.region);
        uct_ccbuf_memh_deregister(md, memh->for_ucp);
    }

    if ((memh->key.region.rights != 0) &&
        uct_ccbuf_rkey_cpu_reaches(&memh->key)) {
        ucs_region_remove(uct_ccbuf_memh_table(md, memh), &memh->key.region);
    }
}

/* UCP's cache may keep a registration after its memory is freed. Its key must
 * not reach the next owner. */
static void uct_ccbuf_mem_revoke_borrowers(const ucs_region_t *freed)
{
    uct_ccbuf_memh_t *memh;

    pthread_mutex_lock(&uct_ccbuf_mem_borrowers_lock);
    ucs_list_for_each(memh, &uct_ccbuf_mem_borrowers, in_borrowers) {
        if (ucs_range_contains(freed->address, ucs_slab_round_up(freed->length),
                               (uintptr_t)memh->shmem.address,
                               memh->shmem.length)) {
            uct_ccbuf_shmem_revoke(&memh->shmem);
        }
    }

    pthread_mutex_unlock(&uct_ccbuf_mem_borrowers_lock);
}

/*
 * Most of UCP's pools hold pointers beside their payload, which the host must
 * not be able to write. An allocation's name is all that tells them apart, so
 * where UCP is the caller only the names that are known to be safe are shared.
 */
static int uct_ccbuf_mem_is_payload(const uct_ccbuf_md_t *md, const char *name)
{
    return (strcmp(name, "user memory") == 0) ||
           (strcmp(name, "ucp_rndv_frags") == 0) ||
           (!__atomic_load_n(&md->serves_ucp, __ATOMIC_RELAXED) &&
            (strncmp(name, "ucp_", 4) != 0));
}

static int uct_ccbuf_mem_may_share(const uct_ccbuf_md_t *md, const char *name)
{
    static int has_advised = 0;

    if (md->is_sealed || !uct_ccbuf_mem_is_payload(md, name)) {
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

static void
uct_ccbuf_mem_release(const uct_ccbuf_md_t *md, uct_ccbuf_memh_t *memh)
{
    void *address = (void *)memh->key.region.address;

    if (uct_ccbuf_memh_is_shared(memh)) {
        /* The range will be handed out again with no unmap, which UCP's cache
         * of registrations must hear of. It may call back, so we hold no lock.
         */
        ucm_vm_munmap(address, memh->key.region.length);
        uct_ccbuf_mem_revoke_borrowers(&memh->key.region);
        uct_ccbuf_shmem_free(&memh->shmem);
    } else if (memh->key.mem_class == UCT_CCBUF_MEM_DEVICE) {
        uct_ccbuf_dm_free(md->device, &memh->dm);
    } else {
        munmap(address, memh->key.region.length);
    }
}

static ucs_status_t
uct_ccbuf_mem_host_alloc(uct_ccbuf_md_t *md, ucs_log_level_t level,
                         const char *name, uct_ccbuf_memh_t *memh)
{
    size_t length = memh->key.region.length;
    ucs_status_t status;
    void *address;

    name = (name != NULL) ? name : "an allocation";
    if (uct_ccbuf_mem_may_share(md, name)) {
        status  = uct_ccbuf_shmem_alloc(md->device, length,
                                        memh->key.region.rights |
                                                UCT_CCBUF_MR_ORDERED,
                                        level, name, &memh->shmem);
        address = memh->shmem.address;
        uct_ccbuf_memh_set_shared(memh);
    } else {
        address = mmap(NULL, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        status  = (address != MAP_FAILED) ?
                          UCS_OK :
                          uct_ccbuf_device_log_error(md->device, level, "mmap()",
                                                     errno);
    }

    if (status != UCS_OK) {
        return status;
    }

    /* An ordinary device's slab may be reused heap, which UCP's cache can still
     * hold. UCP would then free the cached handle in place of this one. */
    if (uct_ccbuf_memh_is_shared(memh)) {
        ucm_vm_munmap(address, length);
    }

    ucs_guard_install();
    status = uct_ccbuf_memh_publish(md, memh, address);
    if (status != UCS_OK) {
        uct_ccbuf_mem_release(md, memh);
    }

    return status;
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

    if (((mem_type != UCS_MEMORY_TYPE_HOST) &&
         (mem_type != UCS_MEMORY_TYPE_RDMA)) ||
        (flags & UCT_MD_MEM_FLAG_FIXED)) {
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

    status = (mem_type == UCS_MEMORY_TYPE_HOST) ?
                     uct_ccbuf_mem_host_alloc(md, level, name, memh) :
                     uct_ccbuf_mem_device_alloc(md, level, memh);
    if (status != UCS_OK) {
        free(memh);
        return status;
    }

    *length_p  = memh->key.region.length;
    *address_p = (void *)memh->key.region.address;
    *memh_p    = memh;
    return UCS_OK;
}

ucs_status_t uct_ccbuf_mem_free(uct_md_h tl_md, uct_mem_h tl_memh)
{
    if (!uct_ccbuf_md_is_inherited(uct_ccbuf_md(tl_md))) {
        uct_ccbuf_memh_withdraw(uct_ccbuf_md(tl_md), tl_memh);
        uct_ccbuf_mem_release(uct_ccbuf_md(tl_md), tl_memh);
        free(tl_memh);
    }

    return UCS_OK;
}

/* UCS_ERR_NO_ELEM if it is no GPU memory */
static ucs_status_t uct_ccbuf_memh_try_gpu(const uct_ccbuf_md_t *md,
                                           uct_ccbuf_memh_t *memh,
                                           const void *address)
{
    ucs_status_t status = uct_ccbuf_gpu_detect(md->gpu, address,
                                               memh->key.region.length);

    if (status == UCS_OK) {
        memh->key.mem_class = UCT_CCBUF_MEM_GPU;
        memh->key.region.rights &= ~UCS_REGION_ATOMIC;
    }

    return status;
}

/* It may be GPU memory all the same. UCP names the type of any that it knows
 * for such, and would copy the rest with the CPU. */
static ucs_status_t uct_ccbuf_memh_take_unreadable(const uct_ccbuf_md_t *md,
                                                   uct_ccbuf_memh_t *memh,
                                                   void *address)
{
    ucs_status_t status = uct_ccbuf_memh_try_gpu(md, memh, address);

    if (status == UCS_ERR_NO_ELEM) {
        ucs_log(uct_ccbuf_mem_log_level(memh->flags),
                "%s: cannot register %zu bytes at %p: the range is not all "
                "mapped, or cannot be read",
                md->device->name, memh->key.region.length, address);
        return UCS_ERR_INVALID_ADDR;
    }

    if ((status == UCS_OK) &&
        __atomic_load_n(&md->serves_ucp, __ATOMIC_RELAXED)) {
        ucs_error("%s: cannot register %zu bytes at %p: UCP takes this GPU "
                  "memory for host memory; add cuda_copy to UCX_TLS",
                  md->device->name, memh->key.region.length, address);
        return UCS_ERR_INVALID_ADDR;
    }

    return status;
}

/* is_on_gpu: the caller says so */
static ucs_status_t uct_ccbuf_memh_register(uct_ccbuf_md_t *md, void *address,
                                            size_t length, uint64_t flags,
                                            int is_on_gpu,
                                            uct_ccbuf_memh_t **memh_p)
{
    uct_ccbuf_memh_t *memh = uct_ccbuf_memh_create(md, length, flags);
    ucs_status_t status    = UCS_ERR_NO_ELEM;

    if (memh == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    if (is_on_gpu) {
        status = uct_ccbuf_memh_try_gpu(md, memh, address);
    }

    if ((status == UCS_ERR_NO_ELEM) && !md->is_sealed) {
        status = uct_ccbuf_shmem_register(md->device, address, length,
                                          memh->key.region.rights |
                                                  UCT_CCBUF_MR_ORDERED,
                                          uct_ccbuf_mem_log_level(flags),
                                          &memh->shmem);
    }

    if ((status == UCS_OK) && !uct_ccbuf_memh_is_on_gpu(memh)) {
        uct_ccbuf_memh_set_shared(memh);
        pthread_mutex_lock(&uct_ccbuf_mem_borrowers_lock);
        ucs_list_add_tail(&uct_ccbuf_mem_borrowers, &memh->in_borrowers);
        pthread_mutex_unlock(&uct_ccbuf_mem_borrowers_lock);
    } else if ((status == UCS_ERR_NO_ELEM) &&
               ucs_guard_probe(address, length)) {
        uct_ccbuf_memh_try_pin(md, memh, address);
        status = UCS_OK;
    } else if (status == UCS_ERR_NO_ELEM) {
        status = uct_ccbuf_memh_take_unreadable(md, memh, address);
    }

    if (status == UCS_OK) {
        status = uct_ccbuf_memh_publish(md, memh, address);
    }

    if (status != UCS_OK) {
        uct_ccbuf_memh_deregister(md, memh);
        return status;
    }

    if (md->prefers_cma && !uct_ccbuf_memh_is_on_gpu(memh)) {
        uct_ccbuf_prefer_cma_mark(&memh->key, flags);
    }

    *memh_p = memh;
    return UCS_OK;
}

/*
 * Memory that can be read but not written is accepted, and only a put into it
 * fails: UCP asks for the same rights whatever its caller says of protection.
 */
ucs_status_t uct_ccbuf_mem_reg(uct_md_h tl_md, void *address, size_t length,
                               const uct_ccbuf_abi_reg_params_t *params,
                               uct_mem_h *memh_p)
{
    uint64_t flags        = (params->field_mask & UCT_CCBUF_ABI_REG_FLAGS) ?
                                    params->flags :
                                    0;
    ucs_log_level_t level = uct_ccbuf_mem_log_level(flags);
    uct_ccbuf_md_t *md    = uct_ccbuf_md(tl_md);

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

    ucs_guard_install();
    return uct_ccbuf_memh_register(
            md, address, length, flags,
            (params->field_mask & UCT_CCBUF_ABI_REG_MEM_TYPE) &&
                    (UCS_BIT(params->mem_type) & UCT_CCBUF_GPU_TYPES),
            (uct_ccbuf_memh_t **)memh_p);
}

ucs_status_t
uct_ccbuf_mem_dereg(uct_md_h tl_md, const uct_ccbuf_abi_dereg_params_t *params)
{
    int invalidates = (params->field_mask & UCT_CCBUF_ABI_DEREG_FLAGS) &&
                      (params->flags & UCT_CCBUF_ABI_DEREG_INVALIDATE);

    if (!(params->field_mask & UCT_CCBUF_ABI_DEREG_MEMH) ||
        (params->memh == NULL) ||
        (invalidates && (!(params->field_mask & UCT_CCBUF_ABI_DEREG_COMP) ||
                         (params->comp == NULL)))) {
        return UCS_ERR_INVALID_PARAM;
    }

    if (!uct_ccbuf_md_is_inherited(uct_ccbuf_md(tl_md))) {
        uct_ccbuf_memh_withdraw(uct_ccbuf_md(tl_md), params->memh);
        uct_ccbuf_memh_deregister(uct_ccbuf_md(tl_md), params->memh);
    }

    /* Neither a token nor a NIC address is ever used again, so the key has
     * ended with its handle */
    if (invalidates && (--params->comp->count == 0)) {
        params->comp->func(params->comp);
    }

    return UCS_OK;
}

/*
 * UCP's access flags say nothing of puts and gets. Without UCP_FEATURE_RMA,
 * ucp_mem_map() asks for neither and takes whatever handle the cache has, such
 * as one for a local read; a rendezvous then sends that handle's key. So a key
 * that UCP packs allows both, through a second registration. Device memory is
 * in no rendezvous.
 */
static ucs_status_t
uct_ccbuf_memh_for_ucp(uct_ccbuf_md_t *md, uct_ccbuf_memh_t **memh_p)
{
    const unsigned needed  = UCS_REGION_PUT | UCS_REGION_GET;
    uct_ccbuf_memh_t *memh = *memh_p;
    uct_ccbuf_memh_t *wider, *known;
    ucs_status_t status;

    if (((memh->key.region.rights & needed) == needed) ||
        !uct_ccbuf_rkey_cpu_reaches(&memh->key)) {
        return UCS_OK;
    }

    known = __atomic_load_n(&memh->for_ucp, __ATOMIC_ACQUIRE);
    if (known != NULL) {
        *memh_p = known;
        return UCS_OK;
    }

    if (uct_ccbuf_md_is_inherited(md)) {
        return uct_ccbuf_md_refuse_child(md);
    }

    status = uct_ccbuf_memh_register(md, (void *)memh->key.region.address,
                                     memh->key.region.length,
                                     memh->flags | UCT_MD_MEM_ACCESS_RMA,
                                     uct_ccbuf_memh_is_on_gpu(memh), &wider);
    if (status != UCS_OK) {
        return status;
    }

    if (!__atomic_compare_exchange_n(&memh->for_ucp, &known, wider, 0,
                                     __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
        uct_ccbuf_memh_withdraw(md, wider);
        uct_ccbuf_memh_deregister(md, wider);
        wider = known;
    }

    *memh_p = wider;
    return UCS_OK;
}

/* Only UCP passes flags: the call that takes them is in no installed header */
ucs_status_t uct_ccbuf_mem_pack_key(uct_md_h tl_md, uct_mem_h tl_memh,
                                    void *address, size_t length,
                                    const uct_ccbuf_abi_params_t *params,
                                    void *buffer)
{
    uct_ccbuf_memh_t *memh = tl_memh;
    ucs_status_t status    = UCS_OK;

    if (params->field_mask & UCT_CCBUF_ABI_PACK_FLAGS) {
        status = uct_ccbuf_memh_for_ucp(uct_ccbuf_md(tl_md), &memh);
    }

    if (status == UCS_OK) {
        uct_ccbuf_rkey_pack(&memh->key, buffer);
    }

    return status;
}

ucs_status_t uct_ccbuf_mem_advise(uct_md_h tl_md, uct_mem_h tl_memh,
                                  void *address, size_t length, unsigned advice)
{
    const ucs_region_t *region = &((uct_ccbuf_memh_t *)tl_memh)->key.region;
    size_t offset              = (uintptr_t)address % getpagesize();

    if (!ucs_range_contains(region->address, region->length, (uintptr_t)address,
                            length)) {
        ucs_error("%s: advice on %zu bytes at %p is outside its memory handle",
                  uct_ccbuf_md(tl_md)->device->name, length, address);
        return UCS_ERR_INVALID_PARAM;
    }

    /* It is only advice, so the kernel is free to refuse it */
    if (advice == UCT_MADV_WILLNEED) {
        madvise((char *)address - offset, offset + length, MADV_WILLNEED);
    }

    return UCS_OK;
}

void uct_ccbuf_mem_disown(void)
{
    pthread_mutex_init(&uct_ccbuf_mem_borrowers_lock, NULL);
    ucs_list_head_init(&uct_ccbuf_mem_borrowers);
    uct_ccbuf_shmem_disown();
    uct_ccbuf_pinned_disown();
    ucs_guard_disown();
}

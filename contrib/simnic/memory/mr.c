/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Protection domains, keys, and the memory of queues. This is where a device in
 * a confidential guest refuses private memory.
 */

#include "efa/efa.h"
#include "mlx5/dm.h"

#include <sys/syscall.h>
#include <unistd.h>

/* A key is an index and a tag. As in the kernel's pool, a freed one is the next
 * to be handed out, with the same tag. The offset keeps it clear of the key
 * that ends a scatter list. */
#define SIMNIC_KEY_TAG_BITS 8
#define SIMNIC_KEY_OFFSET   0x100

/* The driver uploads a key's pages, 8 bytes each, through one bounce buffer of
 * at most 256 KiB */
#define SIMNIC_KEY_MAX_PAGES 32768

/* Linux 5.14 */
#define SIMNIC_MADV_POPULATE_READ  22
#define SIMNIC_MADV_POPULATE_WRITE 23

#define SIMNIC_NO_FD       INT64_MIN
#define SIMNIC_RECORD_SIZE (2 * sizeof(uint32_t))

typedef struct {
    uint64_t pd;
    int64_t fd;
    uint64_t start; /* the address, or the offset in the dma-buf */
    uint64_t length;
    uint64_t iova;
    uint32_t access;
} simnic_mr_params_t;


int simnic_alloc_pd(simnic_cmd_t *cmd)
{
    const simnic_pd_t *pd = simnic_object_new(SIMNIC_KIND_pd, cmd->context);

    if (pd == NULL) {
        return ENOMEM;
    }

    simnic_cmd_out_u32(cmd, UVERBS_ATTR_CORE_OUT, pd->object.slot);
    simnic_cmd_out_u32(cmd, UVERBS_ATTR_UHW_OUT, pd->object.slot);
    return 0;
}

int simnic_destroy_pd(simnic_cmd_t *cmd)
{
    return simnic_cmd_destroy(SIMNIC_KIND_pd,
                              simnic_cmd_object(cmd, SIMNIC_KIND_pd,
                                                UVERBS_ATTR_DESTROY_PD_HANDLE));
}

static uint32_t simnic_mr_key(const simnic_mr_t *mr)
{
    return ((mr->key_index + SIMNIC_KEY_OFFSET) << SIMNIC_KEY_TAG_BITS) |
           mr->key_tag;
}

static void simnic_mr_take_key(simnic_mr_t *mr)
{
    __auto_type keys = &simnic.fabric->keys;

    mr->key_index = (keys->num_free > 0) ? keys->free[--keys->num_free] :
                                           ++keys->num_made;
    mr->key_tag   = (uint8_t)mr->key_index;
    keys->mr[mr->key_index] = mr->object.slot;
}

/* The region that holds the key now, or NULL */
static const simnic_mr_t *simnic_mr_by_key(uint32_t key)
{
    uint32_t index = (key >> SIMNIC_KEY_TAG_BITS) - SIMNIC_KEY_OFFSET;
    const simnic_mr_t *mr;

    if (index > simnic.fabric->keys.num_made) {
        return NULL;
    }

    mr = simnic_object_get(SIMNIC_KIND_mr, simnic.fabric->keys.mr[index]);
    return ((mr != NULL) && (simnic_mr_key(mr) == key)) ? mr : NULL;
}

bool simnic_mr_resolve(uint32_t pd, uint32_t key, uint64_t iova,
                       uint64_t length, uint32_t access, simnic_sg_t *sg)
{
    const simnic_mr_t *mr = simnic_mr_by_key(key);
    simnic_mem_t mem;

    if ((mr == NULL) || (mr->pd != pd) || ((mr->access & access) != access) ||
        (iova < mr->iova) || (length > mr->length) ||
        (iova - mr->iova > mr->length - length)) {
        return false;
    }

    mem = mr->mem;
    if ((mem.dm != 0) && !simnic_dm_locate(&mem)) {
        return false;
    }

    simnic_sg_add(sg, simnic_mem_at(mem, iova - mr->iova), length);
    return true;
}

/* Faults the pages in as pinning would, and fails where it would. */
static int simnic_mr_populate(const simnic_mr_params_t *params)
{
    uint64_t first = params->start & ~(simnic.page_size - 1);
    long advice    = (params->access & IBV_ACCESS_LOCAL_WRITE) ?
                             SIMNIC_MADV_POPULATE_WRITE :
                             SIMNIC_MADV_POPULATE_READ;
    bool supported = syscall(SYS_madvise, first, 0ul, advice) == 0;

    return (supported &&
            (syscall(SYS_madvise, first, params->start + params->length - first,
                     advice) != 0)) ?
                   EFAULT :
                   0;
}

static int simnic_mr_get_memory(const simnic_pd_t *pd,
                                simnic_mr_params_t *params, simnic_mem_t *mem)
{
    bool coco = simnic_device_of(&pd->object)->coco;
    int ret;

    if (params->fd != SIMNIC_NO_FD) {
        return simnic_heap_get((int)params->fd, params->start, params->length,
                               mem);
    }

    *mem = (simnic_mem_t){.address = params->start, .process = simnic.self};

    /* An implicit key pins nothing, so it fails only at its first access */
    if (coco && (params->access & IBV_ACCESS_ON_DEMAND) &&
        (params->length == UINT64_MAX)) {
        params->length = 0;
        return 0;
    }

    if (coco || (params->access & IBV_ACCESS_ON_DEMAND)) {
        return EOPNOTSUPP;
    }

    if ((params->length == 0) ||
        (params->start + params->length < params->start)) {
        return EINVAL;
    }

    ret = simnic_pin(params->start, params->length, &mem->pinned);
    ret = (ret != 0) ? ret : simnic_mr_populate(params);
    if (ret != 0) {
        simnic_mem_put(mem);
    }

    return ret;
}

/* The ordinary driver reaches a dma-buf through its on-demand paging */
static bool simnic_mr_is_unsupported(const simnic_device_t *device,
                                     const simnic_mr_params_t *params)
{
    bool on_demand = params->access & IBV_ACCESS_ON_DEMAND;

    return device->hardened ?
                   (on_demand ||
                    !(params->access & IBV_ACCESS_RELAXED_ORDERING)) :
                   (simnic.no_odp &&
                    (on_demand || (params->fd != SIMNIC_NO_FD)));
}

/* The heap makes a buffer of 1 MiB pieces, and its rest of 64 KiB and then of
 * single pages. A key's pages are no larger than its smallest piece, and must
 * start at the same places in the iova as in the buffer. */
static bool simnic_mr_has_too_many_pages(const simnic_pd_t *pd,
                                         const simnic_mr_params_t *params,
                                         const simnic_mem_t *mem)
{
    uint64_t last = params->start + params->length - 1;
    uint64_t size, page;

    if (!simnic_device_of(&pd->object)->coco || (mem->buffer == 0)) {
        return false;
    }

    size = SIMNIC_AT(buffer, mem->buffer)->size;
    page = (last < (size & ~0xfffffull)) ? 0x100000 :
           (last < (size & ~0xffffull))  ? 0x10000 :
                                           simnic.page_size;
    page = 1ull << __builtin_ctzll(page | (params->start ^ params->iova));
    return (last / page) - (params->start / page) >= SIMNIC_KEY_MAX_PAGES;
}

/* What a peer may write, the owner must be able to */
static bool simnic_mr_access_is_valid(uint32_t access)
{
    return !(access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) ||
           (access & IBV_ACCESS_LOCAL_WRITE);
}

static void simnic_mr_init(simnic_mr_t *mr, simnic_pd_t *pd,
                           const simnic_mr_params_t *params, simnic_mem_t mem)
{
    simnic_mr_take_key(mr);
    mr->mem    = mem;
    mr->iova   = params->iova;
    mr->length = params->length;
    mr->access = params->access;
    mr->pd     = pd->object.slot;
    ++pd->object.users;
}

static int simnic_mr_create(simnic_cmd_t *cmd, simnic_mr_params_t *params,
                            const simnic_mr_t **mr_p)
{
    simnic_pd_t *pd = simnic_cmd_lookup(cmd, SIMNIC_KIND_pd, params->pd);
    const simnic_device_t *device = simnic_cmd_device(cmd);
    simnic_mem_t mem;
    simnic_mr_t *mr;
    int ret;

    if ((pd == NULL) ||
        ((params->start ^ params->iova) & (simnic.page_size - 1)) ||
        !simnic_mr_access_is_valid(params->access)) {
        return EINVAL;
    }

    if (device->is_efa ?
                !simnic_efa_allows_access(&pd->object, params->access) :
                simnic_mr_is_unsupported(device, params)) {
        return EOPNOTSUPP;
    }

    ret = simnic_mr_get_memory(pd, params, &mem);
    if (ret != 0) {
        return ret;
    }

    if ((params->fd != SIMNIC_NO_FD) && (params->length == 0)) {
        simnic_mem_put(&mem);
        return EINVAL;
    }

    mr = simnic_mr_has_too_many_pages(pd, params, &mem) ?
                 NULL :
                 simnic_object_new(SIMNIC_KIND_mr, cmd->context);
    if (mr == NULL) {
        simnic_mem_put(&mem);
        return ENOMEM;
    }

    simnic_mr_init(mr, pd, params, mem);
    if (simnic_mem_is_huge(&mem)) {
        SIMNIC_COUNT(&mr->object, huge_keys, 1);
    }

    if (device->is_efa) {
        mr->mem.exposed = (simnic_holder_t){SIMNIC_KIND_mr, mr->object.slot};
        if (simnic_mr_key(mr) > SIMNIC_EFA_LKEY_MASK) {
            simnic_object_destroy(SIMNIC_KIND_mr, &mr->object);
            return ENOMEM;
        }
    }

    SIMNIC_COUNT(&mr->object, registered_bytes,
                 (mem.pinned > 0) ? mr->length : 0);
    *mr_p = mr;
    return 0;
}

int simnic_reg_mr(simnic_cmd_t *cmd)
{
    struct ib_uverbs_reg_mr_resp resp;
    struct ib_uverbs_reg_mr req;
    simnic_mr_params_t params;
    const simnic_mr_t *mr;
    int ret;

    simnic_cmd_in(cmd, UVERBS_ATTR_CORE_IN, &req, sizeof(req));
    params = (simnic_mr_params_t){req.pd_handle, SIMNIC_NO_FD,
                                  req.start,     req.length,
                                  req.hca_va,    req.access_flags};
    ret    = simnic_mr_create(cmd, &params, &mr);
    if (ret != 0) {
        return ret;
    }

    resp.mr_handle = mr->object.slot;
    resp.lkey      = simnic_mr_key(mr);
    resp.rkey      = resp.lkey;
    simnic_cmd_out(cmd, UVERBS_ATTR_CORE_OUT, &resp, sizeof(resp));
    return 0;
}

/* In both methods the attribute of the remote key follows the local one's. */
static int simnic_mr_create_by_ioctl(simnic_cmd_t *cmd,
                                     simnic_mr_params_t *params,
                                     uint16_t handle_id, uint16_t lkey_id)
{
    const simnic_mr_t *mr;
    int ret;

    ret = simnic_mr_create(cmd, params, &mr);
    if (ret != 0) {
        return ret;
    }

    simnic_cmd_set_value(cmd, handle_id, mr->object.slot);
    simnic_cmd_out_u32(cmd, lkey_id, simnic_mr_key(mr));
    simnic_cmd_out_u32(cmd, lkey_id + 1, simnic_mr_key(mr));
    return 0;
}

int simnic_reg_mr_ex(simnic_cmd_t *cmd)
{
    simnic_mr_params_t params = {
            .pd     = simnic_cmd_value(cmd, SIMNIC_ATTR_REG_MR_PD_HANDLE),
            .fd     = SIMNIC_NO_FD,
            .start  = simnic_cmd_value(cmd, SIMNIC_ATTR_REG_MR_ADDR),
            .length = simnic_cmd_value(cmd, SIMNIC_ATTR_REG_MR_LENGTH),
            .iova   = simnic_cmd_value(cmd, SIMNIC_ATTR_REG_MR_IOVA),
            .access = simnic_cmd_value(cmd, SIMNIC_ATTR_REG_MR_ACCESS_FLAGS)};

    if (simnic_cmd_has(cmd, SIMNIC_ATTR_REG_MR_FD)) {
        params.fd    = (int)simnic_cmd_value(cmd, SIMNIC_ATTR_REG_MR_FD);
        params.start = simnic_cmd_value(cmd, SIMNIC_ATTR_REG_MR_FD_OFFSET);
    }

    return simnic_mr_create_by_ioctl(cmd, &params, SIMNIC_ATTR_REG_MR_HANDLE,
                                     SIMNIC_ATTR_REG_MR_RESP_LKEY);
}

int simnic_reg_dmabuf_mr(simnic_cmd_t *cmd)
{
    simnic_mr_params_t params = {
            .pd    = simnic_cmd_value(cmd, UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE),
            .fd    = (int)simnic_cmd_value(cmd, UVERBS_ATTR_REG_DMABUF_MR_FD),
            .start = simnic_cmd_value(cmd, UVERBS_ATTR_REG_DMABUF_MR_OFFSET),
            .length = simnic_cmd_value(cmd, UVERBS_ATTR_REG_DMABUF_MR_LENGTH),
            .iova   = simnic_cmd_value(cmd, UVERBS_ATTR_REG_DMABUF_MR_IOVA),
            .access = simnic_cmd_value(cmd,
                                       UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS)};

    return simnic_mr_create_by_ioctl(cmd, &params,
                                     UVERBS_ATTR_REG_DMABUF_MR_HANDLE,
                                     UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY);
}

/* Such a key is not from the pool, and so gets the next tag. */
int simnic_reg_dm_mr(simnic_cmd_t *cmd)
{
    simnic_pd_t *pd                 = simnic_cmd_object(cmd, SIMNIC_KIND_pd,
                                                        UVERBS_ATTR_REG_DM_MR_PD_HANDLE);
    simnic_dm_t *dm                 = simnic_cmd_object(cmd, SIMNIC_KIND_dm,
                                                        UVERBS_ATTR_REG_DM_MR_DM_HANDLE);
    const simnic_mr_params_t params = {
            .start  = simnic_cmd_value(cmd, UVERBS_ATTR_REG_DM_MR_OFFSET),
            .length = simnic_cmd_value(cmd, UVERBS_ATTR_REG_DM_MR_LENGTH),
            .access = simnic_cmd_value(cmd,
                                       UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS)};
    simnic_mr_t *mr;

    if ((pd == NULL) || (dm == NULL) ||
        !(params.access & IBV_ACCESS_ZERO_BASED) ||
        !simnic_mr_access_is_valid(params.access) ||
        (params.start > dm->length) ||
        (params.length > dm->length - params.start)) {
        return EINVAL;
    }

    mr = simnic_object_new(SIMNIC_KIND_mr, cmd->context);
    if (mr == NULL) {
        return ENOMEM;
    }

    simnic_mr_init(mr, pd, &params,
                   (simnic_mem_t){.address = params.start,
                                  .process = simnic.self,
                                  .dm      = dm->object.slot});
    mr->key_tag = ++simnic.fabric->keys.last_tag;
    ++dm->object.users;
    simnic_cmd_set_value(cmd, UVERBS_ATTR_REG_DM_MR_HANDLE, mr->object.slot);
    simnic_cmd_out_u32(cmd, UVERBS_ATTR_REG_DM_MR_RESP_LKEY, simnic_mr_key(mr));
    simnic_cmd_out_u32(cmd, UVERBS_ATTR_REG_DM_MR_RESP_RKEY, simnic_mr_key(mr));
    return 0;
}

int simnic_destroy_mr(simnic_cmd_t *cmd)
{
    return simnic_cmd_destroy(SIMNIC_KIND_mr,
                              simnic_cmd_object(cmd, SIMNIC_KIND_mr,
                                                UVERBS_ATTR_DESTROY_MR_HANDLE));
}

void simnic_mr_release(simnic_mr_t *mr)
{
    __auto_type keys = &simnic.fabric->keys;

    keys->free[keys->num_free++] = mr->key_index;
    if (mr->mem.dm != 0) {
        --SIMNIC_AT(dm, mr->mem.dm)->object.users;
    }

    simnic_mem_put(&mr->mem);
    --SIMNIC_AT(pd, mr->pd)->object.users;
}

uint64_t simnic_relaxed_keys(void)
{
    const simnic_mr_t *mr;
    uint64_t count = 0;
    uint32_t slot;
    sigset_t mask;

    if (!simnic_enter(&mask)) {
        return 0;
    }

    for (slot = 1; slot <= simnic.fabric->tables[SIMNIC_KIND_mr].last_used;
         ++slot) {
        mr = simnic_object_get(SIMNIC_KIND_mr, slot);
        count += (mr != NULL) && (mr->object.process == simnic.self) &&
                 (mr->access & IBV_ACCESS_RELAXED_ORDERING);
    }

    simnic_leave(&mask);
    return count;
}

static int simnic_ring_get_part(const simnic_cmd_t *cmd, uint16_t id,
                                uint64_t address, uint64_t size,
                                simnic_mem_t *mem)
{
    simnic_buffer_desc_t desc;

    if (simnic_cmd_has(cmd, id)) {
        simnic_cmd_in(cmd, id, &desc, sizeof(desc));
        return (desc.length < size) ?
                       EINVAL :
                       simnic_heap_get(desc.fd, desc.offset, desc.length, mem);
    }

    if (simnic.fabric->devices[cmd->context->device].coco) {
        return EOPNOTSUPP;
    }

    /* Doorbell records share a page, which is not charged here */
    *mem = simnic_mem_local(simnic_pointer(address));
    return (size > SIMNIC_RECORD_SIZE) ?
                   simnic_pin(address, size, &mem->pinned) :
                   0;
}

int simnic_ring_get(const simnic_cmd_t *cmd, uint16_t entries_id,
                    uint16_t record_id, uint64_t entries, uint64_t record,
                    uint64_t size, simnic_ring_t *ring)
{
    const simnic_object_t owner = {.process = simnic.self,
                                   .context = cmd->context->object.slot};
    int ret;

    ret = simnic_ring_get_part(cmd, entries_id, entries, size, &ring->entries);
    if (ret != 0) {
        return ret;
    }

    ret = simnic_ring_get_part(cmd, record_id, record, SIMNIC_RECORD_SIZE,
                               &ring->record);
    if (ret != 0) {
        simnic_mem_put(&ring->entries);
    } else if (simnic_mem_is_huge(&ring->entries)) {
        SIMNIC_COUNT(&owner, huge_rings, 1);
    }

    return ret;
}

void simnic_ring_put(const simnic_ring_t *ring)
{
    simnic_mem_put(&ring->entries);
    simnic_mem_put(&ring->record);
}

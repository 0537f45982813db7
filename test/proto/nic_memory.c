/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "memory_link.h"
#include "nic_memory.h"


typedef struct {
    const uct_ccbuf_device_t *device;
    uct_ccbuf_shmem_t shmem;
    ucs_list_link_t in_ranges;
} range_t;


static UCS_LIST_HEAD(ranges);
static uint32_t last_key;


static range_t *range_of(uint32_t key)
{
    range_t *range;

    ucs_list_for_each(range, &ranges, in_ranges) {
        if (range->shmem.lkey == key) {
            return range;
        }
    }

    return NULL;
}

uct_ccbuf_shmem_t
nic_memory_add(const uct_ccbuf_device_t *device, void *address, size_t length)
{
    range_t *range = fabric_alloc(sizeof(*range));
    uint32_t key   = ++last_key;

    range->device = device;
    range->shmem  = (uct_ccbuf_shmem_t){.address     = address,
                                        .nic_address = (uint64_t)key << 32,
                                        .length      = length,
                                        .lkey        = key,
                                        .rkey        = key};
    ucs_list_add_tail(&ranges, &range->in_ranges);
    return range->shmem;
}

void nic_memory_remove(uint32_t key)
{
    range_t *range = range_of(key);

    assert(range != NULL);
    ucs_list_del(&range->in_ranges);
    free(range);
}

void *nic_memory_find(const uct_ccbuf_device_t *device, uint32_t key,
                      uint64_t nic_address, size_t length)
{
    const range_t *range = range_of(key);

    if ((range == NULL) || (range->device != device) ||
        !ucs_range_contains(range->shmem.nic_address, range->shmem.length,
                            nic_address, length)) {
        return NULL;
    }

    return UCS_PTR_BYTE_OFFSET(range->shmem.address,
                               nic_address - range->shmem.nic_address);
}

unsigned nic_memory_count(void)
{
    return ucs_list_length(&ranges);
}

ucs_status_t uct_ccbuf_shmem_alloc(uct_ccbuf_device_t *device, size_t length,
                                   unsigned rights, ucs_log_level_t level,
                                   const char *purpose,
                                   uct_ccbuf_shmem_t *shmem)
{
    *shmem = nic_memory_add(device, fabric_alloc(length), length);
    return UCS_OK;
}

ucs_status_t uct_ccbuf_shmem_rekey(uct_ccbuf_device_t *device, unsigned rights,
                                   ucs_log_level_t level,
                                   uct_ccbuf_shmem_t *shmem)
{
    nic_memory_remove(shmem->lkey);
    *shmem = nic_memory_add(device, shmem->address, shmem->length);
    return UCS_OK;
}

void uct_ccbuf_shmem_free(uct_ccbuf_shmem_t *shmem)
{
    nic_memory_remove(shmem->lkey);
    free(shmem->address);
}

size_t ucs_slab_usage(void)
{
    const range_t *range;
    size_t usage = 0;

    ucs_list_for_each(range, &ranges, in_ranges) {
        usage += range->shmem.length;
    }

    return usage;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Rings and doorbells. A ring has a fixed place in the file behind the
 * context's descriptor, after one page for its record. A doorbell is a count of
 * 32 bits. Those that start nothing are plain memory, in the record's page; the
 * others have a page that the engines watch.
 */

#include "efa/efa.h"

#include <endian.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>


uint64_t simnic_efa_ring_size(const simnic_ring_t *ring)
{
    return (((uint64_t)ring->count * ring->stride) + simnic.page_size - 1) &
           ~(simnic.page_size - 1);
}

uint64_t simnic_efa_record_key(simnic_efa_ring_kind_t kind, uint32_t slot)
{
    return SIMNIC_FILE_RINGS +
           (((kind * SIMNIC_MAX_SLOTS) + slot) * SIMNIC_FILE_RING_SIZE);
}

uint64_t simnic_efa_ring_key(simnic_efa_ring_kind_t kind, uint32_t slot)
{
    return simnic_efa_record_key(kind, slot) + simnic.page_size;
}

int simnic_efa_ring_map(const simnic_context_t *context,
                        simnic_efa_ring_kind_t kind, uint32_t slot,
                        simnic_ring_t *ring)
{
    const size_t size = simnic.page_size + simnic_efa_ring_size(ring);
    char *base        = simnic_dma_map_at(context->fd,
                                          simnic_efa_record_key(kind, slot), size);

    if (base == NULL) {
        return ENOMEM;
    }

    /* A process that died may have left its entries here */
    memset(base, 0, size);
    ring->record  = simnic_mem_local(base + SIMNIC_EFA_DOORBELL);
    ring->entries = simnic_mem_local(base + simnic.page_size);
    return 0;
}

void simnic_efa_ring_unmap(const simnic_ring_t *ring)
{
    const uint64_t base = ring->entries.address - simnic.page_size;
    const size_t size   = simnic.page_size + simnic_efa_ring_size(ring);

    if (ring->entries.process == simnic.self) {
        syscall(SYS_madvise, base, size, MADV_REMOVE);
        syscall(SYS_munmap, base, size);
    }
}

bool simnic_efa_record_read(const simnic_ring_t *ring, uint16_t *count)
{
    uint32_t value;

    if (simnic_record_read(ring, 0, &value) != 0) {
        return false;
    }

    /* It was read as big-endian */
    *count = le32toh(htobe32(value));
    return true;
}

void simnic_efa_uar_destroy(uint32_t slot)
{
    if (slot != 0) {
        simnic_object_destroy(SIMNIC_KIND_uar, &SIMNIC_AT(uar, slot)->object);
    }
}

static void simnic_efa_uar_ring(const simnic_uar_t *uar, uint32_t value)
{
    if (simnic_is_detached(&uar->object)) {
        return;
    }

    if (uar->efa_qp != 0) {
        simnic_efa_sq_doorbell(SIMNIC_AT(qp, uar->efa_qp), value);
    } else {
        simnic_efa_cq_doorbell(SIMNIC_AT(cq, uar->efa_cq), value);
    }
}

void simnic_efa_uar_store(simnic_uar_t *uar, size_t offset,
                          const simnic_store_t *store)
{
    uint32_t value;

    if ((offset != SIMNIC_EFA_DOORBELL) || (store->size != sizeof(value))) {
        simnic_violation(&uar->object,
                         "store of %u bytes at %#zx of a doorbell page is no "
                         "doorbell",
                         store->size, offset);
        return;
    }

    memcpy(&value, store->data, sizeof(value));
    simnic_efa_uar_ring(uar, value);
}

static uint32_t *simnic_efa_uar_register(const simnic_uar_t *uar)
{
    return (uint32_t *)(simnic_uar_page(uar) + SIMNIC_EFA_DOORBELL);
}

uint32_t simnic_efa_uar_read(const simnic_uar_t *uar)
{
    return __atomic_load_n(simnic_efa_uar_register(uar), __ATOMIC_ACQUIRE);
}

bool simnic_efa_uar_is_rung(const simnic_uar_t *uar)
{
    return simnic_efa_uar_read(uar) != uar->efa_seen;
}

void simnic_efa_uar_poll(simnic_uar_t *uar)
{
    const uint32_t value = simnic_efa_uar_read(uar);

    if (value != uar->efa_seen) {
        uar->efa_seen = value;
        /* A CQ's doorbell may have overwritten one that armed it */
        simnic_efa_uar_ring(uar, value | SIMNIC_EFA_CQ_ARM);
    }
}

void simnic_efa_uar_reset(simnic_uar_t *uar)
{
    if (!simnic.trap) {
        *simnic_efa_uar_register(uar) = 0;
        uar->efa_seen                 = 0;
    }
}

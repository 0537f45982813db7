/* SPDX-License-Identifier: BSD-3-Clause */

/* The fabric's tables: slots are handed out, reused, and taken from the dead.
 */

#include "memory/memory.h"
#include "mlx5/queue.h"
#include "kernel/driver.h"

#include <string.h>

#define SIMNIC_TABLE_LAYOUT(_name, _capacity) \
    {offsetof(simnic_fabric_t, _name), sizeof(simnic_##_name##_t), _capacity},

static const struct {
    size_t offset;
    size_t stride;
    uint32_t capacity;
} simnic_layouts[] = {SIMNIC_FOREACH_TABLE(SIMNIC_TABLE_LAYOUT)};


static simnic_object_t *simnic_object_at(simnic_kind_t kind, uint32_t slot)
{
    return (simnic_object_t *)((char *)simnic.fabric +
                               simnic_layouts[kind].offset +
                               (slot * simnic_layouts[kind].stride));
}

void *simnic_object_new(simnic_kind_t kind, simnic_context_t *context)
{
    __auto_type table = &simnic.fabric->tables[kind];
    simnic_object_t *object;
    uint32_t generation;

    do {
        if (table->last_full + 1 == simnic_layouts[kind].capacity) {
            return NULL;
        }

        object = simnic_object_at(kind, ++table->last_full);
    } while (object->slot != 0);

    table->last_used = SIMNIC_MAX(table->last_used, table->last_full);
    generation       = object->generation + 1;
    memset(object, 0, simnic_layouts[kind].stride);
    object->generation = generation;
    object->process    = simnic.self;
    object->slot       = table->last_full;
    if (context != NULL) {
        object->context = context->object.slot;
        ++context->object.users;
    }

    return object;
}

void *simnic_object_get(simnic_kind_t kind, uint64_t slot)
{
    simnic_object_t *object;

    if (slot > simnic.fabric->tables[kind].last_used) {
        return NULL;
    }

    object = simnic_object_at(kind, slot);
    return (object->slot != 0) ? object : NULL;
}

static void simnic_object_release(simnic_kind_t kind, void *object)
{
    switch (kind) {
    case SIMNIC_KIND_qp:
        simnic_driver_of(object)->qp_release(object);
        break;
    case SIMNIC_KIND_srq:
        simnic_srq_release(object);
        break;
    case SIMNIC_KIND_cq:
        simnic_driver_of(object)->cq_release(object);
        break;
    case SIMNIC_KIND_mr:
        simnic_mr_release(object);
        break;
    case SIMNIC_KIND_ah:
        simnic_driver_of(object)->ah_release(object);
        break;
    case SIMNIC_KIND_uar:
        simnic_uar_release(object);
        break;
    case SIMNIC_KIND_context:
        simnic_channels_release(object);
        break;
    case SIMNIC_KIND_buffer:
        simnic_buffer_release(object);
        break;
    default:
        break;
    }
}

void simnic_object_destroy(simnic_kind_t kind, simnic_object_t *object)
{
    __auto_type table = &simnic.fabric->tables[kind];

    simnic_object_release(kind, object);
    if (object->context != 0) {
        --SIMNIC_AT(context, object->context)->object.users;
    }

    table->last_full = SIMNIC_MIN(table->last_full, object->slot - 1);
    object->slot     = 0;
}

/* All objects of the context, or with context 0, of the process */
static void simnic_objects_destroy(uint32_t process, uint32_t context)
{
    simnic_object_t *object;
    simnic_kind_t kind;
    uint32_t slot;

    for (kind = 0; kind < SIMNIC_NUM_KINDS; ++kind) {
        for (slot = 1; slot <= simnic.fabric->tables[kind].last_used; ++slot) {
            object = simnic_object_get(kind, slot);
            if ((object != NULL) && (object->process == process) &&
                ((context == 0) || (object->context == context))) {
                SIMNIC_AT(process, process)->abandoned += kind !=
                                                          SIMNIC_KIND_uar;
                simnic_object_destroy(kind, object);
            }
        }
    }
}

void simnic_context_close(simnic_context_t *context)
{
    if (context->object.users != 0) {
        simnic_objects_destroy(context->object.process, context->object.slot);
    }

    simnic_object_destroy(SIMNIC_KIND_context, &context->object);
}

void simnic_reclaim_dead_processes(void)
{
    const simnic_process_t *process;
    uint32_t slot;

    for (slot = 1; slot <= simnic.fabric->tables[SIMNIC_KIND_process].last_used;
         ++slot) {
        process = simnic_object_get(SIMNIC_KIND_process, slot);
        if ((process != NULL) && !simnic_process_is_alive(process)) {
            simnic_objects_destroy(slot, 0);
        }
    }
}

void simnic_set_add(simnic_set_t *set, uint32_t slot)
{
    set->words[slot / 64] |= 1ull << (slot % 64);
}

void simnic_set_remove(simnic_set_t *set, uint32_t slot)
{
    set->words[slot / 64] &= ~(1ull << (slot % 64));
}

uint32_t simnic_set_next(const simnic_set_t *set, uint32_t slot)
{
    uint64_t word;

    for (++slot; slot < SIMNIC_MAX_SLOTS; slot = (slot | 63) + 1) {
        word = set->words[slot / 64] >> (slot % 64);
        if (word != 0) {
            return slot + __builtin_ctzll(word);
        }
    }

    return 0;
}

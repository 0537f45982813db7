/* SPDX-License-Identifier: BSD-3-Clause */

/* Ports that go down and come back, and devices that fail for good. */

#include "queue.h"


bool simnic_is_detached(const simnic_object_t *object)
{
    return SIMNIC_AT(context, object->context)->detached;
}

/* The context in that slot, if it can still hear from its device */
static simnic_context_t *simnic_context_attached(uint32_t slot)
{
    simnic_context_t *context = simnic_object_get(SIMNIC_KIND_context, slot);

    return ((context != NULL) && !context->detached &&
            simnic_process_is_alive(
                    SIMNIC_AT(process, context->object.process))) ?
                   context :
                   NULL;
}

static void
simnic_port_event(int device, unsigned number, enum ibv_event_type type)
{
    const simnic_context_t *context;
    uint32_t slot;

    for (slot = 1; slot <= simnic.fabric->tables[SIMNIC_KIND_context].last_used;
         ++slot) {
        context = simnic_context_attached(slot);
        if ((context != NULL) && (context->device == (uint32_t)device)) {
            simnic_context_event(context, number, type);
        }
    }
}

static simnic_port_t *simnic_port_at(int device, unsigned number)
{
    return ((device >= 0) && (simnic_port_get(&simnic.fabric->devices[device],
                                              number) != NULL)) ?
                   &simnic.fabric->devices[device].ports[number - 1] :
                   NULL;
}

int simnic_set_port_state(const char *device, unsigned port, int up)
{
    simnic_port_t *entry;
    sigset_t mask;
    int index;

    if (!simnic_enter(&mask)) {
        return errno;
    }

    index = simnic_device_by_name(device);
    entry = simnic_port_at(index, port);
    if ((entry != NULL) && (entry->down != !up)) {
        entry->down = !up;
        simnic_port_event(index, port,
                          up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
    }

    simnic_leave(&mask);
    return (entry != NULL) ? 0 : ENODEV;
}

int simnic_fail_device(const char *device)
{
    simnic_context_t *context;
    sigset_t mask;
    uint32_t slot;
    int index;

    if (!simnic_enter(&mask)) {
        return errno;
    }

    index = simnic_device_by_name(device);
    for (slot = 1; slot <= simnic.fabric->tables[SIMNIC_KIND_context].last_used;
         ++slot) {
        context = simnic_context_attached(slot);
        if ((context != NULL) && (context->object.process == simnic.self) &&
            (context->device == (uint32_t)index)) {
            context->detached = true;
            simnic_context_event(context, 0, IBV_EVENT_DEVICE_FATAL);
        }
    }

    simnic_leave(&mask);
    return (index >= 0) ? 0 : ENODEV;
}

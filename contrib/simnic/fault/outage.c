/* SPDX-License-Identifier: BSD-3-Clause */

/* Ports that go down or change their address, and devices that fail. */

#include "kernel/queue.h"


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
simnic_port_event(const char *device, unsigned number, enum ibv_event_type type)
{
    const uint32_t index = simnic_device_by_name(simnic.fabric, device);
    const simnic_context_t *context;
    uint32_t slot;

    /* Its driver has no events */
    if (simnic.fabric->devices[index].is_efa) {
        return;
    }

    for (slot = 1; slot <= simnic.fabric->tables[SIMNIC_KIND_context].last_used;
         ++slot) {
        context = simnic_context_attached(slot);
        if ((context != NULL) && (context->device == index)) {
            simnic_context_event(context, number, type);
        }
    }
}

/* Holds the lock unless it returns NULL, with errno. */
static simnic_port_t *
simnic_port_enter(const char *device, unsigned number, sigset_t *mask)
{
    simnic_port_t *port;

    if (!simnic_enter(mask)) {
        return NULL;
    }

    port = simnic_port_by_name(device, number);
    if (port == NULL) {
        simnic_leave(mask);
        errno = ENODEV;
    }

    return port;
}

int simnic_set_port_state(const char *device, unsigned port, int up)
{
    sigset_t mask;
    simnic_port_t *entry = simnic_port_enter(device, port, &mask);

    if (entry == NULL) {
        return errno;
    }

    if (entry->down != !up) {
        entry->down = !up;
        simnic_port_event(device, port,
                          up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
    }

    simnic_leave(&mask);
    return 0;
}

int simnic_set_lid(const char *device, unsigned port, uint16_t lid)
{
    sigset_t mask;
    simnic_port_t *entry = simnic_port_enter(device, port, &mask);
    bool valid;

    if (entry == NULL) {
        return errno;
    }

    valid = !entry->ethernet && (lid != 0);
    if (valid) {
        entry->lid = lid;
        simnic_port_event(device, port, IBV_EVENT_LID_CHANGE);
    }

    simnic_leave(&mask);
    return valid ? 0 : EINVAL;
}

int simnic_set_gid(const char *device, unsigned port, const char *entry)
{
    sigset_t mask;
    simnic_port_t *owner = simnic_port_enter(device, port, &mask);
    bool valid;

    if (owner == NULL) {
        return errno;
    }

    valid = simnic_port_parse_gid(owner, entry);
    if (valid) {
        simnic_port_event(device, port, IBV_EVENT_GID_CHANGE);
    }

    simnic_leave(&mask);
    return valid ? 0 : EINVAL;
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

    index = simnic_device_by_name(simnic.fabric, device);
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

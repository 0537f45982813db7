/* SPDX-License-Identifier: BSD-3-Clause */

/* What the NIC tells a test: its log, its counters, and what a process holds */

#include "mlx5/queue.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SIMNIC_MAX_LINE 256


static void simnic_vlog(const char *prefix, const char *format, va_list args)
{
    char line[SIMNIC_MAX_LINE];
    size_t length;

    length = snprintf(line, sizeof(line), "simnic: %s", prefix);
    vsnprintf(line + length, sizeof(line) - length, format, args);
    length         = strlen(line);
    line[length++] = '\n';
    /* Past stdio, whose lock the interrupted thread may hold */
    syscall(SYS_write, STDERR_FILENO, line, length);
}

void simnic_log(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    simnic_vlog("", format, args);
    va_end(args);
}

void simnic_violation(const simnic_object_t *object, const char *format, ...)
{
    char prefix[32];
    va_list args;

    SIMNIC_COUNT(object, violations, 1);
    snprintf(prefix, sizeof(prefix),
             "violation: pid %d: ", SIMNIC_AT(process, object->process)->pid);
    va_start(args, format);
    simnic_vlog(prefix, format, args);
    va_end(args);
}

void simnic_counters_get(simnic_counters_t *counters)
{
    sigset_t mask;

    memset(counters, 0, sizeof(*counters));
    if (simnic_enter(&mask)) {
        if (simnic.self != 0) {
            *counters = SIMNIC_AT(process, simnic.self)->counters;
        }

        simnic_leave(&mask);
    }
}

int simnic_device_counters_get(const char *device, simnic_counters_t *counters)
{
    sigset_t mask;
    int index;

    if (!simnic_enter(&mask)) {
        return errno;
    }

    index = simnic_device_by_name(simnic.fabric, device);
    if (index >= 0) {
        *counters = simnic.fabric->devices[index].counters;
    }

    simnic_leave(&mask);
    return (index >= 0) ? 0 : ENODEV;
}

static uint64_t simnic_objects_count(simnic_kind_t kind)
{
    const simnic_object_t *object;
    uint64_t count = 0;
    uint32_t slot;

    for (slot = 1; slot <= simnic.fabric->tables[kind].last_used; ++slot) {
        object = simnic_object_get(kind, slot);
        count += (object != NULL) && (object->process == simnic.self);
    }

    return count;
}

static uint64_t simnic_reset_qps_count(void)
{
    const simnic_qp_t *qp;
    uint64_t count = 0;
    uint32_t slot;

    for (slot = 1; slot <= simnic.fabric->tables[SIMNIC_KIND_qp].last_used;
         ++slot) {
        qp = simnic_object_get(SIMNIC_KIND_qp, slot);
        count += (qp != NULL) && (qp->object.process == simnic.self) &&
                 (qp->attr.qp_state == IBV_QPS_RESET);
    }

    return count;
}

void simnic_objects_get(simnic_objects_t *objects)
{
    const simnic_process_t *process;
    sigset_t mask;

    memset(objects, 0, sizeof(*objects));
    if (!simnic_enter(&mask)) {
        return;
    }

    if (simnic.self != 0) {
        simnic_contexts_reap();
        process  = SIMNIC_AT(process, simnic.self);
        *objects = (simnic_objects_t){
                .contexts     = simnic_objects_count(SIMNIC_KIND_context),
                .domains      = simnic_objects_count(SIMNIC_KIND_pd),
                .mrs          = simnic_objects_count(SIMNIC_KIND_mr),
                .qps          = simnic_objects_count(SIMNIC_KIND_qp),
                .cqs          = simnic_objects_count(SIMNIC_KIND_cq),
                .srqs         = simnic_objects_count(SIMNIC_KIND_srq),
                .ahs          = simnic_objects_count(SIMNIC_KIND_ah),
                .buffers      = simnic_objects_count(SIMNIC_KIND_buffer),
                .pinned_bytes = process->pinned_bytes,
                .abandoned    = process->abandoned};
        objects->reset_qps      = simnic_reset_qps_count();
        objects->dms            = simnic_objects_count(SIMNIC_KIND_dm);
        objects->doorbell_pages = simnic_objects_count(SIMNIC_KIND_uar);
        simnic_rq_count_waiting(objects);
    }

    simnic_leave(&mask);
}

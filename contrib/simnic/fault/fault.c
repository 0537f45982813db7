/* SPDX-License-Identifier: BSD-3-Clause */

/* Calls that are made to fail, and limits */

#include "kernel/command.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>


static bool simnic_list_has(const char *list, const char *name)
{
    size_t length;

    for (; *list != '\0'; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if ((length == strlen(name)) && (strncmp(list, name, length) == 0)) {
            return true;
        }
    }

    return false;
}

static bool simnic_calls_are_known(const char *list)
{
    char name[SIMNIC_MAX_CALL_LIST];
    size_t length;

    for (; *list != '\0'; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        snprintf(name, sizeof(name), "%.*s", (int)length, list);
        if (!simnic_list_has("all,heap_open,heap_alloc", name) &&
            !simnic_cmd_exists(name)) {
            return false;
        }
    }

    return true;
}

int simnic_fault_plan(uint64_t n, int error, const char *calls)
{
    calls = (calls != NULL) ? calls : "";

    /* Those two make libibverbs turn to write(), which is not simulated */
    if (((n != 0) &&
         ((error <= 0) || (error == ENOTTY) || (error == EPROTONOSUPPORT))) ||
        (strlen(calls) >= SIMNIC_MAX_CALL_LIST) ||
        !simnic_calls_are_known(calls)) {
        return EINVAL;
    }

    simnic.fault = (simnic_fault_t){.remaining = n, .error = error};
    memcpy(simnic.fault.calls, calls, strlen(calls));
    return 0;
}

int simnic_fault_take(const char *call, bool destroys)
{
    simnic_fault_t *fault = &simnic.fault;
    bool counts           = (fault->calls[0] == '\0') ?
                                    !destroys :
                                    (simnic_list_has(fault->calls, "all") ||
                           simnic_list_has(fault->calls, call));

    if ((fault->remaining == 0) || !counts) {
        return 0;
    }

    if (--fault->remaining != 0) {
        return 0;
    }

    if (fault->announce) {
        simnic_log("failing %s with errno %d", call, fault->error);
    }

    fault->fired = call;
    return fault->error;
}

int simnic_fail_call(uint64_t n, int error, const char *calls)
{
    sigset_t mask;
    int ret;

    if (!simnic_enter(&mask)) {
        return errno;
    }

    ret = simnic_fault_plan(n, error, calls);
    simnic_leave(&mask);
    return ret;
}

const char *simnic_failed_call(void)
{
    const char *call = NULL;
    sigset_t mask;

    if (simnic_enter(&mask)) {
        call = simnic.fault.fired;
        simnic_leave(&mask);
    }

    return call;
}

void simnic_set_limits(const simnic_limits_t *limits)
{
    sigset_t mask;

    if (simnic_enter(&mask)) {
        simnic.limits = (limits != NULL) ? *limits : (simnic_limits_t){0};
        simnic_leave(&mask);
    }
}

int simnic_pin(uint64_t address, uint64_t length, uint64_t *pinned)
{
    simnic_process_t *process = SIMNIC_AT(process, simnic.self);
    const uint64_t mask       = simnic.page_size - 1;
    uint64_t size = ((address + length + mask) & ~mask) - (address & ~mask);
    struct rlimit limit;

    if (simnic.limits.memlock && (getrlimit(RLIMIT_MEMLOCK, &limit) == 0) &&
        (process->pinned_bytes + size > limit.rlim_cur)) {
        return (limit.rlim_cur == 0) ? EPERM : ENOMEM;
    }

    process->pinned_bytes += size;
    *pinned = size;
    return 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "cores.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UCS_CORES_UNIFIED "0::"


/* The first line that starts with prefix; returns whether there is one */
static int
ucs_cores_read_line(const char *path, const char *prefix, char *line, int size)
{
    FILE *file   = fopen(path, "re");
    int is_found = 0;

    if (file == NULL) {
        return 0;
    }

    while (!is_found && (fgets(line, size, file) != NULL)) {
        is_found = strncmp(line, prefix, strlen(prefix)) == 0;
    }

    fclose(file);
    return is_found;
}

/* Names a CPU's core by the first of its hardware threads */
static unsigned long ucs_cores_of_cpu(unsigned cpu)
{
    char path[96], line[96];
    unsigned long first;

    snprintf(path, sizeof(path),
             "/sys/devices/system/cpu/cpu%u/topology/thread_siblings_list",
             cpu);
    if (!ucs_cores_read_line(path, "", line, sizeof(line))) {
        return cpu;
    }

    first = strtoul(line, NULL, 10);
    return (first < cpu) ? first : cpu;
}

/* A rank that is bound to one core has all its hardware threads in its mask */
static unsigned ucs_cores_in_mask(unsigned most)
{
    cpu_set_t mask[UCS_CORES_CPU_SETS], cores[UCS_CORES_CPU_SETS];
    unsigned count = 0;
    unsigned cpu;

    if (sched_getaffinity(getpid(), sizeof(mask), mask) != 0) {
        return 1;
    }

    CPU_ZERO_S(sizeof(cores), cores);
    for (cpu = 0; (cpu < (8 * sizeof(mask))) && (count < most); ++cpu) {
        if (CPU_ISSET_S(cpu, sizeof(mask), mask)) {
            CPU_SET_S(ucs_cores_of_cpu(cpu), sizeof(cores), cores);
            count = CPU_COUNT_S(sizeof(cores), cores);
        }
    }

    return count;
}

unsigned
ucs_cores_in_quota(const char *mount, const char *groups, unsigned most)
{
    char own[PATH_MAX], path[2 * PATH_MAX], line[64];
    char *group = own + strlen(UCS_CORES_UNIFIED);
    unsigned long quota, period;
    char *end, *rest;

    if (!ucs_cores_read_line(groups, UCS_CORES_UNIFIED, own, sizeof(own))) {
        return most;
    }

    for (end = strchrnul(group, '\n'); end != NULL; end = strrchr(group, '/')) {
        *end = '\0';
        snprintf(path, sizeof(path), "%s%s/cpu.max", mount, group);
        if (ucs_cores_read_line(path, "", line, sizeof(line))) {
            /* With "max" for the quota, neither is read as a number */
            quota  = strtoul(line, &rest, 10);
            period = strtoul(rest, NULL, 10);
            if ((period > 0) && ((quota / period) < most)) {
                most = (quota < period) ? 1 : (quota / period);
            }
        }
    }

    return most;
}

unsigned ucs_cores_count(unsigned most)
{
    return ucs_cores_in_quota("/sys/fs/cgroup", "/proc/self/cgroup",
                              ucs_cores_in_mask(most));
}

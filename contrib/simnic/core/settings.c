/* SPDX-License-Identifier: BSD-3-Clause */

/* The settings of one process, from its environment or from simnic.h. */

#include "doorbell/uar.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SIMNIC_LATE_MIN_PAUSE (10 * SIMNIC_USEC)
#define SIMNIC_LATE_MAX_PAUSE (200 * SIMNIC_USEC)

#define SIMNIC_EFA_TIMEOUT_MSEC 500


/* SplitMix64: any seed is good */
uint64_t simnic_random(uint64_t *state)
{
    uint64_t value = (*state += 0x9e3779b97f4a7c15ull);

    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9ull;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebull;
    return value ^ (value >> 31);
}

bool simnic_chance(uint64_t *state, double percent)
{
    return (percent > 0) &&
           ((double)(simnic_random(state) >> 11) * 0x1p-53 < percent / 100);
}

uint64_t simnic_pause_end(uint64_t *state)
{
    return simnic_now() + SIMNIC_LATE_MIN_PAUSE +
           (simnic_random(state) %
            (SIMNIC_LATE_MAX_PAUSE - SIMNIC_LATE_MIN_PAUSE));
}

uint64_t simnic_late_due(unsigned odds)
{
    return (simnic.late && (simnic_random(&simnic.late_random) % odds == 0)) ?
                   simnic_pause_end(&simnic.late_random) :
                   0;
}

static const char *simnic_setting(const char *name)
{
    const char *text = getenv(name);

    return ((text != NULL) && (text[0] != '\0')) ? text : NULL;
}

static void simnic_setting_reject(const char *name, const char *expected)
{
    simnic_log("%s=%s: expected %s", name, getenv(name), expected);
    simnic.bad_settings = true;
}

static uint64_t simnic_setting_number(const char *name)
{
    const char *text = simnic_setting(name);
    uint64_t value;
    char *end;

    if (text == NULL) {
        return 0;
    }

    errno = 0;
    value = strtoull(text, &end, 0);
    if ((errno != 0) || (*end != '\0') || (strchr(text, '-') != NULL)) {
        simnic_setting_reject(name, "an unsigned 64-bit number");
    }

    return value;
}

static double simnic_setting_percent(const char *name, double unset)
{
    const char *text = simnic_setting(name);
    double value;
    char *end;

    if (text == NULL) {
        return unset;
    }

    value = strtod(text, &end);
    if ((*end != '\0') || !((value >= 0) && (value <= 100))) {
        simnic_setting_reject(name, "a percentage from 0 to 100");
    }

    return value;
}

static bool simnic_setting_trap(const char *name)
{
    const char *text    = simnic_setting(name);
    const char *preload = getenv("LD_PRELOAD");

    if (text == NULL) {
        /* Valgrind does not keep the registers exact at a fault */
        return SIMNIC_HAVE_TRAP &&
               ((preload == NULL) || (strstr(preload, "vgpreload") == NULL));
    }

    if (SIMNIC_HAVE_TRAP && (strcmp(text, "trap") == 0)) {
        return true;
    }

    if (strcmp(text, "thread") != 0) {
        simnic_setting_reject(name, "thread, or trap on x86-64");
    }

    return false;
}

static int simnic_setting_errno(const char *name, int unset)
{
    static const struct {
        const char *name;
        int value;
    } errors[]       = {{"EACCES", EACCES},         {"EAGAIN", EAGAIN},
                        {"EBUSY", EBUSY},           {"EFAULT", EFAULT},
                        {"EINVAL", EINVAL},         {"EIO", EIO},
                        {"EMFILE", EMFILE},         {"ENOENT", ENOENT},
                        {"ENOMEM", ENOMEM},         {"ENOSPC", ENOSPC},
                        {"EOPNOTSUPP", EOPNOTSUPP}, {"EPERM", EPERM},
                        {"ETIMEDOUT", ETIMEDOUT}};
    const char *text = simnic_setting(name);
    unsigned i;

    if (text == NULL) {
        return unset;
    }

    for (i = 0; i < SIMNIC_ARRAY_SIZE(errors); ++i) {
        if (strcmp(text, errors[i].name) == 0) {
            return errors[i].value;
        }
    }

    simnic_setting_reject(name, "the name of a common error, such as ENOMEM");
    return unset;
}

static void simnic_settings_read_faults(void)
{
    simnic.limits = (simnic_limits_t){
            .max_qp     = simnic_setting_number("SIMNIC_MAX_QP"),
            .heap_bytes = simnic_setting_number("SIMNIC_HEAP_BYTES"),
            .memlock    = simnic_setting_number("SIMNIC_MEMLOCK") != 0,
            .heap_error = simnic_setting_errno("SIMNIC_HEAP_ERROR", 0)};
    if (simnic_fault_plan(simnic_setting_number("SIMNIC_FAIL"),
                          simnic_setting_errno("SIMNIC_FAIL_ERROR", ENOMEM),
                          simnic_setting("SIMNIC_FAIL_CALLS")) != 0) {
        simnic_setting_reject("SIMNIC_FAIL_CALLS", "names of calls, or all");
    }

    simnic.fault.announce = true;
    simnic.reuses_qpns    = simnic_setting_number("SIMNIC_REUSE_QPNS") != 0;
    simnic.plain_verbs    = simnic_setting_number("SIMNIC_PLAIN_VERBS") != 0;
    simnic.no_dm          = simnic_setting_number("SIMNIC_NO_DM") != 0;
    simnic.no_odp         = simnic_setting_number("SIMNIC_NO_ODP") != 0;
}

static void simnic_settings_read_efa(void)
{
    const uint64_t timeout = simnic_setting_number("SIMNIC_EFA_TIMEOUT_MSEC");

    simnic.efa.no_read  = simnic_setting_number("SIMNIC_EFA_NO_READ") != 0;
    simnic.efa.no_write = simnic_setting_number("SIMNIC_EFA_NO_WRITE") != 0;
    simnic.efa.timeout  = ((timeout != 0) ? timeout : SIMNIC_EFA_TIMEOUT_MSEC) *
                         SIMNIC_MSEC;
}

static void simnic_settings_read_features(void)
{
    simnic.no_ooo        = simnic_setting_number("SIMNIC_NO_OOO") != 0;
    simnic.no_srq        = simnic_setting_number("SIMNIC_NO_SRQ") != 0;
    simnic.no_allocators = simnic_setting_number("SIMNIC_NO_ALLOCATORS") != 0;
    simnic.no_fork_copy  = simnic_setting_number("SIMNIC_NO_FORK_COPY") != 0;
    simnic.max_receives  = simnic_setting_number("SIMNIC_MAX_RECEIVES");
    if ((simnic.max_receives & (simnic.max_receives - 1)) != 0) {
        simnic_setting_reject("SIMNIC_MAX_RECEIVES", "a power of two");
    }
}

void simnic_settings_read(void)
{
    simnic_settings_read_features();
    simnic_settings_read_efa();
    simnic_settings_read_faults();
    simnic.trap              = simnic_setting_trap("SIMNIC_DOORBELL");
    simnic.late_random       = simnic_setting_number("SIMNIC_LATE");
    simnic.late              = simnic.late_random != 0;
    simnic.datagrams.loss    = simnic_setting_percent("SIMNIC_LOSS", 0);
    simnic.datagrams.dup     = simnic_setting_percent("SIMNIC_DUP", 0);
    simnic.datagrams.reorder = simnic_setting_percent("SIMNIC_REORDER", 0);
    simnic.datagrams.random  = simnic_setting_number("SIMNIC_SEED");
    simnic.hostile.percent   = simnic_setting_percent("SIMNIC_HOSTILE_RATE", 1);
    simnic.hostile.random    = simnic_setting_number("SIMNIC_HOSTILE");
    simnic.no_blueflame = simnic_setting_number("SIMNIC_NO_BLUEFLAME") != 0;
    simnic.convert_usec = simnic_setting_number("SIMNIC_CONVERT_USEC");
    simnic.hostile.acts = (simnic.hostile.random != 0) ? SIMNIC_ALL_ACTS : 0;
}

void simnic_set_late(uint64_t seed)
{
    sigset_t mask;

    if (simnic_enter(&mask)) {
        simnic.late        = seed != 0;
        simnic.late_random = seed;
        simnic_leave(&mask);
    }
}

void simnic_set_datagram_faults(double loss, double dup, double reorder,
                                uint64_t seed)
{
    sigset_t mask;

    if (simnic_enter(&mask)) {
        simnic.datagrams.loss    = loss;
        simnic.datagrams.dup     = dup;
        simnic.datagrams.reorder = reorder;
        simnic.datagrams.random  = seed;
        simnic_leave(&mask);
    }
}

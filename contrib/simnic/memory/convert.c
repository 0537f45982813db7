/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What it costs to make pages shared, or private again. The kernel's heap cuts
 * a buffer into the largest pieces that fit, and converts each by itself.
 */

#include "core/process.h"

#include <errno.h>
#include <time.h>

static void (*simnic_slow_function)(void);

/* Conversions whose time this thread has yet to take */
static __thread uint64_t simnic_unpaid;


void simnic_convert(uint64_t size)
{
    static const uint64_t pieces[] = {1 << 20, 64 << 10, 4 << 10};
    uint64_t count                 = 0;
    unsigned i;

    for (i = 0; i < SIMNIC_ARRAY_SIZE(pieces); ++i) {
        count += size / pieces[i];
        size %= pieces[i];
    }

    SIMNIC_AT(process, simnic.self)->counters.conversions += count;
    simnic.fabric->counters.conversions += count;
    simnic_unpaid += count;
}

void simnic_convert_pay(void)
{
    const uint64_t delay = simnic_unpaid * simnic.convert_usec * SIMNIC_USEC;
    struct timespec left = {(time_t)(delay / SIMNIC_SEC),
                            (long)(delay % SIMNIC_SEC)};

    if (simnic_unpaid == 0) {
        return;
    }

    simnic_unpaid = 0;
    while ((delay != 0) &&
           (clock_nanosleep(CLOCK_MONOTONIC, 0, &left, &left) == EINTR)) {
    }

    simnic_slow_call();
}

void simnic_slow_call(void)
{
    void (*function)(void) = __atomic_load_n(&simnic_slow_function,
                                             __ATOMIC_ACQUIRE);
    const int error        = errno;

    if (function != NULL) {
        function();
        errno = error;
    }
}

void simnic_on_slow_call(void (*function)(void))
{
    __atomic_store_n(&simnic_slow_function, function, __ATOMIC_RELEASE);
}

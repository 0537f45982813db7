/* SPDX-License-Identifier: BSD-3-Clause */

/* Looks for a marker where a host could: in DMA, and in the shared heap. */

#include "fault/hostile.h"

#include <string.h>

static uint8_t simnic_marker[SIMNIC_MAX_MARKER];
static size_t simnic_marker_length;
static uint64_t simnic_marker_hits;


static bool simnic_tap_finds(const void *data, size_t length)
{
    return (simnic_marker_length != 0) && (data != NULL) &&
           (memmem(data, length, simnic_marker, simnic_marker_length) != NULL);
}

void simnic_tap_see(const void *data, size_t length)
{
    if (simnic_tap_finds(data, length)) {
        __atomic_add_fetch(&simnic_marker_hits, 1, __ATOMIC_RELAXED);
    }
}

void simnic_watch(const void *marker, size_t length)
{
    sigset_t mask;

    if (simnic_enter(&mask)) {
        simnic_marker_length = SIMNIC_MIN(length, sizeof(simnic_marker));
        if (length != 0) {
            memcpy(simnic_marker, marker, simnic_marker_length);
        }

        __atomic_store_n(&simnic_marker_hits, 0, __ATOMIC_RELAXED);
        simnic_leave(&mask);
    }
}

uint64_t simnic_watch_hits(void)
{
    return __atomic_load_n(&simnic_marker_hits, __ATOMIC_RELAXED);
}

uint64_t simnic_scan_shared(void)
{
    const simnic_buffer_t *buffer;
    uint64_t found = 0;
    sigset_t mask;
    uint32_t slot;

    if (!simnic_enter(&mask)) {
        return 0;
    }

    for (slot = 1; slot <= simnic.fabric->tables[SIMNIC_KIND_buffer].last_used;
         ++slot) {
        buffer = simnic_object_get(SIMNIC_KIND_buffer, slot);
        if (buffer != NULL) {
            found += simnic_tap_finds(simnic_buffer_contents(buffer),
                                      buffer->size);
        }
    }

    simnic_leave(&mask);
    return found;
}

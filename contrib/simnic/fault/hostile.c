/* SPDX-License-Identifier: BSD-3-Clause */

/* Hostile mode's draws and counts. */

#include "fault/hostile.h"

#define SIMNIC_MAX_ALTERED 8

/* Half of all changes fall here, where headers are */
#define SIMNIC_HEADER_BYTES 32

static uint64_t simnic_act_counts[SIMNIC_NUM_ACTS];


void simnic_set_hostile(uint64_t seed, double percent, uint32_t acts)
{
    sigset_t mask;

    if (simnic_enter(&mask)) {
        simnic.hostile.acts    = (seed != 0) ? acts : 0;
        simnic.hostile.percent = percent;
        simnic.hostile.random  = seed;
        simnic_leave(&mask);
    }
}

uint64_t simnic_hostile_acts(simnic_act_t act)
{
    return (act < SIMNIC_NUM_ACTS) ?
                   __atomic_load_n(&simnic_act_counts[act], __ATOMIC_RELAXED) :
                   0;
}

void simnic_hostile_count(simnic_act_t act)
{
    __atomic_add_fetch(&simnic_act_counts[act], 1, __ATOMIC_RELAXED);
}

uint64_t simnic_hostile_below(uint64_t limit)
{
    return simnic_random(&simnic.hostile.random) % limit;
}

simnic_act_t simnic_hostile_draw(uint32_t acts)
{
    unsigned skipped;

    acts &= simnic.hostile.acts;
    if ((acts == 0) ||
        !simnic_chance(&simnic.hostile.random, simnic.hostile.percent)) {
        return SIMNIC_ACT_NONE;
    }

    for (skipped = simnic_hostile_below(__builtin_popcount(acts)); skipped > 0;
         --skipped) {
        acts &= acts - 1;
    }

    return __builtin_ctz(acts);
}

void simnic_hostile_alter(uint8_t *data, size_t length)
{
    size_t reach  = simnic_hostile_below(2) ?
                            SIMNIC_MIN(length, SIMNIC_HEADER_BYTES) :
                            length;
    size_t offset = simnic_hostile_below(reach);
    size_t end    = offset + 1 + simnic_hostile_below(SIMNIC_MAX_ALTERED);

    if (simnic_hostile_below(2)) {
        data[offset] ^= 1u << simnic_hostile_below(CHAR_BIT);
        return;
    }

    for (; offset < SIMNIC_MIN(end, length); ++offset) {
        data[offset] ^= 1 + simnic_hostile_below(UINT8_MAX);
    }
}

bool simnic_hostile_skips(void)
{
    if (simnic_hostile_draw(SIMNIC_ACT_BIT(EARLY_SUCCESS)) == SIMNIC_ACT_NONE) {
        return false;
    }

    simnic_hostile_count(SIMNIC_ACT_EARLY_SUCCESS);
    return true;
}

uint32_t simnic_hostile_number(uint32_t value)
{
    switch (simnic_hostile_below(4)) {
    case 0:
        return value + 1 + simnic_hostile_below(4);
    case 1:
        return value - 1 - simnic_hostile_below(4);
    case 2:
        return ((value != 0) && simnic_hostile_below(2)) ? 0 : UINT32_MAX;
    default:
        return value ^ (1u << simnic_hostile_below(16)) ^
               (simnic_hostile_below(2) << 31);
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Hostile mode's work on the shared heap, and on all that an EFA can reach. A
 * reliable message has a place and a turn of its own, so to replay, reflect or
 * misdeliver is to put a recorded message there instead. The worker thread
 * rewrites what the program is reading.
 */

#include "fault/hostile.h"

#include <string.h>

#define SIMNIC_MAX_RECORDS     64
#define SIMNIC_MAX_RECORD_SIZE (64u << 10)
#define SIMNIC_MAX_SCRIBBLES   64
#define SIMNIC_SCRIBBLE_SIZE   64
#define SIMNIC_SCRIBBLE_WRITES 256

/* An exposed range, whose holder may be destroyed at any time */
typedef struct {
    simnic_mem_t mem;
    uint32_t generation;
    uint32_t length;
} simnic_place_t;

typedef struct {
    simnic_place_t place;
    uint32_t from_qpn;
    uint32_t to_qpn;
    uint8_t data[SIMNIC_MAX_RECORD_SIZE];
} simnic_recorded_t;

static simnic_recorded_t simnic_records[SIMNIC_MAX_RECORDS];
static uint64_t simnic_num_records;
static simnic_place_t simnic_scribbles[SIMNIC_MAX_SCRIBBLES];
static unsigned simnic_num_scribbles;
static bool simnic_scribble_is_due;


static simnic_place_t simnic_place_of(simnic_mem_t mem, uint32_t length)
{
    const simnic_object_t *holder = simnic_object_get(mem.exposed.kind,
                                                      mem.exposed.slot);

    return (simnic_place_t){mem, holder->generation, length};
}

static bool simnic_place_exists(const simnic_place_t *place)
{
    const simnic_object_t *holder = simnic_object_get(place->mem.exposed.kind,
                                                      place->mem.exposed.slot);

    return (holder != NULL) && (holder->generation == place->generation);
}

void simnic_tamper_later(simnic_mem_t mem, uint64_t length)
{
    uint64_t size = SIMNIC_MIN(length, SIMNIC_SCRIBBLE_SIZE);

    if ((mem.exposed.slot != 0) && (length != 0) &&
        (simnic_num_scribbles < SIMNIC_MAX_SCRIBBLES) &&
        (simnic_hostile_draw(SIMNIC_ACT_BIT(SCRIBBLE)) != SIMNIC_ACT_NONE)) {
        __atomic_store_n(&simnic_scribble_is_due, true, __ATOMIC_RELAXED);
        simnic_scribbles[simnic_num_scribbles++] = simnic_place_of(
                simnic_mem_at(mem, simnic_hostile_below(length - size + 1)),
                size);
        simnic_worker_wake(simnic.self, 0);
    }
}

/* One byte flickers, so that two reads of it may differ, and is left at either
 * value. */
static void simnic_tamper_scribble(const simnic_place_t *place)
{
    simnic_mem_t at = simnic_mem_at(place->mem,
                                    simnic_hostile_below(place->length));
    uint8_t change  = 1 + simnic_hostile_below(UINT8_MAX);
    unsigned writes = SIMNIC_SCRIBBLE_WRITES + simnic_hostile_below(2);
    uint8_t byte;

    for (; (writes > 0) && (simnic_dma_read(&byte, at, 1) == 0); --writes) {
        byte ^= change;
        simnic_dma_write(at, &byte, 1);
    }

    simnic_hostile_count(SIMNIC_ACT_SCRIBBLE);
}

bool simnic_tamper_is_due(void)
{
    return __atomic_load_n(&simnic_scribble_is_due, __ATOMIC_RELAXED);
}

void simnic_tamper_run(void)
{
    const simnic_place_t *place;

    __atomic_store_n(&simnic_scribble_is_due, false, __ATOMIC_RELAXED);
    while (simnic_num_scribbles > 0) {
        place = &simnic_scribbles[--simnic_num_scribbles];
        if ((simnic.hostile.acts & SIMNIC_ACT_BIT(SCRIBBLE)) &&
            simnic_place_exists(place)) {
            simnic_tamper_scribble(place);
        }
    }
}

static bool simnic_tamper_suits(simnic_act_t act, const simnic_recorded_t *old,
                                const simnic_recorded_t *new)
{
    bool fits = old->place.length <= new->place.length;

    switch (act) {
    case SIMNIC_ACT_REPLAY:
        return fits && (old->to_qpn == new->to_qpn);
    case SIMNIC_ACT_REORDER:
        return (old->place.length == new->place.length) &&
               (old->to_qpn == new->to_qpn) && simnic_place_exists(&old->place);
    case SIMNIC_ACT_REFLECT:
        return fits && (old->from_qpn == new->to_qpn);
    default:
        return fits && (old->to_qpn != new->to_qpn) &&
               (old->from_qpn != new->to_qpn);
    }
}

/* The latest of the earlier messages that suit the act, or NULL */
static const simnic_recorded_t *
simnic_tamper_find(simnic_act_t act, const simnic_recorded_t *new)
{
    const uint64_t kept = SIMNIC_MIN(simnic_num_records, SIMNIC_MAX_RECORDS);
    const simnic_recorded_t *old;
    uint64_t age;

    for (age = 2; age <= kept; ++age) {
        old = &simnic_records[(simnic_num_records - age) % SIMNIC_MAX_RECORDS];
        if (simnic_tamper_suits(act, old, new)) {
            return old;
        }
    }

    return NULL;
}

uint32_t simnic_tamper_message(uint32_t from_qpn, uint32_t to_qpn,
                               const simnic_sg_t *placed)
{
    static uint8_t altered[SIMNIC_MAX_RECORD_SIZE];
    const simnic_recorded_t *old;
    simnic_recorded_t *new;
    simnic_act_t act;
    uint32_t length;
    simnic_mem_t mem;

    if ((simnic.hostile.acts == 0) || (placed->length == 0) ||
        (placed->entries[0].mem.exposed.slot == 0)) {
        return placed->length;
    }

    mem        = placed->entries[0].mem;
    length     = SIMNIC_MIN(placed->entries[0].length, SIMNIC_MAX_RECORD_SIZE);
    new        = &simnic_records[simnic_num_records++ % SIMNIC_MAX_RECORDS];
    new->place = simnic_place_of(mem, length);
    new->from_qpn = from_qpn;
    new->to_qpn   = to_qpn;
    simnic_dma_read(new->data, mem, length);
    simnic_tamper_later(mem, length);

    act = simnic_hostile_draw(SIMNIC_ACTS_ON_MESSAGES);
    if (act == SIMNIC_ACT_ALTER) {
        simnic_hostile_alter(memcpy(altered, new->data, length), length);
        simnic_dma_write(mem, altered, length);
        simnic_hostile_count(act);
        return placed->length;
    }

    old = (act != SIMNIC_ACT_NONE) ? simnic_tamper_find(act, new) : NULL;
    if (old == NULL) {
        return placed->length;
    }

    simnic_dma_write(mem, old->data, old->place.length);
    if (act == SIMNIC_ACT_REORDER) {
        simnic_dma_write(old->place.mem, new->data, length);
    }

    simnic_hostile_count(act);
    return old->place.length;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Hostile mode: what a host could do to a confidential guest's traffic, drawn
 * from a seed. It concerns the work that this process initiates, and changes
 * only completions, datagrams, and exposed memory: the shared heap, and an
 * EFA's registered memory.
 */

#ifndef SIMNIC_HOSTILE_H_
#define SIMNIC_HOSTILE_H_

#include "memory/memory.h"

#define SIMNIC_ACT_NONE SIMNIC_NUM_ACTS


/* hostile.c */

/* One of those acts, at the mode's rate, or none. Whoever then carries it out
 * counts it. */
simnic_act_t simnic_hostile_draw(uint32_t acts);

void simnic_hostile_count(simnic_act_t act);

uint64_t simnic_hostile_below(uint64_t limit);

/* A near miss, an extreme, or anything */
uint32_t simnic_hostile_number(uint32_t value);

/* Changes a bit, or a few bytes. The length must not be 0. */
void simnic_hostile_alter(uint8_t *data, size_t length);

/* Whether a request is to succeed without having run */
bool simnic_hostile_skips(void);


/* tamper.c */

/* A reliable message has been placed, and not yet completed. Returns the length
 * for its completion. */
uint32_t simnic_tamper_message(uint32_t from_qpn, uint32_t to_qpn,
                               const simnic_sg_t *placed);

/* The program is about to read this range, which may be rewritten meanwhile. */
void simnic_tamper_later(simnic_mem_t mem, uint64_t length);

/* Whether simnic_tamper_run() has work. Needs no lock. */
bool simnic_tamper_is_due(void);

/* Does that rewriting; for the worker thread, so that the program runs on. */
void simnic_tamper_run(void);


/* tap.c */

void simnic_tap_see(const void *data, size_t length);

#endif

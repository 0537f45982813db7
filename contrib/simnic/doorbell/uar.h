/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Doorbell pages, and the two engines that notice a store to one. The trap
 * engine hands out pages beyond the end of their file, so that each store
 * faults and is seen, in order, with its value. The thread engine hands out
 * real pages and looks at them from time to time.
 */

#ifndef SIMNIC_UAR_H_
#define SIMNIC_UAR_H_

#include "kernel/command.h"

#include <ucontext.h>

#ifdef __x86_64__
#define SIMNIC_HAVE_TRAP 1
#else
#define SIMNIC_HAVE_TRAP 0
#endif

typedef struct {
    uint32_t size;
    uint8_t data[SIMNIC_BF_SIZE];
} simnic_store_t;


/* uar.c */

/* Sets up this process's engine. Returns 0 or an errno value. */
int simnic_uar_init(void);

void simnic_uar_after_fork(void);

/* NULL if the device has no page left */
simnic_uar_t *simnic_uar_new(simnic_context_t *context);

/* The offset at which the program maps it */
uint64_t simnic_uar_key(const simnic_uar_t *uar);

/* Thread engine: the page, as the simulator has mapped it */
char *simnic_uar_page(const simnic_uar_t *uar);

void simnic_uar_release(simnic_uar_t *uar);

/* Trap engine: this process's page that is mapped at the address, or NULL */
simnic_uar_t *simnic_uar_by_address(uintptr_t address);

/* Thread engine: whether a poll would find anything. Needs no lock. */
bool simnic_uar_any_rung(void);

void simnic_uar_poll(void);


/* trap.c */

/* Takes over SIGBUS. Faults that are no doorbells go on to the program. */
void simnic_trap_install(void);


/* x86.c */

/* Reads the value of the store that faulted, and steps over the instruction.
 * Returns false, and changes nothing, for any other instruction. */
bool simnic_store_emulate(ucontext_t *context, simnic_store_t *store);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Device memory: a small supply on each ConnectX, which all processes share. A
 * program maps its allocations from its context's descriptor.
 */

#ifndef SIMNIC_DM_H_
#define SIMNIC_DM_H_

#include "memory/memory.h"

/* What the device reports as max_dm_size */
uint64_t simnic_dm_supply(const simnic_device_t *device);

/* Turns an offset in an allocation into a place in this process. Returns false
 * if the device's memory cannot be mapped. */
bool simnic_dm_locate(simnic_mem_t *mem);

void simnic_dm_after_fork(void);

simnic_handler_t simnic_alloc_dm, simnic_query_dm, simnic_destroy_dm;

#endif

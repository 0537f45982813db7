/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The memory that NICs reach, and shmem.h's allocation on top of it. A NIC's
 * address of a byte is never the CPU's, and each range has a key of its own.
 */

#ifndef CCBUF_TEST_NIC_MEMORY_H
#define CCBUF_TEST_NIC_MEMORY_H

#include <uct/ib/ccbuf/mem/shmem.h>

uct_ccbuf_shmem_t
nic_memory_add(const uct_ccbuf_device_t *device, void *address, size_t length);

void nic_memory_remove(uint32_t key);

/* The CPU's address; NULL unless the key is the device's, and covers it all */
void *nic_memory_find(const uct_ccbuf_device_t *device, uint32_t key,
                      uint64_t nic_address, size_t length);

/* Ranges of all devices */
unsigned nic_memory_count(void);

#endif

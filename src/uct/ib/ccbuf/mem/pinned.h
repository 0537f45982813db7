/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Direct registration: the user's own memory, pinned for a NIC that reaches
 * private memory. It only saves copies, so a range that cannot be pinned is no
 * error, and the caller serves it through staging.
 */

#ifndef UCT_CCBUF_PINNED_H_
#define UCT_CCBUF_PINNED_H_

#include "mr.h"

typedef struct {
    struct ibv_mr *mr;
    uint64_t nic_address; /* Of its first byte */
    size_t charge; /* Its whole pages, as the kernel counts them */
} uct_ccbuf_pinned_t;


/* Returns whether the range was pinned. limit is for the whole process. The key
 * never allows atomics. */
int uct_ccbuf_pinned_register(const uct_ccbuf_device_t *device, void *address,
                              size_t length, unsigned rights, size_t limit,
                              uct_ccbuf_pinned_t *pinned);


void uct_ccbuf_pinned_deregister(const uct_ccbuf_device_t *device,
                                 const uct_ccbuf_pinned_t *pinned);


/* In a forked child, which has pinned nothing yet */
void uct_ccbuf_pinned_disown(void);

#endif

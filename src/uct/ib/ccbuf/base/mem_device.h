/* SPDX-License-Identifier: BSD-3-Clause */

/* UCS_MEMORY_TYPE_RDMA: which domains give device memory, and its handles */

#ifndef UCT_CCBUF_MEM_DEVICE_H_
#define UCT_CCBUF_MEM_DEVICE_H_

#include "md.h"

/* NULL if the NIC can serve every access, as it must. Otherwise the cause and
 * the remedy. */
const char *uct_ccbuf_mem_device_obstacle(const uct_ccbuf_md_t *md);


/* Allocates for a handle that has its length and its rights. The range gets no
 * token, so no request can have a CPU touch it. */
ucs_status_t uct_ccbuf_mem_device_alloc(const uct_ccbuf_md_t *md,
                                        ucs_log_level_t level,
                                        uct_ccbuf_memh_t *memh);

#endif

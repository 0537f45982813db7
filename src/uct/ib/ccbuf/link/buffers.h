/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How an iface's pools grow and shrink. They share a budget, which leaves a
 * quarter of the process's shared memory to links and to the user. A pool grows
 * when it has run out, and gives back the blocks that lay unused for a whole
 * period.
 */

#ifndef UCT_CCBUF_BUFFERS_H_
#define UCT_CCBUF_BUFFERS_H_

#include "link.h"

/* Cleanup must follow, also after a failure */
ucs_status_t
uct_ccbuf_buffers_init(uct_ccbuf_link_iface_t *iface, unsigned max_cells);


void uct_ccbuf_buffers_cleanup(uct_ccbuf_link_iface_t *iface);


/* Set-up: grow the pools that have run out, and shrink them all if that is due
 */
void uct_ccbuf_buffers_maintain(uct_ccbuf_link_iface_t *iface);


/* Set-up: if shared memory is short, give back all free blocks */
void uct_ccbuf_buffers_make_room(uct_ccbuf_link_iface_t *iface);

#endif

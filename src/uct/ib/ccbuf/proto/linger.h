/* SPDX-License-Identifier: BSD-3-Clause */

/* How an iface takes leave of its peers, whose flushes may still need its
 * acknowledgements */

#ifndef UCT_CCBUF_LINGER_H_
#define UCT_CCBUF_LINGER_H_

#include "iface.h"


/* With the lock: closes each link by agreement, for a bounded time. No endpoint
 * may be left, and the progress thread must have stopped. */
void uct_ccbuf_linger(uct_ccbuf_iface_t *iface);


/* With the lock, for a process that exits: acknowledge all that has come. It
 * waits only for room to do so, and for a bounded time. */
void uct_ccbuf_linger_acknowledge(uct_ccbuf_iface_t *iface);

#endif

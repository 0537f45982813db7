/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Chooses links to close when queue pairs, descriptors or memory run short. A
 * chosen link is "recalled": both ends finish what they have begun, agree to
 * close it, and make a new one at their next operation. No endpoint notices.
 */

#ifndef UCT_CCBUF_RECLAIM_H_
#define UCT_CCBUF_RECLAIM_H_

#include "peer.h"

/*
 * Recall up to count links that have not been used lately, or with takes_busy
 * any. Returns how many of count are left to find. Those that are recalled
 * already count as found.
 */
unsigned uct_ccbuf_reclaim_links(uct_ccbuf_iface_t *iface, unsigned count,
                                 int takes_busy);


/* Links of ours that their peers have not answered yet */
unsigned uct_ccbuf_reclaim_count_unanswered(const uct_ccbuf_iface_t *iface);


/* Give the newest of those up. Otherwise ifaces that all call each other could
 * all be full. */
void uct_ccbuf_reclaim_unanswered(uct_ccbuf_iface_t *iface);

#endif

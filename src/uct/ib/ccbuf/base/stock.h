/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Withdraws UCX's own ways out of the node where they cannot work or would
 * leak. UCX has no interface for that, so we put a filter in front of the call
 * by which each of those components lists its domains. It asks for our role
 * each time, and lets everything through unless that says otherwise.
 */

#ifndef UCT_CCBUF_STOCK_H_
#define UCT_CCBUF_STOCK_H_

/* Covers the components that are loaded by now, each once */
void uct_ccbuf_stock_filter(void);

#endif

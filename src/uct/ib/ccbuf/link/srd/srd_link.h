/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A link on the SRD queue pair that all of an iface's peers share. The NIC
 * delivers each packet once, but in any order, so one that comes early waits in
 * private memory for its turn. Nothing that was delivered is ever sent again.
 *
 * A completion does not show that the peer's link has a packet: its queue
 * pair's number may have passed to another process. So the peer's CPU
 * acknowledges, which also bounds what it has to hold. RDMA goes by its
 * completions.
 *
 * srd_link.inl has the hot calls, srd_tx.c and srd_rx.c the rest of each
 * direction, and srd_link.c a link's life and its marks.
 */

#ifndef UCT_CCBUF_SRD_LINK_H_
#define UCT_CCBUF_SRD_LINK_H_

#include "srd_state.h"


extern const uct_ccbuf_link_ops_t uct_ccbuf_srd_link_ops;

#endif

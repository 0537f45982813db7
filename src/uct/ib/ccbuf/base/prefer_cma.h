/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeps a rendezvous between neighbours off the NIC.
 *
 * UCP stripes one over cma and every NIC that reaches the peer, and has no way
 * to ask what a lane costs for that peer. Our lane adds nothing there: it takes
 * two copies, on the cores that cma needs for its one. But UCP passes over a
 * domain whose key does not unpack as reachable, as it does with cuda_ipc's. So
 * the key of a rendezvous buffer names its owner's neighbourhood, and those who
 * are in it decline the key. Should cma not reach the owner after all, UCP
 * sends the data as active messages. A buffer that the NIC reaches takes no
 * copy, and is left to UCP.
 */

#ifndef UCT_CCBUF_PREFER_CMA_H_
#define UCT_CCBUF_PREFER_CMA_H_

#include <uct/ib/ccbuf/wire/rkey.h>

/* Marks the key, if the flags of its registration are those of a rendezvous */
void uct_ccbuf_prefer_cma_mark(uct_ccbuf_rkey_t *key, uint64_t flags);


/* Whether a neighbour of this process has marked the key */
int uct_ccbuf_prefer_cma_applies(const uct_ccbuf_rkey_t *key);

#endif

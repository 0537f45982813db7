/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What an iface says that its operations cost. UCP derives its choice of lanes,
 * and its eager and rendezvous thresholds, from these.
 */

#ifndef UCT_CCBUF_COST_H_
#define UCT_CCBUF_COST_H_

#include <uct/ib/ccbuf/proto/iface.h>

/* Sets the latency, the overhead, and the bandwidth of bulk data */
void uct_ccbuf_cost_query(const uct_ccbuf_iface_t *iface,
                          uct_iface_attr_t *attr);


ucs_status_t
uct_ccbuf_cost_estimate(uct_iface_h tl_iface, uct_ccbuf_abi_perf_attr_t *attr);

#endif

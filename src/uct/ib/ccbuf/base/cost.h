/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What an iface says that its operations cost.
 *
 * The query's figures travel in addresses and decide UCP's lanes, so they are
 * those of a typical server, and equal on all ranks. The estimate for one
 * operation decides only which protocol this rank starts, and its peer serves
 * any. So that takes the copy and cipher rates measured on this machine, unless
 * UCX_CCBUF_COPY_BW is set.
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

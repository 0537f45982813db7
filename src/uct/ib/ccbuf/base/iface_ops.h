/* SPDX-License-Identifier: BSD-3-Clause */

/* An iface's one table of operations, and those of them that span all endpoints
 */

#ifndef UCT_CCBUF_IFACE_OPS_H_
#define UCT_CCBUF_IFACE_OPS_H_

#include <uct/ib/ccbuf/link/link.h>

/* The table, with the hot entry points for such links filled in */
void uct_ccbuf_iface_get_ops(const uct_ccbuf_link_params_t *params,
                             uct_iface_ops_t *ops,
                             uct_ccbuf_abi_iface_ops_t *internal_ops);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether the process seals, and what it must be told or kept from if it does
 */

#ifndef UCT_CCBUF_SEAL_POLICY_H_
#define UCT_CCBUF_SEAL_POLICY_H_

#include "md.h"

/*
 * For an iface that is about to open. A fault is reported here and not by the
 * domain, since UCP would go on without a domain, on its other transports.
 */
ucs_status_t uct_ccbuf_seal_policy_prepare(const uct_ccbuf_md_t *md,
                                           uct_ccbuf_seal_params_t *params);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Where no lane takes an atomic, UCP sends it as a message, and the target's
 * CPU executes it. UCP does not look at the memory's type, so one on GPU memory
 * would crash the target.
 */

#ifndef UCT_CCBUF_UCP_ATOMICS_H_
#define UCT_CCBUF_UCP_ATOMICS_H_

#include "abi.h"

/* From now on UCP does not choose that protocol for memory that no CPU reaches,
 * and we say so at this level. If it has no other, it cancels the request. */
void uct_ccbuf_abi_keep_atomics_off_gpu(ucs_log_level_t level);

#endif

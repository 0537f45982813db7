/* SPDX-License-Identifier: BSD-3-Clause */

/* Who holds an iface's budgets, as text. Both calls want the iface's lock held.
 */

#ifndef UCT_CCBUF_HOLDERS_H_
#define UCT_CCBUF_HOLDERS_H_

#include "peer.h"

#include <ucs/datastruct/string_buffer.h>

/* What one peer holds of each budget, with no newline */
void uct_ccbuf_holders_describe_peer(const uct_ccbuf_peer_t *peer,
                                     ucs_string_buffer_t *text);


/* A line for each budget: its totals, and those that hold the most of it */
void uct_ccbuf_holders_describe_budgets(const uct_ccbuf_iface_t *iface,
                                        ucs_string_buffer_t *text);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* Reaching into the rest of UCX: its other components, and UCP's settings */

#ifndef UCT_CCBUF_NEIGHBOURS_H_
#define UCT_CCBUF_NEIGHBOURS_H_

#include "abi.h"

/* NULL if there is none of that name */
uct_component_h uct_ccbuf_abi_find_component(const char *name);


void uct_ccbuf_abi_for_each_component(void (*visit)(uct_component_h component));


/* Ends the process, with one line, if a second copy of UCX has damaged ours */
void uct_ccbuf_abi_check_copies(void);


/* NULL if the table has none of that name */
ucs_config_field_t *
uct_ccbuf_abi_find_setting(ucs_config_field_t *table, const char *name);


/* How UCP parses one of its settings, which may be changed. NULL if UCP is not
 * loaded. */
ucs_config_parser_t *uct_ccbuf_abi_ucp_parser(const char *setting);

#endif

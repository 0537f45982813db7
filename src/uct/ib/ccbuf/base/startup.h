/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Faults that must stop a program. UCP passes over a domain that fails to open,
 * and over a module that fails to load, but not over a component that fails to
 * list its domains. So these are checked then.
 */

#ifndef UCT_CCBUF_STARTUP_H_
#define UCT_CCBUF_STARTUP_H_

#include "role.h"

/* Logs the cause. The domains are those of the devices that the component is
 * about to list. If none works and the sockets can carry the job, the count
 * becomes 0. */
ucs_status_t uct_ccbuf_startup_check(uct_component_h component,
                                     const uct_ccbuf_md_config_t *config,
                                     const uct_ccbuf_role_t *role,
                                     const uct_md_resource_desc_t *domains,
                                     unsigned *count_p, int has_sockets);


/* For a UCX that the module does not fit: ends the process, if it is to be
 * sealed in a guest */
void uct_ccbuf_startup_abandon(void);

#endif

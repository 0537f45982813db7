/* SPDX-License-Identifier: BSD-3-Clause */

/* The part that ccbuf plays in this process, given its devices and its settings
 */

#ifndef UCT_CCBUF_ROLE_H_
#define UCT_CCBUF_ROLE_H_

#include "settings.h"

typedef struct {
    uct_ccbuf_ucx_tls_t tls;
    int has_bounce;
    int has_ordinary;
    unsigned offered; /* Our own names that the ordinary devices have */
    unsigned wanted; /* Those for which it lists an ordinary device too */
    int stands_in; /* For UCX's own transports, on a bounce device */
    unsigned in_use; /* The names that it lists and UCP accepts */
    int guards; /* It is sealed and in use, so nothing else may leave the node
                 */
    int hides_tcp;
    int is_required; /* It guards a confidential guest, so the program stops
                        without it */
} uct_ccbuf_role_t;


uct_ccbuf_role_t uct_ccbuf_role_of(const uct_ccbuf_md_config_t *config);


/* By the environment and ucx.conf. A malformed setting counts as not given. */
uct_ccbuf_role_t uct_ccbuf_role_now(void);


/* Our own names for the transports of a device of this name */
unsigned uct_ccbuf_role_own_names(const char *device_name);


/* The names that a device's transports are listed under */
unsigned uct_ccbuf_role_names(const uct_ccbuf_role_t *role,
                              const uct_ccbuf_device_t *device);


/* Whether CM_DEVICES comes to the network interfaces that it does not name */
int uct_ccbuf_role_takes_all_netdevs(const uct_ccbuf_role_t *role,
                                     const uct_ccbuf_md_config_t *config);

#endif

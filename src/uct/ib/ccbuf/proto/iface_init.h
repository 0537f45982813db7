/* SPDX-License-Identifier: BSD-3-Clause */

/* Sets up the protocol's part of an iface, on top of the links' part, and takes
 * it down */

#ifndef UCT_CCBUF_IFACE_INIT_H_
#define UCT_CCBUF_IFACE_INIT_H_

#include "iface.h"

/* UCX's base iface must be set up, and the rest zero */
ucs_status_t uct_ccbuf_iface_init(uct_ccbuf_iface_t *iface,
                                  const uct_ccbuf_port_t *port,
                                  const uct_ccbuf_link_params_t *link_params,
                                  const uct_ccbuf_iface_params_t *params);


/* No endpoint and no link may be left. Messages that were never delivered are
 * dropped. */
void uct_ccbuf_iface_cleanup(uct_ccbuf_iface_t *iface);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* Where an iface takes its datagrams: a UD queue pair, or a socket */

#ifndef UCT_CCBUF_DGRAM_H_
#define UCT_CCBUF_DGRAM_H_

#include "link.h"


ucs_status_t uct_ccbuf_dgram_init(uct_ccbuf_link_iface_t *iface);


void uct_ccbuf_dgram_cleanup(uct_ccbuf_link_iface_t *iface);


/* Set-up: the way to a port. A socket needs none, and gives NULL. */
ucs_status_t uct_ccbuf_dgram_get_ah(uct_ccbuf_link_iface_t *iface,
                                    const uct_ccbuf_port_addr_t *port,
                                    uct_ccbuf_ah_entry_t **entry_p);


void uct_ccbuf_dgram_put_ah(uct_ccbuf_link_iface_t *iface,
                            uct_ccbuf_ah_entry_t *entry);

#endif

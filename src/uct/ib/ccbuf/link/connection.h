/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The life of one link, whatever its kind: it drives the handshake's state
 * machine, repeats its datagrams, and takes the link down. link.h declares the
 * calls that the owner makes.
 */

#ifndef UCT_CCBUF_CONNECTION_H_
#define UCT_CCBUF_CONNECTION_H_

#include "link.h"

/* Set-up. level is for a lack of resources.  */
ucs_status_t uct_ccbuf_link_create(uct_ccbuf_link_iface_t *iface,
                                   const uct_ccbuf_link_request_t *request,
                                   ucs_log_level_t level,
                                   uct_ccbuf_link_t **link_p);


/* Send the datagram that the link's state calls for, and again until it is
 * answered */
void uct_ccbuf_link_repeat(uct_ccbuf_link_t *link, uct_ccbuf_time_t now);


/* Set-up: act on a control datagram that matches the link, and was admitted */
void uct_ccbuf_link_input(uct_ccbuf_link_t *link,
                          const uct_ccbuf_link_control_t *control,
                          int awaits_reply);

#endif

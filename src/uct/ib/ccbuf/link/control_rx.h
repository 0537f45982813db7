/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Control datagrams on their way in. A poll only queues them. The owner later
 * hands each back, with the link that it belongs to, to be authenticated and
 * acted on.
 */

#ifndef UCT_CCBUF_CONTROL_RX_H_
#define UCT_CCBUF_CONTROL_RX_H_

#include "link.h"

/* Queue what should be a control datagram, from private memory. sender_ip is
 * NULL unless it came from a socket. */
void uct_ccbuf_control_receive(uct_ccbuf_link_iface_t *iface, const void *data,
                               size_t length, const uint8_t *sender_ip);


/* Read the socket, if the iface has one that carries nothing else. Returns
 * whether there was a datagram. */
int uct_ccbuf_control_poll(uct_ccbuf_link_iface_t *iface);


/* Act on a completion of the datagram queue pair that carries no link's packet
 */
void uct_ccbuf_control_complete(uct_ccbuf_link_iface_t *iface,
                                uct_ccbuf_wc_type_t type, uct_ccbuf_wc_t wc);

#endif

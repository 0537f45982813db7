/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether, and how, one port reaches another */

#ifndef UCT_CCBUF_REACH_H_
#define UCT_CCBUF_REACH_H_

#include "port.h"

#define UCT_CCBUF_ADDR_STRING_SIZE 96


/* NULL if the address is well formed and fits ours; otherwise why not */
const char *uct_ccbuf_port_check_peer(const uct_ccbuf_port_t *port,
                                      const uct_ccbuf_port_addr_t *peer);

/* The same for the IP route to a peer that has passed that check */
const char *uct_ccbuf_port_check_route(const uct_ccbuf_port_t *port,
                                       const uct_ccbuf_port_addr_t *peer);

void uct_ccbuf_port_path(const uct_ccbuf_port_t *port,
                         const uct_ccbuf_port_addr_t *peer,
                         struct ibv_ah_attr *attr);

/* The LID or the IP address; with is_whole, all of it. Returns the buffer. */
const char *uct_ccbuf_port_addr_string(const uct_ccbuf_port_addr_t *addr,
                                       int is_whole, char *buffer, size_t size);


static inline unsigned uct_ccbuf_port_log_mtu(const uct_ccbuf_port_t *port,
                                              const uct_ccbuf_port_addr_t *peer)
{
    return (peer->log_mtu < port->addr.log_mtu) ? peer->log_mtu :
                                                  port->addr.log_mtu;
}

#endif

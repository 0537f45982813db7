/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Devices named after network interfaces. UCX's connection manager starts a
 * client and its server on a device with the name of their socket's interface.
 * tcp has such devices, but UCP would then stripe plaintext over it too.
 *
 * Ours is a datagram iface on a UDP socket, in a domain with no NIC. It offers
 * only active messages, at a poor price. So UCP takes it only for a peer that
 * no NIC reaches, and emulates the rest.
 */

#ifndef UCT_CCBUF_NETDEV_H_
#define UCT_CCBUF_NETDEV_H_

#include "md.h"


/* Those that the settings ask for; returns how many, up to
 * UCT_CCBUF_MAX_NETDEVS */
unsigned uct_ccbuf_netdev_list(const uct_ccbuf_role_t *role,
                               const uct_ccbuf_md_config_t *config,
                               uct_ccbuf_netdev_t *netdevs);


/* Logs an error if there is none of that name */
ucs_status_t
uct_ccbuf_netdev_find(const char *name, uct_ccbuf_netdev_t *netdev);


/* The address for the handshake of a port that does it without UD. Logs why if
 * none. */
ucs_status_t uct_ccbuf_netdev_for_handshake(const uct_ccbuf_md_config_t *config,
                                            const uct_ccbuf_port_t *port,
                                            uint8_t *ip);


/* Two ifaces with the same value reach each other by loopback */
uint64_t uct_ccbuf_netdev_node(void);


ucs_status_t uct_ccbuf_netdev_resolve(const uct_ccbuf_iface_config_t *config,
                                      uct_ccbuf_link_params_t *link_params,
                                      uct_ccbuf_iface_params_t *params);


void uct_ccbuf_netdev_limit(uct_iface_attr_t *attr);

#endif

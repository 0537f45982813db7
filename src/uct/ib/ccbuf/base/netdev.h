/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Devices named after network interfaces. UCX's connection manager starts a
 * client and its server on a device with the name of their socket's interface.
 * tcp has such devices, but UCP would then stripe plaintext over it too.
 *
 * Ours is a small datagram iface on the first NIC. It offers only active
 * messages, at a poor price, so UCP moves to the real devices once connected.
 */

#ifndef UCT_CCBUF_NETDEV_H_
#define UCT_CCBUF_NETDEV_H_

#include "md.h"

#define UCT_CCBUF_MAX_NETDEVS 32


/* Only one domain lists them: that of this device */
void uct_ccbuf_netdev_set_host(const char *device_name);


/* Returns how many it wrote, up to UCT_CCBUF_MAX_NETDEVS */
unsigned uct_ccbuf_netdev_list(const uct_ccbuf_md_t *md,
                               uct_ccbuf_abi_device_t *devices);


int uct_ccbuf_netdev_is_listed(const uct_ccbuf_md_t *md, const char *name);


ucs_status_t uct_ccbuf_netdev_resolve(const uct_ccbuf_iface_config_t *config,
                                      uct_ccbuf_link_params_t *link_params,
                                      uct_ccbuf_iface_params_t *params);


void uct_ccbuf_netdev_limit(uct_iface_attr_t *attr);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One port of a device: the address that it goes by, and the paths from it to
 * other ports.
 */

#ifndef UCT_CCBUF_PORT_H_
#define UCT_CCBUF_PORT_H_

#include "port_addr.h"
#include "device.h"

typedef struct {
    uct_ccbuf_device_t *device;
    char name[IBV_SYSFS_NAME_MAX + 4];
    uint8_t number;
    uint8_t gid_index;
    uint16_t pkey_index;
    int needs_grh;
    uct_ccbuf_port_addr_t addr;
    size_t max_message;
    double bandwidth; /* Bytes of payload a second */
} uct_ccbuf_port_t;


/* A port that cannot be used is logged at the given level */
ucs_status_t uct_ccbuf_port_init(uct_ccbuf_port_t *port,
                                 uct_ccbuf_device_t *device, unsigned number,
                                 ucs_log_level_t level);


/* NULL if the address is well formed and can be reached; otherwise why not */
const char *uct_ccbuf_port_check_peer(const uct_ccbuf_port_t *port,
                                      const uct_ccbuf_port_addr_t *peer);


void uct_ccbuf_port_path(const uct_ccbuf_port_t *port,
                         const uct_ccbuf_port_addr_t *peer,
                         struct ibv_ah_attr *attr);


static inline unsigned uct_ccbuf_port_log_mtu(const uct_ccbuf_port_t *port,
                                              const uct_ccbuf_port_addr_t *peer)
{
    return (peer->log_mtu < port->addr.log_mtu) ? peer->log_mtu :
                                                  port->addr.log_mtu;
}

#endif

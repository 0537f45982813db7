/* SPDX-License-Identifier: BSD-3-Clause */

/* One port of a device, and the address that it goes by */

#ifndef UCT_CCBUF_PORT_H_
#define UCT_CCBUF_PORT_H_

#include "port_addr.h"
#include "device.h"

#define UCT_CCBUF_PKEY_FULL   0x8000
#define UCT_CCBUF_PKEY_NUMBER 0x7fff


typedef struct {
    uct_ccbuf_device_t *device;
    char name[IBV_SYSFS_NAME_MAX + 4];
    uint8_t number;
    uint8_t gid_index;
    uint16_t pkey_index;
    uint8_t sl, traffic_class, hop_limit;

    unsigned netdev; /* The index of the GID's network interface, or 0 */
    uct_ccbuf_port_addr_t addr;
    size_t max_message;
    size_t max_rdma; /* The same, but on an EFA, whose messages are short */
    double bandwidth; /* Bytes of payload a second */
} uct_ccbuf_port_t;


/*
 * A port that cannot be used is logged at the given level. It gives
 * UCS_ERR_INVALID_PARAM if only a setting stands in the way.
 */
ucs_status_t uct_ccbuf_port_init(uct_ccbuf_port_t *port,
                                 uct_ccbuf_device_t *device, unsigned number,
                                 ucs_log_level_t level);

/* NULL if the port is active and still has its address; otherwise what is not
 */
const char *uct_ccbuf_port_verify(const uct_ccbuf_port_t *port);

#endif

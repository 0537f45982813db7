/* SPDX-License-Identifier: BSD-3-Clause */

/* How a port is reached. This is UCT's device address, and it has no verbs. */

#ifndef UCT_CCBUF_PORT_ADDR_H_
#define UCT_CCBUF_PORT_ADDR_H_

#include <ucs/sys/compiler_def.h>

#include <stdint.h>
#include <string.h>

enum {
    UCT_CCBUF_FABRIC_IB      = 1,
    UCT_CCBUF_FABRIC_ROCE_V1 = 2,
    UCT_CCBUF_FABRIC_ROCE_V2 = 3
};


typedef struct {
    uint8_t fabric;
    uint8_t log_mtu; /* Of the active MTU in bytes: 8 to 12 */
    uint16_t lid;
    uint16_t pkey;
    uint8_t gid[16];
    uint8_t needs_grh; /* It takes no packet without a global routing header */
} UCS_S_PACKED uct_ccbuf_port_addr_t;


static inline int uct_ccbuf_gid_is_ipv4(const uint8_t *gid)
{
    static const uint8_t prefix[12] = {0, 0, 0, 0, 0,    0,
                                       0, 0, 0, 0, 0xff, 0xff};

    return memcmp(gid, prefix, sizeof(prefix)) == 0;
}

#endif

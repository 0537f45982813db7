/* SPDX-License-Identifier: BSD-3-Clause */

/* How a port is reached. This is UCT's device address, and it has no verbs. */

#ifndef UCT_CCBUF_PORT_ADDR_H_
#define UCT_CCBUF_PORT_ADDR_H_

#include <ucs/sys/compiler_def.h>

#include <stdint.h>
#include <string.h>

/*
 * UCP shows our address to a stock transport of the same name. To that, these
 * are flags of a port that it does not reach, so it never sends to us.
 */
enum {
    UCT_CCBUF_FABRIC_IB      = 0x31,
    UCT_CCBUF_FABRIC_ROCE_V1 = 0x32,
    UCT_CCBUF_FABRIC_ROCE_V2 = 0x33,
    UCT_CCBUF_FABRIC_UDP =
            0x34, /* A network interface, whose address is the GID */
    UCT_CCBUF_FABRIC_EFA = 0x35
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

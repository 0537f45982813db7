/* SPDX-License-Identifier: BSD-3-Clause */

/* UCT's iface address, and the version that all of the wire format carries */

#ifndef UCT_CCBUF_ADDRESS_H_
#define UCT_CCBUF_ADDRESS_H_

#include <uct/ib/ccbuf/hw/port_addr.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the wire format is little-endian, and is read in place"
#endif

#define UCT_CCBUF_WIRE_VERSION 2


typedef enum {
    UCT_CCBUF_TRANSPORT_RC     = 1,
    UCT_CCBUF_TRANSPORT_UD     = 2,
    UCT_CCBUF_TRANSPORT_NETDEV = 3 /* Only in an address; its links are UD */
} uct_ccbuf_transport_t;


typedef struct {
    uint8_t version; /* First in every version */
    uint8_t transport;
    uint32_t qpn; /* Of the iface's datagram queue pair */
    uint64_t id; /* Random, so that a restarted peer is another peer */
    uint64_t node; /* UCX's id of the running kernel */
} UCS_S_PACKED uct_ccbuf_iface_addr_t;


/* A peer's datagram queue pair, and the way there */
typedef struct {
    uint64_t iface_id;
    uint32_t qpn;
    uct_ccbuf_port_addr_t port;
} uct_ccbuf_peer_addr_t;


/* UCX's connection manager puts its socket's address in the device's place */
typedef struct {
    uct_ccbuf_iface_addr_t iface;
    uct_ccbuf_port_addr_t port;
} UCS_S_PACKED uct_ccbuf_netdev_addr_t;

#endif

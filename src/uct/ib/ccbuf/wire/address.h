/* SPDX-License-Identifier: BSD-3-Clause */

/* UCT's iface address, and the version that all of the wire format carries */

#ifndef UCT_CCBUF_ADDRESS_H_
#define UCT_CCBUF_ADDRESS_H_

#include <uct/ib/ccbuf/hw/port_addr.h>

#include <stddef.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the wire format is little-endian, and is read in place"
#endif

#define UCT_CCBUF_WIRE_VERSION 2


typedef enum {
    UCT_CCBUF_TRANSPORT_RC     = 1,
    UCT_CCBUF_TRANSPORT_UD     = 2,
    UCT_CCBUF_TRANSPORT_NETDEV = 3, /* Only in an address; its links are UD */
    UCT_CCBUF_TRANSPORT_SRD    = 4
} uct_ccbuf_transport_t;


/* An address's flags */
enum {
    UCT_CCBUF_ADDR_SEALED = 1 << 0,
    UCT_CCBUF_ADDR_SOCKET = 1 << 1, /* It takes its datagrams on a UDP socket */
    UCT_CCBUF_ADDR_OOO    = 1 << 2, /* It has out-of-order placement */
    UCT_CCBUF_ADDR_KNOWN  = (1 << 3) - 1
};


typedef struct {
    uint8_t key[32]; /* Its public key; in open mode, its id and then zeros */
    uint8_t ip[16]; /* Only with a socket; as a GID has it */
} uct_ccbuf_addr_tail_t;


/* UCP's default format of addresses allows 63 bytes */
typedef struct {
    uint8_t version; /* First in every version */
    uint8_t transport;
    uint8_t flags;
    uint32_t qpn; /* Of the iface's datagram queue pair, or its socket's port */
    uint64_t node; /* UCX's id of the running kernel */
    uct_ccbuf_addr_tail_t tail;
} UCS_S_PACKED uct_ccbuf_iface_addr_t;


/* Where a peer takes datagrams, and the way there */
typedef struct {
    uint64_t iface_id; /* Random, so that a restarted peer is another peer */
    uint32_t qpn;
    uct_ccbuf_port_addr_t port;
    uint8_t flags;
    const uct_ccbuf_addr_tail_t *tail; /* As much of it as the flags call for */
} uct_ccbuf_peer_addr_t;


static inline size_t uct_ccbuf_addr_tail_size(unsigned flags)
{
    return (flags & UCT_CCBUF_ADDR_SOCKET) ?
                   sizeof(uct_ccbuf_addr_tail_t) :
           (flags & UCT_CCBUF_ADDR_SEALED) ?
                   offsetof(uct_ccbuf_addr_tail_t, ip) :
                   0;
}


static inline size_t uct_ccbuf_iface_addr_size(unsigned flags)
{
    return offsetof(uct_ccbuf_iface_addr_t, tail) +
           uct_ccbuf_addr_tail_size(flags | UCT_CCBUF_ADDR_SEALED);
}

#endif

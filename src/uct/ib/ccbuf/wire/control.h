/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The datagram that opens and closes connections. Its head is the same in every
 * wire version, so that any two versions can tell each other apart.
 */

#ifndef UCT_CCBUF_CONTROL_H_
#define UCT_CCBUF_CONTROL_H_

#include "address.h"

#include <stddef.h>

/* The smallest MTU */
#define UCT_CCBUF_MAX_CONTROL 256

#define UCT_CCBUF_NAME_SIZE 32

/* A required feature: the datagram is a uct_ccbuf_sealed_control_t */
#define UCT_CCBUF_FEATURE_SEALED 1

/* An optional feature: the sender's address has UCT_CCBUF_ADDR_OOO */
#define UCT_CCBUF_FEATURE_OOO 1


typedef enum {
    UCT_CCBUF_CONTROL_REJECT, /* No connection, for the given reason */
    UCT_CCBUF_CONTROL_HELLO, /* My offer; answer it */
    UCT_CCBUF_CONTROL_READY, /* My offer; I have had your answer */
    UCT_CCBUF_CONTROL_CLOSE, /* I have no more use for it. Have you? */
    UCT_CCBUF_CONTROL_KEEP, /* I have */
    UCT_CCBUF_CONTROL_BYE, /* My iface is closing */
    UCT_CCBUF_CONTROL_CLOSED, /* I have no such connection, or no longer */
    UCT_CCBUF_CONTROL_LAST
} uct_ccbuf_control_type_t;


typedef enum {
    UCT_CCBUF_REJECT_NONE,
    UCT_CCBUF_REJECT_VERSION,
    UCT_CCBUF_REJECT_FEATURES,
    UCT_CCBUF_REJECT_NO_IFACE, /* In CLOSED: my iface waits no longer */
    UCT_CCBUF_REJECT_LIMIT, /* In CLOSE: I need this link for another peer */
    UCT_CCBUF_REJECT_RESOURCES,
    UCT_CCBUF_REJECT_OFFER,
    UCT_CCBUF_REJECT_ACCESS, /* In CLOSED: my NIC has stopped the queue pair */
    UCT_CCBUF_REJECT_OPEN, /* This and the next are found from the address */
    UCT_CCBUF_REJECT_SEALED,
    UCT_CCBUF_REJECT_KEY,
    UCT_CCBUF_REJECT_CIPHER,
    UCT_CCBUF_REJECT_ATOMICS,
    UCT_CCBUF_REJECT_OOO
} uct_ccbuf_reject_t;


typedef struct {
    uint32_t zero; /* Tells it from a link's datagram */
    uint8_t version;
    uint8_t type;
    uint8_t reason;
    uint8_t transport;
    uint64_t src_iface, dst_iface;
    uint64_t src_conn, dst_conn; /* dst_conn is 0 until it is known */
    uint32_t src_qpn;
    uct_ccbuf_port_addr_t src_port;
    uint8_t is_stray; /* It answers a datagram for which there is no connection
                       */
} UCS_S_PACKED uct_ccbuf_control_head_t;


/* The most that the sender will take from the protocol above the link */
typedef struct {
    uint32_t chunk_size; /* Bytes in a chunk that it leases out */
    uint32_t am_window; /* The first credit for active messages, in units; may
                           be 0 */
    uint16_t requests; /* Unanswered requests */
    uint16_t leases; /* Lease slots */
} UCS_S_PACKED uct_ccbuf_limits_t;


/* What a link can do beside carrying frames. It has the bits that both ends
 * offer. */
enum {
    UCT_CCBUF_CAP_READ         = 1 << 0,
    UCT_CCBUF_CAP_WRITE        = 1 << 1,
    UCT_CCBUF_CAP_FETCH_ADD    = 1 << 2,
    UCT_CCBUF_CAP_COMPARE_SWAP = 1 << 3,
    /* A frame's arrival shows that the RDMA writes before it have landed */
    UCT_CCBUF_CAP_ORDERED_WRITES = 1 << 4,
    /* A mark also covers the RDMA that was posted with no context */
    UCT_CCBUF_CAP_ORDERED_COMPLETIONS = 1 << 5,
    /* RDMA may touch the user's shared memory, and not only staging */
    UCT_CCBUF_CAP_DIRECT = 1 << 6,
    /* A write into this end may pass one that its NIC has acknowledged. It is
     * enough that the peer says so. */
    UCT_CCBUF_CAP_RELAXED = 1 << 7,

    UCT_CCBUF_CAPS_ATOMICS = UCT_CCBUF_CAP_FETCH_ADD |
                             UCT_CCBUF_CAP_COMPARE_SWAP
};


/* How to send on the link */
typedef struct {
    uint32_t number; /* RC: the queue pair's. Others: the link's. */
    uint32_t psn; /* The first sequence number */
    uint64_t ring_address;
    uint32_t ring_rkey;
    uint32_t ring_size; /* SRD: the longest packet, with its immediate */
    uint16_t frames;
    uint8_t max_reads;
    uint8_t caps; /* UCT_CCBUF_CAP_xx */
} UCS_S_PACKED uct_ccbuf_offer_t;


typedef struct {
    uct_ccbuf_control_head_t head;
    uint16_t required_features; /* A peer that lacks one must refuse */
    uint8_t optional_features;
    uint8_t cipher;
    union {
        uct_ccbuf_offer_t offer; /* HELLO, READY */
        struct {
            uint32_t serial; /* CLOSE, KEEP: which attempt */
            uint16_t sent, received; /* CLOSE, BYE: frames on the link so far */
        } UCS_S_PACKED;
    };
    uct_ccbuf_limits_t limits;
    char name[UCT_CCBUF_NAME_SIZE]; /* host:pid, for messages */
} UCS_S_PACKED uct_ccbuf_control_t;


typedef struct {
    uct_ccbuf_control_t control;
    uint8_t proof[96]; /* A message of the handshake, or a MAC by its keys */
    uint8_t mac[16]; /* By the receiver's address, or a stray's by the sender's
                      */
} UCS_S_PACKED uct_ccbuf_sealed_control_t;


/*
 * Returns whether the bytes are a control datagram. If so, *reason_p says
 * whether we can take it; if we cannot, only the head is valid.
 */
int uct_ccbuf_control_parse(const void *data, size_t length,
                            uct_ccbuf_control_t *control,
                            uct_ccbuf_reject_t *reason_p);


/* The cause and the remedy, as the refused side should hear them */
const char *uct_ccbuf_reject_string(unsigned reason);

#endif

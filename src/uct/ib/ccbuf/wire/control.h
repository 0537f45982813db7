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

#define UCT_CCBUF_FEATURE_SEALED \
    1 /* Required; seal.h has the datagram's rest */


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
    UCT_CCBUF_REJECT_NO_IFACE,
    UCT_CCBUF_REJECT_LIMIT,
    UCT_CCBUF_REJECT_RESOURCES,
    UCT_CCBUF_REJECT_OFFER,
    UCT_CCBUF_REJECT_ACCESS, /* In CLOSED: my NIC has stopped the queue pair */
    UCT_CCBUF_REJECT_OPEN, /* I do not seal */
    UCT_CCBUF_REJECT_SEALED, /* I do */
    UCT_CCBUF_REJECT_KEY,
    UCT_CCBUF_REJECT_CIPHER,
    UCT_CCBUF_REJECT_ATOMICS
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
    uint8_t reserved;
} UCS_S_PACKED uct_ccbuf_control_head_t;


/* What the sender will take from the layer above the link */
typedef struct {
    uint32_t chunk_size;
    uint16_t am_window; /* The first credit for active messages, in units */
    uint16_t requests;
    uint32_t leases;
} UCS_S_PACKED uct_ccbuf_terms_t;


/* How to send on the link */
typedef struct {
    uint32_t number; /* RC: the queue pair's. UD: the link's. */
    uint32_t psn; /* The first sequence number */
    uint64_t ring_address;
    uint32_t ring_rkey;
    uint32_t ring_size;
    uint16_t frames;
    uint8_t max_reads;
    uint8_t has_atomics;
} UCS_S_PACKED uct_ccbuf_offer_t;


typedef struct {
    uct_ccbuf_control_head_t head;
    uint16_t required_features; /* A peer that lacks one must refuse */
    uint16_t optional_features;
    uint32_t serial; /* CLOSE, KEEP: which attempt */
    uint16_t sent, received; /* CLOSE, BYE: frames on the link so far */
    uct_ccbuf_offer_t offer;
    uct_ccbuf_terms_t terms;
    char name[UCT_CCBUF_NAME_SIZE]; /* host:pid, for messages */
} UCS_S_PACKED uct_ccbuf_control_t;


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

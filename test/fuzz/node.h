/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Real ifaces on the simulated NIC, in pairs: the node under test, and a peer
 * that the input steers. No progress thread runs them, so the targets
 * may reach into them with no lock. A pair is opened once and reset after each
 * input, and the reset checks that every resource has come back.
 */

#ifndef FUZZ_NODE_H_
#define FUZZ_NODE_H_

#include "fuzz.h"

#include <bench/uct_ifaces.h>
#include <uct/ib/ccbuf/proto/peer.h>

#define NODE_AM_ID 0

/* Small, so that short inputs reach the limits */
#define NODE_MAX_BCOPY 12288

typedef struct {
    uct_iface_h iface;
    uct_ccbuf_iface_t *proto; /* The same, as each layer sees it */
    uct_ccbuf_link_iface_t *links;
    uct_ep_h ep; /* To the other side, or NULL */
    uct_ccbuf_iface_addr_t address;
    int tx_credits;
} node_t;

typedef struct {
    unsigned index; /* On the NIC, below NODE_PAIRS */
    int is_sealed;
    pair_t pair;
    node_t node, peer;
} nodes_t;

/* Either transport, open or sealed */
#define NODE_PAIRS 4

nodes_t *nodes_take(input_t *input);

/* On the loopback interface, open or sealed */
nodes_t *nodes_take_sockets(input_t *input);


void nodes_reset(nodes_t *nodes);

ucs_status_t node_create_ep(node_t *node, const void *device_address,
                            const void *iface_address);

/* Have an endpoint, and send a message if it can, which opens the link */
ucs_status_t node_greet(node_t *from, const node_t *to);

void node_destroy_ep(node_t *node);

/* Returns whether anything happened */
unsigned node_progress(node_t *node);

/* As the progress thread would; with a time, as if it were that much later */
unsigned node_poll(node_t *node, uct_ccbuf_time_t later);

/* NULL if there is none, or it is down */
uct_ccbuf_link_t *node_link(const node_t *from, const node_t *to);

#endif

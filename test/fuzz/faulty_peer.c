/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * faulty_peer refusal|interruption|ring|gap: a peer that has the job key makes
 * one mistake that the fuzzer is unlikely to find. What the other side makes of
 * it is in the log, and all its resources must come back with the link.
 */

#include "config.h"

#include "node.h"

#include <uct/ib/ccbuf/proto/frame_tx.h>

#define SEALED_RC 2
#define SEALED_UD 3


static uct_ccbuf_peer_t *connect_nodes(nodes_t *nodes)
{
    while (node_greet(&nodes->node, &nodes->peer) != UCS_OK) {
        node_progress(&nodes->node);
        node_progress(&nodes->peer);
    }

    do {
        node_progress(&nodes->peer);
        node_progress(&nodes->node);
    } while (uct_ep_flush(nodes->node.ep, 0, NULL) != UCS_OK);

    while (node_progress(&nodes->peer) + node_progress(&nodes->node) > 0) {
    }

    return node_link(&nodes->peer, &nodes->node)->owner;
}

/* A flush is no request, and has no key that could be refused */
static void refuse_a_flush(nodes_t *nodes, uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_frame_reply_t reply = {peer->rx.executed + 1};

    CHECK(node_greet(&nodes->node, &nodes->peer));
    REQUIRE(uct_ep_flush(nodes->node.ep, 0, NULL) == UCS_INPROGRESS);
    REQUIRE(uct_ccbuf_frame_send(peer, UCT_CCBUF_FRAME_REPLY,
                                 UCS_REGION_BAD_RANGE, &reply, NULL, 0));
}

static void interrupt_a_message(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_frame_place_t first_half = {.message = {.total = 16}};
    uint64_t data                      = 0;

    REQUIRE(uct_ccbuf_frame_send(peer, UCT_CCBUF_FRAME_AM_PART, NODE_AM_ID,
                                 &first_half, &data, sizeof(data)));
    REQUIRE(uct_ccbuf_frame_send(peer, UCT_CCBUF_FRAME_AM, NODE_AM_ID, NULL,
                                 &data, sizeof(data)));
}

/* The size of a ring must be a power of two */
static void offer_an_odd_ring(nodes_t *nodes)
{
    nodes->peer.links->params.ring_size = 3 * UCT_CCBUF_RC_MIN_RING;
    node_greet(&nodes->peer, &nodes->node);
}

/* The other side holds the second packet, and the first never comes */
static void leave_a_gap(nodes_t *nodes, uct_ccbuf_peer_t *peer)
{
    ++uct_ccbuf_ud(peer->link)->tx.next;
    CHECK(node_greet(&nodes->peer, &nodes->node));
}

int main(int argc, char **argv)
{
    uint8_t kind;
    input_t input = {&kind, sizeof(kind)};
    nodes_t *nodes;
    unsigned turns;

    REQUIRE(argc == 2);
    kind  = (strcmp(argv[1], "gap") == 0) ? SEALED_UD : SEALED_RC;
    nodes = nodes_take(&input);
    if (strcmp(argv[1], "refusal") == 0) {
        refuse_a_flush(nodes, connect_nodes(nodes));
    } else if (strcmp(argv[1], "ring") == 0) {
        offer_an_odd_ring(nodes);
    } else if (kind == SEALED_UD) {
        leave_a_gap(nodes, connect_nodes(nodes));
    } else {
        interrupt_a_message(connect_nodes(nodes));
    }

    /* The simulated NIC has delivered them by now */
    for (turns = 0; turns < 100; ++turns) {
        node_progress(&nodes->node);
    }

    if (kind == SEALED_UD) {
        printf("packets held: %u\n",
               uct_ccbuf_ud_iface(nodes->node.links)->held);
    }

    nodes_reset(nodes);
    return EXIT_SUCCESS;
}

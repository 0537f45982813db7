/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * faulty_peer refusal|interruption: a peer that has the job key sends one
 * sequence of frames that the fuzzer is unlikely to find. What the other side
 * makes of it is in the log.
 */

#include "config.h"

#include "node.h"

#include <uct/ib/ccbuf/proto/frame_tx.h>

#define SEALED_RC 2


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

int main(int argc, char **argv)
{
    const uint8_t kind     = SEALED_RC;
    input_t input          = {&kind, sizeof(kind)};
    nodes_t *nodes         = nodes_take(&input);
    uct_ccbuf_peer_t *peer = connect_nodes(nodes);
    unsigned turns;

    REQUIRE(argc == 2);
    if (strcmp(argv[1], "refusal") == 0) {
        refuse_a_flush(nodes, peer);
    } else {
        interrupt_a_message(peer);
    }

    /* The simulated NIC has delivered them by now */
    for (turns = 0; turns < 100; ++turns) {
        node_progress(&nodes->node);
    }

    return EXIT_SUCCESS;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Control datagrams, into a real iface in any state of a connection, between
 * those of an honest peer. On a sealed iface, one that is not authentic must
 * open no link and change none that is up.
 */

#include "config.h"

#include "node.h"

#include <uct/ib/ccbuf/link/dgram.h>
#include <uct/ib/ccbuf/rc/rc_link.h>

#define MAX_STEPS 64

enum {
    NAMES_LINK = 1 << 3, /* Below this is the type */
    IS_NEWER   = 1 << 4,
    IS_CUT     = 1 << 5,
    IS_SIGNED  = 1 << 6,
    IS_ALTERED = 1 << 7 /* After it was signed */
};

static void check_parse(const void *data, size_t length)
{
    uct_ccbuf_control_t control;
    uct_ccbuf_reject_t reason;
    const char *c;

    if (!uct_ccbuf_control_parse(data, length, &control, &reason)) {
        return;
    }

    REQUIRE(memchr(control.name, '\0', sizeof(control.name)) != NULL);
    for (c = control.name; *c != '\0'; ++c) {
        REQUIRE((*c >= ' ') && (*c <= '~'));
    }

    if (reason == UCT_CCBUF_REJECT_NONE) {
        REQUIRE(length >= sizeof(control));
        REQUIRE(control.head.type < UCT_CCBUF_CONTROL_LAST);
        REQUIRE(control.terms.leases <= UCT_CCBUF_MAX_LEASES);
        REQUIRE(control.terms.chunk_size >= UCT_CCBUF_MIN_CHUNK);
    }
}

/* What the peer might well have sent */
static void
compose(const nodes_t *nodes, unsigned choice, uct_ccbuf_control_t *control)
{
    const uct_ccbuf_link_t *link = node_link(&nodes->node, &nodes->peer);

    uct_ccbuf_dgram_prepare(nodes->peer.hub, choice % NAMES_LINK,
                            nodes->node.hub->id, control);
    control->head.src_conn = 1;
    control->serial        = 1;
    control->offer         = (uct_ccbuf_offer_t){.number    = 1,
                                                 .ring_size = UCT_CCBUF_RC_MIN_RING,
                                                 .frames    = 16,
                                                 .max_reads = 1};
    if ((link != NULL) && (link->handshake.peer_id != 0)) {
        control->head.src_conn = link->handshake.peer_id +
                                 !!(choice & IS_NEWER);
    }

    if ((link != NULL) && (choice & NAMES_LINK)) {
        control->head.dst_conn = link->handshake.id;
    }
}

/* Returns whether the node must take it for the peer's */
static int sign(const uct_ccbuf_keyring_t *keyring, unsigned choice,
                size_t length, input_t *input,
                uct_ccbuf_signed_control_t *datagram)
{
    size_t offset;

    if ((keyring == NULL) || !(choice & (IS_SIGNED | IS_ALTERED))) {
        return keyring == NULL;
    }

    REQUIRE(uct_ccbuf_control_sign(uct_ccbuf_keyring_find(keyring, NULL),
                                   datagram));
    if (!(choice & IS_ALTERED) || (length == 0)) {
        return 1;
    }

    /* From the end, where the tag is: all else then looks right */
    offset = length - 1 - (take(input, 1) % length);
    ((uint8_t *)datagram)[offset] ^= 1 + (take(input, 1) % 255);
    return 0;
}

static void inject(nodes_t *nodes, input_t *input)
{
    uct_ccbuf_hub_t *hub                = nodes->node.hub;
    uct_ccbuf_link_t *link              = node_link(&nodes->node, &nodes->peer);
    unsigned choice                     = take(input, 1);
    uint64_t next_conn_id               = hub->next_conn_id;
    uct_ccbuf_signed_control_t datagram = {0};
    uct_ccbuf_handshake_t before        = {0};
    size_t length                       = sizeof(datagram);
    int is_authentic;
    void *bytes;

    compose(nodes, choice, &datagram.control);
    if (hub->keyring != NULL) {
        datagram.control.required_features = UCT_CCBUF_FEATURE_SEALED;
        datagram.cipher                    = hub->keyring->params.cipher;
    }

    take_damage(input, &datagram, sizeof(datagram));
    length -= (choice & IS_CUT) ? (1 + (take(input, 1) % length)) : 0;
    is_authentic = sign(hub->keyring, choice, length, input, &datagram);
    if (link != NULL) {
        before = link->handshake;
    }

    bytes = exact_copy(&datagram, length);
    check_parse(bytes, length);
    uct_ccbuf_dgram_control(hub, bytes, length);
    free(bytes);

    /* A link stays allocated until the engine follows it */
    if ((link != NULL) && (before.state != UCT_CCBUF_STATE_CONNECTING)) {
        REQUIRE(link->handshake.peer_id == before.peer_id);
        REQUIRE(link->handshake.state != UCT_CCBUF_STATE_CONNECTING);
    }

    if (!is_authentic) {
        REQUIRE(hub->next_conn_id == next_conn_id);
        REQUIRE((link == NULL) || (link->handshake.state == before.state) ||
                ((before.state < UCT_CCBUF_STATE_UP) &&
                 (link->handshake.state == UCT_CCBUF_STATE_DOWN)));
    }

    uct_ccbuf_engine_settle(nodes->node.engine);
}

static void step(nodes_t *nodes, input_t *input)
{
    unsigned choice = take(input, 1);
    node_t *node    = (choice & 8) ? &nodes->peer : &nodes->node;
    node_t *other   = (choice & 8) ? &nodes->node : &nodes->peer;

    switch (choice % 8) {
    case 0:
        node_greet(node, other);
        break;
    case 1:
        node_progress(node);
        node_progress(other);
        break;
    case 2:
        node_progress(node);
        break;
    case 3:
        node_destroy_ep(node);
        break;
    case 4:
        /* Long enough to repeat a request, or to give it up */
        uct_ccbuf_hub_expire(node->hub,
                             uct_ccbuf_now() +
                                     (take(input, 1) * 500 * UCT_CCBUF_MSEC));
        uct_ccbuf_engine_settle(node->engine);
        break;
    default:
        inject(nodes, input);
        break;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input_t input  = {data, size};
    nodes_t *nodes = nodes_take(&input);
    unsigned steps;

    check_parse(data, size);
    for (steps = 0; (steps < MAX_STEPS) && (input.left > 0); ++steps) {
        step(nodes, &input);
    }

    nodes_reset(nodes);
    return 0;
}

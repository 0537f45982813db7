/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Control datagrams, into a real iface in any state of a connection, between
 * those of an honest peer. On a sealed iface, one from a sender
 * without the address must open no link and change none that is up. With the
 * address but no keys, it must bind none, and can only end one.
 */

#include "config.h"

#include "node.h"

#include <uct/ib/ccbuf/link/control_rx.h>
#include <uct/ib/ccbuf/link/control_tx.h>
#include <uct/ib/ccbuf/link/rc/rc_link.h>
#include <uct/ib/ccbuf/proto/progress.h>

#define MAX_STEPS 64

enum {
    NAMES_LINK = 1 << 3, /* Below this is the type */
    IS_NEWER   = 1 << 4,
    IS_CUT     = 1 << 5,
    IS_SIGNED  = 1 << 6,
    IS_ALTERED = 1 << 7 /* After it was signed */
};

/* What the sender of a datagram has */
typedef enum {
    HAS_NOTHING,
    HAS_ADDRESS,
    HAS_KEYS
} standing_t;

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
        REQUIRE(control.limits.leases <= UCT_CCBUF_MAX_LEASES);
        REQUIRE(control.limits.chunk_size >= UCT_CCBUF_MIN_CHUNK);
    }
}

/* What the peer might well have sent */
static void
compose(const nodes_t *nodes, unsigned choice, uct_ccbuf_control_t *control)
{
    const uct_ccbuf_link_t *link = node_link(&nodes->node, &nodes->peer);

    uct_ccbuf_control_prepare(nodes->peer.links, choice % NAMES_LINK,
                              nodes->node.links->id, control);
    control->head.src_conn = 1;
    /* The serial number of a close lies where the number of an offer does */
    control->offer =
            (uct_ccbuf_offer_t){.number    = 1,
                                .ring_size = UCT_CCBUF_RC_MIN_RING,
                                .frames    = 16,
                                .max_reads = 1,
                                .caps      = nodes->node.links->params.caps};
    if ((link != NULL) && (link->handshake.peer_id != 0)) {
        control->head.src_conn = link->handshake.peer_id +
                                 !!(choice & IS_NEWER);
    }

    if ((link != NULL) && (choice & NAMES_LINK)) {
        control->head.dst_conn = link->handshake.id;
    }
}

/* As the peer would: its offer, its answer, or a later datagram */
static int prove(const nodes_t *nodes, uct_ccbuf_sealed_control_t *datagram)
{
    const uct_ccbuf_link_t *link = node_link(&nodes->node, &nodes->peer);
    uct_ccbuf_keyring_t *keyring = nodes->peer.links->keyring;
    int opens = uct_ccbuf_handshake_opens(&datagram->control.head);
    uct_ccbuf_link_keys_t *keys;
    int is_done;

    if (!opens && (link == NULL)) {
        return 0;
    } else if (!opens &&
               (datagram->control.head.type != UCT_CCBUF_CONTROL_HELLO)) {
        return uct_ccbuf_link_keys_prove(link->keys, datagram);
    }

    keys    = uct_ccbuf_link_keys_create(keyring, UCT_CCBUF_KEYS_ANSWERING);
    is_done = opens ? uct_ccbuf_link_keys_write_offer(
                              keys, keyring, nodes->node.address.tail.key,
                              datagram) :
                      ((uct_ccbuf_link_keys_read_offer(keys, keyring,
                                                       &link->keys->greeting) ==
                        UCS_OK) &&
                       uct_ccbuf_link_keys_write_answer(keys, datagram));
    uct_ccbuf_link_keys_destroy(keys);
    return is_done;
}

static standing_t sign(const nodes_t *nodes, unsigned choice, size_t length,
                       input_t *input, uct_ccbuf_sealed_control_t *datagram)
{
    const node_t *signer = datagram->control.head.is_stray ? &nodes->peer :
                                                             &nodes->node;
    int has_keys;

    if (!nodes->is_sealed || !(choice & (IS_SIGNED | IS_ALTERED))) {
        return nodes->is_sealed ? HAS_NOTHING : HAS_KEYS;
    }

    has_keys = (take(input, 1) < 192) && prove(nodes, datagram);
    REQUIRE(uct_ccbuf_address_sign(signer->address.tail.key,
                                   nodes->peer.links->dgram.socket.ip,
                                   datagram));
    if (!(choice & IS_ALTERED) || (length == 0)) {
        return has_keys ? HAS_KEYS : HAS_ADDRESS;
    }

    /* From the end, where the MAC is: all else then looks right */
    length -= 1 + (take(input, 1) % length);
    ((uint8_t *)datagram)[length] ^= 1 + (take(input, 1) % 255);
    return HAS_NOTHING;
}

static void inject(nodes_t *nodes, input_t *input)
{
    uct_ccbuf_link_iface_t *links       = nodes->node.links;
    unsigned choice                     = take(input, 1);
    uct_ccbuf_sealed_control_t datagram = {0};
    uct_ccbuf_handshake_t before        = {0};
    size_t length                       = sizeof(datagram);
    uct_ccbuf_link_t *link;
    uint64_t next_link_id;
    standing_t standing;
    void *bytes;

    /* What is left over from earlier steps must not pass for this datagram's
     * effect */
    uct_ccbuf_iface_lock(nodes->node.proto);
    uct_ccbuf_progress_finish(nodes->node.proto);
    uct_ccbuf_iface_unlock(nodes->node.proto);
    link         = node_link(&nodes->node, &nodes->peer);
    next_link_id = links->next_link_id;

    compose(nodes, choice, &datagram.control);
    take_damage(input, &datagram, sizeof(datagram));
    length -= (choice & IS_CUT) ? (1 + (take(input, 1) % length)) : 0;
    standing = sign(nodes, choice, length, input, &datagram);
    if (link != NULL) {
        before = link->handshake;
    }

    bytes = exact_copy(&datagram, length);
    check_parse(bytes, length);
    uct_ccbuf_iface_lock(nodes->node.proto);
    memset(links->deaf_until, 0, sizeof(links->deaf_until));
    uct_ccbuf_control_receive(links, bytes, length, NULL);
    uct_ccbuf_progress_finish(nodes->node.proto);
    uct_ccbuf_iface_unlock(nodes->node.proto);
    free(bytes);

    link = node_link(&nodes->node, &nodes->peer);
    link = ((link != NULL) && (link->handshake.id == before.id)) ? link : NULL;
    if ((link != NULL) && (before.state != UCT_CCBUF_STATE_CONNECTING)) {
        REQUIRE(link->handshake.peer_id == before.peer_id);
        REQUIRE(link->handshake.state != UCT_CCBUF_STATE_CONNECTING);
    }

    if (standing != HAS_KEYS) {
        REQUIRE(links->next_link_id == next_link_id);
        REQUIRE((link != NULL) ? (link->handshake.state == before.state) :
                                 ((standing == HAS_ADDRESS) ||
                                  (before.state < UCT_CCBUF_STATE_UP)));
    }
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
        node_poll(node, take(input, 1) * 500 * UCT_CCBUF_MSEC);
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

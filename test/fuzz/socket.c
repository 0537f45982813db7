/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Any bytes, through the kernel, into the socket of a connected iface. Sealed,
 * they must deliver nothing, get no answer and leave the link as it was.
 */

#include "node.h"

#include <uct/ib/ccbuf/link/control_tx.h>
#include <uct/ib/ccbuf/link/ud/ud_link.h>


#define MAX_STEPS  32
#define MAX_ROUNDS 100000

typedef union {
    uct_ccbuf_sealed_control_t sealed;
    uct_ccbuf_ud_hdr_t hdr;
    char bytes[(1 << UCT_CCBUF_SOCKET_LOG_MTU) + 64];
} datagram_t;

static uct_ccbuf_socket_t outsider;


static int is_open(const node_t *from, const node_t *to)
{
    return (node_link(from, to) != NULL) &&
           uct_ccbuf_link_is_open(node_link(from, to));
}

static void connect_nodes(nodes_t *nodes)
{
    unsigned rounds = 0;

    while (!is_open(&nodes->node, &nodes->peer) ||
           !is_open(&nodes->peer, &nodes->node)) {
        REQUIRE(++rounds < MAX_ROUNDS);
        node_greet(&nodes->peer, &nodes->node);
        node_progress(&nodes->node);
        node_poll(&nodes->peer, 0);
    }

    /* So that all that comes from now on is the outsider's */
    while ((node_progress(&nodes->peer) + node_progress(&nodes->node)) > 0) {
    }
}

/* All that can be read off the wire is right, to begin with. Returns the
 * length. */
static size_t compose(const nodes_t *nodes, const uct_ccbuf_link_t *link,
                      input_t *input, datagram_t *datagram)
{
    const uct_ccbuf_ud_link_t *ud = uct_ccbuf_ud(link);
    uct_ccbuf_control_t *control  = &datagram->sealed.control;
    unsigned choice               = take(input, 1);
    size_t start                  = 0, length;

    memset(datagram, 0, sizeof(*datagram));
    if ((choice % 4) == 1) {
        datagram->hdr = (uct_ccbuf_ud_hdr_t){ud->number | (choice & 0xfcu)
                                                                  << 24,
                                             ud->rx.next + (take(input, 1) % 4),
                                             ud->tx.acked};
        start         = sizeof(datagram->hdr);
    } else if ((choice % 4) > 1) {
        uct_ccbuf_control_prepare(nodes->peer.links, (choice / 4) % 8,
                                  nodes->node.links->id, control);
        control->head.src_qpn  = outsider.port;
        control->head.src_conn = link->handshake.peer_id + !!(choice & 32);
        control->head.dst_conn = (choice & 64) ? 0 : link->handshake.id;
        control->head.is_stray = choice / 128;
        start                  = sizeof(*control);
    }

    length = take(input, 1);
    length = (length < 224) ?
                     length :
                     (sizeof(*datagram) - start - (4 * (255 - length)));
    take_bytes(input, datagram->bytes + start, (length < 128) ? length : 128);
    take_damage(input, datagram, sizeof(datagram->sealed));
    return start + length;
}

/* No answer may go to a port that the input has made up */
static void keep_to_our_ports(datagram_t *datagram)
{
    if (datagram->hdr.word == 0) {
        datagram->sealed.control.head.src_qpn = outsider.port;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input_t input                       = {data, size};
    nodes_t *nodes                      = nodes_take_sockets(&input);
    const uct_ccbuf_link_iface_t *links = nodes->node.links;
    uint8_t ip[UCT_CCBUF_IP_SIZE];
    const uct_ccbuf_link_t *link;
    uint64_t next_link_id;
    datagram_t datagram;
    uint32_t next_packet;
    unsigned steps;
    size_t length;

    if (outsider.port == 0) {
        CHECK(uct_ccbuf_socket_open(&outsider, &links->port,
                                    &links->params.socket, MAX_STEPS, 0));
    }

    connect_nodes(nodes);
    link         = node_link(&nodes->node, &nodes->peer);
    next_link_id = links->next_link_id;
    next_packet  = uct_ccbuf_ud(link)->rx.next;

    for (steps = 0; (steps < MAX_STEPS) && (input.left > 0) && (link != NULL);
         ++steps) {
        length = compose(nodes, link, &input, &datagram);
        keep_to_our_ports(&datagram);
        uct_ccbuf_socket_send(&outsider, outsider.ip, links->dgram.socket.port,
                              &datagram, length);
        while (node_progress(&nodes->node) > 0) {
        }

        link = node_link(&nodes->node, &nodes->peer);
        if (nodes->is_sealed) {
            REQUIRE((link != NULL) &&
                    (link->handshake.state == UCT_CCBUF_STATE_UP));
            REQUIRE(uct_ccbuf_ud(link)->rx.next == next_packet);
            REQUIRE(links->next_link_id == next_link_id);
        }
    }

    nodes_reset(nodes);
    while (uct_ccbuf_socket_read(&outsider, &datagram, sizeof(datagram),
                                 &length, ip)) {
        REQUIRE(!nodes->is_sealed);
    }

    return 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "describe.h"
#include "holders.h"
#include "lease_client.h"
#include "op.h"

#include <inttypes.h>


void uct_ccbuf_describe_counters(const uct_ccbuf_iface_t *iface,
                                 uct_ccbuf_counter_t *counters)
{

    const uct_ccbuf_link_iface_t *super = &iface->super;
    const uct_ccbuf_counter_t all[]     = {
            {"connections", super->num_links},
            {"bytes_in_frames", iface->counters.in_frames},
            {"bytes_shared_shared", iface->counters.by_rdma[1][1]},
            {"bytes_private_shared", iface->counters.by_rdma[0][1]},
            {"bytes_shared_private", iface->counters.by_rdma[1][0]},
            {"bytes_private_private", iface->counters.by_rdma[0][0]},
            {"retransmissions", super->counters.retransmissions},
            {"credit_stalls", iface->counters.credit_stalls},
            {"rejected", super->counters.rejected + super->cq.rejected},
            {"shared_memory", ucs_slab_usage()},
    };

    UCS_STATIC_ASSERT(ucs_static_array_size(all) == UCT_CCBUF_NUM_COUNTERS);
    memcpy(counters, all, sizeof(all));
}

static void uct_ccbuf_describe_op(const uct_ccbuf_op_t *op, const char *awaited,
                                  ucs_string_buffer_t *text)
{
    ucs_string_buffer_appendf(text, "%s",
                              (op != NULL) ? uct_ccbuf_op_name(op->type) :
                                             "one with no owner");
    if ((op != NULL) && (op->type < UCT_CCBUF_OP_FLUSH)) {
        ucs_string_buffer_appendf(text, " of %zu bytes", op->length);
    }

    ucs_string_buffer_appendf(text, ", waiting for %s", awaited);
}

static const uct_ccbuf_op_t *
uct_ccbuf_describe_first(const ucs_list_link_t *frags)
{
    return ucs_container_of(frags->next, uct_ccbuf_frag_t, in_peer)->op;
}

/* Work passes from the queue to the NIC and the peer, so look there first */
static void uct_ccbuf_describe_oldest(const uct_ccbuf_peer_t *peer,
                                      ucs_string_buffer_t *text)
{
    int wants_lease = (peer->leases != NULL) && (peer->leases->asked != 0) &&
                      !peer->leases->is_refused;

    if (!ucs_list_is_empty(&peer->requests)) {
        uct_ccbuf_describe_op(uct_ccbuf_describe_first(&peer->requests),
                              "the peer's CPU", text);
    } else if (!ucs_list_is_empty(&peer->posted)) {
        uct_ccbuf_describe_op(uct_ccbuf_describe_first(&peer->posted),
                              "an acknowledgement", text);
    } else if (!ucs_list_is_empty(&peer->marks)) {
        uct_ccbuf_describe_op(ucs_container_of(peer->marks.next, uct_ccbuf_op_t,
                                               in_queue),
                              "an acknowledgement", text);
    } else if ((peer->leases != NULL) && (peer->gate & UCT_CCBUF_GATE_CHUNKS)) {
        uct_ccbuf_describe_op(uct_ccbuf_describe_first(&peer->leases->outgoing),
                              "room on the link", text);
    } else if (uct_ccbuf_lease_client_filled(peer) != NULL) {
        uct_ccbuf_describe_op(uct_ccbuf_describe_first(&peer->leases->filled),
                              "our own staging", text);
    } else if (!ucs_list_is_empty(&peer->queue)) {
        uct_ccbuf_describe_op(
                ucs_container_of(peer->queue.next, uct_ccbuf_op_t, in_queue),
                wants_lease ? "the peer's staging" : "room on the link", text);
    } else if (!ucs_list_is_empty(&peer->waiting)) {
        ucs_string_buffer_appendf(
                text, "a pending send, waiting for %s",
                (peer->gate &
                 (UCT_CCBUF_GATE_NOT_UP | UCT_CCBUF_GATE_DRAINING)) ?
                        "the connection" :
                        "the peer's program to take its messages");
    } else {
        ucs_string_buffer_appendf(text, "none");
    }
}

void uct_ccbuf_describe_peer(const uct_ccbuf_peer_t *peer,
                             ucs_string_buffer_t *text)
{
    static const char *const states[] = {[UCT_CCBUF_STATE_CONNECTING] =
                                                 "connecting",
                                         [UCT_CCBUF_STATE_BOUND] = "connecting",
                                         [UCT_CCBUF_STATE_UP]    = "up",
                                         [UCT_CCBUF_STATE_CLOSING] = "closing",
                                         [UCT_CCBUF_STATE_LEAVING] = "leaving",
                                         [UCT_CCBUF_STATE_DOWN]    = "down"};
    const uct_ccbuf_link_t *link      = peer->link;
    char address[UCT_CCBUF_ADDR_STRING_SIZE];

    uct_ccbuf_port_addr_string(&peer->addr.port, 1, address, sizeof(address));
    if (link == NULL) {
        ucs_string_buffer_appendf(text, "peer at %s: state %s, %u endpoints",
                                  address,
                                  (peer->gate & UCT_CCBUF_GATE_PEER_LEFT) ?
                                          "left" :
                                  (peer->gate & UCT_CCBUF_GATE_NOT_UP) ?
                                          "waiting for a link" :
                                          "not connected",
                                  peer->live_eps);
        uct_ccbuf_holders_describe_peer(peer, text);
        return;
    }

    ucs_string_buffer_appendf(text,
                              "peer %s at %s: state %s, %u endpoints; credits: "
                              "%d message bytes, %u requests, ",
                              link->peer_name, address,
                              states[link->handshake.state], peer->live_eps,
                              uct_ccbuf_credit_tx_left(&peer->tx.credit) *
                                      UCT_CCBUF_AM_UNIT,
                              peer->limits.requests -
                                      (peer->tx.requests - peer->tx.answered));
    uct_ccbuf_link_ops(link)->describe(link, text);
    uct_ccbuf_holders_describe_peer(peer, text);
    ucs_string_buffer_appendf(text, "; oldest request: ");
    uct_ccbuf_describe_oldest(peer, text);
}

void uct_ccbuf_describe_iface(const uct_ccbuf_iface_t *iface,
                              ucs_string_buffer_t *text)
{
    uct_ccbuf_counter_t counters[UCT_CCBUF_NUM_COUNTERS];
    const uct_ccbuf_link_iface_t *super = &iface->super;
    unsigned i;

    ucs_string_buffer_appendf(text, "%s %s/%s %s", super->name,
                              super->params.ops->name, super->port.name,
                              (super->keyring != NULL) ? "sealed" : "open");
    uct_ccbuf_describe_counters(iface, counters);
    for (i = 0; i < UCT_CCBUF_NUM_COUNTERS; ++i) {
        ucs_string_buffer_appendf(text, " %s=%" PRIu64, counters[i].name,
                                  counters[i].value);
    }

    if (super->health.fault != NULL) {
        ucs_string_buffer_appendf(text, " (%s)", super->health.fault);
    }

    ucs_string_buffer_appendf(text, "\n");
}

void uct_ccbuf_describe_peers(const uct_ccbuf_iface_t *iface,
                              ucs_string_buffer_t *text)
{
    const uct_ccbuf_peer_t *peer;

    kh_foreach_value(&iface->peers, peer, {
        ucs_string_buffer_appendf(text, "  ");
        uct_ccbuf_describe_peer(peer, text);
        ucs_string_buffer_appendf(text, "\n");
    })
}

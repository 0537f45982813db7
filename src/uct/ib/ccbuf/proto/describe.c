/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "describe.h"
#include "op.h"

#include <inttypes.h>


void uct_ccbuf_describe_counters(const uct_ccbuf_engine_t *engine,
                                 uct_ccbuf_counter_t *counters)
{
    const uct_ccbuf_counters_t *own = &engine->counters;
    const uct_ccbuf_hub_t *hub      = &engine->hub;
    const uct_ccbuf_counter_t all[] = {
            {"connections", kh_size(&hub->links)},
            {"bytes_in_frames", own->in_frames},
            {"bytes_shared_shared", own->by_rdma[1][1]},
            {"bytes_private_shared", own->by_rdma[0][1]},
            {"bytes_shared_private", own->by_rdma[1][0]},
            {"bytes_private_private", own->by_rdma[0][0]},
            {"retransmissions", hub->counters.retransmissions},
            {"credit_stalls", own->credit_stalls},
            {"rejected", hub->counters.rejected + hub->cq.rejected},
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
uct_ccbuf_describe_first(const ucs_list_link_t *pieces)
{
    return ucs_container_of(pieces->next, uct_ccbuf_piece_t, in_conn)->op;
}

/* Work passes from the queue to the NIC and the peer, so look there first */
static void uct_ccbuf_describe_oldest(const uct_ccbuf_conn_t *conn,
                                      ucs_string_buffer_t *text)
{
    int wants_lease = (conn->leases != NULL) && (conn->leases->asked != 0);

    if (!ucs_list_is_empty(&conn->requests)) {
        uct_ccbuf_describe_op(uct_ccbuf_describe_first(&conn->requests),
                              "the peer's CPU", text);
    } else if (!ucs_list_is_empty(&conn->posted)) {
        uct_ccbuf_describe_op(uct_ccbuf_describe_first(&conn->posted),
                              "an acknowledgement", text);
    } else if (!ucs_list_is_empty(&conn->filled)) {
        uct_ccbuf_describe_op(uct_ccbuf_describe_first(&conn->filled),
                              "our own staging", text);
    } else if (!ucs_list_is_empty(&conn->queue)) {
        uct_ccbuf_describe_op(
                ucs_container_of(conn->queue.next, uct_ccbuf_op_t, in_queue),
                wants_lease ? "the peer's staging" : "room on the link", text);
    } else if (!ucs_list_is_empty(&conn->waiting)) {
        ucs_string_buffer_appendf(
                text, "a pending send, waiting for %s",
                (conn->gate & UCT_CCBUF_GATE_NOT_UP) ?
                        "the connection" :
                        "the peer's program to take its messages");
    } else {
        ucs_string_buffer_appendf(text, "none");
    }
}

void uct_ccbuf_describe_conn(const uct_ccbuf_conn_t *conn,
                             ucs_string_buffer_t *text)
{
    static const char *const states[] = {[UCT_CCBUF_STATE_CONNECTING] =
                                                 "connecting",
                                         [UCT_CCBUF_STATE_BOUND] = "connecting",
                                         [UCT_CCBUF_STATE_UP]    = "up",
                                         [UCT_CCBUF_STATE_CLOSING] = "closing",
                                         [UCT_CCBUF_STATE_LEAVING] = "leaving",
                                         [UCT_CCBUF_STATE_DOWN]    = "down"};
    const uct_ccbuf_link_t *link      = conn->link;
    char address[UCT_CCBUF_ADDR_STRING_SIZE];

    uct_ccbuf_port_addr_string(&conn->peer.port, 1, address, sizeof(address));
    if (link == NULL) {
        ucs_string_buffer_appendf(text, "peer at %s: state %s, %u endpoints",
                                  address,
                                  (conn->gate & UCT_CCBUF_GATE_PEER_LEFT) ?
                                          "left" :
                                          "not connected",
                                  conn->live_eps);
        return;
    }

    ucs_string_buffer_appendf(text,
                              "peer %s at %s: state %s, %u endpoints; credits: "
                              "%d message bytes, %u requests, ",
                              link->peer_name, address,
                              states[link->handshake.state], conn->live_eps,
                              (conn->tx.am_credit + link->terms.am_window) *
                                      UCT_CCBUF_AM_UNIT,
                              link->terms.requests -
                                      (conn->tx.requests - conn->tx.answered));
    link->hub->params.link_ops->describe(link, text);
    ucs_string_buffer_appendf(text, "; oldest request: ");
    uct_ccbuf_describe_oldest(conn, text);
}

void uct_ccbuf_describe_engine(const uct_ccbuf_engine_t *engine, int is_whole,
                               ucs_string_buffer_t *text)
{
    uct_ccbuf_counter_t counters[UCT_CCBUF_NUM_COUNTERS];
    const uct_ccbuf_hub_t *hub = &engine->hub;
    const uct_ccbuf_conn_t *conn;
    unsigned i;

    ucs_string_buffer_appendf(text, "%s %s_ccbuf/%s %s", hub->name,
                              hub->params.link_ops->has_rdma ? "rc" : "ud",
                              hub->port.name,
                              (hub->keyring != NULL) ? "sealed" : "open");
    uct_ccbuf_describe_counters(engine, counters);
    for (i = 0; i < UCT_CCBUF_NUM_COUNTERS; ++i) {
        ucs_string_buffer_appendf(text, " %s=%" PRIu64, counters[i].name,
                                  counters[i].value);
    }

    if (hub->fault != NULL) {
        ucs_string_buffer_appendf(text, " (%s)", hub->fault);
    }

    ucs_string_buffer_appendf(text, "\n");
    if (!is_whole) {
        return;
    }

    kh_foreach_value(&engine->conns, conn, {
        ucs_string_buffer_appendf(text, "  ");
        uct_ccbuf_describe_conn(conn, text);
        ucs_string_buffer_appendf(text, "\n");
    })
}

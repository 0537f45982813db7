/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "conn.h"
#include "ep.h"
#include "inbox.h"
#include "issue.h"
#include "lease.h"
#include "links.inl"
#include "op.h"
#include "target.h"
#include "watchdog.h"

/* The NIC starts on this many frames while we copy the next ones */
#define UCT_CCBUF_CONN_BATCH 8


__KHASH_IMPL(uct_ccbuf_conns, , uint64_t, uct_ccbuf_conn_t *, 1,
             kh_int64_hash_func, kh_int64_hash_equal)


ucs_status_t uct_ccbuf_conn_get(uct_ccbuf_engine_t *engine,
                                const uct_ccbuf_peer_t *peer,
                                uct_ccbuf_conn_t **conn_p)
{
    uct_ccbuf_conn_t *conn;
    khiter_t iter;
    int ret;

    iter = kh_put(uct_ccbuf_conns, &engine->conns, peer->iface_id, &ret);
    if (ret == UCS_KH_PUT_KEY_PRESENT) {
        *conn_p = kh_value(&engine->conns, iter);
        return UCS_OK;
    }

    if (ret == UCS_KH_PUT_FAILED) {
        goto err;
    }

    conn = calloc(1, sizeof(*conn));
    if (conn == NULL) {
        goto err_unlist;
    }

    conn->engine = engine;
    conn->peer   = *peer;
    conn->gate   = UCT_CCBUF_GATE_NO_LINK;
    ucs_list_head_init(&conn->queue);
    ucs_list_head_init(&conn->posted);
    ucs_list_head_init(&conn->requests);
    ucs_list_head_init(&conn->filled);
    ucs_list_head_init(&conn->replies);
    ucs_list_head_init(&conn->eps);
    ucs_list_head_init(&conn->waiting);
    ucs_list_head_init(&conn->in_runnable);
    ucs_list_head_init(&conn->in_watched);

    kh_value(&engine->conns, iter) = conn;
    *conn_p                        = conn;
    return UCS_OK;

err_unlist:
    kh_del(uct_ccbuf_conns, &engine->conns, iter);
err:
    ucs_error("%s: failed to allocate a connection", engine->hub.port.name);
    return UCS_ERR_NO_MEMORY;
}

static void
uct_ccbuf_conn_attach(uct_ccbuf_conn_t *conn, uct_ccbuf_link_t *link)
{
    link->owner             = conn;
    link->handshake.is_held = conn->live_eps > 0;
    conn->link              = link;
    conn->gate              = UCT_CCBUF_GATE_NOT_UP;

    conn->rx.am_credit = link->am_window;
    uct_ccbuf_inbox_allow_direct(conn);
}

static int uct_ccbuf_conn_has_work(const uct_ccbuf_conn_t *conn)
{
    return !ucs_list_is_empty(&conn->queue) ||
           !ucs_list_is_empty(&conn->posted) ||
           !ucs_list_is_empty(&conn->requests) ||
           !ucs_list_is_empty(&conn->filled);
}

/* A peer that has left had all that we sent, so a flush need not ask it */
static void uct_ccbuf_conn_pass_flushes(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_op_t *op;

    while (!ucs_list_is_empty(&conn->queue)) {
        op = ucs_list_head(&conn->queue, uct_ccbuf_op_t, in_queue);
        if (op->type != UCT_CCBUF_OP_FLUSH) {
            break;
        }

        uct_ccbuf_op_issued(conn, op);
    }
}

/* The device is done with all buffers once the link is destroyed */
static void uct_ccbuf_conn_detach(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_link_t *link = conn->link;
    ucs_status_t status    = link->status;
    int has_left           = link->handshake.end == UCT_CCBUF_END_PEER_LEFT;
    const char *cause      = link->was_refused ? uct_ccbuf_reject_string(
                                                    UCT_CCBUF_REJECT_ACCESS) :
                                                 NULL;
    uct_ccbuf_ep_t *ep;

    if (has_left) {
        uct_ccbuf_conn_pass_flushes(conn);
    }

    if ((status == UCS_OK) && uct_ccbuf_conn_has_work(conn)) {
        ucs_log((conn->live_eps > 0) ? link->hub->params.failure_level :
                                       UCS_LOG_LEVEL_DEBUG,
                "%s: %s closed its iface before our operations were done",
                link->hub->port.name, link->peer_name);
        status = UCS_ERR_CONNECTION_RESET;
    }

    uct_ccbuf_inbox_reset(conn);
    uct_ccbuf_link_destroy(link);
    conn->link = NULL;
    conn->gate = has_left ? UCT_CCBUF_GATE_PEER_LEFT : UCT_CCBUF_GATE_NO_LINK;

    ucs_list_for_each(ep, &conn->eps, in_conn) {
        if (status != UCS_OK) {
            uct_ccbuf_ep_fail(ep, status, cause);
        } else {
            ep->gate |= UCT_CCBUF_GATE_CONFIRMED;
        }
    }

    uct_ccbuf_op_drop_all(conn);
    uct_ccbuf_target_reset(conn);

    uct_ccbuf_lease_reset(conn);
    memset(&conn->tx, 0, sizeof(conn->tx));
    memset(&conn->rx, 0, sizeof(conn->rx));
    memset(&conn->watch, 0, sizeof(conn->watch));
}

void uct_ccbuf_conn_destroy(uct_ccbuf_conn_t *conn)
{
    khash_t(uct_ccbuf_conns) *conns = &conn->engine->conns;

    if (conn->link != NULL) {
        uct_ccbuf_conn_detach(conn);
    }

    kh_del(uct_ccbuf_conns, conns,
           kh_get(uct_ccbuf_conns, conns, conn->peer.iface_id));
    uct_ccbuf_unlist(&conn->in_runnable);
    uct_ccbuf_unlist(&conn->in_watched);
    free(conn);
}

ucs_status_t uct_ccbuf_conn_connect(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_link_t *link;
    ucs_status_t status;

    status = uct_ccbuf_link_connect(&conn->engine->hub, &conn->peer, &link);
    if (status == UCS_OK) {
        uct_ccbuf_conn_attach(conn, link);
    }

    return status;
}

void uct_ccbuf_conn_follow(uct_ccbuf_engine_t *engine, uct_ccbuf_link_t *link)
{
    uct_ccbuf_conn_t *conn = link->owner;

    if (conn == NULL) {
        if (uct_ccbuf_conn_get(engine, &link->peer, &conn) != UCS_OK) {
            /* The peer has been accepted, and would wait for its time-out */
            uct_ccbuf_link_fail(link, UCS_ERR_NO_MEMORY, "there is no memory");
            uct_ccbuf_link_destroy(link);
            return;
        }

        uct_ccbuf_conn_attach(conn, link);
    }

    if (link->handshake.state == UCT_CCBUF_STATE_DOWN) {
        uct_ccbuf_conn_detach(conn);
    }

    uct_ccbuf_conn_kick(conn);
}

void *uct_ccbuf_conn_begin_frame(uct_ccbuf_conn_t *conn,
                                 uct_ccbuf_frame_type_t type, size_t length,
                                 uct_ccbuf_draft_t *draft)
{
    uct_ccbuf_kind_t kind = conn->engine->params.kind;

    draft->type       = type;
    draft->fixed_size = uct_ccbuf_frame_fixed_size(type);
    draft->length = sizeof(uct_ccbuf_frame_hdr_t) + draft->fixed_size + length;
    if (!uct_ccbuf_link_can_send(conn->link, kind, draft->length, 0)) {
        return NULL;
    }

    draft->start = uct_ccbuf_link_begin(conn->link, kind, draft->length,
                                        draft->scratch, &draft->tx);
    return UCS_PTR_BYTE_OFFSET(draft->start, draft->length - length);
}

void uct_ccbuf_conn_end_frame(uct_ccbuf_conn_t *conn, uint8_t arg,
                              const void *fixed, const uct_ccbuf_draft_t *draft)
{
    uct_ccbuf_kind_t kind = conn->engine->params.kind;
    void *dest = uct_ccbuf_conn_write_hdr(conn, draft->start, draft->type, arg);

    if (fixed != NULL) {
        ucs_copy(dest, fixed, draft->fixed_size);
    }

    uct_ccbuf_link_end(conn->link, kind, draft->length, conn->post_flags,
                       &draft->tx);
    if (draft->type <= UCT_CCBUF_FRAME_AM_PART) {
        uct_ccbuf_link_await(conn->link, kind);
    }

    if ((conn->post_flags != 0) &&
        ((++conn->batched % UCT_CCBUF_CONN_BATCH) == 0)) {
        uct_ccbuf_link_push(conn->link, kind);
    }
}

int uct_ccbuf_conn_send(uct_ccbuf_conn_t *conn, uct_ccbuf_frame_type_t type,
                        uint8_t arg, const void *fixed, const void *payload,
                        size_t length)
{
    uct_ccbuf_draft_t draft;
    void *dest = uct_ccbuf_conn_begin_frame(conn, type, length, &draft);

    if (dest == NULL) {
        return 0;
    }

    if (payload != NULL) {
        ucs_copy(dest, payload, length);
    }

    uct_ccbuf_conn_end_frame(conn, arg, fixed, &draft);
    return 1;
}

void uct_ccbuf_conn_end_batch(uct_ccbuf_conn_t *conn)
{
    if (conn->post_flags != 0) {
        conn->post_flags = 0;
        conn->batched    = 0;
        uct_ccbuf_link_push(conn->link, conn->engine->params.kind);
    }
}

/* Leases, credit and the link's own business. Returns whether all went out. */
static int uct_ccbuf_conn_send_control(uct_ccbuf_conn_t *conn)
{
    int is_done = uct_ccbuf_lease_pump(conn);

    is_done &= (conn->rx.am_granted == conn->rx.am_reported) ||
               uct_ccbuf_conn_send(conn, UCT_CCBUF_FRAME_CREDIT, 0, NULL, NULL,
                                   0);
    uct_ccbuf_conn_end_batch(conn);
    is_done &= conn->link->hub->params.link_ops->service(conn->link);
    return is_done;
}

/* The peer may acknowledge our last message and be gone before a flush's SYNC
 * comes. Returns whether no flush waits for that. */
static int uct_ccbuf_conn_follow_acks(uct_ccbuf_conn_t *conn)
{
    if (conn->tx.awaits_ack &&
        (ucs_list_is_empty(&conn->requests) ||
         conn->link->hub->params.link_ops->has_arrived(conn->link))) {
        conn->tx.awaits_ack = 0;
        uct_ccbuf_op_release_flushes(conn);
    }

    return !conn->tx.awaits_ack;
}

/* Returns whether all went out. Each later step rides on the earlier ones. */
static int uct_ccbuf_conn_send_all(uct_ccbuf_conn_t *conn)
{
    int is_done;

    if (conn->tx.owes_control) {
        uct_ccbuf_conn_send_control(conn);
    }

    if (conn->tx.has_turn) {
        uct_ccbuf_issue_pump(conn);
    }

    is_done = uct_ccbuf_target_pump(conn);
    is_done &= uct_ccbuf_issue_pump(conn);
    is_done &= uct_ccbuf_conn_follow_acks(conn);
    conn->tx.owes_control = !uct_ccbuf_conn_send_control(conn);
    return is_done && !conn->tx.owes_control;
}

static void uct_ccbuf_conn_update_link(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_link_t *link          = conn->link;
    const uct_ccbuf_link_ops_t *ops = link->hub->params.link_ops;
    int is_unused = (conn->live_eps == 0) && !uct_ccbuf_conn_has_work(conn);

    /* The datagram that closes must not overtake a put that nothing tracks */
    if (is_unused && (link->handshake.is_held || link->hub->is_closing) &&
        !ops->is_quiet(link)) {
        ops->settle(link);
        is_unused = 0;
    }

    if (is_unused && link->hub->is_closing) {
        uct_ccbuf_link_leave(link);
    } else if (is_unused && link->handshake.is_held &&
               (link->handshake.state == UCT_CCBUF_STATE_UP)) {
        uct_ccbuf_link_release(link);
    }

    conn->gate = ((link->handshake.state == UCT_CCBUF_STATE_UP) ?
                          0 :
                          UCT_CCBUF_GATE_NOT_UP) |
                 (ucs_list_is_empty(&conn->queue) ? 0 : UCT_CCBUF_GATE_QUEUE);

    if (conn->live_eps == 0) {
        uct_ccbuf_watchdog_add_unheld(conn->engine);
    }

    /* Its last work must get it pumped again, to let the link go */
    conn->is_stalled |= (conn->live_eps == 0) && !is_unused;
}

void uct_ccbuf_conn_pump(uct_ccbuf_conn_t *conn)
{
    conn->is_stalled = 0;

    if (conn->link != NULL) {
        if (uct_ccbuf_link_is_open(conn->link)) {
            conn->is_stalled = !uct_ccbuf_conn_send_all(conn);
        }

        uct_ccbuf_conn_update_link(conn);
    } else if (ucs_list_is_empty(&conn->eps)) {
        uct_ccbuf_conn_destroy(conn);
        return;
    }

    uct_ccbuf_ep_wake_all(conn);
}

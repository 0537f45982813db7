/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "watchdog.h"
#include "describe.h"
#include "issue.h"


static int uct_ccbuf_watchdog_is_waiting(const uct_ccbuf_conn_t *conn)
{
    return (conn->link != NULL) && uct_ccbuf_link_is_open(conn->link) &&
           (!ucs_list_is_empty(&conn->requests) ||
            !ucs_list_is_empty(&conn->queue) ||
            !ucs_list_is_empty(&conn->posted) ||
            !ucs_list_is_empty(&conn->filled) ||
            !uct_ccbuf_conn_has_am_credit(conn));
}

/*
 * A host can drop a frame and have the NIC report all well. The next one shows
 * the gap, and if none comes, only time can tell.
 */
static void uct_ccbuf_watchdog_challenge(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_time_t limit = conn->engine->hub.params.peer_timeout;
    uint16_t sent, received;

    conn->engine->hub.params.link_ops->count(conn->link, &sent, &received);
    conn->watch.silent_looks = (received == conn->watch.received) ?
                                       (conn->watch.silent_looks + 1) :
                                       0;
    conn->watch.received     = received;

    if ((conn->watch.silent_looks * uct_ccbuf_watchdog_interval(conn->engine)) >
        limit) {
        uct_ccbuf_link_fail(conn->link, UCS_ERR_ENDPOINT_TIMEOUT,
                            "it has sent nothing authentic for %.3g s "
                            "(UCX_RC_CCBUF_SEALED_TIMEOUT)",
                            (double)limit * 1e-9);
    } else if (conn->watch.silent_looks > 0) {
        uct_ccbuf_issue_sync(conn, NULL);
    }
}

/* A link that cannot take a frame has one in flight, which does as well */
void uct_ccbuf_watchdog_probe(uct_ccbuf_conn_t *conn)
{
    const uct_ccbuf_link_ops_t *ops = conn->engine->hub.params.link_ops;

    if (ops->probe != NULL) {
        ops->probe(conn->link);
    } else if (ops->is_confirmed(conn->link)) {
        uct_ccbuf_conn_send(conn, UCT_CCBUF_FRAME_CREDIT, 0, NULL, NULL, 0);
    }
}

/* Changes when the user's work goes on, and not for our own probes */
static uint32_t uct_ccbuf_watchdog_progress(const uct_ccbuf_conn_t *conn)
{
    uint32_t digest = (conn->tx.finished << 16) ^ conn->tx.finished ^
                      conn->tx.am_granted;

    if (!ucs_list_is_empty(&conn->queue)) {
        const uct_ccbuf_op_t *op = ucs_container_of(conn->queue.next,
                                                    uct_ccbuf_op_t, in_queue);

        digest += (op->type == UCT_CCBUF_OP_FLUSH) ? 0 : op->remaining;
    }

    return digest;
}

static int uct_ccbuf_watchdog_has_owner(const ucs_list_link_t *pieces)
{
    const uct_ccbuf_piece_t *piece;

    ucs_list_for_each(piece, pieces, in_conn) {
        if (piece->op != NULL) {
            return 1;
        }
    }

    return 0;
}

static void uct_ccbuf_watchdog_report(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_engine_t *engine = conn->engine;
    ucs_log_level_t level      = UCS_LOG_LEVEL_WARN;
    ucs_string_buffer_t text;
    char buffer[512];

    if (ucs_list_is_empty(&conn->queue) && ucs_list_is_empty(&conn->filled) &&
        !uct_ccbuf_watchdog_has_owner(&conn->requests) &&
        !uct_ccbuf_watchdog_has_owner(&conn->posted)) {
        if (ucs_list_is_empty(&conn->waiting)) {
            return;
        }

        /* A rank that computes for long does this to all that send to it */
        level = engine->has_warned_of_credit ? UCS_LOG_LEVEL_DIAG : level;
        engine->has_warned_of_credit = 1;
    }

    ucs_string_buffer_init_fixed(&text, buffer, sizeof(buffer));
    uct_ccbuf_describe_conn(conn, &text);
    ucs_log(level, "%s: stalled for %.3g s: %s", engine->hub.port.name,
            (double)engine->params.stall_timeout * 1e-9,
            ucs_string_buffer_cstr(&text));
}

static void uct_ccbuf_watchdog_look(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_engine_t *engine = conn->engine;
    uint32_t progress          = uct_ccbuf_watchdog_progress(conn);

    if (progress != conn->watch.progress) {
        conn->watch.progress      = progress;
        conn->watch.stalled_looks = 0;
    } else if (++conn->watch.stalled_looks ==
               (engine->params.stall_timeout /
                uct_ccbuf_watchdog_interval(engine))) {
        uct_ccbuf_watchdog_report(conn);
    }

    if (engine->params.kind == UCT_CCBUF_KIND_RC_SEALED) {
        uct_ccbuf_watchdog_challenge(conn);
    }

    if (uct_ccbuf_link_is_open(conn->link)) {
        uct_ccbuf_watchdog_probe(conn);
    }
}

/* A stopped peer's NIC still answers, so only a dead one loses its link */
static void uct_ccbuf_watchdog_sweep(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_conn_t *conn;

    engine->sweep_at = 0;
    kh_foreach_value(&engine->conns, conn, {
        if ((conn->live_eps == 0) && (conn->link != NULL) &&
            (conn->link->handshake.state == UCT_CCBUF_STATE_UP)) {
            uct_ccbuf_watchdog_probe(conn);
            uct_ccbuf_watchdog_add_unheld(engine);
        }
    })
}

void uct_ccbuf_watchdog_expire(uct_ccbuf_engine_t *engine, uct_ccbuf_time_t now)
{
    uct_ccbuf_conn_t *conn, *next;

    if (engine->sweep_at > now) {
        uct_ccbuf_hub_wake_at(&engine->hub, engine->sweep_at);
    } else if (engine->sweep_at != 0) {
        uct_ccbuf_watchdog_sweep(engine);
    }

    if (now >= engine->watch_at) {
        engine->watch_at = now + uct_ccbuf_watchdog_interval(engine);
        ucs_list_for_each_safe(conn, next, &engine->watched, in_watched) {
            if (uct_ccbuf_watchdog_is_waiting(conn)) {
                uct_ccbuf_watchdog_look(conn);
            } else {
                uct_ccbuf_unlist(&conn->in_watched);
                memset(&conn->watch, 0, sizeof(conn->watch));
            }
        }
    }

    if (!ucs_list_is_empty(&engine->watched)) {
        uct_ccbuf_hub_wake_at(&engine->hub, engine->watch_at);
    }
}

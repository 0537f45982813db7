/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "watchdog.h"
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
    conn->rx.silent_looks = (received == conn->rx.watched) ?
                                    (conn->rx.silent_looks + 1) :
                                    0;
    conn->rx.watched      = received;

    if ((conn->rx.silent_looks * uct_ccbuf_watchdog_interval(conn->engine)) >
        limit) {
        uct_ccbuf_link_fail(conn->link, UCS_ERR_ENDPOINT_TIMEOUT,
                            "it has sent nothing authentic for %.3g s "
                            "(UCX_RC_CCBUF_SEALED_TIMEOUT)",
                            (double)limit * 1e-9);
    } else if (conn->rx.silent_looks > 0) {
        uct_ccbuf_issue_sync(conn, NULL);
    }
}

/* A link that cannot take a frame has one in flight, which does as well */
static void uct_ccbuf_watchdog_probe(uct_ccbuf_conn_t *conn)
{
    const uct_ccbuf_link_ops_t *ops = conn->engine->hub.params.link_ops;

    if (conn->engine->params.kind == UCT_CCBUF_KIND_RC_SEALED) {
        uct_ccbuf_watchdog_challenge(conn);
    }

    if (ops->probe != NULL) {
        ops->probe(conn->link);
    } else if (ops->is_confirmed(conn->link)) {
        uct_ccbuf_conn_send(conn, UCT_CCBUF_FRAME_CREDIT, 0, NULL, NULL, 0);
    }
}

void uct_ccbuf_watchdog_expire(uct_ccbuf_engine_t *engine, uct_ccbuf_time_t now)
{
    uct_ccbuf_conn_t *conn, *next;

    if (now >= engine->watch_at) {
        engine->watch_at = now + uct_ccbuf_watchdog_interval(engine);
        ucs_list_for_each_safe(conn, next, &engine->watched, in_watched) {
            if (uct_ccbuf_watchdog_is_waiting(conn)) {
                uct_ccbuf_watchdog_probe(conn);
            } else {
                uct_ccbuf_unlist(&conn->in_watched);
                conn->rx.silent_looks = 0;
            }
        }
    }

    if (!ucs_list_is_empty(&engine->watched)) {
        uct_ccbuf_hub_wake_at(&engine->hub, engine->watch_at);
    }
}

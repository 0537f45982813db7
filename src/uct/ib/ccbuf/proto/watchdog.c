/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "watchdog.h"


static int uct_ccbuf_watchdog_is_waiting(const uct_ccbuf_conn_t *conn)
{
    return (conn->link != NULL) && uct_ccbuf_link_is_open(conn->link) &&
           (!ucs_list_is_empty(&conn->requests) ||
            !ucs_list_is_empty(&conn->queue) ||
            !uct_ccbuf_conn_has_am_credit(conn));
}

/* A link that cannot take a frame has one in flight, which does as well */
static void uct_ccbuf_watchdog_probe(uct_ccbuf_conn_t *conn)
{
    const uct_ccbuf_link_ops_t *ops = conn->engine->hub.params.link_ops;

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
        engine->watch_at = now + UCT_CCBUF_WATCHDOG_INTERVAL;
        ucs_list_for_each_safe(conn, next, &engine->watched, in_watched) {
            if (uct_ccbuf_watchdog_is_waiting(conn)) {
                uct_ccbuf_watchdog_probe(conn);
            } else {
                uct_ccbuf_unlist(&conn->in_watched);
            }
        }
    }

    if (!ucs_list_is_empty(&engine->watched)) {
        uct_ccbuf_hub_wake_at(&engine->hub, engine->watch_at);
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A conn that only waits, for a reply, a lease or credit, has nothing in flight
 * that could fail, and so would never learn that its peer is gone. While it
 * waits, it is made to send something now and then. An idle conn costs nothing.
 */

#ifndef UCT_CCBUF_WATCHDOG_H_
#define UCT_CCBUF_WATCHDOG_H_

#include "conn.h"

#define UCT_CCBUF_WATCHDOG_INTERVAL (1000 * UCT_CCBUF_MSEC)

/* Looks within the peer time-out, at the least */
#define UCT_CCBUF_WATCHDOG_LOOKS 8


void uct_ccbuf_watchdog_expire(uct_ccbuf_engine_t *engine,
                               uct_ccbuf_time_t now);


static inline uct_ccbuf_time_t
uct_ccbuf_watchdog_interval(const uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_time_t share = engine->hub.params.peer_timeout /
                             UCT_CCBUF_WATCHDOG_LOOKS;

    return (share < UCT_CCBUF_WATCHDOG_INTERVAL) ? share :
                                                   UCT_CCBUF_WATCHDOG_INTERVAL;
}

/* The conn has begun to wait for its peer */
static inline void uct_ccbuf_watchdog_add(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_engine_t *engine = conn->engine;

    if (ucs_unlikely(ucs_list_is_empty(&engine->watched))) {
        engine->watch_at = uct_ccbuf_now() +
                           uct_ccbuf_watchdog_interval(engine);
        uct_ccbuf_hub_wake_at(&engine->hub, engine->watch_at);
    }

    uct_ccbuf_enlist(&engine->watched, &conn->in_watched);
}

#endif

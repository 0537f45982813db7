/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A conn that only waits, for a reply, a lease or credit, has nothing in flight
 * that could fail, and so would never learn that its peer is gone. While it
 * waits, it is made to send something now and then. If it gets no further for
 * long, its state is logged. An idle conn is left alone, unless it holds a
 * queue pair for the peer's sake only: no user would ever find that peer dead.
 */

#ifndef UCT_CCBUF_WATCHDOG_H_
#define UCT_CCBUF_WATCHDOG_H_

#include "conn.h"

#include <ucs/sys/math.h>

#define UCT_CCBUF_WATCHDOG_INTERVAL (1000 * UCT_CCBUF_MSEC)

/* Looks within the peer time-out, and the stall time-out, at the least */
#define UCT_CCBUF_WATCHDOG_LOOKS 8


/* Have an open link fail, in time, if its peer is gone */
void uct_ccbuf_watchdog_probe(uct_ccbuf_conn_t *conn);

void uct_ccbuf_watchdog_expire(uct_ccbuf_engine_t *engine,
                               uct_ccbuf_time_t now);


static inline uct_ccbuf_time_t
uct_ccbuf_watchdog_interval(const uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_time_t share = ucs_min(engine->hub.params.peer_timeout,
                                     engine->params.stall_timeout) /
                             UCT_CCBUF_WATCHDOG_LOOKS;

    return (share < UCT_CCBUF_WATCHDOG_INTERVAL) ? share :
                                                   UCT_CCBUF_WATCHDOG_INTERVAL;
}

/* A conn with no endpoints keeps its link, because the peer has a use for it */
static inline void uct_ccbuf_watchdog_add_unheld(uct_ccbuf_engine_t *engine)
{
    if ((engine->sweep_at == 0) &&
        (engine->hub.params.link_ops->probe != NULL)) {
        engine->sweep_at = uct_ccbuf_now() + engine->hub.params.connect_timeout;
        uct_ccbuf_hub_wake_at(&engine->hub, engine->sweep_at);
    }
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

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The half of progress that needs no callback: it polls, acknowledges, executes
 * requests and sends what was waiting. Any thread may run it, under its lock.
 * What it finds for the owner waits for delivery.h.
 */

#ifndef UCT_CCBUF_ENGINE_H_
#define UCT_CCBUF_ENGINE_H_

#include "conn.h"

/* Completions that one pass takes, so that it ends under any load */
#define UCT_CCBUF_ENGINE_BATCH 16


/* The engine's super must be set up, and the rest zero */
ucs_status_t uct_ccbuf_engine_init(uct_ccbuf_engine_t *engine,
                                   const uct_ccbuf_port_t *port,
                                   const uct_ccbuf_hub_params_t *hub_params,
                                   const uct_ccbuf_engine_params_t *params);


/* Drops the connections that are left, without a word. No endpoint may be left.
 */
void uct_ccbuf_engine_cleanup(uct_ccbuf_engine_t *engine);


/* One pass; returns how many completions it took */
unsigned uct_ccbuf_engine_run(uct_ccbuf_engine_t *engine);


/* For a caller that must wait in place: one pass, and a turn for others */
void uct_ccbuf_engine_wait(uct_ccbuf_engine_t *engine);


/* Any event but an active message that goes straight to its handler */
void uct_ccbuf_engine_handle(uct_ccbuf_engine_t *engine,
                             uct_ccbuf_event_type_t type,
                             uct_ccbuf_link_t *link, void *data, size_t length);


/* The end of a pass: follow the noticed links, and pump the kicked conns */
void uct_ccbuf_engine_settle(uct_ccbuf_engine_t *engine);


/* Act on the timers that are due */
void uct_ccbuf_engine_check_time(uct_ccbuf_engine_t *engine);


/* In a forked child: make progress calls harmless. No other call may follow. */
void uct_ccbuf_engine_disown(uct_ccbuf_engine_t *engine);

/* Returns 0, without the lock, if the engine has been disowned */
int uct_ccbuf_engine_lock_slow(uct_ccbuf_engine_t *engine);


/* For one who must not wait for an owner that is stuck. Returns whether it has
 * the lock. */
int uct_ccbuf_engine_lock_or_give_up(uct_ccbuf_engine_t *engine);


static UCS_F_ALWAYS_INLINE int
uct_ccbuf_engine_try_lock(uct_ccbuf_engine_t *engine)
{
    return !__atomic_exchange_n(&engine->lock, 1, __ATOMIC_ACQUIRE);
}

/* Only progress can run on a disowned engine, and so need look at the result */
static UCS_F_ALWAYS_INLINE int uct_ccbuf_engine_lock(uct_ccbuf_engine_t *engine)
{
    return ucs_likely(uct_ccbuf_engine_try_lock(engine)) ||
           uct_ccbuf_engine_lock_slow(engine);
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_engine_unlock(uct_ccbuf_engine_t *engine)
{
    __atomic_store_n(&engine->lock, 0, __ATOMIC_RELEASE);
}

/* Take the credit that every frame's header carries; 0 if it is a lie */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_engine_take_credit(uct_ccbuf_conn_t *conn,
                             const uct_ccbuf_frame_hdr_t *hdr)
{
    if (ucs_unlikely(hdr->am_credit != conn->tx.am_granted)) {
        conn->tx.am_credit += (uint16_t)(hdr->am_credit - conn->tx.am_granted);
        conn->tx.am_granted = hdr->am_credit;
        if (conn->tx.am_credit >
            (int)(UCT_CCBUF_MAX_AM_WINDOW / UCT_CCBUF_AM_UNIT)) {
            uct_ccbuf_link_violation(conn->link, "too much credit");
            return 0;
        }
    }


    if (ucs_unlikely(conn->is_stalled)) {
        uct_ccbuf_conn_kick(conn);
    }

    return 1;
}

#endif

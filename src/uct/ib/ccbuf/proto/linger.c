/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "linger.h"
#include "engine.h"

#include <uct/ib/ccbuf/hw/queue.inl>

#include <unistd.h>

#define UCT_CCBUF_LINGER_POLL_USEC 50

/* A process that has just been silent for all of LINGER gets this part of it */
#define UCT_CCBUF_LINGER_SHORT_PART 64

#define UCT_CCBUF_LINGER_SILENT_SLOTS 1024


/*
 * The processes that the last closing ifaces have waited for in vain, so that a
 * program with many workers does not wait for each again. A slot has the hash
 * of a name; one that is overwritten costs only a wait. All is atomic.
 */
static struct {
    uct_ccbuf_time_t until;
    uint64_t slots[UCT_CCBUF_LINGER_SILENT_SLOTS];
} uct_ccbuf_silent;


static uint64_t uct_ccbuf_linger_hash(const uct_ccbuf_link_t *link)
{
    return UCS_BIT(32) | kh_str_hash_func(link->peer_name);
}

static uint64_t *uct_ccbuf_linger_slot(const uct_ccbuf_link_t *link)
{
    return &uct_ccbuf_silent.slots[uct_ccbuf_linger_hash(link) %
                                   UCT_CCBUF_LINGER_SILENT_SLOTS];
}

static int uct_ccbuf_linger_all_were_silent(uct_ccbuf_engine_t *engine)
{
    const uct_ccbuf_link_t *link;

    kh_foreach_value(&engine->hub.links, link, {
        if (__atomic_load_n(uct_ccbuf_linger_slot(link), __ATOMIC_RELAXED) !=
            uct_ccbuf_linger_hash(link)) {
            return 0;
        }
    })
        ;

    return kh_size(&engine->hub.links) > 0;
}

static void uct_ccbuf_linger_forget_if_old(void)
{
    unsigned i;

    if (uct_ccbuf_now() >
        __atomic_load_n(&uct_ccbuf_silent.until, __ATOMIC_RELAXED)) {
        for (i = 0; i < UCT_CCBUF_LINGER_SILENT_SLOTS; ++i) {
            __atomic_store_n(&uct_ccbuf_silent.slots[i], 0, __ATOMIC_RELAXED);
        }
    }
}

/* Until all connections are closed, or none has closed for as long as we wait
 */
static void uct_ccbuf_linger_wait(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_time_t linger = engine->params.linger;
    uct_ccbuf_time_t since  = uct_ccbuf_now();
    uct_ccbuf_time_t waited;
    uct_ccbuf_conn_t *conn;
    unsigned count, left;

    kh_foreach_value(&engine->conns, conn, { uct_ccbuf_conn_kick(conn); })
        ;

    do {
        left  = kh_size(&engine->conns);
        count = uct_ccbuf_engine_run(engine);
        if (kh_size(&engine->conns) < left) {
            since = uct_ccbuf_now();
        } else if ((count == 0) && (left > 0)) {
            usleep(UCT_CCBUF_LINGER_POLL_USEC);
        }

        waited = uct_ccbuf_now() - since;
    } while (((kh_size(&engine->conns) > 0) ||
              ((engine->hub.fault == NULL) &&
               uct_ccbuf_qp_awaits(&engine->hub.dgram.qp))) &&
             (waited < linger) &&
             ((waited < (linger / UCT_CCBUF_LINGER_SHORT_PART)) ||
              !uct_ccbuf_linger_all_were_silent(engine)));
}

/* A datagram peer that is not told has only its long time-out to go by */
static void uct_ccbuf_linger_give_up(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_link_t *link;

    __atomic_store_n(&uct_ccbuf_silent.until,
                     uct_ccbuf_now() + engine->params.linger, __ATOMIC_RELAXED);
    kh_foreach_value(&engine->hub.links, link, {
        __atomic_store_n(uct_ccbuf_linger_slot(link),
                         uct_ccbuf_linger_hash(link), __ATOMIC_RELAXED);
        uct_ccbuf_link_fail(link, UCS_ERR_CONNECTION_RESET,
                            "this iface closes, and has waited for it long "
                            "enough (UCX_CCBUF_LINGER)");
    })
}

void uct_ccbuf_linger(uct_ccbuf_engine_t *engine)
{
    /* Nobody else runs the engine now, so it needs no alarm */
    engine->hub.is_closing = 1;
    engine->hub.is_watched = 1;

    uct_ccbuf_linger_forget_if_old();
    uct_ccbuf_linger_wait(engine);
    if (kh_size(&engine->hub.links) > 0) {
        uct_ccbuf_linger_give_up(engine);
        uct_ccbuf_linger_wait(engine);
    }
}

void uct_ccbuf_linger_acknowledge(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_link_t *link;

    kh_foreach_value(&engine->hub.links, link, {
        if (uct_ccbuf_link_is_open(link)) {
            engine->hub.params.link_ops->owe_ack(link);
        }
    })
        ;

    uct_ccbuf_engine_settle(engine);
}

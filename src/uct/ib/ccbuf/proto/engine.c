/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "engine.h"
#include "ep.h"
#include "collect.h"
#include "inbox.h"
#include "lease.h"
#include "links.inl"
#include "target.h"
#include "watchdog.h"

#include <uct/ib/ccbuf/link/mpool.h>

#include <uct/ib/ccbuf/link/health.h>

#include <sched.h>
#include <unistd.h>

#define UCT_CCBUF_ENGINE_SPINS      128
#define UCT_CCBUF_ENGINE_LOCK_TRIES 2000
#define UCT_CCBUF_ENGINE_LOCK_USEC  100


void uct_ccbuf_engine_disown(uct_ccbuf_engine_t *engine)
{
    engine->is_inherited = 1;
    engine->lock         = 1;
    uct_ccbuf_cq_disown(&engine->hub.cq);
}

int uct_ccbuf_engine_lock_slow(uct_ccbuf_engine_t *engine)
{
    unsigned spins = 0;

    if (engine->is_inherited) {
        return 0;
    }

    /* The holder is often bound to this very core */
    do {
        while (__atomic_load_n(&engine->lock, __ATOMIC_RELAXED)) {
            if (++spins > UCT_CCBUF_ENGINE_SPINS) {
                sched_yield();
            }
        }
    } while (__atomic_exchange_n(&engine->lock, 1, __ATOMIC_ACQUIRE));

    return 1;
}

int uct_ccbuf_engine_lock_or_give_up(uct_ccbuf_engine_t *engine)
{
    unsigned tries;

    for (tries = 0; tries < UCT_CCBUF_ENGINE_LOCK_TRIES; ++tries) {
        if (uct_ccbuf_engine_try_lock(engine)) {
            return 1;
        }

        usleep(UCT_CCBUF_ENGINE_LOCK_USEC);
    }

    return 0;
}

static void
uct_ccbuf_engine_frame(uct_ccbuf_conn_t *conn, const void *data, size_t length)
{
    uct_ccbuf_frame_place_t whole;
    uct_ccbuf_frame_t frame;

    if (!uct_ccbuf_frame_parse(data, length, &frame)) {
        uct_ccbuf_link_violation(conn->link, "a malformed frame");
        return;
    }

    if (!uct_ccbuf_engine_take_credit(conn, data)) {
        return;
    }

    switch (frame.type) {
    case UCT_CCBUF_FRAME_AM:
        whole       = (uct_ccbuf_frame_place_t){frame.payload_length, 0};
        frame.fixed = &whole;
        /* Fall through */
    case UCT_CCBUF_FRAME_AM_PART:
        uct_ccbuf_inbox_add_part(conn, frame.arg, frame.fixed, frame.payload,
                                 frame.payload_length);
        break;
    case UCT_CCBUF_FRAME_REPLY:
        uct_ccbuf_collect_reply(conn, &frame);
        break;
    case UCT_CCBUF_FRAME_LEASE:
    case UCT_CCBUF_FRAME_GRANT:
        uct_ccbuf_lease_input(conn, &frame);
        break;
    case UCT_CCBUF_FRAME_CREDIT:
        break;
    default:
        uct_ccbuf_target_execute(conn, &frame);
        break;
    }
}

static void uct_ccbuf_engine_follow_links(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_link_t *link;

    while ((link = uct_ccbuf_list_pop(&engine->hub.noticed, uct_ccbuf_link_t,
                                      noticed)) != NULL) {
        uct_ccbuf_conn_follow(engine, link);
    }
}

void uct_ccbuf_engine_handle(uct_ccbuf_engine_t *engine,
                             uct_ccbuf_event_type_t type,
                             uct_ccbuf_link_t *link, void *data, size_t length)
{
    uct_ccbuf_conn_t *conn;

    if (type == UCT_CCBUF_EVENT_CONTROL) {
        uct_ccbuf_engine_follow_links(engine);
        return;
    }

    conn = link->owner;
    if (type == UCT_CCBUF_EVENT_FRAME) {
        uct_ccbuf_engine_frame(conn, data, length);
        return;
    }

    if (data != NULL) {
        uct_ccbuf_collect_completion(conn, data);
    }

    if (conn->is_stalled) {
        uct_ccbuf_conn_kick(conn);
    }
}

/* Starved links go before the conn that has freed a buffer, and wants it back.
 * Only as many are woken as there is something for. */
static void uct_ccbuf_engine_feed(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_resource_t resource;
    uct_ccbuf_link_t *link;

    engine->hub.may_feed = 0;
    for (resource = 0; resource < UCT_CCBUF_RESOURCE_LAST; ++resource) {
        while ((link = uct_ccbuf_link_next_to_feed(&engine->hub, resource)) !=
               NULL) {
            /* One that is down, or new, is followed first and then pumped */
            if (uct_ccbuf_link_is_open(link) && (link->owner != NULL)) {
                uct_ccbuf_conn_pump(link->owner);
            }

            if (link->starved_of & UCS_BIT(resource)) {
                break;
            }
        }
    }

    uct_ccbuf_hub_update_starved(&engine->hub);
}

void uct_ccbuf_engine_settle(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_conn_t *conn;

    /* A pump can end a link, and a link's end kicks conns and frees buffers */
    for (;;) {
        uct_ccbuf_engine_follow_links(engine);
        if (ucs_unlikely(engine->hub.may_feed)) {
            uct_ccbuf_engine_feed(engine);
            continue;
        }

        conn = uct_ccbuf_list_pop(&engine->runnable, uct_ccbuf_conn_t,
                                  in_runnable);
        if (conn == NULL) {
            break;
        }

        uct_ccbuf_conn_pump(conn);
    }
}

/* Those that have a link fail with it */
static void uct_ccbuf_engine_fail_unconnected(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_conn_t *conn;
    uct_ccbuf_ep_t *ep;

    kh_foreach_value(&engine->conns, conn, {
        if (conn->link == NULL) {
            ucs_list_for_each(ep, &conn->eps, in_conn) {
                uct_ccbuf_ep_fail(ep, uct_ccbuf_health_status(&engine->hub),
                                  NULL);
            }
        }
    })
}

void uct_ccbuf_engine_check_time(uct_ccbuf_engine_t *engine)
{
    int has_news = uct_ccbuf_health_has_news(&engine->hub);
    const char *fault;
    uct_ccbuf_time_t now;

    if (!has_news && (engine->hub.deadline == UCT_CCBUF_NEVER)) {
        return;
    }

    now = uct_ccbuf_now();
    if (!has_news && (now < engine->hub.deadline)) {
        return;
    }

    fault = engine->hub.fault;
    uct_ccbuf_hub_expire(&engine->hub, now);
    uct_ccbuf_lease_expire(engine, now);
    uct_ccbuf_watchdog_expire(engine, now);
    if ((engine->hub.fault != NULL) && (fault == NULL)) {
        uct_ccbuf_engine_fail_unconnected(engine);
    }
}

unsigned uct_ccbuf_engine_run(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_event_t event = {0};
    uct_ccbuf_event_type_t type;
    unsigned count;

    for (count = 0; count < UCT_CCBUF_ENGINE_BATCH; ++count) {
        type = uct_ccbuf_link_poll(&engine->hub, engine->params.kind,
                                   engine->engine_frame, &event);
        if (type == UCT_CCBUF_EVENT_NONE) {
            /* Only now, since an answer that has arrived stops a timer */
            uct_ccbuf_engine_check_time(engine);
            break;
        }

        uct_ccbuf_engine_handle(engine, type, event.link, event.data,
                                event.length);
    }

    uct_ccbuf_engine_settle(engine);
    return count;
}

void uct_ccbuf_engine_wait(uct_ccbuf_engine_t *engine)
{
    unsigned count = uct_ccbuf_engine_run(engine);

    uct_ccbuf_engine_unlock(engine);
    if (count == 0) {
        sched_yield();
    }

    uct_ccbuf_engine_lock(engine);
}


static void uct_ccbuf_engine_cleanup_mpools(uct_ccbuf_engine_t *engine)
{
    ucs_mpool_t *pools[] = {&engine->ops, &engine->pieces, &engine->replies,
                            &engine->buffers};
    size_t i;

    for (i = 0; (i < ucs_static_array_size(pools)) && (pools[i]->data != NULL);
         ++i) {
        ucs_mpool_cleanup(pools[i], 1);
    }
}

static ucs_status_t uct_ccbuf_engine_init_mpools(uct_ccbuf_engine_t *engine)
{
    const struct {
        ucs_mpool_t *pool;
        size_t size;
        const char *name;
    } pools[] = {
            {&engine->ops, sizeof(uct_ccbuf_op_t), "ccbuf operations"},
            {&engine->pieces, sizeof(uct_ccbuf_piece_t), "ccbuf pieces"},
            {&engine->replies, sizeof(uct_ccbuf_reply_t), "ccbuf replies"},
            {&engine->buffers, engine->params.max_bcopy, "ccbuf buffers"},
    };
    ucs_status_t status;
    size_t i;

    for (i = 0; i < ucs_static_array_size(pools); ++i) {
        status = uct_ccbuf_mpool_init(pools[i].pool, pools[i].size,
                                      pools[i].name);
        if (status != UCS_OK) {
            pools[i].pool->data = NULL;
            uct_ccbuf_engine_cleanup_mpools(engine);
            return status;
        }
    }

    return UCS_OK;
}

ucs_status_t uct_ccbuf_engine_init(uct_ccbuf_engine_t *engine,
                                   const uct_ccbuf_port_t *port,
                                   const uct_ccbuf_hub_params_t *hub_params,
                                   const uct_ccbuf_engine_params_t *params)
{
    ucs_status_t status;

    engine->params = *params;

    ucs_list_head_init(&engine->runnable);
    ucs_list_head_init(&engine->watched);
    ucs_list_head_init(&engine->backlog);
    ucs_list_head_init(&engine->done);
    ucs_list_head_init(&engine->failed);
    ucs_list_head_init(&engine->dispatch);
    ucs_list_head_init(&engine->dirty);

    ucs_list_head_init(&engine->lease_waiters);
    ucs_list_head_init(&engine->lease_holders);

    status = uct_ccbuf_engine_init_mpools(engine);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_hub_init(&engine->hub, port, hub_params);
    if (status != UCS_OK) {
        goto err_cleanup_mpools;
    }

    status = uct_ccbuf_pool_init(&engine->staging, port->device,
                                 "the target's staging",
                                 hub_params->terms.chunk_size,
                                 hub_params->staging_chunks,
                                 UCS_REGION_PUT | UCS_REGION_GET);
    if (status != UCS_OK) {
        goto err_cleanup_hub;
    }

    engine->sink = uct_ccbuf_pool_take(&engine->hub.cells);
    return UCS_OK;

err_cleanup_hub:
    uct_ccbuf_hub_cleanup(&engine->hub);
err_cleanup_mpools:
    uct_ccbuf_engine_cleanup_mpools(engine);
    return status;
}

void uct_ccbuf_engine_cleanup(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_message_t *message;
    uct_ccbuf_piece_t *spare;
    uct_ccbuf_conn_t *conn;

    kh_foreach_value(&engine->conns, conn, uct_ccbuf_conn_destroy(conn))
        ;
    kh_destroy_inplace(uct_ccbuf_conns, &engine->conns);

    while ((message = uct_ccbuf_inbox_take(engine)) != NULL) {
        free(message);
    }

    while (engine->num_spares > 0) {
        spare = engine->spares[--engine->num_spares];
        ucs_mpool_put(spare->op);
        ucs_mpool_put(spare);
    }

    if (engine->scratch != NULL) {
        ucs_mpool_put(engine->scratch);
    }

    uct_ccbuf_pool_cleanup(&engine->staging);
    uct_ccbuf_hub_cleanup(&engine->hub);
    uct_ccbuf_engine_cleanup_mpools(engine);
}

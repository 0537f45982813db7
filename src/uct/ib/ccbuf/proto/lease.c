/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "lease.h"

#include <ucs/sys/math.h>

#define UCT_CCBUF_LEASE_IDLE_TIME (20 * UCT_CCBUF_MSEC)


static uint32_t uct_ccbuf_lease_slots(unsigned count)
{
    return UCS_MASK(count);
}

static uint32_t uct_ccbuf_lease_lowest(uint32_t mask)
{
    return mask & -mask;
}

/* Without memory, the link fails */
static uct_ccbuf_leases_t *uct_ccbuf_leases(uct_ccbuf_conn_t *conn)
{
    if (conn->leases != NULL) {
        return conn->leases;
    }

    conn->leases = calloc(1, sizeof(*conn->leases));
    if (conn->leases == NULL) {
        uct_ccbuf_link_fail(conn->link, UCS_ERR_NO_MEMORY,
                            "there is no memory for its leases");
        return NULL;
    }

    conn->leases->conn = conn;
    ucs_list_head_init(&conn->leases->in_holders);
    ucs_list_head_init(&conn->leases->in_waiters);
    return conn->leases;
}

int uct_ccbuf_lease_is_ready(uct_ccbuf_conn_t *conn, size_t useful)
{
    uct_ccbuf_leases_t *leases = uct_ccbuf_leases(conn);
    uint32_t unused;

    if (leases == NULL) {
        return 0;
    }

    if (leases->held & ~leases->busy) {
        return 1;
    }

    unused = uct_ccbuf_lease_slots(conn->link->terms.leases) &
             ~(leases->asked | leases->held);
    while ((unused != 0) &&
           ((size_t)__builtin_popcount(leases->asked) < useful)) {
        leases->asked |= uct_ccbuf_lease_lowest(unused);
        leases->to_ask |= uct_ccbuf_lease_lowest(unused);
        unused &= unused - 1;
    }

    return 0;
}

int uct_ccbuf_lease_take(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_leases_t *leases = conn->leases;
    int lease                  = __builtin_ctz(leases->held & ~leases->busy);

    leases->busy |= UCS_BIT(lease);
    leases->was_used = 1;
    return lease;
}

static void uct_ccbuf_lease_return(uct_ccbuf_leases_t *leases, uint32_t mask)
{
    leases->held &= ~mask;
    leases->to_return |= mask;
}

void uct_ccbuf_lease_put(uct_ccbuf_conn_t *conn, int lease)
{
    uct_ccbuf_leases_t *leases = conn->leases;

    leases->busy &= ~UCS_BIT(lease);
    if (leases->is_tight) {
        uct_ccbuf_lease_return(leases, UCS_BIT(lease));
        uct_ccbuf_conn_kick(conn);
    }
}

void uct_ccbuf_lease_set_tight(uct_ccbuf_conn_t *conn, unsigned arg)
{
    if (conn->leases != NULL) {
        conn->leases->is_tight = !!(arg & UCT_CCBUF_STAGING_TIGHT);
    }
}

unsigned uct_ccbuf_lease_tightness(const uct_ccbuf_engine_t *engine)
{
    return (engine->staging.in_use > (engine->staging.max_count / 2)) ?
                   UCT_CCBUF_STAGING_TIGHT :
                   0;
}

void *uct_ccbuf_lease_find(const uct_ccbuf_conn_t *conn,
                           const uct_ccbuf_frame_chunk_t *chunk)
{
    if ((conn->leases == NULL) || (chunk->lease >= UCT_CCBUF_MAX_LEASES) ||
        !(conn->leases->granted & UCS_BIT(chunk->lease)) ||
        (chunk->length > conn->engine->staging.size)) {
        return NULL;
    }

    return conn->leases->local[chunk->lease]->address;
}

/* Deal free chunks out to the waiters, one each in turn */
static void uct_ccbuf_lease_deal(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_leases_t *leases;

    uint32_t slot;

    while (!ucs_list_is_empty(&engine->lease_waiters) &&
           uct_ccbuf_pool_has_free(&engine->staging)) {
        leases = ucs_list_head(&engine->lease_waiters, uct_ccbuf_leases_t,
                               in_waiters);
        slot   = uct_ccbuf_lease_lowest(leases->wanted);

        leases->local[__builtin_ctz(slot)] = uct_ccbuf_pool_take(
                &engine->staging);
        leases->wanted &= ~slot;
        leases->granted |= slot;
        leases->to_grant |= slot;
        uct_ccbuf_conn_kick(leases->conn);

        uct_ccbuf_unlist(&leases->in_waiters);
        if (leases->wanted != 0) {
            uct_ccbuf_enlist(&engine->lease_waiters, &leases->in_waiters);
        }
    }
}

static void uct_ccbuf_lease_take_back(uct_ccbuf_leases_t *leases, uint32_t mask)
{
    leases->granted &= ~mask;
    for (; mask != 0; mask &= mask - 1) {
        uct_ccbuf_pool_put(leases->local[__builtin_ctz(mask)]);
    }
}

static int uct_ccbuf_lease_on_lease(uct_ccbuf_leases_t *leases,
                                    const uct_ccbuf_frame_lease_t *lease)
{
    uct_ccbuf_engine_t *engine = leases->conn->engine;
    uint32_t unused = uct_ccbuf_lease_slots(engine->hub.params.terms.leases) &
                      ~(leases->wanted | (leases->granted & ~lease->returned));

    if ((lease->returned & ~(leases->granted & ~leases->to_grant)) ||
        (lease->wanted & ~unused) || (engine->staging.max_count == 0)) {
        return 0;
    }

    uct_ccbuf_lease_take_back(leases, lease->returned);
    leases->wanted |= lease->wanted;
    if (leases->wanted != 0) {
        uct_ccbuf_enlist(&engine->lease_waiters, &leases->in_waiters);
    }

    uct_ccbuf_lease_deal(engine);
    return 1;
}

static int uct_ccbuf_lease_on_grant(uct_ccbuf_leases_t *leases,
                                    const uct_ccbuf_frame_grant_t *grant)
{
    uct_ccbuf_engine_t *engine = leases->conn->engine;

    if ((grant->lease >= UCT_CCBUF_MAX_LEASES) ||
        !(leases->asked & ~leases->to_ask & UCS_BIT(grant->lease))) {
        return 0;
    }

    leases->asked &= ~UCS_BIT(grant->lease);
    leases->held |= UCS_BIT(grant->lease);
    leases->remote[grant->lease].address = grant->address;
    leases->remote[grant->lease].rkey    = grant->rkey;
    uct_ccbuf_conn_kick(leases->conn);

    if (ucs_list_is_empty(&engine->lease_holders)) {
        engine->lease_check_at = uct_ccbuf_now() + UCT_CCBUF_LEASE_IDLE_TIME;
        uct_ccbuf_hub_wake_at(&engine->hub, engine->lease_check_at);
    }

    uct_ccbuf_enlist(&engine->lease_holders, &leases->in_holders);
    return 1;
}

void uct_ccbuf_lease_input(uct_ccbuf_conn_t *conn,
                           const uct_ccbuf_frame_t *frame)
{
    uct_ccbuf_leases_t *leases = uct_ccbuf_leases(conn);
    int is_valid;

    if (leases == NULL) {
        return;
    }

    if (frame->type == UCT_CCBUF_FRAME_GRANT) {
        uct_ccbuf_lease_set_tight(conn, frame->arg);
        is_valid = uct_ccbuf_lease_on_grant(leases, frame->fixed);
    } else {
        is_valid = uct_ccbuf_lease_on_lease(leases, frame->fixed);
    }

    if (!is_valid) {
        uct_ccbuf_link_violation(conn->link, "a lease in the wrong state");
    }
}

static int uct_ccbuf_lease_send_grants(uct_ccbuf_leases_t *leases)
{
    uct_ccbuf_conn_t *conn = leases->conn;
    uct_ccbuf_frame_grant_t grant;

    for (; leases->to_grant != 0; leases->to_grant &= leases->to_grant - 1) {
        grant.lease   = __builtin_ctz(leases->to_grant);
        grant.rkey    = leases->local[grant.lease]->rkey;
        grant.address = (uintptr_t)leases->local[grant.lease]->address;
        if (!uct_ccbuf_conn_send(conn, UCT_CCBUF_FRAME_GRANT,
                                 uct_ccbuf_lease_tightness(conn->engine),
                                 &grant, NULL, 0)) {
            return 0;
        }
    }

    return 1;
}

int uct_ccbuf_lease_pump(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_leases_t *leases = conn->leases;
    uct_ccbuf_frame_lease_t lease;

    if (leases == NULL) {
        return 1;
    }

    if (leases->is_tight && ucs_list_is_empty(&conn->queue)) {
        uct_ccbuf_lease_return(leases, leases->held & ~leases->busy);
    }

    lease = (uct_ccbuf_frame_lease_t){leases->to_return, leases->to_ask};
    if ((lease.returned | lease.wanted) != 0) {
        if (!uct_ccbuf_conn_send(conn, UCT_CCBUF_FRAME_LEASE, 0, &lease, NULL,
                                 0)) {
            return 0;
        }

        leases->to_return = 0;
        leases->to_ask    = 0;
    }

    return uct_ccbuf_lease_send_grants(leases);
}

void uct_ccbuf_lease_expire(uct_ccbuf_engine_t *engine, uct_ccbuf_time_t now)
{
    uct_ccbuf_leases_t *leases, *next;

    if (now >= engine->lease_check_at) {
        engine->lease_check_at = now + UCT_CCBUF_LEASE_IDLE_TIME;
        ucs_list_for_each_safe(leases, next, &engine->lease_holders,
                               in_holders) {
            if (!leases->was_used && ucs_list_is_empty(&leases->conn->queue)) {
                uct_ccbuf_lease_return(leases, leases->held & ~leases->busy);
                uct_ccbuf_conn_kick(leases->conn);
            }

            leases->was_used = 0;
            if (leases->held == 0) {
                uct_ccbuf_unlist(&leases->in_holders);
            }
        }
    }

    if (!ucs_list_is_empty(&engine->lease_holders)) {
        uct_ccbuf_hub_wake_at(&engine->hub, engine->lease_check_at);
    }
}

void uct_ccbuf_lease_reset(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_leases_t *leases = conn->leases;

    if (leases == NULL) {
        return;
    }

    uct_ccbuf_unlist(&leases->in_holders);
    uct_ccbuf_unlist(&leases->in_waiters);
    uct_ccbuf_lease_take_back(leases, leases->granted);
    free(leases);
    conn->leases = NULL;
    uct_ccbuf_lease_deal(conn->engine);
}

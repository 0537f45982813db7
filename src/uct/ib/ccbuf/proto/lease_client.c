/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "lease_client.h"
#include "frame_tx.h"

#define UCT_CCBUF_LEASE_IDLE_TIME (20 * UCT_CCBUF_MSEC)


static void
uct_ccbuf_lease_client_return(uct_ccbuf_lease_client_t *leases, uint32_t mask)
{
    leases->held &= ~mask;
    leases->to_return |= mask;
}

static void
uct_ccbuf_lease_client_on_timer(uct_ccbuf_timer_t *timer, uct_ccbuf_time_t now)
{
    uct_ccbuf_iface_t *iface = ucs_container_of(timer, uct_ccbuf_iface_t,
                                                leases.timer);
    uct_ccbuf_lease_client_t *leases, *next;

    ucs_list_for_each_safe(leases, next, &iface->leases.holders, in_holders) {
        if (!leases->was_used && ucs_list_is_empty(&leases->peer->queue)) {
            uct_ccbuf_lease_client_return(leases, leases->held & ~leases->busy);
            uct_ccbuf_peer_schedule(leases->peer);
        }

        leases->was_used = 0;
        if (leases->held == 0) {
            uct_ccbuf_unlist(&leases->in_holders);
        }
    }

    if (!ucs_list_is_empty(&iface->leases.holders)) {
        uct_ccbuf_alarm_set(&iface->super.alarm, timer,
                            now + UCT_CCBUF_LEASE_IDLE_TIME);
    }
}

void uct_ccbuf_lease_client_init(uct_ccbuf_iface_t *iface)
{
    ucs_list_head_init(&iface->leases.holders);
    iface->leases.timer.func = uct_ccbuf_lease_client_on_timer;
}

uct_ccbuf_lease_state_t
uct_ccbuf_lease_client_want(uct_ccbuf_peer_t *peer, size_t useful)
{
    uct_ccbuf_lease_client_t *leases = peer->leases;
    uint32_t unused;

    if (leases == NULL) {
        leases = calloc(1, sizeof(*leases));
        if (leases == NULL) {
            return UCT_CCBUF_LEASE_REFUSED;
        }

        leases->peer = peer;
        peer->leases = leases;
        ucs_list_head_init(&leases->outgoing);
        ucs_list_head_init(&leases->filled);
        ucs_list_head_init(&leases->in_holders);
    }

    if (leases->held & ~leases->busy) {
        return UCT_CCBUF_LEASE_READY;
    }

    unused = UCS_MASK(peer->limits.leases) & ~(leases->asked | leases->held);
    for (;
         (unused != 0) && ((size_t)__builtin_popcount(leases->asked) < useful);
         unused &= unused - 1) {
        leases->asked |= unused & -unused;
        leases->to_ask |= unused & -unused;
    }

    return leases->is_refused ? UCT_CCBUF_LEASE_REFUSED : UCT_CCBUF_LEASE_WAIT;
}

int uct_ccbuf_lease_client_take(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_lease_client_t *leases = peer->leases;
    uint32_t free = ((leases->held != 0) ? leases->held : leases->asked) &
                    ~leases->busy;
    int lease;

    assert(free != 0);
    lease = __builtin_ctz(free);
    leases->busy |= UCS_BIT(lease);
    leases->was_used = 1;
    return lease;
}

void uct_ccbuf_lease_client_put(uct_ccbuf_peer_t *peer, int lease)
{
    uct_ccbuf_lease_client_t *leases = peer->leases;

    assert(leases->busy & UCS_BIT(lease));
    leases->busy &= ~UCS_BIT(lease);
    if (leases->is_low) {
        uct_ccbuf_lease_client_return(leases, leases->held & UCS_BIT(lease));
        uct_ccbuf_peer_schedule(peer);
    }
}

int uct_ccbuf_lease_client_receive(uct_ccbuf_peer_t *peer,
                                   const uct_ccbuf_frame_t *frame)
{
    const uct_ccbuf_frame_grant_t *grant = frame->fixed;
    uct_ccbuf_lease_client_t *leases     = peer->leases;
    uct_ccbuf_iface_t *iface             = peer->iface;
    uint32_t asked = (leases != NULL) ? (leases->asked & ~leases->to_ask) : 0;

    if (asked == 0) {
        return 0;
    }

    uct_ccbuf_peer_schedule(peer);
    leases->is_refused = frame->hdr.type == UCT_CCBUF_FRAME_NO_CHUNK;
    if (leases->is_refused) {
        return 1;
    }

    if ((grant->lease >= UCT_CCBUF_MAX_LEASES) ||
        !(asked & UCS_BIT(grant->lease))) {
        return 0;
    }

    leases->asked &= ~UCS_BIT(grant->lease);
    leases->held |= UCS_BIT(grant->lease);
    leases->is_low               = frame->hdr.arg & UCT_CCBUF_STAGING_LOW;
    leases->chunks[grant->lease] = *grant;
    uct_ccbuf_enlist(&iface->leases.holders, &leases->in_holders);
    uct_ccbuf_alarm_start(&iface->super.alarm, &iface->leases.timer,
                          UCT_CCBUF_LEASE_IDLE_TIME);
    return 1;
}

int uct_ccbuf_lease_client_send(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_lease_client_t *leases = peer->leases;
    uct_ccbuf_frame_lease_t lease;

    if (leases == NULL) {
        return 1;
    }

    if (leases->is_low && ucs_list_is_empty(&peer->queue)) {
        uct_ccbuf_lease_client_return(leases, leases->held & ~leases->busy);
    }

    lease = (uct_ccbuf_frame_lease_t){leases->to_return, leases->to_ask};
    if (((lease.returned | lease.wanted) != 0) &&
        !uct_ccbuf_frame_send(peer, UCT_CCBUF_FRAME_LEASE, 0, &lease, NULL,
                              0)) {
        return 0;
    }

    leases->to_return = 0;
    leases->to_ask    = 0;
    return 1;
}

void uct_ccbuf_lease_client_reset(uct_ccbuf_peer_t *peer)
{
    if (peer->leases != NULL) {
        assert(peer->leases->busy == 0);
        ucs_list_del(&peer->leases->in_holders);
        free(peer->leases);
        peer->leases = NULL;
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "lease_server.h"
#include "frame_tx.h"


void uct_ccbuf_lease_server_init(uct_ccbuf_iface_t *iface)
{
    ucs_list_head_init(&iface->leases.waiters);
    iface->leases.budget.total = iface->super.params.staging_chunks;
    iface->leases.budget.max   = iface->super.params.limits.leases;
}

/* Grant free chunks to the waiting peers, one each in turn. A peer that has its
 * whole share stops waiting, until it next uses or returns a lease. */
static void uct_ccbuf_lease_server_serve(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_budget_t *budget = &iface->leases.budget;
    uct_ccbuf_lease_server_t *grants;
    uint32_t slot;

    while (!ucs_list_is_empty(&iface->leases.waiters) &&
           uct_ccbuf_link_iface_has_buffer(&iface->super,
                                           UCT_CCBUF_POOL_LEASES)) {
        grants = uct_ccbuf_list_pop(&iface->leases.waiters,
                                    uct_ccbuf_lease_server_t, in_waiters);
        if (uct_ccbuf_budget_grow(budget, &grants->share) <=
            grants->share.size) {
            assert(grants->granted != 0);
            continue;
        }

        slot                                = grants->wanted & -grants->wanted;
        grants->chunks[__builtin_ctz(slot)] = uct_ccbuf_pool_take(
                &iface->super.pools[UCT_CCBUF_POOL_LEASES]);
        uct_ccbuf_budget_set(budget, &grants->share, grants->share.size + 1);
        grants->wanted &= ~slot;
        grants->granted |= slot;
        grants->to_grant |= slot;
        grants->is_refused   = 0;
        grants->owes_refusal = 0;
        uct_ccbuf_peer_schedule(grants->peer);
        uct_ccbuf_peer_watch(grants->peer);
        if (grants->wanted != 0) {
            uct_ccbuf_enlist(&iface->leases.waiters, &grants->in_waiters);
        }
    }
}

/* Refuse a peer that has no lease, if the pool cannot grow. It stays among the
 * waiters, and is granted a chunk when one comes back. */
static void
uct_ccbuf_lease_server_refuse_if_out(uct_ccbuf_lease_server_t *grants)
{
    if ((grants->wanted != 0) && (grants->granted == 0) &&
        !grants->is_refused &&
        !uct_ccbuf_link_iface_can_grow(&grants->peer->iface->super,
                                       UCT_CCBUF_POOL_LEASES)) {
        grants->is_refused   = 1;
        grants->owes_refusal = 1;
        uct_ccbuf_peer_schedule(grants->peer);
    }
}

void uct_ccbuf_lease_server_serve_all(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_lease_server_t *grants;

    uct_ccbuf_lease_server_serve(iface);
    ucs_list_for_each(grants, &iface->leases.waiters, in_waiters) {
        uct_ccbuf_lease_server_refuse_if_out(grants);
    }
}

/* Take back some slots, and set those that it wants. If the link is down, the
 * peer has not given them up. */
static void uct_ccbuf_lease_server_update(uct_ccbuf_lease_server_t *grants,
                                          uint32_t returned, uint32_t wanted)
{
    uct_ccbuf_iface_t *iface   = grants->peer->iface;
    uct_ccbuf_budget_t *budget = &iface->leases.budget;
    uct_ccbuf_buffer_t *chunk;

    if ((grants->wanted | grants->granted) == 0) {
        uct_ccbuf_budget_join(budget, &grants->share);
    }

    grants->granted &= ~returned;
    grants->wanted = wanted;
    uct_ccbuf_budget_set(budget, &grants->share,
                         __builtin_popcount(grants->granted));
    for (; returned != 0; returned &= returned - 1) {
        chunk = grants->chunks[__builtin_ctz(returned)];
        if (grants->peer->link->handshake.state == UCT_CCBUF_STATE_DOWN) {
            uct_ccbuf_link_iface_revoke(&iface->super, chunk);
        } else {
            uct_ccbuf_pool_put(chunk);
        }
    }

    if (wanted != 0) {
        uct_ccbuf_enlist(&iface->leases.waiters, &grants->in_waiters);
    } else if (grants->granted == 0) {
        uct_ccbuf_unlist(&grants->in_waiters);
        uct_ccbuf_budget_leave(budget, &grants->share);
    }

    uct_ccbuf_lease_server_serve(iface);
    uct_ccbuf_lease_server_refuse_if_out(grants);
}

int uct_ccbuf_lease_server_receive(uct_ccbuf_peer_t *peer,
                                   const uct_ccbuf_frame_lease_t *lease)
{
    const uct_ccbuf_budget_t *budget = &peer->iface->leases.budget;
    uct_ccbuf_lease_server_t *grants = peer->grants;
    uint32_t unused;

    if (grants == NULL) {
        grants = calloc(1, sizeof(*grants));
        if (grants == NULL) {
            uct_ccbuf_link_fail(peer->link, UCS_ERR_NO_MEMORY,
                                "there is no memory for its leases");
            return 1;
        }

        grants->peer = peer;
        peer->grants = grants;
        ucs_list_head_init(&grants->in_waiters);
    }

    unused = UCS_MASK(budget->max) &
             ~(grants->wanted | (grants->granted & ~lease->returned));
    if ((lease->returned & ~(grants->granted & ~grants->to_grant)) ||
        (lease->wanted & ~unused) || (budget->total == 0)) {
        return 0;
    }

    uct_ccbuf_lease_server_update(grants, lease->returned,
                                  grants->wanted | lease->wanted);
    return 1;
}

void *uct_ccbuf_lease_server_use(uct_ccbuf_peer_t *peer,
                                 const uct_ccbuf_frame_chunk_t *chunk)
{
    uct_ccbuf_lease_server_t *grants = peer->grants;

    if ((grants == NULL) || (chunk->lease >= UCT_CCBUF_MAX_LEASES) ||
        !(grants->granted & UCS_BIT(chunk->lease)) ||
        (chunk->length > peer->iface->super.params.limits.chunk_size)) {
        return NULL;
    }

    if (grants->wanted != 0) {
        uct_ccbuf_lease_server_update(grants, 0, grants->wanted);
    }

    return grants->chunks[chunk->lease]->address;
}

int uct_ccbuf_lease_server_is_wanted(const uct_ccbuf_peer_t *peer,
                                     uint32_t lease)
{
    return (peer->grants != NULL) && (lease < UCT_CCBUF_MAX_LEASES) &&
           (peer->grants->wanted & UCS_BIT(lease));
}

int uct_ccbuf_lease_server_is_undecided(const uct_ccbuf_peer_t *peer)
{
    return (peer->grants->wanted != 0) && (peer->grants->granted == 0) &&
           !peer->grants->is_refused;
}

int uct_ccbuf_lease_server_send(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_lease_server_t *grants = peer->grants;
    uct_ccbuf_frame_grant_t grant;

    if (grants == NULL) {
        return 1;
    }

    for (; grants->to_grant != 0; grants->to_grant &= grants->to_grant - 1) {
        grant.lease   = __builtin_ctz(grants->to_grant);
        grant.rkey    = grants->chunks[grant.lease]->rkey;
        grant.address = grants->chunks[grant.lease]->nic_address;
        if (!uct_ccbuf_frame_send(peer, UCT_CCBUF_FRAME_GRANT,
                                  uct_ccbuf_lease_server_flags(peer->iface),
                                  &grant, NULL, 0)) {
            return 0;
        }
    }

    grants->owes_refusal = grants->owes_refusal &&
                           !uct_ccbuf_frame_send(peer, UCT_CCBUF_FRAME_NO_CHUNK,
                                                 0, NULL, NULL, 0);
    return !grants->owes_refusal;
}

void uct_ccbuf_lease_server_reset(uct_ccbuf_peer_t *peer)
{
    if (peer->grants != NULL) {
        uct_ccbuf_lease_server_update(peer->grants, peer->grants->granted, 0);
        free(peer->grants);
        peer->grants = NULL;
    }
}

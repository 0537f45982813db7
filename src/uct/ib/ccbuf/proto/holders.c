/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "holders.h"
#include "lease_server.h"

/* A budget's line names so many holders; each peer's own line has the rest */
#define UCT_CCBUF_HOLDERS_NAMED 8


enum {
    UCT_CCBUF_HELD_CREDIT,
    UCT_CCBUF_HELD_RECEIVES,
    UCT_CCBUF_HELD_LEASES,
    UCT_CCBUF_HELD_MEMORY,
    UCT_CCBUF_HELD_LAST
};


typedef struct {
    const char *name;
    size_t held;
} uct_ccbuf_holder_t;


typedef struct {
    size_t held;
    unsigned holders;
    uct_ccbuf_holder_t largest[UCT_CCBUF_HOLDERS_NAMED]; /* In falling order */
} uct_ccbuf_tally_t;


static void uct_ccbuf_holders_read(const uct_ccbuf_peer_t *peer, size_t *held)
{
    const uct_ccbuf_link_t *link = peer->link;

    held[UCT_CCBUF_HELD_CREDIT] = (size_t)peer->inbox.window.size *
                                  UCT_CCBUF_AM_UNIT;
    held[UCT_CCBUF_HELD_LEASES]   = (peer->grants != NULL) ?
                                            peer->grants->share.size :
                                            0;
    held[UCT_CCBUF_HELD_RECEIVES] = 0;
    held[UCT_CCBUF_HELD_MEMORY]   = 0;
    if ((link != NULL) && (uct_ccbuf_link_ops(link)->holds != NULL)) {
        uct_ccbuf_link_ops(link)->holds(link, &held[UCT_CCBUF_HELD_RECEIVES],
                                        &held[UCT_CCBUF_HELD_MEMORY]);
    }
}

void uct_ccbuf_holders_describe_peer(const uct_ccbuf_peer_t *peer,
                                     ucs_string_buffer_t *text)
{
    size_t held[UCT_CCBUF_HELD_LAST];

    uct_ccbuf_holders_read(peer, held);
    ucs_string_buffer_appendf(text,
                              "; holds: %zu message bytes, %zu receives, %zu "
                              "leases, %u of our chunks, %zu shared bytes",
                              held[UCT_CCBUF_HELD_CREDIT],
                              held[UCT_CCBUF_HELD_RECEIVES],
                              held[UCT_CCBUF_HELD_LEASES], peer->tx.staged,
                              held[UCT_CCBUF_HELD_MEMORY]);
}

static void
uct_ccbuf_holders_add(uct_ccbuf_tally_t *tally, const char *name, size_t held)
{
    uct_ccbuf_holder_t holder = {name, held}, smaller;
    unsigned i;

    tally->held += held;
    tally->holders += held > 0;
    for (i = 0; i < UCT_CCBUF_HOLDERS_NAMED; ++i) {
        if (holder.held > tally->largest[i].held) {
            smaller           = tally->largest[i];
            tally->largest[i] = holder;
            holder            = smaller;
        }
    }
}

static void uct_ccbuf_holders_add_peer(uct_ccbuf_tally_t *tallies,
                                       const uct_ccbuf_peer_t *peer)
{
    size_t held[UCT_CCBUF_HELD_LAST];
    unsigned i;

    uct_ccbuf_holders_read(peer, held);
    for (i = 0; i < UCT_CCBUF_HELD_LAST; ++i) {
        uct_ccbuf_holders_add(&tallies[i],
                              (peer->link != NULL) ? peer->link->peer_name :
                                                     "a peer with no link",
                              held[i]);
    }
}

static void uct_ccbuf_holders_write(const char *name,
                                    const uct_ccbuf_tally_t *tally,
                                    size_t unheld, ucs_string_buffer_t *text)
{
    unsigned i;

    ucs_string_buffer_appendf(text, "  budget %s: held=%zu free=%zu holders=%u",
                              name, tally->held, unheld, tally->holders);
    for (i = 0; i < ucs_min(tally->holders, UCT_CCBUF_HOLDERS_NAMED); ++i) {
        ucs_string_buffer_appendf(text, "%s %zu by %s", (i == 0) ? ";" : ",",
                                  tally->largest[i].held,
                                  tally->largest[i].name);
    }

    ucs_string_buffer_appendf(text, "%s\n",
                              (i < tally->holders) ? ", ..." : "");
}

static size_t uct_ccbuf_holders_unused(const uct_ccbuf_budget_t *budget)
{
    return budget->total - ucs_min(budget->total, budget->used);
}

/* A queue that links share sets nothing aside for any of them */
static size_t
uct_ccbuf_holders_free_receives(const uct_ccbuf_link_iface_t *iface)
{
    if (!uct_ccbuf_link_iface_is_scarce(iface)) {
        return iface->params.dgram_rx_length;
    }

    return (iface->params.srq_length != 0) ?
                   iface->params.srq_length :
                   uct_ccbuf_holders_unused(&iface->receives.budget);
}

void uct_ccbuf_holders_describe_budgets(const uct_ccbuf_iface_t *iface,
                                        ucs_string_buffer_t *text)
{
    uct_ccbuf_tally_t tallies[UCT_CCBUF_HELD_LAST] = {0};
    const uct_ccbuf_link_iface_t *super            = &iface->super;
    const uct_ccbuf_peer_t *peer;
    size_t limit, usage;
    unsigned id;

    kh_foreach_value(&iface->peers, peer,
                     uct_ccbuf_holders_add_peer(tallies, peer))
            uct_ccbuf_holders_write("message_credit",
                                    &tallies[UCT_CCBUF_HELD_CREDIT],
                                    uct_ccbuf_holders_unused(
                                            &iface->inbox.budget) *
                                            UCT_CCBUF_AM_UNIT,
                                    text);
    if (!uct_ccbuf_link_iface_has_nic(super)) {
        return;
    }

    for (id = 0; id < UCT_CCBUF_POOL_LAST; ++id) {
        uct_ccbuf_holders_add(&tallies[UCT_CCBUF_HELD_MEMORY],
                              super->pools[id].name,
                              super->memory.shares[id].size *
                                      UCS_SLAB_PAGE_SIZE);
    }

    limit = super->port.device->slabs.limit;
    usage = ucs_slab_usage();
    uct_ccbuf_holders_write("receives", &tallies[UCT_CCBUF_HELD_RECEIVES],
                            uct_ccbuf_holders_free_receives(super), text);
    uct_ccbuf_holders_write("leases", &tallies[UCT_CCBUF_HELD_LEASES],
                            uct_ccbuf_holders_unused(&iface->leases.budget),
                            text);
    uct_ccbuf_holders_write("shared_memory", &tallies[UCT_CCBUF_HELD_MEMORY],
                            limit - ucs_min(limit, usage), text);
}

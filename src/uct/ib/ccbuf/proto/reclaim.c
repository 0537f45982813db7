/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "reclaim.h"
#include "tx.h"


/* The list is a clock: a link that was used since the hand last passed gets one
 * more round */
unsigned uct_ccbuf_reclaim_links(uct_ccbuf_iface_t *iface, unsigned count,
                                 int takes_busy)
{
    ucs_list_link_t *links = &iface->super.links;
    unsigned length        = 0, step;
    uct_ccbuf_link_t *link;
    uct_ccbuf_peer_t *peer;

    ucs_list_for_each(link, links, in_links) {
        count -= (count > 0) && link->is_recalled;
        ++length;
    }

    for (step = 0; (count > 0) && (step < (takes_busy ? (2 * length) : length));
         ++step) {
        link = ucs_list_extract_head(links, uct_ccbuf_link_t, in_links);
        peer = link->owner;
        ucs_list_add_tail(links, &link->in_links);
        if ((link->handshake.state != UCT_CCBUF_STATE_UP) ||
            link->is_recalled || (peer->gate & UCT_CCBUF_GATE_FRESH) ||
            ((uct_ccbuf_peer_was_used(peer) || uct_ccbuf_tx_has_work(peer)) &&
             (step < length))) {
            continue;
        }

        /* Holding it makes the scheduler ask to close it, even if only the peer
         * uses it */
        link->is_recalled = 1;
        uct_ccbuf_link_hold(link);
        uct_ccbuf_peer_schedule(peer);
        --count;
    }

    return count;
}

unsigned uct_ccbuf_reclaim_count_unanswered(const uct_ccbuf_iface_t *iface)
{
    const uct_ccbuf_link_t *link;
    unsigned count = 0;

    ucs_list_for_each(link, &iface->super.links, in_links) {
        count += link->handshake.state == UCT_CCBUF_STATE_CONNECTING;
    }

    return count;
}

void uct_ccbuf_reclaim_unanswered(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_link_t *link, *newest = NULL;

    ucs_list_for_each(link, &iface->super.links, in_links) {
        if ((link->handshake.state == UCT_CCBUF_STATE_CONNECTING) &&
            !uct_ccbuf_tx_has_work(link->owner) &&
            ((newest == NULL) || (link->handshake.id > newest->handshake.id))) {
            newest = link;
        }
    }

    if (newest != NULL) {
        uct_ccbuf_link_leave(newest);
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "connect.h"
#include "attach.h"
#include "lease_client.h"
#include "lease_server.h"
#include "reclaim.h"
#include "tx.h"
#include "silent.h"

#include <ucs/sys/math.h>

/* Beyond this many waiting peers a request is dropped, and its sender repeats
 * it */
#define UCT_CCBUF_CONNECT_MAX_WAITING 16384

/* While links are short, one in this many is on its way out, and more at each
 * retry */
#define UCT_CCBUF_CONNECT_RECLAIM_PART 8

/* The interval of retries doubles this often */
#define UCT_CCBUF_CONNECT_RETRY       (2 * UCT_CCBUF_MSEC)
#define UCT_CCBUF_CONNECT_MAX_BACKOFF 5u


/* Links of the whole process that could be reclaimed; atomic */
static unsigned uct_ccbuf_connect_scarce_links;


void uct_ccbuf_connect_disown(void)
{
    uct_ccbuf_connect_scarce_links = 0;
}

static void
uct_ccbuf_connect_count_link(const uct_ccbuf_iface_t *iface, int change)
{
    if (uct_ccbuf_link_iface_is_scarce(&iface->super)) {
        __atomic_fetch_add(&uct_ccbuf_connect_scarce_links, change,
                           __ATOMIC_RELAXED);
    }
}

static void
uct_ccbuf_connect_on_timer(uct_ccbuf_timer_t *timer, uct_ccbuf_time_t now)
{
    uct_ccbuf_iface_t *iface = ucs_container_of(timer, uct_ccbuf_iface_t,
                                                connect.timer);

    iface->connect.retries += iface->connect.is_short;
    iface->connect.is_short = 0;
    uct_ccbuf_link_iface_request_setup(&iface->super);
}

void uct_ccbuf_connect_init(uct_ccbuf_iface_t *iface)
{
    ucs_list_head_init(&iface->connect.incoming);
    ucs_list_head_init(&iface->connect.outgoing);
    iface->connect.timer.func = uct_ccbuf_connect_on_timer;
}

/* While it is in line, its gate keeps it from being freed */
static void
uct_ccbuf_connect_line_up(uct_ccbuf_peer_t *peer, ucs_list_link_t *line)
{
    assert(peer->link == NULL);
    peer->iface->connect.count += !(peer->gate & UCT_CCBUF_GATE_NOT_UP);
    peer->gate = UCT_CCBUF_GATE_NOT_UP;
    uct_ccbuf_unlist(&peer->in_watch);
    ucs_list_add_tail(line, &peer->in_watch);
    uct_ccbuf_link_iface_request_setup(&peer->iface->super);
}

void uct_ccbuf_connect_request(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_connect_line_up(peer, &peer->iface->connect.outgoing);
}

/* peer is the sender, or NULL. Returns whether the datagram asks for a new
 * link. */
static int uct_ccbuf_connect_handle(uct_ccbuf_iface_t *iface,
                                    uct_ccbuf_peer_t *peer,
                                    uct_ccbuf_link_control_t *control)
{
    uct_ccbuf_link_t *link = (peer != NULL) ? peer->link : NULL;
    int was_unbound        = (link != NULL) &&
                      (link->handshake.state == UCT_CCBUF_STATE_CONNECTING);
    int awaits_reply = (link != NULL) && uct_ccbuf_tx_has_fragments(peer);

    if (uct_ccbuf_link_handle_control(&iface->super, link, control,
                                      awaits_reply)) {
        return 1;
    }

    if (was_unbound && (link->handshake.state != UCT_CCBUF_STATE_CONNECTING)) {
        peer->limits          = control->parsed.limits;
        peer->tx.credit.limit = peer->limits.am_window;
        peer->has_nic_atomics = ucs_test_all_flags(link->caps,
                                                   UCT_CCBUF_NIC_ATOMIC_CAPS);
        uct_ccbuf_silent_remove(link->peer_name);
    }

    return 0;
}

/* Returns whether a peer has kept the datagram, to be answered once it has a
 * link */
static int uct_ccbuf_connect_receive(uct_ccbuf_iface_t *iface,
                                     uct_ccbuf_link_control_t *control)
{
    const uct_ccbuf_control_head_t *head = &control->parsed.head;
    uct_ccbuf_peer_addr_t addr = uct_ccbuf_link_control_sender(&iface->super,
                                                               control);
    uct_ccbuf_peer_t *peer     = uct_ccbuf_peer_find(iface, head->src_iface);

    if (((peer != NULL) && (peer->hello != NULL) &&
         (head->type == UCT_CCBUF_CONTROL_HELLO) &&
         (head->src_conn <= peer->hello->parsed.head.src_conn)) ||
        !uct_ccbuf_connect_handle(iface, peer, control) ||
        (iface->connect.count >= UCT_CCBUF_CONNECT_MAX_WAITING)) {
        return 0;
    }

    peer = uct_ccbuf_peer_get(iface, &addr);
    if (peer == NULL) {
        return 0;
    }

    if (peer->hello == NULL) {
        uct_ccbuf_connect_line_up(peer, &iface->connect.incoming);
    }

    uct_ccbuf_link_control_free(peer->hello);
    peer->hello = control;
    return 1;
}

/* A peer that has asked holds a link for us, so it goes first; but ours get
 * every other turn */
static uct_ccbuf_peer_t *uct_ccbuf_connect_next(uct_ccbuf_iface_t *iface)
{
    int is_outgoing = ucs_list_is_empty(&iface->connect.incoming) ||
                      (!ucs_list_is_empty(&iface->connect.outgoing) &&
                       iface->connect.is_outgoing_turn &&
                       ((2 * uct_ccbuf_reclaim_count_unanswered(iface)) <
                        iface->super.num_links));

    return ucs_list_head(is_outgoing ? &iface->connect.outgoing :
                                       &iface->connect.incoming,
                         uct_ccbuf_peer_t, in_watch);
}

static void uct_ccbuf_connect_make_room(uct_ccbuf_iface_t *iface)
{
    unsigned retries = iface->connect.retries;
    unsigned part    = 1 +
                    (iface->super.num_links / UCT_CCBUF_CONNECT_RECLAIM_PART);
    unsigned count = ucs_min(iface->connect.count, part) * (1 + retries);

    iface->connect.is_short = 1;
    uct_ccbuf_alarm_start(&iface->super.alarm, &iface->connect.timer,
                          UCT_CCBUF_CONNECT_RETRY
                                  << ucs_min(retries,
                                             UCT_CCBUF_CONNECT_MAX_BACKOFF));

    /* Descriptors and memory belong to the process, whose other ifaces may have
     * idle links */
    if (iface->super.num_links < iface->super.params.max_links) {
        uct_ccbuf_iface_unlock(iface);
        iface->params.reclaim_others(iface, count, retries > 1);
        uct_ccbuf_iface_lock(iface);
    }

    if ((uct_ccbuf_reclaim_links(iface, count, 1) > 0) && (retries > 0) &&
        !ucs_list_is_empty(&iface->connect.incoming)) {
        uct_ccbuf_reclaim_unanswered(iface);
    }
}

/* The links that a peer in line may wait for; none once it has waited too long
 */
static unsigned uct_ccbuf_connect_reclaimable(const uct_ccbuf_iface_t *iface)
{
    int may_wait = uct_ccbuf_link_iface_is_scarce(&iface->super) &&
                   ((iface->connect.short_since == 0) ||
                    ((uct_ccbuf_now() - iface->connect.short_since) <
                     (iface->super.params.connect_timeout / 2)));

    return may_wait ? __atomic_load_n(&uct_ccbuf_connect_scarce_links,
                                      __ATOMIC_RELAXED) :
                      0;
}

static void
uct_ccbuf_connect_open(uct_ccbuf_iface_t *iface, uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_link_control_t *hello = peer->hello;
    ucs_status_t status             = UCS_ERR_CANCELED;
    uct_ccbuf_link_t *link          = NULL;

    /* Otherwise a peer could add to its waiting messages with each new link */
    uct_ccbuf_link_request_t request = {
            .addr             = &peer->addr,
            .hello            = hello,
            .reclaimable      = uct_ccbuf_connect_reclaimable(iface),
            .offers_no_credit = peer->inbox.held > iface->inbox.budget.min};

    if (!iface->super.is_closing && ((hello != NULL) || (peer->live_eps > 0))) {
        status = uct_ccbuf_link_open(&iface->super, &request, &link);
    }

    if (status == UCS_ERR_NO_RESOURCE) {
        iface->connect.short_since += (iface->connect.short_since == 0) ?
                                              uct_ccbuf_now() :
                                              0;
        uct_ccbuf_connect_make_room(iface);
        return;
    }

    if ((--iface->connect.count == 0) || (status == UCS_OK)) {
        iface->connect.short_since = 0;
        iface->connect.retries     = 0;
    }

    iface->connect.is_outgoing_turn = hello != NULL;
    peer->hello                     = NULL;
    uct_ccbuf_unlist(&peer->in_watch);
    if (status == UCS_OK) {
        uct_ccbuf_connect_count_link(iface, 1);
        uct_ccbuf_peer_attach(peer, link,
                              (hello == NULL) ||
                                      !ucs_list_is_empty(&peer->waiting));
        if (hello != NULL) {
            uct_ccbuf_connect_handle(iface, peer, hello);
        } else {
            uct_ccbuf_link_offer(link);
        }
    } else {
        /* An endpoint that is only idle gets its own try */
        if ((hello == NULL) || !ucs_list_is_empty(&peer->queue)) {
            uct_ccbuf_peer_fail(peer, status, NULL);
        }

        peer->gate = UCT_CCBUF_GATE_NO_LINK;
    }

    uct_ccbuf_peer_schedule(peer);
    uct_ccbuf_link_control_free(hello);
}

static void
uct_ccbuf_connect_close(uct_ccbuf_iface_t *iface, uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_peer_detach(peer);
    uct_ccbuf_connect_count_link(iface, -1);
    iface->connect.is_short = 0;
    if (!ucs_list_is_empty(&peer->queue)) {
        uct_ccbuf_connect_request(peer);
    }
}

/* The iface has a fault. Peers that have a link fail with it. */
static void uct_ccbuf_connect_fail_unconnected(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_peer_t *peer;

    iface->super.health.is_news = 0;
    kh_foreach_value(&iface->peers, peer, {
        if (peer->link == NULL) {
            uct_ccbuf_peer_fail(peer,
                                uct_ccbuf_link_iface_status(&iface->super),
                                NULL);
        }
    })
}

/* Returns 0 if there was nothing to do. A link that is down must go before its
 * successor's datagram. */
static int uct_ccbuf_connect_step(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_link_iface_t *super = &iface->super;
    uct_ccbuf_link_control_t *control;

    if (!ucs_list_is_empty(&super->down)) {
        uct_ccbuf_connect_close(
                iface,
                ucs_list_head(&super->down, uct_ccbuf_link_t, in_links)->owner);
    } else if (super->health.is_news) {
        uct_ccbuf_connect_fail_unconnected(iface);
    } else if ((iface->connect.count > 0) &&
               (!iface->connect.is_short || super->is_closing)) {
        uct_ccbuf_connect_open(iface, uct_ccbuf_connect_next(iface));
    } else if (super->num_controls > 0) {
        --super->num_controls;
        control = ucs_list_extract_head(&super->controls,
                                        uct_ccbuf_link_control_t, in_iface);
        if (!uct_ccbuf_connect_receive(iface, control)) {
            uct_ccbuf_link_control_free(control);
        }
    } else {
        return 0;
    }

    return 1;
}

void uct_ccbuf_connect_run(uct_ccbuf_iface_t *iface)
{
    assert(!iface->connect.is_running);
    iface->connect.is_running = 1;
    iface->super.needs_setup  = 0;

    uct_ccbuf_link_iface_maintain(&iface->super);
    uct_ccbuf_lease_server_serve_all(iface);
    while (uct_ccbuf_connect_step(iface)) {
    }

    iface->connect.is_running = 0;
}

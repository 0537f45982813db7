/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "keepalive.h"
#include "describe.h"
#include "flush.h"
#include "lease_server.h"
#include "tx.h"
#include "tx_comp.h"

#include <ucs/sys/math.h>

/* Looks within the peer time-out and the stall time-out, at the least; and one
 * a second */
#define UCT_CCBUF_KEEPALIVE_LOOKS 8


static int uct_ccbuf_keepalive_is_waiting(const uct_ccbuf_peer_t *peer)
{
    return uct_ccbuf_tx_has_work(peer) || !uct_ccbuf_peer_has_credit(peer) ||
           ((peer->gate & UCT_CCBUF_GATE_DRAINING) &&
            !ucs_list_is_empty(&peer->waiting));
}

/* Changes when the user's work goes on, and not for our own probes */
static uint32_t uct_ccbuf_keepalive_progress(const uct_ccbuf_peer_t *peer)
{
    uint32_t digest = (peer->tx.finished << 16) ^ peer->tx.finished ^
                      peer->tx.credit.limit;

    return ucs_list_is_empty(&peer->queue) ?
                   digest :
                   (digest +
                    ucs_container_of(peer->queue.next, uct_ccbuf_op_t, in_queue)
                            ->remaining);
}

static void uct_ccbuf_keepalive_report(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_iface_t *iface = peer->iface;
    ucs_log_level_t level    = UCS_LOG_LEVEL_WARN;
    ucs_string_buffer_t text;
    char buffer[768];

    if (uct_ccbuf_tx_comp_unfinished(peer) == 0) {
        if (ucs_list_is_empty(&peer->waiting)) {
            return;
        }

        /* A rank that computes for long does this to all that send to it */
        level = iface->keepalive.has_warned_of_credit ? UCS_LOG_LEVEL_DIAG :
                                                        level;
        iface->keepalive.has_warned_of_credit = 1;
    }

    ucs_string_buffer_init_fixed(&text, buffer, sizeof(buffer));
    uct_ccbuf_describe_peer(peer, &text);
    ucs_log(level, "%s: stalled for %.3g s: %s", iface->super.port.name,
            (double)iface->params.stall_timeout * 1e-9,
            ucs_string_buffer_cstr(&text));
}

static void uct_ccbuf_keepalive_look(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_time_t interval     = peer->iface->keepalive.interval;
    uint32_t progress             = uct_ccbuf_keepalive_progress(peer);
    uct_ccbuf_peer_watch_t *watch = &peer->watch;
    uint16_t sent, received;

    if (progress != watch->progress) {
        watch->progress      = progress;
        watch->stalled_looks = 0;
    } else if (++watch->stalled_looks ==
               (peer->iface->params.stall_timeout / interval)) {
        uct_ccbuf_keepalive_report(peer);
    }

    uct_ccbuf_link_ops(peer->link)->count(peer->link, &sent, &received);
    watch->silent_looks = (received == watch->received) ?
                                  (watch->silent_looks + 1) :
                                  0;
    watch->received     = received;
    uct_ccbuf_link_ops(peer->link)
            ->probe(peer->link, watch->silent_looks * interval);
}

/* With no operation at stake, a failure is no news unless a message might have
 * been lost */
static void
uct_ccbuf_keepalive_probe_idle(uct_ccbuf_peer_t *peer, int is_long_idle)
{
    const uct_ccbuf_link_ops_t *ops = uct_ccbuf_link_ops(peer->link);
    int has_arrived                 = uct_ccbuf_frame_all_arrived(peer);

    if (has_arrived) {
        uct_ccbuf_flush_confirm_all(peer);
    }

    peer->gate |= (has_arrived || is_long_idle) ? UCT_CCBUF_GATE_IDLE : 0;
    ops->probe(peer->link, 0);
}

static void
uct_ccbuf_keepalive_on_timer(uct_ccbuf_timer_t *timer, uct_ccbuf_time_t now)
{
    uct_ccbuf_iface_t *iface = ucs_container_of(timer, uct_ccbuf_iface_t,
                                                keepalive.timer);
    uct_ccbuf_peer_t *peer, *next;

    ucs_list_for_each_safe(peer, next, &iface->keepalive.watched, in_watch) {
        if ((peer->link != NULL) && !uct_ccbuf_link_is_open(peer->link)) {
            continue;
        }

        /* An owner that is away may not keep a link from being reclaimed */
        if (peer->gate & UCT_CCBUF_GATE_FRESH) {
            peer->gate &= ~UCT_CCBUF_GATE_FRESH;
            uct_ccbuf_peer_schedule(peer);
        }

        if ((peer->link != NULL) && uct_ccbuf_keepalive_is_waiting(peer)) {
            uct_ccbuf_keepalive_look(peer);
            continue;
        }

        peer->watch = (uct_ccbuf_peer_watch_t){0};
        if ((peer->link != NULL) &&
            ((peer->gate & UCT_CCBUF_GATE_DRAINING) ||
             ((peer->grants != NULL) && (peer->grants->granted != 0)))) {
            uct_ccbuf_keepalive_probe_idle(peer, 0);
        } else {
            uct_ccbuf_unlist(&peer->in_watch);
        }
    }

    if (!ucs_list_is_empty(&iface->keepalive.watched)) {
        uct_ccbuf_alarm_set(&iface->super.alarm, timer,
                            now + iface->keepalive.interval);
    }
}

/* A stopped peer's NIC still answers, so only a dead one loses its link */
static void uct_ccbuf_keepalive_on_idle_timer(uct_ccbuf_timer_t *timer,
                                              uct_ccbuf_time_t now)
{
    uct_ccbuf_iface_t *iface = ucs_container_of(timer, uct_ccbuf_iface_t,
                                                keepalive.idle_timer);
    uct_ccbuf_link_t *link, *next;

    ucs_list_for_each_safe(link, next, &iface->super.links, in_links) {
        if ((link->handshake.state == UCT_CCBUF_STATE_UP) &&
            !uct_ccbuf_peer_was_used(link->owner) &&
            !uct_ccbuf_tx_has_work(link->owner)) {
            uct_ccbuf_keepalive_probe_idle(link->owner, 1);
        }
    }

    if (!ucs_list_is_empty(&iface->super.links)) {
        uct_ccbuf_alarm_set(&iface->super.alarm, timer,
                            now + (iface->super.params.connect_timeout / 2));
    }
}

void uct_ccbuf_keepalive_init(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_time_t shortest = ucs_min(iface->super.params.peer_timeout,
                                        iface->params.stall_timeout);

    ucs_list_head_init(&iface->keepalive.watched);
    iface->keepalive.interval   = ucs_min(shortest / UCT_CCBUF_KEEPALIVE_LOOKS,
                                          UCT_CCBUF_SEC);
    iface->keepalive.timer.func = uct_ccbuf_keepalive_on_timer;
    iface->keepalive.idle_timer.func = uct_ccbuf_keepalive_on_idle_timer;
}

void uct_ccbuf_keepalive_add(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_link_iface_t *super = &peer->iface->super;

    if ((peer->gate & UCT_CCBUF_GATE_FRESH) ||
        !ucs_list_is_empty(&peer->queue)) {
        uct_ccbuf_peer_watch(peer);
    }

    if (uct_ccbuf_link_iface_is_scarce(super)) {
        uct_ccbuf_alarm_start(&super->alarm, &peer->iface->keepalive.idle_timer,
                              super->params.connect_timeout / 2);
    }
}

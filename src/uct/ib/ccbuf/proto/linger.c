/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "linger.h"
#include "peer.h"
#include "progress.h"
#include "silent.h"

#include <unistd.h>

#define UCT_CCBUF_LINGER_POLL_USEC 50

/* A process that has just been silent for all of LINGER gets this part of it */
#define UCT_CCBUF_LINGER_SHORT_PART 64


static int uct_ccbuf_linger_all_were_silent(uct_ccbuf_iface_t *iface)
{
    const uct_ccbuf_link_t *link;

    ucs_list_for_each(link, &iface->super.links, in_links) {
        if (!uct_ccbuf_silent_has(link->peer_name)) {
            return 0;
        }
    }

    return iface->super.num_links > 0;
}

/* Until all links are closed, or none has closed for as long as we wait */
static void uct_ccbuf_linger_wait(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_link_iface_t *super = &iface->super;
    uct_ccbuf_time_t linger       = iface->params.linger;
    uct_ccbuf_time_t since        = uct_ccbuf_now();
    uct_ccbuf_time_t waited;
    unsigned count, left;

    do {
        left  = super->num_links;
        count = uct_ccbuf_progress_poll(iface);
        if (super->num_links < left) {
            since = uct_ccbuf_now();
        } else if ((count == 0) && (left > 0)) {
            usleep(UCT_CCBUF_LINGER_POLL_USEC);
        }

        waited = uct_ccbuf_now() - since;
    } while (((super->num_links > 0) ||
              uct_ccbuf_link_iface_is_sending(super)) &&
             (waited < linger) &&
             ((waited < (linger / UCT_CCBUF_LINGER_SHORT_PART)) ||
              !uct_ccbuf_linger_all_were_silent(iface)));
}

/* A datagram peer that is not told has only its long time-out to go by */
static void uct_ccbuf_linger_give_up(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_link_t *link, *next;

    ucs_list_for_each_safe(link, next, &iface->super.links, in_links) {
        uct_ccbuf_silent_add(link->peer_name);
        uct_ccbuf_link_fail(link, UCS_ERR_CONNECTION_RESET,
                            "this iface closes, and has waited for it long "
                            "enough (UCX_CCBUF_LINGER)");
    }
}

void uct_ccbuf_linger(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_link_t *link;

    iface->super.is_closing      = 1;
    iface->super.alarm.is_polled = 1;
    uct_ccbuf_link_iface_request_setup(&iface->super);

    uct_ccbuf_silent_expire(iface->params.linger);
    ucs_list_for_each(link, &iface->super.links, in_links) {

        uct_ccbuf_peer_schedule(link->owner);
    }

    uct_ccbuf_linger_wait(iface);
    if (iface->super.num_links > 0) {
        uct_ccbuf_linger_give_up(iface);
        uct_ccbuf_linger_wait(iface);
    }

    /* The NIC may try to reach a dead host for much longer */
    if (iface->super.num_links > 0) {
        uct_ccbuf_link_iface_give_up(&iface->super);
        uct_ccbuf_progress_finish(iface);
    }
}

/* Returns whether every link had room for it */
static int uct_ccbuf_linger_send_acks(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_link_t *link;
    int are_sent = 1;

    ucs_list_for_each(link, &iface->super.links, in_links) {
        if (uct_ccbuf_link_is_open(link)) {
            are_sent &= uct_ccbuf_link_ops(link)->send_own(link) != 0;
        }
    }

    return are_sent;
}

void uct_ccbuf_linger_acknowledge(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_time_t since = uct_ccbuf_now();
    uct_ccbuf_link_t *link;

    /* The exit may come from a callback, inside a progress call */
    uct_ccbuf_progress_close_outbox(iface);
    ucs_list_for_each(link, &iface->super.links, in_links) {
        if (uct_ccbuf_link_is_open(link)) {
            uct_ccbuf_link_ops(link)->owe_ack(link);
        }
    }

    /* Earlier ones may have used up the credit of a sender that computes */
    while (!uct_ccbuf_linger_send_acks(iface) &&
           ((uct_ccbuf_now() - since) < iface->params.linger)) {
        if (uct_ccbuf_progress_poll(iface) == 0) {
            usleep(UCT_CCBUF_LINGER_POLL_USEC);
        }
    }
}

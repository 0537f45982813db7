/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "progress.h"
#include "connect.h"
#include "peer_sched.h"
#include "rx.h"
#include "tx_comp.h"

#include <sched.h>


/* Links that waited go before the peer that has freed a buffer, and wants it
 * back. Only as many run as there is something for. */
static void uct_ccbuf_progress_waiters(uct_ccbuf_link_iface_t *iface)
{
    uct_ccbuf_resource_t resource;
    uct_ccbuf_link_t *link;

    /* Whatever leaves a link waiting sets the first again */
    iface->waiters.has_any    = 0;
    iface->waiters.may_resume = 0;
    for (resource = 0; resource < UCT_CCBUF_RESOURCE_LAST; ++resource) {
        while ((link = uct_ccbuf_link_next_waiter(iface, resource)) != NULL) {
            uct_ccbuf_peer_run(link->owner);
            if (link->waits_for & UCS_BIT(resource)) {
                break;
            }
        }
    }
}

void uct_ccbuf_progress_run(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_link_iface_t *super = &iface->super;
    uct_ccbuf_chunk_t *chunk;
    uct_ccbuf_link_t *link;

    while (uct_ccbuf_progress_is_copying(iface) &&
           ((chunk = uct_ccbuf_chunk_next_done(iface)) != NULL)) {
        uct_ccbuf_peer_schedule(chunk->peer);
        uct_ccbuf_tx_comp_copied(chunk);
        uct_ccbuf_link_iface_resume(super);
    }

    /* Each of these can make work for the others */
    for (;;) {
        while ((link = uct_ccbuf_list_pop(&super->noticed, uct_ccbuf_link_t,
                                          in_noticed)) != NULL) {
            uct_ccbuf_peer_schedule(link->owner);
        }

        if (ucs_unlikely(super->waiters.may_resume)) {
            uct_ccbuf_progress_waiters(super);
        } else if (!ucs_list_is_empty(&iface->runnable)) {
            uct_ccbuf_peer_run(uct_ccbuf_list_pop(&iface->runnable,
                                                  uct_ccbuf_peer_t,
                                                  in_runnable));
        } else if (ucs_unlikely(super->needs_setup) &&
                   !iface->connect.is_running) {
            uct_ccbuf_connect_run(iface);
        } else {
            break;
        }
    }
}

void uct_ccbuf_progress_finish(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_progress_run(iface);
    uct_ccbuf_progress_close_outbox(iface);
}

void uct_ccbuf_progress_copy(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_iface_unlock(iface);

    /* The thread that has the last copy may be waiting for this very core */
    if (!uct_ccbuf_copy_queue_help(iface->copies.queue)) {
        sched_yield();
    }

    uct_ccbuf_iface_lock(iface);
    uct_ccbuf_progress_finish(iface);
}

void uct_ccbuf_progress_timers(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_link_iface_t *super = &iface->super;

    if (__atomic_load_n(&super->health.listener.news, __ATOMIC_RELAXED) != 0) {
        uct_ccbuf_link_iface_request_setup(super);
    }

    if (super->alarm.timers.first != NULL) {
        uct_ccbuf_timers_expire(&super->alarm.timers, uct_ccbuf_now());
    }
}

unsigned uct_ccbuf_progress_poll(uct_ccbuf_iface_t *iface)
{
    const uct_ccbuf_link_params_t *params = &iface->super.params;
    uct_ccbuf_event_t event               = {0};
    uct_ccbuf_event_type_t type;
    unsigned count;

    for (count = 0; count < UCT_CCBUF_PROGRESS_BATCH; ++count) {
        type = params->ops->poll(params->backend, &iface->super, iface->packet,
                                 &event);
        if (type == UCT_CCBUF_EVENT_NONE) {
            break;
        }

        uct_ccbuf_rx_event(type, event.link, event.data, event.length, 1);
    }

    /* Timers come last, since an answer that has arrived stops one */
    uct_ccbuf_progress_finish(iface);
    if (count < UCT_CCBUF_PROGRESS_BATCH) {
        uct_ccbuf_progress_timers(iface);
        uct_ccbuf_progress_finish(iface);
    }

    if (!uct_ccbuf_progress_is_copying(iface)) {
        return count;
    }

    uct_ccbuf_progress_copy(iface);
    return count + 1;
}

void uct_ccbuf_progress_wait(uct_ccbuf_iface_t *iface)
{
    unsigned count = uct_ccbuf_progress_poll(iface);

    uct_ccbuf_iface_unlock(iface);
    if (count == 0) {
        sched_yield();
    }

    uct_ccbuf_iface_lock(iface);
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "spares.h"

#define UCT_CCBUF_SPARES_LIFE (2 * UCT_CCBUF_SEC)

/* In all ifaces of the process; atomic */
static unsigned uct_ccbuf_spares_total;


int uct_ccbuf_spares_exist(void)
{
    return __atomic_load_n(&uct_ccbuf_spares_total, __ATOMIC_RELAXED) > 0;
}

void uct_ccbuf_spares_disown(void)
{
    uct_ccbuf_spares_total = 0;
}

static void uct_ccbuf_spares_count(int change)
{
    __atomic_fetch_add(&uct_ccbuf_spares_total, change, __ATOMIC_RELAXED);
}

static void
uct_ccbuf_spares_on_timer(uct_ccbuf_timer_t *timer, uct_ccbuf_time_t now)
{
    uct_ccbuf_link_iface_request_setup(
            ucs_container_of(timer, uct_ccbuf_link_iface_t, spares.timer));
}

static void uct_ccbuf_spares_set_timer(uct_ccbuf_link_iface_t *iface)
{
    if (iface->spares.count > 0) {
        iface->spares.timer.func = uct_ccbuf_spares_on_timer;
        uct_ccbuf_alarm_set(&iface->alarm, &iface->spares.timer,
                            iface->spares.expiries[0]);
    } else {
        uct_ccbuf_timer_stop(&iface->alarm.timers, &iface->spares.timer);
    }
}

/* The provider cleans the completion queue when it resets or destroys */
static void uct_ccbuf_spares_pause(uct_ccbuf_link_iface_t *iface)
{
    iface->cq.is_paused = 1;
    uct_ccbuf_unlock(&iface->lock);
}

static void uct_ccbuf_spares_resume(uct_ccbuf_link_iface_t *iface)
{
    uct_ccbuf_lock(&iface->lock);

    /* The progress thread may have found the paused queue empty, and gone to
     * sleep */
    iface->cq.is_paused = 0;
    uct_ccbuf_srq_refill(&iface->cq);
    uct_ccbuf_alarm_wake_by(&iface->alarm, uct_ccbuf_now());
}

void uct_ccbuf_spares_put(uct_ccbuf_link_iface_t *iface, uct_ccbuf_qp_t *qp,
                          int may_keep)
{
    int keeps = may_keep && !iface->is_closing &&
                (iface->health.fault == NULL) &&
                (iface->spares.count < UCT_CCBUF_MAX_SPARES);
    uct_ccbuf_qp_spare_t spare;

    if (qp->rx.is_shared) {
        uct_ccbuf_unlock(&iface->lock);
        uct_ccbuf_srq_release_qp(qp);
        uct_ccbuf_lock(&iface->lock);
        uct_ccbuf_srq_collect(qp);
    }

    uct_ccbuf_spares_pause(iface);
    keeps = keeps && uct_ccbuf_qp_reset(qp, &spare);
    if (!keeps) {
        uct_ccbuf_qp_destroy(qp);
    }

    uct_ccbuf_spares_resume(iface);
    if (keeps) {
        iface->spares.qps[iface->spares.count]      = spare;
        iface->spares.expiries[iface->spares.count] = uct_ccbuf_now() +
                                                      UCT_CCBUF_SPARES_LIFE;
        ++iface->spares.count;
        uct_ccbuf_spares_count(1);
        uct_ccbuf_spares_set_timer(iface);
    }
}

/* It stays in the count of the process */
static uct_ccbuf_qp_spare_t
uct_ccbuf_spares_take(uct_ccbuf_link_iface_t *iface, unsigned index)
{
    const uct_ccbuf_qp_spare_t spare = iface->spares.qps[index];

    for (--iface->spares.count; index < iface->spares.count; ++index) {
        iface->spares.qps[index]      = iface->spares.qps[index + 1];
        iface->spares.expiries[index] = iface->spares.expiries[index + 1];
    }

    uct_ccbuf_spares_set_timer(iface);
    return spare;
}

static void uct_ccbuf_spares_destroy_oldest(uct_ccbuf_link_iface_t *iface)
{
    const uct_ccbuf_qp_spare_t oldest = uct_ccbuf_spares_take(iface, 0);

    uct_ccbuf_spares_pause(iface);
    uct_ccbuf_qp_destroy_spare(&iface->cq, &oldest);
    uct_ccbuf_spares_resume(iface);

    /* Only now, as an iface that is short waits while there are spares */
    uct_ccbuf_spares_count(-1);
}

/* The newest, so that those which the load does not need grow old. If none
 * places data in the order that is wanted, one gives its resources up. */
ucs_status_t uct_ccbuf_spares_get(uct_ccbuf_link_iface_t *iface,
                                  uct_ccbuf_qp_params_t params,
                                  uct_ccbuf_qp_t *qp)
{
    unsigned end = iface->spares.count;
    uct_ccbuf_qp_spare_t spare;
    ucs_status_t status;

    while ((end > 0) && (iface->spares.qps[end - 1].is_ooo != params.is_ooo)) {
        --end;
    }

    if (end > 0) {
        spare        = uct_ccbuf_spares_take(iface, end - 1);
        params.spare = &spare;
        uct_ccbuf_spares_count(-1);
    } else if (iface->spares.count > 0) {
        uct_ccbuf_spares_destroy_oldest(iface);
    }

    uct_ccbuf_unlock(&iface->lock);
    status = uct_ccbuf_qp_init(qp, &iface->cq, &params);
    uct_ccbuf_lock(&iface->lock);
    return status;
}

unsigned uct_ccbuf_spares_recall(uct_ccbuf_link_iface_t *iface)
{
    const uct_ccbuf_time_t now = uct_ccbuf_now();
    unsigned i;

    for (i = 0; i < iface->spares.count; ++i) {
        iface->spares.expiries[i] = now;
    }

    uct_ccbuf_spares_set_timer(iface);
    return iface->spares.count;
}

void uct_ccbuf_spares_maintain(uct_ccbuf_link_iface_t *iface)
{
    while ((iface->spares.count > 0) &&
           (iface->spares.expiries[0] <= uct_ccbuf_now())) {
        uct_ccbuf_spares_destroy_oldest(iface);
    }
}

void uct_ccbuf_spares_cleanup(uct_ccbuf_link_iface_t *iface)
{
    while (iface->spares.count > 0) {
        uct_ccbuf_qp_destroy_spare(&iface->cq,
                                   &iface->spares.qps[--iface->spares.count]);
        uct_ccbuf_spares_count(-1);
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "health.h"


static void
uct_ccbuf_health_on_timer(uct_ccbuf_timer_t *timer, uct_ccbuf_time_t now)
{
    uct_ccbuf_link_iface_t *iface = ucs_container_of(timer,
                                                     uct_ccbuf_link_iface_t,
                                                     health.timer);

    __atomic_fetch_or(&iface->health.listener.news, UCT_CCBUF_NEWS_PORT,
                      __ATOMIC_RELAXED);
    uct_ccbuf_link_iface_request_setup(iface);
}

static void uct_ccbuf_health_wake(uct_ccbuf_listener_t *listener)
{
    uct_ccbuf_link_iface_t *iface = ucs_container_of(listener,
                                                     uct_ccbuf_link_iface_t,
                                                     health.listener);

    uct_ccbuf_lock(&iface->lock);
    uct_ccbuf_link_iface_request_setup(iface);
    uct_ccbuf_alarm_wake_by(&iface->alarm, uct_ccbuf_now());
    uct_ccbuf_unlock(&iface->lock);
}

void uct_ccbuf_health_init(uct_ccbuf_link_iface_t *iface)
{
    iface->health.listener.wake = uct_ccbuf_health_wake;
    iface->health.port_deadline = UCT_CCBUF_NEVER;
    iface->health.timer.func    = uct_ccbuf_health_on_timer;
}

static void
uct_ccbuf_health_fail_links(uct_ccbuf_link_iface_t *iface, const char *cause)
{
    uct_ccbuf_link_t *link, *next;

    iface->health.fault         = cause;
    iface->health.is_news       = 1;
    iface->health.port_deadline = UCT_CCBUF_NEVER;
    uct_ccbuf_link_iface_request_setup(iface);
    ucs_list_for_each_safe(link, next, &iface->links, in_links) {
        uct_ccbuf_link_fail(link, uct_ccbuf_link_iface_status(iface), "%s",
                            cause);
    }
}

void uct_ccbuf_health_kill(uct_ccbuf_link_iface_t *iface, const char *cause,
                           const char *detail)
{
    if (!iface->health.is_dead) {
        iface->health.is_dead = 1;
        ucs_error("%s: %s (%s); the iface is of no more use", iface->port.name,
                  cause, detail);
        uct_ccbuf_health_fail_links(iface, cause);
        uct_ccbuf_link_iface_give_up(iface);
    }
}

static void uct_ccbuf_health_check_port(uct_ccbuf_link_iface_t *iface)
{
    int was_well = (iface->health.fault == NULL) &&
                   (iface->health.port_deadline == UCT_CCBUF_NEVER);
    uct_ccbuf_time_t now;
    const char *fault;

    uct_ccbuf_unlock(&iface->lock);
    fault = uct_ccbuf_port_verify(&iface->port);
    now   = uct_ccbuf_now();
    uct_ccbuf_lock(&iface->lock);

    if (iface->health.is_dead || (was_well && (fault == NULL))) {
        return;
    }

    if (fault == NULL) {
        ucs_diag("%s: the port is back", iface->port.name);
        iface->health.fault         = NULL;
        iface->health.port_deadline = UCT_CCBUF_NEVER;
        return;
    }

    if (was_well) {
        ucs_diag("%s: %s", iface->port.name, fault);
        iface->health.port_deadline = now + iface->params.port_timeout;
        uct_ccbuf_alarm_set(&iface->alarm, &iface->health.timer,
                            iface->health.port_deadline);
    }

    if (now >= iface->health.port_deadline) {
        ucs_error("%s: %s, and has not come back in %.3g s "
                  "(UCX_CCBUF_PORT_TIMEOUT); its endpoints fail",
                  iface->port.name, fault,
                  (double)iface->params.port_timeout * 1e-9);
        uct_ccbuf_health_fail_links(iface, fault);
    }
}

void uct_ccbuf_health_check(uct_ccbuf_link_iface_t *iface)
{
    unsigned news = __atomic_exchange_n(&iface->health.listener.news, 0,
                                        __ATOMIC_RELAXED);

    if (news & UCT_CCBUF_NEWS_DEVICE) {
        uct_ccbuf_health_kill(iface, "the device has failed",
                              "a fatal event; see the kernel's log");
    } else if (news & UCT_CCBUF_NEWS_CQ) {
        uct_ccbuf_health_kill(iface, "the completion queue failed",
                              "the device reported it");
    } else if (news & UCT_CCBUF_NEWS_PORT) {
        uct_ccbuf_health_check_port(iface);
    }
}

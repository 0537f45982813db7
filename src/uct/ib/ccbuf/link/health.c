/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "health.h"

#include "link.h"


static void uct_ccbuf_health_fail_links(uct_ccbuf_hub_t *hub, const char *cause)
{
    uct_ccbuf_link_t *link;

    hub->fault         = cause;
    hub->port_deadline = UCT_CCBUF_NEVER;
    kh_foreach_value(&hub->links, link,
                     uct_ccbuf_link_fail(link, uct_ccbuf_health_status(hub),
                                         "%s", cause))
        ;
}

void uct_ccbuf_health_kill(uct_ccbuf_hub_t *hub, const char *cause,
                           const char *detail)
{
    if (!hub->is_dead) {
        hub->is_dead = 1;
        ucs_error("%s: %s (%s); the iface is of no more use", hub->port.name,
                  cause, detail);
        uct_ccbuf_health_fail_links(hub, cause);
    }
}

static void
uct_ccbuf_health_check_port(uct_ccbuf_hub_t *hub, uct_ccbuf_time_t now)
{
    const char *fault = uct_ccbuf_port_verify(&hub->port);
    int was_well      = (hub->fault == NULL) &&
                   (hub->port_deadline == UCT_CCBUF_NEVER);

    if (fault == NULL) {
        if (!was_well) {
            ucs_diag("%s: the port is back", hub->port.name);
        }

        hub->fault         = NULL;
        hub->port_deadline = UCT_CCBUF_NEVER;
        return;
    }

    if (was_well) {
        ucs_diag("%s: %s", hub->port.name, fault);
        hub->port_deadline = now + hub->params.port_timeout;
    }

    if (now >= hub->port_deadline) {
        ucs_error("%s: %s, and has not come back in %.3g s "
                  "(UCX_CCBUF_PORT_TIMEOUT); its endpoints fail",
                  hub->port.name, fault,
                  (double)hub->params.port_timeout * 1e-9);
        uct_ccbuf_health_fail_links(hub, fault);
    }
}

void uct_ccbuf_health_check(uct_ccbuf_hub_t *hub, uct_ccbuf_time_t now)
{
    unsigned news = __atomic_exchange_n(&hub->listener.news, 0,
                                        __ATOMIC_RELAXED);

    if (news & UCT_CCBUF_NEWS_DEVICE) {
        uct_ccbuf_health_kill(hub, "the device has failed",
                              "a fatal event; see the kernel's log");
    } else if (news & UCT_CCBUF_NEWS_CQ) {
        uct_ccbuf_health_kill(hub, "the completion queue failed",
                              "the device reported it");
    }

    if (!hub->is_dead &&
        ((news & UCT_CCBUF_NEWS_PORT) || (now >= hub->port_deadline))) {
        uct_ccbuf_health_check_port(hub, now);
    }

    uct_ccbuf_hub_wake_at(hub, hub->port_deadline);
}

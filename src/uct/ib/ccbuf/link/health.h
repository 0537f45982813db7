/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What becomes of a hub's links when its port or its device fails. A port may
 * be down for a while, which retransmission rides out. If it stays down all
 * links fail, and new ones are refused until it is back. A failed device or
 * queue is final.
 */

#ifndef UCT_CCBUF_HEALTH_H_
#define UCT_CCBUF_HEALTH_H_

#include "hub.h"

/* Fail all links, and refuse new ones for good. cause must be a literal. */
void uct_ccbuf_health_kill(uct_ccbuf_hub_t *hub, const char *cause,
                           const char *detail);

/* Act on the listener's news, and on the port's deadline */
void uct_ccbuf_health_check(uct_ccbuf_hub_t *hub, uct_ccbuf_time_t now);


static inline int uct_ccbuf_health_has_news(const uct_ccbuf_hub_t *hub)
{
    return __atomic_load_n(&hub->listener.news, __ATOMIC_RELAXED) != 0;
}

/* What an endpoint fails with, once the hub has a fault */
static inline ucs_status_t uct_ccbuf_health_status(const uct_ccbuf_hub_t *hub)
{
    return hub->is_dead ? UCS_ERR_CONNECTION_RESET : UCS_ERR_ENDPOINT_TIMEOUT;
}

#endif

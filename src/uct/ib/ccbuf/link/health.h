/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What becomes of an iface's links when its port or its device fails. A port
 * may be down for a while, which retransmission rides out. If it stays down all
 * links fail, and new ones are refused until it is back. A failed device or
 * queue is final.
 */

#ifndef UCT_CCBUF_HEALTH_H_
#define UCT_CCBUF_HEALTH_H_

#include "link.h"

void uct_ccbuf_health_init(uct_ccbuf_link_iface_t *iface);


/* Fail all links, and refuse new ones for good. cause must be a literal. */
void uct_ccbuf_health_kill(uct_ccbuf_link_iface_t *iface, const char *cause,
                           const char *detail);


/* Set-up: act on the device's events, and on the port's deadline */
void uct_ccbuf_health_check(uct_ccbuf_link_iface_t *iface);

#endif

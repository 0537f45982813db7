/* SPDX-License-Identifier: BSD-3-Clause */

/* Control datagrams on their way out. One that finds no room is as good as
 * lost. */

#ifndef UCT_CCBUF_CONTROL_TX_H_
#define UCT_CCBUF_CONTROL_TX_H_

#include "link.h"

/* Fill in all that does not depend on the link */
void uct_ccbuf_control_prepare(const uct_ccbuf_link_iface_t *iface,
                               uct_ccbuf_control_type_t type,
                               uint64_t dst_iface,
                               uct_ccbuf_control_t *control);


/* Returns whether it went out */
int uct_ccbuf_control_send(uct_ccbuf_link_t *link,
                           uct_ccbuf_control_type_t type, uint32_t serial,
                           uct_ccbuf_reject_t reason);


/* Set-up: make the sealed link's offer, or with the peer's connection its
 * answer. That is its HELLO from then on. Returns whether it succeeded. */
int uct_ccbuf_control_make_greeting(uct_ccbuf_link_t *link, uint64_t peer_conn);


/* Set-up: answer a datagram for which there is no link */
void uct_ccbuf_control_answer(uct_ccbuf_link_iface_t *iface,
                              const uct_ccbuf_link_control_t *control,
                              uct_ccbuf_control_type_t type,
                              uct_ccbuf_reject_t reason);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Which control datagrams reach the handshake's state machine. In open mode it
 * is enough to name the iface. docs/security.md says what each must prove to a
 * sealed one. The calls that check or refuse are set-up.
 */

#ifndef UCT_CCBUF_ADMISSION_H_
#define UCT_CCBUF_ADMISSION_H_

#include "link.h"


/* For a datagram that names the iface. It costs one MAC. */
int uct_ccbuf_admission_knows_us(const uct_ccbuf_link_iface_t *iface,
                                 const uct_ccbuf_link_control_t *control);


/* Count a datagram that we cannot take, and tell its sender if it wants a link
 */
void uct_ccbuf_admission_refuse(uct_ccbuf_link_iface_t *iface,
                                const uct_ccbuf_link_control_t *control,
                                uct_ccbuf_reject_t reason);


/* An offer, or an answer, has cost its key exchanges for nothing */
void uct_ccbuf_admission_pause(uct_ccbuf_link_iface_t *iface, int is_offer);


/* Whether a request for a link, from a sender that knows us, is authentic */
int uct_ccbuf_admission_check_offer(uct_ccbuf_link_iface_t *iface,
                                    uct_ccbuf_link_control_t *control);


/* Whether the link is to act on a datagram that matches it */
int uct_ccbuf_admission_check(uct_ccbuf_link_t *link,
                              uct_ccbuf_link_control_t *control);

#endif

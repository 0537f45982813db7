/* SPDX-License-Identifier: BSD-3-Clause */

/* The hub's datagram queue pair: control datagrams out, and in to their link */

#ifndef UCT_CCBUF_DGRAM_H_
#define UCT_CCBUF_DGRAM_H_

#include "link.h"

/* Fill in all that does not depend on the connection */
void uct_ccbuf_dgram_prepare(const uct_ccbuf_hub_t *hub,
                             uct_ccbuf_control_type_t type, uint64_t dst_iface,
                             uct_ccbuf_control_t *control);


/* Signed, if there is a job key. Returns 0 if there is no room just now. */
int uct_ccbuf_dgram_send(uct_ccbuf_hub_t *hub, const uct_ccbuf_ah_t *ah,
                         uint32_t qpn, const uct_ccbuf_control_t *control,
                         const uct_ccbuf_job_key_t *job, const uint8_t *random);


/* Act on what should be a control datagram, in private memory */
void uct_ccbuf_dgram_control(uct_ccbuf_hub_t *hub, const void *data,
                             size_t length);


/* Act on a completion of the datagram queue pair that carries no frame */
void uct_ccbuf_dgram_complete(uct_ccbuf_hub_t *hub, uct_ccbuf_wc_type_t type,
                              uct_ccbuf_wc_t wc);

#endif

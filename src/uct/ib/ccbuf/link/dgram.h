/* SPDX-License-Identifier: BSD-3-Clause */

/* Where an iface takes its datagrams: a UD or SRD queue pair, or a socket */

#ifndef UCT_CCBUF_DGRAM_H_
#define UCT_CCBUF_DGRAM_H_

#include "link.h"

/* What a request of an SRD queue pair is for. Its owner is a link, but for the
 * last. */
enum {
    UCT_CCBUF_SRD_PACKET,
    UCT_CCBUF_SRD_ACK,
    UCT_CCBUF_SRD_PING,
    UCT_CCBUF_SRD_RDMA,
    UCT_CCBUF_SRD_CONTROL
};


ucs_status_t uct_ccbuf_dgram_init(uct_ccbuf_link_iface_t *iface);


void uct_ccbuf_dgram_cleanup(uct_ccbuf_link_iface_t *iface);


/* Set-up: the way to a port. A socket needs none, and gives NULL. */
ucs_status_t uct_ccbuf_dgram_get_ah(uct_ccbuf_link_iface_t *iface,
                                    const uct_ccbuf_port_addr_t *port,
                                    ucs_log_level_t level,
                                    uct_ccbuf_ah_entry_t **entry_p);


void uct_ccbuf_dgram_put_ah(uct_ccbuf_link_iface_t *iface,
                            uct_ccbuf_ah_entry_t *entry);


/* The caller has checked for room and for a cell. Returns whether it went out.
 */
int uct_ccbuf_dgram_post_srd_control(uct_ccbuf_link_iface_t *iface,
                                     uct_ccbuf_ah_entry_t *entry,
                                     const uct_ccbuf_peer_addr_t *to,
                                     const void *data, size_t length);


/* It has completed. If it failed, it is as good as lost. */
void uct_ccbuf_dgram_srd_control_done(uct_ccbuf_link_iface_t *iface,
                                      const uct_ccbuf_efa_request_t *request);


/* Set-up: destroy the SRD queue pair now, unless that is done. Afterwards the
 * device touches no buffer for it. */
void uct_ccbuf_dgram_halt_srd(uct_ccbuf_link_iface_t *iface);

#endif

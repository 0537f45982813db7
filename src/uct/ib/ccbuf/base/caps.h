/* SPDX-License-Identifier: BSD-3-Clause */

/* What an iface tells UCP of itself: limits, addresses and reach */

#ifndef UCT_CCBUF_CAPS_H_
#define UCT_CCBUF_CAPS_H_

#include <uct/ib/ccbuf/proto/iface.h>

#define UCT_CCBUF_MAX_AM_HEADER 128
#define UCT_CCBUF_REASON_SIZE   320


/* UCT's operations */
ucs_status_t uct_ccbuf_caps_query(uct_iface_h tl_iface, uct_iface_attr_t *attr);
ucs_status_t
uct_ccbuf_caps_device_address(uct_iface_h tl_iface, uct_device_addr_t *addr);
ucs_status_t
uct_ccbuf_caps_iface_address(uct_iface_h tl_iface, uct_iface_addr_t *addr);
int uct_ccbuf_caps_is_reachable(uct_iface_h tl_iface,
                                const uct_ccbuf_abi_peer_params_t *params);


/* NULL if a peer with these addresses can be reached; otherwise why not */
const char *uct_ccbuf_iface_check_peer(const uct_ccbuf_iface_t *iface,
                                       const uct_device_addr_t *device_addr,
                                       const uct_iface_addr_t *iface_addr);


/* The same, and whether the fabric leads there; why not goes to the buffer */
int uct_ccbuf_iface_reaches(const uct_ccbuf_iface_t *iface,
                            const uct_device_addr_t *device_addr,
                            const uct_iface_addr_t *iface_addr, char *reason,
                            size_t size);

/* Only for addresses that have passed that check. It refers to iface_addr. Its
 * id is 0 if OpenSSL has failed, which is logged. */
uct_ccbuf_peer_addr_t uct_ccbuf_iface_peer(const uct_ccbuf_iface_t *iface,
                                           const uct_device_addr_t *device_addr,
                                           const uct_iface_addr_t *iface_addr);

#endif

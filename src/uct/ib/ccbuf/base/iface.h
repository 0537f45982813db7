/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * UCT's iface and endpoint, written once for every link and back end. This
 * layer checks arguments and takes the engine's lock; proto/ does the work.
 */

#ifndef UCT_CCBUF_IFACE_H_
#define UCT_CCBUF_IFACE_H_

#include "md.h"

#include <uct/ib/ccbuf/proto/engine.h>

#define UCT_CCBUF_MAX_AM_HEADER 128
#define UCT_CCBUF_REASON_SIZE   320


typedef struct {
    uct_ccbuf_engine_t engine;
    uct_ccbuf_abi_iface_ops_t internal_ops;
    size_t max_short;
    double copy_bandwidth;
    int is_netdev;
    uint64_t node;
    ucs_list_link_t in_process;
} uct_ccbuf_iface_t;


ucs_status_t uct_ccbuf_iface_query_devices(uct_md_h tl_md,
                                           uct_ccbuf_name_t name,
                                           uct_ccbuf_abi_device_t **devices_p,
                                           unsigned *num_devices_p);


ucs_status_t uct_ccbuf_iface_open(uct_md_h tl_md, uct_worker_h worker,
                                  const uct_iface_params_t *params,
                                  const uct_iface_config_t *tl_config,
                                  uct_iface_h *iface_p);


/* Each of these files fills in its own part of the iface's operations */
void uct_ccbuf_caps_set_ops(uct_iface_ops_t *ops,
                            uct_ccbuf_abi_iface_ops_t *internal_ops);

void uct_ccbuf_endpoint_set_ops(uct_iface_ops_t *ops,
                                uct_ccbuf_abi_iface_ops_t *internal_ops);

void uct_ccbuf_transfer_set_ops(uct_iface_ops_t *ops);

void uct_ccbuf_hot_set_ops(uct_iface_ops_t *ops, uct_ccbuf_kind_t kind);


/* NULL if a peer with these addresses can be reached; otherwise why not */
const char *uct_ccbuf_iface_check_peer(const uct_ccbuf_iface_t *iface,
                                       const uct_device_addr_t *device_addr,
                                       const uct_iface_addr_t *iface_addr);


/* The same, and whether the fabric leads there; why not goes to the buffer */
int uct_ccbuf_iface_reaches(const uct_ccbuf_iface_t *iface,
                            const uct_device_addr_t *device_addr,
                            const uct_iface_addr_t *iface_addr, char *reason,
                            size_t size);

/* Only for addresses that have passed that check */
uct_ccbuf_peer_t uct_ccbuf_iface_peer(const uct_ccbuf_iface_t *iface,
                                      const uct_device_addr_t *device_addr,
                                      const uct_iface_addr_t *iface_addr);


static inline uct_ccbuf_iface_t *uct_ccbuf_iface(uct_iface_h iface)
{
    return ucs_container_of(iface, uct_ccbuf_iface_t, engine.super.super);
}

static inline uct_ccbuf_engine_t *uct_ccbuf_engine(uct_iface_h iface)
{
    return &uct_ccbuf_iface(iface)->engine;
}

static inline uct_ccbuf_ep_t *uct_ccbuf_ep(uct_ep_h ep)
{
    return ucs_derived_of(ep, uct_ccbuf_ep_t);
}

#endif

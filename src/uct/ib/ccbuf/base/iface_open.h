/* SPDX-License-Identifier: BSD-3-Clause */

/* Listing ports, and opening an iface on one */

#ifndef UCT_CCBUF_IFACE_OPEN_H_
#define UCT_CCBUF_IFACE_OPEN_H_

#include "md.h"

ucs_status_t uct_ccbuf_iface_query_devices(uct_md_h tl_md,
                                           uct_ccbuf_name_t name,
                                           uct_ccbuf_abi_device_t **devices_p,
                                           unsigned *num_devices_p);


ucs_status_t uct_ccbuf_iface_open(uct_md_h tl_md, uct_worker_h worker,
                                  const uct_iface_params_t *params,
                                  const uct_iface_config_t *tl_config,
                                  uct_iface_h *iface_p);

#endif

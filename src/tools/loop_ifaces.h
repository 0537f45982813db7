/* SPDX-License-Identifier: BSD-3-Clause */

/* Two ifaces of the loaded module on one port, and an endpoint between them */

#ifndef INFO_LOOP_IFACES_H_
#define INFO_LOOP_IFACES_H_

#include <uct/api/uct.h>

typedef struct {
    uct_component_h component;
    uct_md_h md;
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_iface_h initiator;
    uct_iface_h target;
    uct_iface_attr_t attr;
    uct_ep_h ep;
    ucs_status_t ep_status; /* Set when the endpoint fails */
} info_pair_t;


/* Whatever this returns, the two calls below release what it has opened */
ucs_status_t info_pair_open(info_pair_t *pair, uct_component_h component,
                            const char *device, const char *port,
                            const char *transport);


/* After this no operation touches the caller's memory; the domain stays */
void info_pair_disconnect(info_pair_t *pair);


void info_pair_close(info_pair_t *pair);

#endif

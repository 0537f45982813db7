/* SPDX-License-Identifier: BSD-3-Clause */

/* A site's choice of addresses, paths and ordering, in the types of UCX's own
 * IB settings */

#ifndef UCT_CCBUF_ADDRESSING_H_
#define UCT_CCBUF_ADDRESSING_H_

#include <ucs/config/types.h>
#include <ucs/sys/string.h>

enum {
    UCT_CCBUF_REACH_ROUTE,
    UCT_CCBUF_REACH_LOCAL_SUBNET,
    UCT_CCBUF_REACH_ALL
};


typedef struct {
    unsigned long gid_index; /* These three may be UCS_ULUNITS_AUTO */
    unsigned long sl;
    unsigned long traffic_class;
    unsigned pkey; /* Or UCS_HEXUNITS_AUTO */
    unsigned hop_limit;
    unsigned path_mtu; /* 256 bytes times two to this power; 0 for no bound */
    unsigned reach;
    int is_global;
    int is_local_subnet; /* It overrides reach */
    unsigned long prefix_length; /* Of that subnet; or UCS_ULUNITS_AUTO */
    ucs_config_allow_list_t subnets; /* Its strings are the settings' own */
    ucs_ternary_auto_value_t adaptive_routing;
    ucs_ternary_auto_value_t relaxed_order;
} uct_ccbuf_addressing_t;

#endif

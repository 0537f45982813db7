/* SPDX-License-Identifier: BSD-3-Clause */

/* IP subnets, and the GIDs that lie in them */

#ifndef UCT_CCBUF_SUBNET_H_
#define UCT_CCBUF_SUBNET_H_

#include "addressing.h"
#include "port_addr.h"

/* Whether both are of one IP family, and start with the same bits of its
 * address. More bits than it has stand for all. */
int uct_ccbuf_subnet_is_same(const uint8_t *gid, const uint8_t *other,
                             unsigned long bits);


/* The first entry that is not ADDRESS/BITS, or NULL */
const char *uct_ccbuf_subnets_check(const ucs_config_allow_list_t *subnets);


int uct_ccbuf_subnets_allow(const ucs_config_allow_list_t *subnets,
                            const uint8_t *gid);

#endif

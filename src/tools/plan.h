/* SPDX-License-Identifier: BSD-3-Clause */

/* What a job takes of one node, and which of this node's limits it would meet
 */

#ifndef INFO_PLAN_H_
#define INFO_PLAN_H_

#include "site.h"

typedef struct {
    unsigned long ranks;
    unsigned long per_node;
    unsigned long peers; /* Of a rank */
    unsigned long workers; /* In a rank */
} info_plan_t;


void info_plan_run(const info_site_t *site, const info_plan_t *plan);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* Opening a memory domain, and its table of operations */

#ifndef UCT_CCBUF_MD_OPEN_H_
#define UCT_CCBUF_MD_OPEN_H_

#include "md.h"

/* A device that fails is logged at the given level */
ucs_status_t uct_ccbuf_md_create(uct_component_h component, const char *md_name,
                                 const uct_ccbuf_md_config_t *config,
                                 ucs_log_level_t level, uct_md_h *md_p);


ucs_status_t uct_ccbuf_md_open(uct_component_h component, const char *md_name,
                               const uct_md_config_t *config, uct_md_h *md_p);

#endif

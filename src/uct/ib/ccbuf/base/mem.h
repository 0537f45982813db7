/* SPDX-License-Identifier: BSD-3-Clause */

/* A domain's operations on memory */

#ifndef UCT_CCBUF_MEM_H_
#define UCT_CCBUF_MEM_H_

#include "md.h"

ucs_status_t uct_ccbuf_mem_alloc(uct_md_h tl_md, size_t *length_p,
                                 void **address_p, ucs_memory_type_t mem_type,
                                 ucs_sys_device_t sys_dev, unsigned flags,
                                 const char *name, uct_mem_h *memh_p);

ucs_status_t uct_ccbuf_mem_free(uct_md_h tl_md, uct_mem_h tl_memh);

ucs_status_t uct_ccbuf_mem_reg(uct_md_h tl_md, void *address, size_t length,
                               const uct_ccbuf_abi_reg_params_t *params,
                               uct_mem_h *memh_p);

ucs_status_t
uct_ccbuf_mem_dereg(uct_md_h tl_md, const uct_ccbuf_abi_dereg_params_t *params);


ucs_status_t uct_ccbuf_mem_pack_key(uct_md_h tl_md, uct_mem_h tl_memh,
                                    void *address, size_t length,
                                    const uct_ccbuf_abi_params_t *params,
                                    void *buffer);


ucs_status_t uct_ccbuf_mem_advise(uct_md_h tl_md, uct_mem_h tl_memh,
                                  void *address, size_t length,
                                  unsigned advice);


/* In a forked child */
void uct_ccbuf_mem_disown(void);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * UCT's calls on an endpoint, as iface_ops.c puts them in its table. The arrays
 * have a hot entry point for each kind of link; where one is NULL, that of
 * UCT_CCBUF_KIND_ANY serves.
 */

#ifndef UCT_CCBUF_ENTRY_H_
#define UCT_CCBUF_ENTRY_H_

#include <uct/ib/ccbuf/link/dispatch.h>

/* ep.c */
ucs_status_t uct_ccbuf_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p);
void uct_ccbuf_ep_destroy(uct_ep_h tl_ep);
int uct_ccbuf_ep_is_connected(uct_ep_h tl_ep,
                              const uct_ccbuf_abi_peer_params_t *params);
ucs_status_t uct_ccbuf_ep_pending_add(uct_ep_h tl_ep, uct_pending_req_t *req,
                                      unsigned flags);
void uct_ccbuf_ep_pending_purge(uct_ep_h tl_ep, uct_pending_purge_callback_t cb,
                                void *arg);
ucs_status_t
uct_ccbuf_ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp);
ucs_status_t uct_ccbuf_ep_fence(uct_ep_h tl_ep, unsigned flags);
ucs_status_t
uct_ccbuf_ep_check(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp);
ucs_status_t
uct_ccbuf_ep_invalidate(uct_ep_h tl_ep, const uct_ccbuf_abi_params_t *params);


/* ep_am.c */
extern const uct_ep_am_short_func_t uct_ccbuf_ep_am_short[UCT_CCBUF_KIND_LAST];
ucs_status_t uct_ccbuf_ep_am_short_iov(uct_ep_h tl_ep, uint8_t id,
                                       const uct_iov_t *iov, size_t iovcnt);
ssize_t uct_ccbuf_ep_am_bcopy(uct_ep_h tl_ep, uint8_t id,
                              uct_pack_callback_t pack, void *arg,
                              unsigned flags);
ucs_status_t uct_ccbuf_ep_am_zcopy(uct_ep_h tl_ep, uint8_t id,
                                   const void *header, unsigned header_length,
                                   const uct_iov_t *iov, size_t iovcnt,
                                   unsigned flags, uct_completion_t *comp);


/* ep_rma.c */
extern const uct_ep_put_short_func_t
        uct_ccbuf_ep_put_short[UCT_CCBUF_KIND_LAST];
ssize_t uct_ccbuf_ep_put_bcopy(uct_ep_h tl_ep, uct_pack_callback_t pack,
                               void *arg, uint64_t address, uct_rkey_t rkey);
ucs_status_t uct_ccbuf_ep_put_zcopy(uct_ep_h tl_ep, const uct_iov_t *iov,
                                    size_t iovcnt, uint64_t address,
                                    uct_rkey_t rkey, uct_completion_t *comp);
ucs_status_t uct_ccbuf_ep_get_short(uct_ep_h tl_ep, void *buffer,
                                    unsigned length, uint64_t address,
                                    uct_rkey_t rkey);
extern const uct_ep_get_bcopy_func_t
        uct_ccbuf_ep_get_bcopy[UCT_CCBUF_KIND_LAST];
ucs_status_t uct_ccbuf_ep_get_zcopy(uct_ep_h tl_ep, const uct_iov_t *iov,
                                    size_t iovcnt, uint64_t address,
                                    uct_rkey_t rkey, uct_completion_t *comp);


/* ep_amo.c */
extern const uct_ep_atomic64_post_func_t
        uct_ccbuf_ep_atomic64_post[UCT_CCBUF_KIND_LAST];
extern const uct_ep_atomic64_fetch_func_t
        uct_ccbuf_ep_atomic64_fetch[UCT_CCBUF_KIND_LAST];
ucs_status_t uct_ccbuf_ep_atomic32_post(uct_ep_h tl_ep, unsigned opcode,
                                        uint32_t value, uint64_t address,
                                        uct_rkey_t rkey);
ucs_status_t uct_ccbuf_ep_atomic32_fetch(uct_ep_h tl_ep, unsigned opcode,
                                         uint32_t value, uint32_t *result,
                                         uint64_t address, uct_rkey_t rkey,
                                         uct_completion_t *comp);
ucs_status_t uct_ccbuf_ep_atomic_cswap32(uct_ep_h tl_ep, uint32_t compare,
                                         uint32_t swap, uint64_t address,
                                         uct_rkey_t rkey, uint32_t *result,
                                         uct_completion_t *comp);
ucs_status_t uct_ccbuf_ep_atomic_cswap64(uct_ep_h tl_ep, uint64_t compare,
                                         uint64_t swap, uint64_t address,
                                         uct_rkey_t rkey, uint64_t *result,
                                         uct_completion_t *comp);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* UCT's puts and gets */

#include "config.h"

#include "entry.h"
#include "ep_args.h"

#include <uct/ib/ccbuf/proto/delivery.h>


static ucs_status_t
uct_ccbuf_ep_rma_start(uct_ep_h tl_ep, uct_ccbuf_op_type_t type,
                       const uct_ccbuf_segs_t *segs, uint64_t address,
                       uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_ccbuf_op_t *op;

    if (segs->length == 0) {
        return UCS_OK;
    }

    op = uct_ccbuf_op_build_rma(uct_ccbuf_ep(tl_ep), type, segs,
                                uct_ccbuf_args_remote(rkey, address), comp);
    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_ccbuf_tx_start(op);
    return UCS_INPROGRESS;
}

static ucs_status_t uct_ccbuf_ep_zcopy(uct_ep_h tl_ep, uct_ccbuf_op_type_t type,
                                       const uct_iov_t *iov, size_t iovcnt,
                                       uint64_t address, uct_rkey_t rkey,
                                       uct_completion_t *comp)
{
    uct_ccbuf_segs_t segs;

    uct_ccbuf_segs_init(&segs, NULL, 0);
    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_args_add_iov(tl_ep, iov, iovcnt, 1, &segs));
    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_args_check_remote(
            tl_ep, rkey, address, segs.length,
            (type == UCT_CCBUF_OP_PUT) ? UCS_REGION_PUT : UCS_REGION_GET));
    return UCT_CCBUF_IF_ADMITTED(tl_ep,
                                 uct_ccbuf_ep_admit(uct_ccbuf_ep(tl_ep), 1),
                                 uct_ccbuf_ep_rma_start(tl_ep, type, &segs,
                                                        address, rkey, comp));
}

ucs_status_t uct_ccbuf_ep_put_zcopy(uct_ep_h tl_ep, const uct_iov_t *iov,
                                    size_t iovcnt, uint64_t address,
                                    uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_ccbuf_ep_zcopy(tl_ep, UCT_CCBUF_OP_PUT, iov, iovcnt, address,
                              rkey, comp);
}

ucs_status_t uct_ccbuf_ep_get_zcopy(uct_ep_h tl_ep, const uct_iov_t *iov,
                                    size_t iovcnt, uint64_t address,
                                    uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_ccbuf_ep_zcopy(tl_ep, UCT_CCBUF_OP_GET, iov, iovcnt, address,
                              rkey, comp);
}

/* The data is one segment, and is copied before this returns */
static ucs_status_t uct_ccbuf_ep_put_copy(uct_ep_h tl_ep,
                                          const uct_ccbuf_segs_t *segs,
                                          uint64_t address, uct_rkey_t rkey)
{
    uct_ccbuf_op_t *op;

    if ((segs->length == 0) ||
        (uct_ccbuf_rkey_host_serves(&uct_ccbuf_rkey_slot(rkey)->key,
                                    UCS_REGION_PUT) &&
         uct_ccbuf_request_try_put(UCT_CCBUF_KIND_ANY,
                                   uct_ccbuf_iface(tl_ep->iface),
                                   uct_ccbuf_ep(tl_ep), segs->segs[0].address,
                                   segs->length,
                                   uct_ccbuf_args_remote(rkey, address)))) {
        return UCS_OK;
    }

    op = (uct_ccbuf_op_scratch(uct_ccbuf_iface(tl_ep->iface)) != NULL) ?
                 uct_ccbuf_op_build_rma(uct_ccbuf_ep(tl_ep), UCT_CCBUF_OP_PUT,
                                        segs,
                                        uct_ccbuf_args_remote(rkey, address),
                                        NULL) :
                 NULL;
    return (op != NULL) ? uct_ccbuf_tx_start_copy(op) : UCS_ERR_NO_MEMORY;
}

static ucs_status_t
uct_ccbuf_ep_put_pack(uct_ep_h tl_ep, uct_pack_callback_t pack, void *arg,
                      uint64_t address, uct_rkey_t rkey, uct_ccbuf_segs_t *segs)
{
    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_args_pack(tl_ep, pack, arg, segs));
    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_args_check_remote(tl_ep, rkey, address,
                                                           segs->length,
                                                           UCS_REGION_PUT));
    return uct_ccbuf_ep_put_copy(tl_ep, segs, address, rkey);
}

ssize_t uct_ccbuf_ep_put_bcopy(uct_ep_h tl_ep, uct_pack_callback_t pack,
                               void *arg, uint64_t address, uct_rkey_t rkey)
{
    uct_ccbuf_segs_t segs;

    UCT_CCBUF_RETURN_IF_FAILED(UCT_CCBUF_IF_ADMITTED(
            tl_ep, uct_ccbuf_ep_admit(uct_ccbuf_ep(tl_ep), 1),
            uct_ccbuf_ep_put_pack(tl_ep, pack, arg, address, rkey, &segs)));
    return segs.length;
}

static UCS_F_NOINLINE ucs_status_t
uct_ccbuf_ep_put_short_any(uct_ep_h tl_ep, const void *buffer, unsigned length,
                           uint64_t address, uct_rkey_t rkey)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_ep->iface);
    uct_ccbuf_ep_t *ep       = uct_ccbuf_ep(tl_ep);
    uct_ccbuf_segs_t segs;
    int is_untracked;

    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_args_check_limit(tl_ep, "put length", length,
                                       iface->params.max_short));
    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_args_check_remote(tl_ep, rkey, address,
                                                           length,
                                                           UCS_REGION_PUT));
    if (length == 0) {
        return UCS_OK;
    }

    is_untracked = uct_ccbuf_args_is_direct(iface, rkey, UCS_REGION_PUT);
    uct_ccbuf_segs_init(&segs, buffer, length);
    return UCT_CCBUF_IF_ADMITTED(
            tl_ep, uct_ccbuf_ep_admit(ep, !is_untracked),
            (is_untracked &&
             uct_ccbuf_tx_try_put(UCT_CCBUF_KIND_ANY, iface, ep, buffer, length,
                                  uct_ccbuf_args_remote(rkey, address))) ?
                    UCS_OK :
                    uct_ccbuf_ep_put_copy(tl_ep, &segs, address, rkey));
}

/* A hot entry point sends a put that can go out at once, with _try, and leaves
 * all else to _next. One that the NIC serves is not tracked. */
#define UCT_CCBUF_DEFINE_PUT_SHORT(_name, _kind, _by_nic, _try, _next) \
    static UCS_F_NOINLINE ucs_status_t _name(uct_ep_h tl_ep, \
                                             const void *buffer, \
                                             unsigned length, \
                                             uint64_t address, \
                                             uct_rkey_t rkey) \
    { \
        uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_ep->iface); \
        uct_ccbuf_ep_t *ep       = uct_ccbuf_ep(tl_ep); \
\
        return (uct_ccbuf_args_is_live_as(rkey, UCS_REGION_PUT, _by_nic) && \
                ((_by_nic) || (length <= iface->params.max_short)) && \
                uct_ccbuf_args_range_allows(rkey, address, length, \
                                            UCS_REGION_PUT) && \
                UCT_CCBUF_IF_CLEAR(iface, ep, !(_by_nic), \
                                   _try(_kind, iface, ep, buffer, length, \
                                        uct_ccbuf_args_remote(rkey, \
                                                              address)))) ? \
                       UCS_OK : \
                       _next(tl_ep, buffer, length, address, rkey); \
    }

#define UCT_CCBUF_DEFINE_PUT_FRAME(_prefix, _kind) \
    UCT_CCBUF_DEFINE_PUT_SHORT(_prefix##_put_frame, _kind, 0, \
                               uct_ccbuf_request_try_put, \
                               uct_ccbuf_ep_put_short_any)

#define UCT_CCBUF_DEFINE_PUT_RDMA(_prefix, _kind) \
    UCT_CCBUF_DEFINE_PUT_FRAME(_prefix, _kind) \
    UCT_CCBUF_DEFINE_PUT_SHORT(_prefix##_put_short, _kind, 1, \
                               uct_ccbuf_tx_try_put, _prefix##_put_frame)

UCT_CCBUF_DEFINE_PUT_RDMA(uct_ccbuf_rc_mlx5, UCT_CCBUF_KIND_RC_MLX5)
UCT_CCBUF_DEFINE_PUT_RDMA(uct_ccbuf_rc_verbs, UCT_CCBUF_KIND_RC_VERBS)
UCT_CCBUF_DEFINE_PUT_FRAME(uct_ccbuf_rc_sealed, UCT_CCBUF_KIND_RC_SEALED)
UCT_CCBUF_DEFINE_PUT_FRAME(uct_ccbuf_ud_mlx5, UCT_CCBUF_KIND_UD_MLX5)

const uct_ep_put_short_func_t uct_ccbuf_ep_put_short[UCT_CCBUF_KIND_LAST] = {
        [UCT_CCBUF_KIND_ANY]       = uct_ccbuf_ep_put_short_any,
        [UCT_CCBUF_KIND_RC_MLX5]   = uct_ccbuf_rc_mlx5_put_short,
        [UCT_CCBUF_KIND_RC_SEALED] = uct_ccbuf_rc_sealed_put_frame,
        [UCT_CCBUF_KIND_RC_VERBS]  = uct_ccbuf_rc_verbs_put_short,
        [UCT_CCBUF_KIND_UD_MLX5]   = uct_ccbuf_ud_mlx5_put_frame};

static ucs_status_t uct_ccbuf_ep_get_check(uct_ep_h tl_ep, size_t length,
                                           size_t limit, uint64_t address,
                                           uct_rkey_t rkey)
{
    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_args_check_limit(tl_ep, "get length", length, limit));
    return uct_ccbuf_args_check_remote(tl_ep, rkey, address, length,
                                       UCS_REGION_GET);
}

/* UCT gives a short get no completion, so it waits in place */
static ucs_status_t uct_ccbuf_ep_get_wait(uct_ep_h tl_ep,
                                          const uct_ccbuf_segs_t *segs,
                                          uint64_t address, uct_rkey_t rkey)
{
    /* It counts one more than will come, so it needs no function */
    uct_completion_t comp = {.count = 2, .status = UCS_OK};
    ucs_status_t status = uct_ccbuf_ep_rma_start(tl_ep, UCT_CCBUF_OP_GET, segs,
                                                 address, rkey, &comp);
    uct_ccbuf_op_t *op  = ucs_list_tail(&uct_ccbuf_ep(tl_ep)->ops,
                                        uct_ccbuf_op_t, in_ep);

    while ((status == UCS_INPROGRESS) && (comp.count > 1)) {
        uct_ccbuf_delivery_step(uct_ccbuf_iface(tl_ep->iface), op);
    }

    return (status == UCS_INPROGRESS) ? comp.status : status;
}

ucs_status_t uct_ccbuf_ep_get_short(uct_ep_h tl_ep, void *buffer,
                                    unsigned length, uint64_t address,
                                    uct_rkey_t rkey)
{
    uct_ccbuf_segs_t segs;

    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_ep_get_check(tl_ep, length,
                                   uct_ccbuf_args_limits(tl_ep)->max_short,
                                   address, rkey));
    uct_ccbuf_segs_init(&segs, buffer, length);
    return UCT_CCBUF_IF_ADMITTED(tl_ep,
                                 uct_ccbuf_ep_admit(uct_ccbuf_ep(tl_ep), 1),
                                 uct_ccbuf_ep_get_wait(tl_ep, &segs, address,
                                                       rkey));
}

static ucs_status_t
uct_ccbuf_ep_get_unpack(uct_ep_h tl_ep, uct_unpack_callback_t unpack, void *arg,
                        size_t length, uint64_t address, uct_rkey_t rkey,
                        uct_completion_t *comp)
{
    uct_ccbuf_op_t *op = uct_ccbuf_op_build_get_unpack(
            uct_ccbuf_ep(tl_ep), unpack, arg, length,
            uct_ccbuf_args_remote(rkey, address), comp);

    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_ccbuf_tx_start(op);
    return UCS_INPROGRESS;
}

static UCS_F_NOINLINE ucs_status_t uct_ccbuf_ep_get_bcopy_any(
        uct_ep_h tl_ep, uct_unpack_callback_t unpack, void *arg, size_t length,
        uint64_t address, uct_rkey_t rkey, uct_completion_t *comp)
{
    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_ep_get_check(tl_ep, length,
                                   uct_ccbuf_args_limits(tl_ep)->max_bcopy,
                                   address, rkey));
    return UCT_CCBUF_IF_ADMITTED(
            tl_ep, uct_ccbuf_ep_admit(uct_ccbuf_ep(tl_ep), 1),
            (length == 0) ? UCS_OK :
                            uct_ccbuf_ep_get_unpack(tl_ep, unpack, arg, length,
                                                    address, rkey, comp));
}

/* A hot entry point asks for private memory, if the request can go out at once
 */
#define UCT_CCBUF_DEFINE_GET_BCOPY(_name, _kind) \
    static ucs_status_t _name(uct_ep_h tl_ep, uct_unpack_callback_t unpack, \
                              void *arg, size_t length, uint64_t address, \
                              uct_rkey_t rkey, uct_completion_t *comp) \
    { \
        uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_ep->iface); \
        uct_ccbuf_ep_t *ep       = uct_ccbuf_ep(tl_ep); \
\
        return (uct_ccbuf_args_is_live_as(rkey, UCS_REGION_GET, 0) && \
                (length <= iface->params.max_bcopy) && \
                uct_ccbuf_args_range_allows(rkey, address, length, \
                                            UCS_REGION_GET) && \
                UCT_CCBUF_IF_CLEAR( \
                        iface, ep, 1, \
                        uct_ccbuf_request_try_get( \
                                _kind, iface, ep, unpack, arg, length, \
                                uct_ccbuf_args_remote(rkey, address), \
                                comp))) ? \
                       UCS_INPROGRESS : \
                       uct_ccbuf_ep_get_bcopy_any(tl_ep, unpack, arg, length, \
                                                  address, rkey, comp); \
    }

UCT_CCBUF_DEFINE_GET_BCOPY(uct_ccbuf_rc_mlx5_get_bcopy, UCT_CCBUF_KIND_RC_MLX5)
UCT_CCBUF_DEFINE_GET_BCOPY(uct_ccbuf_rc_sealed_get_bcopy,
                           UCT_CCBUF_KIND_RC_SEALED)
UCT_CCBUF_DEFINE_GET_BCOPY(uct_ccbuf_rc_verbs_get_bcopy,
                           UCT_CCBUF_KIND_RC_VERBS)
UCT_CCBUF_DEFINE_GET_BCOPY(uct_ccbuf_ud_mlx5_get_bcopy, UCT_CCBUF_KIND_UD_MLX5)

const uct_ep_get_bcopy_func_t uct_ccbuf_ep_get_bcopy[UCT_CCBUF_KIND_LAST] = {
        [UCT_CCBUF_KIND_ANY]       = uct_ccbuf_ep_get_bcopy_any,
        [UCT_CCBUF_KIND_RC_MLX5]   = uct_ccbuf_rc_mlx5_get_bcopy,
        [UCT_CCBUF_KIND_RC_SEALED] = uct_ccbuf_rc_sealed_get_bcopy,
        [UCT_CCBUF_KIND_RC_VERBS]  = uct_ccbuf_rc_verbs_get_bcopy,
        [UCT_CCBUF_KIND_UD_MLX5]   = uct_ccbuf_ud_mlx5_get_bcopy};

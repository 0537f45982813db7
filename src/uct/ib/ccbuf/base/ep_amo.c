/* SPDX-License-Identifier: BSD-3-Clause */

/* UCT's atomics */

#include "config.h"

#include "entry.h"
#include "ep_args.h"


static ucs_status_t
uct_ccbuf_ep_atomic_start(uct_ccbuf_ep_t *ep, unsigned opcode, size_t width,
                          uct_ccbuf_frame_atomic_t atomic, void *result,
                          uct_ccbuf_remote_t remote, uct_completion_t *comp)
{
    uct_ccbuf_op_t *op = uct_ccbuf_op_build_atomic(ep, opcode, width, atomic,
                                                   result, remote, comp);

    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_ccbuf_tx_start(op);
    return (result != NULL) ? UCS_INPROGRESS : UCS_OK;
}

/* result is NULL for a post */
static ucs_status_t
uct_ccbuf_ep_atomic(uct_ep_h tl_ep, unsigned opcode, size_t width,
                    uint64_t operand, uint64_t compare, void *result,
                    uint64_t address, uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_ccbuf_iface_t *iface        = uct_ccbuf_iface(tl_ep->iface);
    uct_ccbuf_frame_atomic_t atomic = {operand, compare};
    uct_ccbuf_ep_t *ep              = uct_ccbuf_ep(tl_ep);
    uct_ccbuf_remote_t remote;
    int is_untracked;

    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_args_check_limit(tl_ep, "atomic opcode", opcode,
                                       (result != NULL) ? UCT_ATOMIC_OP_CSWAP :
                                                          UCT_ATOMIC_OP_XOR));
    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_args_check_remote(tl_ep, rkey, address,
                                                           width,
                                                           UCS_REGION_ATOMIC));

    remote       = uct_ccbuf_args_remote(rkey, address);
    is_untracked = (opcode == UCT_ATOMIC_OP_ADD) &&
                   (width == sizeof(uint64_t)) && (result == NULL) &&
                   uct_ccbuf_args_is_direct(iface, rkey, UCS_REGION_ATOMIC);
    return UCT_CCBUF_IF_ADMITTED(
            tl_ep, uct_ccbuf_ep_admit(ep, !is_untracked),
            (is_untracked &&
             uct_ccbuf_tx_try_add(UCT_CCBUF_KIND_ANY, iface, ep, operand, NULL,
                                  remote, NULL)) ?
                    UCS_OK :
                    uct_ccbuf_ep_atomic_start(ep, opcode, width, atomic, result,
                                              remote, comp));
}

ucs_status_t uct_ccbuf_ep_atomic32_post(uct_ep_h tl_ep, unsigned opcode,
                                        uint32_t value, uint64_t address,
                                        uct_rkey_t rkey)
{
    return uct_ccbuf_ep_atomic(tl_ep, opcode, sizeof(value), value, 0, NULL,
                               address, rkey, NULL);
}

ucs_status_t uct_ccbuf_ep_atomic32_fetch(uct_ep_h tl_ep, unsigned opcode,
                                         uint32_t value, uint32_t *result,
                                         uint64_t address, uct_rkey_t rkey,
                                         uct_completion_t *comp)
{
    return uct_ccbuf_ep_atomic(tl_ep, opcode, sizeof(value), value, 0, result,
                               address, rkey, comp);
}

ucs_status_t uct_ccbuf_ep_atomic_cswap32(uct_ep_h tl_ep, uint32_t compare,
                                         uint32_t swap, uint64_t address,
                                         uct_rkey_t rkey, uint32_t *result,
                                         uct_completion_t *comp)
{
    return uct_ccbuf_ep_atomic(tl_ep, UCT_ATOMIC_OP_CSWAP, sizeof(swap), swap,
                               compare, result, address, rkey, comp);
}

ucs_status_t uct_ccbuf_ep_atomic_cswap64(uct_ep_h tl_ep, uint64_t compare,
                                         uint64_t swap, uint64_t address,
                                         uct_rkey_t rkey, uint64_t *result,
                                         uct_completion_t *comp)
{
    return uct_ccbuf_ep_atomic(tl_ep, UCT_ATOMIC_OP_CSWAP, sizeof(swap), swap,
                               compare, result, address, rkey, comp);
}

static UCS_F_NOINLINE ucs_status_t uct_ccbuf_ep_any_post(uct_ep_h tl_ep,
                                                         unsigned opcode,
                                                         uint64_t value,
                                                         uint64_t address,
                                                         uct_rkey_t rkey)
{
    return uct_ccbuf_ep_atomic(tl_ep, opcode, sizeof(value), value, 0, NULL,
                               address, rkey, NULL);
}

static UCS_F_NOINLINE ucs_status_t uct_ccbuf_ep_any_fetch(
        uct_ep_h tl_ep, unsigned opcode, uint64_t value, uint64_t *result,
        uint64_t address, uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_ccbuf_ep_atomic(tl_ep, opcode, sizeof(value), value, 0, result,
                               address, rkey, comp);
}

/* A hot entry point posts an add that can go out at once, and leaves all else
 */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_ep_try_add(uct_ccbuf_kind_t kind, uct_ep_h tl_ep, unsigned opcode,
                     uint64_t value, uint64_t *result, uint64_t address,
                     uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_ccbuf_iface_t *iface          = uct_ccbuf_iface(tl_ep->iface);
    uct_ccbuf_ep_t *ep                = uct_ccbuf_ep(tl_ep);
    const uct_ccbuf_rkey_slot_t *slot = uct_ccbuf_rkey_slot(rkey);

    return ucs_likely(
                   (opcode == UCT_ATOMIC_OP_ADD) &&
                   uct_ccbuf_rkey_is_live(rkey) &&
                   ((address - slot->key.region.address) < slot->nic_words) &&
                   ((address % sizeof(value)) == 0)) &&
           UCT_CCBUF_IF_CLEAR(
                   iface, ep, result != NULL,
                   uct_ccbuf_tx_try_add(kind, iface, ep, value, result,
                                        uct_ccbuf_args_remote(rkey, address),
                                        comp));
}

/* The same for an atomic that the target's CPU executes */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_ep_try_frame(uct_ccbuf_kind_t kind, uct_ep_h tl_ep, unsigned opcode,
                       uint64_t value, uint64_t *result, uint64_t address,
                       uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_ccbuf_iface_t *iface        = uct_ccbuf_iface(tl_ep->iface);
    uct_ccbuf_frame_atomic_t atomic = {value, 0};
    uct_ccbuf_ep_t *ep              = uct_ccbuf_ep(tl_ep);

    return ucs_likely(opcode <= ((result != NULL) ? UCT_ATOMIC_OP_SWAP :
                                                    UCT_ATOMIC_OP_XOR)) &&
           uct_ccbuf_args_is_live_as(rkey, UCS_REGION_ATOMIC, 0) &&
           uct_ccbuf_args_range_allows(rkey, address, sizeof(value),
                                       UCS_REGION_ATOMIC) &&
           UCT_CCBUF_IF_CLEAR(iface, ep, 1,
                              uct_ccbuf_request_try_atomic(
                                      kind, iface, ep, opcode, sizeof(value),
                                      atomic, result,
                                      uct_ccbuf_args_remote(rkey, address),
                                      comp));
}

/* What _try does not send goes to the entry points that _next names */
#define UCT_CCBUF_DEFINE_ATOMIC64(_prefix, _kind, _try, _next) \
    static UCS_F_NOINLINE ucs_status_t _prefix##_post(uct_ep_h ep, \
                                                      unsigned opcode, \
                                                      uint64_t value, \
                                                      uint64_t address, \
                                                      uct_rkey_t rkey) \
    { \
        return _try(_kind, ep, opcode, value, NULL, address, rkey, NULL) ? \
                       UCS_OK : \
                       _next##_post(ep, opcode, value, address, rkey); \
    } \
\
    static UCS_F_NOINLINE ucs_status_t _prefix##_fetch( \
            uct_ep_h ep, unsigned opcode, uint64_t value, uint64_t *result, \
            uint64_t address, uct_rkey_t rkey, uct_completion_t *comp) \
    { \
        return (ucs_likely(result != NULL) && \
                _try(_kind, ep, opcode, value, result, address, rkey, comp)) ? \
                       UCS_INPROGRESS : \
                       _next##_fetch(ep, opcode, value, result, address, rkey, \
                                     comp); \
    }

#define UCT_CCBUF_DEFINE_ATOMIC_FRAME(_prefix, _kind) \
    UCT_CCBUF_DEFINE_ATOMIC64(_prefix##_frame, _kind, uct_ccbuf_ep_try_frame, \
                              uct_ccbuf_ep_any)

#define UCT_CCBUF_DEFINE_ATOMIC_RDMA(_prefix, _kind) \
    UCT_CCBUF_DEFINE_ATOMIC_FRAME(_prefix, _kind) \
    UCT_CCBUF_DEFINE_ATOMIC64(_prefix, _kind, uct_ccbuf_ep_try_add, \
                              _prefix##_frame)

UCT_CCBUF_DEFINE_ATOMIC_RDMA(uct_ccbuf_rc_mlx5, UCT_CCBUF_KIND_RC_MLX5)
UCT_CCBUF_DEFINE_ATOMIC_RDMA(uct_ccbuf_rc_verbs, UCT_CCBUF_KIND_RC_VERBS)
UCT_CCBUF_DEFINE_ATOMIC_FRAME(uct_ccbuf_rc_sealed, UCT_CCBUF_KIND_RC_SEALED)
UCT_CCBUF_DEFINE_ATOMIC_FRAME(uct_ccbuf_ud_mlx5, UCT_CCBUF_KIND_UD_MLX5)

const uct_ep_atomic64_post_func_t
        uct_ccbuf_ep_atomic64_post[UCT_CCBUF_KIND_LAST] = {
                [UCT_CCBUF_KIND_ANY]       = uct_ccbuf_ep_any_post,
                [UCT_CCBUF_KIND_RC_MLX5]   = uct_ccbuf_rc_mlx5_post,
                [UCT_CCBUF_KIND_RC_SEALED] = uct_ccbuf_rc_sealed_frame_post,
                [UCT_CCBUF_KIND_RC_VERBS]  = uct_ccbuf_rc_verbs_post,
                [UCT_CCBUF_KIND_UD_MLX5]   = uct_ccbuf_ud_mlx5_frame_post};

const uct_ep_atomic64_fetch_func_t
        uct_ccbuf_ep_atomic64_fetch[UCT_CCBUF_KIND_LAST] = {
                [UCT_CCBUF_KIND_ANY]       = uct_ccbuf_ep_any_fetch,
                [UCT_CCBUF_KIND_RC_MLX5]   = uct_ccbuf_rc_mlx5_fetch,
                [UCT_CCBUF_KIND_RC_SEALED] = uct_ccbuf_rc_sealed_frame_fetch,
                [UCT_CCBUF_KIND_RC_VERBS]  = uct_ccbuf_rc_verbs_fetch,
                [UCT_CCBUF_KIND_UD_MLX5]   = uct_ccbuf_ud_mlx5_frame_fetch};

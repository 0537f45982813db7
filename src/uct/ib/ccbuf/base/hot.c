/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The hottest of UCT's entry points. Each exists once for every link and back
 * end, with no indirect call between it and the doorbell or the handler.
 */

#include "config.h"

#include "transfer.h"

#include <uct/ib/ccbuf/proto/progress.inl>
#include <uct/ib/ccbuf/proto/send.inl>


static UCS_F_NOINLINE ucs_status_t uct_ccbuf_hot_am_slow(uct_ccbuf_ep_t *ep,
                                                         uint8_t id,
                                                         uint64_t header,
                                                         const void *payload,
                                                         unsigned length)
{
    uct_ccbuf_segs_t segs;

    uct_ccbuf_segs_init(&segs);
    uct_ccbuf_segs_add(&segs, &header, sizeof(header));
    uct_ccbuf_segs_add(&segs, payload, length);
    return uct_ccbuf_send_am(ep, id, &segs);
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_ccbuf_hot_am_short(uct_ccbuf_kind_t kind, uct_ep_h tl_ep, uint8_t id,
                       uint64_t header, const void *payload, unsigned length)
{
    const uct_ccbuf_seg_t segs[] = {{&header, sizeof(header), 0, 0},
                                    {(void *)payload, length, 0, 0}};
    size_t total                 = sizeof(header) + length;
    uct_ccbuf_ep_t *ep           = uct_ccbuf_ep(tl_ep);
    ucs_status_t status;

    status = uct_ccbuf_transfer_check_am(
            tl_ep, id, total, uct_ccbuf_iface(tl_ep->iface)->max_short);
    if (status != UCS_OK) {
        return status;
    }

    return UCT_CCBUF_TRANSFER(tl_ep, uct_ccbuf_send_admit_am(ep),
                              uct_ccbuf_send_try_am(ep->conn, kind, id, segs, 2,
                                                    total) ?
                                      UCS_OK :
                                      uct_ccbuf_hot_am_slow(ep, id, header,
                                                            payload, length));
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_ccbuf_hot_put_short(
        uct_ccbuf_kind_t kind, uct_ep_h tl_ep, const void *buffer,
        unsigned length, uint64_t address, uct_rkey_t rkey)
{
    uct_ccbuf_remote_t remote = uct_ccbuf_transfer_remote(rkey, address);
    uct_ccbuf_ep_t *ep        = uct_ccbuf_ep(tl_ep);
    ucs_status_t status;

    status = uct_ccbuf_transfer_check_limit(
            tl_ep, "put length", length,
            uct_ccbuf_iface(tl_ep->iface)->max_short);
    if (status == UCS_OK) {
        status = uct_ccbuf_transfer_check_remote(tl_ep, rkey, address, length,
                                                 UCS_REGION_PUT);
    }

    if ((status != UCS_OK) || (length == 0)) {
        return status;
    }

    return UCT_CCBUF_TRANSFER(
            tl_ep,
            uct_ccbuf_ep_admit(ep, !uct_ccbuf_send_is_direct(kind, remote.key)),
            uct_ccbuf_send_try_put(ep, kind, buffer, length, remote) ?
                    UCS_OK :
                    uct_ccbuf_send_put_copy(ep, buffer, length, remote));
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_ccbuf_hot_post64(uct_ccbuf_kind_t kind, uct_ep_h tl_ep, unsigned opcode,
                     uint64_t value, uint64_t address, uct_rkey_t rkey)
{
    uct_ccbuf_remote_t remote       = uct_ccbuf_transfer_remote(rkey, address);
    uct_ccbuf_frame_atomic_t atomic = {value, 0};
    uct_ccbuf_ep_t *ep              = uct_ccbuf_ep(tl_ep);
    ucs_status_t status;

    if (opcode != UCT_ATOMIC_OP_ADD) {
        return uct_ccbuf_transfer_atomic(tl_ep, opcode, sizeof(value), value, 0,
                                         NULL, address, rkey, NULL);
    }

    status = uct_ccbuf_transfer_check_remote(tl_ep, rkey, address,
                                             sizeof(value), UCS_REGION_ATOMIC);
    if (status != UCS_OK) {
        return status;
    }

    return UCT_CCBUF_TRANSFER(
            tl_ep,
            uct_ccbuf_ep_admit(ep, !uct_ccbuf_send_is_direct(kind, remote.key)),
            uct_ccbuf_send_try_add(ep, kind, value, remote) ?
                    UCS_OK :
                    uct_ccbuf_send_atomic(ep, opcode | UCT_CCBUF_ATOMIC_WIDE,
                                          atomic, NULL, remote, NULL));
}

static UCS_F_NOINLINE ucs_status_t uct_ccbuf_hot_fetch64_slow(
        uct_ep_h tl_ep, unsigned opcode, uint64_t value, uint64_t *result,
        uint64_t address, uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_ccbuf_transfer_atomic(tl_ep, opcode, sizeof(value), value, 0,
                                     result, address, rkey, comp);
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_ccbuf_hot_fetch64(uct_ccbuf_kind_t kind, uct_ep_h tl_ep, unsigned opcode,
                      uint64_t value, uint64_t *result, uint64_t address,
                      uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_ccbuf_remote_t remote  = uct_ccbuf_transfer_remote(rkey, address);
    uct_ccbuf_engine_t *engine = uct_ccbuf_engine(tl_ep->iface);
    int is_sent;

    if (ucs_likely((opcode == UCT_ATOMIC_OP_ADD) && (result != NULL) &&
                   uct_ccbuf_transfer_allows(rkey, address, sizeof(value),
                                             UCS_REGION_ATOMIC) &&
                   uct_ccbuf_send_is_direct(kind, remote.key) &&
                   uct_ccbuf_engine_try_lock(engine))) {
        is_sent = uct_ccbuf_fetch_try_add(engine, uct_ccbuf_ep(tl_ep),
                                          uct_ccbuf_kind_backend(&engine->hub,
                                                                 kind),
                                          value, result, remote, comp);
        uct_ccbuf_engine_unlock(engine);
        if (ucs_likely(is_sent)) {
            return UCS_INPROGRESS;
        }
    }

    return uct_ccbuf_hot_fetch64_slow(tl_ep, opcode, value, result, address,
                                      rkey, comp);
}

/* Progress is split so that an idle call saves no registers */
#define UCT_CCBUF_HOT_DEFINE(_name, _kind) \
    static ucs_status_t uct_ccbuf_##_name##_fetch64( \
            uct_ep_h ep, unsigned opcode, uint64_t value, uint64_t *result, \
            uint64_t address, uct_rkey_t rkey, uct_completion_t *comp) \
    { \
        return uct_ccbuf_hot_fetch64(_kind, ep, opcode, value, result, \
                                     address, rkey, comp); \
    } \
\
    static UCS_F_NOINLINE ucs_status_t \
    uct_ccbuf_##_name##_am_short(uct_ep_h ep, uint8_t id, uint64_t header, \
                                 const void *payload, unsigned length) \
    { \
        return uct_ccbuf_hot_am_short(_kind, ep, id, header, payload, length); \
    } \
\
    static ucs_status_t uct_ccbuf_##_name##_put_short(uct_ep_h ep, \
                                                      const void *buffer, \
                                                      unsigned length, \
                                                      uint64_t address, \
                                                      uct_rkey_t rkey) \
    { \
        return uct_ccbuf_hot_put_short(_kind, ep, buffer, length, address, \
                                       rkey); \
    } \
\
    static ucs_status_t uct_ccbuf_##_name##_post64(uct_ep_h ep, \
                                                   unsigned opcode, \
                                                   uint64_t value, \
                                                   uint64_t address, \
                                                   uct_rkey_t rkey) \
    { \
        return uct_ccbuf_hot_post64(_kind, ep, opcode, value, address, rkey); \
    } \
\
    static UCS_F_NOINLINE unsigned uct_ccbuf_##_name##_work( \
            uct_ccbuf_engine_t *engine) \
    { \
        return uct_ccbuf_progress(engine, _kind); \
    } \
\
    static unsigned uct_ccbuf_##_name##_progress(uct_iface_h iface) \
    { \
        return uct_ccbuf_progress_is_idle(uct_ccbuf_engine(iface), _kind) ? \
                       0 : \
                       uct_ccbuf_##_name##_work(uct_ccbuf_engine(iface)); \
    } \
\
    static void uct_ccbuf_##_name##_set_ops(uct_iface_ops_t *ops) \
    { \
        ops->ep_am_short       = uct_ccbuf_##_name##_am_short; \
        ops->ep_put_short      = uct_ccbuf_##_name##_put_short; \
        ops->ep_atomic64_post  = uct_ccbuf_##_name##_post64; \
        ops->ep_atomic64_fetch = uct_ccbuf_##_name##_fetch64; \
        ops->iface_progress    = uct_ccbuf_##_name##_progress; \
    }

UCT_CCBUF_HOT_DEFINE(rc_mlx5, UCT_CCBUF_KIND_RC_MLX5)
UCT_CCBUF_HOT_DEFINE(rc_verbs, UCT_CCBUF_KIND_RC_VERBS)
UCT_CCBUF_HOT_DEFINE(rc_sealed, UCT_CCBUF_KIND_RC_SEALED)
UCT_CCBUF_HOT_DEFINE(ud_mlx5, UCT_CCBUF_KIND_UD_MLX5)
UCT_CCBUF_HOT_DEFINE(ud_verbs, UCT_CCBUF_KIND_UD_VERBS)

static ucs_status_t
uct_ccbuf_rc_mlx5_am_tiny(uct_ep_h tl_ep, uint8_t id, uint64_t header,
                          const void *payload, unsigned length)
{
    uct_ccbuf_engine_t *engine = uct_ccbuf_engine(tl_ep->iface);
    int is_sent;

    if (ucs_likely((id < UCT_AM_ID_MAX) && (length <= UCT_CCBUF_SEND_TINY_AM) &&
                   uct_ccbuf_engine_try_lock(engine))) {
        is_sent = uct_ccbuf_send_try_tiny_am(engine, uct_ccbuf_ep(tl_ep), id,
                                             header, payload, length);
        uct_ccbuf_engine_unlock(engine);
        if (ucs_likely(is_sent)) {
            return UCS_OK;
        }
    }

    return uct_ccbuf_rc_mlx5_am_short(tl_ep, id, header, payload, length);
}

void uct_ccbuf_hot_set_ops(uct_iface_ops_t *ops, uct_ccbuf_kind_t kind)
{
    switch (kind) {
    case UCT_CCBUF_KIND_RC_MLX5:
        uct_ccbuf_rc_mlx5_set_ops(ops);
        ops->ep_am_short = uct_ccbuf_rc_mlx5_am_tiny;
        break;
    case UCT_CCBUF_KIND_RC_VERBS:
        uct_ccbuf_rc_verbs_set_ops(ops);
        break;
    case UCT_CCBUF_KIND_RC_SEALED:
        uct_ccbuf_rc_sealed_set_ops(ops);
        break;
    case UCT_CCBUF_KIND_UD_MLX5:
        uct_ccbuf_ud_mlx5_set_ops(ops);
        break;
    case UCT_CCBUF_KIND_UD_VERBS:
        uct_ccbuf_ud_verbs_set_ops(ops);
        break;
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

/* UCT's active messages */

#include "config.h"

#include "caps.h"
#include "entry.h"
#include "ep_args.h"
#include "md.h"

/* The payload that, with all headers, takes one unit of an RC link's ring */
#define UCT_CCBUF_AM_TINY \
    (UCT_CCBUF_RC_TINY - sizeof(uct_ccbuf_frame_hdr_t) - sizeof(uint64_t))


static UCS_F_ALWAYS_INLINE ucs_status_t uct_ccbuf_ep_am_check(uct_ep_h ep,
                                                              uint8_t id,
                                                              size_t length,
                                                              size_t limit)
{
    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_args_check_limit(ep, "active message id", id,
                                       UCT_AM_ID_MAX - 1));
    return uct_ccbuf_args_check_limit(ep, "active message length", length,
                                      limit);
}

/* In one frame now, or else by an op. Either way the data is copied. */
static ucs_status_t uct_ccbuf_ep_am_send(uct_ccbuf_ep_t *ep, uint8_t id,
                                         const uct_ccbuf_segs_t *segs)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_ep_iface(ep);
    uct_ccbuf_op_t *op;

    if (uct_ccbuf_tx_try_am(UCT_CCBUF_KIND_ANY, iface, ep->peer, id, segs->segs,
                            segs->count, segs->length, 0)) {
        return UCS_OK;
    }

    op = (uct_ccbuf_op_scratch(iface) != NULL) ?
                 uct_ccbuf_op_build_am(ep, id, segs) :
                 NULL;
    return (op != NULL) ? uct_ccbuf_tx_start_copy(op) : UCS_ERR_NO_MEMORY;
}

static ucs_status_t
uct_ccbuf_ep_am_iov(uct_ep_h tl_ep, uint8_t id, const void *header,
                    size_t header_length, const uct_iov_t *iov, size_t iovcnt,
                    size_t limit)
{
    uct_ccbuf_ep_t *ep = uct_ccbuf_ep(tl_ep);
    uct_ccbuf_segs_t segs;

    uct_ccbuf_segs_init(&segs, header, header_length);
    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_args_add_iov(tl_ep, iov, iovcnt, 0, &segs));
    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_ep_am_check(tl_ep, id, segs.length, limit));
    return UCT_CCBUF_IF_ADMITTED(tl_ep, uct_ccbuf_ep_admit_am(ep),
                                 uct_ccbuf_ep_am_send(ep, id, &segs));
}

ucs_status_t uct_ccbuf_ep_am_short_iov(uct_ep_h tl_ep, uint8_t id,
                                       const uct_iov_t *iov, size_t iovcnt)
{
    return uct_ccbuf_ep_am_iov(tl_ep, id, NULL, 0, iov, iovcnt,
                               uct_ccbuf_args_limits(tl_ep)->max_short);
}

/* Gather the message in the iface's scratch, as if it were packed */
static ucs_status_t
uct_ccbuf_ep_am_gather(uct_ccbuf_ep_t *ep, uint8_t id, uct_ccbuf_segs_t *segs)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_ep_iface(ep);
    char *dest               = uct_ccbuf_op_scratch(iface);
    const uct_ccbuf_seg_t *seg;

    if (dest == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ucs_carray_for_each(seg, segs->segs, segs->count)
    {
        if (!uct_ccbuf_seg_is_on_gpu(seg)) {
            memcpy(dest, seg->address, seg->length);
        } else if (uct_ccbuf_gpu_copy(
                           iface->params.gpu,
                           (uct_ccbuf_gpu_copy_t){.address = seg->address,
                                                  .host    = dest,
                                                  .length  = seg->length}) !=
                   UCS_REGION_OK) {
            return UCS_ERR_IO_ERROR;
        }

        dest += seg->length;
    }

    uct_ccbuf_segs_init(segs, iface->scratch, segs->length);
    return uct_ccbuf_ep_am_send(ep, id, segs);
}

/* For a message that is not all in host memory */
static UCS_F_NOINLINE ucs_status_t uct_ccbuf_ep_am_off_host(
        uct_ep_h tl_ep, uint8_t id, const void *header, size_t header_length,
        const uct_iov_t *iov, size_t iovcnt)
{
    uct_ccbuf_ep_t *ep = uct_ccbuf_ep(tl_ep);
    uct_ccbuf_segs_t segs;

    uct_ccbuf_segs_init(&segs, header, header_length);
    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_args_add_iov(tl_ep, iov, iovcnt, 1, &segs));
    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_ep_am_check(tl_ep, id, segs.length,
                                  uct_ccbuf_args_limits(tl_ep)->max_bcopy));
    return UCT_CCBUF_IF_ADMITTED(tl_ep, uct_ccbuf_ep_admit_am(ep),
                                 uct_ccbuf_ep_am_gather(ep, id, &segs));
}

/* The frame is a copy, so this is done on return and needs no completion */
ucs_status_t uct_ccbuf_ep_am_zcopy(uct_ep_h tl_ep, uint8_t id,
                                   const void *header, unsigned header_length,
                                   const uct_iov_t *iov, size_t iovcnt,
                                   unsigned flags, uct_completion_t *comp)
{
    const uct_ccbuf_memh_t *memh;
    size_t i;

    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_args_check_limit(tl_ep, "active message header length",
                                       header_length, UCT_CCBUF_MAX_AM_HEADER));
    for (i = 0; i < ucs_min(iovcnt, (size_t)UCT_CCBUF_MAX_IOV); ++i) {
        memh = iov[i].memh;
        if ((memh != NULL) &&
            ucs_unlikely(memh->key.mem_class >= UCT_CCBUF_MEM_DEVICE)) {
            UCT_CCBUF_RETURN_IF_FAILED(
                    uct_ccbuf_args_check_local(tl_ep, &iov[i]));
            return uct_ccbuf_ep_am_off_host(tl_ep, id, header, header_length,
                                            iov, iovcnt);
        }
    }

    return uct_ccbuf_ep_am_iov(tl_ep, id, header, header_length, iov, iovcnt,
                               uct_ccbuf_args_limits(tl_ep)->max_bcopy);
}

static ucs_status_t uct_ccbuf_ep_am_pack(uct_ep_h tl_ep, uint8_t id,
                                         uct_pack_callback_t pack, void *arg,
                                         uct_ccbuf_segs_t *segs)
{
    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_args_pack(tl_ep, pack, arg, segs));
    return uct_ccbuf_ep_am_send(uct_ccbuf_ep(tl_ep), id, segs);
}

ssize_t uct_ccbuf_ep_am_bcopy(uct_ep_h tl_ep, uint8_t id,
                              uct_pack_callback_t pack, void *arg,
                              unsigned flags)
{
    uct_ccbuf_segs_t segs;

    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_ep_am_check(tl_ep, id, 0, 0));
    UCT_CCBUF_RETURN_IF_FAILED(UCT_CCBUF_IF_ADMITTED(
            tl_ep, uct_ccbuf_ep_admit_am(uct_ccbuf_ep(tl_ep)),
            uct_ccbuf_ep_am_pack(tl_ep, id, pack, arg, &segs)));
    return segs.length;
}

static UCS_F_NOINLINE ucs_status_t
uct_ccbuf_ep_am_short_any(uct_ep_h tl_ep, uint8_t id, uint64_t header,
                          const void *payload, unsigned length)
{
    uct_iov_t iov = {.buffer = (void *)payload, .length = length, .count = 1};

    return uct_ccbuf_ep_am_iov(tl_ep, id, &header, sizeof(header), &iov, 1,
                               uct_ccbuf_args_limits(tl_ep)->max_short);
}

/*
 * A hot entry point sends a message of up to _max bytes that can go out at
 * once, and leaves all else to _next. Without flags it serves open and sealed
 * links alike.
 */
#define UCT_CCBUF_DEFINE_AM_SHORT(_name, _kind, _flags, _max, _next) \
    static UCS_F_NOINLINE ucs_status_t _name(uct_ep_h tl_ep, uint8_t id, \
                                             uint64_t header, \
                                             const void *payload, \
                                             unsigned length) \
    { \
        uct_ccbuf_iface_t *iface     = uct_ccbuf_iface(tl_ep->iface); \
        uct_ccbuf_ep_t *ep           = uct_ccbuf_ep(tl_ep); \
        const uint64_t first         = header; \
        const uct_ccbuf_seg_t segs[] = {uct_ccbuf_seg_private(&first, \
                                                              sizeof(first)), \
                                        uct_ccbuf_seg_private(payload, \
                                                              length)}; \
\
        return (ucs_likely((id < UCT_AM_ID_MAX) && (length <= (_max))) && \
                UCT_CCBUF_IF_CLEAR( \
                        iface, ep, 0, \
                        uct_ccbuf_peer_has_credit(ep->peer) && \
                                uct_ccbuf_tx_try_am(_kind, iface, ep->peer, \
                                                    id, segs, 2, \
                                                    sizeof(first) + length, \
                                                    _flags))) ? \
                       UCS_OK : \
                       _next(tl_ep, id, header, payload, length); \
    }

#define UCT_CCBUF_DEFINE_AM_SHORT_FOR(_name, _kind) \
    UCT_CCBUF_DEFINE_AM_SHORT(_name, _kind, 0, \
                              iface->params.max_short - sizeof(header), \
                              uct_ccbuf_ep_am_short_any)

UCT_CCBUF_DEFINE_AM_SHORT_FOR(uct_ccbuf_rc_mlx5_am_short,
                              UCT_CCBUF_KIND_RC_MLX5)
UCT_CCBUF_DEFINE_AM_SHORT_FOR(uct_ccbuf_rc_verbs_am_short,
                              UCT_CCBUF_KIND_RC_VERBS)
UCT_CCBUF_DEFINE_AM_SHORT_FOR(uct_ccbuf_ud_mlx5_am_short,
                              UCT_CCBUF_KIND_UD_MLX5)
UCT_CCBUF_DEFINE_AM_SHORT_FOR(uct_ccbuf_ud_verbs_am_short,
                              UCT_CCBUF_KIND_UD_VERBS)
UCT_CCBUF_DEFINE_AM_SHORT_FOR(uct_ccbuf_srd_am_short, UCT_CCBUF_KIND_SRD)

#define UCT_CCBUF_DEFINE_AM_TINY(_name, _kind) \
    UCT_CCBUF_DEFINE_AM_SHORT(_name, _kind, uct_ccbuf_kind_tiny_flags(_kind), \
                              UCT_CCBUF_AM_TINY, uct_ccbuf_rc_mlx5_am_short)

UCT_CCBUF_DEFINE_AM_TINY(uct_ccbuf_rc_mlx5_am_tiny, UCT_CCBUF_KIND_RC_MLX5)
UCT_CCBUF_DEFINE_AM_TINY(uct_ccbuf_rc_sealed_am_tiny, UCT_CCBUF_KIND_RC_SEALED)

const uct_ep_am_short_func_t uct_ccbuf_ep_am_short[UCT_CCBUF_KIND_LAST] = {
        [UCT_CCBUF_KIND_ANY]       = uct_ccbuf_ep_am_short_any,
        [UCT_CCBUF_KIND_RC_MLX5]   = uct_ccbuf_rc_mlx5_am_tiny,
        [UCT_CCBUF_KIND_RC_SEALED] = uct_ccbuf_rc_sealed_am_tiny,
        [UCT_CCBUF_KIND_RC_VERBS]  = uct_ccbuf_rc_verbs_am_short,
        [UCT_CCBUF_KIND_UD_MLX5]   = uct_ccbuf_ud_mlx5_am_short,
        [UCT_CCBUF_KIND_UD_VERBS]  = uct_ccbuf_ud_verbs_am_short,
        [UCT_CCBUF_KIND_SRD]       = uct_ccbuf_srd_am_short};

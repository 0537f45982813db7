/* SPDX-License-Identifier: BSD-3-Clause */

/* UCT's calls that move data, but for the hottest, which hot.c has */

#include "config.h"

#include "transfer.h"

#include <uct/ib/ccbuf/proto/send.inl>

#include <inttypes.h>

#define UCT_CCBUF_RETURN_IF_FAILED(_call) \
    do { \
        ucs_status_t _checked = (_call); \
\
        if (ucs_unlikely(_checked != UCS_OK)) { \
            return _checked; \
        } \
    } while (0)


static const char *uct_ccbuf_transfer_port(uct_ep_h ep)
{
    return uct_ccbuf_engine(ep->iface)->hub.port.name;
}

static size_t uct_ccbuf_transfer_max_bcopy(uct_ep_h ep)
{
    return uct_ccbuf_engine(ep->iface)->params.max_bcopy;
}

ucs_status_t uct_ccbuf_transfer_refuse_limit(uct_ep_h ep, const char *what,
                                             size_t value, size_t limit)
{
    ucs_error("%s: %s %zu is over the limit of %zu",
              uct_ccbuf_transfer_port(ep), what, value, limit);
    return UCS_ERR_INVALID_PARAM;
}

ucs_status_t uct_ccbuf_transfer_refuse_remote(uct_ep_h ep, uct_rkey_t rkey,
                                              uint64_t address, size_t length,
                                              unsigned right)
{
    const uct_ccbuf_key_t *key;
    const char *what = (right == UCS_REGION_PUT) ? "a put" :
                       (right == UCS_REGION_GET) ? "a get" :
                                                   "an atomic";

    if (!uct_ccbuf_rkey_is_live(rkey)) {
        ucs_error("%s: %s %s", uct_ccbuf_transfer_port(ep), what,
                  uct_ccbuf_rkey_is_given(rkey) ?
                          "is refused: its remote key was destroyed while it "
                          "was queued" :
                          "has no remote key");
        return UCS_ERR_INVALID_PARAM;
    }

    key = &uct_ccbuf_rkey_slot(rkey)->key;
    ucs_error("%s: %s of %zu bytes at 0x%" PRIx64 " is refused: %s (%" PRIu64
              " bytes at 0x%" PRIx64 ")",
              uct_ccbuf_transfer_port(ep), what, length, address,
              ucs_region_verdict_string(
                      ucs_region_check(&key->region, address, length, right)),
              key->region.length, key->region.address);
    return UCS_ERR_INVALID_PARAM;
}

/* With may_share, entries inside a shared handle go to the NIC as they are */
static ucs_status_t
uct_ccbuf_transfer_add_iov(uct_ep_h ep, const uct_iov_t *iov, size_t count,
                           int may_share, uct_ccbuf_segs_t *segs)
{
    const uct_ccbuf_memh_t *memh;
    uct_ccbuf_seg_t *seg;
    size_t length;

    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_transfer_check_limit(ep, "iov count", count,
                                           UCT_CCBUF_MAX_IOV));

    for (; count > 0; --count, ++iov) {
        if (__builtin_mul_overflow(iov->length, iov->count, &length)) {
            length = SIZE_MAX;
        }

        seg = &segs->segs[segs->count];
        uct_ccbuf_segs_add(segs, iov->buffer, length);

        memh = may_share ? iov->memh : NULL;
        if ((length > 0) && (memh != NULL) && memh->key.is_shared &&
            ucs_range_contains(memh->key.region.address,
                               memh->key.region.length, (uintptr_t)iov->buffer,
                               length)) {
            seg->is_shared = 1;
            seg->lkey      = memh->shmem.lkey;
        }
    }

    return UCS_OK;
}

static ucs_status_t
uct_ccbuf_transfer_am(uct_ep_h tl_ep, uint8_t id, const void *header,
                      size_t header_length, const uct_iov_t *iov, size_t iovcnt,
                      size_t limit)
{
    uct_ccbuf_ep_t *ep = uct_ccbuf_ep(tl_ep);
    uct_ccbuf_segs_t segs;

    uct_ccbuf_segs_init(&segs);
    uct_ccbuf_segs_add(&segs, header, header_length);
    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_transfer_add_iov(tl_ep, iov, iovcnt, 0, &segs));
    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_transfer_check_am(tl_ep, id, segs.length, limit));

    return UCT_CCBUF_TRANSFER(tl_ep, uct_ccbuf_send_admit_am(ep),
                              uct_ccbuf_send_am(ep, id, &segs));
}

static ucs_status_t uct_ccbuf_transfer_am_short_iov(uct_ep_h tl_ep, uint8_t id,
                                                    const uct_iov_t *iov,
                                                    size_t iovcnt)
{
    return uct_ccbuf_transfer_am(tl_ep, id, NULL, 0, iov, iovcnt,
                                 uct_ccbuf_iface(tl_ep->iface)->max_short);
}

/* The frame is a copy, so this is done on return and needs no completion */
static ucs_status_t
uct_ccbuf_transfer_am_zcopy(uct_ep_h tl_ep, uint8_t id, const void *header,
                            unsigned header_length, const uct_iov_t *iov,
                            size_t iovcnt, unsigned flags,
                            uct_completion_t *comp)
{
    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_transfer_check_limit(
            tl_ep, "active message header length", header_length,
            UCT_CCBUF_MAX_AM_HEADER));

    return uct_ccbuf_transfer_am(tl_ep, id, header, header_length, iov, iovcnt,
                                 uct_ccbuf_transfer_max_bcopy(tl_ep));
}

/* Callbacks see private memory only, so a pack goes to the engine's scratch */
static ucs_status_t uct_ccbuf_transfer_pack(uct_ep_h tl_ep,
                                            uct_pack_callback_t pack, void *arg,
                                            uct_ccbuf_segs_t *segs)
{
    void *scratch = uct_ccbuf_send_scratch(uct_ccbuf_engine(tl_ep->iface));

    if (scratch == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_ccbuf_segs_add(segs, scratch, pack(scratch, arg));
    return uct_ccbuf_transfer_check_limit(tl_ep, "packed length", segs->length,
                                          uct_ccbuf_transfer_max_bcopy(tl_ep));
}

static ucs_status_t
uct_ccbuf_transfer_pack_am(uct_ep_h tl_ep, uint8_t id, uct_pack_callback_t pack,
                           void *arg, uct_ccbuf_segs_t *segs)
{
    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_transfer_pack(tl_ep, pack, arg, segs));
    return uct_ccbuf_send_am(uct_ccbuf_ep(tl_ep), id, segs);
}

static ssize_t uct_ccbuf_transfer_am_bcopy(uct_ep_h tl_ep, uint8_t id,
                                           uct_pack_callback_t pack, void *arg,
                                           unsigned flags)
{
    uct_ccbuf_segs_t segs;

    uct_ccbuf_segs_init(&segs);
    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_transfer_check_am(tl_ep, id, 0, 0));
    UCT_CCBUF_RETURN_IF_FAILED(UCT_CCBUF_TRANSFER(
            tl_ep, uct_ccbuf_send_admit_am(uct_ccbuf_ep(tl_ep)),
            uct_ccbuf_transfer_pack_am(tl_ep, id, pack, arg, &segs)));
    return segs.length;
}

static ucs_status_t
uct_ccbuf_transfer_pack_put(uct_ep_h tl_ep, uct_pack_callback_t pack, void *arg,
                            uint64_t address, uct_rkey_t rkey,
                            uct_ccbuf_segs_t *segs)
{
    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_transfer_pack(tl_ep, pack, arg, segs));
    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_transfer_check_remote(tl_ep, rkey, address, segs->length,
                                            UCS_REGION_PUT));

    return uct_ccbuf_send_put_copy(uct_ccbuf_ep(tl_ep),
                                   uct_ccbuf_engine(tl_ep->iface)->scratch,
                                   segs->length,
                                   uct_ccbuf_transfer_remote(rkey, address));
}

static ssize_t uct_ccbuf_transfer_put_bcopy(uct_ep_h tl_ep,
                                            uct_pack_callback_t pack, void *arg,
                                            uint64_t address, uct_rkey_t rkey)
{
    uct_ccbuf_segs_t segs;

    uct_ccbuf_segs_init(&segs);
    UCT_CCBUF_RETURN_IF_FAILED(UCT_CCBUF_TRANSFER(
            tl_ep, uct_ccbuf_ep_admit(uct_ccbuf_ep(tl_ep), 1),
            uct_ccbuf_transfer_pack_put(tl_ep, pack, arg, address, rkey,
                                        &segs)));
    return segs.length;
}

static ucs_status_t
uct_ccbuf_transfer_zcopy(uct_ep_h tl_ep, uct_ccbuf_op_type_t type,
                         const uct_iov_t *iov, size_t iovcnt, uint64_t address,
                         uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_ccbuf_ep_t *ep = uct_ccbuf_ep(tl_ep);
    uct_ccbuf_segs_t segs;

    uct_ccbuf_segs_init(&segs);
    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_transfer_add_iov(tl_ep, iov, iovcnt, 1, &segs));
    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_transfer_check_remote(
            tl_ep, rkey, address, segs.length,
            (type == UCT_CCBUF_OP_PUT) ? UCS_REGION_PUT : UCS_REGION_GET));

    return UCT_CCBUF_TRANSFER(
            tl_ep, uct_ccbuf_ep_admit(ep, 1),
            uct_ccbuf_send_rma(ep, type, &segs,
                               uct_ccbuf_transfer_remote(rkey, address), comp));
}

static ucs_status_t
uct_ccbuf_transfer_put_zcopy(uct_ep_h tl_ep, const uct_iov_t *iov,
                             size_t iovcnt, uint64_t address, uct_rkey_t rkey,
                             uct_completion_t *comp)
{
    return uct_ccbuf_transfer_zcopy(tl_ep, UCT_CCBUF_OP_PUT, iov, iovcnt,
                                    address, rkey, comp);
}

static ucs_status_t
uct_ccbuf_transfer_get_zcopy(uct_ep_h tl_ep, const uct_iov_t *iov,
                             size_t iovcnt, uint64_t address, uct_rkey_t rkey,
                             uct_completion_t *comp)
{
    return uct_ccbuf_transfer_zcopy(tl_ep, UCT_CCBUF_OP_GET, iov, iovcnt,
                                    address, rkey, comp);
}

static ucs_status_t uct_ccbuf_transfer_check_get(uct_ep_h tl_ep, size_t length,
                                                 size_t limit, uint64_t address,
                                                 uct_rkey_t rkey)
{
    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_transfer_check_limit(tl_ep, "get length", length, limit));
    return uct_ccbuf_transfer_check_remote(tl_ep, rkey, address, length,
                                           UCS_REGION_GET);
}

static ucs_status_t
uct_ccbuf_transfer_get_short(uct_ep_h tl_ep, void *buffer, unsigned length,
                             uint64_t address, uct_rkey_t rkey)
{
    uct_ccbuf_ep_t *ep = uct_ccbuf_ep(tl_ep);

    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_transfer_check_get(
            tl_ep, length, uct_ccbuf_iface(tl_ep->iface)->max_short, address,
            rkey));

    return UCT_CCBUF_TRANSFER(
            tl_ep, uct_ccbuf_ep_admit(ep, 1),
            uct_ccbuf_send_get_wait(ep, buffer, length,
                                    uct_ccbuf_transfer_remote(rkey, address)));
}

static ucs_status_t
uct_ccbuf_transfer_get_bcopy(uct_ep_h tl_ep, uct_unpack_callback_t unpack,
                             void *arg, size_t length, uint64_t address,
                             uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_ccbuf_ep_t *ep = uct_ccbuf_ep(tl_ep);

    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_transfer_check_get(
            tl_ep, length, uct_ccbuf_transfer_max_bcopy(tl_ep), address, rkey));

    return UCT_CCBUF_TRANSFER(
            tl_ep, uct_ccbuf_ep_admit(ep, 1),
            uct_ccbuf_send_get_unpack(ep, unpack, arg, length,
                                      uct_ccbuf_transfer_remote(rkey, address),
                                      comp));
}

ucs_status_t uct_ccbuf_transfer_atomic(uct_ep_h tl_ep, unsigned opcode,
                                       size_t width, uint64_t operand,
                                       uint64_t compare, void *result,
                                       uint64_t address, uct_rkey_t rkey,
                                       uct_completion_t *comp)
{
    uct_ccbuf_frame_atomic_t atomic = {operand, compare};
    uct_ccbuf_ep_t *ep              = uct_ccbuf_ep(tl_ep);
    unsigned arg                    = opcode |
                   ((width == sizeof(uint64_t)) ? UCT_CCBUF_ATOMIC_WIDE : 0);

    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_transfer_check_limit(
            tl_ep, "atomic opcode", opcode,
            (result != NULL) ? UCT_ATOMIC_OP_CSWAP : UCT_ATOMIC_OP_XOR));
    UCT_CCBUF_RETURN_IF_FAILED(
            uct_ccbuf_transfer_check_remote(tl_ep, rkey, address, width,
                                            UCS_REGION_ATOMIC));

    return UCT_CCBUF_TRANSFER(
            tl_ep, uct_ccbuf_ep_admit(ep, 1),
            uct_ccbuf_send_atomic(ep, arg, atomic, result,
                                  uct_ccbuf_transfer_remote(rkey, address),
                                  comp));
}

static ucs_status_t uct_ccbuf_transfer_post32(uct_ep_h tl_ep, unsigned opcode,
                                              uint32_t value, uint64_t address,
                                              uct_rkey_t rkey)
{
    return uct_ccbuf_transfer_atomic(tl_ep, opcode, sizeof(value), value, 0,
                                     NULL, address, rkey, NULL);
}

static ucs_status_t
uct_ccbuf_transfer_fetch32(uct_ep_h tl_ep, unsigned opcode, uint32_t value,
                           uint32_t *result, uint64_t address, uct_rkey_t rkey,
                           uct_completion_t *comp)
{
    return uct_ccbuf_transfer_atomic(tl_ep, opcode, sizeof(value), value, 0,
                                     result, address, rkey, comp);
}

#define UCT_CCBUF_TRANSFER_DEFINE_CSWAP(_bits) \
    static ucs_status_t uct_ccbuf_transfer_cswap##_bits( \
            uct_ep_h tl_ep, uint##_bits##_t compare, uint##_bits##_t swap, \
            uint64_t address, uct_rkey_t rkey, uint##_bits##_t *result, \
            uct_completion_t *comp) \
    { \
        return uct_ccbuf_transfer_atomic(tl_ep, UCT_ATOMIC_OP_CSWAP, \
                                         sizeof(swap), swap, compare, result, \
                                         address, rkey, comp); \
    }

UCT_CCBUF_TRANSFER_DEFINE_CSWAP(32)
UCT_CCBUF_TRANSFER_DEFINE_CSWAP(64)

void uct_ccbuf_transfer_set_ops(uct_iface_ops_t *ops)
{
    ops->ep_am_short_iov   = uct_ccbuf_transfer_am_short_iov;
    ops->ep_am_bcopy       = uct_ccbuf_transfer_am_bcopy;
    ops->ep_am_zcopy       = uct_ccbuf_transfer_am_zcopy;
    ops->ep_put_bcopy      = uct_ccbuf_transfer_put_bcopy;
    ops->ep_put_zcopy      = uct_ccbuf_transfer_put_zcopy;
    ops->ep_get_short      = uct_ccbuf_transfer_get_short;
    ops->ep_get_bcopy      = uct_ccbuf_transfer_get_bcopy;
    ops->ep_get_zcopy      = uct_ccbuf_transfer_get_zcopy;
    ops->ep_atomic32_post  = uct_ccbuf_transfer_post32;
    ops->ep_atomic32_fetch = uct_ccbuf_transfer_fetch32;
    ops->ep_atomic_cswap32 = uct_ccbuf_transfer_cswap32;
    ops->ep_atomic_cswap64 = uct_ccbuf_transfer_cswap64;
}

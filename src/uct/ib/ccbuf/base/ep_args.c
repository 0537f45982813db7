/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "ep_args.h"
#include "md.h"

#include <inttypes.h>


ucs_status_t uct_ccbuf_args_refuse_limit(uct_ep_h ep, const char *what,
                                         size_t value, size_t limit)
{
    ucs_error("%s: %s %zu is over the limit of %zu",
              uct_ccbuf_iface(ep->iface)->super.port.name, what, value, limit);
    return UCS_ERR_INVALID_PARAM;
}

static const char *uct_ccbuf_args_access_name(unsigned right)
{
    return (right == UCS_REGION_PUT) ? "a put" :
           (right == UCS_REGION_GET) ? "a get" :
                                       "an atomic";
}

/* A request to the target's CPU would fail the endpoint, and name no cause */
static UCS_F_NOINLINE ucs_status_t uct_ccbuf_args_check_nic_only(uct_ep_h ep,
                                                                 unsigned right)
{
    const uct_ccbuf_link_iface_t *iface = &uct_ccbuf_iface(ep->iface)->super;

    if (ucs_test_all_flags(iface->params.caps,
                           UCT_CCBUF_CAP_DIRECT | UCT_CCBUF_CAPS_ATOMICS)) {
        return UCS_OK;
    }

    ucs_error("%s: %s is refused: its remote key is of device memory, which "
              "only open rc_ccbuf with the NIC's atomics reaches",
              iface->port.name, uct_ccbuf_args_access_name(right));
    return UCS_ERR_UNSUPPORTED;
}

ucs_status_t uct_ccbuf_args_check_remote(uct_ep_h ep, uct_rkey_t rkey,
                                         uint64_t address, size_t length,
                                         unsigned right)
{
    const uct_ccbuf_rkey_t *key;
    const char *what;

    if (uct_ccbuf_rkey_is_live(rkey) &&
        uct_ccbuf_args_range_allows(rkey, address, length, right)) {
        return ucs_likely(uct_ccbuf_rkey_cpu_reaches(
                       &uct_ccbuf_rkey_slot(rkey)->key)) ?
                       UCS_OK :
                       uct_ccbuf_args_check_nic_only(ep, right);
    }

    if (length == 0) {
        return UCS_OK;
    }

    what = uct_ccbuf_args_access_name(right);
    if (!uct_ccbuf_rkey_is_given(rkey)) {
        ucs_error("%s: %s has no remote key",
                  uct_ccbuf_iface(ep->iface)->super.port.name, what);
        return UCS_ERR_INVALID_PARAM;
    }

    if (!uct_ccbuf_rkey_is_live(rkey)) {
        if (uct_ccbuf_rkey_table_should_report()) {
            ucs_error("%s: %s is refused: its remote key was destroyed while "
                      "it was queued. More may follow with no message; that "
                      "does no harm if the program has aborted the transfer",
                      uct_ccbuf_iface(ep->iface)->super.port.name, what);
        }

        return UCS_ERR_INVALID_PARAM;
    }

    key = &uct_ccbuf_rkey_slot(rkey)->key;
    ucs_error("%s: %s of %zu bytes at 0x%" PRIx64 " is refused: %s (%" PRIu64
              " bytes at 0x%" PRIx64 ")",
              uct_ccbuf_iface(ep->iface)->super.port.name, what, length,
              address,
              ucs_region_result_string(
                      ucs_region_check(&key->region, address, length, right)),
              key->region.length, key->region.address);
    return UCS_ERR_INVALID_PARAM;
}

/* Some routes copy, and a reply would land on the placeholder */
ucs_status_t uct_ccbuf_args_check_local(uct_ep_h ep, const uct_iov_t *iov)
{
    const uct_ccbuf_memh_t *memh = iov->memh;

    if ((iov->length == 0) || (memh == NULL) ||
        uct_ccbuf_rkey_cpu_reaches(&memh->key)) {
        return UCS_OK;
    }

    ucs_error("%s: device memory cannot be a local buffer; reach it "
              "through its remote key",
              uct_ccbuf_iface(ep->iface)->super.port.name);
    return UCS_ERR_INVALID_PARAM;
}

/* UCP's handle may end before a GPU buffer does, and no CPU can copy the rest
 */
static int uct_ccbuf_args_is_of_handle(const uct_ccbuf_memh_t *memh,
                                       const void *buffer, size_t length)
{
    return ucs_range_contains(memh->key.region.address, memh->key.region.length,
                              (uintptr_t)buffer, length) ||
           (memh->key.mem_class == UCT_CCBUF_MEM_GPU);
}

ucs_status_t uct_ccbuf_args_add_iov(uct_ep_h ep, const uct_iov_t *iov,
                                    size_t count, int may_share,
                                    uct_ccbuf_segs_t *segs)
{
    const uct_ccbuf_memh_t *memh;
    uct_ccbuf_seg_t *seg;
    size_t length;

    UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_args_check_limit(ep, "iov count",
                                                          count,
                                                          UCT_CCBUF_MAX_IOV));

    for (; count > 0; --count, ++iov) {
        if (__builtin_mul_overflow(iov->length, iov->count, &length)) {
            length = SIZE_MAX;
        }

        seg = &segs->segs[segs->count];
        uct_ccbuf_segs_add(segs, iov->buffer, length);

        memh = may_share ? iov->memh : NULL;
        if ((length > 0) && (memh != NULL) &&
            (memh->key.mem_class != UCT_CCBUF_MEM_PRIVATE) &&
            uct_ccbuf_args_is_of_handle(memh, iov->buffer, length)) {
            UCT_CCBUF_RETURN_IF_FAILED(uct_ccbuf_args_check_local(ep, iov));
            seg->mem_class   = memh->key.mem_class;
            seg->nic_address = (uintptr_t)iov->buffer + memh->key.nic_offset;
            seg->lkey        = memh->lkey;
        }
    }

    return UCS_OK;
}

ucs_status_t uct_ccbuf_args_pack(uct_ep_h ep, uct_pack_callback_t pack,
                                 void *arg, uct_ccbuf_segs_t *segs)
{
    void *scratch = uct_ccbuf_op_scratch(uct_ccbuf_iface(ep->iface));

    if (scratch == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_ccbuf_segs_init(segs, scratch, pack(scratch, arg));
    return uct_ccbuf_args_check_limit(ep, "packed length", segs->length,
                                      uct_ccbuf_args_limits(ep)->max_bcopy);
}

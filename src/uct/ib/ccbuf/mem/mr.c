/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "mr.h"

/* A huge page, and so a multiple of the heap's piece too */
#define UCT_CCBUF_IOVA_ALIGN (2 * UCS_MBYTE)


/*
 * The kernel gives a deregistered rkey to the next registration. So each key
 * gets addresses that no other has had, and a late access with the old one is
 * out of bounds. They start above the CPU's, and take 2^63 bytes to come round.
 * An iova that is aligned as the memory is lets the NIC use large pages.
 */
uint64_t uct_ccbuf_mr_new_iova(uint64_t position, size_t length)
{
    static uint64_t next = UCS_BIT(57); /* Atomic */
    uint64_t offset      = position % UCT_CCBUF_IOVA_ALIGN;
    uint64_t span        = offset + length;

    span += -span % UCT_CCBUF_IOVA_ALIGN;
    return (__atomic_fetch_add(&next, span, __ATOMIC_RELAXED) & UCS_MASK(63)) +
           offset;
}

/* UCX's own default: AMD's processors take in relaxed writes faster */
static int uct_ccbuf_mr_prefers_relaxed(const uct_ccbuf_device_t *device)
{
    if (device->addressing.relaxed_order != UCS_AUTO) {
        return device->addressing.relaxed_order != UCS_NO;
    }

#ifdef __x86_64__
    return __builtin_cpu_is("amd");
#else
    return 0;
#endif
}

int uct_ccbuf_mr_access(const uct_ccbuf_device_t *device, unsigned rights)
{
    int access = IBV_ACCESS_LOCAL_WRITE;

    /* An EFA refuses a right that it has no operation for */
    if ((rights & UCS_REGION_PUT) && uct_ccbuf_device_has_write(device)) {
        access |= IBV_ACCESS_REMOTE_WRITE;
    }

    if ((rights & UCS_REGION_GET) && uct_ccbuf_device_has_read(device)) {
        access |= IBV_ACCESS_REMOTE_READ;
    }

    if ((rights & UCS_REGION_ATOMIC) &&
        (device->attr.atomic_cap != IBV_ATOMIC_NONE)) {
        access |= IBV_ACCESS_REMOTE_ATOMIC;
    }

    /* Relaxed writes may pass each other, but never their completion */
    if (device->is_relaxed_only || (!(rights & UCT_CCBUF_MR_ORDERED) &&
                                    uct_ccbuf_mr_prefers_relaxed(device))) {
        access |= IBV_ACCESS_RELAXED_ORDERING;
    }

    return access;
}

struct ibv_mr *uct_ccbuf_mr_create(const uct_ccbuf_device_t *device,
                                   void *address, size_t length, int access,
                                   uint64_t *iova_p)
{
    *iova_p = uct_ccbuf_mr_new_iova((uintptr_t)address, length);
    return ibv_reg_mr_iova2(device->pd, address, length, *iova_p, access);
}

void uct_ccbuf_mr_destroy(const uct_ccbuf_device_t *device, struct ibv_mr *mr)
{
    int ret = ibv_dereg_mr(mr);

    /* EIO is what a device that is gone answers */
    uct_ccbuf_device_check_release(device, "ibv_dereg_mr()",
                                   (ret == EIO) ? 0 : ret);
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "pinned.h"

#include <ucs/sys/math.h>

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* Why a range was not pinned */
typedef enum {
    UCT_CCBUF_PINNED_OK,
    UCT_CCBUF_PINNED_OVER_LIMIT,
    UCT_CCBUF_PINNED_OVER_MEMLOCK,
    UCT_CCBUF_PINNED_UNWRITABLE,
    UCT_CCBUF_PINNED_REFUSED
} uct_ccbuf_pinned_result_t;


static const char *uct_ccbuf_pinned_causes[] = {
        [UCT_CCBUF_PINNED_OVER_LIMIT] =
                "the process would pin too much; raise UCX_CCBUF_MAX_PINNED",
        [UCT_CCBUF_PINNED_OVER_MEMLOCK] = "buffers may take only half of the "
                                          "locked memory; raise 'ulimit -l'",
        [UCT_CCBUF_PINNED_UNWRITABLE] = "the range is read-only, or of a kind "
                                        "that the kernel does not pin",
        [UCT_CCBUF_PINNED_REFUSED] =
                "the device has no key for it, or 'ulimit -l' is too low"};


static size_t uct_ccbuf_pinned_total; /* Atomic */


/*
 * CAP_IPC_LOCK lifts the limit, but only in the first user namespace, so we ask
 * the driver. It charges a range before it pins the pages: one that is too
 * large and cannot be read gives EFAULT only if the limit does not apply.
 */
static int
uct_ccbuf_pinned_memlock_applies(const uct_ccbuf_device_t *device, size_t limit)
{
    size_t length = limit + getpagesize();
    void *address = mmap(NULL, length, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    struct ibv_mr *mr;
    int applies;

    if (address == MAP_FAILED) {
        return 1;
    }

    mr      = ibv_reg_mr(device->pd, address, length, IBV_ACCESS_LOCAL_WRITE);
    applies = (mr == NULL) && (errno != EFAULT);
    if (mr != NULL) {
        uct_ccbuf_mr_destroy(device, mr);
    }

    munmap(address, length);
    return applies;
}

/* Rings and staging are locked memory too, and must still be able to grow */
static uct_ccbuf_pinned_result_t
uct_ccbuf_pinned_charge(const uct_ccbuf_device_t *device, size_t charge,
                        size_t limit)
{
    size_t total = __atomic_add_fetch(&uct_ccbuf_pinned_total, charge,
                                      __ATOMIC_RELAXED);
    struct rlimit memlock;

    if (total > limit) {
        return UCT_CCBUF_PINNED_OVER_LIMIT;
    }

    return ((getrlimit(RLIMIT_MEMLOCK, &memlock) == 0) &&
            (total > (memlock.rlim_cur / 2)) &&
            uct_ccbuf_pinned_memlock_applies(device, memlock.rlim_cur)) ?
                   UCT_CCBUF_PINNED_OVER_MEMLOCK :
                   UCT_CCBUF_PINNED_OK;
}

static void uct_ccbuf_pinned_uncharge(const uct_ccbuf_pinned_t *pinned)
{
    __atomic_sub_fetch(&uct_ccbuf_pinned_total, pinned->charge,
                       __ATOMIC_RELAXED);
}

/* Each cause is told once */
static void uct_ccbuf_pinned_report(const uct_ccbuf_device_t *device,
                                    const void *address, size_t length,
                                    uct_ccbuf_pinned_result_t result)
{
    static unsigned told; /* Atomic */
    unsigned before = __atomic_fetch_or(&told, UCS_BIT(result),
                                        __ATOMIC_RELAXED);

    ucs_log((before & UCS_BIT(result)) ? UCS_LOG_LEVEL_DEBUG :
                                         UCS_LOG_LEVEL_DIAG,
            "%s: %zu bytes at %p are not pinned, and will be copied: %s",
            device->name, length, address, uct_ccbuf_pinned_causes[result]);
}

int uct_ccbuf_pinned_register(const uct_ccbuf_device_t *device, void *address,
                              size_t length, unsigned rights, size_t limit,
                              uct_ccbuf_pinned_t *pinned)
{
    size_t page = getpagesize();
    int access  = uct_ccbuf_mr_access(device, (rights & ~UCS_REGION_ATOMIC) |
                                                      UCT_CCBUF_MR_ORDERED);
    uct_ccbuf_pinned_result_t result;

    pinned->charge = ((uintptr_t)address % page) + length;
    pinned->charge += -pinned->charge % page;

    result = uct_ccbuf_pinned_charge(device, pinned->charge, limit);
    if (result == UCT_CCBUF_PINNED_OK) {
        pinned->mr = uct_ccbuf_mr_create(device, address, length, access,
                                         &pinned->nic_address);
        if (pinned->mr != NULL) {
            return 1;
        }

        result = (errno == EFAULT) ? UCT_CCBUF_PINNED_UNWRITABLE :
                                     UCT_CCBUF_PINNED_REFUSED;
    }

    uct_ccbuf_pinned_uncharge(pinned);
    uct_ccbuf_pinned_report(device, address, length, result);
    return 0;
}

void uct_ccbuf_pinned_deregister(const uct_ccbuf_device_t *device,
                                 const uct_ccbuf_pinned_t *pinned)
{
    uct_ccbuf_mr_destroy(device, pinned->mr);
    uct_ccbuf_pinned_uncharge(pinned);
}

void uct_ccbuf_pinned_disown(void)
{
    uct_ccbuf_pinned_total = 0;
}

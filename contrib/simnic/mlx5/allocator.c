/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A parent domain's allocator, which the kernel never hears of. The program's
 * function is wrapped, to count what it gives to libmlx5 and to check that
 * against ibv_alloc_parent_domain(3). Callers do not hold the lock.
 */

#include "mlx5/queue.h"

#include <string.h>

typedef __typeof__(((struct ibv_parent_domain_init_attr *)NULL)
                           ->alloc) simnic_allocator_t;

/* The program's functions, each for the wrapper of its index. Its context must
 * reach them unchanged, so only the wrapper can tell them apart. */
static simnic_allocator_t simnic_allocators[4];

/* libmlx5's own, which is the same for every context */
static struct ibv_pd *(*simnic_stock_parent_domain)(
        struct ibv_context *, struct ibv_parent_domain_init_attr *);


static void *simnic_allocator_check(const struct ibv_pd *pd, uint8_t *memory,
                                    size_t size, size_t alignment)
{
    const simnic_pd_t *domain;
    bool is_zero;
    sigset_t mask;

    if ((memory == NULL) || (memory == IBV_ALLOCATOR_USE_DEFAULT) ||
        (size == 0)) {
        return memory;
    }

    is_zero = (memory[0] == 0) && (memcmp(memory, memory + 1, size - 1) == 0);
    if (!simnic_enter(&mask)) {
        return memory;
    }

    domain = simnic_object_get(SIMNIC_KIND_pd, pd->handle);
    if (domain != NULL) {
        SIMNIC_COUNT(&domain->object, allocator_bytes, size);
        if (!is_zero || ((uintptr_t)memory % alignment != 0)) {
            simnic_violation(&domain->object,
                             "an allocator gave %zu bytes that are not %s",
                             size, is_zero ? "aligned" : "zeroed");
        }
    }

    simnic_leave(&mask);
    return memory;
}

#define SIMNIC_DEFINE_WRAPPER(_index) \
    static void *simnic_allocate_##_index(struct ibv_pd *pd, void *arg, \
                                          size_t size, size_t alignment, \
                                          uint64_t type) \
    { \
        return simnic_allocator_check( \
                pd, simnic_allocators[_index](pd, arg, size, alignment, type), \
                size, alignment); \
    }

SIMNIC_DEFINE_WRAPPER(0)
SIMNIC_DEFINE_WRAPPER(1)
SIMNIC_DEFINE_WRAPPER(2)
SIMNIC_DEFINE_WRAPPER(3)

/* A function beyond the first four goes unwatched */
static simnic_allocator_t simnic_allocator_wrap(simnic_allocator_t function)
{
    static const simnic_allocator_t wrappers[] = {simnic_allocate_0,
                                                  simnic_allocate_1,
                                                  simnic_allocate_2,
                                                  simnic_allocate_3};
    simnic_allocator_t found;
    unsigned i;

    for (i = 0; (function != NULL) && (i < SIMNIC_ARRAY_SIZE(wrappers)); ++i) {
        found = NULL;
        if (__atomic_compare_exchange_n(&simnic_allocators[i], &found, function,
                                        false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE) ||
            (found == function)) {
            return wrappers[i];
        }
    }

    return function;
}

static struct ibv_pd *
simnic_alloc_parent_domain(struct ibv_context *context,
                           struct ibv_parent_domain_init_attr *attr)
{
    struct ibv_parent_domain_init_attr wrapped;

    if (!(attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS)) {
        return simnic_stock_parent_domain(context, attr);
    }

    /* As the providers without them answer */
    if (simnic.no_allocators) {
        errno = EOPNOTSUPP;
        return NULL;
    }

    wrapped       = *attr;
    wrapped.alloc = simnic_allocator_wrap(attr->alloc);
    return simnic_stock_parent_domain(context, &wrapped);
}

void simnic_allocator_watch(struct verbs_context *verbs)
{
    if (verbs->alloc_parent_domain != simnic_alloc_parent_domain) {
        simnic_stock_parent_domain = verbs->alloc_parent_domain;
        verbs->alloc_parent_domain = simnic_alloc_parent_domain;
    }
}

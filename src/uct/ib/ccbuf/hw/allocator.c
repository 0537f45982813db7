/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "allocator.h"

#include <ucs/memory/pages.h>
#include <ucs/sys/math.h>

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    ucs_list_link_t list;
    void *given; /* To the provider; it lies in the range below */
    void *address;
    size_t length;
    ucs_slab_t *slab; /* NULL if the range is a whole mapping */
} uct_ccbuf_block_t;


static ucs_status_t uct_ccbuf_allocator_map_rings(ucs_slab_source_t *source,
                                                  size_t size, void **address_p,
                                                  void **handle_p)
{
    const uct_ccbuf_allocator_t *allocator =
            ucs_container_of(source, uct_ccbuf_allocator_t, rings);
    uct_ccbuf_block_t *block = malloc(sizeof(*block));

    if (block == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    /* After a fork, a write must not move a ring away from under the NIC */
    block->length  = size;
    block->address = ucs_pages_map(size,
                                   allocator->page_flags | UCS_PAGES_NO_FORK);
    if (block->address == NULL) {
        free(block);
        return UCS_ERR_NO_MEMORY;
    }

    *address_p = block->address;
    *handle_p  = block;
    return UCS_OK;
}

static void uct_ccbuf_allocator_release(void *handle)
{
    uct_ccbuf_block_t *block = handle;

    ucs_pages_unmap(block->address, block->length);
    free(block);
}

/*
 * A slab may hold the user's buffers, so a child keeps it where the kernel
 * copies pinned pages at a fork. Elsewhere libibverbs hides each registered
 * range from children, which it cannot do for a part of a reserved huge page.
 */
static unsigned
uct_ccbuf_allocator_slab_flags(const uct_ccbuf_allocator_t *allocator)
{
    return (ibv_is_fork_initialized() == IBV_FORK_UNNEEDED) ?
                   allocator->page_flags :
                   ((allocator->page_flags & ~UCS_PAGES_RESERVED) |
                    UCS_PAGES_NO_FORK);
}

/* Returns 0 if there is no memory. Both sources give zeros. */
static int uct_ccbuf_allocator_fill(uct_ccbuf_allocator_t *allocator,
                                    const struct ibv_pd *pd,
                                    uct_ccbuf_block_t *block)
{
    if (pd != allocator->slab_pd) {
        return ucs_slab_alloc(&allocator->rings, block->length, &block->slab,
                              &block->address) == UCS_OK;
    }

    block->address = ucs_pages_map(block->length,
                                   uct_ccbuf_allocator_slab_flags(allocator));
    return block->address != NULL;
}

static void *uct_ccbuf_allocator_alloc(struct ibv_pd *pd, void *context,
                                       size_t size, size_t alignment,
                                       uint64_t resource_type)
{
    uct_ccbuf_allocator_t *allocator = context;
    uct_ccbuf_block_t *block;

    /* Such as doorbell records, many of which the provider keeps in one page */
    if (size < UCS_SLAB_PAGE_SIZE) {
        return IBV_ALLOCATOR_USE_DEFAULT;
    }

    block = calloc(1, sizeof(*block));
    if (block == NULL) {
        return NULL;
    }

    /* A mapping starts on a page, whatever size those have */
    alignment     = ucs_max(alignment, UCS_SLAB_PAGE_SIZE);
    block->length = size + (((pd == allocator->slab_pd) &&
                             (alignment <= (size_t)getpagesize())) ?
                                    0 :
                                    (alignment - UCS_SLAB_PAGE_SIZE));
    if (!uct_ccbuf_allocator_fill(allocator, pd, block)) {
        free(block);
        errno = ENOMEM;
        return NULL;
    }

    block->given = UCS_PTR_BYTE_OFFSET(block->address,
                                       -(uintptr_t)block->address % alignment);
    pthread_mutex_lock(&allocator->lock);
    ucs_list_add_head(&allocator->blocks, &block->list);
    pthread_mutex_unlock(&allocator->lock);
    return block->given;
}

static void uct_ccbuf_allocator_free(struct ibv_pd *pd, void *context,
                                     void *address, uint64_t resource_type)
{
    uct_ccbuf_allocator_t *allocator = context;
    uct_ccbuf_block_t *block;

    pthread_mutex_lock(&allocator->lock);
    ucs_list_for_each(block, &allocator->blocks, list) {
        if (block->given == address) {
            break;
        }
    }

    assert(&block->list != &allocator->blocks);
    ucs_list_del(&block->list);
    pthread_mutex_unlock(&allocator->lock);

    if (block->slab != NULL) {
        ucs_slab_free(block->slab, block->address, block->length);
        free(block);
    } else {
        uct_ccbuf_allocator_release(block);
    }
}

void uct_ccbuf_allocator_init(uct_ccbuf_allocator_t *allocator)
{
    *allocator = (uct_ccbuf_allocator_t){
            .rings = {.is_for_rings  = 1,
                      .min_slab_size = UCS_PAGES_HUGE_SIZE,
                      .huge_page     = UCS_PAGES_HUGE_SIZE,
                      .limit         = SIZE_MAX,
                      .map           = uct_ccbuf_allocator_map_rings,
                      .unmap         = uct_ccbuf_allocator_release}};
    pthread_mutex_init(&allocator->lock, NULL);
    ucs_list_head_init(&allocator->blocks);
}

void uct_ccbuf_allocator_use_huge_pages(uct_ccbuf_allocator_t *allocator)
{
    allocator->page_flags = UCS_PAGES_RESERVED | UCS_PAGES_TRANSPARENT;
    allocator->rings.kind = allocator->page_flags;
}

void uct_ccbuf_allocator_offer(uct_ccbuf_allocator_t *allocator,
                               struct ibv_parent_domain_init_attr *attr)
{
    attr->comp_mask |= IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
                       IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
    attr->alloc      = uct_ccbuf_allocator_alloc;
    attr->free       = uct_ccbuf_allocator_free;
    attr->pd_context = allocator;
}

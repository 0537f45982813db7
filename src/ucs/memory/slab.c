/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "slab.h"
#include "range.h"

#include <ucs/sys/math.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A new slab adds an eighth to what is held, so that slabs stay few. It stops
 * at this size, since a registration costs in proportion to its whole slab. */
#define UCS_SLAB_GROWTH_DIVISOR 8
#define UCS_SLAB_GROWTH_MAX     (32 * UCS_MBYTE)

/* The kernel's heap converts a slab in pieces of these sizes, and what is left
 * over page by page. A small piece is about as slow as a large one. */
#define UCS_SLAB_PIECE       UCS_MBYTE
#define UCS_SLAB_SMALL_PIECE (64 * UCS_KBYTE)

/* A block that needs a slab to itself may leave this part of its length unused
 */
#define UCS_SLAB_WASTE_DIVISOR 4


static struct {
    pthread_mutex_t lock;
    ucs_list_link_t slabs;
    ucs_slab_t *spare; /* The one empty slab, if any */
    size_t usage;
} ucs_slab_heap = {
        .lock  = PTHREAD_MUTEX_INITIALIZER,
        .slabs = UCS_LIST_INITIALIZER(&ucs_slab_heap.slabs,
                                      &ucs_slab_heap.slabs),
};


static void ucs_slab_destroy(ucs_slab_t *slab)
{
    ucs_list_del(&slab->list);
    ucs_slab_heap.usage -= slab->is_for_rings ? 0 : slab->size;
    slab->unmap(slab->handle);
    free(slab);
}

static void ucs_slab_drop_spare(void)
{
    if (ucs_slab_heap.spare != NULL) {
        ucs_slab_destroy(ucs_slab_heap.spare);
        ucs_slab_heap.spare = NULL;
    }
}

static void ucs_slab_hold(ucs_slab_t *slab)
{
    if (ucs_slab_heap.spare == slab) {
        ucs_slab_heap.spare = NULL;
    }

    ++slab->refcount;
}

static void ucs_slab_release(ucs_slab_t *slab)
{
    if (--slab->refcount > 0) {
        return;
    }

    if (slab->is_spare_size && (ucs_slab_heap.spare == NULL)) {
        ucs_slab_heap.spare = slab;
    } else {
        ucs_slab_destroy(slab);
    }
}

static size_t ucs_slab_room(const ucs_slab_source_t *source)
{
    return source->limit - ucs_min(source->limit, ucs_slab_heap.usage);
}

static int ucs_slab_make_room(const ucs_slab_source_t *source, size_t length)
{
    if (length > ucs_slab_room(source)) {
        ucs_slab_drop_spare();
    }

    return length <= ucs_slab_room(source);
}

/* What the source's slabs are whole multiples of, while there is room */
static size_t ucs_slab_unit(const ucs_slab_source_t *source)
{
    return (source->min_slab_size >= UCS_SLAB_PIECE) ?
                   ucs_max(UCS_SLAB_PIECE, source->huge_page) :
                   UCS_SLAB_PAGE_SIZE;
}

static size_t ucs_slab_size_for(const ucs_slab_source_t *source, size_t length)
{
    /* Queues are charged to the same limit, and cannot use a slab's free part
     */
    size_t most  = ucs_slab_room(source) / 2;
    size_t unit  = ucs_slab_unit(source);
    size_t usual = ucs_min(ucs_slab_heap.usage / UCS_SLAB_GROWTH_DIVISOR,
                           source->is_for_rings ? 0 : UCS_SLAB_GROWTH_MAX);
    size_t size;

    usual = ucs_max(usual - (usual % unit), source->min_slab_size);
    size  = ucs_div_round_up(ucs_max(length, usual), unit) * unit;
    if ((length > usual) && (unit >= UCS_SLAB_PIECE) &&
        ((size - length) > (length / UCS_SLAB_WASTE_DIVISOR))) {
        size = ucs_div_round_up(length, UCS_SLAB_SMALL_PIECE) *
               UCS_SLAB_SMALL_PIECE;
    }

    most -= most % ((most < unit) ? UCS_SLAB_PAGE_SIZE : unit);
    return ucs_max(length, ucs_min(size, most));
}

static ucs_status_t
ucs_slab_create(ucs_slab_source_t *source, size_t length, ucs_slab_t **slab_p)
{
    size_t unit = ucs_slab_unit(source);
    size_t size, usable;
    ucs_status_t status;
    ucs_slab_t *slab;

    if (!ucs_slab_make_room(source, length)) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    size = ucs_slab_size_for(source, length);
    slab = calloc(1, sizeof(*slab) + (size / UCS_SLAB_PAGE_SIZE));
    if (slab == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = source->map(source, size, &slab->base, &slab->handle);
    if (status != UCS_OK) {
        free(slab);
        return status;
    }

    /* A small block in the rest of a huge slab would keep all of it */
    usable = (length > ucs_max(UCS_SLAB_GROWTH_MAX, source->min_slab_size)) ?
                     length :
                     size;

    slab->size         = size;
    slab->kind         = source->kind;
    slab->unmap        = source->unmap;
    slab->free_pages   = usable / UCS_SLAB_PAGE_SIZE;
    slab->is_for_rings = source->is_for_rings;
    slab->is_spare_size =
            !source->is_for_rings &&
            (size <= (ucs_div_round_up(source->min_slab_size, unit) * unit));
    slab->page_used = (uint8_t *)(slab + 1);

    ucs_list_add_tail(&ucs_slab_heap.slabs, &slab->list);
    ucs_slab_heap.usage += source->is_for_rings ? 0 : size;
    *slab_p = slab;
    return UCS_OK;
}

/* First fit */
static void *ucs_slab_take(ucs_slab_t *slab, size_t pages)
{
    size_t run = 0;
    size_t page;

    if (slab->free_pages < pages) {
        return NULL;
    }

    for (page = 0; page < (slab->size / UCS_SLAB_PAGE_SIZE); ++page) {
        run = slab->page_used[page] ? 0 : (run + 1);
        if (run == pages) {
            page -= pages - 1;
            memset(&slab->page_used[page], 1, pages);
            slab->free_pages -= pages;
            ucs_slab_hold(slab);
            return UCS_PTR_BYTE_OFFSET(slab->base, page * UCS_SLAB_PAGE_SIZE);
        }
    }

    return NULL;
}

static ucs_status_t ucs_slab_place(ucs_slab_source_t *source, size_t length,
                                   ucs_slab_t **slab_p, void **address_p)
{
    size_t pages = length / UCS_SLAB_PAGE_SIZE;
    ucs_status_t status;
    ucs_slab_t *slab;
    void *address;

    ucs_list_for_each(slab, &ucs_slab_heap.slabs, list) {
        address = ((slab->kind == source->kind) &&
                   (slab->is_for_rings == source->is_for_rings)) ?
                          ucs_slab_take(slab, pages) :
                          NULL;
        if (address != NULL) {
            goto out;
        }
    }

    status = ucs_slab_create(source, length, &slab);
    if (status != UCS_OK) {
        return status;
    }

    address = ucs_slab_take(slab, pages);

out:
    *slab_p    = slab;
    *address_p = address;
    return UCS_OK;
}

ucs_status_t ucs_slab_alloc(ucs_slab_source_t *source, size_t length,
                            ucs_slab_t **slab_p, void **address_p)
{
    ucs_status_t status;

    if (length == 0) {
        return UCS_ERR_INVALID_PARAM;
    }

    if (length > (SIZE_MAX / 2)) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    length = ucs_slab_round_up(length);

    pthread_mutex_lock(&ucs_slab_heap.lock);
    status = ucs_slab_place(source, length, slab_p, address_p);
    pthread_mutex_unlock(&ucs_slab_heap.lock);

    /* The kernel hands out garbage, and the host can write to free pages */
    if (status == UCS_OK) {
        explicit_bzero(*address_p, length);
    }

    return status;
}

void ucs_slab_free(ucs_slab_t *slab, void *address, size_t length)
{
    size_t first = UCS_PTR_BYTE_DIFF(slab->base, address) / UCS_SLAB_PAGE_SIZE;
    size_t pages = ucs_slab_round_up(length) / UCS_SLAB_PAGE_SIZE;

    explicit_bzero(address, pages * UCS_SLAB_PAGE_SIZE);

    pthread_mutex_lock(&ucs_slab_heap.lock);
    memset(&slab->page_used[first], 0, pages);
    slab->free_pages += pages;
    ucs_slab_release(slab);
    pthread_mutex_unlock(&ucs_slab_heap.lock);
}

ucs_slab_t *ucs_slab_get(const void *address, size_t length)
{
    ucs_slab_t *found = NULL;
    ucs_slab_t *slab;

    pthread_mutex_lock(&ucs_slab_heap.lock);
    ucs_list_for_each(slab, &ucs_slab_heap.slabs, list) {
        if (!slab->is_for_rings &&
            ucs_range_contains((uintptr_t)slab->base, slab->size,
                               (uintptr_t)address, length)) {
            ucs_slab_hold(slab);
            found = slab;
            break;
        }
    }
    pthread_mutex_unlock(&ucs_slab_heap.lock);

    return found;
}

void ucs_slab_put(ucs_slab_t *slab)
{
    pthread_mutex_lock(&ucs_slab_heap.lock);
    ucs_slab_release(slab);
    pthread_mutex_unlock(&ucs_slab_heap.lock);
}

void ucs_slab_trim(void)
{
    pthread_mutex_lock(&ucs_slab_heap.lock);
    ucs_slab_drop_spare();
    pthread_mutex_unlock(&ucs_slab_heap.lock);
}

void ucs_slab_disown(void)
{
    pthread_mutex_init(&ucs_slab_heap.lock, NULL);
    ucs_list_head_init(&ucs_slab_heap.slabs);
    ucs_slab_heap.spare = NULL;
    ucs_slab_heap.usage = 0;
}

ucs_status_t ucs_slab_charge(const ucs_slab_source_t *source, size_t length)
{
    ucs_status_t status = UCS_ERR_EXCEEDS_LIMIT;

    pthread_mutex_lock(&ucs_slab_heap.lock);
    if (ucs_slab_make_room(source, length)) {
        ucs_slab_heap.usage += length;
        status = UCS_OK;
    }
    pthread_mutex_unlock(&ucs_slab_heap.lock);

    return status;
}

void ucs_slab_uncharge(size_t length)
{
    pthread_mutex_lock(&ucs_slab_heap.lock);
    ucs_slab_heap.usage -= length;
    pthread_mutex_unlock(&ucs_slab_heap.lock);
}

size_t ucs_slab_usage(void)
{
    size_t usage;

    pthread_mutex_lock(&ucs_slab_heap.lock);
    usage = ucs_slab_heap.usage;
    pthread_mutex_unlock(&ucs_slab_heap.lock);

    return usage;
}

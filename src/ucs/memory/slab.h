/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The process's shared memory: a few large slabs, cut into whole pages.
 *
 * Making memory shared is slow and every slab holds a descriptor, so slabs are
 * reused by all domains. The bookkeeping is private, and a range is cleared
 * both when it is handed out and when it comes back. All calls are thread safe.
 */

#ifndef UCS_CCBUF_SLAB_H_
#define UCS_CCBUF_SLAB_H_

#include <ucs/datastruct/list.h>
#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

#define UCS_SLAB_PAGE_SIZE 4096ul


/* Where new slabs come from, and how many bytes the process may hold */
typedef struct ucs_slab_source {
    unsigned kind; /* Only sources of one kind share a slab */
    /* Its slabs hold the NIC's rings alone. Each of those is charged by itself,
     * so the slabs are not, and ucs_slab_get() does not find them. */
    int is_for_rings;
    size_t huge_page; /* Slabs should be multiples of this; 0 for no such need
                       */
    size_t min_slab_size;
    size_t limit;
    ucs_status_t (*map)(struct ucs_slab_source *source, size_t size,
                        void **address_p, void **handle_p);
    void (*unmap)(void *handle);
} ucs_slab_source_t;


typedef struct {
    void *base;
    size_t size;
    void *handle; /* What the source's map() returned */
    unsigned kind;

    /* The rest belongs to slab.c */
    ucs_list_link_t list;
    void (*unmap)(void *handle);
    size_t refcount;
    size_t free_pages;
    int is_spare_size;
    int is_for_rings;
    uint8_t *page_used;
} ucs_slab_t;


/*
 * Allocate zeroed, page-aligned memory.
 * Returns UCS_ERR_EXCEEDS_LIMIT at the source's limit. Logs nothing.
 */
ucs_status_t ucs_slab_alloc(ucs_slab_source_t *source, size_t length,
                            ucs_slab_t **slab_p, void **address_p);


void ucs_slab_free(ucs_slab_t *slab, void *address, size_t length);


/* Find the slab that holds all of a range, and keep it until ucs_slab_put() */
ucs_slab_t *ucs_slab_get(const void *address, size_t length);


void ucs_slab_put(ucs_slab_t *slab);


/* Give back the empty slab that is kept for the next allocation */
void ucs_slab_trim(void);

/* Forget all slabs, and touch none: they are a parent process's */
void ucs_slab_disown(void);


/* Count shared memory that lies outside the slabs against the limit */
ucs_status_t ucs_slab_charge(const ucs_slab_source_t *source, size_t length);


void ucs_slab_uncharge(size_t length);


/* Bytes that count against the limit */
size_t ucs_slab_usage(void);


static inline size_t ucs_slab_round_up(size_t length)
{
    return (length + UCS_SLAB_PAGE_SIZE - 1) & ~(UCS_SLAB_PAGE_SIZE - 1);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* Pools of private objects, from libucs */

#ifndef UCT_CCBUF_MPOOL_H_
#define UCT_CCBUF_MPOOL_H_

#include "link.h"

#include <ucs/datastruct/mpool.h>

#define UCT_CCBUF_MPOOL_STEP 32768 /* Bytes by which a pool grows */


static inline ucs_status_t
uct_ccbuf_mpool_init(ucs_mpool_t *pool, size_t size, const char *name)
{
    static const ucs_mpool_ops_t ops = {.chunk_alloc   = ucs_mpool_chunk_malloc,
                                        .chunk_release = ucs_mpool_chunk_free};
    ucs_mpool_params_t params;

    ucs_mpool_params_reset(&params);
    params.elem_size       = size;
    params.alignment       = sizeof(void *);
    params.elems_per_chunk = 1 + (UCT_CCBUF_MPOOL_STEP / size);
    params.ops             = &ops;
    params.name            = name;
    return ucs_mpool_init(&params, pool);
}

/* An object that the link cannot go on without: if there is none, it fails */
static inline void *
uct_ccbuf_link_alloc(uct_ccbuf_link_t *link, ucs_mpool_t *pool)
{
    void *element = ucs_mpool_get(pool);

    if (ucs_unlikely(element == NULL)) {
        uct_ccbuf_link_fail(link, UCS_ERR_NO_MEMORY,
                            "there is no memory for %s", ucs_mpool_name(pool));
    }

    return element;
}

#endif

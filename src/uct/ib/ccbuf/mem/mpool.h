/* SPDX-License-Identifier: BSD-3-Clause */

/* Pools of private objects, from libucs */

#ifndef UCT_CCBUF_MPOOL_H_
#define UCT_CCBUF_MPOOL_H_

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

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Pages for keys. Core dumps leave them out, a forked child finds them zeroed,
 * and they are wiped when they are released. The two calls also serve as a
 * memory pool's; pool is not used.
 */

#ifndef UCT_CCBUF_SECRET_H_
#define UCT_CCBUF_SECRET_H_

#include <ucs/datastruct/mpool.h>

ucs_status_t
uct_ccbuf_secret_alloc(ucs_mpool_t *pool, size_t *size_p, void **address_p);

void uct_ccbuf_secret_free(ucs_mpool_t *pool, void *address);

#endif

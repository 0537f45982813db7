/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Our allocator, for a provider that calls a parent domain's. A slab gets a
 * mapping of its own, and the rings of all queues are packed into a few more,
 * so that each huge page holds many. A bounce device never gets it: what it
 * gives is private memory.
 */

#ifndef UCT_CCBUF_ALLOCATOR_H_
#define UCT_CCBUF_ALLOCATOR_H_

#include <ucs/memory/slab.h>

#include <infiniband/verbs.h>
#include <pthread.h>

typedef struct {
    const struct ibv_pd *slab_pd; /* What any other domain asks for is a ring */
    unsigned page_flags; /* UCS_PAGES_xx */
    ucs_slab_source_t rings;
    pthread_mutex_t lock; /* Of blocks; taken inside the slab lock */
    ucs_list_link_t blocks; /* The provider frees them by their address alone */
} uct_ccbuf_allocator_t;


/* It starts on ordinary pages, and needs no cleaning up */
void uct_ccbuf_allocator_init(uct_ccbuf_allocator_t *allocator);


void uct_ccbuf_allocator_use_huge_pages(uct_ccbuf_allocator_t *allocator);


/* Name it in the attributes of a new parent domain */
void uct_ccbuf_allocator_offer(uct_ccbuf_allocator_t *allocator,
                               struct ibv_parent_domain_init_attr *attr);

#endif

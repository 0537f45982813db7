/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A set of address ranges, which may overlap, and a search for those that meet
 * a given one. It is a treap in the caller's nodes: no call allocates, and each
 * takes logarithmic time if the priorities are random.
 */

#ifndef UCS_CCBUF_RANGE_TREE_H_
#define UCS_CCBUF_RANGE_TREE_H_

#include <stdint.h>


/* For what UCM's hook may call as libc frees a thread's stack. ThreadSanitizer
 * has forgotten the thread by then. */
#define UCS_F_IN_HOOK __attribute__((no_sanitize("thread")))


typedef struct ucs_range_node {
    uint64_t start, end;
    uint64_t priority; /* Random, and unique in its tree */
    uint64_t max_end; /* Of this node and all below it */
    struct ucs_range_node *left, *right;
} ucs_range_node_t;


/* Returns nonzero to end the search. It must not change the tree. */
typedef int (*ucs_range_func_t)(ucs_range_node_t *node, void *arg);


/* The caller has set start, end and priority */
void ucs_range_tree_insert(ucs_range_node_t **root_p, ucs_range_node_t *node);


void ucs_range_tree_remove(ucs_range_node_t **root_p,
                           const ucs_range_node_t *node);


/* Calls func for each node that overlaps the range. Returns whether func ended
 * the search. */
int ucs_range_tree_search(ucs_range_node_t *root, uint64_t start, uint64_t end,
                          ucs_range_func_t func, void *arg);

#endif

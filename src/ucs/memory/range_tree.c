/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "range_tree.h"

#include <stddef.h>


static int ucs_range_node_is_before(const ucs_range_node_t *node,
                                    const ucs_range_node_t *other)
{
    return (node->start != other->start) ? (node->start < other->start) :
                                           (node->priority < other->priority);
}

static ucs_range_node_t *ucs_range_node_update(ucs_range_node_t *node)
{
    node->max_end = node->end;
    if ((node->left != NULL) && (node->left->max_end > node->max_end)) {
        node->max_end = node->left->max_end;
    }

    if ((node->right != NULL) && (node->right->max_end > node->max_end)) {
        node->max_end = node->right->max_end;
    }

    return node;
}

/* Into the nodes that come before the pivot, and the others */
static void
ucs_range_tree_split(ucs_range_node_t *root, const ucs_range_node_t *pivot,
                     ucs_range_node_t **low_p, ucs_range_node_t **high_p)
{
    if (root == NULL) {
        *low_p  = NULL;
        *high_p = NULL;
    } else if (ucs_range_node_is_before(root, pivot)) {
        ucs_range_tree_split(root->right, pivot, &root->right, high_p);
        *low_p = ucs_range_node_update(root);
    } else {
        ucs_range_tree_split(root->left, pivot, low_p, &root->left);
        *high_p = ucs_range_node_update(root);
    }
}

/* All of low come before all of high */
static ucs_range_node_t *
ucs_range_tree_join(ucs_range_node_t *low, ucs_range_node_t *high)
{
    if ((low == NULL) || (high == NULL)) {
        return (low != NULL) ? low : high;
    }

    if (low->priority > high->priority) {
        low->right = ucs_range_tree_join(low->right, high);
        return ucs_range_node_update(low);
    }

    high->left = ucs_range_tree_join(low, high->left);
    return ucs_range_node_update(high);
}

void ucs_range_tree_insert(ucs_range_node_t **root_p, ucs_range_node_t *node)
{
    ucs_range_node_t *root = *root_p;

    if ((root == NULL) || (node->priority > root->priority)) {
        ucs_range_tree_split(root, node, &node->left, &node->right);
        *root_p = ucs_range_node_update(node);
        return;
    }

    ucs_range_tree_insert(ucs_range_node_is_before(node, root) ? &root->left :
                                                                 &root->right,
                          node);
    ucs_range_node_update(root);
}

void ucs_range_tree_remove(ucs_range_node_t **root_p,
                           const ucs_range_node_t *node)
{
    ucs_range_node_t *root = *root_p;

    if (root == node) {
        *root_p = ucs_range_tree_join(root->left, root->right);
        return;
    }

    ucs_range_tree_remove(ucs_range_node_is_before(node, root) ? &root->left :
                                                                 &root->right,
                          node);
    ucs_range_node_update(root);
}

UCS_F_IN_HOOK int ucs_range_tree_search(ucs_range_node_t *root, uint64_t start,
                                        uint64_t end, ucs_range_func_t func,
                                        void *arg)
{
    if ((root == NULL) || (root->max_end <= start)) {
        return 0;
    }

    if (ucs_range_tree_search(root->left, start, end, func, arg)) {
        return 1;
    }

    return (root->start < end) &&
           (((root->end > start) && func(root, arg)) ||
            ucs_range_tree_search(root->right, start, end, func, arg));
}

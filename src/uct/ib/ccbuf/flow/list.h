/* SPDX-License-Identifier: BSD-3-Clause */

/* Lists whose nodes know whether they are on one: a node that is not points to
 * itself */

#ifndef UCT_CCBUF_LIST_H_
#define UCT_CCBUF_LIST_H_

#include <ucs/datastruct/list.h>

static inline int uct_ccbuf_is_listed(const ucs_list_link_t *node)
{
    return node->next != node;
}

/* Append, unless it is on a list already */
static inline void
uct_ccbuf_enlist(ucs_list_link_t *head, ucs_list_link_t *node)
{
    if (!uct_ccbuf_is_listed(node)) {
        ucs_list_add_tail(head, node);
    }
}

static inline void uct_ccbuf_unlist(ucs_list_link_t *node)
{
    ucs_list_del(node);
    ucs_list_head_init(node);
}

/* Move a whole list to the end of another */
static inline void
uct_ccbuf_list_move(ucs_list_link_t *to, ucs_list_link_t *from)
{
    ucs_list_splice_tail(to, from);
    ucs_list_head_init(from);
}

/* Take the first element off a list; NULL if it is empty */
#define uct_ccbuf_list_pop(_head, _type, _member) \
    ({ \
        ucs_list_link_t *_node = (_head)->next; \
        void *_element         = NULL; \
\
        if (_node != (_head)) { \
            (_head)->next     = _node->next; \
            _node->next->prev = (_head); \
            ucs_list_head_init(_node); \
            _element = ucs_container_of(_node, _type, _member); \
        } \
        (__typeof__(_type) *)_element; \
    })

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Calls a link's operation by the kind of the iface. The hot entry points exist
 * once for each kind, with the kind as a constant, so these fold to one link's
 * inline code on one back end. All other code passes UCT_CCBUF_KIND_ANY, and
 * goes through the table.
 */

#ifndef UCT_CCBUF_DISPATCH_H_
#define UCT_CCBUF_DISPATCH_H_

#include "rc/rc_link.inl"
#include "srd/srd_link.inl"
#include "ud/ud_link.inl"

typedef enum {
    UCT_CCBUF_KIND_ANY,
    UCT_CCBUF_KIND_RC_MLX5, /* Open */
    UCT_CCBUF_KIND_RC_SEALED, /* On mlx5 */
    UCT_CCBUF_KIND_RC_VERBS,
    UCT_CCBUF_KIND_UD_MLX5,
    UCT_CCBUF_KIND_UD_VERBS,
    UCT_CCBUF_KIND_SRD,
    UCT_CCBUF_KIND_LAST
} uct_ccbuf_kind_t;


#define UCT_CCBUF_KIND_IS_RC(_kind) \
    (((_kind) >= UCT_CCBUF_KIND_RC_MLX5) && \
     ((_kind) <= UCT_CCBUF_KIND_RC_VERBS))

#define UCT_CCBUF_KIND_BACKEND(_kind) \
    (((_kind) == UCT_CCBUF_KIND_SRD) ? UCT_CCBUF_BACKEND_EFA : \
     (((_kind) == UCT_CCBUF_KIND_RC_VERBS) || \
      ((_kind) == UCT_CCBUF_KIND_UD_VERBS)) ? \
                                       UCT_CCBUF_BACKEND_VERBS : \
                                       UCT_CCBUF_BACKEND_MLX5)

/* The flags with which this kind sends a tiny frame. Most of the accounting
 * then folds into constants. */
#define uct_ccbuf_kind_tiny_flags(_kind) \
    (((_kind) == UCT_CCBUF_KIND_RC_MLX5)   ? UCT_CCBUF_LINK_IN_PLACE : \
     ((_kind) == UCT_CCBUF_KIND_RC_SEALED) ? (UCT_CCBUF_LINK_IN_PLACE | \
                                              UCT_CCBUF_LINK_SEALED) : \
                                             0)

/* Whether code for this kind can ever meet a link with RDMA */
#define uct_ccbuf_kind_may_post(_kind) \
    (((_kind) == UCT_CCBUF_KIND_ANY) || ((_kind) == UCT_CCBUF_KIND_SRD) || \
     UCT_CCBUF_KIND_IS_RC(_kind))

/* For can_post and post */
#define uct_ccbuf_link_call_rdma(_kind, _iface, _op, ...) \
    (UCT_CCBUF_KIND_IS_RC(_kind) ? \
             uct_ccbuf_rc_##_op(UCT_CCBUF_KIND_BACKEND(_kind), __VA_ARGS__) : \
             (_iface)->params.ops->_op((_iface)->params.backend, __VA_ARGS__))

/* For has_room, reserve, commit and poll */
#define uct_ccbuf_link_call(_kind, _iface, _op, ...) \
    (((_kind) == UCT_CCBUF_KIND_SRD) ? \
             uct_ccbuf_srd_##_op(UCT_CCBUF_BACKEND_EFA, __VA_ARGS__) : \
     uct_ccbuf_kind_may_post(_kind) ? \
             uct_ccbuf_link_call_rdma(_kind, _iface, _op, __VA_ARGS__) : \
             uct_ccbuf_ud_##_op(UCT_CCBUF_KIND_BACKEND(_kind), __VA_ARGS__))


/* Needs no lock. False means that a poll would have found nothing. */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_link_peek(uct_ccbuf_kind_t kind, const uct_ccbuf_link_iface_t *iface)
{
    return (kind == UCT_CCBUF_KIND_ANY) ||
           uct_ccbuf_cq_peek(&iface->cq, UCT_CCBUF_KIND_BACKEND(kind)) ||
           (!UCT_CCBUF_KIND_IS_RC(kind) &&
            __atomic_load_n(&iface->has_events, __ATOMIC_RELAXED));
}

/* Whether it takes the peer's CPU, and not its NIC, to confirm a packet */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_link_needs_acks(uct_ccbuf_kind_t kind, const uct_ccbuf_link_t *link)
{
    return (kind != UCT_CCBUF_KIND_RC_MLX5) &&
           ((kind != UCT_CCBUF_KIND_RC_VERBS) || (link->keys != NULL));
}

#endif

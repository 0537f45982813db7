/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An op is one UCT call that could not be finished on the spot. A fragment is a
 * part of it that the NIC or the peer is working on; the first lies inside the
 * op.
 *
 * An op is finished when it is all sent and has no fragments left; a flush must
 * also be its endpoint's oldest. One that has callbacks then waits on the
 * iface's done list.
 */

#ifndef UCT_CCBUF_OP_H_
#define UCT_CCBUF_OP_H_

#include "pending.h"

#include <uct/ib/ccbuf/mem/seg.h>

#define UCT_CCBUF_NO_LEASE (-1)


typedef enum UCS_S_PACKED {
    UCT_CCBUF_OP_AM,
    UCT_CCBUF_OP_PUT,
    UCT_CCBUF_OP_GET,
    UCT_CCBUF_OP_ATOMIC,
    UCT_CCBUF_OP_FLUSH,
    UCT_CCBUF_OP_CHECK /* That the peer is there */
} uct_ccbuf_op_type_t;


enum {
    UCT_CCBUF_OP_SENDING =
            1 << 0, /* More fragments are to come, or a mark must pass */
    UCT_CCBUF_OP_DONE       = 1 << 1, /* Only its callbacks are left */
    UCT_CCBUF_OP_DIRECT     = 1 << 2, /* The NIC reaches the remote memory */
    UCT_CCBUF_OP_BUFFER     = 1 << 3, /* It owns buffer */
    UCT_CCBUF_OP_UNPACK     = 1 << 4, /* It has an unpack callback */
    UCT_CCBUF_OP_PROMISED   = 1 << 5, /* Its caller was told UCS_OK */
    UCT_CCBUF_OP_FIRST_BUSY = 1 << 6, /* Its first fragment is in use */
    UCT_CCBUF_OP_RETIRED    = 1 << 7, /* Freed when that fragment ends */
    UCT_CCBUF_OP_URGENT = 1 << 8, /* A mark that waits for no frame or chunk */
    UCT_CCBUF_OP_IN_RUN = 1 << 9 /* Its next bytes must go in frames */
};


typedef enum UCS_S_PACKED {
    /* With the NIC */
    UCT_CCBUF_FRAG_WRITE,
    UCT_CCBUF_FRAG_READ,
    UCT_CCBUF_FRAG_ATOMIC, /* The old value goes to local */
    UCT_CCBUF_FRAG_SWAP_ROUND, /* One round of a compare-swap loop */

    /* With the peer */
    UCT_CCBUF_FRAG_ACK, /* The reply has no payload */
    UCT_CCBUF_FRAG_RESULT, /* The reply's payload goes to local */
    UCT_CCBUF_FRAG_GET, /* The same, in any number of replies */
    UCT_CCBUF_FRAG_GET_EARLY, /* As the one before or the next, since its lease
                                 is only asked for */
    UCT_CCBUF_FRAG_GET_CHUNK /* The reply says that the lease is filled */
} uct_ccbuf_frag_type_t;


typedef struct uct_ccbuf_op uct_ccbuf_op_t;


typedef struct uct_ccbuf_frag {
    uct_ccbuf_frag_type_t type;
    int8_t lease; /* The slot that it uses, or UCT_CCBUF_NO_LEASE */
    uint8_t is_first; /* It lies inside an op */
    uint8_t is_whole; /* It is all of a short request, and one reply ends it */
    uct_ccbuf_op_t
            *op; /* NULL once cancelled: it then touches no user memory */
    uct_ccbuf_seg_t local;
    uct_ccbuf_buffer_t *staging; /* Or NULL */
    ucs_list_link_t in_peer;
    struct uct_ccbuf_chunk *chunk; /* Its own, or NULL */
} uct_ccbuf_frag_t;


struct uct_ccbuf_op {
    uct_ccbuf_op_type_t type;
    uint8_t arg; /* Of its frames; for a flush or a check, the type of its mark
                  */
    uint16_t flags;
    ucs_status_t status;
    uint32_t frags; /* Those that it waits for */
    uct_ccbuf_ep_t *ep; /* NULL if it goes on after its endpoint */
    uct_completion_t *comp; /* Or NULL */
    ucs_list_link_t in_ep;
    ucs_list_link_t in_queue; /* The peer's queue or marks, then the iface's
                                 done list */
    uct_ccbuf_op_t *next_free;
    uct_ccbuf_frag_t first;

    uct_ccbuf_frame_place_t
            place; /* Of the next byte; if direct, as the NIC addresses it */
    uint32_t rkey;
    uint32_t mark; /* While it is on the peer's marks */
    size_t length;
    size_t remaining; /* Bytes that are not yet in any fragment */
    void *buffer; /* Private memory with its data */
    uct_unpack_callback_t unpack;
    void *unpack_arg;

    uct_ccbuf_frame_atomic_t atomic;
    void *result; /* Or NULL */
    uint64_t old; /* The guess of a compare-swap loop, or a result that nobody
                     wants */

    uct_ccbuf_seg_t *seg; /* The one that is being cut up */
    uct_ccbuf_seg_t segs[UCT_CCBUF_MAX_IOV + 1];
};


/* Such as "a put" */
const char *uct_ccbuf_op_name(uct_ccbuf_op_type_t type);


/* Add an op to the iface's free list. Returns 0, with a log line, if there is
 * no memory. */
int uct_ccbuf_op_refill(uct_ccbuf_iface_t *iface);


/* If it is finished, free it, or put it on the done list for its callbacks */
void uct_ccbuf_op_check(uct_ccbuf_iface_t *iface, uct_ccbuf_op_t *op);


/* No more fragments will come */
void uct_ccbuf_op_sent(uct_ccbuf_iface_t *iface, uct_ccbuf_op_t *op);


/* An op has left the endpoint: the flushes behind it, or a fence, may be over
 */
void uct_ccbuf_op_advance_ep(uct_ccbuf_ep_t *ep);


/*
 * Drop what is not posted, and disown what the peer has. An op ends only once
 * the NIC is done with the user's memory. One whose sender was told UCS_OK goes
 * on, without its endpoint; if it is direct RDMA, only with keeps_rdma. A chunk
 * that has been copied counts as posted.
 */
void uct_ccbuf_op_cancel_all(uct_ccbuf_ep_t *ep, ucs_status_t status,
                             int keeps_rdma);


/* The iface is known to have a free op */
static UCS_F_ALWAYS_INLINE uct_ccbuf_op_t *
uct_ccbuf_op_take(uct_ccbuf_iface_t *iface, uct_ccbuf_ep_t *ep,
                  uct_ccbuf_op_type_t type, unsigned flags,
                  uct_completion_t *comp)
{
    uct_ccbuf_op_t *op = iface->free_ops;

    assert(!uct_ccbuf_is_listed(&op->in_queue));
    iface->free_ops = op->next_free;
    uct_ccbuf_enlist(&iface->dirty, &ep->in_dirty);
    ucs_list_add_tail(&ep->ops, &op->in_ep);
    op->ep     = ep;
    op->comp   = comp;
    op->type   = type;
    op->flags  = flags;
    op->arg    = 0;
    op->status = UCS_OK;
    op->frags  = 0;
    return op;
}

/* It starts out sending. NULL, with a log line, if there is no memory. */
static inline uct_ccbuf_op_t *uct_ccbuf_op_create(uct_ccbuf_ep_t *ep,
                                                  uct_ccbuf_op_type_t type,
                                                  uct_completion_t *comp)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_ep_iface(ep);

    return ((iface->free_ops != NULL) || uct_ccbuf_op_refill(iface)) ?
                   uct_ccbuf_op_take(iface, ep, type, UCT_CCBUF_OP_SENDING,
                                     comp) :
                   NULL;
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_op_put(uct_ccbuf_iface_t *iface, uct_ccbuf_op_t *op)
{
    op->next_free   = iface->free_ops;
    iface->free_ops = op;
}

/* The next op that needs a buffer finds this one as the iface's scratch */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_op_put_buffer(uct_ccbuf_iface_t *iface, void *buffer)
{
    if (ucs_likely(iface->scratch == NULL)) {
        iface->scratch = buffer;
    } else {
        ucs_mpool_put(buffer);
    }
}

/* Whether it is finished, with no error, and holds no buffer and no fragment */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_op_has_succeeded(const uct_ccbuf_op_t *op)
{
    return !(op->flags & ~(UCT_CCBUF_OP_DIRECT | UCT_CCBUF_OP_PROMISED)) &&
           (op->status == UCS_OK) && (op->frags == 0);
}

/* The flush that waits for this op alone, and will then have succeeded; or NULL
 */
static UCS_F_ALWAYS_INLINE uct_ccbuf_op_t *
uct_ccbuf_op_next_flush(const uct_ccbuf_op_t *op)
{
    uct_ccbuf_op_t *next = ucs_container_of(op->in_ep.next, uct_ccbuf_op_t,
                                            in_ep);

    return ((op->in_ep.prev == &op->ep->ops) &&
            (op->in_ep.next != &op->ep->ops) &&
            (next->type == UCT_CCBUF_OP_FLUSH) &&
            uct_ccbuf_op_has_succeeded(next)) ?
                   next :
                   NULL;
}

/* has_succeeded: the caller knows that, which saves the checks */
static UCS_F_ALWAYS_INLINE void uct_ccbuf_op_free(uct_ccbuf_iface_t *iface,
                                                  uct_ccbuf_op_t *op,
                                                  int has_succeeded)
{
    assert((op->frags == 0) &&
           !(op->flags & (UCT_CCBUF_OP_SENDING | UCT_CCBUF_OP_RETIRED)));
    if (!has_succeeded && (op->flags & UCT_CCBUF_OP_BUFFER)) {
        ucs_mpool_put(op->buffer);
    }

    ucs_list_del(&op->in_ep);
    if (!has_succeeded && (op->flags & UCT_CCBUF_OP_FIRST_BUSY)) {
        op->flags |= UCT_CCBUF_OP_RETIRED;
    } else {
        uct_ccbuf_op_put(iface, op);
    }
}

/* Free a finished op, with no callback, and let its endpoint go on */
static UCS_F_ALWAYS_INLINE void uct_ccbuf_op_retire(uct_ccbuf_iface_t *iface,
                                                    uct_ccbuf_op_t *op,
                                                    int has_succeeded)
{
    uct_ccbuf_ep_t *ep = op->ep;

    uct_ccbuf_op_free(iface, op, has_succeeded);
    if ((ep != NULL) &&
        (!ucs_list_is_empty(&ep->ops) || (ep->gate & UCT_CCBUF_GATE_FENCE))) {
        uct_ccbuf_op_advance_ep(ep);
    }
}

/* What a link needs to move the op's data by RDMA */
static inline unsigned uct_ccbuf_op_rdma_cap(const uct_ccbuf_op_t *op)
{
    return (op->type == UCT_CCBUF_OP_GET) ? UCT_CCBUF_CAP_READ :
                                            UCT_CCBUF_CAP_WRITE;
}

/* Whether the op's next bytes come from a GPU, or go to one */
static inline int uct_ccbuf_op_uses_gpu(const uct_ccbuf_op_t *op)
{
    return (op->type != UCT_CCBUF_OP_AM) && ((op->arg & UCT_CCBUF_CHUNK_GPU) ||
                                             uct_ccbuf_seg_is_on_gpu(op->seg));
}

/* The op's next bytes, up to max */
static inline uct_ccbuf_seg_t
uct_ccbuf_op_next(const uct_ccbuf_op_t *op, size_t max)
{
    uct_ccbuf_seg_t local = *op->seg;

    local.length = ucs_min(local.length, max);
    return local;
}

/* They have gone into a fragment */
static inline void uct_ccbuf_op_advance(uct_ccbuf_op_t *op, size_t length)
{
    assert((length <= op->seg->length) && (length <= op->remaining));
    op->place.address += length;
    op->remaining -= length;
    uct_ccbuf_seg_advance(op->seg, length);
    op->seg += op->seg->length == 0;
}

/* A fragment on one of the peer's lists. Without memory it is NULL, and the
 * link fails. */
static UCS_F_ALWAYS_INLINE uct_ccbuf_frag_t *
uct_ccbuf_frag_create(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op,
                      uct_ccbuf_frag_type_t type, ucs_list_link_t *list)
{
    int is_first           = !(op->flags & UCT_CCBUF_OP_FIRST_BUSY);
    uct_ccbuf_frag_t *frag = is_first ?
                                     &op->first :
                                     (uct_ccbuf_frag_t *)uct_ccbuf_link_alloc(
                                             peer->link, &peer->iface->frags);

    if (ucs_likely(frag != NULL)) {
        op->flags |= UCT_CCBUF_OP_FIRST_BUSY;
        ++op->frags;
        frag->type     = type;
        frag->lease    = UCT_CCBUF_NO_LEASE;
        frag->is_first = is_first;
        frag->is_whole = 0;
        frag->op       = op;
        frag->staging  = NULL;
        frag->chunk    = NULL;
        ucs_list_add_tail(list, &frag->in_peer);
    }

    return frag;
}

/* The caller has given back its staging, chunk and lease. Returns its op, which
 * may now be finished; or NULL if that was cancelled. */
static UCS_F_ALWAYS_INLINE uct_ccbuf_op_t *
uct_ccbuf_frag_free(uct_ccbuf_peer_t *peer, uct_ccbuf_frag_t *frag,
                    int is_first)
{
    uct_ccbuf_op_t *holder = ucs_container_of(frag, uct_ccbuf_op_t, first);
    uct_ccbuf_op_t *op     = frag->op;

    assert(is_first == frag->is_first);
    ucs_list_del(&frag->in_peer);
    if (!is_first) {
        ucs_mpool_put(frag);
    } else if ((op == NULL) && (holder->flags & UCT_CCBUF_OP_RETIRED)) {
        uct_ccbuf_op_put(peer->iface, holder);
    } else {
        holder->flags &= ~UCT_CCBUF_OP_FIRST_BUSY;
    }

    if (op != NULL) {
        assert(op->frags > 0);
        --op->frags;
        ++peer->tx.finished;
    }

    return op;
}

#endif

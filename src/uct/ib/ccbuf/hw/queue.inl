/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The hot calls of the queue seam. Where the back end is a constant, each folds
 * to that back end's code alone.
 */

#ifndef UCT_CCBUF_QUEUE_INL_
#define UCT_CCBUF_QUEUE_INL_

#include "barrier.h"
#include "verbs/verbs_queue.h"

#if HAVE_MLX5DV
#include "mlx5/mlx5_queue.inl"
#endif

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_qp_has_room(const uct_ccbuf_qp_t *qp, int count)
{
    return (qp->tx.available >= count) && (qp->cq->tx_credits >= count);
}

/* Whether the device has completed every request */
static UCS_F_ALWAYS_INLINE int uct_ccbuf_qp_is_drained(const uct_ccbuf_qp_t *qp)
{
    return qp->tx.available == qp->tx.length;
}

/* Whether a completion is still to come. Unsignalled requests bring none. */
static UCS_F_ALWAYS_INLINE int uct_ccbuf_qp_awaits(const uct_ccbuf_qp_t *qp)
{
    return qp->tx.head != qp->tx.tail;
}

/*
 * Where the next request's inline data may be written in place, or NULL. That
 * is shared memory: never read it back. Pass it as the request's data.
 */
static UCS_F_ALWAYS_INLINE void *
uct_ccbuf_qp_inline_space(uct_ccbuf_qp_t *qp, uct_ccbuf_backend_t backend,
                          uct_ccbuf_wr_opcode_t opcode, size_t length)
{
#if HAVE_MLX5DV
    if (backend == UCT_CCBUF_BACKEND_MLX5) {
        return uct_ccbuf_mlx5_inline_space(qp, opcode, length);
    }
#endif
    return NULL;
}

/* The caller has checked for room. A failure comes back as a completion. */
static UCS_F_ALWAYS_INLINE void uct_ccbuf_qp_post(uct_ccbuf_qp_t *qp,
                                                  uct_ccbuf_backend_t backend,
                                                  const uct_ccbuf_wr_t *wr)
{
    uct_ccbuf_cq_t *cq = qp->cq;
    uct_ccbuf_signal_t *signal;
    int is_signalled;

    assert(uct_ccbuf_qp_has_room(qp, 1));

    /* An unsignalled request takes a credit too: an error completes it */
    --qp->tx.available;
    --cq->tx_credits;
    ++qp->tx.unsignalled;

    is_signalled = (wr->context != NULL) || (wr->buffer != NULL) ||
                   (wr->flags & UCT_CCBUF_WR_SIGNAL) ||
                   (qp->tx.unsignalled >= qp->tx.moderation) ||
                   (cq->tx_credits < cq->tx_low);
    if (is_signalled) {
        signal             = &qp->tx.signals[qp->tx.tail++ & qp->tx.mask];
        signal->counter    = qp->tx.counter;
        signal->count      = qp->tx.unsignalled;
        signal->buffer     = wr->buffer;
        signal->context    = wr->context;
        qp->tx.unsignalled = 0;
    }

    uct_ccbuf_note_post();

#if HAVE_MLX5DV
    if (backend == UCT_CCBUF_BACKEND_MLX5) {
        uct_ccbuf_mlx5_post(qp, wr, is_signalled);
        return;
    }
#endif
    uct_ccbuf_verbs_post(qp, wr, is_signalled);
}

/* Start the requests that wait in a batch */
static UCS_F_ALWAYS_INLINE void uct_ccbuf_qp_push(uct_ccbuf_qp_t *qp)
{
#if HAVE_MLX5DV
    if (qp->mlx5.unrung != 0) {
        uct_ccbuf_mlx5_ring(qp, NULL, 0, qp->mlx5.unrung);
    }
#endif
}

/* Needs no lock. False means that a poll would have found nothing. */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_cq_peek(const uct_ccbuf_cq_t *cq, uct_ccbuf_backend_t backend)
{
#if HAVE_MLX5DV
    if (backend == UCT_CCBUF_BACKEND_MLX5) {
        return uct_ccbuf_mlx5_peek(cq);
    }
#endif
    return 1;
}

static UCS_F_ALWAYS_INLINE uct_ccbuf_wc_type_t uct_ccbuf_cq_poll(
        uct_ccbuf_cq_t *cq, uct_ccbuf_backend_t backend, uct_ccbuf_wc_t *wc)
{
    uct_ccbuf_wc_type_t type;

#if HAVE_MLX5DV
    type = (backend == UCT_CCBUF_BACKEND_MLX5) ? uct_ccbuf_mlx5_poll(cq, wc) :
                                                 uct_ccbuf_verbs_poll(cq, wc);
#else
    type = uct_ccbuf_verbs_poll(cq, wc);
#endif
    if (type != UCT_CCBUF_WC_EMPTY) {
        uct_ccbuf_note_completion();
    }

    return type;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a queue back end provides beside its hot calls, and the bookkeeping and
 * checks that both share.
 */

#ifndef UCT_CCBUF_BACKEND_H_
#define UCT_CCBUF_BACKEND_H_

#include "queue.h"

/* Calls that create return NULL and leave the cause in errno */
typedef struct {
    struct ibv_cq *(*cq_create)(uct_ccbuf_cq_t *cq,
                                struct ibv_cq_init_attr_ex *attr);
    ucs_status_t (*cq_adopt)(uct_ccbuf_cq_t *cq);
    ucs_status_t (*cq_arm)(uct_ccbuf_cq_t *cq);
    /* Remove the completions of a queue pair that was destroyed */
    void (*cq_purge)(uct_ccbuf_cq_t *cq, uint32_t qpn);
    struct ibv_qp *(*qp_create)(uct_ccbuf_cq_t *cq,
                                struct ibv_qp_init_attr_ex *attr, int is_ooo);
    ucs_status_t (*qp_adopt)(uct_ccbuf_qp_t *qp);
    void (*qp_post_receives)(uct_ccbuf_qp_t *qp, unsigned count);
    ucs_status_t (*srq_adopt)(uct_ccbuf_cq_t *cq);
    void (*srq_post)(uct_ccbuf_cq_t *cq, unsigned count);
    ucs_status_t (*ah_adopt)(uct_ccbuf_ah_t *ah);
} uct_ccbuf_backend_ops_t;


extern const uct_ccbuf_backend_ops_t uct_ccbuf_verbs_ops;
extern const uct_ccbuf_backend_ops_t uct_ccbuf_mlx5_ops;


static inline const uct_ccbuf_backend_ops_t *
uct_ccbuf_cq_ops(const uct_ccbuf_cq_t *cq)
{
#if HAVE_MLX5DV
    if (cq->backend == UCT_CCBUF_BACKEND_MLX5) {
        return &uct_ccbuf_mlx5_ops;
    }
#endif
    return &uct_ccbuf_verbs_ops;
}

static UCS_F_ALWAYS_INLINE uct_ccbuf_qp_t **
uct_ccbuf_cq_bucket(uct_ccbuf_cq_t *cq, uint32_t qpn)
{
    return &cq->qps[qpn % UCT_CCBUF_QP_TABLE_SIZE];
}

static UCS_F_ALWAYS_INLINE uct_ccbuf_qp_t *
uct_ccbuf_cq_find_qp(uct_ccbuf_cq_t *cq, uint32_t qpn)
{
    uct_ccbuf_qp_t *qp = *uct_ccbuf_cq_bucket(cq, qpn);

    while ((qp != NULL) && ucs_unlikely(qp->qpn != qpn)) {
        qp = qp->next;
    }

    return qp;
}

/* Where a receive's buffer lies, from the start of the first */
static UCS_F_ALWAYS_INLINE size_t
uct_ccbuf_qp_rx_offset(const uct_ccbuf_qp_t *qp, uint16_t counter)
{
    return (size_t)(counter & qp->rx.mask) * qp->rx.stride;
}

/* A completion that names no attached queue pair */
static UCS_F_ALWAYS_INLINE uct_ccbuf_wc_type_t
uct_ccbuf_wc_ignore(uct_ccbuf_cq_t *cq)
{
    cq->rejected += cq->detached == 0;
    return UCT_CCBUF_WC_IGNORED;
}

/* A completion that this queue pair cannot have produced */
static UCS_F_ALWAYS_INLINE uct_ccbuf_wc_type_t
uct_ccbuf_wc_reject(uct_ccbuf_wc_t *wc)
{
    ++wc->qp->cq->rejected;
    wc->status = IBV_WC_BAD_RESP_ERR;
    return UCT_CCBUF_WC_FAILED;
}

/* Sends complete in order, so only the oldest signalled one can be meant */
static UCS_F_ALWAYS_INLINE uct_ccbuf_wc_type_t
uct_ccbuf_wc_sent(uct_ccbuf_wc_t *wc, uint16_t counter)
{
    uct_ccbuf_qp_t *qp         = wc->qp;
    uct_ccbuf_signal_t *signal = &qp->tx.signals[qp->tx.head & qp->tx.mask];

    if (ucs_unlikely((qp->tx.head == qp->tx.tail) ||
                     (signal->counter != counter))) {
        return uct_ccbuf_wc_reject(wc);
    }

    ++qp->tx.head;
    qp->tx.available += signal->count;
    qp->cq->tx_credits += signal->count;
    wc->buffer  = signal->buffer;
    wc->context = signal->context;
    return UCT_CCBUF_WC_SENT;
}

/* A provider that cleans the completion queue works on the shared one too */
static inline void uct_ccbuf_srq_post_missing(uct_ccbuf_cq_t *cq)
{
    if ((cq->srq.verbs != NULL) && !cq->is_paused) {
        uct_ccbuf_cq_ops(cq)->srq_post(cq, cq->srq.missing);
        cq->srq.missing = 0;
    }
}

/* A completion that used up a shared receive has left the queue */
static UCS_F_ALWAYS_INLINE void uct_ccbuf_srq_note_used(uct_ccbuf_cq_t *cq)
{
    if (ucs_unlikely(++cq->srq.missing >= cq->srq.batch)) {
        uct_ccbuf_srq_post_missing(cq);
    }
}

/*
 * Receives that are shared, or taken in any order, have no buffers, so it does
 * not matter which one the counter names. A queue pair with shared ones has
 * none posted, and so always fails the first test.
 */
static UCS_F_ALWAYS_INLINE uct_ccbuf_wc_type_t
uct_ccbuf_wc_received(uct_ccbuf_wc_t *wc, uint16_t counter)
{
    uct_ccbuf_qp_t *qp = wc->qp;

    if (ucs_unlikely((counter != qp->rx.completed) ||
                     (counter == qp->rx.posted))) {
        if (qp->rx.is_shared) {
            uct_ccbuf_srq_note_used(qp->cq);
            return UCT_CCBUF_WC_RECEIVED;
        }

        if (!qp->rx.is_ooo || (qp->rx.completed == qp->rx.posted)) {
            return uct_ccbuf_wc_reject(wc);
        }
    }

    ++qp->rx.completed;
    return UCT_CCBUF_WC_RECEIVED;
}

#endif

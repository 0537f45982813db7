/* SPDX-License-Identifier: BSD-3-Clause */

/* The hot calls of an SRD queue pair */

#ifndef UCT_CCBUF_EFA_QUEUE_INL_
#define UCT_CCBUF_EFA_QUEUE_INL_

#include "efa_queue.h"

#include <uct/ib/ccbuf/hw/backend.h>
#include <uct/ib/ccbuf/hw/barrier.h>

#include <endian.h>


static UCS_F_ALWAYS_INLINE int
uct_ccbuf_efa_has_room(const uct_ccbuf_efa_qp_t *qp, int count)
{
    return qp->super.tx.available >= count;
}

/* The request that the next post takes. The caller has checked for room. */
static UCS_F_ALWAYS_INLINE uct_ccbuf_efa_request_t *
uct_ccbuf_efa_next(const uct_ccbuf_efa_qp_t *qp)
{
    assert(uct_ccbuf_efa_has_room(qp, 1));
    return qp->free[qp->super.tx.available - 1];
}

static UCS_F_ALWAYS_INLINE void uct_ccbuf_efa_ring(uct_ccbuf_efa_qp_t *qp)
{
    int error = ibv_wr_complete(qp->verbs);

    qp->is_batching = 0;
    if (ucs_unlikely(error != 0)) {
        uct_ccbuf_efa_refused(qp, "ibv_wr_complete()", error);
    }
}

/*
 * Post a datagram, a read or a write. A datagram has an immediate unless that
 * is 0. Returns its request, for the caller to say whose it is.
 */
static UCS_F_ALWAYS_INLINE uct_ccbuf_efa_request_t *
uct_ccbuf_efa_post(uct_ccbuf_efa_qp_t *qp, const uct_ccbuf_wr_t *wr)
{
    uct_ccbuf_efa_request_t *request = uct_ccbuf_efa_next(qp);
    struct ibv_qp_ex *verbs          = qp->verbs;

    --qp->super.tx.available;
    request->is_posted = 1;
    request->buffer    = wr->buffer;
    verbs->wr_id       = request->index;
    uct_ccbuf_note_post();

    if (!qp->is_batching) {
        ibv_wr_start(verbs);
    }

    if (wr->opcode == UCT_CCBUF_WR_READ) {
        ibv_wr_rdma_read(verbs, wr->rkey, wr->remote_address);
    } else if (wr->opcode == UCT_CCBUF_WR_WRITE) {
        ibv_wr_rdma_write(verbs, wr->rkey, wr->remote_address);
    } else if (wr->imm != 0) {
        ibv_wr_send_imm(verbs, htobe32(wr->imm));
    } else {
        ibv_wr_send(verbs);
    }

    if (wr->flags & UCT_CCBUF_WR_INLINE) {
        ibv_wr_set_inline_data(verbs, (void *)wr->data, wr->length);
    } else {
        ibv_wr_set_sge(verbs, wr->lkey, (uintptr_t)wr->data, wr->length);
    }

    ibv_wr_set_ud_addr(verbs, wr->ah->ah, wr->dest_qpn, wr->ah->qkey);
    if (wr->flags & UCT_CCBUF_WR_BATCH) {
        qp->is_batching = 1;
    } else {
        uct_ccbuf_efa_ring(qp);
    }

    return request;
}

/* Start the requests that wait in a batch */
static inline void uct_ccbuf_efa_push(uct_ccbuf_efa_qp_t *qp)
{
    if (qp->is_batching) {
        uct_ccbuf_efa_ring(qp);
    }
}

/* A completion that this queue pair cannot have produced, or its last */
static inline uct_ccbuf_wc_type_t uct_ccbuf_efa_fail(uct_ccbuf_efa_qp_t *qp,
                                                     const struct ibv_wc *entry,
                                                     uct_ccbuf_efa_wc_t *wc)
{
    qp->super.cq->rejected += entry->status == IBV_WC_SUCCESS;
    wc->status = (entry->status == IBV_WC_SUCCESS) ? IBV_WC_BAD_RESP_ERR :
                                                     entry->status;
    return UCT_CCBUF_WC_FAILED;
}

/* A message that did not fit, or a write with immediate, is IGNORED: any
 * process on the fabric can send one */
static UCS_F_ALWAYS_INLINE uct_ccbuf_wc_type_t
uct_ccbuf_efa_received(uct_ccbuf_efa_qp_t *qp, const struct ibv_wc *entry,
                       uct_ccbuf_efa_wc_t *wc)
{
    unsigned slot = qp->num_spent;

    if (ucs_unlikely((entry->wr_id > qp->super.rx.mask) ||
                     (entry->status == IBV_WC_WR_FLUSH_ERR))) {
        return uct_ccbuf_efa_fail(qp, entry, wc);
    }

    wc->offset = entry->wr_id * qp->super.rx.stride;
    wc->length = entry->byte_len;
    wc->imm = (entry->wc_flags & IBV_WC_WITH_IMM) ? be32toh(entry->imm_data) :
                                                    0;

    qp->num_spent                = slot + 1;
    qp->spent[slot].wr_id        = entry->wr_id;
    qp->spent_buffers[slot].addr = qp->super.rx.buffers + wc->offset;
    return ucs_likely((entry->status == IBV_WC_SUCCESS) &&
                      (entry->opcode == IBV_WC_RECV)) ?
                   UCT_CCBUF_WC_RECEIVED :
                   UCT_CCBUF_WC_IGNORED;
}

/* A request that has failed is SENT too, with its status. An empty poll is dear
 * in libefa, so a run of calls shares is_drained, which starts as 0. */
static UCS_F_ALWAYS_INLINE uct_ccbuf_wc_type_t
uct_ccbuf_efa_poll(uct_ccbuf_efa_qp_t *qp, uct_ccbuf_cq_t *cq, int *is_drained,
                   uct_ccbuf_efa_wc_t *wc)
{
    const struct ibv_wc *entry;
    int count;

    if (ucs_unlikely(qp->num_spent == UCT_CCBUF_EFA_BATCH) && !qp->is_halted) {
        uct_ccbuf_efa_repost(qp);
    }

    if (cq->polled.next == cq->polled.count) {
        count = (*is_drained || qp->is_halted) ?
                        0 :
                        ibv_poll_cq(cq->verbs, UCT_CCBUF_EFA_BATCH,
                                    cq->polled.entries);
        if (count <= 0) {
            cq->rejected += count < 0;
            return UCT_CCBUF_WC_EMPTY;
        }

        uct_ccbuf_note_completion();
        cq->polled.next  = 0;
        cq->polled.count = count;
        *is_drained      = count < UCT_CCBUF_EFA_BATCH;
    }

    entry = &cq->polled.entries[cq->polled.next++];
    if (entry->opcode & IBV_WC_RECV) {
        return uct_ccbuf_efa_received(qp, entry, wc);
    }

    if (ucs_unlikely((entry->wr_id >= qp->super.tx.length) ||
                     !qp->requests[entry->wr_id].is_posted)) {
        return uct_ccbuf_efa_fail(qp, entry, wc);
    }

    wc->status                         = entry->status;
    wc->request                        = &qp->requests[entry->wr_id];
    wc->request->is_posted             = 0;
    qp->free[qp->super.tx.available++] = wc->request;
    return UCT_CCBUF_WC_SENT;
}

#endif

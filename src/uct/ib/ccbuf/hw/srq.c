/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The shared receive queue of a completion queue. A receive is posted again
 * only when its completion has left the completion queue, so no more than the
 * shared queue's length can ever be in there.
 */

#include "config.h"

#include "backend.h"
#include "events.h"

#include <ucs/sys/math.h>

#define UCT_CCBUF_SRQ_BATCH 16u

/* libmlx5 makes twice the entries that it is asked for, of 32 bytes each */
#define UCT_CCBUF_SRQ_ENTRY_SIZE 64

/* How long a queue pair may take to let go of its receives. A driver that did
 * not report that last time may never do so. */
#define UCT_CCBUF_SRQ_PATIENCE_MSEC       200
#define UCT_CCBUF_SRQ_SHORT_PATIENCE_MSEC 2


size_t uct_ccbuf_srq_ring_bytes(unsigned length)
{
    return ucs_slab_round_up((length + 1ul) * UCT_CCBUF_SRQ_ENTRY_SIZE);
}

ucs_status_t uct_ccbuf_srq_init(uct_ccbuf_cq_t *cq, unsigned length)
{
    struct ibv_srq_init_attr attr = {.attr = {.max_wr = length, .max_sge = 1}};
    uct_ccbuf_device_t *device    = cq->port->device;
    ucs_status_t status;

    status = uct_ccbuf_device_charge(device, uct_ccbuf_srq_ring_bytes(length),
                                     UCS_LOG_LEVEL_ERROR,
                                     "a shared receive queue");
    if (status != UCS_OK) {
        return status;
    }

    cq->srq.verbs = ibv_create_srq(cq->pd, &attr);
    if (cq->srq.verbs == NULL) {
        status = uct_ccbuf_device_status(errno);
        uct_ccbuf_device_report(device, UCS_LOG_LEVEL_ERROR,
                                "creating a shared receive queue", errno,
                                UCT_CCBUF_SRQ_SCARCE);
        ucs_slab_uncharge(uct_ccbuf_srq_ring_bytes(length));
        return status;
    }

    cq->srq.length  = length;
    cq->srq.missing = length;
    cq->srq.batch   = ucs_min(UCT_CCBUF_SRQ_BATCH, 1 + (length / 8));
    status          = uct_ccbuf_cq_ops(cq)->srq_adopt(cq);
    if (status != UCS_OK) {
        uct_ccbuf_srq_cleanup(cq);
        return status;
    }

    uct_ccbuf_srq_refill(cq);
    return UCS_OK;
}

void uct_ccbuf_srq_cleanup(uct_ccbuf_cq_t *cq)
{
    if (cq->srq.verbs != NULL) {
        uct_ccbuf_device_check_release(cq->port->device, "ibv_destroy_srq()",
                                       ibv_destroy_srq(cq->srq.verbs));
        ucs_slab_uncharge(uct_ccbuf_srq_ring_bytes(cq->srq.length));
        cq->srq.verbs = NULL;
    }
}

void uct_ccbuf_srq_refill(uct_ccbuf_cq_t *cq)
{
    if (cq->srq.missing > 0) {
        uct_ccbuf_srq_post_missing(cq);
    }
}

void uct_ccbuf_srq_release_qp(uct_ccbuf_qp_t *qp)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
    uct_ccbuf_cq_t *cq      = qp->cq;

    /* One that was never connected has taken none */
    if ((qp->verbs->state < IBV_QPS_RTR) ||
        (ibv_modify_qp(qp->verbs, &attr, IBV_QP_STATE) != 0)) {
        return;
    }

    cq->srq.was_silent = !uct_ccbuf_events_await_last_receive(
            cq->port->device, qp->verbs,
            cq->srq.was_silent ? UCT_CCBUF_SRQ_SHORT_PATIENCE_MSEC :
                                 UCT_CCBUF_SRQ_PATIENCE_MSEC);
}

void uct_ccbuf_srq_collect(uct_ccbuf_qp_t *qp)
{
    uct_ccbuf_cq_ops(qp->cq)->cq_purge(qp->cq, qp->qpn);
    uct_ccbuf_srq_refill(qp->cq);
}

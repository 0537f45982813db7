/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "efa_queue.h"

#include <stdlib.h>


ucs_status_t uct_ccbuf_efa_qp_adopt(uct_ccbuf_efa_qp_t *qp)
{
    unsigned count = qp->super.tx.length;
    unsigned i;

    qp->verbs    = ibv_qp_to_qp_ex(qp->super.verbs);
    qp->requests = calloc(count, sizeof(*qp->requests));
    qp->free     = calloc(count, sizeof(uct_ccbuf_efa_request_t *));
    if ((qp->requests == NULL) || (qp->free == NULL)) {
        return uct_ccbuf_device_error(qp->super.cq->port->device,
                                      "allocating a send queue");
    }

    qp->verbs->wr_flags = IBV_SEND_SIGNALED;
    for (i = 0; i < count; ++i) {
        qp->requests[i].index = i;
        qp->free[i]           = &qp->requests[i];
    }

    for (i = 0; i < UCT_CCBUF_EFA_BATCH; ++i) {
        qp->spent_buffers[i].length = qp->super.rx.stride;
        qp->spent_buffers[i].lkey   = qp->super.rx.lkey;
        qp->spent[i].sg_list        = &qp->spent_buffers[i];
        qp->spent[i].num_sge        = 1;
        qp->spent[i].next           = ((i + 1) < UCT_CCBUF_EFA_BATCH) ?
                                              &qp->spent[i + 1] :
                                              NULL;
    }

    return UCS_OK;
}

void uct_ccbuf_efa_qp_halt(uct_ccbuf_efa_qp_t *qp)
{
    uct_ccbuf_cq_t *cq = qp->super.cq;

    assert(!qp->is_halted && !qp->is_batching);
    uct_ccbuf_qp_detach(&qp->super);
    qp->is_halted     = 1;
    qp->super.tx.head = qp->super.tx.tail;
    cq->polled.next   = cq->polled.count;
}

void uct_ccbuf_efa_qp_cleanup(uct_ccbuf_efa_qp_t *qp)
{
    free((void *)qp->free);
    free(qp->requests);
}

void uct_ccbuf_efa_refused(uct_ccbuf_efa_qp_t *qp, const char *call, int error)
{
    uct_ccbuf_cq_t *cq = qp->super.cq;

    uct_ccbuf_device_log_error(cq->port->device, UCS_LOG_LEVEL_ERROR, call,
                               error);
    cq->polled.next       = 0;
    cq->polled.count      = 1;
    cq->polled.entries[0] = (struct ibv_wc){.wr_id  = UINT64_MAX,
                                            .status = IBV_WC_LOC_QP_OP_ERR};
}

void uct_ccbuf_efa_repost(uct_ccbuf_efa_qp_t *qp)
{
    struct ibv_recv_wr *bad_wr;
    int error = ibv_post_recv(qp->super.verbs, qp->spent, &bad_wr);

    qp->num_spent = 0;
    if (error != 0) {
        uct_ccbuf_efa_refused(qp, "ibv_post_recv()", error);
    }
}

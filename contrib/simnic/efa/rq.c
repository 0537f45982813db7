/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The EFA's receive queue. In late mode a receive is sometimes passed over, so
 * that receives do not complete in the order in which they were posted.
 */

#include "efa/efa.h"
#include "fault/hostile.h"

#define SIMNIC_EFA_PASS_ODDS 4


static bool simnic_efa_ring_is_empty(simnic_qp_t *qp)
{
    if (qp->efa.posted != qp->rq.consumed) {
        return false;
    }

    if (simnic_efa_record_read(&qp->rq.ring, &qp->efa.posted) &&
        ((uint16_t)(qp->efa.posted - qp->rq.consumed) > qp->rq.ring.count)) {
        simnic_violation(&qp->object,
                         "QP %u: receive ring overrun: the doorbell goes from "
                         "%u to %u",
                         qp->qpn, qp->rq.consumed, qp->efa.posted);
        qp->rq.consumed = qp->efa.posted;
    }

    return qp->efa.posted == qp->rq.consumed;
}

bool simnic_efa_rq_is_empty(simnic_qp_t *qp)
{
    return (qp->efa.passed.count == 0) && simnic_efa_ring_is_empty(qp);
}

static simnic_efa_receive_t simnic_efa_ring_take(simnic_qp_t *qp)
{
    const simnic_ring_t *ring    = &qp->rq.ring;
    simnic_efa_receive_t receive = {0};
    simnic_efa_recv_wqe_t *entry;
    uint64_t index;

    do {
        entry = &receive.entries[receive.count++];
        index = qp->rq.consumed++ % ring->count;
        simnic_dma_read(entry,
                        simnic_mem_at(ring->entries, index * ring->stride),
                        sizeof(*entry));
    } while (!(entry->key_and_flags & SIMNIC_EFA_RECV_LAST) &&
             (receive.count < SIMNIC_EFA_MAX_RECV_SGE) &&
             (qp->rq.consumed != qp->efa.posted));

    return receive;
}

static bool simnic_efa_passes_over(void)
{
    return simnic.late &&
           (simnic_random(&simnic.late_random) % SIMNIC_EFA_PASS_ODDS == 0);
}

static simnic_efa_receive_t simnic_efa_rq_take(simnic_qp_t *qp)
{
    simnic_efa_receive_t receive = qp->efa.passed;

    if (receive.count == 0) {
        receive = simnic_efa_ring_take(qp);
    }

    if (simnic_efa_passes_over() && !simnic_efa_ring_is_empty(qp)) {
        qp->efa.passed = receive;
        return simnic_efa_ring_take(qp);
    }

    qp->efa.passed.count = 0;
    return receive;
}

/* Returns the receive's status, and sets the length for its completion. */
static simnic_efa_status_t
simnic_efa_rq_place(const simnic_qp_t *qp, const simnic_qp_t *sender,
                    const simnic_efa_receive_t *receive,
                    const simnic_sg_t *payload, uint16_t *length_p)
{
    const simnic_efa_recv_wqe_t *entry;
    simnic_sg_t sg;

    simnic_sg_clear(&sg);
    for (entry = receive->entries; entry < receive->entries + receive->count;
         ++entry) {
        if (!simnic_mr_resolve(qp->pd,
                               entry->key_and_flags & SIMNIC_EFA_LKEY_MASK,
                               entry->address,
                               SIMNIC_MIN(entry->length,
                                          payload->length - sg.length),
                               IBV_ACCESS_LOCAL_WRITE, &sg)) {
            return SIMNIC_EFA_BAD_LKEY;
        }
    }

    if (sg.length < payload->length) {
        return SIMNIC_EFA_BAD_LENGTH;
    }

    if (simnic_sg_copy(&sg, payload, 0, sg.length) != 0) {
        return SIMNIC_EFA_BAD_LKEY;
    }

    *length_p = simnic_tamper_message(sender->object.slot, qp->object.slot,
                                      &sg);
    return SIMNIC_EFA_OK;
}

simnic_efa_status_t
simnic_efa_rq_deliver(simnic_qp_t *qp, const simnic_qp_t *sender,
                      const simnic_sg_t *payload, simnic_efa_cqe_t cqe)
{
    const simnic_efa_receive_t receive = simnic_efa_rq_take(qp);
    uint16_t posted;

    cqe.id = receive.entries[0].id;
    if (payload != NULL) {
        cqe.status = simnic_efa_rq_place(qp, sender, &receive, payload,
                                         &cqe.length);
    }

    simnic_efa_cq_write(SIMNIC_AT(cq, qp->recv_cq), cqe);
    if (cqe.status == SIMNIC_EFA_OK) {
        return SIMNIC_EFA_OK;
    }

    /* A process loses its memory a moment before it counts as dead */
    if (!simnic_efa_record_read(&qp->rq.ring, &posted)) {
        return SIMNIC_EFA_BAD_QPN;
    }

    return (cqe.status == SIMNIC_EFA_BAD_LENGTH) ? SIMNIC_EFA_SHORT_RECEIVE :
                                                   SIMNIC_EFA_BAD_RECEIVE;
}

void simnic_efa_rq_flush(simnic_qp_t *qp)
{
    while (!simnic_efa_rq_is_empty(qp)) {
        simnic_efa_cq_write(
                SIMNIC_AT(cq, qp->recv_cq),
                (simnic_efa_cqe_t){.id = simnic_efa_rq_take(qp).entries[0].id,
                                   .status = SIMNIC_EFA_FLUSHED,
                                   .flags  = SIMNIC_EFA_CQE_RECV,
                                   .qpn    = qp->qpn});
    }
}

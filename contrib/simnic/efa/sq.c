/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The EFA's send queue. Each request has its own time of arrival and its own
 * time of completion, so none waits for another, and an error is that request's
 * alone. Normally both times are now. Late mode and the faults of the wire put
 * them off, by seed, and so reorder.
 */

#include "efa/efa.h"
#include "fault/hostile.h"

#include <string.h>

#define SIMNIC_EFA_MIN_BACKOFF   (20 * SIMNIC_USEC)
#define SIMNIC_EFA_MAX_DOUBLINGS 7

/* Against a pause in late mode */
#define SIMNIC_EFA_ARRIVAL_ODDS    2
#define SIMNIC_EFA_COMPLETION_ODDS 4


static void
simnic_efa_count(simnic_qp_t *qp, const simnic_efa_request_t *request)
{
    const simnic_object_t *object = &qp->object;
    const simnic_efa_op_t op      = simnic_efa_op(&request->wqe);

    SIMNIC_COUNT(object, work_requests, 1);
    SIMNIC_COUNT(object, bytes, request->length);
    if (!simnic_efa_is_srd(qp)) {
        SIMNIC_COUNT(object, datagrams, 1);
        return;
    }

    if (op == SIMNIC_EFA_READ) {
        SIMNIC_COUNT(object, srd_reads, 1);
        SIMNIC_COUNT(object, rdma_reads, 1);
        SIMNIC_COUNT(object, read_bytes, request->length);
    } else if (op == SIMNIC_EFA_WRITE) {
        SIMNIC_COUNT(object, srd_writes, 1);
        SIMNIC_COUNT(object, rdma_writes, 1);
        SIMNIC_COUNT(object, write_bytes, request->length);
    } else {
        SIMNIC_COUNT(object, srd_sends, 1);
    }

    SIMNIC_COUNT(object, srd_late_arrivals,
                 request->number < qp->efa.last_delivered);
    qp->efa.last_delivered = SIMNIC_MAX(qp->efa.last_delivered,
                                        request->number);
}

/* Returns whether the failed attempt is to be repeated, and sets its time. */
static bool simnic_efa_retry(const simnic_qp_t *qp,
                             simnic_efa_request_t *request, uint64_t now)
{
    request->attempts = SIMNIC_MIN(request->attempts + 1,
                                   SIMNIC_EFA_MAX_DOUBLINGS);
    request->due      = now + (SIMNIC_EFA_MIN_BACKOFF << request->attempts);
    if (request->status == SIMNIC_EFA_RNR) {
        SIMNIC_COUNT(&qp->object, srd_rnr_naks, 1);
        request->silent_since = 0;
        return (qp->attr.rnr_retry == SIMNIC_EFA_RNR_FOREVER) ||
               (request->rnr_naks++ < qp->attr.rnr_retry);
    }

    if (request->silent_since == 0) {
        request->silent_since = now;
    }

    return ((request->status == SIMNIC_EFA_UNRESPONSIVE) ||
            (request->status == SIMNIC_EFA_UNREACHABLE)) &&
           (now - request->silent_since < simnic.efa.timeout);
}

static void
simnic_efa_attempt(simnic_qp_t *qp, simnic_efa_request_t *request, uint64_t now)
{
    if (!simnic_hostile_skips()) {
        request->status = simnic_efa_deliver(qp, request);
        if (request->status != SIMNIC_EFA_OK) {
            if (simnic_efa_retry(qp, request, now)) {
                return;
            }
        } else if (request->unplaced != 0) {
            request->due = simnic_late_due(1);
            return;
        } else {
            simnic_efa_count(qp, request);
        }
    } else {
        request->status = SIMNIC_EFA_OK;
    }

    request->finished = true;
    request->due      = simnic_late_due(SIMNIC_EFA_COMPLETION_ODDS);
}

/* Does what is due. Returns whether the request is completed. */
static bool
simnic_efa_step(simnic_qp_t *qp, simnic_efa_request_t *request, uint64_t now)
{
    if (qp->attr.qp_state == IBV_QPS_ERR) {
        request->status   = request->finished ? request->status :
                                                SIMNIC_EFA_FLUSHED;
        request->finished = true;
        request->due      = 0;
    }

    if (!request->finished && (request->due <= now)) {
        simnic_efa_attempt(qp, request, now);
    }

    if (!request->finished || (request->due > now)) {
        return false;
    }

    SIMNIC_COUNT(&qp->object, srd_late_completions,
                 simnic_efa_is_srd(qp) &&
                         (request->number < qp->efa.last_completed));
    qp->efa.last_completed = SIMNIC_MAX(qp->efa.last_completed,
                                        request->number);
    simnic_efa_cq_write(
            SIMNIC_AT(cq, qp->send_cq),
            (simnic_efa_cqe_t){.id     = request->wqe.id,
                               .status = request->status,
                               .flags  = SIMNIC_EFA_CQE_SEND |
                                        (simnic_efa_op(&request->wqe)
                                         << SIMNIC_EFA_CQE_OP_SHIFT),
                               .qpn = qp->qpn});
    return true;
}

/* Steps the requests from that one on, and schedules those that are left. */
static void simnic_efa_sq_run(simnic_qp_t *qp, uint32_t first)
{
    simnic_efa_request_t *requests = qp->efa.requests;
    const uint64_t now             = simnic_now();
    uint64_t due                   = (first != 0) ? qp->due : SIMNIC_NEVER;
    uint32_t i, kept = first;

    for (i = first; i < qp->efa.num_requests; ++i) {
        if (simnic_efa_step(qp, &requests[i], now)) {
            continue;
        }

        due = SIMNIC_MIN(due, requests[i].due);
        if (kept++ != i) {
            requests[kept - 1] = requests[i];
        }
    }

    qp->efa.num_requests = kept;
    if (kept != 0) {
        simnic_worker_schedule(qp, due);
    }
}

void simnic_efa_sq_progress(simnic_qp_t *qp)
{
    if (simnic_is_detached(&qp->object)) {
        return;
    }

    simnic_efa_sq_run(qp, 0);
    if (qp->attr.qp_state == IBV_QPS_ERR) {
        simnic_efa_rq_flush(qp);
    }
}

/* Returns NULL, or what is wrong with the entry. */
static const char *
simnic_efa_wqe_check(const simnic_qp_t *qp, const simnic_efa_wqe_t *wqe)
{
    const bool is_rdma = simnic_efa_op(wqe) != SIMNIC_EFA_SEND;
    const bool is_long = qp->send_ring.stride != SIMNIC_EFA_SHORT_WQE;

    if ((wqe->how ^ (qp->efa.fetched / qp->send_ring.count)) &
        SIMNIC_EFA_WQE_PHASE) {
        return "has the wrong phase";
    }

    if (!(wqe->what & SIMNIC_EFA_WQE_META) ||
        ((wqe->how & ~SIMNIC_EFA_WQE_PHASE) != SIMNIC_EFA_WQE_WHOLE)) {
        return "lacks a flag that every request needs";
    }

    if (!(wqe->what & SIMNIC_EFA_WQE_INLINE)) {
        return (wqe->count > (is_rdma ? 1 : qp->attr.cap.max_send_sge)) ?
                       "has too many ranges" :
                       NULL;
    }

    return ((wqe->count > SIMNIC_EFA_MAX_INLINE) ||
            (is_rdma &&
             (!is_long || (simnic_efa_op(wqe) == SIMNIC_EFA_READ)))) ?
                   "cannot hold its inline data" :
                   NULL;
}

/* SRD sends a lost packet again, which then arrives after its successors. */
static uint64_t simnic_efa_arrival(const simnic_qp_t *qp)
{
    uint64_t *random = &simnic.datagrams.random;

    return (simnic_chance(random, simnic.datagrams.reorder) ||
            (simnic_efa_is_srd(qp) &&
             simnic_chance(random, simnic.datagrams.loss))) ?
                   simnic_pause_end(random) :
                   simnic_late_due(SIMNIC_EFA_ARRIVAL_ODDS);
}

static void simnic_efa_fetch(simnic_qp_t *qp, simnic_efa_request_t *request)
{
    const simnic_ring_t *ring = &qp->send_ring;
    const uint64_t index      = qp->efa.fetched % ring->count;
    const char *fault;

    *request = (simnic_efa_request_t){.number = ++qp->efa.num_posted,
                                      .due    = simnic_efa_arrival(qp)};
    simnic_dma_read(&request->wqe,
                    simnic_mem_at(ring->entries, index * ring->stride),
                    ring->stride);
    fault = simnic_efa_wqe_check(qp, &request->wqe);
    if (fault != NULL) {
        simnic_violation(&qp->object, "QP %u: work request %u %s", qp->qpn,
                         qp->efa.fetched, fault);
        request->status = SIMNIC_EFA_UNSUPPORTED;
    } else if (simnic_efa_ah_device(qp->pd, request->wqe.ah) == NULL) {
        request->status = SIMNIC_EFA_BAD_AH;
    }

    request->finished = request->status != SIMNIC_EFA_OK;
    ++qp->efa.fetched;
}

void simnic_efa_sq_doorbell(simnic_qp_t *qp, uint16_t producer)
{
    const uint32_t first = qp->efa.num_requests;

    SIMNIC_COUNT(&qp->object, doorbells, 1);
    if (qp->attr.qp_state < IBV_QPS_RTS) {
        simnic_violation(&qp->object, "QP %u: doorbell before RTS", qp->qpn);
        return;
    }

    if ((uint16_t)(producer - qp->efa.fetched) > qp->send_ring.count - first) {
        simnic_violation(&qp->object,
                         "QP %u: send ring overrun: %u requests are in flight, "
                         "and the doorbell goes from %u to %u",
                         qp->qpn, first, qp->efa.fetched, producer);
        return;
    }

    while (qp->efa.fetched != producer) {
        simnic_efa_fetch(qp, &qp->efa.requests[qp->efa.num_requests++]);
    }

    simnic_efa_sq_run(qp, first);
}

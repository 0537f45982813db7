/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The send queue. A work request is first issued and then retired, both in the
 * order of the ring. A read or an atomic touches memory only when it retires,
 * so whatever is issued in between overtakes it, unless it carries the fence.
 * Normally the two steps follow each other at once; late mode puts random
 * pauses before each.
 *
 * Late mode also routes adaptively: now and then a plain write is a straggler,
 * which is placed only when it retires. Later plain writes pass it, with the
 * fence or without. All else waits for it, so the completion of a later write
 * with immediate still covers it. With out-of-order placement, the data of any
 * write may also land before its turn; see ooo.c.
 */

#include "fault/hostile.h"
#include "mlx5/queue.h"

#include <string.h>

#define SIMNIC_LATE_ODDS 4 /* against a pause between two steps */

#define SIMNIC_MIN_BACKOFF      (20 * SIMNIC_USEC)
#define SIMNIC_RETRY_DOUBLINGS  7
#define SIMNIC_FLUSH_DOUBLINGS  12
#define SIMNIC_RNR_FOREVER      7
#define SIMNIC_ACK_TIMEOUT_UNIT 4096ull /* nanoseconds */


static uint64_t simnic_sq_backoff(simnic_sq_t *sq, unsigned max_doublings)
{
    sq->attempts = SIMNIC_MIN(sq->attempts + 1, max_doublings);
    return SIMNIC_MIN_BACKOFF << sq->attempts;
}

uint16_t simnic_sq_producer(const simnic_qp_t *qp)
{
    uint32_t producer;

    simnic_record_read(&qp->send_ring, MLX5_SND_DBR, &producer);
    return producer;
}

static void
simnic_sq_complete(simnic_qp_t *qp, const simnic_wqe_t *wqe, simnic_cqe_t *cqe)
{
    qp->sq.retired += wqe->blocks;
    if ((cqe->syndrome == 0) &&
        !(wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE)) {
        return;
    }

    cqe->opcode     = (cqe->syndrome != 0) ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ;
    cqe->wqe_opcode = wqe->opcode;
    cqe->wqe_index  = wqe->index;
    qp->sq.reported = qp->sq.retired;
    simnic_qp_complete(qp, qp->send_cq, cqe);
}

static void simnic_sq_flush(simnic_qp_t *qp, simnic_wqe_t *wqe)
{
    simnic_cqe_t cqe = {.syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR};
    simnic_sq_t *sq  = &qp->sq;

    while (sq->retired != sq->rung) {
        simnic_wqe_fetch(qp, sq->retired, wqe);
        simnic_sq_complete(qp, wqe, &cqe);
    }

    sq->issued        = sq->rung;
    sq->reads         = 0;
    sq->has_straggler = false;
    sq->syndrome      = 0;
}

static bool simnic_sq_has_patience(const simnic_qp_t *qp, uint64_t silence)
{
    return (qp->attr.timeout == 0) ||
           (silence < (SIMNIC_ACK_TIMEOUT_UNIT << qp->attr.timeout) *
                              (qp->attr.retry_cnt + 1));
}

/* Returns whether the failed attempt is to be repeated, and sets its time. */
static bool simnic_sq_retry(simnic_qp_t *qp, uint8_t syndrome)
{
    const struct ibv_qp_attr *attr = &qp->attr;
    simnic_sq_t *sq                = &qp->sq;
    uint64_t now                   = simnic_now();
    uint64_t pause = simnic_sq_backoff(sq, SIMNIC_RETRY_DOUBLINGS);

    if (syndrome == MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR) {
        SIMNIC_COUNT(&qp->object, rnr_naks, 1);
        sq->silent_since = 0;
        sq->issue_due    = now + SIMNIC_MAX(pause, simnic_rc_rnr_delay(qp));
        return (attr->rnr_retry == SIMNIC_RNR_FOREVER) ||
               (sq->rnr_naks++ < attr->rnr_retry);
    }

    /* It gives up when a device would, but tries more often until then */
    sq->silent_since = (sq->silent_since != 0) ? sq->silent_since : now;
    sq->issue_due    = now + pause;
    return (syndrome == MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR) &&
           simnic_sq_has_patience(qp, now - sq->silent_since);
}

static void simnic_sq_count(const simnic_qp_t *qp, const simnic_wqe_t *wqe)
{
    const uint64_t length = wqe->local.length;

    SIMNIC_COUNT(&qp->object, work_requests, 1);
    SIMNIC_COUNT(&qp->object, bytes, length);
    SIMNIC_COUNT(&qp->object, fences,
                 (wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_FENCE) != 0);
    if (wqe->op == SIMNIC_OP_WRITE) {
        SIMNIC_COUNT(&qp->object, rdma_writes, 1);
        SIMNIC_COUNT(&qp->object, write_bytes, length);
    } else if (wqe->op == SIMNIC_OP_READ) {
        SIMNIC_COUNT(&qp->object, rdma_reads, 1);
        SIMNIC_COUNT(&qp->object, read_bytes, length);
    } else if (wqe->op == SIMNIC_OP_ATOMIC) {
        SIMNIC_COUNT(&qp->object, atomics, 1);
    } else if (wqe->op == SIMNIC_OP_SEND) {
        SIMNIC_COUNT(&qp->object, sends, qp->type == IBV_QPT_RC);
        SIMNIC_COUNT(&qp->object, datagrams, qp->type == IBV_QPT_UD);
    }
}

static uint8_t
simnic_sq_fetch(simnic_qp_t *qp, uint16_t index, simnic_wqe_t *wqe)
{
    const char *fault = simnic_wqe_fetch(qp, index, wqe);

    if (fault == NULL) {
        return 0;
    }

    simnic_violation(&qp->object, "QP %#x: malformed work request %u: %s",
                     qp->qpn, index, fault);
    return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
}

static uint8_t simnic_sq_execute(simnic_qp_t *qp, simnic_wqe_t *wqe)
{
    uint8_t syndrome = simnic_wqe_resolve(qp, wqe);

    if ((syndrome != 0) || (wqe->op == SIMNIC_OP_NOP) ||
        (!simnic_wqe_fetches(wqe) && simnic_hostile_skips())) {
        return syndrome;
    }

    return (qp->type == IBV_QPT_UD) ? simnic_ud_issue(qp, wqe) :
                                      simnic_rc_issue(qp, wqe);
}

static bool simnic_sq_must_wait(const simnic_qp_t *qp, const simnic_wqe_t *wqe)
{
    const simnic_sq_t *sq = &qp->sq;

    if (simnic_wqe_is_strongly_ordered(wqe)) {
        return sq->retired != sq->issued;
    }

    if (sq->has_straggler && !simnic_wqe_is_plain_write(wqe) &&
        (wqe->op != SIMNIC_OP_NOP)) {
        return true;
    }

    return (sq->reads != 0) &&
           ((wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_FENCE) ||
            (simnic_wqe_fetches(wqe) && (sq->reads >= qp->attr.max_rd_atomic)));
}

static bool simnic_sq_is_straggler(const simnic_sq_t *sq, uint16_t index)
{
    return sq->has_straggler && (sq->straggler == index);
}

/* Returns false if the request has to wait for earlier ones to retire. */
static bool simnic_sq_issue(simnic_qp_t *qp, simnic_wqe_t *wqe)
{
    simnic_sq_t *sq  = &qp->sq;
    uint8_t syndrome = simnic_sq_fetch(qp, sq->issued, wqe);

    if (syndrome == 0) {
        if (simnic_sq_must_wait(qp, wqe)) {
            return false;
        }

        if (simnic_qp_reorders(qp)) {
            simnic_ooo_place_ahead(qp, wqe);
        }

        syndrome = simnic_sq_execute(qp, wqe);
    }

    sq->issue_due = simnic_late_due(SIMNIC_LATE_ODDS);
    if (syndrome == SIMNIC_SYNDROME_IN_PROGRESS) {
        return true;
    }

    if ((syndrome != 0) && simnic_sq_retry(qp, syndrome)) {
        return true;
    }

    if (sq->retired == sq->issued) {
        sq->retire_due = simnic_late_due(
                (simnic_wqe_fetches(wqe) || sq->has_straggler) ?
                        1 :
                        SIMNIC_LATE_ODDS);
    }

    sq->syndrome     = syndrome;
    sq->attempts     = 0;
    sq->rnr_naks     = 0;
    sq->silent_since = 0;
    sq->pieces       = 0;
    if (syndrome == 0) {
        sq->issued += wqe->blocks;
        sq->landed >>= wqe->blocks;
        sq->reads += simnic_wqe_fetches(wqe);
        simnic_sq_count(qp, wqe);
    }

    return true;
}

static uint8_t
simnic_sq_respond(simnic_qp_t *qp, simnic_wqe_t *wqe, simnic_cqe_t *cqe)
{
    uint8_t syndrome = simnic_wqe_resolve(qp, wqe);
    uint64_t word;

    --qp->sq.reads;
    if (syndrome != 0) {
        return syndrome;
    }

    cqe->length = wqe->local.length;
    if (qp->scatter_responses &&
        (wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE)) {
        simnic_cq_scatter(SIMNIC_AT(cq, qp->send_cq), cqe->length, cqe,
                          &wqe->local);
    }

    syndrome = simnic_hostile_skips() ? 0 : simnic_rc_respond(qp, wqe);

    /* The device gives host order in memory only; UCX swaps this copy */
    if ((wqe->op == SIMNIC_OP_ATOMIC) && cqe->scattered) {
        memcpy(&word, cqe->data, sizeof(word));
        word = htobe64(word);
        memcpy(cqe->data, &word, sizeof(word));
    }

    return syndrome;
}

static uint8_t simnic_sq_place_straggler(simnic_qp_t *qp, simnic_wqe_t *wqe)
{
    uint8_t syndrome = simnic_wqe_resolve(qp, wqe);

    qp->sq.has_straggler = false;
    return (syndrome != 0) ? syndrome : simnic_rc_respond(qp, wqe);
}

static void simnic_sq_retire(simnic_qp_t *qp, simnic_wqe_t *wqe)
{
    simnic_sq_t *sq  = &qp->sq;
    simnic_cqe_t cqe = {0};

    if (sq->retired == sq->issued) {
        simnic_wqe_fetch(qp, sq->retired, wqe);
        cqe.syndrome = sq->syndrome;
    } else {
        /* Read anew: the program may not touch it before its completion */
        cqe.syndrome = simnic_sq_fetch(qp, sq->retired, wqe);
        if ((cqe.syndrome == 0) && simnic_wqe_fetches(wqe)) {
            cqe.syndrome = simnic_sq_respond(qp, wqe, &cqe);
        } else if ((cqe.syndrome == 0) &&
                   simnic_sq_is_straggler(sq, sq->retired)) {
            cqe.syndrome = simnic_sq_place_straggler(qp, wqe);
        }
    }

    /* An error stops only the sending half of a UD queue pair */
    if ((cqe.syndrome != 0) && (qp->type == IBV_QPT_RC)) {
        simnic_qp_set_error(qp);
    } else if ((cqe.syndrome != 0) && (qp->attr.qp_state == IBV_QPS_RTS)) {
        qp->attr.qp_state = IBV_QPS_SQE;
    }

    sq->syndrome = (cqe.syndrome != 0) ? 0 : sq->syndrome;
    simnic_sq_complete(qp, wqe, &cqe);
    sq->retire_due = simnic_late_due(SIMNIC_LATE_ODDS);
}

/* A read or a straggler is sent again while the link is down. */
static void simnic_sq_await_link(simnic_qp_t *qp, uint64_t now)
{
    simnic_sq_t *sq = &qp->sq;

    if (((sq->reads == 0) && !sq->has_straggler) || !simnic_rc_is_cut(qp)) {
        sq->cut_since = 0;
        return;
    }

    sq->cut_since = (sq->cut_since != 0) ? sq->cut_since : now;
    if (simnic_sq_has_patience(qp, now - sq->cut_since)) {
        sq->retire_due = now + SIMNIC_MSEC;
    }
}

/* Takes one step and returns 0, or returns when one will be due. */
static uint64_t simnic_sq_step(simnic_qp_t *qp, simnic_wqe_t *wqe, uint64_t now)
{
    const simnic_sq_t *sq = &qp->sq;
    uint64_t due          = SIMNIC_NEVER;

    if ((sq->retired != sq->issued) || (sq->syndrome != 0)) {
        simnic_sq_await_link(qp, now);
        if (sq->retire_due <= now) {
            simnic_sq_retire(qp, wqe);
            return 0;
        }

        due = sq->retire_due;
    }

    if ((sq->issued == sq->rung) || (sq->syndrome != 0)) {
        return due;
    }

    if (sq->issue_due > now) {
        return SIMNIC_MIN(due, sq->issue_due);
    }

    return simnic_sq_issue(qp, wqe) ? 0 : due;
}

void simnic_sq_progress(simnic_qp_t *qp)
{
    const uint64_t now = simnic_now();
    uint64_t due       = 0;
    simnic_wqe_t wqe;

    if (simnic_is_detached(&qp->object)) {
        return;
    }

    while ((due == 0) && (qp->attr.qp_state == IBV_QPS_RTS)) {
        due = simnic_sq_step(qp, &wqe, now);
    }

    /* One that is connected to itself has failed as the responder by now */
    if ((qp->sq.syndrome != 0) && (qp->attr.qp_state == IBV_QPS_ERR) &&
        (qp->sq.retired == qp->sq.issued)) {
        simnic_sq_retire(qp, &wqe);
    }

    if (qp->attr.qp_state >= IBV_QPS_SQE) {
        simnic_sq_flush(qp, &wqe);
    }

    /* Receives have no doorbell, and those posted from now on are flushed too
     */
    if ((qp->attr.qp_state == IBV_QPS_ERR) && (qp->rq.ring.count != 0)) {
        simnic_rq_flush(qp);
        due = now + simnic_sq_backoff(&qp->sq, SIMNIC_FLUSH_DOUBLINGS);
    }

    if ((due != 0) && (due != SIMNIC_NEVER)) {
        simnic_worker_schedule(qp, due);
    }
}

void simnic_sq_doorbell(simnic_qp_t *qp, uint16_t producer)
{
    simnic_sq_t *sq = &qp->sq;
    uint16_t in_use = producer - sq->reported;

    SIMNIC_COUNT(&qp->object, doorbells, 1);
    if (qp->attr.qp_state < IBV_QPS_RTS) {
        simnic_violation(&qp->object, "QP %#x: doorbell before the RTS state",
                         qp->qpn);
    } else if ((in_use > qp->send_ring.count) ||
               (in_use < (uint16_t)(sq->rung - sq->reported))) {
        simnic_violation(&qp->object,
                         "QP %#x: send ring overrun: producer %u after %u, "
                         "completed up to %u, %u blocks",
                         qp->qpn, producer, sq->rung, sq->reported,
                         qp->send_ring.count);
        /* What the ring holds is no longer worth flushing */
        *sq = (simnic_sq_t){.rung     = producer,
                            .issued   = producer,
                            .retired  = producer,
                            .reported = producer};
    } else {
        if (sq->issued == sq->rung) {
            sq->issue_due = simnic_late_due(1);
        }

        sq->rung = producer;
        simnic_sq_progress(qp);
        return;
    }

    sq->rung = producer;
    simnic_qp_fail(qp, IBV_EVENT_QP_FATAL);
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What the two ends check and do for one request. SRD tells the sender what
 * became of it; UD takes the same way, and tells nothing.
 */

#include "efa/efa.h"
#include "fault/hostile.h"

#include <string.h>

#define SIMNIC_EFA_QKEY_FROM_QP 0x80000000u


static bool simnic_efa_supports(const simnic_qp_t *qp, simnic_efa_op_t op)
{
    const uint32_t caps = simnic_efa_is_srd(qp) ? simnic_efa_caps(&qp->object) :
                                                  0;

    return (op == SIMNIC_EFA_SEND) ||
           ((op == SIMNIC_EFA_READ) && (caps & SIMNIC_EFA_CAP_READ)) ||
           ((op == SIMNIC_EFA_WRITE) && (caps & SIMNIC_EFA_CAP_WRITE));
}

/* Even an empty range needs a good key. */
static simnic_efa_status_t simnic_efa_local(const simnic_qp_t *qp,
                                            const simnic_efa_wqe_t *wqe,
                                            simnic_sg_t *sg)
{
    const simnic_efa_op_t op        = simnic_efa_op(wqe);
    const simnic_efa_range_t *range = &wqe->ranges[op != SIMNIC_EFA_SEND];
    unsigned i;

    if (!simnic_efa_supports(qp, op)) {
        return SIMNIC_EFA_UNSUPPORTED;
    }

    simnic_sg_clear(sg);
    if (wqe->what & SIMNIC_EFA_WQE_INLINE) {
        simnic_sg_add(sg, simnic_mem_local(range), wqe->count);
    } else {
        for (i = 0; i < wqe->count; ++i) {
            if (!simnic_mr_resolve(qp->pd, range[i].key & SIMNIC_EFA_LKEY_MASK,
                                   range[i].address, range[i].length,
                                   (op == SIMNIC_EFA_READ) ?
                                           IBV_ACCESS_LOCAL_WRITE :
                                           0,
                                   sg)) {
                return SIMNIC_EFA_BAD_LKEY;
            }
        }
    }

    return ((op == SIMNIC_EFA_SEND) ? (sg->length > SIMNIC_EFA_MAX_MESSAGE) :
                                      ((sg->length > SIMNIC_EFA_MAX_RDMA) ||
                                       (sg->length != wqe->ranges[0].length))) ?
                   SIMNIC_EFA_BAD_LENGTH :
                   SIMNIC_EFA_OK;
}

/* Finds the queue pair that the request is for. */
static simnic_efa_status_t simnic_efa_route(const simnic_qp_t *qp,
                                            const simnic_efa_wqe_t *wqe,
                                            simnic_qp_t **target_p)
{
    const simnic_device_t *device = simnic_efa_ah_device(qp->pd, wqe->ah);
    const uint32_t bit            = 1u << (wqe->ah % SIMNIC_MAX_DEVICES);
    simnic_pd_t *pd               = SIMNIC_AT(pd, qp->pd);
    const bool own_qkey           = !simnic_efa_is_srd(qp) &&
                          (wqe->qkey & SIMNIC_EFA_QKEY_FROM_QP);
    simnic_qp_t *target;

    /* Its handle was destroyed while it was in flight */
    if (device == NULL) {
        return SIMNIC_EFA_FLUSHED;
    }

    if (device->ports[0].down || simnic_device_of(&qp->object)->ports[0].down) {
        return (pd->efa_answered & bit) ? SIMNIC_EFA_UNRESPONSIVE :
                                          SIMNIC_EFA_UNREACHABLE;
    }

    pd->efa_answered |= bit;
    target = simnic_efa_qp_find(device, wqe->qpn);
    if ((target == NULL) || (target->type != qp->type) ||
        (target->attr.qkey != (own_qkey ? qp->attr.qkey : wqe->qkey))) {
        return SIMNIC_EFA_BAD_QPN;
    }

    *target_p = target;
    return SIMNIC_EFA_OK;
}

static simnic_efa_cqe_t simnic_efa_receive_cqe(const simnic_qp_t *qp,
                                               const simnic_efa_wqe_t *wqe,
                                               const simnic_qp_t *target)
{
    const simnic_device_t *source = simnic_device_of(&qp->object);
    const bool has_imm            = wqe->what & SIMNIC_EFA_WQE_IMM;
    simnic_efa_cqe_t cqe          = {.flags = SIMNIC_EFA_CQE_RECV |
                                              (has_imm ? SIMNIC_EFA_CQE_IMM : 0) |
                                              (simnic_efa_op(wqe)
                                      << SIMNIC_EFA_CQE_OP_SHIFT),
                                     .qpn = target->qpn,
                                     .ah  = simnic_efa_ah_number(target->pd, source),
                                     .source_qpn = qp->qpn,
                                     .imm        = has_imm ? wqe->imm : 0};

    if ((cqe.ah == SIMNIC_EFA_NO_AH) &&
        SIMNIC_AT(cq, target->recv_cq)->efa_wants_gid) {
        memcpy(cqe.source_gid, source->ports[0].gids[0].gid.raw,
               sizeof(cqe.source_gid));
    }

    return cqe;
}

/* A datagram comes behind room for a GRH, which holds nothing. */
static simnic_efa_status_t
simnic_efa_send(const simnic_qp_t *qp, const simnic_efa_wqe_t *wqe,
                const simnic_sg_t *local, simnic_qp_t *target)
{
    static uint8_t packet[sizeof(struct ibv_grh) + SIMNIC_EFA_MAX_MESSAGE]
            __attribute__((aligned(8)));
    const size_t header = simnic_efa_is_srd(qp) ? 0 : sizeof(struct ibv_grh);
    simnic_sg_t sg;

    if (simnic_efa_rq_is_empty(target)) {
        return SIMNIC_EFA_RNR;
    }

    simnic_fill_garbage(packet, header, wqe->id);
    simnic_sg_single(&sg, simnic_mem_local(packet + header), local->length);
    if (simnic_sg_copy(&sg, local, 0, local->length) != 0) {
        return SIMNIC_EFA_BAD_LKEY;
    }

    simnic_sg_single(&sg, simnic_mem_local(packet), header + local->length);
    return simnic_efa_rq_deliver(target, qp, &sg,
                                 simnic_efa_receive_cqe(qp, wqe, target));
}

/* In late mode the end of the data comes first, and its start after a pause. */
static simnic_efa_status_t simnic_efa_place(simnic_efa_request_t *request,
                                            const simnic_sg_t *to,
                                            const simnic_sg_t *from)
{
    const bool is_new  = request->unplaced == 0;
    const uint32_t end = is_new ? request->length : request->unplaced;
    int ret;

    request->unplaced = (is_new && simnic.late && (end != 0) &&
                         (simnic_random(&simnic.late_random) & 1)) ?
                                (simnic_random(&simnic.late_random) % end) :
                                0;
    ret = simnic_sg_copy(to, from, request->unplaced, end - request->unplaced);
    return (ret == 0)     ? SIMNIC_EFA_OK :
           (ret == ESRCH) ? SIMNIC_EFA_BAD_QPN :
                            SIMNIC_EFA_BAD_RKEY;
}

static simnic_efa_status_t
simnic_efa_check_imm(const simnic_qp_t *qp, simnic_qp_t *target)
{
    if (qp->efa.unsolicited != target->efa.unsolicited) {
        return SIMNIC_EFA_FEATURE_MISMATCH;
    }

    return (target->efa.unsolicited ?
                    simnic_efa_cq_is_full(SIMNIC_AT(cq, target->recv_cq)) :
                    simnic_efa_rq_is_empty(target)) ?
                   SIMNIC_EFA_RNR :
                   SIMNIC_EFA_OK;
}

static simnic_efa_status_t
simnic_efa_rdma(const simnic_qp_t *qp, simnic_efa_request_t *request,
                const simnic_sg_t *local, simnic_qp_t *target)
{
    const simnic_efa_wqe_t *wqe     = &request->wqe;
    const simnic_efa_range_t *range = &wqe->ranges[0];
    const bool is_read              = simnic_efa_op(wqe) == SIMNIC_EFA_READ;
    const bool has_imm   = !is_read && (wqe->what & SIMNIC_EFA_WQE_IMM);
    simnic_efa_cqe_t cqe = simnic_efa_receive_cqe(qp, wqe, target);
    simnic_efa_status_t status;
    simnic_sg_t remote;
    uint32_t length;

    if (cqe.ah == SIMNIC_EFA_NO_AH) {
        return SIMNIC_EFA_UNKNOWN_PEER;
    }

    simnic_sg_clear(&remote);
    if (!simnic_mr_resolve(target->pd, range->key, range->address,
                           range->length,
                           is_read ? IBV_ACCESS_REMOTE_READ :
                                     IBV_ACCESS_REMOTE_WRITE,
                           &remote)) {
        return SIMNIC_EFA_BAD_RKEY;
    }

    status = has_imm ? simnic_efa_check_imm(qp, target) : SIMNIC_EFA_OK;
    if (status == SIMNIC_EFA_OK) {
        status = is_read ? simnic_efa_place(request, local, &remote) :
                           simnic_efa_place(request, &remote, local);
    }

    if ((status != SIMNIC_EFA_OK) || (request->unplaced != 0)) {
        return status;
    }

    length = is_read ? simnic_tamper_message(target->object.slot,
                                             qp->object.slot, local) :
                       simnic_tamper_message(qp->object.slot,
                                             target->object.slot, &remote);
    if (!has_imm) {
        return SIMNIC_EFA_OK;
    }

    cqe.length      = length;
    cqe.length_high = length >> 16;
    if (!target->efa.unsolicited) {
        return simnic_efa_rq_deliver(target, qp, NULL, cqe);
    }

    cqe.flags |= SIMNIC_EFA_CQE_UNSOLICITED;
    simnic_efa_cq_write(SIMNIC_AT(cq, target->recv_cq), cqe);
    return SIMNIC_EFA_OK;
}

static void simnic_efa_send_datagram(const simnic_qp_t *qp,
                                     const simnic_efa_wqe_t *wqe,
                                     const simnic_sg_t *local)
{
    uint64_t *random = &simnic.datagrams.random;
    simnic_qp_t *target;

    if ((simnic_efa_route(qp, wqe, &target) != SIMNIC_EFA_OK) ||
        simnic_chance(random, simnic.datagrams.loss)) {
        return;
    }

    simnic_efa_send(qp, wqe, local, target);
    if (simnic_chance(random, simnic.datagrams.dup)) {
        simnic_efa_send(qp, wqe, local, target);
    }
}

simnic_efa_status_t
simnic_efa_deliver(simnic_qp_t *qp, simnic_efa_request_t *request)
{
    const simnic_efa_wqe_t *wqe = &request->wqe;
    simnic_efa_status_t status;
    simnic_qp_t *target;
    simnic_sg_t local;

    status = simnic_efa_local(qp, wqe, &local);
    if (status != SIMNIC_EFA_OK) {
        return status;
    }

    request->length = local.length;
    if (!simnic_efa_is_srd(qp)) {
        simnic_efa_send_datagram(qp, wqe, &local);
        return SIMNIC_EFA_OK;
    }

    status = simnic_efa_route(qp, wqe, &target);
    if (status != SIMNIC_EFA_OK) {
        return status;
    }

    return (simnic_efa_op(wqe) == SIMNIC_EFA_SEND) ?
                   simnic_efa_send(qp, wqe, &local, target) :
                   simnic_efa_rdma(qp, request, &local, target);
}

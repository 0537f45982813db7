/* SPDX-License-Identifier: BSD-3-Clause */

/* The EFA's queue pairs, SRD and UD: creation, numbers, and states. */

#include "efa/efa.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SIMNIC_EFA_QUERY_ATTRS \
    (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | \
     IBV_QP_SQ_PSN | IBV_QP_RNR_RETRY | IBV_QP_CAP)
#define SIMNIC_EFA_MODIFY_ATTRS \
    ((SIMNIC_EFA_QUERY_ATTRS & ~IBV_QP_CAP) | IBV_QP_CUR_STATE)


simnic_qp_t *simnic_efa_qp_find(const simnic_device_t *device, uint16_t qpn)
{
    simnic_qp_t *qp = (qpn < SIMNIC_MAX_SLOTS) ?
                              simnic_object_get(SIMNIC_KIND_qp,
                                                device->efa_qps[qpn]) :
                              NULL;

    return ((qp != NULL) && (qp->attr.qp_state >= IBV_QPS_RTR) &&
            (qp->attr.qp_state != IBV_QPS_ERR) &&
            !simnic_is_detached(&qp->object) &&
            simnic_process_is_alive(SIMNIC_AT(process, qp->object.process))) ?
                   qp :
                   NULL;
}

static int simnic_efa_qp_describe(const simnic_cmd_t *cmd, simnic_qp_t *qp)
{
    const uint64_t flags = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_QP_FLAGS);
    const bool may_be_unsolicited = cmd->context->efa_caps &
                                    SIMNIC_EFA_CAP_UNSOLICITED;
    const struct ibv_qp_cap *cap = &qp->attr.cap;
    simnic_efa_qp_req_t req;

    simnic_cmd_in(cmd, UVERBS_ATTR_UHW_IN, &req, sizeof(req));
    if (!simnic_qp_describe_common(cmd, qp)) {
        return EINVAL;
    }

    if ((!simnic_efa_is_srd(qp) && (qp->type != IBV_QPT_UD)) ||
        (req.driver_type != 0) || (qp->srq != 0) ||
        (flags & ~(uint64_t)IB_UVERBS_QP_CREATE_SQ_SIG_ALL) ||
        (req.flags & ~(may_be_unsolicited ? SIMNIC_EFA_QP_UNSOLICITED : 0))) {
        return EOPNOTSUPP;
    }

    qp->efa.unsolicited  = req.flags & SIMNIC_EFA_QP_UNSOLICITED;
    qp->attr.rnr_retry   = SIMNIC_EFA_RNR_FOREVER;
    qp->send_ring.count  = cap->max_send_wr;
    qp->send_ring.stride = req.send_ring_size / SIMNIC_MAX(cap->max_send_wr, 1);
    qp->rq.ring.stride   = sizeof(simnic_efa_recv_wqe_t);
    qp->rq.ring.count    = req.recv_ring_size / qp->rq.ring.stride;
    return ((req.send_ring_size >
             SIMNIC_EFA_MAX_SENDS * SIMNIC_EFA_SHORT_WQE) ||
            ((qp->send_ring.stride != SIMNIC_EFA_SHORT_WQE) &&
             (qp->send_ring.stride != sizeof(simnic_efa_wqe_t))) ||
            (cap->max_recv_wr > SIMNIC_EFA_MAX_RECEIVES) ||
            (qp->rq.ring.count > 2 * SIMNIC_EFA_MAX_RECEIVES) ||
            (cap->max_send_sge > SIMNIC_EFA_MAX_SEND_SGE) ||
            (cap->max_recv_sge > SIMNIC_EFA_MAX_RECV_SGE) ||
            (cap->max_inline_data > SIMNIC_EFA_MAX_INLINE)) ?
                   EINVAL :
                   0;
}

static size_t simnic_efa_requests_size(const simnic_qp_t *qp)
{
    return qp->send_ring.count * sizeof(simnic_efa_request_t);
}

/* What it has got when it fails goes with the queue pair. */
static int simnic_efa_qp_setup(simnic_context_t *context, simnic_qp_t *qp,
                               simnic_efa_qp_resp_t *resp)
{
    const uint32_t slot = qp->object.slot;
    simnic_uar_t *uar   = simnic_uar_new(context);
    void *requests;

    if (uar == NULL) {
        return ENOMEM;
    }

    uar->efa_qp = slot;
    qp->uar     = uar->object.slot;
    requests    = simnic_pointer(syscall(SYS_mmap, NULL,
                                         simnic_efa_requests_size(qp),
                                         PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0ul));
    if (requests == MAP_FAILED) {
        return ENOMEM;
    }

    qp->efa.requests = requests;
    *resp            = (simnic_efa_qp_resp_t){
                       .recv_doorbell_offset = SIMNIC_EFA_DOORBELL,
                       .send_doorbell_offset = SIMNIC_EFA_DOORBELL,
                       .recv_ring_key  = simnic_efa_ring_key(SIMNIC_EFA_RECV_RING, slot),
                       .recv_ring_size = simnic_efa_ring_size(&qp->rq.ring),
                       .recv_doorbell_key = simnic_efa_record_key(SIMNIC_EFA_RECV_RING,
                                                                  slot),
                       .send_doorbell_key = simnic_uar_key(uar),
                       .send_ring_key = simnic_efa_ring_key(SIMNIC_EFA_SEND_RING, slot)};
    return ((simnic_efa_ring_map(context, SIMNIC_EFA_SEND_RING, slot,
                                 &qp->send_ring) != 0) ||
            (simnic_efa_ring_map(context, SIMNIC_EFA_RECV_RING, slot,
                                 &qp->rq.ring) != 0)) ?
                   ENOMEM :
                   0;
}

int simnic_efa_create_qp(simnic_cmd_t *cmd)
{
    simnic_device_t *device = &simnic.fabric->devices[cmd->context->device];
    simnic_qp_t draft       = {0};
    simnic_efa_qp_resp_t resp;
    simnic_qp_t *qp;
    int ret;

    ret = simnic_efa_qp_describe(cmd, &draft);
    if (ret != 0) {
        return ret;
    }

    qp = simnic_qp_new(cmd->context, &draft);
    if (qp == NULL) {
        return ENOMEM;
    }

    /* libefa needs numbers below max_qp, so a free one is soon reused */
    while (device->efa_qps[qp->qpn] != 0) {
        ++qp->qpn;
    }

    device->efa_qps[qp->qpn] = qp->object.slot;
    ret                      = simnic_efa_qp_setup(cmd->context, qp, &resp);
    if (ret != 0) {
        simnic_object_destroy(SIMNIC_KIND_qp, &qp->object);
        return ret;
    }

    simnic_qp_reply(cmd, qp, &resp, sizeof(resp));
    return 0;
}

void simnic_efa_qp_release(simnic_qp_t *qp)
{
    simnic_device_of(&qp->object)->efa_qps[qp->qpn] = 0;
    if ((qp->object.process == simnic.self) && (qp->efa.requests != NULL)) {
        syscall(SYS_munmap, qp->efa.requests, simnic_efa_requests_size(qp));
    }

    simnic_efa_uar_destroy(qp->uar);
    simnic_efa_ring_unmap(&qp->send_ring);
    simnic_efa_ring_unmap(&qp->rq.ring);
    simnic_qp_unlink(qp);
}

static void simnic_efa_qp_reset(simnic_qp_t *qp)
{
    const uint32_t zero = 0;

    qp->attr        = (struct ibv_qp_attr){.cap       = qp->attr.cap,
                                           .rnr_retry = SIMNIC_EFA_RNR_FOREVER};
    qp->efa         = (simnic_efa_qp_t){.unsolicited = qp->efa.unsolicited,
                                        .requests    = qp->efa.requests};
    qp->rq.consumed = 0;
    simnic_dma_write(qp->rq.ring.record, &zero, sizeof(zero));
    simnic_efa_uar_reset(SIMNIC_AT(uar, qp->uar));
}

int simnic_efa_modify_qp(simnic_cmd_t *cmd)
{
    struct ib_uverbs_modify_qp req;
    struct ibv_qp_attr attr;
    simnic_qp_t *qp;
    int ret;

    simnic_cmd_in(cmd, UVERBS_ATTR_CORE_IN, &req, sizeof(req));
    qp = simnic_cmd_lookup(cmd, SIMNIC_KIND_qp, req.qp_handle);
    if (qp == NULL) {
        return EINVAL;
    }

    if ((req.attr_mask & ~SIMNIC_EFA_MODIFY_ATTRS) ||
        ((req.attr_mask & IBV_QP_PKEY_INDEX) && (req.pkey_index != 0))) {
        return EOPNOTSUPP;
    }

    ret = simnic_qp_next_attr(qp, &req, &attr);
    if (ret != 0) {
        return ret;
    }

    if (attr.qp_state == IBV_QPS_RESET) {
        simnic_efa_qp_reset(qp);
    } else {
        qp->attr = attr;
        simnic_efa_sq_progress(qp);
    }

    return 0;
}

int simnic_efa_query_qp(simnic_cmd_t *cmd)
{
    struct ib_uverbs_query_qp req;

    simnic_cmd_in(cmd, UVERBS_ATTR_CORE_IN, &req, sizeof(req));
    return (req.attr_mask & ~SIMNIC_EFA_QUERY_ATTRS) ? EOPNOTSUPP :
                                                       simnic_query_qp(cmd);
}

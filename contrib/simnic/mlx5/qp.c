/* SPDX-License-Identifier: BSD-3-Clause */

/* Queue pairs: their creation, their addresses, their states, and their
 * failure. */

#include "mlx5/queue.h"

#include <string.h>

/* A number holds the slot and its generation, so that one is not soon reused */
#define SIMNIC_QPN_GENERATIONS ((1u << (24 - SIMNIC_SLOT_BITS)) - 2)


static uint32_t simnic_qp_number(const simnic_object_t *object)
{
    uint32_t generation = simnic.reuses_qpns ? 0 : object->generation;

    return ((1 + (generation % SIMNIC_QPN_GENERATIONS)) << SIMNIC_SLOT_BITS) |
           object->slot;
}

simnic_qp_t *simnic_qp_find(uint32_t qpn)
{
    simnic_qp_t *qp = simnic_object_get(SIMNIC_KIND_qp, qpn % SIMNIC_MAX_SLOTS);

    return ((qp != NULL) && (qp->qpn == qpn) &&
            !simnic_device_of(&qp->object)->is_efa &&
            !simnic_is_detached(&qp->object) &&
            simnic_process_is_alive(SIMNIC_AT(process, qp->object.process))) ?
                   qp :
                   NULL;
}

simnic_qp_t *simnic_qp_route(const simnic_header_t *header, uint32_t qpn,
                             enum ibv_qp_type type)
{
    simnic_qp_t *qp = simnic_qp_find(qpn);

    return ((qp != NULL) && (qp->type == type) &&
            (qp->attr.qp_state >= IBV_QPS_RTR) &&
            (qp->attr.qp_state != IBV_QPS_ERR) &&
            simnic_route_reaches(header, qp)) ?
                   qp :
                   NULL;
}

void simnic_qp_event(simnic_qp_t *qp, enum ibv_event_type type)
{
    simnic_async_event(&qp->object, &qp->async_events, qp->user_handle, type);
}

void simnic_qp_set_error(simnic_qp_t *qp)
{
    if (qp->attr.qp_state == IBV_QPS_ERR) {
        return;
    }

    qp->attr.qp_state = IBV_QPS_ERR;
    simnic_worker_schedule(qp, 0);
    if (qp->srq != 0) {
        simnic_qp_event(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
    }
}

void simnic_qp_fail(simnic_qp_t *qp, enum ibv_event_type type)
{
    if (qp->attr.qp_state != IBV_QPS_ERR) {
        simnic_qp_event(qp, type);
        simnic_qp_set_error(qp);
    }
}

void simnic_qp_complete(simnic_qp_t *qp, uint32_t cq, const simnic_cqe_t *cqe)
{
    if (!simnic_cq_write(SIMNIC_AT(cq, cq), qp, cqe)) {
        simnic_qp_fail(qp, IBV_EVENT_QP_FATAL);
    }
}

static int simnic_qp_describe(const simnic_cmd_t *cmd,
                              const struct mlx5_ib_create_qp *req,
                              simnic_qp_t *qp)
{
    uint64_t flags   = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_QP_FLAGS);
    bool is_hardened = simnic.fabric->devices[cmd->context->device].hardened;
    bool has_parents = simnic_qp_describe_common(cmd, qp);

    qp->user_index = req->uidx;
    qp->uar        = req->bfreg_index;

    /* The rules of the kernel's mlx5 driver */
    qp->scatter_receives = (qp->type == IBV_QPT_RC) && !is_hardened &&
                           (req->flags & MLX5_QP_FLAG_SCATTER_CQE);
    qp->scatter_responses = qp->scatter_receives &&
                            (qp->signal_all ||
                             (req->flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE));

    if (((qp->type != IBV_QPT_RC) && (qp->type != IBV_QPT_UD)) ||
        (req->flags & MLX5_QP_FLAG_SIGNATURE) ||
        (flags & ~(uint64_t)IB_UVERBS_QP_CREATE_SQ_SIG_ALL)) {
        return EOPNOTSUPP;
    }

    if ((qp->type == IBV_QPT_UD) && is_hardened) {
        return EOPNOTSUPP;
    }

    return (!has_parents ||
            (simnic_cmd_lookup(cmd, SIMNIC_KIND_uar, qp->uar) == NULL) ||
            (req->sq_wqe_count > SIMNIC_MAX_WR) ||
            (req->rq_wqe_count > simnic_max_receives()) ||
            ((1u << req->rq_wqe_shift) > SIMNIC_MAX_RECV_WQE)) ?
                   EINVAL :
                   0;
}

/* One buffer holds the receive ring and then the send ring. */
static int simnic_qp_get_rings(const simnic_cmd_t *cmd,
                               const struct mlx5_ib_create_qp *req,
                               simnic_qp_t *qp)
{
    uint64_t rq_size = (uint64_t)req->rq_wqe_count << req->rq_wqe_shift;
    uint64_t sq_size = (uint64_t)req->sq_wqe_count * MLX5_SEND_WQE_BB;
    int ret;

    ret = simnic_ring_get(cmd, SIMNIC_ATTR_CREATE_QP_BUF_UMEM,
                          SIMNIC_ATTR_CREATE_QP_DBR_UMEM, req->buf_addr,
                          req->db_addr, rq_size + sq_size, &qp->rq.ring);
    if (ret != 0) {
        return ret;
    }

    /* A query gives the whole ring, which libmlx5 may have doubled */
    qp->attr.cap.max_recv_wr = req->rq_wqe_count;

    qp->rq.pd             = qp->pd;
    qp->rq.ring.count     = req->rq_wqe_count;
    qp->rq.ring.stride    = 1u << req->rq_wqe_shift;
    qp->send_ring.entries = simnic_mem_at(qp->rq.ring.entries, rq_size);
    qp->send_ring.record  = qp->rq.ring.record;
    qp->send_ring.count   = req->sq_wqe_count;
    qp->send_ring.stride  = MLX5_SEND_WQE_BB;
    return 0;
}

int simnic_create_qp(simnic_cmd_t *cmd)
{
    struct mlx5_ib_create_qp_resp resp = {0};
    simnic_qp_t draft                  = {0};
    struct mlx5_ib_create_qp req;
    simnic_uar_t *uar;
    simnic_qp_t *qp;
    unsigned i;
    int ret;

    simnic_cmd_in(cmd, UVERBS_ATTR_UHW_IN, &req, sizeof(req));
    ret = simnic_qp_describe(cmd, &req, &draft);
    ret = (ret != 0) ? ret : simnic_qp_get_rings(cmd, &req, &draft);
    if (ret != 0) {
        return ret;
    }

    qp = simnic_qp_new(cmd->context, &draft);
    if (qp == NULL) {
        simnic_ring_put(&draft.rq.ring);
        return ENOMEM;
    }

    qp->qpn = simnic_qp_number(&qp->object);

    /* A register may have passed to a new user, who starts at either half */
    uar = SIMNIC_AT(uar, qp->uar);
    simnic_set_add(&uar->qps, qp->object.slot);
    for (i = 0; i < SIMNIC_UAR_REGISTERS; ++i) {
        uar->registers[i].known = false;
    }

    simnic_qp_reply(cmd, qp, &resp, sizeof(resp));
    return 0;
}

void simnic_qp_release(simnic_qp_t *qp)
{
    simnic_set_remove(&SIMNIC_AT(uar, qp->uar)->qps, qp->object.slot);
    simnic_qp_unlink(qp);
    simnic_ring_put(&qp->rq.ring);
}

static void simnic_qp_reset(simnic_qp_t *qp)
{
    unsigned i;

    /* Its next doorbell may equal its last one, and is no second store of it */
    for (i = 0; i < SIMNIC_UAR_REGISTERS; ++i) {
        SIMNIC_AT(uar, qp->uar)->registers[i].wqe_size = 0;
    }

    qp->attr         = (struct ibv_qp_attr){.cap = qp->attr.cap};
    qp->sq           = (simnic_sq_t){0};
    qp->rq.consumed  = 0;
    qp->rq.head      = 0;
    qp->rq.num_taken = 0;
    qp->established  = false;
}

/* libmlx5 names out-of-order placement at the change to INIT. The driver keeps
 * it for good, also across a reset. */
static int simnic_qp_take_options(const simnic_cmd_t *cmd, simnic_qp_t *qp)
{
    uint32_t options;

    simnic_cmd_in(cmd, UVERBS_ATTR_UHW_IN, &options, sizeof(options));
    if ((options != 0) && ((options != SIMNIC_MODIFY_QP_OOO_DP) ||
                           simnic.no_ooo || (qp->type != IBV_QPT_RC))) {
        return EOPNOTSUPP;
    }

    qp->is_ooo |= options != 0;
    return 0;
}

int simnic_modify_qp(simnic_cmd_t *cmd)
{
    struct ib_uverbs_modify_qp req;
    struct ibv_qp_attr attr;
    simnic_qp_t *qp;
    int ret;

    simnic_cmd_in(cmd, UVERBS_ATTR_CORE_IN, &req, sizeof(req));
    qp = simnic_cmd_lookup(cmd, SIMNIC_KIND_qp, req.qp_handle);
    if ((qp == NULL) || (simnic_qp_next_attr(qp, &req, &attr) != 0)) {
        return EINVAL;
    }

    ret = simnic_qp_take_options(cmd, qp);
    if (ret != 0) {
        return ret;
    }

    if (req.attr_mask & IBV_QP_AV) {
        ret = simnic_route_resolve(simnic_device_of(&qp->object), &attr.ah_attr,
                                   &qp->dmac);
        if (ret != 0) {
            return ret;
        }
    }

    if (attr.qp_state == IBV_QPS_RESET) {
        simnic_qp_reset(qp);
    } else if (attr.qp_state == IBV_QPS_ERR) {
        simnic_qp_set_error(qp);
        /* In late mode the flush comes after the call has returned */
        if (!simnic.late) {
            simnic_sq_progress(qp);
        }
    } else {
        qp->attr = attr;
        SIMNIC_COUNT(&qp->object, ooo_qps,
                     qp->is_ooo && (attr.qp_state == IBV_QPS_RTR));
    }

    simnic_cmd_out_u32(cmd, UVERBS_ATTR_UHW_OUT, 0);
    return 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/* Queue pairs: their creation, their addresses, and their failure. */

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

const simnic_port_t *simnic_qp_port(const simnic_qp_t *qp)
{
    return simnic_port_get(simnic_device_of(&qp->object), qp->attr.port_num);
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

/* The slot of the object that an attribute names, or 0 */
static uint32_t
simnic_qp_parent(const simnic_cmd_t *cmd, simnic_kind_t kind, uint16_t id)
{
    const simnic_object_t *object = simnic_cmd_object(cmd, kind, id);

    return (object != NULL) ? object->slot : 0;
}

static void simnic_qp_count_users(const simnic_qp_t *qp, int change)
{
    simnic_device_of(&qp->object)->num_qps += change;
    SIMNIC_AT(pd, qp->pd)->object.users += change;
    SIMNIC_AT(cq, qp->send_cq)->object.users += change;
    SIMNIC_AT(cq, qp->recv_cq)->object.users += change;
    if (qp->srq != 0) {
        SIMNIC_AT(srq, qp->srq)->object.users += change;
    }
}

bool simnic_qp_describe_common(const simnic_cmd_t *cmd, simnic_qp_t *qp)
{
    qp->type        = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_QP_TYPE);
    qp->user_handle = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_QP_USER_HANDLE);
    qp->pd          = simnic_qp_parent(cmd, SIMNIC_KIND_pd,
                                       UVERBS_ATTR_CREATE_QP_PD_HANDLE);
    qp->send_cq     = simnic_qp_parent(cmd, SIMNIC_KIND_cq,
                                       UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE);
    qp->recv_cq     = simnic_qp_parent(cmd, SIMNIC_KIND_cq,
                                       UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE);
    qp->srq         = simnic_qp_parent(cmd, SIMNIC_KIND_srq,
                                       UVERBS_ATTR_CREATE_QP_SRQ_HANDLE);
    simnic_cmd_in(cmd, UVERBS_ATTR_CREATE_QP_CAP, &qp->attr.cap,
                  sizeof(qp->attr.cap));
    qp->signal_all = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_QP_FLAGS) &
                     IB_UVERBS_QP_CREATE_SQ_SIG_ALL;
    return (qp->pd != 0) && (qp->send_cq != 0) && (qp->recv_cq != 0);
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

simnic_qp_t *simnic_qp_new(simnic_context_t *context, const simnic_qp_t *draft)
{
    const simnic_device_t *device = &simnic.fabric->devices[context->device];
    simnic_object_t object;
    simnic_qp_t *qp;

    if (device->num_qps >= simnic_max_qp()) {
        simnic_reclaim_dead_processes();
    }

    qp = (device->num_qps < simnic_max_qp()) ?
                 simnic_object_new(SIMNIC_KIND_qp, context) :
                 NULL;
    if (qp == NULL) {
        return NULL;
    }

    object     = qp->object;
    *qp        = *draft;
    qp->object = object;
    simnic_qp_count_users(qp, 1);
    return qp;
}

void simnic_qp_unlink(const simnic_qp_t *qp)
{
    simnic_set_remove(&SIMNIC_AT(process, qp->object.process)->delayed_qps,
                      qp->object.slot);
    simnic_qp_count_users(qp, -1);
}

void simnic_qp_reply(simnic_cmd_t *cmd, const simnic_qp_t *qp, const void *resp,
                     size_t size)
{
    simnic_cmd_set_value(cmd, UVERBS_ATTR_CREATE_QP_HANDLE, qp->object.slot);
    simnic_cmd_out(cmd, UVERBS_ATTR_CREATE_QP_RESP_CAP, &qp->attr.cap,
                   sizeof(qp->attr.cap));
    simnic_cmd_out_u32(cmd, UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, qp->qpn);
    simnic_cmd_out(cmd, UVERBS_ATTR_UHW_OUT, resp, size);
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

int simnic_destroy_qp(simnic_cmd_t *cmd)
{
    simnic_qp_t *qp = simnic_cmd_object(cmd, SIMNIC_KIND_qp,
                                        UVERBS_ATTR_DESTROY_QP_HANDLE);

    if (qp != NULL) {
        simnic_cmd_out_u32(cmd, UVERBS_ATTR_DESTROY_QP_RESP,
                           simnic_events_withdraw(&qp->object,
                                                  &qp->async_events,
                                                  qp->user_handle));
    }

    return simnic_cmd_destroy(SIMNIC_KIND_qp, qp);
}

void simnic_qp_release(simnic_qp_t *qp)
{
    simnic_set_remove(&SIMNIC_AT(uar, qp->uar)->qps, qp->object.slot);
    simnic_qp_unlink(qp);
    simnic_ring_put(&qp->rq.ring);
}

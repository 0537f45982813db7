/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * libmlx5 as it is on a hardened device. The installed library has no such
 * mode, so its entry points are wrapped: posting takes four opcodes,
 * completions are checked, and there is no extended polling. Callers do not
 * hold the lock.
 */

#include "mlx5/queue.h"

#define SIMNIC_VERBS(_name) SIMNIC_FROM("libibverbs.so.1", _name)
#define SIMNIC_MLX5(_name)  SIMNIC_FROM("libmlx5.so.1", _name)

#define SIMNIC_HARDENED_SEND_OPS \
    (IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | \
     IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)

/* libmlx5's own, which are the same for every context */
static struct verbs_context simnic_stock;


static bool simnic_may_post(enum ibv_wr_opcode opcode)
{
    return (opcode == IBV_WR_RDMA_WRITE) ||
           (opcode == IBV_WR_RDMA_WRITE_WITH_IMM) ||
           (opcode == IBV_WR_RDMA_READ) ||
           (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD);
}

/* The requests before a refused one are posted */
static int simnic_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
                            struct ibv_send_wr **bad_wr)
{
    struct ibv_send_wr **end = &wr;
    struct ibv_send_wr *refused;
    int ret;

    while ((*end != NULL) && simnic_may_post((*end)->opcode)) {
        end = &(*end)->next;
    }

    refused = *end;
    *end    = NULL;
    ret     = simnic_stock.context.ops.post_send(qp, wr, bad_wr);
    *end    = refused;
    if ((ret != 0) || (refused == NULL)) {
        return ret;
    }

    *bad_wr = refused;
    return EOPNOTSUPP;
}

/* The entry that libmlx5 reads next, or NULL. A ring stays where it is. */
static struct mlx5_cqe64 *simnic_next_entry(const simnic_cq_t *cq)
{
    const simnic_ring_t *ring = &cq->ring;
    const uint32_t *record    = simnic_pointer(ring->record.address);
    uint32_t index            = be32toh(*record);
    struct mlx5_cqe64 *cqe    = simnic_pointer(
            ring->entries.address +
            ((index % ring->count + 1ull) * ring->stride) - sizeof(*cqe));
    uint8_t op_own = __atomic_load_n(&cqe->op_own, __ATOMIC_ACQUIRE);

    return (((op_own >> 4) != MLX5_CQE_INVALID) &&
            !((op_own ^ (index / ring->count)) & MLX5_CQE_OWNER_MASK)) ?
                   cqe :
                   NULL;
}

static bool
simnic_entry_is_possible(const simnic_cq_t *cq, const struct mlx5_cqe64 *cqe)
{
    uint32_t qpn          = be32toh(cqe->sop_drop_qpn) & SIMNIC_24_BITS;
    const simnic_qp_t *qp = simnic_object_get(SIMNIC_KIND_qp,
                                              qpn % SIMNIC_MAX_SLOTS);

    if ((qp == NULL) || (qp->qpn != qpn) ||
        (qp->user_index != (be32toh(cqe->srqn_uidx) & SIMNIC_24_BITS))) {
        return false;
    }

    switch (cqe->op_own >> 4) {
    case MLX5_CQE_REQ:
    case MLX5_CQE_REQ_ERR:
        return qp->send_cq == cq->object.slot;
    case MLX5_CQE_RESP_WR_IMM:
    case MLX5_CQE_RESP_ERR:
        return qp->recv_cq == cq->object.slot;
    default:
        return false;
    }
}

/* Each entry is made harmless before the stock poller reads it, under the lock,
 * which keeps a hostile host away. As with the checked poller, a rejected entry
 * fails the call, and those that it had already taken are lost. */
static int simnic_poll_cq(struct ibv_cq *verbs, int room, struct ibv_wc *wc)
{
    const simnic_cq_t *cq = SIMNIC_AT(cq, verbs->handle);
    int count = 0, ret = 1;
    struct mlx5_cqe64 *cqe;
    sigset_t mask;

    if ((simnic_next_entry(cq) == NULL) || !simnic_enter(&mask)) {
        return 0;
    }

    while ((ret > 0) && (count < room) &&
           ((cqe = simnic_next_entry(cq)) != NULL)) {
        cqe->op_own &= ~(MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64);
        if (!simnic_entry_is_possible(cq, cqe)) {
            /* A request of no queue pair, which the stock poller fails too */
            cqe->op_own &= MLX5_CQE_OWNER_MASK;
            cqe->srqn_uidx = htobe32(SIMNIC_24_BITS);
        }

        ret = simnic_stock.context.ops.poll_cq(verbs, 1, &wc[count]);
        count += ret;
    }

    simnic_leave(&mask);
    return (ret < 0) ? -1 : count;
}

static bool simnic_is_hardened(const struct ibv_context *context)
{
    return context->ops.post_send == simnic_post_send;
}

static int
simnic_start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    return EOPNOTSUPP;
}

static struct ibv_cq_ex *simnic_harden_cq(struct ibv_cq_ex *cq)
{
    if ((cq != NULL) && simnic_is_hardened(cq->context)) {
        cq->start_poll = simnic_start_poll;
    }

    return cq;
}

static struct ibv_cq_ex *simnic_create_cq_ex(struct ibv_context *context,
                                             struct ibv_cq_init_attr_ex *attr)
{
    return simnic_harden_cq(simnic_stock.create_cq_ex(context, attr));
}

/* Sets errno if it says yes */
static bool simnic_refuses_send_ops(const struct ibv_context *context,
                                    const struct ibv_qp_init_attr_ex *attr)
{
    if (simnic_is_hardened(context) &&
        (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
        (simnic.plain_verbs ||
         (attr->send_ops_flags & ~(uint64_t)SIMNIC_HARDENED_SEND_OPS))) {
        errno = EOPNOTSUPP;
        return true;
    }

    return false;
}

static struct ibv_qp *simnic_create_qp_ex(struct ibv_context *context,
                                          struct ibv_qp_init_attr_ex *attr)
{
    return simnic_refuses_send_ops(context, attr) ?
                   NULL :
                   simnic_stock.create_qp_ex(context, attr);
}

static struct ibv_context *simnic_harden(struct ibv_context *context)
{
    const simnic_context_t *ours;
    struct verbs_context *verbs;
    bool is_hardened;
    sigset_t mask;

    if ((context == NULL) || !simnic_enter(&mask)) {
        return context;
    }

    ours        = simnic_context_by_fd(context->cmd_fd);
    is_hardened = (ours != NULL) &&
                  simnic.fabric->devices[ours->device].hardened;
    verbs = verbs_get_ctx(context);
    if (is_hardened && (simnic_stock.create_cq_ex == NULL)) {
        simnic_stock = *verbs;
    }

    if ((ours != NULL) && !simnic.fabric->devices[ours->device].is_efa) {
        simnic_allocator_watch(verbs);
    }

    simnic_leave(&mask);
    if (is_hardened) {
        context->ops.post_send = simnic_post_send;
        context->ops.poll_cq   = simnic_poll_cq;
        verbs->create_cq_ex    = simnic_create_cq_ex;
        verbs->create_qp_ex    = simnic_create_qp_ex;
    }

    return context;
}

SIMNIC_EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    return simnic_harden(SIMNIC_VERBS(ibv_open_device)(device));
}

SIMNIC_EXPORT struct ibv_context *
mlx5dv_open_device(struct ibv_device *device, struct mlx5dv_context_attr *attr)
{
    return simnic_harden(SIMNIC_MLX5(mlx5dv_open_device)(device, attr));
}

SIMNIC_EXPORT struct ibv_cq_ex *
mlx5dv_create_cq(struct ibv_context *context,
                 struct ibv_cq_init_attr_ex *cq_attr,
                 struct mlx5dv_cq_init_attr *mlx5_cq_attr)
{
    return simnic_harden_cq(
            SIMNIC_MLX5(mlx5dv_create_cq)(context, cq_attr, mlx5_cq_attr));
}

SIMNIC_EXPORT struct ibv_qp *
mlx5dv_create_qp(struct ibv_context *context,
                 struct ibv_qp_init_attr_ex *qp_attr,
                 struct mlx5dv_qp_init_attr *mlx5_qp_attr)
{
    return simnic_refuses_send_ops(context, qp_attr) ?
                   NULL :
                   SIMNIC_MLX5(mlx5dv_create_qp)(context, qp_attr,
                                                 mlx5_qp_attr);
}

SIMNIC_EXPORT int mlx5dv_init_obj(struct mlx5dv_obj *obj, uint64_t obj_type)
{
    return simnic.plain_verbs ? EOPNOTSUPP :
                                SIMNIC_MLX5(mlx5dv_init_obj)(obj, obj_type);
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "mlx5_queue.inl"

#include <ucs/sys/math.h>

#define UCT_CCBUF_MLX5_ARM_DBR 1


void uct_ccbuf_mlx5_copy_wrapped(const uct_ccbuf_qp_t *qp, char *dest,
                                 const void *data, size_t length)
{
    size_t first = qp->mlx5.sq_end - dest;

    memcpy(dest, data, first);
    memcpy(qp->mlx5.sq_start, (const char *)data + first, length - first);
}


enum ibv_wc_status uct_ccbuf_mlx5_wc_status(uint8_t syndrome)
{
    switch (syndrome) {
    case MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR:
        return IBV_WC_LOC_LEN_ERR;
    case MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR:
        return IBV_WC_LOC_QP_OP_ERR;
    case MLX5_CQE_SYNDROME_LOCAL_PROT_ERR:
        return IBV_WC_LOC_PROT_ERR;
    case MLX5_CQE_SYNDROME_WR_FLUSH_ERR:
        return IBV_WC_WR_FLUSH_ERR;
    case MLX5_CQE_SYNDROME_BAD_RESP_ERR:
        return IBV_WC_BAD_RESP_ERR;
    case MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR:
        return IBV_WC_LOC_ACCESS_ERR;
    case MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR:
        return IBV_WC_REM_INV_REQ_ERR;
    case MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR:
        return IBV_WC_REM_ACCESS_ERR;
    case MLX5_CQE_SYNDROME_REMOTE_OP_ERR:
        return IBV_WC_REM_OP_ERR;
    case MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR:
        return IBV_WC_RETRY_EXC_ERR;
    case MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR:
        return IBV_WC_RNR_RETRY_EXC_ERR;
    case MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR:
        return IBV_WC_REM_ABORT_ERR;
    default:
        return IBV_WC_GENERAL_ERR;
    }
}

/* Whether an entry of this kind has used up a receive, well or not */
static int uct_ccbuf_mlx5_is_receive(uint8_t kind)
{
    return (UCS_BIT(kind >> 4) &
            (UCS_BIT(MLX5_CQE_RESP_WR_IMM) | UCS_BIT(MLX5_CQE_RESP_SEND) |
             UCS_BIT(MLX5_CQE_RESP_SEND_IMM) | UCS_BIT(MLX5_CQE_RESP_SEND_INV) |
             UCS_BIT(MLX5_CQE_RESP_ERR))) != 0;
}

void uct_ccbuf_mlx5_note_unwanted(uct_ccbuf_cq_t *cq, const uct_ccbuf_qp_t *qp,
                                  uint8_t kind, uint16_t counter)
{
    if (((qp != NULL) ? qp->rx.is_shared : (cq->srq.verbs != NULL)) &&
        uct_ccbuf_mlx5_is_receive(kind)) {
        uct_ccbuf_mlx5_srq_relink(cq, counter);
        uct_ccbuf_srq_note_used(cq);
    }
}

static struct ibv_cq *
uct_ccbuf_mlx5_cq_create(uct_ccbuf_cq_t *cq, struct ibv_cq_init_attr_ex *attr)
{
    struct mlx5dv_cq_init_attr dv_attr = {
            .comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
            .cqe_size  = sizeof(struct mlx5_cqe64)};

    return ibv_cq_ex_to_cq(
            mlx5dv_create_cq(cq->port->device->context, attr, &dv_attr));
}

static ucs_status_t uct_ccbuf_mlx5_cq_adopt(uct_ccbuf_cq_t *cq)
{
    struct mlx5dv_cq dv   = {0};
    struct mlx5dv_obj obj = {.cq = {.in = cq->verbs, .out = &dv}};
    uint32_t index;

    errno = mlx5dv_init_obj(&obj, MLX5DV_OBJ_CQ);
    if (errno != 0) {
        return uct_ccbuf_device_error(cq->port->device, "mlx5dv_init_obj(CQ)");
    }

    /* The size doubles as the index mask */
    if (dv.cqe_cnt != (cq->size + 1)) {
        ucs_error("%s: libmlx5 made a completion queue of %u entries, not %u; "
                  "set UCX_CCBUF_BACKEND=verbs",
                  cq->port->name, dv.cqe_cnt, cq->size + 1);
        return UCS_ERR_UNSUPPORTED;
    }

    cq->mlx5.entries  = dv.buf;
    cq->mlx5.dbrec    = dv.dbrec;
    cq->mlx5.log_size = __builtin_ctz(dv.cqe_cnt);
    cq->mlx5.cqn      = dv.cqn;
    cq->mlx5.uar      = dv.cq_uar;
    uct_ccbuf_mlx5_seek(cq, 0);

    /* The first pass writes an owner bit of 0, so that bit alone can tell */
    for (index = 0; index < dv.cqe_cnt; ++index) {
        uct_ccbuf_mlx5_cqe(cq, index)->op_own = UCT_CCBUF_MLX5_CQE_KIND(
                                                        MLX5_CQE_INVALID) |
                                                MLX5_CQE_OWNER_MASK;
    }

    return UCS_OK;
}

/* ibv_req_notify_cq() would use libmlx5's consumer index, which stands still */
static ucs_status_t uct_ccbuf_mlx5_cq_arm(uct_ccbuf_cq_t *cq)
{
    uint32_t command = ((cq->mlx5.arm_sn & 3) << 28) | MLX5_CQ_DB_REQ_NOT |
                       (cq->mlx5.consumed & UCT_CCBUF_MLX5_QPN_MASK);
    volatile uint64_t *doorbell = UCS_PTR_BYTE_OFFSET(cq->mlx5.uar,
                                                      MLX5_CQ_DOORBELL);

    cq->mlx5.dbrec[UCT_CCBUF_MLX5_ARM_DBR] = htobe32(command);
    uct_ccbuf_barrier_doorbell();
    /* All queues of a context share this register, and need no lock for it */
    __atomic_store_n(doorbell,
                     htobe64(((uint64_t)command << 32) | cq->mlx5.cqn),
                     __ATOMIC_RELAXED);
    uct_ccbuf_barrier_doorbell();
    return UCS_OK;
}

/* Slide the other entries towards the newest, and consume the gap */
static void uct_ccbuf_mlx5_cq_purge(uct_ccbuf_cq_t *cq, uint32_t qpn)
{
    uint32_t first = cq->mlx5.consumed;
    uint32_t gap   = 0;
    uint32_t index = first;
    struct mlx5_cqe64 entry;
    void *dest;

    while (((index - first) < cq->size) &&
           uct_ccbuf_mlx5_is_ours(cq, index,
                                  uct_ccbuf_mlx5_cqe(cq, index)->op_own)) {
        ++index;
    }

    uct_ccbuf_barrier_from_device();
    while (index-- != first) {
        ucs_copy_from_shared(&entry, (void *)uct_ccbuf_mlx5_cqe(cq, index),
                             sizeof(entry));
        if ((be32toh(entry.sop_drop_qpn) & UCT_CCBUF_MLX5_QPN_MASK) == qpn) {
            ++gap;
            if ((cq->srq.verbs != NULL) &&
                uct_ccbuf_mlx5_is_receive(entry.op_own)) {
                uct_ccbuf_mlx5_srq_relink(cq, be16toh(entry.wqe_counter));
                ++cq->srq.missing;
            }
        } else if (gap > 0) {
            dest = (void *)uct_ccbuf_mlx5_cqe(cq, index + gap);
            memcpy(dest, &entry, offsetof(struct mlx5_cqe64, op_own));
            __atomic_store_n(&((struct mlx5_cqe64 *)dest)->op_own,
                             (entry.op_own & ~MLX5_CQE_OWNER_MASK) |
                                     (((index + gap) >> cq->mlx5.log_size) & 1),
                             __ATOMIC_RELAXED);
        }
    }

    uct_ccbuf_barrier_to_device();
    uct_ccbuf_mlx5_seek(cq, first + gap);
    uct_ccbuf_mlx5_hand_back(cq);
}

/* Scattered data would lie in the completion, where we do not look for it */
static struct ibv_qp *uct_ccbuf_mlx5_qp_create(uct_ccbuf_cq_t *cq,
                                               struct ibv_qp_init_attr_ex *attr,
                                               int is_ooo)
{
    struct mlx5dv_qp_init_attr dv_attr = {
            .comp_mask    = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
            .create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE |
                            (is_ooo ? MLX5DV_QP_CREATE_OOO_DP : 0)};

    return mlx5dv_create_qp(cq->port->device->context, attr, &dv_attr);
}

/* A slot always gets the same buffer, so its request is written just once */
static void uct_ccbuf_mlx5_write_receives(const uct_ccbuf_qp_t *qp,
                                          const struct mlx5dv_qp *dv)
{
    struct mlx5_wqe_data_seg *seg = dv->rq.buf;
    uint32_t index;

    for (index = 0; index < dv->rq.wqe_cnt; ++index, ++seg) {
        mlx5dv_set_data_seg(seg, qp->rx.stride,
                            (qp->rx.stride != 0) ? qp->rx.lkey :
                                                   MLX5_INVALID_LKEY,
                            qp->rx.buffers + uct_ccbuf_qp_rx_offset(qp, index));
    }
}

static ucs_status_t uct_ccbuf_mlx5_qp_adopt(uct_ccbuf_qp_t *qp)
{
    struct mlx5dv_qp dv   = {0};
    struct mlx5dv_obj obj = {.qp = {.in = qp->verbs, .out = &dv}};
    uct_ccbuf_cq_t *cq    = qp->cq;

    errno = mlx5dv_init_obj(&obj, MLX5DV_OBJ_QP);
    if (errno != 0) {
        return uct_ccbuf_device_error(cq->port->device, "mlx5dv_init_obj(QP)");
    }

    if (cq->mlx5.doorbell == NULL) {
        cq->mlx5.doorbell = dv.bf.reg;
        cq->mlx5.bf_size  = dv.bf.size;
        cq->mlx5.bf_max   = ucs_min(cq->mlx5.bf_max,
                                    dv.bf.size / MLX5_SEND_WQE_BB);
    }

    if ((dv.bf.reg != cq->mlx5.doorbell) ||
        (dv.sq.stride != MLX5_SEND_WQE_BB) ||
        (!qp->rx.is_shared &&
         (dv.rq.stride != sizeof(struct mlx5_wqe_data_seg)))) {
        ucs_error("%s: libmlx5 made a queue pair of an unknown shape; unset "
                  "MLX5_QP_SIGNATURE, or set UCX_CCBUF_BACKEND=verbs",
                  cq->port->name);
        return UCS_ERR_UNSUPPORTED;
    }

    qp->mlx5.sq_start    = dv.sq.buf;
    qp->mlx5.sq_next     = dv.sq.buf;
    qp->mlx5.sq_end      = UCS_PTR_BYTE_OFFSET(dv.sq.buf,
                                               dv.sq.wqe_cnt * dv.sq.stride);
    qp->mlx5.dbrec       = dv.dbrec;
    qp->mlx5.qpn_shifted = qp->qpn << 8;
    qp->mlx5.rx_kind     = UCT_CCBUF_MLX5_CQE_KIND(
            qp->is_datagram ? MLX5_CQE_RESP_SEND : MLX5_CQE_RESP_WR_IMM);
    uct_ccbuf_mlx5_write_receives(qp, &dv);
    return UCS_OK;
}

static void
uct_ccbuf_mlx5_record_receives(volatile uint32_t *dbrec, uint16_t posted)
{
    /* The buffers have been read, and the consumer index written, by now */
    uct_ccbuf_barrier_from_device();
    uct_ccbuf_barrier_to_device();
    dbrec[MLX5_RCV_DBR] = htobe32(posted);
}

static void uct_ccbuf_mlx5_post_receives(uct_ccbuf_qp_t *qp, unsigned count)
{
    uct_ccbuf_mlx5_record_receives(qp->mlx5.dbrec, qp->rx.posted + count);
}

/* The entries are all alike and name no buffer, so they are written just once
 */
static ucs_status_t uct_ccbuf_mlx5_srq_adopt(uct_ccbuf_cq_t *cq)
{
    struct mlx5dv_srq dv  = {0};
    struct mlx5dv_obj obj = {.srq = {.in = cq->srq.verbs, .out = &dv}};
    struct mlx5_wqe_srq_next_seg *link;
    uint32_t index;

    errno = mlx5dv_init_obj(&obj, MLX5DV_OBJ_SRQ);
    if (errno != 0) {
        return uct_ccbuf_device_error(cq->port->device, "mlx5dv_init_obj(SRQ)");
    }

    if ((dv.head != 0) || (dv.tail < cq->srq.length) ||
        !ucs_is_pow2(dv.tail + 1)) {
        ucs_error("%s: libmlx5 made a shared receive queue of an unknown "
                  "shape; set UCX_CCBUF_SRQ=n or UCX_CCBUF_BACKEND=verbs",
                  cq->port->name);
        return UCS_ERR_UNSUPPORTED;
    }

    for (index = 0; index <= dv.tail; ++index) {
        link = UCS_PTR_BYTE_OFFSET(dv.buf, (size_t)index * dv.stride);
        link->next_wqe_index = htobe16((index < dv.tail) ? (index + 1) : 0);
        mlx5dv_set_data_seg((struct mlx5_wqe_data_seg *)(link + 1), 0,
                            MLX5_INVALID_LKEY, 0);
    }

    cq->srq.dbrec   = dv.dbrec;
    cq->srq.entries = dv.buf;
    cq->srq.stride  = dv.stride;
    cq->srq.tail    = dv.tail;
    cq->srq.mask    = dv.tail;
    return UCS_OK;
}

static void uct_ccbuf_mlx5_srq_post(uct_ccbuf_cq_t *cq, unsigned count)
{
    cq->srq.posted += count;
    uct_ccbuf_mlx5_record_receives(cq->srq.dbrec, cq->srq.posted);
}

static ucs_status_t uct_ccbuf_mlx5_ah_adopt(uct_ccbuf_ah_t *ah)
{
    struct mlx5dv_ah dv   = {0};
    struct mlx5dv_obj obj = {.ah = {.in = ah->ah, .out = &dv}};
    struct mlx5_wqe_av av;
    int ret;

    ret = mlx5dv_init_obj(&obj, MLX5DV_OBJ_AH);
    if (ret != 0) {
        ucs_error("mlx5dv_init_obj(AH) failed: %s", strerror(ret));
        return UCS_ERR_IO_ERROR;
    }

    UCS_STATIC_ASSERT(sizeof(av) == sizeof(ah->av));
    av               = *dv.av;
    av.key.qkey.qkey = htobe32(ah->qkey);
    memcpy(ah->av, &av, sizeof(av));
    return UCS_OK;
}

const uct_ccbuf_backend_ops_t uct_ccbuf_mlx5_ops = {
        .cq_create        = uct_ccbuf_mlx5_cq_create,
        .cq_adopt         = uct_ccbuf_mlx5_cq_adopt,
        .cq_arm           = uct_ccbuf_mlx5_cq_arm,
        .cq_purge         = uct_ccbuf_mlx5_cq_purge,
        .qp_create        = uct_ccbuf_mlx5_qp_create,
        .qp_adopt         = uct_ccbuf_mlx5_qp_adopt,
        .qp_post_receives = uct_ccbuf_mlx5_post_receives,
        .srq_adopt        = uct_ccbuf_mlx5_srq_adopt,
        .srq_post         = uct_ccbuf_mlx5_srq_post,
        .ah_adopt         = uct_ccbuf_mlx5_ah_adopt,
};

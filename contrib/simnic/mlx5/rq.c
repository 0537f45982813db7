/* SPDX-License-Identifier: BSD-3-Clause */

/* Receive queues: a queue pair's own ring, and the linked list of a shared one.
 */

#include "fault/hostile.h"
#include "mlx5/queue.h"

#include <string.h>

/* No attribute has this number: a shared queue cannot lie in the heap */
#define SIMNIC_ATTR_NONE 0xffff

#define SIMNIC_ZERO_COUNT_LENGTH (1ull << 31)


static uint32_t simnic_round_up_pow2(uint32_t value)
{
    return (value <= 1) ? 1 : (1u << (32 - __builtin_clz(value - 1)));
}

static struct ib_uverbs_query_srq_resp simnic_srq_attr(const simnic_srq_t *srq)
{
    return (struct ib_uverbs_query_srq_resp){
            .max_wr    = srq->rq.ring.count - 1,
            .max_sge   = (srq->rq.ring.stride / SIMNIC_SEGMENT_SIZE) - 1,
            .srq_limit = srq->limit};
}

int simnic_create_srq(simnic_cmd_t *cmd)
{
    uint32_t max_wr  = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_SRQ_MAX_WR);
    uint32_t max_sge = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_SRQ_MAX_SGE);
    simnic_pd_t *pd  = simnic_cmd_object(cmd, SIMNIC_KIND_pd,
                                         UVERBS_ATTR_CREATE_SRQ_PD_HANDLE);
    struct mlx5_ib_create_srq req;
    simnic_ring_t ring;
    simnic_srq_t *srq;
    int ret;

    if (simnic.no_srq || (simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_SRQ_TYPE) !=
                          IBV_SRQT_BASIC)) {
        return EOPNOTSUPP;
    }

    if ((pd == NULL) || (max_wr >= simnic_max_receives()) ||
        (max_sge > SIMNIC_MAX_SGE + 1)) {
        return EINVAL;
    }

    simnic_cmd_in(cmd, UVERBS_ATTR_UHW_IN, &req, sizeof(req));
    ring.count  = simnic_round_up_pow2(max_wr + 1);
    ring.stride = simnic_round_up_pow2(1 + SIMNIC_MAX(max_sge, 1)) *
                  SIMNIC_SEGMENT_SIZE;
    ret = simnic_ring_get(cmd, SIMNIC_ATTR_NONE, SIMNIC_ATTR_NONE, req.buf_addr,
                          req.db_addr, (uint64_t)ring.count * ring.stride,
                          &ring);
    if (ret != 0) {
        return ret;
    }

    srq = simnic_object_new(SIMNIC_KIND_srq, cmd->context);
    if (srq == NULL) {
        simnic_ring_put(&ring);
        return ENOMEM;
    }

    srq->rq.ring     = ring;
    srq->rq.pd       = pd->object.slot;
    srq->user_handle = simnic_cmd_value(cmd,
                                        UVERBS_ATTR_CREATE_SRQ_USER_HANDLE);
    ++pd->object.users;

    simnic_cmd_set_value(cmd, UVERBS_ATTR_CREATE_SRQ_HANDLE, srq->object.slot);
    simnic_cmd_out_u32(cmd, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR,
                       simnic_srq_attr(srq).max_wr);
    simnic_cmd_out_u32(cmd, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE,
                       simnic_srq_attr(srq).max_sge);
    simnic_cmd_out_u32(cmd, UVERBS_ATTR_UHW_OUT, srq->object.slot);
    return 0;
}

int simnic_modify_srq(simnic_cmd_t *cmd)
{
    struct ib_uverbs_modify_srq req;
    simnic_srq_t *srq;

    simnic_cmd_in(cmd, UVERBS_ATTR_CORE_IN, &req, sizeof(req));
    srq = simnic_cmd_lookup(cmd, SIMNIC_KIND_srq, req.srq_handle);
    if ((srq == NULL) || (req.attr_mask != IBV_SRQ_LIMIT) ||
        (req.srq_limit >= srq->rq.ring.count)) {
        return EINVAL;
    }

    srq->limit = req.srq_limit;
    return 0;
}

int simnic_query_srq(simnic_cmd_t *cmd)
{
    struct ib_uverbs_query_srq_resp resp;
    struct ib_uverbs_query_srq req;
    const simnic_srq_t *srq;

    simnic_cmd_in(cmd, UVERBS_ATTR_CORE_IN, &req, sizeof(req));
    srq = simnic_cmd_lookup(cmd, SIMNIC_KIND_srq, req.srq_handle);
    if (srq == NULL) {
        return EINVAL;
    }

    resp = simnic_srq_attr(srq);
    simnic_cmd_out(cmd, UVERBS_ATTR_CORE_OUT, &resp, sizeof(resp));
    return 0;
}

int simnic_destroy_srq(simnic_cmd_t *cmd)
{
    simnic_srq_t *srq = simnic_cmd_object(cmd, SIMNIC_KIND_srq,
                                          UVERBS_ATTR_DESTROY_SRQ_HANDLE);

    if ((srq != NULL) && (srq->object.users == 0)) {
        simnic_cmd_out_u32(cmd, UVERBS_ATTR_DESTROY_SRQ_RESP,
                           simnic_events_withdraw(&srq->object,
                                                  &srq->async_events,
                                                  srq->user_handle));
    }

    return simnic_cmd_destroy(SIMNIC_KIND_srq, srq);
}

void simnic_srq_release(simnic_srq_t *srq)
{
    --SIMNIC_AT(pd, srq->rq.pd)->object.users;
    simnic_ring_put(&srq->rq.ring);
}

static simnic_rq_t *simnic_rq_of(simnic_qp_t *qp)
{
    return (qp->srq != 0) ? &SIMNIC_AT(srq, qp->srq)->rq : &qp->rq;
}

/* The number of receives that wait, or -1 if the queue cannot be used */
static int simnic_rq_available(simnic_qp_t *qp)
{
    simnic_rq_t *rq = simnic_rq_of(qp);
    uint32_t producer;
    uint16_t count;

    if (simnic_record_read(&rq->ring, MLX5_RCV_DBR, &producer) != 0) {
        return -1;
    }

    count = producer - rq->consumed + rq->num_taken;
    if (count <= rq->ring.count) {
        return count;
    }

    simnic_violation(&qp->object,
                     "QP %#x: receive ring overrun: %u posted, %u entries",
                     qp->qpn, count, rq->ring.count);
    rq->consumed  = producer;
    rq->num_taken = 0;
    simnic_qp_fail(qp, IBV_EVENT_QP_FATAL);
    return -1;
}

uint8_t simnic_rq_check(simnic_qp_t *qp)
{
    int available = simnic_rq_available(qp);

    if (available < 0) {
        return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    }

    return (available == 0) ? MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR : 0;
}

static void simnic_srq_check_limit(simnic_qp_t *qp)
{
    simnic_srq_t *srq = SIMNIC_AT(srq, qp->srq);

    if ((srq->limit != 0) && (simnic_rq_available(qp) < (int)srq->limit)) {
        srq->limit = 0;
        simnic_async_event(&srq->object, &srq->async_events, srq->user_handle,
                           IBV_EVENT_SRQ_LIMIT_REACHED);
    }
}

static simnic_mem_t simnic_rq_entry(const simnic_rq_t *rq, uint16_t index)
{
    return simnic_mem_at(rq->ring.entries,
                         (uint64_t)(index % rq->ring.count) * rq->ring.stride);
}

/* Messages take receives in the order in which they arrive. Out of order, that
 * is several at once; libmlx5 leaves half of the ring free for it. */
static void simnic_rq_advance(simnic_qp_t *qp)
{
    simnic_rq_t *rq = simnic_rq_of(qp);
    int most        = SIMNIC_MIN(rq->ring.count / 2, SIMNIC_OOO_DEPTH);
    int available   = simnic_qp_reorders(qp) ? simnic_rq_available(qp) : 1;
    struct mlx5_wqe_srq_next_seg link = {0};
    unsigned count                    = 1;

    if ((available > 1) && (most > 1)) {
        count += simnic_random(&simnic.late_random) %
                 SIMNIC_MIN(available, most);
    }

    for (; count > 0; --count) {
        rq->taken[rq->num_taken++] = rq->head;
        ++rq->consumed;
        if (qp->srq != 0) {
            simnic_dma_read(&link, simnic_rq_entry(rq, rq->head), sizeof(link));
            rq->head = be16toh(link.next_wqe_index) % rq->ring.count;
        } else {
            ++rq->head;
        }
    }
}

/* The index of the receive for the message that completes next */
static uint16_t simnic_rq_choose(simnic_qp_t *qp)
{
    simnic_rq_t *rq = simnic_rq_of(qp);
    unsigned choice = 0;
    uint16_t index;

    if (rq->num_taken == 0) {
        simnic_rq_advance(qp);
    }

    if (simnic_qp_reorders(qp) && (rq->num_taken > 1)) {
        choice = simnic_random(&simnic.late_random) % rq->num_taken;
        SIMNIC_COUNT(&qp->object, ooo_receives, choice != 0);
    }

    index = rq->taken[choice];
    memmove(&rq->taken[choice], &rq->taken[choice + 1],
            (--rq->num_taken - choice) * sizeof(rq->taken[0]));
    return index;
}

/* Takes the next receive, and returns the number of its scatter entries. */
static unsigned simnic_rq_take(simnic_qp_t *qp, simnic_cqe_t *cqe,
                               struct mlx5_wqe_data_seg *segments)
{
    const simnic_rq_t *rq = simnic_rq_of(qp);
    uint32_t size         = rq->ring.stride;
    simnic_mem_t entry;

    cqe->wqe_index = simnic_rq_choose(qp);
    entry          = simnic_rq_entry(rq, cqe->wqe_index);
    if (qp->srq != 0) {
        entry = simnic_mem_at(entry, sizeof(struct mlx5_wqe_srq_next_seg));
        size -= sizeof(struct mlx5_wqe_srq_next_seg);
        SIMNIC_COUNT(&qp->object, srq_receives, 1);
        simnic_srq_check_limit(qp);
    }

    return ((segments != NULL) &&
            (simnic_dma_read(segments, entry, size) == 0)) ?
                   size / SIMNIC_SEGMENT_SIZE :
                   0;
}

/* Like the device, looks only at the entries that the message reaches. */
static uint8_t
simnic_rq_place(simnic_qp_t *qp, const simnic_sg_t *payload, simnic_cqe_t *cqe)
{
    struct mlx5_wqe_data_seg
            segments[SIMNIC_MAX_RECV_WQE / SIMNIC_SEGMENT_SIZE];
    unsigned count = simnic_rq_take(qp, cqe, segments);
    simnic_sg_t target;
    uint64_t length;
    unsigned i;

    simnic_sg_clear(&target);
    for (i = 0; target.length < payload->length; ++i) {
        if ((i == count) || (be32toh(segments[i].lkey) == MLX5_INVALID_LKEY)) {
            return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
        }

        length = be32toh(segments[i].byte_count);
        length = (length != 0) ? length : SIMNIC_ZERO_COUNT_LENGTH;
        if (!simnic_mr_resolve(simnic_rq_of(qp)->pd, be32toh(segments[i].lkey),
                               be64toh(segments[i].addr),
                               SIMNIC_MIN(length,
                                          payload->length - target.length),
                               IBV_ACCESS_LOCAL_WRITE, &target)) {
            return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
        }
    }

    if (qp->scatter_receives) {
        simnic_cq_scatter(SIMNIC_AT(cq, qp->recv_cq), payload->length, cqe,
                          &target);
    }

    if (target.count != 0) {
        simnic_tamper_later(target.entries[0].mem, target.entries[0].length);
    }

    return (simnic_sg_copy(&target, payload, 0, payload->length) != 0) ?
                   MLX5_CQE_SYNDROME_LOCAL_PROT_ERR :
                   0;
}

uint8_t simnic_rq_deliver(simnic_qp_t *qp, const simnic_sg_t *payload,
                          simnic_cqe_t *cqe)
{
    if (payload != NULL) {
        cqe->syndrome = simnic_rq_place(qp, payload, cqe);
    } else {
        simnic_rq_take(qp, cqe, NULL);
    }

    cqe->opcode = (cqe->syndrome != 0) ? MLX5_CQE_RESP_ERR : cqe->opcode;
    simnic_qp_complete(qp, qp->recv_cq, cqe);
    if (cqe->syndrome == 0) {
        return 0;
    }

    simnic_qp_set_error(qp);
    return (cqe->syndrome == MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR) ?
                   MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR :
                   MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
}

static uint16_t simnic_rq_waiting(const simnic_rq_t *rq)
{
    uint32_t producer;

    return ((rq->ring.count != 0) &&
            (simnic_record_read(&rq->ring, MLX5_RCV_DBR, &producer) == 0)) ?
                   (producer - rq->consumed + rq->num_taken) :
                   0;
}

void simnic_rq_count_waiting(simnic_objects_t *objects)
{
    const __auto_type tables = simnic.fabric->tables;
    const simnic_srq_t *srq;
    const simnic_qp_t *qp;
    uint32_t slot;

    for (slot = 1; slot <= tables[SIMNIC_KIND_qp].last_used; ++slot) {
        qp = simnic_object_get(SIMNIC_KIND_qp, slot);
        if ((qp != NULL) && (qp->object.process == simnic.self) &&
            (qp->type == IBV_QPT_RC)) {
            objects->rc_receives += simnic_rq_waiting(&qp->rq);
        }
    }

    for (slot = 1; slot <= tables[SIMNIC_KIND_srq].last_used; ++slot) {
        srq = simnic_object_get(SIMNIC_KIND_srq, slot);
        if ((srq != NULL) && (srq->object.process == simnic.self)) {
            objects->srq_receives += simnic_rq_waiting(&srq->rq);
        }
    }
}

void simnic_rq_flush(simnic_qp_t *qp)
{
    simnic_cqe_t cqe = {.syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR};
    int count;

    for (count = simnic_rq_available(qp); count > 0; --count) {
        simnic_rq_deliver(qp, NULL, &cqe);
    }
}

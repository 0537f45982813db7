/* SPDX-License-Identifier: BSD-3-Clause */

/* Work requests, doorbells and completions, written and read by hand. */

#include "nic_test.h"

#define SEGMENT_SIZE 16


static void wqe_append(end_t *end, const void *data, size_t size)
{
    memcpy(end->last_wqe + end->last_size, data, size);
    end->last_size += size;
}

static void wqe_append_headers(end_t *end, const request_t *request)
{
    struct mlx5_wqe_raddr_seg remote = {
            .raddr = htobe64(end->peer.address + request->remote_offset),
            .rkey  = htobe32(request->rkey ? request->rkey : end->peer.rkey)};
    struct mlx5_wqe_atomic_seg atomic = {htobe64(request->operand),
                                         htobe64(request->compare)};

    if (end->options.datagram) {
        wqe_append(end, &end->av, sizeof(end->av));
    } else if ((request->opcode != MLX5_OPCODE_SEND) &&
               (request->opcode != MLX5_OPCODE_SEND_IMM) &&
               (request->opcode != MLX5_OPCODE_NOP)) {
        wqe_append(end, &remote, sizeof(remote));
    }

    if ((request->opcode == MLX5_OPCODE_ATOMIC_FA) ||
        (request->opcode == MLX5_OPCODE_ATOMIC_CS)) {
        wqe_append(end, &atomic, sizeof(atomic));
    }
}

void wqe_build(end_t *end, request_t request)
{
    struct mlx5_wqe_data_seg pointer;
    uint32_t inline_header;

    memset(end->last_wqe, 0, sizeof(end->last_wqe));
    end->last_size = sizeof(struct mlx5_wqe_ctrl_seg);
    wqe_append_headers(end, &request);

    if (request.inline_text != NULL) {
        inline_header = htobe32(strlen(request.inline_text) | MLX5_INLINE_SEG);
        wqe_append(end, &inline_header, sizeof(inline_header));
        wqe_append(end, request.inline_text, strlen(request.inline_text));
        end->last_size += -end->last_size % SEGMENT_SIZE;
    }

    if (request.length != 0) {
        mlx5dv_set_data_seg(&pointer, request.length,
                            request.lkey ? request.lkey : end->host->mr->lkey,
                            (uintptr_t)end->data + request.offset);
        wqe_append(end, &pointer, sizeof(pointer));
    }

    mlx5dv_set_ctrl_seg((void *)end->last_wqe, end->send_producer,
                        request.opcode, 0, end->qp->qp_num,
                        request.flags |
                                (request.unsignaled ? 0 :
                                                      MLX5_WQE_CTRL_CQ_UPDATE),
                        end->last_size / SEGMENT_SIZE, 0, htobe32(request.imm));
    end->last_size += -end->last_size % MLX5_SEND_WQE_BB;
}

void wqe_store(end_t *end)
{
    unsigned offset, block;

    for (offset = 0; offset < end->last_size; offset += MLX5_SEND_WQE_BB) {
        block = end->send_producer++ % end->dv.sq.wqe_cnt;
        memcpy((char *)end->dv.sq.buf + (block * MLX5_SEND_WQE_BB),
               end->last_wqe + offset, MLX5_SEND_WQE_BB);
    }
}

static void record_store(__be32 *record, uint32_t value)
{
    __atomic_store_n(record, htobe32(value), __ATOMIC_SEQ_CST);
}

void record_update(end_t *end)
{
    record_store(&end->dv.dbrec[MLX5_SND_DBR], end->send_producer);
}

void *register_next(end_t *end)
{
    end->host->bf_offset ^= end->dv.bf.size;
    return (char *)end->dv.bf.reg + end->host->bf_offset;
}

void ring(end_t *end)
{
    uint64_t doorbell;

    memcpy(&doorbell, end->last_wqe, sizeof(doorbell));
    record_update(end);
    *(volatile uint64_t *)register_next(end) = doorbell;
}

void ring_blueflame(end_t *end)
{
    record_update(end);
    memcpy(register_next(end), end->last_wqe, end->last_size);
}

void enqueue(end_t *end, request_t request)
{
    wqe_build(end, request);
    wqe_store(end);
}

void post(end_t *end, request_t request)
{
    enqueue(end, request);
    ring(end);
}

uint8_t execute(end_t *end, request_t request)
{
    post(end, request);
    return cq_wait_syndrome(&end->send_cq);
}

void post_receive(end_t *end, size_t offset, uint32_t length)
{
    unsigned index = end->recv_producer++ % end->dv.rq.wqe_cnt;

    mlx5dv_set_data_seg((void *)((char *)end->dv.rq.buf +
                                 (index * end->dv.rq.stride)),
                        length,
                        length ? end->host->mr->lkey : MLX5_INVALID_LKEY,
                        (uintptr_t)end->data + offset);
    record_store(&end->dv.dbrec[MLX5_RCV_DBR], end->recv_producer);
}

struct mlx5_cqe64 *cq_peek(const cq_t *cq)
{
    unsigned index         = cq->consumed % cq->dv.cqe_cnt;
    struct mlx5_cqe64 *cqe = (struct mlx5_cqe64 *)((char *)cq->dv.buf +
                                                   ((index + 1) *
                                                    cq->dv.cqe_size)) -
                             1;
    uint8_t op_own = __atomic_load_n(&cqe->op_own, __ATOMIC_ACQUIRE);

    return (((op_own >> 4) != MLX5_CQE_INVALID) &&
            ((op_own & 1) == ((cq->consumed / cq->dv.cqe_cnt) & 1))) ?
                   cqe :
                   NULL;
}

struct mlx5_cqe64 cq_wait(cq_t *cq)
{
    const struct mlx5_cqe64 *entry;
    struct mlx5_cqe64 cqe;

    while ((entry = cq_peek(cq)) == NULL) {
        usleep(1);
    }

    cqe = *entry;
    record_store(&cq->dv.dbrec[0], ++cq->consumed);
    return cqe;
}

uint8_t cq_wait_syndrome(cq_t *cq)
{
    struct mlx5_cqe64 cqe = cq_wait(cq);
    struct mlx5_err_cqe error;

    memcpy(&error, &cqe, sizeof(error));
    return (mlx5dv_get_cqe_opcode(&cqe) >= MLX5_CQE_REQ_ERR) ? error.syndrome :
                                                               0;
}

void cq_arm(cq_t *cq, unsigned sequence, bool solicited)
{
    uint64_t command = (sequence << 28) | cq->consumed |
                       (solicited ? MLX5_CQ_DB_REQ_NOT_SOL :
                                    MLX5_CQ_DB_REQ_NOT);

    record_store(&cq->dv.dbrec[1], command);
    *(volatile uint64_t *)((char *)cq->dv.cq_uar + MLX5_CQ_DOORBELL) = htobe64(
            (command << 32) | cq->dv.cqn);
}

/* SPDX-License-Identifier: BSD-3-Clause */

/* Decoding and checking the send work requests of an mlx5 ring. */

#include "mlx5/queue.h"

#define SIMNIC_SEGMENTS_MASK   0x3f
#define SIMNIC_COMPACT_AV_SIZE 16

static const struct {
    uint8_t opcode;
    simnic_op_t op;
    bool has_imm;
} simnic_opcodes[] = {
        {MLX5_OPCODE_SEND, SIMNIC_OP_SEND, false},
        {MLX5_OPCODE_SEND_IMM, SIMNIC_OP_SEND, true},
        {MLX5_OPCODE_RDMA_WRITE, SIMNIC_OP_WRITE, false},
        {MLX5_OPCODE_RDMA_WRITE_IMM, SIMNIC_OP_WRITE, true},
        {MLX5_OPCODE_RDMA_READ, SIMNIC_OP_READ, false},
        {MLX5_OPCODE_ATOMIC_FA, SIMNIC_OP_ATOMIC, false},
        {MLX5_OPCODE_ATOMIC_CS, SIMNIC_OP_ATOMIC, false},
        {MLX5_OPCODE_NOP, SIMNIC_OP_NOP, false},
};


void simnic_wqe_read(const simnic_qp_t *qp, uint16_t index, void *data,
                     size_t size)
{
    const simnic_ring_t *ring = &qp->send_ring;
    size_t ring_size          = (size_t)ring->count * ring->stride;
    size_t offset             = (size_t)(index % ring->count) * ring->stride;
    size_t first              = SIMNIC_MIN(size, ring_size - offset);

    simnic_dma_read(data, simnic_mem_at(ring->entries, offset), first);
    if (first < size) {
        simnic_dma_read((char *)data + first, ring->entries,
                        SIMNIC_MIN(size - first, ring_size));
    }
}

uint32_t simnic_wqe_size(const struct mlx5_wqe_ctrl_seg *ctrl)
{
    return (be32toh(ctrl->qpn_ds) & SIMNIC_SEGMENTS_MASK) * SIMNIC_SEGMENT_SIZE;
}

static const void *simnic_wqe_take(simnic_wqe_t *wqe, size_t size)
{
    wqe->data_offset += size;
    return wqe->raw + wqe->data_offset - size;
}

static bool simnic_wqe_decode_opcode(simnic_wqe_t *wqe)
{
    unsigned i;

    for (i = 0; i < SIMNIC_ARRAY_SIZE(simnic_opcodes); ++i) {
        if (simnic_opcodes[i].opcode == wqe->opcode) {
            wqe->op      = simnic_opcodes[i].op;
            wqe->has_imm = simnic_opcodes[i].has_imm;
            return true;
        }
    }

    return false;
}

static const char *
simnic_wqe_decode_headers(const simnic_qp_t *qp, simnic_wqe_t *wqe)
{
    wqe->data_offset = sizeof(wqe->ctrl);
    if (wqe->op == SIMNIC_OP_NOP) {
        wqe->data_offset = wqe->size;
    } else if (qp->type == IBV_QPT_UD) {
        if (wqe->op != SIMNIC_OP_SEND) {
            return "its opcode is not for UD";
        }

        wqe->av = simnic_wqe_take(wqe, SIMNIC_COMPACT_AV_SIZE);
        if (be32toh(wqe->av->dqp_dct) & MLX5_EXTENDED_UD_AV) {
            simnic_wqe_take(wqe, sizeof(*wqe->av) - SIMNIC_COMPACT_AV_SIZE);
        }
    } else if (wqe->op != SIMNIC_OP_SEND) {
        wqe->remote = simnic_wqe_take(wqe, sizeof(*wqe->remote));
        if (wqe->op == SIMNIC_OP_ATOMIC) {
            wqe->atomic = simnic_wqe_take(wqe, sizeof(*wqe->atomic));
        }
    }

    if (simnic_wqe_fetches(wqe) && (qp->attr.max_rd_atomic == 0)) {
        return "a read or atomic needs max_rd_atomic above 0";
    }

    return (wqe->data_offset > wqe->size) ? "it is too short for its opcode" :
                                            NULL;
}

/* Reads the data segment at *offset, and steps over it. */
static const struct mlx5_wqe_data_seg *
simnic_wqe_segment(const simnic_wqe_t *wqe, uint64_t *offset, uint32_t *length,
                   bool *is_inline)
{
    const struct mlx5_wqe_data_seg *segment = (const void *)(wqe->raw +
                                                             *offset);
    uint32_t count                          = be32toh(segment->byte_count);

    *is_inline = count & MLX5_INLINE_SEG;
    *length    = count & ~MLX5_INLINE_SEG;
    *offset += *is_inline ?
                       ((sizeof(count) + *length + SIMNIC_SEGMENT_SIZE - 1) &
                        ~(SIMNIC_SEGMENT_SIZE - 1ull)) :
                       SIMNIC_SEGMENT_SIZE;
    return segment;
}

static const char *simnic_wqe_check_data(const simnic_wqe_t *wqe)
{
    uint64_t offset = wqe->data_offset;
    uint64_t total  = 0;
    uint32_t length;
    bool is_inline;

    while (offset < wqe->size) {
        simnic_wqe_segment(wqe, &offset, &length, &is_inline);
        total += length;
        if (offset > wqe->size) {
            return "its inline data runs past its end";
        }

        if (is_inline && simnic_wqe_fetches(wqe)) {
            return "a read or atomic cannot have inline data";
        }

        if (!is_inline && (length == 0)) {
            return "a data segment of length 0 means 2 GiB to the device";
        }
    }

    return ((wqe->op == SIMNIC_OP_ATOMIC) && (total != sizeof(uint64_t))) ?
                   "an atomic needs 8 bytes for its result" :
                   NULL;
}

const char *
simnic_wqe_fetch(const simnic_qp_t *qp, uint16_t index, simnic_wqe_t *wqe)
{
    const char *fault;
    uint32_t blocks;

    simnic_wqe_read(qp, index, wqe->raw, MLX5_SEND_WQE_BB);
    wqe->index  = index;
    wqe->opcode = be32toh(wqe->ctrl.opmod_idx_opcode);
    wqe->op     = SIMNIC_OP_NOP;
    wqe->size   = simnic_wqe_size(&wqe->ctrl);
    wqe->blocks = 1;

    blocks = (wqe->size + MLX5_SEND_WQE_BB - 1) / MLX5_SEND_WQE_BB;
    if ((blocks == 0) || (blocks > (uint16_t)(qp->sq.rung - index))) {
        return "its size is 0, or reaches past the doorbell record";
    }

    wqe->blocks = blocks;
    if (blocks > 1) {
        simnic_wqe_read(qp, index + 1, wqe->raw + MLX5_SEND_WQE_BB,
                        wqe->size - MLX5_SEND_WQE_BB);
    }

    if ((be32toh(wqe->ctrl.opmod_idx_opcode) >> 8) != index) {
        return "its index is not its place in the ring, or it has an opmod";
    }

    if ((be32toh(wqe->ctrl.qpn_ds) >> 8) != qp->qpn) {
        return "it names another QP";
    }

    if (!simnic_wqe_decode_opcode(wqe)) {
        return "its opcode is unknown";
    }

    if (simnic_device_of(&qp->object)->hardened &&
        ((wqe->op == SIMNIC_OP_SEND) ||
         (wqe->opcode == MLX5_OPCODE_ATOMIC_CS))) {
        return "a hardened device has no send and no compare-swap";
    }

    fault = simnic_wqe_decode_headers(qp, wqe);
    return (fault != NULL) ? fault : simnic_wqe_check_data(wqe);
}

uint8_t simnic_wqe_resolve(const simnic_qp_t *qp, simnic_wqe_t *wqe)
{
    uint32_t access = simnic_wqe_fetches(wqe) ? IBV_ACCESS_LOCAL_WRITE : 0;
    uint64_t offset = wqe->data_offset;
    const struct mlx5_wqe_data_seg *segment;
    uint32_t length;
    bool is_inline;

    simnic_sg_clear(&wqe->local);
    while (offset < wqe->size) {
        segment = simnic_wqe_segment(wqe, &offset, &length, &is_inline);
        if (is_inline) {
            simnic_sg_add(&wqe->local,
                          simnic_mem_at(simnic_mem_local(segment),
                                        sizeof(segment->byte_count)),
                          length);
        } else if (!simnic_mr_resolve(qp->pd, be32toh(segment->lkey),
                                      be64toh(segment->addr), length, access,
                                      &wqe->local)) {
            return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
        }
    }

    return (wqe->local.length > SIMNIC_MAX_MESSAGE) ?
                   MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR :
                   0;
}

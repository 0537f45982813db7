/* SPDX-License-Identifier: BSD-3-Clause */

/* Hostile mode's forged completions, in the ConnectX's format. */

#include "fault/hostile.h"
#include "mlx5/queue.h"

#define SIMNIC_CQE_OPCODE_SHIFT 4
#define SIMNIC_CQE_FORMAT_SHIFT 2
#define SIMNIC_CQE_FLAGS_MASK   0xfu


/* Another queue pair of the same completion queue, if a draw finds one */
static uint32_t simnic_hostile_other_qpn(uint32_t qpn)
{
    const simnic_qp_t *qp = simnic_qp_find(qpn);
    const uint32_t slots  = simnic.fabric->tables[SIMNIC_KIND_qp].last_used;
    const simnic_qp_t *other;
    uint32_t slot;

    for (slot = 1 + simnic_hostile_below(slots);
         (qp != NULL) && (slot <= slots); ++slot) {
        other = simnic_object_get(SIMNIC_KIND_qp, slot);
        if ((other != NULL) && (other != qp) &&
            (other->recv_cq == qp->recv_cq)) {
            return other->qpn;
        }
    }

    return simnic_hostile_number(qpn) & SIMNIC_24_BITS;
}

unsigned simnic_hostile_forge(struct mlx5_cqe64 *cqe)
{
    const simnic_act_t act = simnic_hostile_draw(SIMNIC_ACTS_ON_COMPLETIONS);
    const uint32_t word    = be32toh(cqe->sop_drop_qpn);

    switch (act) {
    case SIMNIC_ACT_OPCODE:
        /* Half of them stay among the four lowest, which are the usual ones */
        cqe->op_own ^=
                (1 + simnic_hostile_below(simnic_hostile_below(2) ? 3 : 15))
                << SIMNIC_CQE_OPCODE_SHIFT;
        break;
    case SIMNIC_ACT_SCATTER:
        cqe->op_own ^= (1 + simnic_hostile_below(3)) << SIMNIC_CQE_FORMAT_SHIFT;
        break;
    case SIMNIC_ACT_LENGTH:
        cqe->byte_cnt = htobe32(simnic_hostile_number(be32toh(cqe->byte_cnt)));
        break;
    case SIMNIC_ACT_COUNTER:
        cqe->wqe_counter = htobe16(
                simnic_hostile_number(be16toh(cqe->wqe_counter)));
        break;
    case SIMNIC_ACT_QUEUE_PAIR:
        cqe->sop_drop_qpn = htobe32(
                (word & ~SIMNIC_24_BITS) |
                simnic_hostile_other_qpn(word & SIMNIC_24_BITS));
        break;
    case SIMNIC_ACT_SYNDROME:
        cqe->op_own = (cqe->op_own & SIMNIC_CQE_FLAGS_MASK) |
                      ((simnic_hostile_below(2) ? MLX5_CQE_REQ_ERR :
                                                  MLX5_CQE_RESP_ERR)
                       << SIMNIC_CQE_OPCODE_SHIFT);
        ((uint8_t *)cqe)[offsetof(struct mlx5_err_cqe, syndrome)] =
                simnic_hostile_below(simnic_hostile_below(2) ? 0x18 : 0x100);
        break;
    case SIMNIC_ACT_IMMEDIATE:
        cqe->imm_inval_pkey = htobe32(
                simnic_hostile_number(be32toh(cqe->imm_inval_pkey)));
        break;
    case SIMNIC_ACT_DUPLICATE:
        break;
    default:
        return 1;
    }

    simnic_hostile_count(act);
    return (act == SIMNIC_ACT_DUPLICATE) ? 2 : 1;
}

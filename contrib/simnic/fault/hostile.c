/* SPDX-License-Identifier: BSD-3-Clause */

/* Hostile mode's draws and counts, and forged completions. */

#include "fault/hostile.h"

#define SIMNIC_CQE_OPCODE_SHIFT 4
#define SIMNIC_CQE_FORMAT_SHIFT 2
#define SIMNIC_CQE_FLAGS_MASK   0xfu
#define SIMNIC_MAX_ALTERED      8

/* Half of all changes fall here, where headers are */
#define SIMNIC_HEADER_BYTES 32

static uint64_t simnic_act_counts[SIMNIC_NUM_ACTS];


void simnic_set_hostile(uint64_t seed, double percent, uint32_t acts)
{
    sigset_t mask;

    if (simnic_enter(&mask)) {
        simnic.hostile.acts    = (seed != 0) ? acts : 0;
        simnic.hostile.percent = percent;
        simnic.hostile.random  = seed;
        simnic_leave(&mask);
    }
}

uint64_t simnic_hostile_acts(simnic_act_t act)
{
    return (act < SIMNIC_NUM_ACTS) ?
                   __atomic_load_n(&simnic_act_counts[act], __ATOMIC_RELAXED) :
                   0;
}

void simnic_hostile_count(simnic_act_t act)
{
    __atomic_add_fetch(&simnic_act_counts[act], 1, __ATOMIC_RELAXED);
}

uint64_t simnic_hostile_below(uint64_t limit)
{
    return simnic_random(&simnic.hostile.random) % limit;
}

simnic_act_t simnic_hostile_draw(uint32_t acts)
{
    unsigned skipped;

    acts &= simnic.hostile.acts;
    if ((acts == 0) ||
        !simnic_chance(&simnic.hostile.random, simnic.hostile.percent)) {
        return SIMNIC_ACT_NONE;
    }

    for (skipped = simnic_hostile_below(__builtin_popcount(acts)); skipped > 0;
         --skipped) {
        acts &= acts - 1;
    }

    return __builtin_ctz(acts);
}

void simnic_hostile_alter(uint8_t *data, size_t length)
{
    size_t reach  = simnic_hostile_below(2) ?
                            SIMNIC_MIN(length, SIMNIC_HEADER_BYTES) :
                            length;
    size_t offset = simnic_hostile_below(reach);
    size_t end    = offset + 1 + simnic_hostile_below(SIMNIC_MAX_ALTERED);

    if (simnic_hostile_below(2)) {
        data[offset] ^= 1u << simnic_hostile_below(CHAR_BIT);
        return;
    }

    for (; offset < SIMNIC_MIN(end, length); ++offset) {
        data[offset] ^= 1 + simnic_hostile_below(UINT8_MAX);
    }
}

bool simnic_hostile_skips(void)
{
    if (simnic_hostile_draw(SIMNIC_ACT_BIT(EARLY_SUCCESS)) == SIMNIC_ACT_NONE) {
        return false;
    }

    simnic_hostile_count(SIMNIC_ACT_EARLY_SUCCESS);
    return true;
}

uint32_t simnic_hostile_number(uint32_t value)
{
    switch (simnic_hostile_below(4)) {
    case 0:
        return value + 1 + simnic_hostile_below(4);
    case 1:
        return value - 1 - simnic_hostile_below(4);
    case 2:
        return ((value != 0) && simnic_hostile_below(2)) ? 0 : UINT32_MAX;
    default:
        return value ^ (1u << simnic_hostile_below(16)) ^
               (simnic_hostile_below(2) << 31);
    }
}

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

/* SPDX-License-Identifier: BSD-3-Clause */

/* Hostile mode's forged completions, in the EFA's format. */

#include "efa/efa.h"
#include "fault/hostile.h"


unsigned simnic_efa_forge(simnic_efa_cqe_t *cqe)
{
    /* No payload comes in a completion */
    const simnic_act_t act = simnic_hostile_draw(SIMNIC_ACTS_ON_COMPLETIONS &
                                                 ~SIMNIC_ACT_BIT(SCATTER));

    switch (act) {
    case SIMNIC_ACT_OPCODE:
        /* The queue, the operation, or a mark; the phase is set later */
        cqe->flags ^= 2u << simnic_hostile_below(CHAR_BIT - 1);
        break;
    case SIMNIC_ACT_LENGTH:
        cqe->length = simnic_hostile_number(cqe->length);
        break;
    case SIMNIC_ACT_COUNTER:
        cqe->id = simnic_hostile_number(cqe->id);
        break;
    case SIMNIC_ACT_QUEUE_PAIR:
        if ((cqe->flags & SIMNIC_EFA_CQE_RECV) && simnic_hostile_below(2)) {
            cqe->source_qpn = simnic_hostile_number(cqe->source_qpn);
        } else {
            cqe->qpn = simnic_hostile_number(cqe->qpn);
        }
        break;
    case SIMNIC_ACT_SYNDROME:
        cqe->status ^= 1 + simnic_hostile_below(
                                   simnic_hostile_below(2) ? 0xf : UINT8_MAX);
        break;
    case SIMNIC_ACT_IMMEDIATE:
        cqe->imm = simnic_hostile_number(cqe->imm);
        break;
    case SIMNIC_ACT_DUPLICATE:
        break;
    default:
        return 1;
    }

    simnic_hostile_count(act);
    return (act == SIMNIC_ACT_DUPLICATE) ? 2 : 1;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Out-of-order data placement: the capability, and writes that land before
 * their turn. Such a write is still issued in the order of the ring, with
 * nothing left to copy. So completions keep their order, and a read or an
 * atomic finds all that came before it. rq.c chooses the receives.
 */

#include "mlx5/queue.h"

/* The firmware's QUERY_HCA_CAP, and its page of current general capabilities */
#define SIMNIC_QUERY_CAPS   0x100
#define SIMNIC_CAPS_GENERAL 1
#define SIMNIC_CAPS_SIZE    4112

/* dp_ordering_ooo_all_rc, in the reply */
#define SIMNIC_CAP_OOO_RC_BYTE 0x76
#define SIMNIC_CAP_OOO_RC_BIT  0x08

/* At each step of the queue, one in this many of the later writes lands */
#define SIMNIC_OOO_ODDS 3


/* The kernel lets this one command through to a context without DEVX. */
int simnic_devx_other(simnic_cmd_t *cmd)
{
    uint8_t reply[SIMNIC_CAPS_SIZE] = {0};
    struct {
        uint16_t opcode;
        uint16_t unused[2];
        uint16_t modifier;
    } req;

    simnic_cmd_in(cmd, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, &req, sizeof(req));
    if (be16toh(req.opcode) != SIMNIC_QUERY_CAPS) {
        return EOPNOTSUPP;
    }

    if ((be16toh(req.modifier) == SIMNIC_CAPS_GENERAL) && !simnic.no_ooo) {
        reply[SIMNIC_CAP_OOO_RC_BYTE] = SIMNIC_CAP_OOO_RC_BIT;
    }

    simnic_cmd_out(cmd, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT, reply, sizeof(reply));
    return 0;
}

void simnic_ooo_place_ahead(simnic_qp_t *qp, const simnic_wqe_t *due)
{
    simnic_sq_t *sq    = &qp->sq;
    unsigned reach     = SIMNIC_MIN((uint16_t)(sq->rung - sq->issued),
                                    sizeof(sq->landed) * CHAR_BIT);
    bool follows_fetch = (sq->reads != 0) || simnic_wqe_fetches(due);
    simnic_wqe_t wqe;
    unsigned offset;

    for (offset = due->blocks; offset < reach; offset += wqe.blocks) {
        if ((simnic_wqe_fetch(qp, sq->issued + offset, &wqe) != NULL) ||
            simnic_wqe_is_strongly_ordered(&wqe) ||
            (follows_fetch && (wqe.ctrl.fm_ce_se & MLX5_WQE_CTRL_FENCE))) {
            return;
        }

        follows_fetch |= simnic_wqe_fetches(&wqe);
        if ((wqe.op == SIMNIC_OP_WRITE) && !(sq->landed & (1ull << offset)) &&
            (simnic_random(&simnic.late_random) % SIMNIC_OOO_ODDS == 0) &&
            (simnic_wqe_resolve(qp, &wqe) == 0) &&
            simnic_rc_place_early(qp, &wqe)) {
            sq->landed |= 1ull << offset;
            SIMNIC_COUNT(&qp->object, ooo_writes, 1);
        }
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

/* Unreliable datagrams, and the seeded faults of the wire that they cross. */

#include "hostile.h"

#include <string.h>

#define SIMNIC_MAX_MTU         4096
#define SIMNIC_QKEY_FROM_QP    0x80000000u
#define SIMNIC_AV_HAS_GRH      (1u << 30)
#define SIMNIC_AV_FLOW_MASK    0xfffffu
#define SIMNIC_CQE_HAS_GRH     (1u << 28)
#define SIMNIC_GRH_VERSION     (6u << 28)
#define SIMNIC_GRH_NEXT_HEADER 0x1b
#define SIMNIC_UD_HEADERS      24 /* BTH, DETH and ICRC */

/* How long a reordered datagram waits for another to overtake it */
#define SIMNIC_MAX_HOLD (2 * SIMNIC_MSEC)

/* Hostile mode replays one of this many */
#define SIMNIC_MAX_REPLAYED 128

typedef struct {
    uint16_t dlid;
    uint32_t qpn;
    uint32_t qkey;
    simnic_cqe_t cqe;
    /* What a receive gets: the payload follows the GRH, valid or not */
    struct ibv_grh grh;
    uint8_t payload[SIMNIC_MAX_MTU];
} simnic_datagram_t;

static simnic_datagram_t simnic_held;
static uint64_t simnic_held_due = SIMNIC_NEVER;


void simnic_ud_after_fork(void)
{
    simnic_held_due = SIMNIC_NEVER;
}

static void simnic_ud_deliver(const simnic_datagram_t *datagram)
{
    simnic_cqe_t cqe = datagram->cqe;
    simnic_qp_t *qp  = simnic_qp_route(datagram->dlid,
                                      (cqe.source & SIMNIC_CQE_HAS_GRH) ?
                                               &datagram->grh.dgid :
                                               NULL,
                                       datagram->qpn, IBV_QPT_UD);
    simnic_sg_t sg;

    if ((qp != NULL) && (qp->attr.qkey == datagram->qkey) &&
        (cqe.length - sizeof(datagram->grh) <=
         simnic_mtu_bytes(simnic_qp_port(qp)->mtu)) &&
        (simnic_rq_check(qp) == 0)) {
        simnic_sg_single(&sg, simnic_mem_local(&datagram->grh), cqe.length);
        simnic_rq_deliver(qp, &sg, &cqe);
    }
}

uint64_t simnic_ud_release_held(uint64_t now)
{
    if ((simnic_held_due != SIMNIC_NEVER) && (simnic_held_due <= now)) {
        simnic_held_due = SIMNIC_NEVER;
        simnic_ud_deliver(&simnic_held);
    }

    return simnic_held_due;
}

static bool simnic_ud_chance(double percent)
{
    return simnic_chance(&simnic.datagrams.random, percent);
}

/* Whatever is replayed, reflected or misdelivered comes besides the original.
 * Returns whether that is to be held back. */
static bool simnic_ud_tamper(simnic_datagram_t *datagram)
{
    static simnic_datagram_t earlier[SIMNIC_MAX_REPLAYED];
    static uint64_t count;
    const simnic_act_t act = simnic_hostile_draw(SIMNIC_ACTS_ON_MESSAGES);
    const size_t length    = datagram->cqe.length - sizeof(datagram->grh);
    simnic_datagram_t copy = *datagram;
    const simnic_datagram_t *other;

    earlier[count++ % SIMNIC_MAX_REPLAYED] = copy;
    other                                  = &earlier[simnic_hostile_below(
            SIMNIC_MIN(count, SIMNIC_MAX_REPLAYED))];
    if ((act == SIMNIC_ACT_ALTER) && (length != 0)) {
        simnic_hostile_alter(datagram->payload, length);
    } else if (act == SIMNIC_ACT_REPLAY) {
        simnic_ud_deliver(other);
    } else if (act == SIMNIC_ACT_REFLECT) {
        copy.qpn  = copy.cqe.source & SIMNIC_24_BITS;
        copy.dlid = copy.cqe.slid;
        simnic_ud_deliver(&copy);
    } else if ((act == SIMNIC_ACT_MISDELIVER) && (other->qpn != copy.qpn)) {
        copy.qpn  = other->qpn;
        copy.dlid = other->dlid;
        simnic_ud_deliver(&copy);
    } else if ((act != SIMNIC_ACT_REORDER) ||
               (simnic_held_due != SIMNIC_NEVER)) {
        return false;
    }

    simnic_hostile_count(act);
    return act == SIMNIC_ACT_REORDER;
}

static void simnic_ud_transmit(simnic_datagram_t *datagram)
{
    bool lost       = simnic_ud_chance(simnic.datagrams.loss);
    bool duplicated = simnic_ud_chance(simnic.datagrams.dup);
    bool reordered  = simnic_ud_chance(simnic.datagrams.reorder);

    if (lost) {
        return;
    }

    if (simnic.hostile.acts != 0) {
        reordered |= simnic_ud_tamper(datagram);
    }

    if (duplicated) {
        simnic_ud_deliver(datagram);
    }

    if (reordered && (simnic_held_due == SIMNIC_NEVER)) {
        simnic_held     = *datagram;
        simnic_held_due = simnic_now() + SIMNIC_MAX_HOLD;
        simnic_worker_wake(simnic.self, simnic_held_due);
        return;
    }

    simnic_ud_deliver(datagram);
    simnic_ud_release_held(SIMNIC_NEVER);
}

static void simnic_ud_set_grh(const simnic_qp_t *qp, const simnic_wqe_t *wqe,
                              simnic_datagram_t *datagram)
{
    const struct mlx5_wqe_av *av = wqe->av;
    struct ibv_grh *grh          = &datagram->grh;

    if (!(be32toh(av->dqp_dct) & MLX5_EXTENDED_UD_AV) ||
        !(be32toh(av->grh_gid_fl) & SIMNIC_AV_HAS_GRH)) {
        simnic_fill_garbage(grh, sizeof(*grh), wqe->index);
        return;
    }

    grh->version_tclass_flow = htobe32(
            SIMNIC_GRH_VERSION | ((uint32_t)av->tclass << 20) |
            (be32toh(av->grh_gid_fl) & SIMNIC_AV_FLOW_MASK));
    grh->paylen = htobe16(((wqe->local.length + 3) & ~3u) + SIMNIC_UD_HEADERS);
    grh->next_hdr  = SIMNIC_GRH_NEXT_HEADER;
    grh->hop_limit = av->hop_limit;
    grh->sgid      = simnic_qp_port(qp)->gid;
    memcpy(grh->dgid.raw, av->rgid, sizeof(grh->dgid));
    datagram->cqe.source |= SIMNIC_CQE_HAS_GRH;
}

uint8_t simnic_ud_issue(simnic_qp_t *qp, const simnic_wqe_t *wqe)
{
    const simnic_port_t *port = simnic_qp_port(qp);
    const uint64_t length     = wqe->local.length;
    const uint32_t qkey       = be32toh(wqe->av->key.qkey.qkey);
    simnic_datagram_t datagram;
    simnic_sg_t payload;

    if (length > simnic_mtu_bytes(port->mtu)) {
        return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
    }

    simnic_sg_single(&payload, simnic_mem_local(datagram.payload), length);
    if (simnic_sg_copy(&payload, &wqe->local, 0, length) != 0) {
        return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    }

    datagram.dlid = be16toh(wqe->av->rlid);
    datagram.qpn  = be32toh(wqe->av->dqp_dct) & SIMNIC_24_BITS;
    datagram.qkey = (qkey & SIMNIC_QKEY_FROM_QP) ? qp->attr.qkey : qkey;
    datagram.cqe  = (simnic_cqe_t){
             .opcode    = wqe->has_imm ? MLX5_CQE_RESP_SEND_IMM :
                                         MLX5_CQE_RESP_SEND,
             .solicited = wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_SOLICITED,
             .slid      = port->lid,
             .source    = ((wqe->av->stat_rate_sl & 0xfu) << 24) | qp->qpn,
             .imm       = wqe->has_imm ? wqe->ctrl.imm : 0,
             .length    = sizeof(datagram.grh) + length};
    simnic_ud_set_grh(qp, wqe, &datagram);
    if (!port->down) {
        simnic_ud_transmit(&datagram);
    }

    return 0;
}

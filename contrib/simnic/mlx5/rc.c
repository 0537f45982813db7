/* SPDX-License-Identifier: BSD-3-Clause */

/* The reliable connection: what the responder checks and does for a request. */

#include "fault/hostile.h"
#include "mlx5/queue.h"

#include <unistd.h>

#define SIMNIC_NO_ANSWER MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR

/* Late mode places a write in this many pieces, on word boundaries */
#define SIMNIC_PIECES     4
#define SIMNIC_ALL_PIECES ((1u << SIMNIC_PIECES) - 1)

/* It lets later writes pass one plain write in this many */
#define SIMNIC_STRAGGLER_ODDS 4

/* It also sleeps inside some atomics, for a CPU's update to get lost there */
#define SIMNIC_ATOMIC_GAP_ODDS 16
#define SIMNIC_ATOMIC_GAP_US   20


uint64_t simnic_rc_rnr_delay(const simnic_qp_t *qp)
{
    const simnic_qp_t *peer = simnic_qp_find(qp->attr.dest_qp_num);
    unsigned code           = (peer != NULL) ? peer->attr.min_rnr_timer : 1;

    /* In units of 10 us the codes mean 1, 2, 3, 4, 6, 8, 12..., and 0 the most
     */
    code = (code != 0) ? code : 32;
    return 10 * SIMNIC_USEC *
           ((code == 1) ? 1 : ((2ull + (code % 2)) << ((code / 2) - 1)));
}

/* The responder, if it would answer: it must be connected back to us, expect
 * the sequence number that we send, and agree on out-of-order placement. */
static simnic_qp_t *simnic_rc_peer(const simnic_qp_t *qp)
{
    simnic_header_t header;
    simnic_qp_t *peer;

    if (!simnic_route_header(qp, &qp->attr.ah_attr, qp->dmac, &header)) {
        return NULL;
    }

    peer = simnic_qp_route(&header, qp->attr.dest_qp_num, IBV_QPT_RC);
    return ((peer != NULL) && (peer->attr.dest_qp_num == qp->qpn) &&
            (peer->attr.rq_psn == qp->attr.sq_psn) &&
            (peer->is_ooo == qp->is_ooo) &&
            simnic_route_header(peer, &peer->attr.ah_attr, peer->dmac,
                                &header) &&
            simnic_route_reaches(&header, qp)) ?
                   peer :
                   NULL;
}

static uint8_t simnic_rc_reject(simnic_qp_t *peer, uint8_t syndrome)
{
    simnic_qp_fail(peer, (syndrome == MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR) ?
                                 IBV_EVENT_QP_ACCESS_ERR :
                                 IBV_EVENT_QP_REQ_ERR);
    return syndrome;
}

static uint8_t simnic_rc_dma_result(simnic_qp_t *peer, int error)
{
    if (error == ESRCH) {
        return SIMNIC_NO_ANSWER;
    }

    return (error != 0) ?
                   simnic_rc_reject(peer, MLX5_CQE_SYNDROME_REMOTE_OP_ERR) :
                   0;
}

/* Checks the remote range of a write, read or atomic. */
static uint8_t simnic_rc_resolve(simnic_qp_t *peer, const simnic_wqe_t *wqe,
                                 simnic_sg_t *remote)
{
    static const uint32_t rights[] = {
            [SIMNIC_OP_WRITE]  = IBV_ACCESS_REMOTE_WRITE,
            [SIMNIC_OP_READ]   = IBV_ACCESS_REMOTE_READ,
            [SIMNIC_OP_ATOMIC] = IBV_ACCESS_REMOTE_ATOMIC};
    uint64_t address = be64toh(wqe->remote->raddr);

    simnic_sg_clear(remote);
    if (!(peer->attr.qp_access_flags & rights[wqe->op]) ||
        ((wqe->op == SIMNIC_OP_ATOMIC) && (address % sizeof(uint64_t) != 0))) {
        return simnic_rc_reject(peer, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
    }

    /* The key of an empty transfer is not looked at */
    if ((wqe->local.length != 0) &&
        !simnic_mr_resolve(peer->pd, be32toh(wqe->remote->rkey), address,
                           wqe->local.length, rights[wqe->op], remote)) {
        return simnic_rc_reject(peer, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
    }

    return 0;
}

static uint8_t simnic_rc_deliver(const simnic_qp_t *qp, simnic_qp_t *peer,
                                 const simnic_wqe_t *wqe, uint32_t length)
{
    simnic_cqe_t cqe = {.opcode    = wqe->has_imm ? MLX5_CQE_RESP_SEND_IMM :
                                                    MLX5_CQE_RESP_SEND,
                        .solicited = wqe->ctrl.fm_ce_se &
                                     MLX5_WQE_CTRL_SOLICITED,
                        .slid   = simnic_qp_port(qp)->lid,
                        .source = qp->qpn,
                        .imm    = wqe->has_imm ? wqe->ctrl.imm : 0,
                        .length = length};

    if (wqe->op == SIMNIC_OP_SEND) {
        return simnic_rq_deliver(peer, &wqe->local, &cqe);
    }

    cqe.opcode = MLX5_CQE_RESP_WR_IMM;
    return simnic_rq_deliver(peer, NULL, &cqe);
}

/* Places the whole write, or in late mode one more piece of it. */
static int simnic_rc_place(simnic_sq_t *sq, const simnic_sg_t *remote,
                           const simnic_sg_t *local)
{
    uint64_t size = (local->length / SIMNIC_PIECES) & ~(sizeof(uint64_t) - 1);
    unsigned piece;

    if (sq->landed & 1) {
        sq->pieces = SIMNIC_ALL_PIECES;
        return 0;
    }

    if ((size == 0) || (!simnic.late && (sq->pieces == 0))) {
        sq->pieces = SIMNIC_ALL_PIECES;
        return simnic_sg_copy(remote, local, 0, local->length);
    }

    piece = simnic_random(&simnic.late_random) % SIMNIC_PIECES;
    while (sq->pieces & (1u << piece)) {
        piece = (piece + 1) % SIMNIC_PIECES;
    }

    sq->pieces |= 1u << piece;
    return simnic_sg_copy(remote, local, piece * size,
                          (piece == SIMNIC_PIECES - 1) ?
                                  local->length - (piece * size) :
                                  size);
}

static bool simnic_rc_holds_back(const simnic_sq_t *sq, const simnic_wqe_t *wqe)
{
    return simnic.late && !sq->has_straggler && (sq->pieces == 0) &&
           !(sq->landed & 1) && simnic_wqe_is_plain_write(wqe) &&
           (wqe->local.length != 0) &&
           (simnic_random(&simnic.late_random) % SIMNIC_STRAGGLER_ODDS == 0);
}

static uint8_t
simnic_rc_write(simnic_qp_t *qp, simnic_qp_t *peer, const simnic_wqe_t *wqe)
{
    simnic_sg_t remote;
    uint8_t syndrome;
    uint32_t length;

    syndrome = simnic_rc_resolve(peer, wqe, &remote);
    if (syndrome != 0) {
        return syndrome;
    }

    if (simnic_rc_holds_back(&qp->sq, wqe)) {
        qp->sq.has_straggler = true;
        qp->sq.straggler     = wqe->index;
        return 0;
    }

    syndrome = simnic_rc_dma_result(peer, simnic_rc_place(&qp->sq, &remote,
                                                          &wqe->local));
    if (syndrome != 0) {
        qp->sq.pieces = 0;
        return syndrome;
    }

    if (qp->sq.pieces != SIMNIC_ALL_PIECES) {
        return SIMNIC_SYNDROME_IN_PROGRESS;
    }

    length = simnic_tamper_message(qp->qpn, peer->qpn, &remote);
    return wqe->has_imm ? simnic_rc_deliver(qp, peer, wqe, length) : 0;
}

bool simnic_rc_place_early(const simnic_qp_t *qp, const simnic_wqe_t *wqe)
{
    const simnic_qp_t *peer = simnic_rc_peer(qp);
    simnic_sg_t remote;

    simnic_sg_clear(&remote);
    return (peer != NULL) && (wqe->local.length != 0) &&
           (peer->attr.qp_access_flags & IBV_ACCESS_REMOTE_WRITE) &&
           simnic_mr_resolve(peer->pd, be32toh(wqe->remote->rkey),
                             be64toh(wqe->remote->raddr), wqe->local.length,
                             IBV_ACCESS_REMOTE_WRITE, &remote) &&
           (simnic_sg_copy(&remote, &wqe->local, 0, remote.length) == 0);
}

static uint8_t
simnic_rc_accept(simnic_qp_t *qp, simnic_qp_t *peer, const simnic_wqe_t *wqe)
{
    enum ibv_mtu mtu = SIMNIC_MIN(qp->attr.path_mtu, peer->attr.path_mtu);
    simnic_sg_t remote;
    uint8_t syndrome;

    /* Ends that disagree on the MTU get on until a message fills a packet */
    if (((qp->attr.path_mtu != peer->attr.path_mtu) &&
         (wqe->local.length > simnic_mtu_bytes(mtu))) ||
        (simnic_wqe_fetches(wqe) &&
         (qp->sq.reads >= peer->attr.max_dest_rd_atomic))) {
        return simnic_rc_reject(peer, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
    }

    if (simnic_wqe_fetches(wqe)) {
        return simnic_rc_resolve(peer, wqe, &remote);
    }

    if ((wqe->op == SIMNIC_OP_SEND) || wqe->has_imm) {
        syndrome = simnic_rq_check(peer);
        if (syndrome != 0) {
            return syndrome;
        }
    }

    return (wqe->op == SIMNIC_OP_SEND) ?
                   simnic_rc_deliver(qp, peer, wqe, wqe->local.length) :
                   simnic_rc_write(qp, peer, wqe);
}

uint8_t simnic_rc_issue(simnic_qp_t *qp, const simnic_wqe_t *wqe)
{
    simnic_qp_t *peer = simnic_rc_peer(qp);
    uint32_t mtu      = simnic_mtu_bytes(qp->attr.path_mtu);
    uint32_t packets  = (SIMNIC_MAX(wqe->local.length, 1) + mtu - 1) / mtu;
    uint8_t syndrome;

    simnic_route_note(qp, &qp->attr.ah_attr);
    if (peer == NULL) {
        return SIMNIC_NO_ANSWER;
    }

    if ((peer->attr.qp_state == IBV_QPS_RTR) && !peer->established) {
        peer->established = true;
        simnic_qp_event(peer, IBV_EVENT_COMM_EST);
    }

    syndrome = simnic_rc_accept(qp, peer, wqe);
    if (syndrome == 0) {
        qp->attr.sq_psn   = (qp->attr.sq_psn + packets) & SIMNIC_24_BITS;
        peer->attr.rq_psn = qp->attr.sq_psn;
    }

    return syndrome;
}

/* A read and then a write, as over PCI: the lock keeps other atomics out, but
 * nothing keeps out a CPU. Operands are big-endian in the request; the word and
 * the result are in host order. */
static int simnic_rc_atomic(const simnic_wqe_t *wqe, simnic_mem_t word)
{
    uint64_t operand = be64toh(wqe->atomic->swap_add);
    uint64_t old, new;
    simnic_sg_t result;
    int error;

    error = simnic_dma_read(&old, word, sizeof(old));
    if (error != 0) {
        return error;
    }

    if (wqe->opcode == MLX5_OPCODE_ATOMIC_FA) {
        new = old + operand;
    } else {
        new = (old == be64toh(wqe->atomic->compare)) ? operand : old;
    }

    if (simnic.late &&
        (simnic_random(&simnic.late_random) % SIMNIC_ATOMIC_GAP_ODDS == 0)) {
        usleep(SIMNIC_ATOMIC_GAP_US);
    }

    error = simnic_dma_write(word, &new, sizeof(new));
    if (error != 0) {
        return error;
    }

    simnic_sg_single(&result, simnic_mem_local(&old), sizeof(old));
    return simnic_sg_copy(&wqe->local, &result, 0, sizeof(old));
}

bool simnic_rc_is_cut(const simnic_qp_t *qp)
{
    const simnic_qp_t *peer   = simnic_qp_find(qp->attr.dest_qp_num);
    const simnic_port_t *port = (peer != NULL) ? simnic_qp_port(peer) : NULL;

    return simnic_qp_port(qp)->down || ((port != NULL) && port->down);
}

uint8_t simnic_rc_respond(simnic_qp_t *qp, const simnic_wqe_t *wqe)
{
    simnic_qp_t *peer = simnic_qp_find(qp->attr.dest_qp_num);
    simnic_sg_t remote;
    uint8_t syndrome;

    if ((peer == NULL) || (peer->attr.dest_qp_num != qp->qpn) ||
        simnic_rc_is_cut(qp)) {
        return SIMNIC_NO_ANSWER;
    }

    syndrome = simnic_rc_resolve(peer, wqe, &remote);
    if ((syndrome != 0) || (remote.count == 0)) {
        return syndrome;
    }

    if (wqe->op == SIMNIC_OP_WRITE) {
        syndrome = simnic_rc_dma_result(peer,
                                        simnic_sg_copy(&remote, &wqe->local, 0,
                                                       remote.length));
        if (syndrome == 0) {
            simnic_tamper_message(qp->qpn, peer->qpn, &remote);
        }

        return syndrome;
    }

    syndrome = simnic_rc_dma_result(
            peer,
            (wqe->op == SIMNIC_OP_ATOMIC) ?
                    simnic_rc_atomic(wqe, remote.entries[0].mem) :
                    simnic_sg_copy(&wqe->local, &remote, 0, remote.length));
    if ((syndrome == 0) && (wqe->op == SIMNIC_OP_READ)) {
        simnic_tamper_message(peer->qpn, qp->qpn, &wqe->local);
    }

    return syndrome;
}

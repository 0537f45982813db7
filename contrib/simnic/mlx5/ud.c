/* SPDX-License-Identifier: BSD-3-Clause */

/* Unreliable datagrams, and the seeded faults of the wire that they cross. */

#include "fault/hostile.h"
#include "mlx5/queue.h"

#include <netinet/ip.h>
#include <string.h>

#define SIMNIC_QKEY_FROM_QP    0x80000000u
#define SIMNIC_AV_HAS_GRH      (1u << 30)
#define SIMNIC_AV_FLOW_MASK    0xfffffu
#define SIMNIC_AV_GID_SHIFT    20
#define SIMNIC_CQE_HAS_GRH     (1u << 28)
#define SIMNIC_GRH_VERSION     (6u << 28)
#define SIMNIC_GRH_NEXT_HEADER 0x1b
#define SIMNIC_UD_HEADERS      24 /* BTH, DETH and ICRC */
#define SIMNIC_UDP_HEADER      8

/* How long a reordered datagram waits for another to overtake it */
#define SIMNIC_MAX_HOLD (2 * SIMNIC_MSEC)

/* Hostile mode replays one of this many */
#define SIMNIC_MAX_REPLAYED 128

typedef struct {
    simnic_header_t header;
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
    simnic_qp_t *qp  = simnic_qp_route(&datagram->header, datagram->qpn,
                                       IBV_QPT_UD);
    simnic_sg_t sg;

    if (qp == NULL) {
        return;
    }

    if (cqe.length - sizeof(datagram->grh) >
        simnic_mtu_bytes(simnic_qp_port(qp)->mtu)) {
        SIMNIC_COUNT(&qp->object, oversized, 1);
    } else if ((qp->attr.qkey == datagram->qkey) &&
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
        copy.qpn       = copy.cqe.source & SIMNIC_24_BITS;
        copy.header.to = copy.header.from;
        simnic_ud_deliver(&copy);
    } else if ((act == SIMNIC_ACT_MISDELIVER) && (other->qpn != copy.qpn)) {
        copy.qpn    = other->qpn;
        copy.header = other->header;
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

/* On RoCE the GRH flag is reserved, and the service level lies one bit higher.
 */
static struct ibv_ah_attr
simnic_ud_path(const struct mlx5_wqe_av *av, bool ethernet, simnic_mac_t *mac)
{
    struct ibv_ah_attr path = {.dlid = be16toh(av->rlid),
                               .sl   = (av->stat_rate_sl & 0xfu) >> ethernet};

    *mac           = (simnic_mac_t){0};
    path.is_global = (be32toh(av->dqp_dct) & MLX5_EXTENDED_UD_AV) &&
                     (ethernet ||
                      (be32toh(av->grh_gid_fl) & SIMNIC_AV_HAS_GRH));
    if (path.is_global) {
        path.grh.flow_label    = be32toh(av->grh_gid_fl) & SIMNIC_AV_FLOW_MASK;
        path.grh.sgid_index    = be32toh(av->grh_gid_fl) >> SIMNIC_AV_GID_SHIFT;
        path.grh.hop_limit     = av->hop_limit;
        path.grh.traffic_class = av->tclass;
        memcpy(path.grh.dgid.raw, av->rgid, sizeof(av->rgid));
        memcpy(mac->bytes, av->rmac, sizeof(av->rmac));
    }

    return path;
}

/* It takes the second half of the GRH's place, and leaves the first undefined.
 */
static void simnic_ud_set_ipv4(simnic_datagram_t *datagram,
                               const struct ibv_global_route *route,
                               uint16_t length)
{
    const size_t offset = sizeof(union ibv_gid) - sizeof(in_addr_t);
    struct iphdr ip     = {.version  = IPVERSION,
                           .ihl      = sizeof(ip) / sizeof(uint32_t),
                           .tos      = route->traffic_class,
                           .tot_len  = htobe16(sizeof(ip) + length),
                           .frag_off = htobe16(IP_DF),
                           .ttl      = route->hop_limit,
                           .protocol = IPPROTO_UDP};
    uint16_t words[sizeof(ip) / sizeof(uint16_t)];
    uint32_t sum = 0;
    unsigned i;

    memcpy(&ip.saddr, datagram->header.from.gid.raw + offset, sizeof(ip.saddr));
    memcpy(&ip.daddr, datagram->header.to.gid.raw + offset, sizeof(ip.daddr));
    memcpy(words, &ip, sizeof(ip));
    for (i = 0; i < SIMNIC_ARRAY_SIZE(words); ++i) {
        sum += words[i];
        sum = (sum & UINT16_MAX) + (sum >> 16);
    }

    ip.check = ~sum;
    memcpy((char *)(&datagram->grh + 1) - sizeof(ip), &ip, sizeof(ip));
}

static void simnic_ud_set_grh(const simnic_wqe_t *wqe,
                              const struct ibv_global_route *route,
                              simnic_datagram_t *datagram)
{
    const simnic_header_t *header = &datagram->header;
    const bool is_udp             = header->type == IBV_GID_TYPE_ROCE_V2;
    const uint16_t length         = ((wqe->local.length + 3) & ~3u) +
                            SIMNIC_UD_HEADERS +
                            (is_udp ? SIMNIC_UDP_HEADER : 0);

    simnic_fill_garbage(&datagram->grh, sizeof(datagram->grh), wqe->index);
    if (!header->has_grh) {
        return;
    }

    datagram->cqe.source |= SIMNIC_CQE_HAS_GRH;
    if (is_udp && simnic_gid_is_ipv4(&header->from.gid)) {
        simnic_ud_set_ipv4(datagram, route, length);
        return;
    }

    datagram->grh = (struct ibv_grh){
            .version_tclass_flow = htobe32(
                    SIMNIC_GRH_VERSION |
                    ((uint32_t)route->traffic_class << 20) | route->flow_label),
            .paylen    = htobe16(length),
            .next_hdr  = is_udp ? IPPROTO_UDP : SIMNIC_GRH_NEXT_HEADER,
            .hop_limit = route->hop_limit,
            .sgid      = header->from.gid,
            .dgid      = header->to.gid};
}

uint8_t simnic_ud_issue(simnic_qp_t *qp, const simnic_wqe_t *wqe)
{
    const simnic_port_t *port = simnic_qp_port(qp);
    const uint64_t length     = wqe->local.length;
    const uint32_t qkey       = be32toh(wqe->av->key.qkey.qkey);
    simnic_datagram_t datagram;
    struct ibv_ah_attr path;
    simnic_sg_t payload;
    simnic_mac_t mac;

    if (length > simnic_mtu_bytes(port->mtu)) {
        return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
    }

    simnic_sg_single(&payload, simnic_mem_local(datagram.payload), length);
    if (simnic_sg_copy(&payload, &wqe->local, 0, length) != 0) {
        return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    }

    path = simnic_ud_path(wqe->av, port->ethernet, &mac);
    simnic_route_note(qp, &path);
    if (!simnic_route_header(qp, &path, mac, &datagram.header)) {
        return 0;
    }

    datagram.qpn  = be32toh(wqe->av->dqp_dct) & SIMNIC_24_BITS;
    datagram.qkey = (qkey & SIMNIC_QKEY_FROM_QP) ? qp->attr.qkey : qkey;
    datagram.cqe  = (simnic_cqe_t){.opcode    = wqe->has_imm ?
                                                        MLX5_CQE_RESP_SEND_IMM :
                                                        MLX5_CQE_RESP_SEND,
                                   .solicited = wqe->ctrl.fm_ce_se &
                                                MLX5_WQE_CTRL_SOLICITED,
                                   .slid   = port->lid,
                                   .source = ((uint32_t)path.sl << 24) | qp->qpn,
                                   .imm    = wqe->has_imm ? wqe->ctrl.imm : 0,
                                   .length = sizeof(datagram.grh) + length};
    simnic_ud_set_grh(wqe, &path.grh, &datagram);
    simnic_ud_transmit(&datagram);
    return 0;
}

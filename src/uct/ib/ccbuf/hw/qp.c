/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "backend.h"

#include <ucs/sys/math.h>

#include <stdlib.h>
#include <string.h>

#define UCT_CCBUF_QP_MAX_READS 16

/* Credits rule out a missing receive, unless a shared queue runs empty.
 * 7 is for ever; a peer that is gone is found by the other retry count. */
#define UCT_CCBUF_QP_RNR_TIMER 12
#define UCT_CCBUF_QP_RNR_RETRY 7

/* SRD's receives are not set aside, and its link repeats what is refused */
#define UCT_CCBUF_QP_SRD_RNR_RETRY 3

#define UCT_CCBUF_QP_RXE_VENDOR    0xffffff
#define UCT_CCBUF_QP_RXE_MAX_RETRY 6


static size_t uct_ccbuf_qp_round_up_pow2(size_t value)
{
    return UCS_BIT(64 - __builtin_clzl(value - 1));
}

/* What libmlx5 takes for the rings: 64 bytes of headers, then whole blocks. Out
 * of order, it doubles the receives. */
size_t uct_ccbuf_qp_ring_bytes(const uct_ccbuf_qp_params_t *params)
{
    size_t request = (64 + params->max_inline + 63) & ~63ul;

    return ucs_slab_round_up(
            uct_ccbuf_qp_round_up_pow2(request * params->tx_length) +
            (params->rx_length * (params->is_ooo ? 32ul : 16ul)));
}

/* Where it cannot be told the operations, libmlx5 keeps room for 144 more
 * bytes of headers */
static size_t uct_ccbuf_qp_charge(const uct_ccbuf_device_t *device,
                                  const uct_ccbuf_qp_params_t *params)
{
    uct_ccbuf_qp_params_t sized = *params;

    if (device->has_checked_poller && (device->send_ops == 0)) {
        sized.max_inline += 144;
    }

    return uct_ccbuf_qp_ring_bytes(&sized);
}

static ucs_status_t uct_ccbuf_qp_modify(uct_ccbuf_qp_t *qp,
                                        enum ibv_qp_state state,
                                        struct ibv_qp_attr *attr, int mask)
{
    attr->qp_state = state;
    errno          = ibv_modify_qp(qp->verbs, attr, mask | IBV_QP_STATE);
    if (errno != 0) {
        return uct_ccbuf_device_error(qp->cq->port->device, "ibv_modify_qp()");
    }

    return UCS_OK;
}

static ucs_status_t uct_ccbuf_qp_start(uct_ccbuf_qp_t *qp, uint32_t qkey)
{
    const uct_ccbuf_port_t *port = qp->cq->port;
    const int mask               = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
    struct ibv_qp_attr attr      = {.pkey_index = port->pkey_index,
                                    .port_num   = port->number};
    ucs_status_t status;

    if (!qp->is_datagram) {
        attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
        if (port->device->attr.atomic_cap != IBV_ATOMIC_NONE) {
            attr.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
        }

        return uct_ccbuf_qp_modify(qp, IBV_QPS_INIT, &attr,
                                   mask | IBV_QP_ACCESS_FLAGS);
    }

    attr.qkey = qkey;
    status = uct_ccbuf_qp_modify(qp, IBV_QPS_INIT, &attr, mask | IBV_QP_QKEY);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_qp_modify(qp, IBV_QPS_RTR, &attr, 0);
    if (status != UCS_OK) {
        return status;
    }

    attr.rnr_retry = UCT_CCBUF_QP_SRD_RNR_RETRY;
    return uct_ccbuf_qp_modify(qp, IBV_QPS_RTS, &attr,
                               IBV_QP_SQ_PSN |
                                       (port->device->efa.has_rnr_retry ?
                                                IBV_QP_RNR_RETRY :
                                                0));
}

static struct ibv_qp *uct_ccbuf_qp_create(uct_ccbuf_qp_t *qp,
                                          const uct_ccbuf_qp_params_t *params,
                                          unsigned max_inline)
{
    struct ibv_qp_init_attr_ex attr = {.qp_type   = params->is_datagram ?
                                                            IBV_QPT_UD :
                                                            IBV_QPT_RC,
                                       .send_cq   = qp->cq->verbs,
                                       .recv_cq   = qp->cq->verbs,
                                       .pd        = qp->cq->pd,
                                       .comp_mask = IBV_QP_INIT_ATTR_PD,
                                       .cap = {.max_send_wr = params->tx_length,
                                               .max_recv_wr = params->rx_length,
                                               .max_send_sge    = 1,
                                               .max_recv_sge    = 1,
                                               .max_inline_data = max_inline}};

    if (qp->rx.is_shared) {
        attr.srq              = qp->cq->srq.verbs;
        attr.cap.max_recv_sge = 0;
    }

    /* Unless told, libmlx5 sizes every request for a memory window bind */
    if ((qp->cq->port->device->send_ops != 0) && !params->is_datagram) {
        attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
        attr.send_ops_flags = qp->cq->port->device->send_ops;
    }

    qp->tx.max_inline = max_inline;
    if (qp->cq->backend == UCT_CCBUF_BACKEND_EFA) {
        return uct_ccbuf_efa_create_qp(qp->cq->port->device->shared,
                                       &qp->cq->port->device->efa, &attr);
    }

    return uct_ccbuf_cq_ops(qp->cq)->qp_create(qp->cq, &attr, params->is_ooo);
}

static ucs_status_t
uct_ccbuf_qp_report(const uct_ccbuf_qp_t *qp, ucs_log_level_t level, int error)
{
    const uct_ccbuf_device_t *device = qp->cq->port->device;
    char scarce[160];

    snprintf(
            scarce, sizeof(scarce),
            "the device's %d queue pairs, or memory for them, have run out; %s",
            device->attr.max_qp,
            (qp->is_datagram || !device->has_ud) ?
                    "run fewer workers on the node" :
                    "use ud_ccbuf, which takes one for all peers");
    uct_ccbuf_device_report(device, level, "creating a queue pair", error,
                            scarce);
    return uct_ccbuf_device_status(error);
}

/* Takes the spare, or else has the provider make one */
static ucs_status_t
uct_ccbuf_qp_obtain(uct_ccbuf_qp_t *qp, const uct_ccbuf_qp_params_t *params)
{
    unsigned max_inline = params->max_inline;
    ucs_status_t status;

    if (params->spare != NULL) {
        assert((params->spare->charge == qp->charge) &&
               (params->spare->is_ooo == qp->rx.is_ooo));
        qp->verbs         = params->spare->verbs;
        qp->tx.max_inline = params->spare->max_inline;
        /* The event of its last receive is noted there */
        __atomic_store_n(&qp->verbs->qp_context, NULL, __ATOMIC_RELAXED);
        return UCS_OK;
    }

    status = uct_ccbuf_device_charge(qp->cq->port->device, qp->charge,
                                     params->level, "a queue pair");
    if (status != UCS_OK) {
        return status;
    }

    /* Verbs has no query for the inline limit, only a refusal */
    while (((qp->verbs = uct_ccbuf_qp_create(qp, params, max_inline)) ==
            NULL) &&
           (errno == EINVAL) && (max_inline > 0)) {
        max_inline /= 2;
    }

    if (qp->verbs == NULL) {
        status = uct_ccbuf_qp_report(qp, params->level, errno);
        ucs_slab_uncharge(qp->charge);
    }

    return status;
}

ucs_status_t uct_ccbuf_qp_init(uct_ccbuf_qp_t *qp, uct_ccbuf_cq_t *cq,
                               const uct_ccbuf_qp_params_t *params)
{
    ucs_status_t status;

    memset(qp, 0, sizeof(*qp));
    qp->cq            = cq;
    qp->is_datagram   = params->is_datagram;
    qp->tx.length     = params->tx_length;
    qp->tx.available  = params->tx_length;
    qp->tx.moderation = params->tx_length / 2;
    qp->tx.mask       = uct_ccbuf_qp_round_up_pow2(params->tx_length) - 1;
    qp->rx.mask       = params->rx_length - 1;
    qp->rx.is_ooo     = params->is_ooo;
    qp->rx.is_shared  = params->rx_length == 0;
    qp->charge        = uct_ccbuf_qp_charge(qp->cq->port->device, params);
    qp->rx.buffers    = params->rx_buffers;
    qp->rx.stride     = params->rx_stride;
    qp->rx.lkey       = params->rx_lkey;

    status = uct_ccbuf_qp_obtain(qp, params);
    if (status != UCS_OK) {
        return status;
    }

    qp->tx.signals = calloc(qp->tx.mask + 1, sizeof(*qp->tx.signals));
    if (qp->tx.signals == NULL) {
        status = uct_ccbuf_device_error(cq->port->device,
                                        "allocating a send queue");
        goto err_destroy_qp;
    }

    qp->qpn = qp->verbs->qp_num;
    status  = uct_ccbuf_cq_ops(cq)->qp_adopt(qp);
    if (status != UCS_OK) {
        goto err_destroy_qp;
    }

    status = uct_ccbuf_qp_start(qp, params->qkey);
    if (status != UCS_OK) {
        goto err_destroy_qp;
    }

    return UCS_OK;

err_destroy_qp:
    uct_ccbuf_qp_destroy(qp);
    free(qp->tx.signals);
    return status;
}

/* The fabric counts 4.096 microseconds times a power of two, and 0 for never */
static uint8_t uct_ccbuf_qp_timeout_code(double seconds)
{
    uint8_t code = 1;

    while ((code < 32) && ((4.096e-6 * (double)UCS_BIT(code)) < seconds)) {
        ++code;
    }

    return code % 32;
}

/* Soft-RoCE takes 7 to mean for ever, and would never report a dead peer */
static uint8_t
uct_ccbuf_qp_retry_count(const uct_ccbuf_device_t *device, unsigned count)
{
    return (device->attr.vendor_id == UCT_CCBUF_QP_RXE_VENDOR) ?
                   ucs_min(count, UCT_CCBUF_QP_RXE_MAX_RETRY) :
                   count;
}

unsigned uct_ccbuf_qp_max_reads(const uct_ccbuf_device_t *device)
{
    return ucs_min(device->attr.max_qp_rd_atom, UCT_CCBUF_QP_MAX_READS);
}

ucs_status_t
uct_ccbuf_qp_connect(uct_ccbuf_qp_t *qp, const uct_ccbuf_qp_peer_t *peer)
{
    const uct_ccbuf_port_t *port = qp->cq->port;
    unsigned log_mtu             = uct_ccbuf_port_log_mtu(port, peer->addr);
    unsigned max_reads           = port->device->attr.max_qp_init_rd_atom;
    struct ibv_qp_attr attr      = {
                 .path_mtu           = IBV_MTU_256 + (log_mtu - 8),
                 .dest_qp_num        = peer->qpn,
                 .rq_psn             = peer->rx_psn,
                 .sq_psn             = peer->tx_psn,
                 .max_dest_rd_atomic = uct_ccbuf_qp_max_reads(port->device),
                 .max_rd_atomic      = ucs_min(max_reads, peer->max_reads),
                 .min_rnr_timer      = UCT_CCBUF_QP_RNR_TIMER,
                 .rnr_retry          = UCT_CCBUF_QP_RNR_RETRY,
                 .timeout            = uct_ccbuf_qp_timeout_code(peer->timeout)};
    ucs_status_t status;

    attr.retry_cnt = uct_ccbuf_qp_retry_count(port->device, peer->retry_count);
    uct_ccbuf_port_path(port, peer->addr, &attr.ah_attr);
    status = uct_ccbuf_qp_modify(qp, IBV_QPS_RTR, &attr,
                                 IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                         IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER |
                                         IBV_QP_MAX_DEST_RD_ATOMIC);
    if (status != UCS_OK) {
        return status;
    }

    return uct_ccbuf_qp_modify(qp, IBV_QPS_RTS, &attr,
                               IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                       IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                                       IBV_QP_MAX_QP_RD_ATOMIC);
}

void uct_ccbuf_qp_attach(uct_ccbuf_qp_t *qp)
{
    uct_ccbuf_qp_t **bucket = uct_ccbuf_cq_bucket(qp->cq, qp->qpn);

    qp->next = *bucket;
    *bucket  = qp;
}

void uct_ccbuf_qp_detach(uct_ccbuf_qp_t *qp)
{
    uct_ccbuf_qp_t **link_p = uct_ccbuf_cq_bucket(qp->cq, qp->qpn);

    while (*link_p != qp) {
        link_p = &(*link_p)->next;
    }

    *link_p          = qp->next;
    qp->tx.abandoned = qp->tx.length - qp->tx.available;
    qp->tx.available = 0;
    qp->mlx5.unrung  = 0;
    ++qp->cq->detached;
}

static uct_ccbuf_qp_spare_t uct_ccbuf_qp_as_spare(const uct_ccbuf_qp_t *qp)
{
    return (uct_ccbuf_qp_spare_t){qp->verbs, qp->charge, qp->tx.max_inline,
                                  qp->rx.is_ooo};
}

int uct_ccbuf_qp_reset(uct_ccbuf_qp_t *qp, uct_ccbuf_qp_spare_t *spare)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RESET};

    /* The provider also clears the doorbell record, and its own indices */
    if (ibv_modify_qp(qp->verbs, &attr, IBV_QP_STATE) != 0) {
        return 0;
    }

    *spare = uct_ccbuf_qp_as_spare(qp);
    return 1;
}

void uct_ccbuf_qp_destroy_spare(const uct_ccbuf_cq_t *cq,
                                const uct_ccbuf_qp_spare_t *spare)
{
    const uct_ccbuf_device_t *device = cq->port->device;

    uct_ccbuf_device_check_release(
            device, "ibv_destroy_qp()",
            device->is_efa ?
                    uct_ccbuf_efa_destroy_qp(device->shared, spare->verbs) :
                    ibv_destroy_qp(spare->verbs));
    ucs_slab_uncharge(spare->charge);
}

void uct_ccbuf_qp_destroy(uct_ccbuf_qp_t *qp)
{
    const uct_ccbuf_qp_spare_t spare = uct_ccbuf_qp_as_spare(qp);

    uct_ccbuf_qp_destroy_spare(qp->cq, &spare);
}

void uct_ccbuf_qp_cleanup(uct_ccbuf_qp_t *qp, void (*release)(void *buffer))
{
    const uct_ccbuf_signal_t *signal;
    uint16_t index;

    assert((qp->tx.available == 0) && (qp->cq->detached > 0));

    /* The next queue pair may get this number, and will get these credits */
    uct_ccbuf_cq_ops(qp->cq)->cq_purge(qp->cq, qp->qpn);
    qp->cq->tx_credits += qp->tx.abandoned;
    --qp->cq->detached;
    uct_ccbuf_srq_refill(qp->cq);

    for (index = qp->tx.head; index != qp->tx.tail; ++index) {
        signal = &qp->tx.signals[index & qp->tx.mask];
        if (signal->buffer != NULL) {
            release(signal->buffer);
        }
    }

    free(qp->tx.signals);
}

void uct_ccbuf_qp_post_receives(uct_ccbuf_qp_t *qp, unsigned count)
{
    uct_ccbuf_cq_ops(qp->cq)->qp_post_receives(qp, count);
    qp->rx.posted += count;
}

ucs_status_t uct_ccbuf_ah_init(uct_ccbuf_ah_t *ah, const uct_ccbuf_cq_t *cq,
                               const uct_ccbuf_port_addr_t *peer, uint32_t qkey,
                               ucs_log_level_t level)
{
    char name[UCT_CCBUF_ADDR_STRING_SIZE], call[2 * sizeof(name)];
    struct ibv_ah_attr attr;
    ucs_status_t status;

    uct_ccbuf_port_path(cq->port, peer, &attr);
    ah->qkey = qkey;
    ah->ah   = ibv_create_ah(cq->port->device->pd, &attr);
    if (ah->ah == NULL) {
        /* On RoCE the kernel looks for the peer's MAC address here */
        int error = errno;

        snprintf(call, sizeof(call), "ibv_create_ah() for %s",
                 uct_ccbuf_port_addr_string(peer, 1, name, sizeof(name)));
        return uct_ccbuf_device_log_error(cq->port->device, level, call, error);
    }

    status = uct_ccbuf_cq_ops(cq)->ah_adopt(ah);
    if (status != UCS_OK) {
        uct_ccbuf_ah_cleanup(ah);
    }

    return status;
}

void uct_ccbuf_ah_cleanup(uct_ccbuf_ah_t *ah)
{
    ibv_destroy_ah(ah->ah);
}

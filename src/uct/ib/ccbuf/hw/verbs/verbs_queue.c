/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "verbs_queue.h"

#include <ucs/sys/math.h>

#if HAVE_MLX5DV
#include <infiniband/mlx5dv.h>
#endif

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define UCT_CCBUF_VERBS_BATCH 16

/* The id of every shared receive, which is above all counters. A failed
 * completion has nothing else to tell it by. */
#define UCT_CCBUF_VERBS_SRQ_ID UCS_BIT(16)


static struct ibv_cq *
uct_ccbuf_verbs_cq_create(uct_ccbuf_cq_t *cq, struct ibv_cq_init_attr_ex *attr)
{
    struct ibv_context *context = cq->port->device->context;

    /* Not every provider has the extended call; a parent domain needs it */
    if (attr->comp_mask == 0) {
        return ibv_create_cq(context, attr->cqe, NULL, attr->channel, 0);
    }

    /* These are for extended polling, which a hardened provider lacks */
    attr->wc_flags = 0;
    return ibv_cq_ex_to_cq(ibv_create_cq_ex(context, attr));
}

static ucs_status_t uct_ccbuf_verbs_cq_adopt(uct_ccbuf_cq_t *cq)
{
    /* Only a purge reaches past the first batch, so most stays untouched */
    cq->polled.entries = malloc(cq->size * sizeof(*cq->polled.entries));
    if (cq->polled.entries == NULL) {
        return uct_ccbuf_device_error(cq->port->device,
                                      "allocating completions");
    }

    return UCS_OK;
}

static ucs_status_t uct_ccbuf_verbs_cq_arm(uct_ccbuf_cq_t *cq)
{
    errno = ibv_req_notify_cq(cq->verbs, 0);
    if (errno != 0) {
        return uct_ccbuf_device_error(cq->port->device, "ibv_req_notify_cq()");
    }

    return UCS_OK;
}

/* Returns how many completions were added to those already polled */
static int uct_ccbuf_verbs_cq_fetch(uct_ccbuf_cq_t *cq, int room)
{
    int count = ibv_poll_cq(cq->verbs, room,
                            &cq->polled.entries[cq->polled.count]);
    if (count < 0) {
        ++cq->rejected;
        return 0;
    }

    cq->polled.count += count;
    return count;
}

/* Move the waiting completions to the front, leaving out one queue pair's */
static void uct_ccbuf_verbs_cq_compact(uct_ccbuf_cq_t *cq, uint32_t qpn)
{
    unsigned kept = 0;
    unsigned i;

    for (i = cq->polled.next; i < cq->polled.count; ++i) {
        if (cq->polled.entries[i].qp_num != qpn) {
            cq->polled.entries[kept++] = cq->polled.entries[i];
        } else if (cq->polled.entries[i].wr_id == UCT_CCBUF_VERBS_SRQ_ID) {
            ++cq->srq.missing;
        }
    }

    cq->polled.next  = 0;
    cq->polled.count = kept;
}

/* Not every provider does this when it destroys a queue pair */
static void uct_ccbuf_verbs_cq_purge(uct_ccbuf_cq_t *cq, uint32_t qpn)
{
    uct_ccbuf_verbs_cq_compact(cq, qpn);
    while (uct_ccbuf_verbs_cq_fetch(cq, cq->size - cq->polled.count) > 0) {
    }

    uct_ccbuf_verbs_cq_compact(cq, qpn);
}

static struct ibv_qp *
uct_ccbuf_verbs_qp_create(uct_ccbuf_cq_t *cq, struct ibv_qp_init_attr_ex *attr,
                          int is_ooo)
{
#if HAVE_MLX5DV
    struct mlx5dv_qp_init_attr dv_attr = {
            .comp_mask    = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
            .create_flags = MLX5DV_QP_CREATE_OOO_DP};

    if (is_ooo) {
        return mlx5dv_create_qp(cq->port->device->context, attr, &dv_attr);
    }
#endif
    return ibv_create_qp_ex(cq->port->device->context, attr);
}

static ucs_status_t uct_ccbuf_verbs_qp_adopt(uct_ccbuf_qp_t *qp)
{
    return UCS_OK;
}

static ucs_status_t uct_ccbuf_verbs_srq_adopt(uct_ccbuf_cq_t *cq)
{
    return UCS_OK;
}

static void uct_ccbuf_verbs_srq_post(uct_ccbuf_cq_t *cq, unsigned count)
{
    struct ibv_recv_wr wrs[UCT_CCBUF_VERBS_BATCH], *bad_wr;
    unsigned batch, i;
    int ret = 0;

    for (; (count > 0) && (ret == 0); count -= batch) {
        batch = ucs_min(count, UCT_CCBUF_VERBS_BATCH);
        for (i = 0; i < batch; ++i) {
            wrs[i] = (struct ibv_recv_wr){.wr_id = UCT_CCBUF_VERBS_SRQ_ID,
                                          .next  = ((i + 1) < batch) ?
                                                           &wrs[i + 1] :
                                                           NULL};
        }

        ret = ibv_post_srq_recv(cq->srq.verbs, wrs, &bad_wr);
    }

    if (ret != 0) {
        uct_ccbuf_device_log_error(cq->port->device, UCS_LOG_LEVEL_ERROR,
                                   "ibv_post_srq_recv()", ret);
    }
}

static ucs_status_t uct_ccbuf_verbs_ah_adopt(uct_ccbuf_ah_t *ah)
{
    return UCS_OK;
}

/* Report a refused request as the failed completion that it will never get */
static void
uct_ccbuf_verbs_refused(uct_ccbuf_qp_t *qp, const char *call, int error)
{
    uct_ccbuf_cq_t *cq = qp->cq;

    uct_ccbuf_device_log_error(cq->port->device, UCS_LOG_LEVEL_ERROR, call,
                               error);
    uct_ccbuf_verbs_cq_compact(cq, qp->qpn);
    if (cq->polled.count < cq->size) {
        cq->polled.entries[cq->polled.count++] = (struct ibv_wc){
                .status = IBV_WC_LOC_QP_OP_ERR, .qp_num = qp->qpn};
    }
}

static void uct_ccbuf_verbs_post_receives(uct_ccbuf_qp_t *qp, unsigned count)
{
    uint16_t counter = qp->rx.posted;
    struct ibv_recv_wr wrs[UCT_CCBUF_VERBS_BATCH], *bad_wr;
    struct ibv_sge sges[UCT_CCBUF_VERBS_BATCH];
    unsigned batch, i;
    int ret;

    for (; count > 0; count -= batch) {
        batch = ucs_min(count, UCT_CCBUF_VERBS_BATCH);
        for (i = 0; i < batch; ++i, ++counter) {
            sges[i].addr = qp->rx.buffers + uct_ccbuf_qp_rx_offset(qp, counter);
            sges[i].length = qp->rx.stride;
            sges[i].lkey   = qp->rx.lkey;
            wrs[i].wr_id   = counter;
            wrs[i].sg_list = &sges[i];
            wrs[i].num_sge = qp->rx.stride != 0;
            wrs[i].next    = ((i + 1) < batch) ? &wrs[i + 1] : NULL;
        }

        ret = ibv_post_recv(qp->verbs, wrs, &bad_wr);
        if (ret != 0) {
            uct_ccbuf_verbs_refused(qp, "ibv_post_recv()", ret);
            return;
        }
    }
}

void uct_ccbuf_verbs_post(uct_ccbuf_qp_t *qp, const uct_ccbuf_wr_t *wr,
                          int is_signalled)
{
    struct ibv_sge sge = {(uintptr_t)wr->data, wr->length, wr->lkey};
    struct ibv_send_wr send, *bad_wr;
    int ret;

    send.wr_id               = qp->tx.counter++;
    send.next                = NULL;
    send.sg_list             = &sge;
    send.num_sge             = wr->length != 0;
    send.imm_data            = htobe32(wr->imm);
    send.wr.rdma.remote_addr = wr->remote_address;
    send.wr.rdma.rkey        = wr->rkey;
    send.send_flags          = (is_signalled ? IBV_SEND_SIGNALED : 0) |
                      (qp->tx.needs_fence ? IBV_SEND_FENCE : 0) |
                      ((wr->flags & UCT_CCBUF_WR_INLINE) ? IBV_SEND_INLINE : 0);
    qp->tx.needs_fence = 0;

    switch (wr->opcode) {
    case UCT_CCBUF_WR_DATAGRAM:
        send.opcode            = IBV_WR_SEND;
        send.wr.ud.ah          = wr->ah->ah;
        send.wr.ud.remote_qpn  = wr->dest_qpn;
        send.wr.ud.remote_qkey = wr->ah->qkey;
        break;
    case UCT_CCBUF_WR_MARK: /* An empty write */
    case UCT_CCBUF_WR_WRITE:
        send.opcode = IBV_WR_RDMA_WRITE;
        break;
    case UCT_CCBUF_WR_WRITE_IMM:
        send.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
        break;
    case UCT_CCBUF_WR_READ:
        send.opcode = IBV_WR_RDMA_READ;
        break;
    case UCT_CCBUF_WR_FETCH_ADD:
        send.opcode                = IBV_WR_ATOMIC_FETCH_AND_ADD;
        send.wr.atomic.compare_add = wr->operand;
        send.wr.atomic.swap        = 0;
        send.wr.atomic.rkey        = wr->rkey;
        break;
    case UCT_CCBUF_WR_COMPARE_SWAP:
        send.opcode                = IBV_WR_ATOMIC_CMP_AND_SWP;
        send.wr.atomic.compare_add = wr->compare;
        send.wr.atomic.swap        = wr->operand;
        send.wr.atomic.rkey        = wr->rkey;
        break;
    }

    ret = ibv_post_send(qp->verbs, &send, &bad_wr);
    if (ucs_unlikely(ret != 0)) {
        uct_ccbuf_verbs_refused(qp, "ibv_post_send()", ret);
    }
}

/* A completion that is no good receive may still have used up a shared one */
static void
uct_ccbuf_verbs_note_unwanted(uct_ccbuf_cq_t *cq, const struct ibv_wc *entry)
{
    if (entry->wr_id == UCT_CCBUF_VERBS_SRQ_ID) {
        uct_ccbuf_srq_note_used(cq);
    }
}

uct_ccbuf_wc_type_t uct_ccbuf_verbs_poll(uct_ccbuf_cq_t *cq, uct_ccbuf_wc_t *wc)
{
    const struct ibv_wc *entry;

    if (cq->polled.next == cq->polled.count) {
        cq->polled.next  = 0;
        cq->polled.count = 0;
        if (ucs_unlikely(cq->is_paused) ||
            (uct_ccbuf_verbs_cq_fetch(cq, UCT_CCBUF_VERBS_BATCH) == 0)) {
            return UCT_CCBUF_WC_EMPTY;
        }
    }

    entry  = &cq->polled.entries[cq->polled.next++];
    wc->qp = uct_ccbuf_cq_find_qp(cq, entry->qp_num);
    if (wc->qp == NULL) {
        uct_ccbuf_verbs_note_unwanted(cq, entry);
        return uct_ccbuf_wc_ignore(cq);
    }

    if (entry->status != IBV_WC_SUCCESS) {
        uct_ccbuf_verbs_note_unwanted(cq, entry);
        wc->status = entry->status;
        return UCT_CCBUF_WC_FAILED;
    }

    if (!(entry->opcode & IBV_WC_RECV)) {
        return uct_ccbuf_wc_sent(wc, entry->wr_id);
    }

    if (entry->opcode !=
        (wc->qp->is_datagram ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM)) {
        uct_ccbuf_verbs_note_unwanted(cq, entry);
        return uct_ccbuf_wc_reject(wc);
    }

    wc->length = entry->byte_len;
    wc->imm    = be32toh(entry->imm_data);
    return uct_ccbuf_wc_received(wc, entry->wr_id);
}

const uct_ccbuf_backend_ops_t uct_ccbuf_verbs_ops = {
        .cq_create        = uct_ccbuf_verbs_cq_create,
        .cq_adopt         = uct_ccbuf_verbs_cq_adopt,
        .cq_arm           = uct_ccbuf_verbs_cq_arm,
        .cq_purge         = uct_ccbuf_verbs_cq_purge,
        .qp_create        = uct_ccbuf_verbs_qp_create,
        .qp_adopt         = uct_ccbuf_verbs_qp_adopt,
        .qp_post_receives = uct_ccbuf_verbs_post_receives,
        .srq_adopt        = uct_ccbuf_verbs_srq_adopt,
        .srq_post         = uct_ccbuf_verbs_srq_post,
        .ah_adopt         = uct_ccbuf_verbs_ah_adopt,
};

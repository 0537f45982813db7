/* SPDX-License-Identifier: BSD-3-Clause */

/* Completion queues: entries, overrun, and arming. */

#include "fault/hostile.h"
#include "mlx5/queue.h"

#include <string.h>

/* Words of the doorbell record */
#define SIMNIC_CQ_CONSUMER 0
#define SIMNIC_CQ_ARM      1

#define SIMNIC_ARM_SEQUENCE_SHIFT 28
#define SIMNIC_ARM_SEQUENCE_MASK  3

/* No arm command looks like this. The thread engine leaves it in the record, to
 * see which queue an arm doorbell that was overwritten had been for. */
#define SIMNIC_ARM_TAKEN 0xffffffffu

#define SIMNIC_SMALL_SCATTER 32


static uint32_t simnic_cq_take_arm(const simnic_cq_t *cq)
{
    uint32_t *record = simnic_pointer(cq->ring.record.address);

    return be32toh(__atomic_exchange_n(&record[SIMNIC_CQ_ARM], SIMNIC_ARM_TAKEN,
                                       __ATOMIC_ACQ_REL));
}

int simnic_create_cq(simnic_cmd_t *cmd)
{
    uint64_t max_cqe = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_CQ_CQE);
    uint32_t channel;
    struct mlx5_ib_create_cq req;
    simnic_ring_t ring;
    simnic_uar_t *uar;
    simnic_cq_t *cq;
    int ret;

    simnic_cmd_in(cmd, UVERBS_ATTR_UHW_IN, &req, sizeof(req));
    uar = simnic_cmd_lookup(cmd, SIMNIC_KIND_uar, req.uar_page_index);
    if ((uar == NULL) || (max_cqe > SIMNIC_MAX_CQE)) {
        return EINVAL;
    }

    ret = simnic_cq_channel(cmd, &channel);
    if (ret != 0) {
        return ret;
    }

    ring.count  = max_cqe + 1;
    ring.stride = req.cqe_size;
    ret         = simnic_ring_get(cmd, SIMNIC_ATTR_CREATE_CQ_BUF_UMEM,
                                  SIMNIC_ATTR_CREATE_CQ_DBR_UMEM, req.buf_addr,
                                  req.db_addr, (uint64_t)ring.count * ring.stride,
                                  &ring);
    if (ret != 0) {
        return ret;
    }

    cq = simnic_object_new(SIMNIC_KIND_cq, cmd->context);
    if (cq == NULL) {
        simnic_ring_put(&ring);
        return ENOMEM;
    }

    cq->ring        = ring;
    cq->uar         = uar->object.slot;
    cq->user_handle = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_CQ_USER_HANDLE);
    cq->comp_events.channel = channel;
    cq->ignore_overrun = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_CQ_FLAGS) &
                         IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
    simnic_set_add(&uar->cqs, cq->object.slot);
    if (!simnic.trap) {
        simnic_cq_take_arm(cq);
    }

    simnic_cmd_set_value(cmd, UVERBS_ATTR_CREATE_CQ_HANDLE, cq->object.slot);
    simnic_cmd_out_u32(cmd, UVERBS_ATTR_CREATE_CQ_RESP_CQE, max_cqe);
    simnic_cmd_out_u32(cmd, UVERBS_ATTR_UHW_OUT, cq->object.slot);
    return 0;
}

void simnic_cq_release(simnic_cq_t *cq)
{
    simnic_set_remove(&SIMNIC_AT(uar, cq->uar)->cqs, cq->object.slot);
    simnic_ring_put(&cq->ring);
}

static void simnic_cq_arm_checked(simnic_cq_t *cq, uint32_t command)
{
    uint32_t lag = (cq->notifications -
                    (command >> SIMNIC_ARM_SEQUENCE_SHIFT)) &
                   SIMNIC_ARM_SEQUENCE_MASK;
    uint32_t unread = (cq->produced - command) & SIMNIC_24_BITS;
    bool solicited  = command & MLX5_CQ_DB_REQ_NOT_SOL;

    /* The program has not yet counted the last event: the device takes this for
     * a repetition of the command that has fired */
    if ((lag == 1) && (cq->notifications != 0)) {
        return;
    }

    if (lag != 0) {
        simnic_violation(&cq->object,
                         "CQ %u armed with sequence number %u after %u events",
                         cq->object.slot, command >> SIMNIC_ARM_SEQUENCE_SHIFT,
                         cq->notifications);
        return;
    }

    if (!solicited) {
        cq->arm = SIMNIC_CQ_ARMED;
    } else if (cq->arm == SIMNIC_CQ_DISARMED) {
        cq->arm = SIMNIC_CQ_ARMED_SOLICITED;
    }

    /* Entries beyond the consumer index in the command count as new */
    if (solicited ? (cq->produced - cq->last_solicited < unread) :
                    (unread != 0)) {
        simnic_cq_notify(cq);
    }
}

void simnic_cq_arm(simnic_cq_t *cq, uint32_t command)
{
    uint32_t recorded;

    simnic_record_read(&cq->ring, SIMNIC_CQ_ARM, &recorded);
    if (recorded != command) {
        simnic_violation(&cq->object,
                         "CQ %u arm doorbell %#x differs from its record %#x",
                         cq->object.slot, command, recorded);
        return;
    }

    simnic_cq_arm_checked(cq, command);
}

void simnic_cq_poll_arm(simnic_cq_t *cq)
{
    uint32_t command = simnic_cq_take_arm(cq);

    if (command != SIMNIC_ARM_TAKEN) {
        simnic_cq_arm_checked(cq, command);
    }
}

bool simnic_cq_scatter(const simnic_cq_t *cq, uint64_t length,
                       simnic_cqe_t *cqe, simnic_sg_t *sg)
{
    cqe->scattered = (length != 0) && (length <= cq->ring.stride / 2);
    if (cqe->scattered) {
        simnic_sg_single(sg, simnic_mem_local(cqe->data), length);
    }

    return cqe->scattered;
}

static bool simnic_cq_is_full(const simnic_cq_t *cq)
{
    return !cq->ignore_overrun &&
           (((cq->produced - cq->consumed) & SIMNIC_24_BITS) >= cq->ring.count);
}

static bool simnic_cq_has_room(simnic_cq_t *cq)
{
    if (!cq->overrun && simnic_cq_is_full(cq) &&
        (simnic_record_read(&cq->ring, SIMNIC_CQ_CONSUMER, &cq->consumed) ==
         0) &&
        simnic_cq_is_full(cq)) {
        cq->overrun = true;
        simnic_violation(&cq->object,
                         "CQ %u overrun: all %u entries are unread",
                         cq->object.slot, cq->ring.count);
        simnic_async_event(&cq->object, &cq->async_events, cq->user_handle,
                           IBV_EVENT_CQ_ERR);
    }

    return !cq->overrun;
}

/* A 128-byte entry is both halves; a 64-byte one is the second alone. */
static void simnic_cqe_encode(const simnic_qp_t *qp, const simnic_cqe_t *cqe,
                              struct mlx5_cqe64 halves[2])
{
    struct mlx5_cqe64 *out = &halves[1];

    memset(halves, 0, 2 * sizeof(*halves));
    out->srqn_uidx    = htobe32(qp->user_index);
    out->sop_drop_qpn = htobe32(((uint32_t)cqe->wqe_opcode << 24) | qp->qpn);
    out->wqe_counter  = htobe16(cqe->wqe_index);
    out->op_own       = cqe->opcode << 4;
    if (cqe->syndrome != 0) {
        ((uint8_t *)out)[offsetof(struct mlx5_err_cqe, syndrome)] =
                cqe->syndrome;
        return;
    }

    out->slid           = htobe16(cqe->slid);
    out->flags_rqpn     = htobe32(cqe->source);
    out->imm_inval_pkey = cqe->imm;
    out->byte_cnt       = htobe32(cqe->length);
    out->op_own |= cqe->solicited << 1;
    if (cqe->scattered && (cqe->length <= SIMNIC_SMALL_SCATTER)) {
        memcpy(out, cqe->data, cqe->length);
        out->op_own |= MLX5_INLINE_SCATTER_32;
    } else if (cqe->scattered) {
        memcpy(halves, cqe->data, cqe->length);
        out->op_own |= MLX5_INLINE_SCATTER_64;
    }
}

static void simnic_cq_append(simnic_cq_t *cq, struct mlx5_cqe64 halves[2])
{
    const uint32_t size = cq->ring.stride;
    simnic_mem_t entry;

    halves[1].op_own &= ~MLX5_CQE_OWNER_MASK;
    halves[1].op_own |= (cq->produced / cq->ring.count) & MLX5_CQE_OWNER_MASK;
    entry = simnic_mem_at(cq->ring.entries,
                          (cq->produced % cq->ring.count) * size);

    /* The last byte hands the entry over. These fail only for a dying owner. */
    simnic_dma_write(entry, (uint8_t *)(halves + 2) - size, size - 1);
    simnic_dma_write(simnic_mem_at(entry, size - 1), &halves[1].op_own, 1);
    ++cq->produced;
    SIMNIC_COUNT(&cq->object, completions, 1);

    /* With a false owner bit the program would run ahead of the device */
    simnic_tamper_later(entry, size - 1);
}

bool simnic_cq_write(simnic_cq_t *cq, const simnic_qp_t *qp,
                     const simnic_cqe_t *cqe)
{
    bool solicited = cqe->solicited || (cqe->syndrome != 0);
    struct mlx5_cqe64 halves[2];
    unsigned copies;

    if (!simnic_cq_has_room(cq)) {
        return false;
    }

    simnic_cqe_encode(qp, cqe, halves);
    copies = simnic_hostile_forge(&halves[1]);
    do {
        simnic_cq_append(cq, halves);
    } while ((--copies > 0) && !simnic_cq_is_full(cq));

    cq->last_solicited = solicited ? cq->produced : cq->last_solicited;
    if ((cq->arm == SIMNIC_CQ_ARMED) ||
        ((cq->arm == SIMNIC_CQ_ARMED_SOLICITED) && solicited)) {
        simnic_cq_notify(cq);
    }

    return true;
}

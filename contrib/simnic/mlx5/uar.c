/* SPDX-License-Identifier: BSD-3-Clause */

/* The ConnectX's doorbell pages: send doorbells, BlueFlame, and arming. */

#include "mlx5/queue.h"

#include <string.h>

#define SIMNIC_REGISTERS_OFFSET 0x800
#define SIMNIC_HALVES           (2 * SIMNIC_UAR_REGISTERS)
#define SIMNIC_DOORBELL_SIZE    sizeof(uint64_t)


int simnic_alloc_uar(simnic_cmd_t *cmd)
{
    const bool is_uncached =
            simnic_cmd_value(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE) ==
            MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC;
    const simnic_uar_t *uar;
    uint64_t offset;
    uint32_t slot;

    if (simnic.no_blueflame && !is_uncached) {
        return EOPNOTSUPP;
    }

    uar = simnic_uar_new(cmd->context);
    if (uar == NULL) {
        return ENOMEM;
    }

    slot   = uar->object.slot;
    offset = simnic_uar_key(uar);
    if ((cmd->context->first_uar == 0) && is_uncached) {
        cmd->context->first_uar = slot;
    }

    simnic_cmd_set_value(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, slot);
    simnic_cmd_out(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, &offset,
                   sizeof(offset));
    simnic_cmd_out_u32(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH,
                       simnic.page_size);
    simnic_cmd_out_u32(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, slot);
    return 0;
}

int simnic_destroy_uar(simnic_cmd_t *cmd)
{
    simnic_uar_t *uar = simnic_cmd_object(cmd, SIMNIC_KIND_uar,
                                          MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE);

    if (uar == NULL) {
        return EINVAL;
    }

    /* libmlx5 takes a page first thing when it opens a context, and frees it
     * last thing before close(). So that needs no hook. */
    if (uar->object.slot == cmd->context->first_uar) {
        simnic_context_close(cmd->context);
    } else {
        simnic_uar_release(uar);
    }

    return 0;
}

static void simnic_uar_arm(const simnic_uar_t *uar, const simnic_store_t *store)
{
    uint32_t words[2];
    simnic_cq_t *cq;

    memcpy(words, store->data, sizeof(words));
    cq = simnic_object_get(SIMNIC_KIND_cq, be32toh(words[1]));
    if ((cq == NULL) || (cq->uar != uar->object.slot)) {
        simnic_violation(&uar->object,
                         "arm doorbell for CQ %u, which is not on this page",
                         be32toh(words[1]));
        return;
    }

    simnic_cq_arm(cq, be32toh(words[0]));
}

/* A doorbell repeats the start of a work request that the record covers. */
static void simnic_uar_ring(const simnic_uar_t *uar, simnic_register_t *reg,
                            uint32_t half, const uint8_t *doorbell)
{
    struct mlx5_wqe_ctrl_seg ctrl;
    uint16_t index, producer;
    simnic_qp_t *qp;
    uint32_t qpn;

    /* memcpy() may store the same bytes twice */
    if (reg->known && (reg->wqe_size != 0) && (reg->half == half) &&
        (memcmp(reg->wqe, doorbell, SIMNIC_DOORBELL_SIZE) == 0)) {
        return;
    }

    reg->same_half = reg->known && (reg->half == half);
    reg->known     = true;
    reg->half      = half;
    reg->reported  = false;
    reg->wqe_size  = 0;

    memcpy(&ctrl, doorbell, SIMNIC_DOORBELL_SIZE);
    index = be32toh(ctrl.opmod_idx_opcode) >> 8;
    qpn   = be32toh(ctrl.qpn_ds) >> 8;
    qp    = simnic_qp_find(qpn);
    if ((qp == NULL) || (qp->uar != uar->object.slot) ||
        (qp->send_ring.count == 0)) {
        simnic_violation(
                &uar->object,
                "doorbell for QP %#x, which does not send on this page", qpn);
        return;
    }

    producer = simnic_sq_producer(qp);
    simnic_wqe_read(qp, index, reg->wqe, sizeof(reg->wqe));
    if ((uint16_t)(producer - index - 1) >= qp->send_ring.count) {
        simnic_violation(
                &qp->object,
                "QP %#x: doorbell for work request %u, but the doorbell "
                "record says %u",
                qpn, index, producer);
    } else if (memcmp(reg->wqe, doorbell, SIMNIC_DOORBELL_SIZE) != 0) {
        simnic_violation(&qp->object,
                         "QP %#x: doorbell differs from work request %u", qpn,
                         index);
    } else {
        reg->wqe_size = simnic_wqe_size(&ctrl);
        simnic_sq_doorbell(qp, producer);
    }
}

/* The device may execute the copy in place of the ring, so they must agree. */
static void simnic_uar_check_copy(const simnic_uar_t *uar,
                                  simnic_register_t *reg, size_t offset,
                                  const simnic_store_t *store)
{
    size_t end = SIMNIC_MIN(offset + store->size, reg->wqe_size);
    const char *fault;

    if (reg->reported || (end <= offset) || (end <= SIMNIC_DOORBELL_SIZE)) {
        return;
    }

    if (simnic.no_blueflame) {
        fault = "went to a register without write combining";
    } else if (reg->same_half) {
        fault = "went to the same half of the register as the last doorbell";
    } else if (reg->wqe_size > SIMNIC_BF_SIZE) {
        fault = "does not fit the register";
    } else if (memcmp(reg->wqe + offset, store->data, end - offset) != 0) {
        fault = "differs from the work request in the ring";
    } else {
        return;
    }

    simnic_violation(&uar->object, "BlueFlame copy %s", fault);
    reg->reported = true;
}

void simnic_mlx5_uar_store(simnic_uar_t *uar, size_t offset,
                           const simnic_store_t *store)
{
    size_t half   = (offset - SIMNIC_REGISTERS_OFFSET) / SIMNIC_BF_SIZE;
    size_t within = offset % SIMNIC_BF_SIZE;
    simnic_register_t *reg;

    /* The kernel has put a page of plain memory there */
    if (simnic_is_detached(&uar->object)) {
        return;
    }

    if ((offset == MLX5_CQ_DOORBELL) && (store->size == SIMNIC_DOORBELL_SIZE)) {
        simnic_uar_arm(uar, store);
        return;
    }

    if ((half >= SIMNIC_HALVES) || (within + store->size > SIMNIC_BF_SIZE) ||
        ((within | store->size) % SIMNIC_DOORBELL_SIZE != 0)) {
        simnic_violation(&uar->object,
                         "store of %u bytes at %#zx of a doorbell page is no "
                         "doorbell",
                         store->size, offset);
        return;
    }

    reg = &uar->registers[half / 2];
    if (within == 0) {
        simnic_uar_ring(uar, reg, half % 2, store->data);
    }

    if (reg->half == half % 2) {
        simnic_uar_check_copy(uar, reg, within, store);
    }
}

/* Whether the word holds a doorbell, which 'take' then clears */
static bool simnic_uar_word_rung(uint32_t slot, size_t offset, bool take)
{
    uint64_t *word = (uint64_t *)(simnic_uar_page(SIMNIC_AT(uar, slot)) +
                                  offset);

    return (__atomic_load_n(word, __ATOMIC_RELAXED) != 0) &&
           (!take || (__atomic_exchange_n(word, 0, __ATOMIC_ACQ_REL) != 0));
}

static bool simnic_uar_send_rung(uint32_t slot, bool take)
{
    bool rung = false;
    size_t half;

    for (half = 0; half < SIMNIC_HALVES; ++half) {
        rung |= simnic_uar_word_rung(
                slot, SIMNIC_REGISTERS_OFFSET + (half * SIMNIC_BF_SIZE), take);
    }

    return rung;
}

bool simnic_mlx5_uar_is_rung(const simnic_uar_t *uar)
{
    return simnic_uar_send_rung(uar->object.slot, false) ||
           simnic_uar_word_rung(uar->object.slot, MLX5_CQ_DOORBELL, false);
}

/* Doorbells overwrite each other between two looks, so one that is seen stands
 * for all queues of its page. Their records say which have news. */
void simnic_mlx5_uar_poll(simnic_uar_t *uar)
{
    const bool attached = !simnic_is_detached(&uar->object);
    uint16_t producer;
    simnic_qp_t *qp;
    uint32_t slot;

    if (simnic_uar_send_rung(uar->object.slot, true) && attached) {
        SIMNIC_SET_FOREACH(slot, &uar->qps)
        {
            qp       = SIMNIC_AT(qp, slot);
            producer = simnic_sq_producer(qp);
            /* libmlx5 clears the record only after the change to RESET */
            if ((producer != qp->sq.rung) &&
                (qp->attr.qp_state != IBV_QPS_RESET)) {
                simnic_sq_doorbell(qp, producer);
            }
        }
    }

    if (simnic_uar_word_rung(uar->object.slot, MLX5_CQ_DOORBELL, true) &&
        attached) {
        SIMNIC_SET_FOREACH(slot, &uar->cqs)
        {
            simnic_cq_poll_arm(SIMNIC_AT(cq, slot));
        }
    }
}

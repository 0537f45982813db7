/* SPDX-License-Identifier: BSD-3-Clause */

/* The EFA's completion queues: entries, overrun, and arming. */

#include "efa/efa.h"
#include "fault/hostile.h"

#define SIMNIC_EFA_SEQUENCE_MASK 3
#define SIMNIC_EFA_SHORT_CQE     offsetof(simnic_efa_cqe_t, source_gid)


/* Only the doorbell of a queue with events can start anything. */
static int simnic_efa_cq_setup(simnic_context_t *context, simnic_cq_t *cq,
                               bool has_events, simnic_efa_cq_resp_t *resp)
{
    const uint32_t slot = cq->object.slot;
    simnic_uar_t *uar;
    int ret;

    ret = simnic_efa_ring_map(context, SIMNIC_EFA_CQ_RING, slot, &cq->ring);
    if (ret != 0) {
        return ret;
    }

    cq->ring.entries.exposed = (simnic_holder_t){SIMNIC_KIND_cq, slot};
    *resp                    = (simnic_efa_cq_resp_t){
                               .mask            = SIMNIC_EFA_CQ_HAS_DOORBELL,
                               .ring_key        = simnic_efa_ring_key(SIMNIC_EFA_CQ_RING, slot),
                               .ring_size       = simnic_efa_ring_size(&cq->ring),
                               .number          = slot,
                               .doorbell_offset = SIMNIC_EFA_DOORBELL,
                               .doorbell_key    = simnic_efa_record_key(SIMNIC_EFA_CQ_RING, slot)};
    if (!has_events) {
        return 0;
    }

    uar = simnic_uar_new(context);
    if (uar == NULL) {
        return ENOMEM;
    }

    uar->efa_cq        = slot;
    cq->uar            = uar->object.slot;
    resp->doorbell_key = simnic_uar_key(uar);
    return 0;
}

int simnic_efa_create_cq(simnic_cmd_t *cmd)
{
    const uint64_t count = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_CQ_CQE);
    simnic_efa_cq_resp_t resp;
    simnic_efa_cq_req_t req;
    uint32_t channel;
    simnic_cq_t *cq;
    int ret;

    simnic_cmd_in(cmd, UVERBS_ATTR_UHW_IN, &req, sizeof(req));
    if (simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_CQ_FLAGS) != 0) {
        return EOPNOTSUPP;
    }

    if ((__builtin_popcountll(count) != 1) || (count > SIMNIC_EFA_MAX_CQE) ||
        (req.sub_cqs != 1) ||
        ((req.entry_size != sizeof(simnic_efa_cqe_t)) &&
         ((req.entry_size != SIMNIC_EFA_SHORT_CQE) ||
          (req.flags & SIMNIC_EFA_CQ_WITH_GID)))) {
        return EINVAL;
    }

    ret = simnic_cq_channel(cmd, &channel);
    if (ret != 0) {
        return ret;
    }

    cq = simnic_object_new(SIMNIC_KIND_cq, cmd->context);
    if (cq == NULL) {
        return ENOMEM;
    }

    cq->ring.count  = count;
    cq->ring.stride = req.entry_size;
    cq->user_handle = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_CQ_USER_HANDLE);
    cq->efa_wants_gid       = req.flags & SIMNIC_EFA_CQ_WITH_GID;
    cq->comp_events.channel = channel;
    ret                     = simnic_efa_cq_setup(cmd->context, cq,
                                                  req.flags & SIMNIC_EFA_CQ_WITH_EVENTS, &resp);
    if (ret != 0) {
        simnic_object_destroy(SIMNIC_KIND_cq, &cq->object);
        return ret;
    }

    simnic_cmd_set_value(cmd, UVERBS_ATTR_CREATE_CQ_HANDLE, cq->object.slot);
    simnic_cmd_out_u32(cmd, UVERBS_ATTR_CREATE_CQ_RESP_CQE, count);
    simnic_cmd_out(cmd, UVERBS_ATTR_UHW_OUT, &resp, sizeof(resp));
    return 0;
}

void simnic_efa_cq_release(simnic_cq_t *cq)
{
    simnic_efa_uar_destroy(cq->uar);
    simnic_efa_ring_unmap(&cq->ring);
}

void simnic_efa_cq_doorbell(simnic_cq_t *cq, uint32_t value)
{
    const uint32_t lag = (cq->notifications -
                          (value >> SIMNIC_EFA_CQ_SEQUENCE_SHIFT)) &
                         SIMNIC_EFA_SEQUENCE_MASK;

    /* With an old sequence number, it repeats the command that has fired */
    cq->consumed = (uint16_t)value;
    if ((value & SIMNIC_EFA_CQ_ARM) && (lag == 0)) {
        cq->arm = SIMNIC_CQ_ARMED;
        if (cq->consumed != (uint16_t)cq->produced) {
            simnic_cq_notify(cq);
        }
    }
}

static bool simnic_efa_cq_looks_full(const simnic_cq_t *cq)
{
    return (uint16_t)(cq->produced - cq->consumed) >= cq->ring.count;
}

bool simnic_efa_cq_is_full(simnic_cq_t *cq)
{
    uint16_t consumed = cq->consumed;

    if (!simnic_efa_cq_looks_full(cq)) {
        return false;
    }

    if (cq->uar == 0) {
        simnic_efa_record_read(&cq->ring, &consumed);
    } else if (!simnic.trap) {
        /* The owner's thread may not have seen the last doorbell yet */
        consumed = simnic_efa_uar_read(SIMNIC_AT(uar, cq->uar));
    }

    cq->consumed = consumed;
    return simnic_efa_cq_looks_full(cq);
}

static void simnic_efa_cq_append(simnic_cq_t *cq, simnic_efa_cqe_t *cqe)
{
    const size_t flags       = offsetof(simnic_efa_cqe_t, flags);
    const simnic_mem_t entry = simnic_mem_at(cq->ring.entries,
                                             (cq->produced % cq->ring.count) *
                                                     cq->ring.stride);

    /* First with the last lap's phase; the change hands the entry over. These
     * fail only for a dying owner. */
    cqe->flags &= ~SIMNIC_EFA_CQE_PHASE;
    cqe->flags |= (cq->produced / cq->ring.count) & SIMNIC_EFA_CQE_PHASE;
    simnic_dma_write(entry, cqe, cq->ring.stride);
    cqe->flags ^= SIMNIC_EFA_CQE_PHASE;
    simnic_dma_write(simnic_mem_at(entry, flags), &cqe->flags, 1);
    ++cq->produced;
    SIMNIC_COUNT(&cq->object, completions, 1);

    /* With a false phase the program would run ahead of the device */
    simnic_tamper_later(entry, flags);
    simnic_tamper_later(simnic_mem_at(entry, flags + 1),
                        SIMNIC_EFA_SHORT_CQE - flags - 1);
}

void simnic_efa_cq_write(simnic_cq_t *cq, simnic_efa_cqe_t cqe)
{
    unsigned copies;

    /* The driver has no event for this */
    if (!cq->overrun && simnic_efa_cq_is_full(cq)) {
        cq->overrun = true;
        simnic_violation(&cq->object,
                         "CQ %u overrun: all %u entries are unread",
                         cq->object.slot, cq->ring.count);
    }

    if (cq->overrun) {
        return;
    }

    copies = simnic_efa_forge(&cqe);
    do {
        simnic_efa_cq_append(cq, &cqe);
    } while ((--copies > 0) && !simnic_efa_cq_is_full(cq));

    if (cq->arm == SIMNIC_CQ_ARMED) {
        simnic_cq_notify(cq);
    }
}

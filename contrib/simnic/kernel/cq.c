/* SPDX-License-Identifier: BSD-3-Clause */

/* Completion queues, of any device: their channels, and their end. */

#include "kernel/queue.h"


int simnic_cq_channel(const simnic_cmd_t *cmd, uint32_t *channel_p)
{
    const uint16_t id = UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL;

    *channel_p = 0;
    if (simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_CQ_COMP_VECTOR) != 0) {
        return EINVAL;
    }

    if (!simnic_cmd_has(cmd, id)) {
        return 0;
    }

    *channel_p = simnic_channel_by_fd(cmd->context,
                                      (int)simnic_cmd_value(cmd, id));
    return (*channel_p != 0) ? 0 : EBADF;
}

void simnic_cq_notify(simnic_cq_t *cq)
{
    cq->arm = SIMNIC_CQ_DISARMED;
    ++cq->notifications;
    simnic_comp_event(cq);
}

int simnic_destroy_cq(simnic_cmd_t *cmd)
{
    simnic_cq_t *cq = simnic_cmd_object(cmd, SIMNIC_KIND_cq,
                                        UVERBS_ATTR_DESTROY_CQ_HANDLE);
    struct ib_uverbs_destroy_cq_resp resp;

    if ((cq != NULL) && (cq->object.users == 0)) {
        resp.comp_events_reported  = simnic_events_withdraw(&cq->object,
                                                            &cq->comp_events,
                                                            cq->user_handle);
        resp.async_events_reported = simnic_events_withdraw(&cq->object,
                                                            &cq->async_events,
                                                            cq->user_handle);
        simnic_cmd_out(cmd, UVERBS_ATTR_DESTROY_CQ_RESP, &resp, sizeof(resp));
    }

    return simnic_cmd_destroy(SIMNIC_KIND_cq, cq);
}

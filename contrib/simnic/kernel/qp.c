/* SPDX-License-Identifier: BSD-3-Clause */

/* Queue pairs, of any device: their making, and their end. */

#include "kernel/queue.h"


const simnic_port_t *simnic_qp_port(const simnic_qp_t *qp)
{
    return simnic_port_get(simnic_device_of(&qp->object), qp->attr.port_num);
}

/* The slot of the object that an attribute names, or 0 */
static uint32_t
simnic_qp_parent(const simnic_cmd_t *cmd, simnic_kind_t kind, uint16_t id)
{
    const simnic_object_t *object = simnic_cmd_object(cmd, kind, id);

    return (object != NULL) ? object->slot : 0;
}

static void simnic_qp_count_users(const simnic_qp_t *qp, int change)
{
    simnic_device_of(&qp->object)->num_qps += change;
    SIMNIC_AT(pd, qp->pd)->object.users += change;
    SIMNIC_AT(cq, qp->send_cq)->object.users += change;
    SIMNIC_AT(cq, qp->recv_cq)->object.users += change;
    if (qp->srq != 0) {
        SIMNIC_AT(srq, qp->srq)->object.users += change;
    }
}

bool simnic_qp_describe_common(const simnic_cmd_t *cmd, simnic_qp_t *qp)
{
    qp->type        = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_QP_TYPE);
    qp->user_handle = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_QP_USER_HANDLE);
    qp->pd          = simnic_qp_parent(cmd, SIMNIC_KIND_pd,
                                       UVERBS_ATTR_CREATE_QP_PD_HANDLE);
    qp->send_cq     = simnic_qp_parent(cmd, SIMNIC_KIND_cq,
                                       UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE);
    qp->recv_cq     = simnic_qp_parent(cmd, SIMNIC_KIND_cq,
                                       UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE);
    qp->srq         = simnic_qp_parent(cmd, SIMNIC_KIND_srq,
                                       UVERBS_ATTR_CREATE_QP_SRQ_HANDLE);
    simnic_cmd_in(cmd, UVERBS_ATTR_CREATE_QP_CAP, &qp->attr.cap,
                  sizeof(qp->attr.cap));
    qp->signal_all = simnic_cmd_value(cmd, UVERBS_ATTR_CREATE_QP_FLAGS) &
                     IB_UVERBS_QP_CREATE_SQ_SIG_ALL;
    return (qp->pd != 0) && (qp->send_cq != 0) && (qp->recv_cq != 0);
}

simnic_qp_t *simnic_qp_new(simnic_context_t *context, const simnic_qp_t *draft)
{
    const simnic_device_t *device = &simnic.fabric->devices[context->device];
    simnic_object_t object;
    simnic_qp_t *qp;

    if (device->num_qps >= simnic_max_qp()) {
        simnic_reclaim_dead_processes();
    }

    qp = (device->num_qps < simnic_max_qp()) ?
                 simnic_object_new(SIMNIC_KIND_qp, context) :
                 NULL;
    if (qp == NULL) {
        return NULL;
    }

    object     = qp->object;
    *qp        = *draft;
    qp->object = object;
    simnic_qp_count_users(qp, 1);
    return qp;
}

void simnic_qp_unlink(const simnic_qp_t *qp)
{
    simnic_set_remove(&SIMNIC_AT(process, qp->object.process)->delayed_qps,
                      qp->object.slot);
    simnic_qp_count_users(qp, -1);
}

void simnic_qp_reply(simnic_cmd_t *cmd, const simnic_qp_t *qp, const void *resp,
                     size_t size)
{
    simnic_cmd_set_value(cmd, UVERBS_ATTR_CREATE_QP_HANDLE, qp->object.slot);
    simnic_cmd_out(cmd, UVERBS_ATTR_CREATE_QP_RESP_CAP, &qp->attr.cap,
                   sizeof(qp->attr.cap));
    simnic_cmd_out_u32(cmd, UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, qp->qpn);
    simnic_cmd_out(cmd, UVERBS_ATTR_UHW_OUT, resp, size);
}

int simnic_destroy_qp(simnic_cmd_t *cmd)
{
    simnic_qp_t *qp = simnic_cmd_object(cmd, SIMNIC_KIND_qp,
                                        UVERBS_ATTR_DESTROY_QP_HANDLE);

    if (qp != NULL) {
        simnic_cmd_out_u32(cmd, UVERBS_ATTR_DESTROY_QP_RESP,
                           simnic_events_withdraw(&qp->object,
                                                  &qp->async_events,
                                                  qp->user_handle));
    }

    return simnic_cmd_destroy(SIMNIC_KIND_qp, qp);
}

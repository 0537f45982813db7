/* SPDX-License-Identifier: BSD-3-Clause */

/* The states of a queue pair, and the attributes that each change takes. */

#include "kernel/queue.h"

#include <string.h>

#define SIMNIC_MAX_SL        15
#define SIMNIC_MAX_RETRY     7
#define SIMNIC_MAX_TIME_CODE 31

#define SIMNIC_INIT_ATTRS (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define SIMNIC_RC_RTS_OPTIONS \
    (IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER)
#define SIMNIC_UD_RTS_OPTIONS (IBV_QP_CUR_STATE | IBV_QP_QKEY)

/* Copies a field that both structures have, if the mask selects it */
#define SIMNIC_TAKE(_bit, _field) \
    attr->_field = (req->attr_mask & (_bit)) ? req->_field : attr->_field

/* Besides these, any state may change to RESET or ERR, with no attribute */
static const struct {
    enum ibv_qp_type type;
    enum ibv_qp_state from;
    enum ibv_qp_state to;
    uint32_t required;
    uint32_t optional;
} simnic_transitions[] = {
        {IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT,
         SIMNIC_INIT_ATTRS | IBV_QP_ACCESS_FLAGS, 0},
        {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_INIT, 0,
         SIMNIC_INIT_ATTRS | IBV_QP_ACCESS_FLAGS},
        {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
         IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
        {IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS,
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                 IBV_QP_MAX_QP_RD_ATOMIC,
         SIMNIC_RC_RTS_OPTIONS},
        {IBV_QPT_RC, IBV_QPS_RTS, IBV_QPS_RTS, 0, SIMNIC_RC_RTS_OPTIONS},
        {IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT,
         SIMNIC_INIT_ATTRS | IBV_QP_QKEY, 0},
        {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_INIT, 0,
         SIMNIC_INIT_ATTRS | IBV_QP_QKEY},
        {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0,
         IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
        {IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN,
         SIMNIC_UD_RTS_OPTIONS},
        {IBV_QPT_UD, IBV_QPS_RTS, IBV_QPS_RTS, 0, SIMNIC_UD_RTS_OPTIONS},
        {IBV_QPT_UD, IBV_QPS_SQE, IBV_QPS_RTS, 0, SIMNIC_UD_RTS_OPTIONS},
};


static bool simnic_transition_is_valid(const simnic_qp_t *qp,
                                       enum ibv_qp_state to, uint32_t mask)
{
    const bool is_srd = qp->type == IBV_QPT_DRIVER;
    uint32_t given    = mask & ~IBV_QP_STATE;
    unsigned i;

    if ((to == IBV_QPS_RESET) || (to == IBV_QPS_ERR)) {
        return given == 0;
    }

    /* SRD has the states of UD, and this one attribute more */
    if (is_srd && (qp->attr.qp_state == IBV_QPS_RTR)) {
        given &= ~IBV_QP_RNR_RETRY;
    }

    for (i = 0; i < SIMNIC_ARRAY_SIZE(simnic_transitions); ++i) {
        if ((simnic_transitions[i].type == (is_srd ? IBV_QPT_UD : qp->type)) &&
            (simnic_transitions[i].from == qp->attr.qp_state) &&
            (simnic_transitions[i].to == to)) {
            return (given & ~simnic_transitions[i].optional) ==
                   simnic_transitions[i].required;
        }
    }

    return false;
}

static void simnic_attr_merge(struct ibv_qp_attr *attr,
                              const struct ib_uverbs_modify_qp *req)
{
    SIMNIC_TAKE(IBV_QP_STATE, qp_state);
    SIMNIC_TAKE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
    SIMNIC_TAKE(IBV_QP_PKEY_INDEX, pkey_index);
    SIMNIC_TAKE(IBV_QP_PORT, port_num);
    SIMNIC_TAKE(IBV_QP_QKEY, qkey);
    SIMNIC_TAKE(IBV_QP_PATH_MTU, path_mtu);
    SIMNIC_TAKE(IBV_QP_TIMEOUT, timeout);
    SIMNIC_TAKE(IBV_QP_RETRY_CNT, retry_cnt);
    SIMNIC_TAKE(IBV_QP_RNR_RETRY, rnr_retry);
    SIMNIC_TAKE(IBV_QP_RQ_PSN, rq_psn);
    SIMNIC_TAKE(IBV_QP_SQ_PSN, sq_psn);
    SIMNIC_TAKE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
    SIMNIC_TAKE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    SIMNIC_TAKE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
    SIMNIC_TAKE(IBV_QP_DEST_QPN, dest_qp_num);
    attr->rq_psn &= SIMNIC_24_BITS;
    attr->sq_psn &= SIMNIC_24_BITS;

    if (!(req->attr_mask & IBV_QP_AV)) {
        return;
    }

    attr->ah_attr = (struct ibv_ah_attr){.dlid      = req->dest.dlid,
                                         .sl        = req->dest.sl,
                                         .is_global = req->dest.is_global,
                                         .port_num  = req->dest.port_num};
    if (req->dest.is_global) {
        attr->ah_attr.grh = (struct ibv_global_route){
                .flow_label    = req->dest.flow_label,
                .sgid_index    = req->dest.sgid_index,
                .hop_limit     = req->dest.hop_limit,
                .traffic_class = req->dest.traffic_class};
        memcpy(attr->ah_attr.grh.dgid.raw, req->dest.dgid,
               sizeof(req->dest.dgid));
    }
}

static bool simnic_attr_is_valid(const simnic_qp_t *qp,
                                 const struct ibv_qp_attr *attr, uint32_t mask)
{
    const simnic_port_t *port = simnic_port_get(simnic_device_of(&qp->object),
                                                attr->port_num);

    if ((attr->qp_state == IBV_QPS_RESET) || (attr->qp_state == IBV_QPS_ERR)) {
        return true;
    }

    if ((mask & IBV_QP_AV) && ((attr->ah_attr.port_num != attr->port_num) ||
                               (attr->ah_attr.sl > SIMNIC_MAX_SL) ||
                               (attr->path_mtu < IBV_MTU_256))) {
        return false;
    }

    return (port != NULL) && (attr->path_mtu <= port->mtu) &&
           (attr->pkey_index < port->num_pkeys) &&
           (attr->dest_qp_num <= SIMNIC_24_BITS) &&
           (attr->max_rd_atomic <= SIMNIC_MAX_RD_ATOMIC) &&
           (attr->max_dest_rd_atomic <= SIMNIC_MAX_RD_ATOMIC) &&
           (attr->retry_cnt <= SIMNIC_MAX_RETRY) &&
           (attr->rnr_retry <= SIMNIC_MAX_RETRY) &&
           (attr->timeout <= SIMNIC_MAX_TIME_CODE) &&
           (attr->min_rnr_timer <= SIMNIC_MAX_TIME_CODE);
}

int simnic_qp_next_attr(const simnic_qp_t *qp,
                        const struct ib_uverbs_modify_qp *req,
                        struct ibv_qp_attr *attr)
{
    *attr = qp->attr;
    simnic_attr_merge(attr, req);
    return (simnic_transition_is_valid(qp, attr->qp_state, req->attr_mask) &&
            simnic_attr_is_valid(qp, attr, req->attr_mask)) ?
                   0 :
                   EINVAL;
}

int simnic_query_qp(simnic_cmd_t *cmd)
{
    struct ib_uverbs_query_qp_resp resp;
    const struct ibv_qp_attr *attr;
    struct ib_uverbs_query_qp req;
    const simnic_qp_t *qp;

    simnic_cmd_in(cmd, UVERBS_ATTR_CORE_IN, &req, sizeof(req));
    qp = simnic_cmd_lookup(cmd, SIMNIC_KIND_qp, req.qp_handle);
    if (qp == NULL) {
        return EINVAL;
    }

    attr = &qp->attr;
    resp = (struct ib_uverbs_query_qp_resp){
            .dest.dlid          = attr->ah_attr.dlid,
            .dest.sl            = attr->ah_attr.sl,
            .dest.port_num      = attr->ah_attr.port_num,
            .dest.is_global     = attr->ah_attr.is_global,
            .dest.flow_label    = attr->ah_attr.grh.flow_label,
            .dest.sgid_index    = attr->ah_attr.grh.sgid_index,
            .dest.hop_limit     = attr->ah_attr.grh.hop_limit,
            .dest.traffic_class = attr->ah_attr.grh.traffic_class,
            .pkey_index         = attr->pkey_index,
            .max_send_wr        = attr->cap.max_send_wr,
            .max_recv_wr        = attr->cap.max_recv_wr,
            .max_send_sge       = attr->cap.max_send_sge,
            .max_recv_sge       = attr->cap.max_recv_sge,
            .max_inline_data    = attr->cap.max_inline_data,
            .qkey               = attr->qkey,
            .rq_psn             = attr->rq_psn,
            .sq_psn             = attr->sq_psn,
            .dest_qp_num        = attr->dest_qp_num,
            .qp_access_flags    = attr->qp_access_flags,
            .qp_state           = attr->qp_state,
            .cur_qp_state       = attr->qp_state,
            .path_mtu           = attr->path_mtu,
            .max_rd_atomic      = attr->max_rd_atomic,
            .max_dest_rd_atomic = attr->max_dest_rd_atomic,
            .min_rnr_timer      = attr->min_rnr_timer,
            .port_num           = attr->port_num,
            .timeout            = attr->timeout,
            .retry_cnt          = attr->retry_cnt,
            .rnr_retry          = attr->rnr_retry,
            .sq_sig_all         = qp->signal_all};
    memcpy(resp.dest.dgid, attr->ah_attr.grh.dgid.raw, sizeof(resp.dest.dgid));
    simnic_cmd_out(cmd, UVERBS_ATTR_CORE_OUT, &resp, sizeof(resp));
    return 0;
}

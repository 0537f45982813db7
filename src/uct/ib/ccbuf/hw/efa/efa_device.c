/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "efa_device.h"

#if HAVE_EFA
#include <infiniband/efadv.h>


int uct_ccbuf_efa_is_candidate(const struct ibv_device *device)
{
    return device->transport_type == IBV_TRANSPORT_UNSPECIFIED;
}

int uct_ccbuf_efa_query(struct ibv_context *context, uct_ccbuf_efa_attr_t *attr)
{
    struct efadv_device_attr dv;
    uint32_t caps;

    if (!uct_ccbuf_efa_is_candidate(context->device) ||
        (efadv_query_device(context, &dv, sizeof(dv)) != 0)) {
        return 0;
    }

    caps                = dv.device_caps;
    attr->max_sends     = dv.max_sq_wr;
    attr->max_receives  = dv.max_rq_wr;
    attr->max_inline    = dv.inline_buf_size;
    attr->max_rdma      = dv.max_rdma_size;
    attr->has_read      = !!(caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ);
    attr->has_write     = !!(caps & EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE);
    attr->has_rnr_retry = !!(caps & EFADV_DEVICE_ATTR_CAPS_RNR_RETRY);
    return 1;
}

struct ibv_qp *uct_ccbuf_efa_create_qp(uct_ccbuf_context_t *context,
                                       const uct_ccbuf_efa_attr_t *efa,
                                       struct ibv_qp_init_attr_ex *attr)
{
    struct efadv_qp_init_attr dv = {.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD};
    struct ibv_qp *qp;

    attr->qp_type = IBV_QPT_DRIVER;
    attr->comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attr->send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM |
                           (efa->has_read ? IBV_QP_EX_WITH_RDMA_READ : 0) |
                           (efa->has_write ? IBV_QP_EX_WITH_RDMA_WRITE : 0);

    pthread_mutex_lock(&context->qp_lock);
    qp = efadv_create_qp_ex(context->verbs, attr, &dv, sizeof(dv));
    pthread_mutex_unlock(&context->qp_lock);
    return qp;
}

#else

int uct_ccbuf_efa_is_candidate(const struct ibv_device *device)
{
    return 0;
}

int uct_ccbuf_efa_query(struct ibv_context *context, uct_ccbuf_efa_attr_t *attr)
{
    return 0;
}

struct ibv_qp *uct_ccbuf_efa_create_qp(uct_ccbuf_context_t *context,
                                       const uct_ccbuf_efa_attr_t *efa,
                                       struct ibv_qp_init_attr_ex *attr)
{
    errno = EOPNOTSUPP;
    return NULL;
}

#endif

int uct_ccbuf_efa_destroy_qp(uct_ccbuf_context_t *context, struct ibv_qp *qp)
{
    int error;

    pthread_mutex_lock(&context->qp_lock);
    error = ibv_destroy_qp(qp);
    pthread_mutex_unlock(&context->qp_lock);
    return error;
}

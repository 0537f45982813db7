/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The calls that need libefa by name. A build without it knows no EFA, so the
 * rest of the SRD code is never reached there.
 */

#ifndef UCT_CCBUF_EFA_DEVICE_H_
#define UCT_CCBUF_EFA_DEVICE_H_

#include <uct/ib/ccbuf/hw/context.h>

/* What an EFA's SRD queue pairs can do */
typedef struct {
    unsigned max_sends; /* The depth of a send queue */
    unsigned max_receives;
    unsigned max_inline; /* In a work request of the smaller size */
    size_t max_rdma; /* Bytes in one read or write */
    int has_read;
    int has_write;
    int has_rnr_retry; /* The NIC can repeat a send that found no receive */
} uct_ccbuf_efa_attr_t;


/* Whether a device is worth opening to ask */
int uct_ccbuf_efa_is_candidate(const struct ibv_device *device);


/* Returns whether the device is an EFA; if not, attr is left as it is */
int uct_ccbuf_efa_query(struct ibv_context *context,
                        uct_ccbuf_efa_attr_t *attr);


/* An SRD queue pair for all that the device can do. NULL leaves the cause in
 * errno. */
struct ibv_qp *uct_ccbuf_efa_create_qp(uct_ccbuf_context_t *context,
                                       const uct_ccbuf_efa_attr_t *efa,
                                       struct ibv_qp_init_attr_ex *attr);


/* Returns an errno */
int uct_ccbuf_efa_destroy_qp(uct_ccbuf_context_t *context, struct ibv_qp *qp);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a device can do, where verbs has no query for it: each thing is tried,
 * and EOPNOTSUPP means no. Nothing is sent. In a guest every buffer costs page
 * conversions, so a process asks each device once.
 */

#include "config.h"

#include "device.h"

#if HAVE_MLX5DV
#include <infiniband/mlx5dv.h>
#endif

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* It only grows, so it needs no lock, and a forked child can use it */
typedef struct uct_ccbuf_probed {
    struct uct_ccbuf_probed *next;
    uct_ccbuf_device_t device; /* Only its name and the answers are valid */
} uct_ccbuf_probed_t;


typedef struct {
    uct_ccbuf_device_t *device;
    ucs_log_level_t level;
    struct ibv_td *td;
    struct ibv_pd *pd;
    struct ibv_cq *cq;
} uct_ccbuf_probe_t;


static ucs_status_t uct_ccbuf_probe_error(const uct_ccbuf_probe_t *probe,
                                          const char *call, const char *scarce)
{
    int error = errno;

    uct_ccbuf_device_report(probe->device, probe->level, call, error, scarce);
    return uct_ccbuf_device_status(error);
}

/* Returns an errno */
static int uct_ccbuf_probe_register(const uct_ccbuf_device_t *device,
                                    struct ibv_buf *buf, void *page, int access)
{
    struct ibv_mr *mr = ibv_reg_buf_mr(device->alloc_pd, buf, page, 1,
                                       IBV_ACCESS_LOCAL_WRITE | access);

    return (mr == NULL) ? errno : ibv_dereg_mr(mr);
}

/* A hardened driver has no on-demand paging and registers all the same, so
 * that capability only explains a refusal. */
static ucs_status_t uct_ccbuf_probe_no_keys(const uct_ccbuf_probe_t *probe)
{
    const uct_ccbuf_device_t *device = probe->device;
    struct ibv_device_attr_ex attr;

    if (!device->is_bounce ||
        (ibv_query_device_ex(device->context, NULL, &attr) != 0) ||
        (attr.odp_caps.general_caps & IBV_ODP_SUPPORT)) {
        return uct_ccbuf_device_log_error(device, probe->level,
                                          "registering shared memory",
                                          EOPNOTSUPP);
    }

    ucs_log(probe->level,
            "%s: shared memory cannot be registered without on-demand paging; "
            "use a kernel with CONFIG_INFINIBAND_ON_DEMAND_PAGING, and a "
            "function for which 'ibv_devinfo -v' shows ODP_SUPPORT",
            device->name);
    return UCS_ERR_UNSUPPORTED;
}

static ucs_status_t uct_ccbuf_probe_keys(const uct_ccbuf_probe_t *probe)
{
    uct_ccbuf_device_t *device = probe->device;
    struct ibv_buf *buf;
    void *page;
    int error;

    page = ibv_alloc_buf(device->alloc_pd, ucs_slab_round_up(1), &buf);
    if (page == NULL) {
        return uct_ccbuf_probe_error(
                probe, "ibv_alloc_buf()",
                device->is_bounce ?
                        "the shared heap ran out; run fewer ranks on the node" :
                        NULL);
    }

    error                   = uct_ccbuf_probe_register(device, buf, page, 0);
    device->is_relaxed_only = error == EOPNOTSUPP;
    if (device->is_relaxed_only) {
        error = uct_ccbuf_probe_register(device, buf, page,
                                         IBV_ACCESS_RELAXED_ORDERING);
    }

    ibv_free_buf(buf);
    errno = error;
    return (error == 0) ?
                   UCS_OK :
           (error == EOPNOTSUPP) ?
                   uct_ccbuf_probe_no_keys(probe) :
                   uct_ccbuf_probe_error(probe, "registering shared memory",
                                         "the device's memory keys ran out; "
                                         "run fewer ranks on the node");
}

/* Sets *qp_p to NULL if the device has no such queue pairs */
static ucs_status_t
uct_ccbuf_probe_create_qp(const uct_ccbuf_probe_t *probe, enum ibv_qp_type type,
                          uint64_t send_ops, struct ibv_qp **qp_p)
{
    struct ibv_qp_init_attr_ex attr = {.qp_type        = type,
                                       .send_cq        = probe->cq,
                                       .recv_cq        = probe->cq,
                                       .pd             = probe->pd,
                                       .cap            = {1, 1, 1, 1, 0},
                                       .comp_mask      = IBV_QP_INIT_ATTR_PD,
                                       .send_ops_flags = send_ops};
    char scarce[120];

    snprintf(scarce, sizeof(scarce),
             "the device's %d queue pairs, or memory for them, have run out; "
             "run fewer workers on the node",
             probe->device->attr.max_qp);
    attr.comp_mask |= (send_ops != 0) ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0;
    *qp_p = ibv_create_qp_ex(probe->device->context, &attr);
    return ((*qp_p != NULL) || (errno == EOPNOTSUPP)) ?
                   UCS_OK :
                   uct_ccbuf_probe_error(probe, "creating a queue pair",
                                         scarce);
}

static ucs_status_t uct_ccbuf_probe_has_qp(const uct_ccbuf_probe_t *probe,
                                           enum ibv_qp_type type,
                                           uint64_t send_ops, int *has_p)
{
    struct ibv_qp *qp;
    ucs_status_t status = uct_ccbuf_probe_create_qp(probe, type, send_ops, &qp);

    *has_p = qp != NULL;
    if (qp != NULL) {
        ibv_destroy_qp(qp);
    }

    return status;
}

/* libmlx5 looks at the opcode first. It refuses one that it has for the length
 * of the list, with another error, before it reads the list. */
static int uct_ccbuf_probe_refuses(struct ibv_qp *qp, enum ibv_wr_opcode opcode)
{
    struct ibv_send_wr wr = {.opcode = opcode, .num_sge = INT_MAX};
    struct ibv_send_wr *bad_wr;

    return ibv_post_send(qp, &wr, &bad_wr) == EOPNOTSUPP;
}

/* Only the libmlx5 that checks completions refuses both sends and extended
 * polling. The library gives both answers by itself, so the host cannot forge
 * them. The order keeps an unchecked poller away from the shared ring. */
static int uct_ccbuf_probe_is_checked(struct ibv_qp *qp)
{
    struct ibv_cq_ex *cq         = (struct ibv_cq_ex *)qp->send_cq;
    struct ibv_poll_cq_attr attr = {0};
    int ret;

    if (!uct_ccbuf_probe_refuses(qp, IBV_WR_SEND)) {
        return 0;
    }

    ret = ibv_start_poll(cq, &attr);
    if (ret == 0) {
        ibv_end_poll(cq);
    }

    return ret == EOPNOTSUPP;
}

static int uct_ccbuf_probe_hands_over(struct ibv_qp *qp)
{
#if HAVE_MLX5DV
    struct mlx5dv_qp dv_qp = {0};
    struct mlx5dv_cq dv_cq = {0};
    struct mlx5dv_obj obj  = {.qp = {.in = qp, .out = &dv_qp},
                              .cq = {.in = qp->send_cq, .out = &dv_cq}};

    return mlx5dv_init_obj(&obj, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ) == 0;
#else
    return 0;
#endif
}

static ucs_status_t uct_ccbuf_probe_rc(const uct_ccbuf_probe_t *probe)
{
    uct_ccbuf_device_t *device = probe->device;
    ucs_status_t status;
    struct ibv_qp *qp;

    status = uct_ccbuf_probe_create_qp(probe, IBV_QPT_RC, 0, &qp);
    if (status != UCS_OK) {
        return status;
    } else if (qp == NULL) {
        return uct_ccbuf_probe_error(probe, "creating an RC queue pair", NULL);
    }

    device->has_checked_poller = uct_ccbuf_probe_is_checked(qp);
    device->has_direct_queues  = uct_ccbuf_probe_hands_over(qp);
    if (uct_ccbuf_probe_refuses(qp, IBV_WR_ATOMIC_CMP_AND_SWP)) {
        device->has_compare_swap = 0;
    }

    ibv_destroy_qp(qp);
    return UCS_OK;
}

static ucs_status_t uct_ccbuf_probe_send_ops(const uct_ccbuf_probe_t *probe)
{
    uct_ccbuf_device_t *device = probe->device;
    ucs_status_t status        = UCS_OK;
    int has_send_ops           = 1;

    device->send_ops = IBV_QP_EX_WITH_RDMA_WRITE |
                       IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
                       IBV_QP_EX_WITH_RDMA_READ;
    if (device->attr.atomic_cap != IBV_ATOMIC_NONE) {
        device->send_ops |= IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    }

    if (device->has_compare_swap) {
        device->send_ops |= IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP;
    }

    /* Naming them also selects the ibv_wr_*() calls, which it may not have */
    if (device->has_checked_poller) {
        status = uct_ccbuf_probe_has_qp(probe, IBV_QPT_RC, device->send_ops,
                                        &has_send_ops);
    }

    if (!has_send_ops) {
        device->send_ops = 0;
    }

    return status;
}

/* A bounce device counts them too, but libmlx5 has no shared memory for one */
static void uct_ccbuf_probe_srq(const uct_ccbuf_probe_t *probe)
{
    struct ibv_srq_init_attr attr = {.attr = {.max_wr = 1, .max_sge = 1}};
    uct_ccbuf_device_t *device    = probe->device;
    struct ibv_srq *srq;

    if ((device->attr.max_srq == 0) ||
        (device->attr.max_srq_wr < (UCT_CCBUF_MIN_RX_LENGTH - 1))) {
        return;
    }

    /* A lack of them is reported to the iface that wants one */
    srq             = ibv_create_srq(probe->pd, &attr);
    device->has_srq = (srq != NULL) ||
                      (uct_ccbuf_device_status(errno) == UCS_ERR_NO_MEMORY);
    if (srq != NULL) {
        ibv_destroy_srq(srq);
    }
}

static ucs_status_t uct_ccbuf_probe_queues(uct_ccbuf_probe_t *probe)
{
    uct_ccbuf_device_t *device      = probe->device;
    struct ibv_cq_init_attr_ex attr = {.cqe       = 1,
                                       .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
                                       .parent_domain = probe->pd};
    /* A build without mlx5dv knows such a device only by its bouncing */
    int may_be_hardened = device->is_mlx5 || device->is_bounce;
    ucs_status_t status;

    probe->cq = !may_be_hardened ?
                        ibv_create_cq(device->context, 1, NULL, NULL, 0) :
                        ibv_cq_ex_to_cq(
                                ibv_create_cq_ex(device->context, &attr));
    if (probe->cq == NULL) {
        return uct_ccbuf_probe_error(
                probe, "creating a completion queue",
                "the device's completion queues, or memory for them, have run "
                "out; run fewer workers on the node");
    }

    device->has_compare_swap = device->attr.atomic_cap != IBV_ATOMIC_NONE;
    status = may_be_hardened ? uct_ccbuf_probe_rc(probe) : UCS_OK;
    if ((status == UCS_OK) && device->is_mlx5) {
        status = uct_ccbuf_probe_send_ops(probe);
    }

    if (status == UCS_OK) {
        status = uct_ccbuf_probe_has_qp(probe, IBV_QPT_UD, 0, &device->has_ud);
    }

    uct_ccbuf_probe_srq(probe);
    ibv_destroy_cq(probe->cq);
    return status;
}

/* libmlx5 keeps a doorbell page for as long as the context. That of a thread
 * domain goes on to serve the first iface; any other would be wasted. */
static ucs_status_t uct_ccbuf_probe_in_thread_domain(uct_ccbuf_probe_t *probe)
{
    struct ibv_td_init_attr attr = {0};
    ucs_status_t status;

    probe->td = ibv_alloc_td(probe->device->context, &attr);
    if (probe->td == NULL) {
        return uct_ccbuf_probe_error(
                probe, "ibv_alloc_td()",
                "the device's doorbell pages have run out; run fewer ranks on "
                "the node, or have the host raise VF_LOG_BAR_SIZE with "
                "mlxconfig");
    }

    status = uct_ccbuf_device_parent_domain(probe->device, probe->td,
                                            probe->level, &probe->pd);
    if (status == UCS_OK) {
        status = uct_ccbuf_probe_queues(probe);
        ibv_dealloc_pd(probe->pd);
    }

    ibv_dealloc_td(probe->td);
    return status;
}

static void uct_ccbuf_probe_copy_answers(uct_ccbuf_device_t *to,
                                         const uct_ccbuf_device_t *from)
{
    to->has_ud             = from->has_ud;
    to->has_srq            = from->has_srq;
    to->has_compare_swap   = from->has_compare_swap;
    to->has_checked_poller = from->has_checked_poller;
    to->has_direct_queues  = from->has_direct_queues;
    to->is_relaxed_only    = from->is_relaxed_only;
    to->send_ops           = from->send_ops;
}

ucs_status_t
uct_ccbuf_device_probe(uct_ccbuf_device_t *device, ucs_log_level_t level)
{
    static uct_ccbuf_probed_t *all_probed; /* Atomic */
    uct_ccbuf_probe_t probe = {.device = device,
                               .level  = level,
                               .pd     = device->alloc_pd};
    uct_ccbuf_probed_t *probed;
    ucs_status_t status;

    for (probed = __atomic_load_n(&all_probed, __ATOMIC_ACQUIRE);
         probed != NULL; probed = probed->next) {
        if ((probed->device.attr.node_guid == device->attr.node_guid) &&
            (strcmp(probed->device.name, device->name) == 0)) {
            uct_ccbuf_probe_copy_answers(device, &probed->device);
            return UCS_OK;
        }
    }

    /* It has answered for itself, and has none of what is tried here */
    if (device->is_efa) {
        return UCS_OK;
    }

    status = uct_ccbuf_probe_keys(&probe);
    if (status != UCS_OK) {
        return status;
    }

    status = device->is_mlx5 ? uct_ccbuf_probe_in_thread_domain(&probe) :
                               uct_ccbuf_probe_queues(&probe);
    if (status != UCS_OK) {
        return status;
    }

    ucs_debug("%s: UD %d, compare-swap %d, checked poller %d, direct queues "
              "%d, relaxed keys only %d",
              device->name, device->has_ud, device->has_compare_swap,
              device->has_checked_poller, device->has_direct_queues,
              device->is_relaxed_only);

    /* Without the memory, the next open asks again */
    probed = calloc(1, sizeof(*probed));
    if (probed != NULL) {
        memcpy(probed->device.name, device->name, sizeof(device->name));
        probed->device.attr.node_guid = device->attr.node_guid;
        uct_ccbuf_probe_copy_answers(&probed->device, device);
        while (!__atomic_compare_exchange_n(&all_probed, &probed->next, probed,
                                            0, __ATOMIC_RELEASE,
                                            __ATOMIC_RELAXED)) {
        }
    }

    return UCS_OK;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/* Opening the device, and connecting queue pairs. */

#include "nic_test.h"

#include <poll.h>

#define MAX_RD_ATOMIC 4
#define RETRY_FOREVER 7
#define SHORT_TIMEOUT 8 /* 1 ms */

end_t a, b;


host_t *host_open_on(const char *device, uint8_t port)
{
    struct ibv_device **devices               = ibv_get_device_list(NULL);
    host_t *host                              = calloc(1, sizeof(*host));
    struct ibv_td_init_attr td_attr           = {0};
    struct ibv_parent_domain_init_attr parent = {
            .comp_mask =
                    IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC};
    const char *nic  = getenv("SIMNIC_NIC");
    bool is_hardened = (nic != NULL) && (strcmp(nic, "hardened") == 0);
    struct ibv_port_attr attr;
    unsigned i;

    CHECK((host != NULL) && (devices != NULL));
    for (i = 0; devices[i] != NULL; ++i) {
        if (strcmp(ibv_get_device_name(devices[i]), device) == 0) {
            host->context = ibv_open_device(devices[i]);
        }
    }

    CHECK(host->context != NULL);
    ibv_free_device_list(devices);
    CHECK_EQ(ibv_query_port(host->context, port, &attr), 0);
    host->port = port;
    host->lid  = attr.lid;

    host->channel = ibv_create_comp_channel(host->context);
    host->base_pd = ibv_alloc_pd(host->context);
    parent.pd     = host->base_pd;
    parent.td     = ibv_alloc_td(host->context, &td_attr);
    host->pd      = ibv_alloc_parent_domain(host->context, &parent);
    CHECK((host->channel != NULL) && (parent.td != NULL) && (host->pd != NULL));

    host->data = ibv_alloc_buf(host->pd, BUFFER_SIZE, &host->buf);
    CHECK(host->data != NULL);
    memset(host->data, 0, BUFFER_SIZE);
    host->mr = ibv_reg_buf_mr(
            host->pd, host->buf, host->data, BUFFER_SIZE,
            ALL_RIGHTS | (is_hardened ? IBV_ACCESS_RELAXED_ORDERING : 0));
    CHECK(host->mr != NULL);
    return host;
}

host_t *host_open(void)
{
    return host_open_on("mlx5_0", 1);
}

static void cq_create(cq_t *cq, const host_t *host, const options_t *options)
{
    struct ibv_cq_init_attr_ex attr    = {.cqe       = options->cq_size ?
                                                               options->cq_size :
                                                               255,
                                          .channel   = host->channel,
                                          .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
                                          .parent_domain = host->pd};
    struct mlx5dv_cq_init_attr dv_attr = {
            .comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
            .cqe_size  = options->cqe_size ? options->cqe_size : 64};
    struct mlx5dv_obj object = {0};

    cq->cq = ibv_cq_ex_to_cq(mlx5dv_create_cq(host->context, &attr, &dv_attr));
    CHECK(cq->cq != NULL);
    object.cq.in  = cq->cq;
    object.cq.out = &cq->dv;
    CHECK_EQ(mlx5dv_init_obj(&object, MLX5DV_OBJ_CQ), 0);
}

void end_create(end_t *end, host_t *host, options_t options)
{
    struct ibv_qp_init_attr_ex init = {.cap = {QUEUE_SIZE, QUEUE_SIZE, 1, 1, 0},
                                       .qp_type    = options.datagram ?
                                                             IBV_QPT_UD :
                                                             IBV_QPT_RC,
                                       .sq_sig_all = options.scatter,
                                       .srq        = options.srq,
                                       .comp_mask  = IBV_QP_INIT_ATTR_PD,
                                       .pd         = host->pd};
    struct mlx5dv_qp_init_attr dv_init = {
            .comp_mask    = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
            .create_flags = options.scatter ?
                                    0 :
                                    MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE};
    struct ibv_qp_attr attr  = {.qp_state        = IBV_QPS_INIT,
                                .port_num        = host->port,
                                .pkey_index      = options.pkey_index,
                                .qkey            = QKEY,
                                .qp_access_flags = options.no_remote_access ?
                                                           0 :
                                                           ALL_RIGHTS};
    struct mlx5dv_obj object = {0};

    *end = (end_t){.host = host, .data = host->data, .options = options};
    cq_create(&end->send_cq, host, &options);
    cq_create(&end->recv_cq, host, &options);
    dv_init.create_flags |= options.ooo ? MLX5DV_QP_CREATE_OOO_DP : 0;
    init.cap.max_recv_wr = (options.srq != NULL) ? 0 : QUEUE_SIZE;
    init.send_cq         = end->send_cq.cq;
    init.recv_cq         = end->recv_cq.cq;
    end->qp              = mlx5dv_create_qp(host->context, &init, &dv_init);
    CHECK(end->qp != NULL);

    object.qp.in  = end->qp;
    object.qp.out = &end->dv;
    CHECK_EQ(mlx5dv_init_obj(&object, MLX5DV_OBJ_QP), 0);
    CHECK_EQ(ibv_modify_qp(end->qp, &attr,
                           IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                                   (options.datagram ? IBV_QP_QKEY :
                                                       IBV_QP_ACCESS_FLAGS)),
             0);
}

address_t end_address(const end_t *end)
{
    address_t address = {.lid     = end->host->lid,
                         .qpn     = end->qp->qp_num,
                         .rkey    = end->host->mr->rkey,
                         .address = (uintptr_t)end->data};

    CHECK(!ibv_query_gid(end->host->context, end->host->port,
                         end->options.path.grh.sgid_index, &address.gid));
    return address;
}

struct ibv_ah_attr end_path(const end_t *end)
{
    struct ibv_ah_attr path = end->options.path;

    path.port_num = end->host->port;
    path.dlid     = end->peer.lid;
    path.grh.dgid = end->peer.gid;
    return path;
}

void end_set_route(end_t *end, bool global)
{
    struct ibv_ah_attr attr  = end_path(end);
    struct mlx5dv_obj object = {0};
    struct mlx5dv_ah dv;

    attr.is_global = global;
    object.ah.in   = ibv_create_ah(end->host->pd, &attr);
    object.ah.out  = &dv;
    CHECK(object.ah.in != NULL);
    CHECK_EQ(mlx5dv_init_obj(&object, MLX5DV_OBJ_AH), 0);
    end->av               = *dv.av;
    end->av.key.qkey.qkey = htobe32(QKEY);
    end->av.dqp_dct       = htobe32(end->peer.qpn | MLX5_EXTENDED_UD_AV);
    CHECK_EQ(ibv_destroy_ah(object.ah.in), 0);
}

void end_connect(end_t *end, address_t peer)
{
    const options_t *options = &end->options;
    struct ibv_qp_attr attr  = {
             .qp_state      = IBV_QPS_RTR,
             .path_mtu      = options->small_mtu ? IBV_MTU_256 : IBV_MTU_4096,
             .dest_qp_num   = peer.qpn,
             .rq_psn        = options->rq_psn,
             .min_rnr_timer = 1,
             .max_rd_atomic = MAX_RD_ATOMIC,
             .max_dest_rd_atomic = options->max_dest_rd_atomic ?
                                           options->max_dest_rd_atomic :
                                           MAX_RD_ATOMIC,
             .timeout            = options->short_timeout ? SHORT_TIMEOUT : 0,
             .retry_cnt          = 2,
             .rnr_retry          = options->no_rnr_retry ? 0 : RETRY_FOREVER};
    int to_rtr = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    int to_rts = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                 IBV_QP_MAX_QP_RD_ATOMIC;

    end->peer    = peer;
    attr.ah_attr = end_path(end);
    if (options->datagram) {
        end_set_route(end, options->path.is_global);
        to_rtr = 0;
        to_rts = 0;
    }

    CHECK_EQ(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | to_rtr), 0);
    attr.qp_state = IBV_QPS_RTS;
    CHECK_EQ(ibv_modify_qp(end->qp, &attr,
                           IBV_QP_STATE | IBV_QP_SQ_PSN | to_rts),
             0);
}

void pair_with(options_t a_options, options_t b_options)
{
    end_create(&a, host_open(), a_options);
    end_create(&b, host_open(), b_options);
    end_connect(&a, end_address(&b));
    end_connect(&b, end_address(&a));
}

void pair(void)
{
    pair_with((options_t){0}, (options_t){0});
}

void end_set_state(end_t *end, enum ibv_qp_state state)
{
    struct ibv_qp_attr attr = {.qp_state = state};

    CHECK_EQ(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE), 0);
}

enum ibv_qp_state end_state(const end_t *end)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;

    CHECK_EQ(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init), 0);
    return attr.qp_state;
}

bool is_readable(int fd)
{
    struct pollfd request = {.fd = fd, .events = POLLIN};

    return poll(&request, 1, 0) == 1;
}

void expect_async_event(const end_t *end, enum ibv_event_type type)
{
    struct ibv_async_event event;

    CHECK_EQ(ibv_get_async_event(end->host->context, &event), 0);
    CHECK_EQ(event.event_type, type);
    CHECK((type == IBV_EVENT_CQ_ERR) || (event.element.qp == end->qp));
    ibv_ack_async_event(&event);
}

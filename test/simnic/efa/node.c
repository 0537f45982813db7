/* SPDX-License-Identifier: BSD-3-Clause */

#include "efa_test.h"

node_t x, y;


struct ibv_context *efa_open(const char *device)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = NULL;
    unsigned i;

    CHECK(devices != NULL);
    for (i = 0; devices[i] != NULL; ++i) {
        if (strcmp(ibv_get_device_name(devices[i]), device) == 0) {
            context = ibv_open_device(devices[i]);
        }
    }

    ibv_free_device_list(devices);
    CHECK(context != NULL);
    return context;
}

static void node_create_cqs(node_t *node, efa_options_t options)
{
    struct efadv_cq_init_attr efa   = {.wc_flags = EFADV_WC_EX_WITH_SGID};
    struct ibv_cq_init_attr_ex attr = {
            .cqe = (options.cq_size != 0) ? options.cq_size : EFA_DEPTH};

    if (options.events) {
        node->channel = ibv_create_comp_channel(node->context);
        CHECK(node->channel != NULL);
    }

    attr.channel  = node->channel;
    node->send_cq = ibv_create_cq(node->context, (int)attr.cqe, NULL, NULL, 0);
    node->recv_cq_ex = efadv_create_cq(node->context, &attr, &efa, sizeof(efa));
    CHECK((node->send_cq != NULL) && (node->recv_cq_ex != NULL));
    node->recv_cq = ibv_cq_ex_to_cq(node->recv_cq_ex);
}

static void
node_create_qp(node_t *node, efa_options_t options, bool reads, bool writes)
{
    struct efadv_qp_init_attr efa = {
            .flags = options.unsolicited ?
                             EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV :
                             0};
    struct ibv_qp_init_attr_ex attr = {
            .send_cq    = node->send_cq,
            .recv_cq    = node->recv_cq,
            .cap        = {EFA_DEPTH, EFA_DEPTH, 2, 2, 32},
            .qp_type    = options.datagram ? IBV_QPT_UD : IBV_QPT_DRIVER,
            .sq_sig_all = 1,
            .comp_mask  = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
            .pd         = node->pd,
            .send_ops_flags = IBV_QP_EX_WITH_SEND |
                              IBV_QP_EX_WITH_SEND_WITH_IMM};

    if (options.datagram) {
        node->qp = ibv_create_qp_ex(node->context, &attr);
    } else {
        attr.send_ops_flags |= (reads ? IBV_QP_EX_WITH_RDMA_READ : 0) |
                               (writes ? (IBV_QP_EX_WITH_RDMA_WRITE |
                                          IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM) :
                                         0);
        node->qp = efadv_create_qp_ex(node->context, &attr, &efa, sizeof(efa));
    }

    CHECK(node->qp != NULL);
}

void node_create(node_t *node, const char *device, efa_options_t options)
{
    struct efadv_device_attr attr;
    bool reads, writes;

    *node    = (node_t){.context = efa_open(device),
                        .data    = calloc(1, BUFFER_SIZE)};
    node->pd = ibv_alloc_pd(node->context);
    CHECK(node->pd != NULL);
    CHECK_EQ(efadv_query_device(node->context, &attr, sizeof(attr)), 0);
    reads    = attr.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ;
    writes   = attr.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE;
    node->mr = ibv_reg_mr(node->pd, node->data, BUFFER_SIZE,
                          IBV_ACCESS_LOCAL_WRITE |
                                  (reads ? IBV_ACCESS_REMOTE_READ : 0) |
                                  (writes ? IBV_ACCESS_REMOTE_WRITE : 0));
    CHECK(node->mr != NULL);
    node_create_cqs(node, options);
    node_create_qp(node, options, reads, writes);
    node_start(node, options);
}

void node_set_state(node_t *node, enum ibv_qp_state state)
{
    struct ibv_qp_attr attr = {.qp_state = state};

    CHECK_EQ(ibv_modify_qp(node->qp, &attr, IBV_QP_STATE), 0);
}

void node_start(node_t *node, efa_options_t options)
{
    struct ibv_qp_attr attr = {.qp_state  = IBV_QPS_INIT,
                               .qkey      = QKEY,
                               .port_num  = 1,
                               .rnr_retry = options.rnr_retry};

    CHECK(!ibv_modify_qp(node->qp, &attr,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                                 IBV_QP_QKEY));
    node_set_state(node, IBV_QPS_RTR);
    attr.qp_state = IBV_QPS_RTS;
    CHECK(!ibv_modify_qp(node->qp, &attr,
                         IBV_QP_STATE | IBV_QP_SQ_PSN |
                                 (options.limits_rnr_retry ? IBV_QP_RNR_RETRY :
                                                             0)));
}

address_t node_address(const node_t *node)
{
    address_t address = {.qpn     = node->qp->qp_num,
                         .rkey    = node->mr->rkey,
                         .address = (uintptr_t)node->data};

    CHECK_EQ(ibv_query_gid(node->context, 1, 0, &address.gid), 0);
    return address;
}

void node_connect(node_t *node, address_t peer)
{
    struct ibv_ah_attr attr = {.grh.dgid  = peer.gid,
                               .is_global = 1,
                               .port_num  = 1};

    node->peer = peer;
    node->ah   = ibv_create_ah(node->pd, &attr);
    CHECK(node->ah != NULL);
}

void nodes_with(efa_options_t x_options, efa_options_t y_options)
{
    node_create(&x, "efa_0", x_options);
    node_create(&y, "efa_1", y_options);
    node_connect(&x, node_address(&y));
    node_connect(&y, node_address(&x));
}

void nodes(void)
{
    nodes_with((efa_options_t){0}, (efa_options_t){0});
}

void node_post(node_t *node, work_t work)
{
    struct ibv_qp_ex *qp  = ibv_qp_to_qp_ex(node->qp);
    const uint32_t rkey   = (work.rkey != 0) ? work.rkey : node->peer.rkey;
    const uint64_t remote = node->peer.address + work.remote_offset;

    ibv_wr_start(qp);
    qp->wr_id    = work.id;
    qp->wr_flags = 0;
    switch (work.opcode) {
    case IBV_WR_SEND:
        ibv_wr_send(qp);
        break;
    case IBV_WR_SEND_WITH_IMM:
        ibv_wr_send_imm(qp, htobe32(work.imm));
        break;
    case IBV_WR_RDMA_WRITE:
        ibv_wr_rdma_write(qp, rkey, remote);
        break;
    case IBV_WR_RDMA_WRITE_WITH_IMM:
        ibv_wr_rdma_write_imm(qp, rkey, remote, htobe32(work.imm));
        break;
    default:
        ibv_wr_rdma_read(qp, rkey, remote);
        break;
    }

    if (work.is_inline) {
        ibv_wr_set_inline_data(qp, node->data + work.offset, work.length);
    } else {
        ibv_wr_set_sge(qp, (work.lkey != 0) ? work.lkey : node->mr->lkey,
                       (uintptr_t)node->data + work.offset, work.length);
    }

    ibv_wr_set_ud_addr(qp, node->ah, node->peer.qpn,
                       (work.qkey != 0) ? work.qkey : QKEY);
    CHECK_EQ(ibv_wr_complete(qp), 0);
}

unsigned node_execute(node_t *node, work_t work)
{
    node_post(node, work);
    return node_wait(node->send_cq).vendor_err;
}

void node_receive(node_t *node, uint32_t offset, uint32_t length)
{
    struct ibv_sge sge    = {(uintptr_t)node->data + offset, length,
                             node->mr->lkey};
    struct ibv_recv_wr wr = {.wr_id = offset, .sg_list = &sge, .num_sge = 1};
    struct ibv_recv_wr *bad;

    CHECK_EQ(ibv_post_recv(node->qp, &wr, &bad), 0);
}

struct ibv_wc node_wait(struct ibv_cq *cq)
{
    struct ibv_wc wc = {0};
    int count;

    while ((count = ibv_poll_cq(cq, 1, &wc)) == 0) {
        usleep(1);
    }

    CHECK_EQ(count, 1);
    return wc;
}

bool stays_empty(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    settle();
    return ibv_poll_cq(cq, 1, &wc) == 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/* The ConnectX's driver: its commands, and what it says of itself. */

#include "mlx5/dm.h"
#include "mlx5/queue.h"

#include <string.h>

/* MLX5_IB_METHOD_GET_DATA_DIRECT_SYSFS_PATH, which older kernel headers lack */
#define SIMNIC_METHOD_DATA_DIRECT_PATH 0x1001

#define SIMNIC_FIRMWARE ((20ull << 32) | (40ull << 16) | 1000)


static void simnic_context_describe_mlx5(simnic_cmd_t *cmd, uint16_t id)
{
    struct mlx5_ib_alloc_ucontext_resp resp = {
            .qp_tab_size     = 1 << 24,
            .bf_reg_size     = 2 * SIMNIC_BF_SIZE,
            .cache_line_size = 64,
            .max_sq_desc_sz  = SIMNIC_MAX_SEND_WQE,
            .max_rq_desc_sz  = SIMNIC_MAX_RECV_WQE,
            .max_send_wqebb  = SIMNIC_MAX_WR,
            .max_recv_wr     = simnic_max_receives(),
            .max_srq_recv_wr = simnic_max_receives(),
            .response_length = sizeof(resp),
            .cqe_version     = 1,
            .cmds_supp_uhw   = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE |
                             MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
            .log_uar_size      = __builtin_ctzl(simnic.page_size),
            .num_uars_per_page = 1};

    resp.bf_reg_size = simnic.no_blueflame ? 0 : resp.bf_reg_size;
    resp.num_ports   = simnic_cmd_device(cmd)->num_ports;
    simnic_cmd_out(cmd, id, &resp, sizeof(resp));
}

static int simnic_query_context(simnic_cmd_t *cmd)
{
    simnic_context_describe(cmd, UVERBS_ATTR_QUERY_CONTEXT_NUM_COMP_VECTORS,
                            UVERBS_ATTR_QUERY_CONTEXT_CORE_SUPPORT);
    simnic_context_describe_mlx5(cmd, MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX);
    return 0;
}

/* The device has no data-direct function. NCCL's plugin asks, and takes any
 * other error for a fault. */
static int simnic_data_direct_path(simnic_cmd_t *cmd)
{
    return ENODEV;
}

static int simnic_get_context(simnic_cmd_t *cmd)
{
    struct mlx5_ib_alloc_ucontext_req_v2 req;
    int ret;

    simnic_cmd_in(cmd, UVERBS_ATTR_UHW_IN, &req, sizeof(req));
    if (req.flags & MLX5_IB_ALLOC_UCTX_DEVX) {
        return EOPNOTSUPP;
    }

    ret = simnic_context_open(cmd);
    if (ret != 0) {
        return ret;
    }

    simnic_context_describe_mlx5(cmd, UVERBS_ATTR_UHW_OUT);
    return 0;
}

uint32_t simnic_max_receives(void)
{
    return (simnic.max_receives != 0) ?
                   SIMNIC_MIN(simnic.max_receives, SIMNIC_MAX_WR) :
                   SIMNIC_MAX_WR;
}

static struct ib_uverbs_query_device_resp
simnic_device_attr(const simnic_device_t *device)
{
    return (struct ib_uverbs_query_device_resp){
            .fw_ver           = SIMNIC_FIRMWARE,
            .node_guid        = htobe64(device->guid),
            .sys_image_guid   = htobe64(device->guid),
            .max_mr_size      = UINT64_MAX,
            .page_size_cap    = ~0xfffull,
            .vendor_id        = 0x02c9,
            .vendor_part_id   = SIMNIC_PART_ID,
            .device_cap_flags = IBV_DEVICE_SYS_IMAGE_GUID |
                                IBV_DEVICE_RC_RNR_NAK_GEN,
            .max_qp              = simnic_max_qp(),
            .max_qp_wr           = SIMNIC_MAX_WR,
            .max_sge             = SIMNIC_MAX_SGE,
            .max_sge_rd          = SIMNIC_MAX_SGE,
            .max_cq              = SIMNIC_MAX_SLOTS - 1,
            .max_cqe             = SIMNIC_MAX_CQE,
            .max_mr              = SIMNIC_MAX_MRS - 1,
            .max_pd              = SIMNIC_MAX_SLOTS - 1,
            .max_qp_rd_atom      = SIMNIC_MAX_RD_ATOMIC,
            .max_res_rd_atom     = SIMNIC_MAX_RD_ATOMIC * SIMNIC_MAX_SLOTS,
            .max_qp_init_rd_atom = SIMNIC_MAX_RD_ATOMIC,
            .atomic_cap          = IBV_ATOMIC_HCA,
            .max_ah              = SIMNIC_MAX_AHS - 1,
            .max_srq             = simnic.no_srq ? 0 : SIMNIC_MAX_SLOTS - 1,
            .max_srq_wr          = simnic_max_receives() - 1,
            .max_srq_sge         = SIMNIC_MAX_SGE + 1,
            .max_pkeys           = SIMNIC_MAX_PKEYS,
            .local_ca_ack_delay  = 16,
            .phys_port_cnt       = device->num_ports};
}

static int simnic_query_device(simnic_cmd_t *cmd)
{
    struct ib_uverbs_query_device_resp resp = simnic_device_attr(
            simnic_cmd_device(cmd));

    simnic_cmd_out(cmd, UVERBS_ATTR_CORE_OUT, &resp, sizeof(resp));
    return 0;
}

static int simnic_query_device_ex(simnic_cmd_t *cmd)
{
    const simnic_device_t *device              = simnic_cmd_device(cmd);
    struct mlx5_ib_query_device_resp driver    = {0};
    struct ib_uverbs_ex_query_device_resp resp = {
            .base            = simnic_device_attr(device),
            .response_length = sizeof(resp)};

    resp.device_cap_flags_ex = resp.base.device_cap_flags |
                               (device->coco ? IBV_DEVICE_CC_DMA_BOUNCE : 0);
    resp.max_dm_size = simnic_dm_supply(device);
    if (!device->hardened && !simnic.no_odp) {
        resp.odp_caps.general_caps = IBV_ODP_SUPPORT;
    }

    driver.flags = simnic.no_ooo ? 0 : SIMNIC_QUERY_DEVICE_OOO_DP;
    simnic_cmd_out(cmd, UVERBS_ATTR_CORE_OUT, &resp, sizeof(resp));
    simnic_cmd_out(cmd, UVERBS_ATTR_UHW_OUT, &driver, sizeof(driver));
    return 0;
}

static int simnic_query_port(simnic_cmd_t *cmd)
{
    const simnic_port_t *port = simnic_port_get(
            simnic_cmd_device(cmd),
            simnic_cmd_value(cmd, UVERBS_ATTR_QUERY_PORT_PORT_NUM));
    struct ib_uverbs_query_port_resp resp = {.max_msg_sz   = SIMNIC_MAX_MESSAGE,
                                             .sm_lid       = 1,
                                             .state        = IBV_PORT_ACTIVE,
                                             .max_mtu      = IBV_MTU_4096,
                                             .max_vl_num   = 1,
                                             .active_width = SIMNIC_WIDTH_4X,
                                             .active_speed = SIMNIC_SPEED_EDR,
                                             .phys_state   = SIMNIC_LINK_UP,
                                             .link_layer =
                                                     IBV_LINK_LAYER_INFINIBAND};

    if (port == NULL) {
        return EINVAL;
    }

    resp.lid          = port->lid;
    resp.active_mtu   = port->mtu;
    resp.gid_tbl_len  = simnic_port_gid_table_size(port);
    resp.pkey_tbl_len = port->num_pkeys;
    resp.flags        = port->needs_grh ? IBV_QPF_GRH_REQUIRED : 0;
    if (port->ethernet) {
        resp.link_layer     = IBV_LINK_LAYER_ETHERNET;
        resp.port_cap_flags = IBV_PORT_IP_BASED_GIDS;
        resp.sm_lid         = 0;
    }

    if (port->down) {
        resp.state      = IBV_PORT_DOWN;
        resp.phys_state = SIMNIC_LINK_DOWN;
    }

    simnic_cmd_out(cmd, UVERBS_ATTR_QUERY_PORT_RESP, &resp, sizeof(resp));
    return 0;
}

static int simnic_create_ah(simnic_cmd_t *cmd)
{
    struct mlx5_ib_create_ah_resp resp = {.response_length = sizeof(resp)};
    struct ib_uverbs_create_ah req;
    struct ibv_ah_attr path;
    simnic_mac_t mac;
    simnic_pd_t *pd;
    simnic_ah_t *ah;
    int ret;

    simnic_cmd_in(cmd, UVERBS_ATTR_CORE_IN, &req, sizeof(req));
    pd = simnic_cmd_lookup(cmd, SIMNIC_KIND_pd, req.pd_handle);
    if (pd == NULL) {
        return EINVAL;
    }

    path = (struct ibv_ah_attr){.grh.sgid_index = req.attr.grh.sgid_index,
                                .is_global      = req.attr.is_global,
                                .port_num       = req.attr.port_num};
    memcpy(path.grh.dgid.raw, req.attr.grh.dgid, sizeof(path.grh.dgid.raw));
    ret = simnic_route_resolve(simnic_device_of(&pd->object), &path, &mac);
    if (ret != 0) {
        return ret;
    }

    ah = simnic_object_new(SIMNIC_KIND_ah, cmd->context);
    if (ah == NULL) {
        return ENOMEM;
    }

    ah->pd = pd->object.slot;
    ++pd->object.users;
    memcpy(resp.dmac, mac.bytes, sizeof(resp.dmac));
    simnic_cmd_out_u32(cmd, UVERBS_ATTR_CORE_OUT, ah->object.slot);
    simnic_cmd_out(cmd, UVERBS_ATTR_UHW_OUT, &resp, sizeof(resp));
    return 0;
}

static const simnic_command_t simnic_mlx5_commands[] = {
        {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT,
         SIMNIC_CALL(get_context)},
        {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT,
         SIMNIC_CALL(query_port)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_QUERY_DEVICE,
         SIMNIC_CALL(query_device)},
        {SIMNIC_WRITE, SIMNIC_EX(QUERY_DEVICE), SIMNIC_CALL(query_device_ex)},
        {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER,
         SIMNIC_CALL(devx_other)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_ALLOC_PD, SIMNIC_CALL(alloc_pd)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_CREATE_AH, SIMNIC_CALL(create_ah)},
        {UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, SIMNIC_CALL(create_cq)},
        {UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE, SIMNIC_CALL(create_qp)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_MODIFY_QP, SIMNIC_CALL(modify_qp)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_QUERY_QP, SIMNIC_CALL(query_qp)},
        {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC,
         SIMNIC_CALL(alloc_uar)},
        {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY,
         SIMNIC_CALL(destroy_uar)},
        {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT,
         SIMNIC_CALL(query_context)},
        {UVERBS_OBJECT_DEVICE, SIMNIC_METHOD_DATA_DIRECT_PATH,
         SIMNIC_CALL(data_direct_path)},
        {UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC, SIMNIC_CALL(alloc_dm)},
        {UVERBS_OBJECT_DM, MLX5_IB_METHOD_DM_QUERY, SIMNIC_CALL(query_dm)},
        {UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE, SIMNIC_CALL(destroy_dm)},
        {UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG, SIMNIC_CALL(reg_dm_mr)},
        {UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE, SIMNIC_CALL(create_srq)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_MODIFY_SRQ, SIMNIC_CALL(modify_srq)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_QUERY_SRQ, SIMNIC_CALL(query_srq)},
        {UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY,
         SIMNIC_CALL(destroy_srq)},
        {SIMNIC_WRITE, SIMNIC_EX(MODIFY_QP), SIMNIC_CALL(modify_qp)},
        {0}};

const simnic_driver_t simnic_mlx5_driver = {.commands    = simnic_mlx5_commands,
                                            .qp_progress = simnic_sq_progress,
                                            .qp_release  = simnic_qp_release,
                                            .cq_release  = simnic_cq_release,
                                            .ah_release  = simnic_ah_release,
                                            .uar_store = simnic_mlx5_uar_store,
                                            .uar_is_rung =
                                                    simnic_mlx5_uar_is_rung,
                                            .uar_poll = simnic_mlx5_uar_poll};

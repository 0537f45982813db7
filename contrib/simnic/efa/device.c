/* SPDX-License-Identifier: BSD-3-Clause */

/* The EFA's driver: its commands, what it says of itself, and its addresses. */

#include "efa/efa.h"
#include "kernel/route.h"

#include <string.h>

#define SIMNIC_EFA_CALL(_name) simnic_efa_##_name, #_name

#define SIMNIC_EFA_MIN_SENDS 16
#define SIMNIC_EFA_MAX_BATCH 16
#define SIMNIC_EFA_SPEED     1000 /* in units of 100 Mbit/s */
#define SIMNIC_EFA_MAX_AH    1024
#define SIMNIC_EFA_MAX_MR    0xfeff /* a local key has 24 bits */

/* A handle's number tells both its domain and its destination */
#define SIMNIC_EFA_AH_RANGES (SIMNIC_EFA_NO_AH / SIMNIC_MAX_DEVICES)


void simnic_set_efa_rdma(int has_read, int has_write)
{
    sigset_t mask;

    if (simnic_enter(&mask)) {
        simnic.efa.no_read  = !has_read;
        simnic.efa.no_write = !has_write;
        simnic_leave(&mask);
    }
}

uint32_t simnic_efa_caps(const simnic_object_t *object)
{
    return SIMNIC_AT(context, object->context)->efa_caps;
}

bool simnic_efa_allows_access(const simnic_object_t *pd, uint32_t access)
{
    const uint32_t caps = simnic_efa_caps(pd);

    return !(access &
             ~(IBV_ACCESS_LOCAL_WRITE | IB_UVERBS_ACCESS_OPTIONAL_RANGE |
               ((caps & SIMNIC_EFA_CAP_READ) ? IBV_ACCESS_REMOTE_READ : 0) |
               ((caps & SIMNIC_EFA_CAP_WRITE) ? IBV_ACCESS_REMOTE_WRITE : 0)));
}

static int simnic_efa_get_context(simnic_cmd_t *cmd)
{
    const simnic_efa_context_resp_t resp = {
            .driver_data   = SIMNIC_EFA_DRIVER_DATA,
            .sub_cqs       = 1,
            .max_inline    = SIMNIC_EFA_MAX_INLINE,
            .max_send_ring = SIMNIC_EFA_MAX_SENDS * SIMNIC_EFA_SHORT_WQE,
            .max_batch     = SIMNIC_EFA_MAX_BATCH,
            .min_sends     = SIMNIC_EFA_MIN_SENDS};
    int ret = simnic_context_open(cmd);

    if (ret != 0) {
        return ret;
    }

    cmd->context->efa_caps = SIMNIC_EFA_CAP_RNR_RETRY |
                             SIMNIC_EFA_CAP_CQ_EVENTS |
                             SIMNIC_EFA_CAP_SOURCE_GID |
                             (simnic.efa.no_read ? 0 : SIMNIC_EFA_CAP_READ) |
                             (simnic.efa.no_write ?
                                      0 :
                                      (SIMNIC_EFA_CAP_WRITE |
                                       SIMNIC_EFA_CAP_UNSOLICITED));
    simnic_cmd_out(cmd, UVERBS_ATTR_UHW_OUT, &resp, sizeof(resp));
    return 0;
}

/* libefa closes a context without a word to the kernel, but for close(). */
SIMNIC_EXPORT int ibv_close_device(struct ibv_context *context)
{
    simnic_context_t *ours;
    sigset_t mask;

    if (simnic_enter(&mask)) {
        ours = simnic_context_by_fd(context->cmd_fd);
        if ((ours != NULL) && simnic.fabric->devices[ours->device].is_efa) {
            simnic_context_close(ours);
        }

        simnic_leave(&mask);
    }

    return SIMNIC_FROM("libibverbs.so.1", ibv_close_device)(context);
}

static struct ib_uverbs_query_device_resp simnic_efa_device_attr(void)
{
    return (struct ib_uverbs_query_device_resp){
            .max_mr_size    = 96ull << 30,
            .page_size_cap  = 0xfffff000,
            .vendor_id      = SIMNIC_EFA_VENDOR_ID,
            .vendor_part_id = SIMNIC_EFA_PART_ID,
            .hw_ver         = SIMNIC_EFA_PART_ID,
            .max_qp         = simnic_max_qp(),
            .max_qp_wr      = SIMNIC_EFA_MAX_SENDS,
            .max_sge        = SIMNIC_EFA_MAX_SEND_SGE,
            .max_sge_rd     = 1,
            .max_cq         = SIMNIC_MAX_SLOTS - 1,
            .max_cqe        = SIMNIC_EFA_MAX_CQE,
            .max_mr         = SIMNIC_EFA_MAX_MR,
            .max_pd         = SIMNIC_MAX_SLOTS - 1,
            .max_ah         = SIMNIC_EFA_MAX_AH,
            .max_pkeys      = 1,
            .phys_port_cnt  = 1};
}

static int simnic_efa_query_device(simnic_cmd_t *cmd)
{
    const struct ib_uverbs_query_device_resp resp = simnic_efa_device_attr();

    simnic_cmd_out(cmd, UVERBS_ATTR_CORE_OUT, &resp, sizeof(resp));
    return 0;
}

static int simnic_efa_query_device_ex(simnic_cmd_t *cmd)
{
    const bool coco = simnic.fabric->devices[cmd->context->device].coco;
    const struct ib_uverbs_ex_query_device_resp resp = {
            .base                = simnic_efa_device_attr(),
            .response_length     = sizeof(resp),
            .device_cap_flags_ex = coco ? IBV_DEVICE_CC_DMA_BOUNCE : 0};
    const simnic_efa_device_resp_t driver = {
            .max_sends    = SIMNIC_EFA_MAX_SENDS,
            .max_receives = SIMNIC_EFA_MAX_RECEIVES,
            .max_send_sge = SIMNIC_EFA_MAX_SEND_SGE,
            .max_recv_sge = SIMNIC_EFA_MAX_RECV_SGE,
            .max_rdma     = SIMNIC_EFA_MAX_RDMA,
            .caps         = cmd->context->efa_caps};

    simnic_cmd_out(cmd, UVERBS_ATTR_CORE_OUT, &resp, sizeof(resp));
    simnic_cmd_out(cmd, UVERBS_ATTR_UHW_OUT, &driver, sizeof(driver));
    return 0;
}

/* The driver calls the port active, whatever happens to the network. */
static int simnic_efa_query_port(simnic_cmd_t *cmd)
{
    const struct ib_uverbs_query_port_resp resp = {
            .max_msg_sz   = SIMNIC_EFA_MAX_MESSAGE,
            .gid_tbl_len  = 1,
            .pkey_tbl_len = 1,
            .state        = IBV_PORT_ACTIVE,
            .max_mtu      = IBV_MTU_4096,
            .active_mtu   = IBV_MTU_4096,
            .lmc          = 1,
            .max_vl_num   = 1,
            .active_width = SIMNIC_WIDTH_4X,
            .active_speed = SIMNIC_SPEED_EDR,
            .phys_state   = SIMNIC_LINK_UP,
            .link_layer   = IBV_LINK_LAYER_UNSPECIFIED};

    if (simnic_cmd_value(cmd, UVERBS_ATTR_QUERY_PORT_PORT_NUM) != 1) {
        return EINVAL;
    }

    simnic_cmd_out(cmd, UVERBS_ATTR_QUERY_PORT_RESP, &resp, sizeof(resp));
    return 0;
}

static int simnic_efa_query_port_speed(simnic_cmd_t *cmd)
{
    const uint64_t speed = SIMNIC_EFA_SPEED;

    if (simnic_cmd_value(cmd, SIMNIC_ATTR_PORT_SPEED_PORT) != 1) {
        return EINVAL;
    }

    simnic_cmd_out(cmd, SIMNIC_ATTR_PORT_SPEED_RESP, &speed, sizeof(speed));
    return 0;
}

static int simnic_efa_alloc_pd(simnic_cmd_t *cmd)
{
    const simnic_pd_t *pd = simnic_object_new(SIMNIC_KIND_pd, cmd->context);
    simnic_efa_number_resp_t resp = {0};

    if (pd == NULL) {
        return ENOMEM;
    }

    resp.number = pd->object.slot;
    simnic_cmd_out_u32(cmd, UVERBS_ATTR_CORE_OUT, pd->object.slot);
    simnic_cmd_out(cmd, UVERBS_ATTR_UHW_OUT, &resp, sizeof(resp));
    return 0;
}

/* The reply, which names no interconnect, is all zeros. */
static int simnic_efa_query_mr(simnic_cmd_t *cmd)
{
    return (simnic_cmd_object(cmd, SIMNIC_KIND_mr,
                              SIMNIC_EFA_ATTR_QUERY_MR_KEY) != NULL) ?
                   0 :
                   EINVAL;
}

uint16_t simnic_efa_ah_number(uint32_t pd, const simnic_device_t *device)
{
    const uint32_t index = device - simnic.fabric->devices;

    return (SIMNIC_AT(pd, pd)->efa_ahs[index] != 0) ?
                   (((pd % SIMNIC_EFA_AH_RANGES) * SIMNIC_MAX_DEVICES) +
                    index) :
                   SIMNIC_EFA_NO_AH;
}

simnic_device_t *simnic_efa_ah_device(uint32_t pd, uint16_t number)
{
    simnic_device_t *device =
            &simnic.fabric->devices[number % SIMNIC_MAX_DEVICES];

    return ((number != SIMNIC_EFA_NO_AH) &&
            (simnic_efa_ah_number(pd, device) == number)) ?
                   device :
                   NULL;
}

/* The index of the EFA with that GID, or -1 */
static int simnic_efa_device_by_gid(const uint8_t *gid)
{
    const simnic_device_t *device;
    unsigned i;

    for (i = 0; i < simnic.fabric->num_devices; ++i) {
        device = &simnic.fabric->devices[i];
        if (device->is_efa && (memcmp(device->ports[0].gids[0].gid.raw, gid,
                                      sizeof(union ibv_gid)) == 0)) {
            return (int)i;
        }
    }

    return -1;
}

static int simnic_efa_create_ah(simnic_cmd_t *cmd)
{
    simnic_efa_number_resp_t resp = {0};
    struct ib_uverbs_create_ah req;
    simnic_pd_t *pd;
    simnic_ah_t *ah;
    int index;

    simnic_cmd_in(cmd, UVERBS_ATTR_CORE_IN, &req, sizeof(req));
    pd    = simnic_cmd_lookup(cmd, SIMNIC_KIND_pd, req.pd_handle);
    index = simnic_efa_device_by_gid(req.attr.grh.dgid);
    if ((pd == NULL) || (index < 0) || (req.attr.port_num != 1) ||
        !req.attr.is_global || (req.attr.grh.sgid_index != 0)) {
        return EINVAL;
    }

    ah = simnic_object_new(SIMNIC_KIND_ah, cmd->context);
    if (ah == NULL) {
        return ENOMEM;
    }

    ah->pd         = pd->object.slot;
    ah->efa_device = index;
    ++pd->object.users;
    ++pd->efa_ahs[index];
    resp.number = simnic_efa_ah_number(ah->pd, &simnic.fabric->devices[index]);
    simnic_cmd_out_u32(cmd, UVERBS_ATTR_CORE_OUT, ah->object.slot);
    simnic_cmd_out(cmd, UVERBS_ATTR_UHW_OUT, &resp, sizeof(resp));
    return 0;
}

static void simnic_efa_ah_release(const simnic_ah_t *ah)
{
    simnic_pd_t *pd = SIMNIC_AT(pd, ah->pd);

    if (--pd->efa_ahs[ah->efa_device] == 0) {
        pd->efa_answered &= ~(1u << ah->efa_device);
    }

    simnic_ah_release(ah);
}

static const simnic_command_t simnic_efa_commands[] = {
        {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT,
         SIMNIC_EFA_CALL(get_context)},
        {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT,
         SIMNIC_EFA_CALL(query_port)},
        {UVERBS_OBJECT_DEVICE, SIMNIC_METHOD_PORT_SPEED,
         SIMNIC_EFA_CALL(query_port_speed)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_QUERY_DEVICE,
         SIMNIC_EFA_CALL(query_device)},
        {SIMNIC_WRITE, SIMNIC_EX(QUERY_DEVICE),
         SIMNIC_EFA_CALL(query_device_ex)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_ALLOC_PD, SIMNIC_EFA_CALL(alloc_pd)},
        {UVERBS_OBJECT_MR, SIMNIC_EFA_METHOD_QUERY_MR,
         SIMNIC_EFA_CALL(query_mr)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_CREATE_AH, SIMNIC_EFA_CALL(create_ah)},
        {UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, SIMNIC_EFA_CALL(create_cq)},
        {UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE, SIMNIC_EFA_CALL(create_qp)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_MODIFY_QP, SIMNIC_EFA_CALL(modify_qp)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_QUERY_QP, SIMNIC_EFA_CALL(query_qp)},
        {0}};

const simnic_driver_t simnic_efa_driver = {
        .commands    = simnic_efa_commands,
        .qp_progress = simnic_efa_sq_progress,
        .qp_release  = simnic_efa_qp_release,
        .cq_release  = simnic_efa_cq_release,
        .ah_release  = simnic_efa_ah_release,
        .uar_store   = simnic_efa_uar_store,
        .uar_is_rung = simnic_efa_uar_is_rung,
        .uar_poll    = simnic_efa_uar_poll};

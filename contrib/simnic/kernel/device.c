/* SPDX-License-Identifier: BSD-3-Clause */

/* Opening a device, and what it says about itself and its ports. */

#include "kernel/route.h"
#include "mlx5/dm.h"

#include <endian.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIMNIC_NODE_PREFIX "/dev/infiniband/uverbs"
#define SIMNIC_FIRMWARE    ((20ull << 32) | (40ull << 16) | 1000)

static __thread int simnic_opened_device;


int simnic_device_by_path(const char *path)
{
    const size_t length = strlen(SIMNIC_NODE_PREFIX);
    unsigned long index;
    sigset_t mask;
    bool exists;
    char *end;

    if ((path == NULL) || (strncmp(path, SIMNIC_NODE_PREFIX, length) != 0) ||
        !simnic_enter(&mask)) {
        return -1;
    }

    index  = strtoul(path + length, &end, 10);
    exists = (end != path + length) && (*end == '\0') &&
             (index < simnic.fabric->num_devices);
    simnic_leave(&mask);
    return exists ? (int)index : -1;
}

void simnic_device_opened(int device)
{
    simnic_opened_device = device;
}

simnic_port_t *simnic_port_by_name(const char *device, unsigned number)
{
    int index = simnic_device_by_name(simnic.fabric, device);

    return ((index >= 0) &&
            (simnic_port_get(&simnic.fabric->devices[index], number) != NULL)) ?
                   &simnic.fabric->devices[index].ports[number - 1] :
                   NULL;
}

simnic_device_t *simnic_device_of(const simnic_object_t *object)
{
    return &simnic.fabric->devices[SIMNIC_AT(context, object->context)->device];
}

const simnic_port_t *
simnic_port_get(const simnic_device_t *device, uint64_t number)
{
    return ((number >= 1) && (number <= device->num_ports)) ?
                   &device->ports[number - 1] :
                   NULL;
}

const simnic_device_t *simnic_cmd_device(const simnic_cmd_t *cmd)
{
    return &simnic.fabric->devices[(cmd->context != NULL) ?
                                           (int)cmd->context->device :
                                           simnic_opened_device];
}

simnic_context_t *simnic_context_of_any_process(int fd)
{
    return simnic_object_get(SIMNIC_KIND_context, lseek(fd, 0, SEEK_CUR));
}

simnic_context_t *simnic_context_by_fd(int fd)
{
    simnic_context_t *context = simnic_context_of_any_process(fd);

    return ((context != NULL) && (context->object.process == simnic.self)) ?
                   context :
                   NULL;
}

void simnic_contexts_reap(void)
{
    struct stat pages, status;
    simnic_context_t *context;
    char path[PATH_MAX];
    uint32_t slot;

    if (fstatat(AT_FDCWD, simnic_path(path, "uar"), &pages, 0) != 0) {
        return;
    }

    for (slot = 1; slot <= simnic.fabric->tables[SIMNIC_KIND_context].last_used;
         ++slot) {
        context = simnic_object_get(SIMNIC_KIND_context, slot);
        if ((context != NULL) && (context->object.process == simnic.self) &&
            ((fstatat(context->fd, "", &status, AT_EMPTY_PATH) != 0) ||
             (status.st_dev != pages.st_dev) ||
             (status.st_ino != pages.st_ino) ||
             (simnic_context_by_fd(context->fd) != context))) {
            simnic_context_close(context);
        }
    }
}

/* The descriptor was /dev/zero, to pass for a character device. It now becomes
 * the file of doorbell pages, so that mmap() needs no hook, and its position
 * names the context. */
static int simnic_context_bind(const simnic_context_t *context, int fd)
{
    char path[PATH_MAX];
    int pages, ret;

    pages = open(simnic_path(path, "uar"), O_RDWR | O_CLOEXEC);
    if (pages < 0) {
        return errno;
    }

    lseek(pages, context->object.slot, SEEK_SET);
    ret = (dup3(pages, fd, O_CLOEXEC) < 0) ? errno : 0;
    close(pages);
    return ret;
}

static void simnic_context_describe(simnic_cmd_t *cmd, uint16_t vectors_id,
                                    uint16_t support_id)
{
    const uint64_t core_support = IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS;

    simnic_cmd_out_u32(cmd, vectors_id, 1);
    simnic_cmd_out(cmd, support_id, &core_support, sizeof(core_support));
}

int simnic_context_open(simnic_cmd_t *cmd)
{
    int ret;

    ret = simnic_attach();
    if (ret != 0) {
        return ret;
    }

    cmd->context = simnic_object_new(SIMNIC_KIND_context, NULL);
    if (cmd->context == NULL) {
        return ENOMEM;
    }

    cmd->context->device = simnic_opened_device;
    cmd->context->fd     = cmd->fd;
    ret                  = simnic_context_bind(cmd->context, cmd->fd);
    if (ret != 0) {
        simnic_context_close(cmd->context);
        return ret;
    }

    simnic_context_describe(cmd, UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS,
                            UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT);
    return 0;
}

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

int simnic_query_context(simnic_cmd_t *cmd)
{
    simnic_context_describe(cmd, UVERBS_ATTR_QUERY_CONTEXT_NUM_COMP_VECTORS,
                            UVERBS_ATTR_QUERY_CONTEXT_CORE_SUPPORT);
    simnic_context_describe_mlx5(cmd, MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX);
    return 0;
}

int simnic_get_context(simnic_cmd_t *cmd)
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

uint32_t simnic_max_qp(void)
{
    return (simnic.limits.max_qp != 0) ?
                   SIMNIC_MIN(simnic.limits.max_qp, SIMNIC_MAX_SLOTS - 1) :
                   SIMNIC_MAX_SLOTS - 1;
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

int simnic_query_device(simnic_cmd_t *cmd)
{
    struct ib_uverbs_query_device_resp resp = simnic_device_attr(
            simnic_cmd_device(cmd));

    simnic_cmd_out(cmd, UVERBS_ATTR_CORE_OUT, &resp, sizeof(resp));
    return 0;
}

int simnic_query_device_ex(simnic_cmd_t *cmd)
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

int simnic_query_port(simnic_cmd_t *cmd)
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

/* Returns 0, ENODATA for an empty entry, or EINVAL. */
static int simnic_gid_entry(const simnic_device_t *device, uint64_t number,
                            uint64_t index, struct ibv_gid_entry *entry)
{
    const simnic_port_t *port = simnic_port_get(device, number);
    const simnic_gid_t *gid;

    if ((port == NULL) || (index >= simnic_port_gid_table_size(port))) {
        return EINVAL;
    }

    gid = simnic_port_gid(port, index);
    if (gid == NULL) {
        return ENODATA;
    }

    *entry = (struct ibv_gid_entry){.gid          = gid->gid,
                                    .gid_index    = index,
                                    .port_num     = number,
                                    .gid_type     = gid->type,
                                    .ndev_ifindex = gid->ifindex};
    return 0;
}

int simnic_query_gid_entry(simnic_cmd_t *cmd)
{
    struct ibv_gid_entry entry;
    int ret;

    ret = simnic_gid_entry(
            simnic_cmd_device(cmd),
            simnic_cmd_value(cmd, UVERBS_ATTR_QUERY_GID_ENTRY_PORT),
            simnic_cmd_value(cmd, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX),
            &entry);
    if (ret == 0) {
        simnic_cmd_out(cmd, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, &entry,
                       sizeof(entry));
    }

    return ret;
}

int simnic_query_gid_table(simnic_cmd_t *cmd)
{
    static struct ibv_gid_entry entries[SIMNIC_MAX_PORTS * SIMNIC_MAX_GIDS];
    uint64_t count = 0;
    unsigned i;

    for (i = 0; i < SIMNIC_ARRAY_SIZE(entries); ++i) {
        count += simnic_gid_entry(simnic_cmd_device(cmd),
                                  1 + (i / SIMNIC_MAX_GIDS),
                                  i % SIMNIC_MAX_GIDS, &entries[count]) == 0;
    }

    if (count * sizeof(entries[0]) >
        simnic_cmd_size(cmd, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES)) {
        return EINVAL;
    }

    simnic_cmd_out(cmd, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, entries,
                   count * sizeof(entries[0]));
    simnic_cmd_out(cmd, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, &count,
                   sizeof(count));
    return 0;
}

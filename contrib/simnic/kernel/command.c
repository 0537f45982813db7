/* SPDX-License-Identifier: BSD-3-Clause */

#include "memory/memory.h"
#include "kernel/queue.h"
#include "kernel/driver.h"
#include "kernel/route.h"

#include <string.h>

/* Those that are the same for every driver */
static const simnic_command_t simnic_commands[] = {
        {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY,
         SIMNIC_CALL(query_gid_entry)},
        {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE,
         SIMNIC_CALL(query_gid_table)},
        {UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC,
         SIMNIC_CALL(alloc_async_channel)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL,
         SIMNIC_CALL(create_comp_channel)},
        {UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY, SIMNIC_CALL(destroy_pd)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_REG_MR, SIMNIC_CALL(reg_mr)},
        {UVERBS_OBJECT_MR, SIMNIC_METHOD_REG_MR, SIMNIC_CALL(reg_mr_ex)},
        {UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR,
         SIMNIC_CALL(reg_dmabuf_mr)},
        {UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY, SIMNIC_CALL(destroy_mr)},
        {UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY, SIMNIC_CALL(destroy_ah)},
        {UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY, SIMNIC_CALL(destroy_cq)},
        {UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY, SIMNIC_CALL(destroy_qp)},
        {0}};


static struct ib_uverbs_attr *
simnic_cmd_attr(const simnic_cmd_t *cmd, uint16_t id)
{
    unsigned i;

    for (i = 0; i < cmd->header->num_attrs; ++i) {
        if (cmd->header->attrs[i].attr_id == id) {
            return &cmd->header->attrs[i];
        }
    }

    return NULL;
}

static bool
simnic_commands_have(const simnic_command_t *command, const char *name)
{
    while ((command->name != NULL) && (strcmp(command->name, name) != 0)) {
        ++command;
    }

    return command->name != NULL;
}

bool simnic_cmd_exists(const char *name)
{
    return simnic_commands_have(simnic_commands, name) ||
           simnic_commands_have(simnic_mlx5_driver.commands, name) ||
           simnic_commands_have(simnic_efa_driver.commands, name);
}

bool simnic_cmd_has(const simnic_cmd_t *cmd, uint16_t id)
{
    return simnic_cmd_attr(cmd, id) != NULL;
}

size_t simnic_cmd_size(const simnic_cmd_t *cmd, uint16_t id)
{
    const struct ib_uverbs_attr *attr = simnic_cmd_attr(cmd, id);

    return (attr != NULL) ? attr->len : 0;
}

uint64_t simnic_cmd_value(const simnic_cmd_t *cmd, uint16_t id)
{
    const struct ib_uverbs_attr *attr = simnic_cmd_attr(cmd, id);

    return (attr != NULL) ? attr->data : 0;
}

void simnic_cmd_set_value(simnic_cmd_t *cmd, uint16_t id, uint64_t value)
{
    struct ib_uverbs_attr *attr = simnic_cmd_attr(cmd, id);

    if (attr != NULL) {
        attr->data = value;
    }
}

void simnic_cmd_in(const simnic_cmd_t *cmd, uint16_t id, void *data,
                   size_t size)
{
    const struct ib_uverbs_attr *attr = simnic_cmd_attr(cmd, id);

    memset(data, 0, size);
    if (attr != NULL) {
        memcpy(data,
               (attr->len <= sizeof(attr->data)) ? &attr->data :
                                                   simnic_pointer(attr->data),
               SIMNIC_MIN(size, attr->len));
    }
}

void simnic_cmd_out(simnic_cmd_t *cmd, uint16_t id, const void *data,
                    size_t size)
{
    struct ib_uverbs_attr *attr = simnic_cmd_attr(cmd, id);

    if (attr != NULL) {
        memset(simnic_pointer(attr->data), 0, attr->len);
        memcpy(simnic_pointer(attr->data), data, SIMNIC_MIN(size, attr->len));
        attr->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
    }
}

void simnic_cmd_out_u32(simnic_cmd_t *cmd, uint16_t id, uint32_t value)
{
    simnic_cmd_out(cmd, id, &value, sizeof(value));
}

void *
simnic_cmd_lookup(const simnic_cmd_t *cmd, simnic_kind_t kind, uint64_t handle)
{
    simnic_object_t *object = simnic_object_get(kind, handle);

    return ((object != NULL) &&
            (object->context == cmd->context->object.slot)) ?
                   object :
                   NULL;
}

void *
simnic_cmd_object(const simnic_cmd_t *cmd, simnic_kind_t kind, uint16_t id)
{
    return simnic_cmd_lookup(cmd, kind, simnic_cmd_value(cmd, id));
}

int simnic_cmd_destroy(simnic_kind_t kind, void *entry)
{
    simnic_object_t *object = entry;

    if (object == NULL) {
        return EINVAL;
    }

    if (object->users != 0) {
        return EBUSY;
    }

    simnic_object_destroy(kind, object);
    return 0;
}

static int simnic_cmd_admit(const simnic_cmd_t *cmd, const char *name)
{
    bool destroys = strncmp(name, "destroy_", strlen("destroy_")) == 0;

    /* Since Linux 4.19 a context without a device can still be cleaned up */
    if ((cmd->context != NULL) && cmd->context->detached && !destroys) {
        return EIO;
    }

    return simnic_fault_take(name, destroys);
}

static const simnic_command_t *
simnic_commands_find(const simnic_command_t *command, const simnic_cmd_t *cmd)
{
    uint16_t object = cmd->header->object_id;
    uint32_t method = cmd->header->method_id;

    if ((object == UVERBS_OBJECT_DEVICE) &&
        (method == UVERBS_METHOD_INVOKE_WRITE)) {
        object = SIMNIC_WRITE;
        method = simnic_cmd_value(cmd, UVERBS_ATTR_WRITE_CMD);
    }

    for (; command->name != NULL; ++command) {
        if ((command->object == object) && (command->method == method)) {
            return command;
        }
    }

    return NULL;
}

/* These need nothing of the owner's address space, and so work after a fork. */
static bool simnic_command_serves_children(const simnic_command_t *command)
{
    return (command->object == UVERBS_OBJECT_DM) ||
           (strncmp(command->name, "query_device", strlen("query_device")) ==
            0);
}

static int simnic_cmd_dispatch(simnic_cmd_t *cmd)
{
    const simnic_command_t *command;
    int ret;

    cmd->context = simnic_context_of_any_process(cmd->fd);
    command      = simnic_commands_find(
            simnic_driver(simnic_cmd_device(cmd))->commands, cmd);
    command = (command != NULL) ? command :
                                  simnic_commands_find(simnic_commands, cmd);
    if (command == NULL) {
        return EOPNOTSUPP;
    }

    if ((cmd->context != NULL) &&
        (cmd->context->object.process != simnic.self) &&
        !simnic_command_serves_children(command)) {
        cmd->context = NULL;
    }

    /* Refusing libibverbs' first probe with anything but "unsupported" also
     * makes it send the old commands by ioctl, not by write() */
    if ((cmd->context == NULL) && (strcmp(command->name, "get_context") != 0)) {
        return EACCES;
    }

    ret = simnic_cmd_admit(cmd, command->name);
    return (ret != 0) ? ret : command->handler(cmd);
}

int simnic_cmd_execute(int fd, struct ib_uverbs_ioctl_hdr *header)
{
    simnic_cmd_t cmd = {.fd = fd, .header = header};
    sigset_t mask;
    int ret;

    if (!simnic_enter(&mask)) {
        return ENOTTY;
    }

    ret = simnic_cmd_dispatch(&cmd);
    simnic_leave(&mask);
    return ret;
}

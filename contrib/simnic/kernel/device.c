/* SPDX-License-Identifier: BSD-3-Clause */

/* Opening a device, and its ports' tables of GIDs. */

#include "kernel/route.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIMNIC_NODE_PREFIX "/dev/infiniband/uverbs"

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

void simnic_context_describe(simnic_cmd_t *cmd, uint16_t vectors_id,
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

uint32_t simnic_max_qp(void)
{
    return (simnic.limits.max_qp != 0) ?
                   SIMNIC_MIN(simnic.limits.max_qp, SIMNIC_MAX_SLOTS - 1) :
                   SIMNIC_MAX_SLOTS - 1;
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

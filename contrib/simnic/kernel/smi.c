/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Devices for subnet management. Only RDMA's netlink family tells them from
 * others, so a fabric that has one answers that family's list of devices.
 */

#include "core/process.h"

#include <errno.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Of Linux 6.11 */
#define SIMNIC_NLDEV_ATTR_DEV_TYPE 99
#define SIMNIC_DEVICE_TYPE_SMI     1

/* An ordinary device's entry ends before its type */
typedef struct {
    struct nlmsghdr header;
    struct nlattr name_attr;
    char name[SIMNIC_NAME_SIZE];
    struct nlattr type_attr;
    uint8_t type;
} simnic_smi_entry_t;


/* Appends the device's entry to the list, and returns the list's new end. */
static char *simnic_smi_describe(char *end, const simnic_device_t *device)
{
    const bool is_smi         = device->is_smi;
    simnic_smi_entry_t *entry = (simnic_smi_entry_t *)end;

    *entry = (simnic_smi_entry_t){
            .header    = {.nlmsg_len   = is_smi ? sizeof(*entry) :
                                                  offsetof(simnic_smi_entry_t,
                                                           type_attr),
                          .nlmsg_type  = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV,
                                                          RDMA_NLDEV_CMD_GET),
                          .nlmsg_flags = NLM_F_MULTI},
            .name_attr = {NLA_HDRLEN + sizeof(entry->name),
                          RDMA_NLDEV_ATTR_DEV_NAME},
            .type_attr = {NLA_HDRLEN + sizeof(entry->type),
                          SIMNIC_NLDEV_ATTR_DEV_TYPE},
            .type      = SIMNIC_DEVICE_TYPE_SMI};
    memcpy(entry->name, device->name, sizeof(entry->name));
    return end + entry->header.nlmsg_len;
}

/* A datagram socket that is connected to itself: the answer waits in it, and
 * the request lands behind that. libibverbs cannot bind it, and reads sysfs. */
static int simnic_smi_answer(const void *list, size_t length)
{
    const struct {
        struct nlmsghdr header;
        int error;
    } done = {{.nlmsg_len = sizeof(done), .nlmsg_type = NLMSG_DONE}, 0};
    struct sockaddr_storage self = {.ss_family = AF_UNIX};
    struct sockaddr *address     = (struct sockaddr *)&self;
    socklen_t size               = sizeof(self);
    int fd = SIMNIC_NEXT(socket)(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if ((fd >= 0) &&
        ((bind(fd, address, sizeof(self.ss_family)) != 0) ||
         (getsockname(fd, address, &size) != 0) ||
         (connect(fd, address, size) != 0) || (send(fd, list, length, 0) < 0) ||
         (send(fd, &done, sizeof(done), 0) < 0))) {
        close(fd);
        return -1;
    }

    return fd;
}

int simnic_smi_socket(void)
{
    simnic_smi_entry_t list[SIMNIC_MAX_DEVICES];
    char *end    = (char *)list;
    bool has_smi = false;
    sigset_t mask;
    unsigned i;

    if (simnic_enter(&mask)) {
        for (i = 0; i < simnic.fabric->num_devices; ++i) {
            has_smi |= simnic.fabric->devices[i].is_smi;
            end = simnic_smi_describe(end, &simnic.fabric->devices[i]);
        }

        simnic_leave(&mask);
    }

    if (!has_smi) {
        errno = EPROTONOSUPPORT;
        return -1;
    }

    return simnic_smi_answer(list, end - (char *)list);
}

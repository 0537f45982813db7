/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "smi.h"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Of Linux 6.11, whose headers a build may lack */
#define UCT_CCBUF_NLDEV_ATTR_DEV_TYPE 99
#define UCT_CCBUF_DEVICE_TYPE_SMI     1

/* The kernel fills no more than this for a reader that offers no more */
#define UCT_CCBUF_SMI_BATCH 8192


static int uct_ccbuf_smi_matches(const struct nlmsghdr *entry, const char *name)
{
    const size_t name_size = strlen(name) + 1;
    int is_named = 0, is_smi = 0;
    const struct nlattr *attr;
    const uint8_t *value;
    size_t offset;

    for (offset = NLMSG_HDRLEN; (offset + NLA_HDRLEN) <= entry->nlmsg_len;
         offset += NLA_ALIGN(attr->nla_len)) {
        attr  = (const void *)((const char *)entry + offset);
        value = (const uint8_t *)attr + NLA_HDRLEN;
        if ((attr->nla_len < NLA_HDRLEN) ||
            ((offset + attr->nla_len) > entry->nlmsg_len)) {
            return 0;
        }

        is_named |= (attr->nla_type == RDMA_NLDEV_ATTR_DEV_NAME) &&
                    (attr->nla_len >= (NLA_HDRLEN + name_size)) &&
                    (memcmp(value, name, name_size) == 0);
        is_smi |= (attr->nla_type == UCT_CCBUF_NLDEV_ATTR_DEV_TYPE) &&
                  (attr->nla_len > NLA_HDRLEN) &&
                  (*value == UCT_CCBUF_DEVICE_TYPE_SMI);
    }

    return is_named && is_smi;
}

/* The kernel has each batch ready when the call before it returns */
static int uct_ccbuf_smi_search(int fd, const char *name)
{
    struct nlmsghdr batch[UCT_CCBUF_SMI_BATCH / sizeof(struct nlmsghdr)];
    struct nlmsghdr *entry;
    ssize_t length;

    while ((length = recv(fd, batch, sizeof(batch), MSG_DONTWAIT)) > 0) {
        for (entry = batch; NLMSG_OK(entry, length);
             entry = NLMSG_NEXT(entry, length)) {
            if (entry->nlmsg_type < NLMSG_MIN_TYPE) {
                return 0;
            }

            if (uct_ccbuf_smi_matches(entry, name)) {
                return 1;
            }
        }
    }

    return 0;
}

int uct_ccbuf_smi_is_device(const char *name)
{
    const struct nlmsghdr request = {
            .nlmsg_len   = sizeof(request),
            .nlmsg_type  = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET),
            .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);
    int is_smi;

    if (fd < 0) {
        return 0;
    }

    is_smi = (send(fd, &request, sizeof(request), 0) > 0) &&
             uct_ccbuf_smi_search(fd, name);
    close(fd);
    return is_smi;
}

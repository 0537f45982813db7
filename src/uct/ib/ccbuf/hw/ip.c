/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "ip.h"

#include <ucs/debug/log_def.h>

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <unistd.h>

/* An IPv4 address is the end of a GID */
#define UCT_CCBUF_IPV4_OFFSET 12


uct_ccbuf_ip_t uct_ccbuf_ip_from_gid(const uint8_t *gid, uint16_t port)
{
    uct_ccbuf_ip_t ip = {
            .v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};

    if (uct_ccbuf_gid_is_ipv4(gid)) {
        ip.v4.sin_family = AF_INET;
        memcpy(&ip.v4.sin_addr, gid + UCT_CCBUF_IPV4_OFFSET,
               sizeof(ip.v4.sin_addr));
    } else {
        memcpy(&ip.v6.sin6_addr, gid, sizeof(ip.v6.sin6_addr));
    }

    return ip;
}

void uct_ccbuf_ip_to_gid(const struct sockaddr *ip, uint8_t *gid)
{
    const uct_ccbuf_ip_t *whole = (const void *)ip;

    if (ip->sa_family == AF_INET) {
        memset(gid, 0, UCT_CCBUF_IPV4_OFFSET - 2);
        memset(gid + UCT_CCBUF_IPV4_OFFSET - 2, 0xff, 2);
        memcpy(gid + UCT_CCBUF_IPV4_OFFSET, &whole->v4.sin_addr,
               sizeof(whole->v4.sin_addr));
    } else {
        memcpy(gid, &whole->v6.sin6_addr, UCT_CCBUF_IP_SIZE);
    }
}

const char *uct_ccbuf_ip_string(const uint8_t *gid, char *buffer)
{
    return uct_ccbuf_gid_is_ipv4(gid) ?
                   inet_ntop(AF_INET, gid + UCT_CCBUF_IPV4_OFFSET, buffer,
                             INET6_ADDRSTRLEN) :
                   inet_ntop(AF_INET6, gid, buffer, INET6_ADDRSTRLEN);
}

int uct_ccbuf_ip_is_loopback(const uint8_t *gid)
{
    return uct_ccbuf_gid_is_ipv4(gid) ?
                   (gid[UCT_CCBUF_IPV4_OFFSET] == IN_LOOPBACKNET) :
                   (memcmp(gid, &in6addr_loopback, UCT_CCBUF_IP_SIZE) == 0);
}

int uct_ccbuf_ip_is_link_local(const uint8_t *gid)
{
    return (gid[0] == 0xfe) && ((gid[1] >> 6) == 2);
}

/* NULL if there are none, or they cannot be listed */
static struct ifaddrs *uct_ccbuf_ip_list(void)
{
    struct ifaddrs *list;

    if (getifaddrs(&list) != 0) {
        ucs_diag("getifaddrs() failed: %m");
        return NULL;
    }

    return list;
}

/* Not one in another VRF, or one that IPv6 is still checking. It takes no port.
 */
static int uct_ccbuf_ip_can_bind(const uint8_t *gid)
{
    uct_ccbuf_ip_t ip = uct_ccbuf_ip_from_gid(gid, 0);
    int fd            = socket(ip.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int yes           = 1;
    int can_bind;

    /* The iface that needs a socket will say what stands in its way */
    if (fd < 0) {
        return 1;
    }

    setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &yes, sizeof(yes));
    can_bind = bind(fd, &ip.any, sizeof(ip)) == 0;
    close(fd);
    return can_bind;
}

/* Returns whether the entry is a usable address of an interface that is up */
static int uct_ccbuf_ip_read_entry(const struct ifaddrs *entry, uint8_t *gid)
{
    if ((entry->ifa_addr == NULL) || !(entry->ifa_flags & IFF_RUNNING) ||
        ((entry->ifa_addr->sa_family != AF_INET) &&
         (entry->ifa_addr->sa_family != AF_INET6))) {
        return 0;
    }

    uct_ccbuf_ip_to_gid(entry->ifa_addr, gid);
    return !uct_ccbuf_ip_is_link_local(gid) && uct_ccbuf_ip_can_bind(gid);
}

static int uct_ccbuf_ip_is_bridge(const char *name)
{
    char path[IF_NAMESIZE + 32];

    snprintf(path, sizeof(path), "/sys/class/net/%.*s/bridge",
             (int)strcspn(name, ":"), name);
    return access(path, F_OK) == 0;
}

unsigned uct_ccbuf_ip_list_netdevs(uct_ccbuf_netdev_t *netdevs)
{
    struct ifaddrs *list = uct_ccbuf_ip_list();
    unsigned count       = 0;
    const struct ifaddrs *entry;
    uct_ccbuf_netdev_t found;
    unsigned i;

    /* The kernel lists all IPv4 addresses first */
    for (entry = list; (entry != NULL) && (count < UCT_CCBUF_MAX_NETDEVS);
         entry = entry->ifa_next) {
        for (i = 0;
             (i < count) && (strcmp(netdevs[i].name, entry->ifa_name) != 0);
             ++i) {
        }

        if ((i == count) && uct_ccbuf_ip_read_entry(entry, found.ip)) {
            snprintf(found.name, sizeof(found.name), "%s", entry->ifa_name);
            found.is_bridge  = uct_ccbuf_ip_is_bridge(found.name);
            netdevs[count++] = found;
        }
    }

    freeifaddrs(list);
    return count;
}

int uct_ccbuf_ip_is_ours(const uint8_t *gid)
{
    struct ifaddrs *list = uct_ccbuf_ip_list();
    uint8_t listed[UCT_CCBUF_IP_SIZE];
    const struct ifaddrs *entry;
    int is_ours = 0;

    for (entry = list; entry != NULL; entry = entry->ifa_next) {
        is_ours |= uct_ccbuf_ip_read_entry(entry, listed) &&
                   (memcmp(listed, gid, sizeof(listed)) == 0);
    }

    freeifaddrs(list);
    return is_ours;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "netdev.h"

#include <ucs/sys/uid.h>

#include <sys/stat.h>

/* What a socket holds under the kernel's default limit */
#define UCT_CCBUF_NETDEV_RX_BUFFERS 128
#define UCT_CCBUF_NETDEV_WINDOW     64

/* A system call for each KiB. The latency is overstated, to keep UCP away. */
#define UCT_CCBUF_NETDEV_LATENCY   100e-6
#define UCT_CCBUF_NETDEV_BANDWIDTH 1e8


unsigned uct_ccbuf_netdev_list(const uct_ccbuf_role_t *role,
                               const uct_ccbuf_md_config_t *config,
                               uct_ccbuf_netdev_t *netdevs)
{
    const ucs_config_names_array_t *names = &config->cm_devices;
    int takes_all  = uct_ccbuf_role_takes_all_netdevs(role, config);
    unsigned found = uct_ccbuf_ip_list_netdevs(netdevs);
    unsigned count = 0;
    unsigned i;

    /* tcp leaves bridges out too */
    for (i = 0; i < found; ++i) {
        if ((takes_all && !netdevs[i].is_bridge) ||
            (ucs_config_names_search(names, "all") >= 0) ||
            (ucs_config_names_search(names, netdevs[i].name) >= 0)) {
            netdevs[count++] = netdevs[i];
        }
    }

    return count;
}

ucs_status_t uct_ccbuf_netdev_find(const char *name, uct_ccbuf_netdev_t *netdev)
{
    uct_ccbuf_netdev_t netdevs[UCT_CCBUF_MAX_NETDEVS];
    unsigned i = uct_ccbuf_ip_list_netdevs(netdevs);

    while (i-- > 0) {
        if (strcmp(netdevs[i].name, name) == 0) {
            *netdev = netdevs[i];
            return UCS_OK;
        }
    }

    ucs_error("no network interface named '%s' is up and has an address", name);
    return UCS_ERR_NO_DEVICE;
}

/* Every node of a cluster should come to the same network by this */
static int uct_ccbuf_netdev_rank(const uct_ccbuf_netdev_t *netdev)
{
    uct_ccbuf_ip_t any = {.any.sa_family = uct_ccbuf_gid_is_ipv4(netdev->ip) ?
                                                   AF_INET :
                                                   AF_INET6};

    if (uct_ccbuf_ip_is_loopback(netdev->ip)) {
        return 1;
    }

    return 2 + !netdev->is_bridge +
           (2 * ucs_netlink_route_exists(if_nametoindex(netdev->name), &any.any,
                                         NULL));
}

ucs_status_t uct_ccbuf_netdev_for_handshake(const uct_ccbuf_md_config_t *config,
                                            const uct_ccbuf_port_t *port,
                                            uint8_t *ip)
{
    uct_ccbuf_netdev_t netdevs[UCT_CCBUF_MAX_NETDEVS];
    int is_auto = strcmp(config->handshake_device, "auto") == 0;
    int best    = 0;
    unsigned count, i;
    int rank;

    if (is_auto && (port->addr.fabric == UCT_CCBUF_FABRIC_ROCE_V2) &&
        uct_ccbuf_ip_is_ours(port->addr.gid)) {
        memcpy(ip, port->addr.gid, UCT_CCBUF_IP_SIZE);
        return UCS_OK;
    }

    count = uct_ccbuf_ip_list_netdevs(netdevs);
    for (i = 0; i < count; ++i) {
        rank = is_auto ?
                       uct_ccbuf_netdev_rank(&netdevs[i]) :
                       (strcmp(netdevs[i].name, config->handshake_device) == 0);
        if (rank > best) {
            best = rank;
            memcpy(ip, netdevs[i].ip, UCT_CCBUF_IP_SIZE);
        }
    }

    if (best == 0) {
        ucs_error("%s: its handshake needs a network "
                  "interface, and "
                  "none that UCX_CCBUF_HANDSHAKE_DEVICE=%s allows is up and "
                  "has an address",
                  port->name, config->handshake_device);
        return UCS_ERR_NO_DEVICE;
    }

    return UCS_OK;
}

uint64_t uct_ccbuf_netdev_node(void)
{
    struct stat info;

    return ucs_get_system_id() +
           ((stat("/proc/self/ns/net", &info) == 0) ? info.st_ino : 0);
}

ucs_status_t uct_ccbuf_netdev_resolve(const uct_ccbuf_iface_config_t *config,
                                      uct_ccbuf_link_params_t *link_params,
                                      uct_ccbuf_iface_params_t *params)
{
    uct_ccbuf_ud_config_t small = {.super      = *config,
                                   .rx_buffers = UCT_CCBUF_NETDEV_RX_BUFFERS,
                                   .timeout    = config->connect_timeout};

    small.super.rx_queue_len = UCT_CCBUF_NETDEV_WINDOW;
    return uct_ccbuf_config_resolve_ud(&small.super.super, link_params, params);
}

void uct_ccbuf_netdev_limit(uct_iface_attr_t *attr)
{
    attr->cap.flags &= ~(UCT_IFACE_FLAG_AM_ZCOPY | UCT_IFACE_FLAG_PUT_SHORT |
                         UCT_IFACE_FLAG_PUT_BCOPY | UCT_IFACE_FLAG_PUT_ZCOPY |
                         UCT_IFACE_FLAG_GET_SHORT | UCT_IFACE_FLAG_GET_BCOPY |
                         UCT_IFACE_FLAG_GET_ZCOPY | UCT_IFACE_FLAG_ATOMIC_CPU);
    memset(&attr->cap.atomic32, 0, sizeof(attr->cap.atomic32));
    memset(&attr->cap.atomic64, 0, sizeof(attr->cap.atomic64));

    attr->latency.c           = UCT_CCBUF_NETDEV_LATENCY;
    attr->bandwidth.dedicated = UCT_CCBUF_NETDEV_BANDWIDTH;
    attr->bandwidth.shared    = 0;
}

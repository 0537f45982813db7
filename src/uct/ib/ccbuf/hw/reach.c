/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "reach.h"

#include <uct/ib/ccbuf/abi/abi.h>

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#define UCT_CCBUF_SUBNET_PREFIX_SIZE 8


typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} uct_ccbuf_ip_t;


const char *uct_ccbuf_port_check_peer(const uct_ccbuf_port_t *port,
                                      const uct_ccbuf_port_addr_t *peer)
{
    const uct_ccbuf_port_addr_t *self = &port->addr;

    if ((peer->log_mtu < 8) || (peer->log_mtu > 12)) {
        return "the peer's device address is malformed";
    }

    if (peer->fabric != self->fabric) {
        return "the ports differ in link layer or RoCE version";
    }

    if ((self->fabric == UCT_CCBUF_FABRIC_IB) &&
        (memcmp(peer->gid, self->gid, UCT_CCBUF_SUBNET_PREFIX_SIZE) != 0)) {
        return "the ports are in different InfiniBand subnets";
    }

    if ((self->fabric == UCT_CCBUF_FABRIC_ROCE_V2) &&
        (uct_ccbuf_gid_is_ipv4(peer->gid) !=
         uct_ccbuf_gid_is_ipv4(self->gid))) {
        return "one port uses IPv4 and the other IPv6; set UCX_IB_GID_INDEX";
    }

    if ((peer->pkey ^ self->pkey) & UCT_CCBUF_PKEY_NUMBER) {
        return "the ports use different partition keys; set UCX_IB_PKEY to one "
               "that both have";
    }

    if (!((peer->pkey | self->pkey) & UCT_CCBUF_PKEY_FULL)) {
        return "both ports are limited members of their partition";
    }

    return NULL;
}

static uct_ccbuf_ip_t uct_ccbuf_reach_ip(const uint8_t *gid)
{
    uct_ccbuf_ip_t ip = {.v6 = {.sin6_family = AF_INET6}};

    if (uct_ccbuf_gid_is_ipv4(gid)) {
        ip.v4.sin_family = AF_INET;
        memcpy(&ip.v4.sin_addr, gid + 12, sizeof(ip.v4.sin_addr));
    } else {
        memcpy(&ip.v6.sin6_addr, gid, sizeof(ip.v6.sin6_addr));
    }

    return ip;
}

static const uint8_t *
uct_ccbuf_reach_ip_bytes(const struct sockaddr *ip, size_t *length_p)
{
    const uct_ccbuf_ip_t *whole = (const void *)ip;
    int is_ipv4                 = ip->sa_family == AF_INET;

    *length_p = is_ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    return is_ipv4 ? (const uint8_t *)&whole->v4.sin_addr :
                     whole->v6.sin6_addr.s6_addr;
}

/* Whether the entry is our address, and its subnet holds the peer's */
static int uct_ccbuf_reach_subnet_holds(const struct ifaddrs *entry,
                                        const uct_ccbuf_ip_t *self,
                                        const uct_ccbuf_ip_t *peer)
{
    const uint8_t *ours, *theirs, *listed, *mask;
    size_t length, i;

    if ((entry->ifa_addr == NULL) || (entry->ifa_netmask == NULL) ||
        (entry->ifa_addr->sa_family != self->any.sa_family)) {
        return 0;
    }

    listed = uct_ccbuf_reach_ip_bytes(entry->ifa_addr, &length);
    mask   = uct_ccbuf_reach_ip_bytes(entry->ifa_netmask, &length);
    theirs = uct_ccbuf_reach_ip_bytes(&peer->any, &length);
    ours   = uct_ccbuf_reach_ip_bytes(&self->any, &length);
    for (i = 0; i < length; ++i) {
        if ((listed[i] != ours[i]) || ((ours[i] ^ theirs[i]) & mask[i])) {
            return 0;
        }
    }

    return 1;
}

static const char *uct_ccbuf_reach_check_subnet(const uct_ccbuf_port_t *port,
                                                const uct_ccbuf_ip_t *peer)
{
    uct_ccbuf_ip_t self = uct_ccbuf_reach_ip(port->addr.gid);
    struct ifaddrs *list, *entry;
    int is_local = 0;

    if (getifaddrs(&list) != 0) {
        return "the network interfaces cannot be listed";
    }

    for (entry = list; entry != NULL; entry = entry->ifa_next) {
        is_local |= uct_ccbuf_reach_subnet_holds(entry, &self, peer);
    }

    freeifaddrs(list);
    return is_local ? NULL :
                      "the peer is outside the port's subnet "
                      "(UCX_IB_ROCE_REACHABILITY_MODE)";
}

/* Whether no interface has a longer route. UCX's own function for this has a
 * different name in each release. */
static int uct_ccbuf_reach_is_best_route(int netdev, const uct_ccbuf_ip_t *peer)
{
    struct if_nameindex *list, *entry;
    int is_best = 1;
    int ours, other;

    if (!ucs_netlink_route_exists(netdev, &peer->any, &ours)) {
        return 0;
    }

    /* With nothing to compare, the route that the port has will do */
    list = if_nameindex();
    if (list == NULL) {
        return 1;
    }

    for (entry = list; is_best && (entry->if_index != 0); ++entry) {
        is_best = !ucs_netlink_route_exists((int)entry->if_index, &peer->any,
                                            &other) ||
                  (other <= ours);
    }

    if_freenameindex(list);
    return is_best;
}

const char *uct_ccbuf_port_check_route(const uct_ccbuf_port_t *port,
                                       const uct_ccbuf_port_addr_t *peer)
{
    uct_ccbuf_ip_t ip = uct_ccbuf_reach_ip(peer->gid);
    unsigned reach    = port->device->addressing.reach;

    if ((port->addr.fabric != UCT_CCBUF_FABRIC_ROCE_V2) ||
        (port->netdev == 0) || (reach == UCT_CCBUF_REACH_ALL)) {
        return NULL;
    }

    if (reach == UCT_CCBUF_REACH_LOCAL_SUBNET) {
        return uct_ccbuf_reach_check_subnet(port, &ip);
    }

    /* As UCX's own transports decide it. Under a VRF, a route may be listed
     * for the loopback interface, or as a local one. */
    return (uct_ccbuf_reach_is_best_route(port->netdev, &ip) ||
            ucs_netlink_route_exists(if_nametoindex("lo"), &ip.any, NULL) ||
            (ucs_netlink_get_local_route_ndev_index(&ip.any) >= 0)) ?
                   NULL :
                   "no IP route to the peer leaves by this port "
                   "(UCX_IB_ROCE_REACHABILITY_MODE)";
}

void uct_ccbuf_port_path(const uct_ccbuf_port_t *port,
                         const uct_ccbuf_port_addr_t *peer,
                         struct ibv_ah_attr *attr)
{
    memset(attr, 0, sizeof(*attr));
    attr->port_num  = port->number;
    attr->dlid      = peer->lid;
    attr->sl        = port->sl;
    attr->is_global = port->addr.needs_grh || peer->needs_grh;

    if (attr->is_global) {
        memcpy(attr->grh.dgid.raw, peer->gid, sizeof(peer->gid));
        attr->grh.sgid_index    = port->gid_index;
        attr->grh.hop_limit     = port->hop_limit;
        attr->grh.traffic_class = port->traffic_class;
    }
}

const char *uct_ccbuf_port_addr_string(const uct_ccbuf_port_addr_t *addr,
                                       int is_whole, char *buffer, size_t size)
{
    uct_ccbuf_ip_t ip = uct_ccbuf_reach_ip(addr->gid);
    char host[INET6_ADDRSTRLEN];
    size_t length;

    if (addr->fabric == UCT_CCBUF_FABRIC_IB) {
        snprintf(host, sizeof(host), "lid %u", addr->lid);
    } else {
        inet_ntop(ip.any.sa_family, uct_ccbuf_reach_ip_bytes(&ip.any, &length),
                  host, sizeof(host));
    }

    if (!is_whole) {
        snprintf(buffer, size, "%s", host);
    } else {
        snprintf(buffer, size, "%s %s pkey 0x%04x mtu %u",
                 (addr->fabric == UCT_CCBUF_FABRIC_IB)      ? "IB" :
                 (addr->fabric == UCT_CCBUF_FABRIC_ROCE_V1) ? "RoCEv1" :
                                                              "RoCEv2",
                 host, addr->pkey, 1u << (addr->log_mtu % 32));
    }

    return buffer;
}

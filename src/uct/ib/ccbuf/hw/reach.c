/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "reach.h"
#include "ip.h"
#include "subnet.h"

#include <uct/ib/ccbuf/abi/abi.h>

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#define UCT_CCBUF_SUBNET_PREFIX_SIZE 8

#define UCT_CCBUF_REACH_OUTSIDE \
    "the peer is outside the port's subnet (UCX_IB_ROCE_REACHABILITY_MODE, " \
    "UCX_IB_ROCE_LOCAL_SUBNET)"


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

    if ((self->fabric == UCT_CCBUF_FABRIC_UDP) &&
        ((uct_ccbuf_gid_is_ipv4(peer->gid) !=
          uct_ccbuf_gid_is_ipv4(self->gid)) ||
         (uct_ccbuf_ip_is_loopback(peer->gid) !=
          uct_ccbuf_ip_is_loopback(self->gid)))) {
        return "the interfaces differ in IP version, or only one is loopback";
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
    uct_ccbuf_ip_t self = uct_ccbuf_ip_from_gid(port->addr.gid, 0);
    struct ifaddrs *list, *entry;
    int is_local = 0;

    if (getifaddrs(&list) != 0) {
        return "the network interfaces cannot be listed";
    }

    for (entry = list; entry != NULL; entry = entry->ifa_next) {
        is_local |= uct_ccbuf_reach_subnet_holds(entry, &self, peer);
    }

    freeifaddrs(list);
    return is_local ? NULL : UCT_CCBUF_REACH_OUTSIDE;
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
    uct_ccbuf_ip_t ip                    = uct_ccbuf_ip_from_gid(peer->gid, 0);
    const uct_ccbuf_addressing_t *wanted = &port->device->addressing;
    unsigned reach = wanted->is_local_subnet ? UCT_CCBUF_REACH_LOCAL_SUBNET :
                                               wanted->reach;

    if (port->addr.fabric == UCT_CCBUF_FABRIC_UDP) {
        return (uct_ccbuf_ip_is_loopback(peer->gid) ||
                (memcmp(peer->gid, port->addr.gid, sizeof(peer->gid)) == 0) ||
                uct_ccbuf_reach_is_best_route(port->netdev, &ip)) ?
                       NULL :
                       "no IP route to the peer leaves by this interface";
    }

    if ((port->addr.fabric != UCT_CCBUF_FABRIC_ROCE_V2) ||
        (reach == UCT_CCBUF_REACH_ALL)) {
        return NULL;
    }

    if ((reach == UCT_CCBUF_REACH_LOCAL_SUBNET) &&
        (wanted->prefix_length != UCS_ULUNITS_AUTO)) {
        return uct_ccbuf_subnet_is_same(port->addr.gid, peer->gid,
                                        wanted->prefix_length) ?
                       NULL :
                       UCT_CCBUF_REACH_OUTSIDE;
    }

    if (port->netdev == 0) {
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
    char host[INET6_ADDRSTRLEN];

    if (addr->fabric == UCT_CCBUF_FABRIC_IB) {
        snprintf(host, sizeof(host), "lid %u", addr->lid);
    } else {
        uct_ccbuf_ip_string(addr->gid, host);
    }

    if (!is_whole || (addr->fabric == UCT_CCBUF_FABRIC_UDP)) {
        snprintf(buffer, size, "%s", host);
    } else if (addr->fabric == UCT_CCBUF_FABRIC_EFA) {
        snprintf(buffer, size, "EFA %s", host);
    } else {
        snprintf(buffer, size, "%s %s pkey 0x%04x mtu %u",
                 (addr->fabric == UCT_CCBUF_FABRIC_IB)      ? "IB" :
                 (addr->fabric == UCT_CCBUF_FABRIC_ROCE_V1) ? "RoCEv1" :
                                                              "RoCEv2",
                 host, addr->pkey, 1u << (addr->log_mtu % 32));
    }

    return buffer;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "port.h"

#include <ucs/sys/math.h>

#include <endian.h>
#include <netinet/in.h>
#include <string.h>

#define UCT_CCBUF_PKEY_FULL   0x8000
#define UCT_CCBUF_PKEY_NUMBER 0x7fff
#define UCT_CCBUF_HOP_LIMIT   255

/* Bytes that a packet adds to its payload: RoCE v2's headers and gap */
#define UCT_CCBUF_PACKET_OVERHEAD 82


static double uct_ccbuf_port_bandwidth(const uct_ccbuf_port_t *port,
                                       const struct ibv_port_attr *attr)
{
    /* By the bit that is set in active_width, and in active_speed */
    static const double lanes[]     = {1, 4, 8, 12, 2};
    static const double lane_gbit[] = {2, 4, 8, 10, 13.64, 25, 50, 100, 200};
    unsigned speed     = (attr->active_speed_ex != 0) ? attr->active_speed_ex :
                                                        attr->active_speed;
    unsigned width_bit = __builtin_ctz(attr->active_width | UCS_BIT(4));
    unsigned speed_bit = __builtin_ctz(speed | UCS_BIT(8));
    double mtu         = UCS_BIT(port->addr.log_mtu);
    double wire        = lanes[width_bit] * lane_gbit[speed_bit] * 1e9 / 8;

    return ucs_min(wire * mtu / (mtu + UCT_CCBUF_PACKET_OVERHEAD),
                   port->device->pci_bandwidth);
}

static int uct_ccbuf_port_gid_is_ipv4(const uint8_t *gid)
{
    static const uint8_t prefix[12] = {[10] = 0xff, [11] = 0xff};

    return memcmp(gid, prefix, sizeof(prefix)) == 0;
}

/* Routable entries first: RoCE v2 over IPv4, then over global IPv6 */
static int uct_ccbuf_port_gid_score(const struct ibv_gid_entry *entry)
{
    const uint8_t *gid = entry->gid.raw;
    int is_ipv4        = uct_ccbuf_port_gid_is_ipv4(gid);
    int is_link_local  = is_ipv4 ? ((gid[12] == 169) && (gid[13] == 254)) :
                                   ((gid[0] == 0xfe) && ((gid[1] >> 6) == 2));

    return 1 + ((entry->gid_type == IBV_GID_TYPE_ROCE_V2) * 4) +
           (!is_link_local * 2) + is_ipv4;
}

static int uct_ccbuf_port_select_gid(uct_ccbuf_port_t *port,
                                     const struct ibv_port_attr *attr)
{
    int is_roce = attr->link_layer == IBV_LINK_LAYER_ETHERNET;
    int count   = is_roce ? ucs_min(attr->gid_tbl_len, UINT8_MAX + 1) : 1;
    int best    = 0;
    struct ibv_gid_entry entry;
    int index;

    for (index = 0; index < count; ++index) {
        if ((ibv_query_gid_ex(port->device->context, port->number, index,
                              &entry, 0) != 0) ||
            (uct_ccbuf_port_gid_score(&entry) <= best)) {
            continue;
        }

        best            = uct_ccbuf_port_gid_score(&entry);
        port->gid_index = index;
        memcpy(port->addr.gid, entry.gid.raw, sizeof(port->addr.gid));
        if (!is_roce) {
            port->addr.fabric = UCT_CCBUF_FABRIC_IB;
        } else if (entry.gid_type == IBV_GID_TYPE_ROCE_V2) {
            port->addr.fabric = UCT_CCBUF_FABRIC_ROCE_V2;
        } else {
            port->addr.fabric = UCT_CCBUF_FABRIC_ROCE_V1;
        }
    }

    return best > 0;
}

/* The first partition with full membership, or else the first of any */
static int uct_ccbuf_port_select_pkey(uct_ccbuf_port_t *port,
                                      const struct ibv_port_attr *attr)
{
    uint16_t pkey;
    __be16 entry;
    int index;

    for (index = 0; (index < attr->pkey_tbl_len) &&
                    !(port->addr.pkey & UCT_CCBUF_PKEY_FULL);
         ++index) {
        if (ibv_query_pkey(port->device->context, port->number, index,
                           &entry) != 0) {
            continue;
        }

        pkey = be16toh(entry);
        if ((pkey & UCT_CCBUF_PKEY_NUMBER) &&
            ((port->addr.pkey == 0) || (pkey & UCT_CCBUF_PKEY_FULL))) {
            port->addr.pkey  = pkey;
            port->pkey_index = index;
        }
    }

    return port->addr.pkey != 0;
}

ucs_status_t uct_ccbuf_port_init(uct_ccbuf_port_t *port,
                                 uct_ccbuf_device_t *device, unsigned number,
                                 ucs_log_level_t level)
{
    const char *fault = NULL;
    struct ibv_port_attr attr;
    int ret;

    memset(port, 0, sizeof(*port));
    port->device = device;
    port->number = number;
    snprintf(port->name, sizeof(port->name), "%s:%u", device->name,
             port->number);

    ret = ibv_query_port(device->context, port->number, &attr);
    if (ret != 0) {
        return uct_ccbuf_device_log_error(device, level, "ibv_query_port()",
                                          ret);
    }

    if (attr.state != IBV_PORT_ACTIVE) {
        fault = "the port is not active";
    } else if (!uct_ccbuf_port_select_gid(port, &attr)) {
        fault = "the port has no GID; give its network interface an address";
    } else if (!uct_ccbuf_port_select_pkey(port, &attr)) {
        fault = "the port has no partition key";
    }

    if (fault != NULL) {
        ucs_log(level, "%s: %s", port->name, fault);
        return UCS_ERR_NO_DEVICE;
    }

    port->needs_grh = (port->addr.fabric != UCT_CCBUF_FABRIC_IB) ||
                      (attr.flags & IBV_QPF_GRH_REQUIRED);
    port->addr.lid     = attr.lid;
    port->addr.log_mtu = 8 + (attr.active_mtu - IBV_MTU_256);
    port->max_message  = attr.max_msg_sz;
    port->bandwidth    = uct_ccbuf_port_bandwidth(port, &attr);
    return UCS_OK;
}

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

    if ((self->fabric == UCT_CCBUF_FABRIC_ROCE_V2) &&
        (uct_ccbuf_port_gid_is_ipv4(peer->gid) !=
         uct_ccbuf_port_gid_is_ipv4(self->gid))) {
        return "one port uses IPv4 and the other IPv6";
    }

    if ((peer->pkey ^ self->pkey) & UCT_CCBUF_PKEY_NUMBER) {
        return "the ports use different partition keys";
    }

    if (!((peer->pkey | self->pkey) & UCT_CCBUF_PKEY_FULL)) {
        return "both ports are limited members of their partition";
    }

    return NULL;
}

void uct_ccbuf_port_path(const uct_ccbuf_port_t *port,
                         const uct_ccbuf_port_addr_t *peer,
                         struct ibv_ah_attr *attr)
{
    int is_same_subnet = memcmp(peer->gid, port->addr.gid, 8) == 0;

    memset(attr, 0, sizeof(*attr));
    attr->port_num  = port->number;
    attr->dlid      = peer->lid;
    attr->is_global = port->needs_grh || !is_same_subnet;
    if (attr->is_global) {
        memcpy(attr->grh.dgid.raw, peer->gid, sizeof(peer->gid));
        attr->grh.sgid_index = port->gid_index;
        attr->grh.hop_limit  = UCT_CCBUF_HOP_LIMIT;
    }
}

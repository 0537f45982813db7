/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "port.h"
#include "subnet.h"

#include <ucs/sys/math.h>

#include <endian.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* What UCX's own transports send RoCE v2 with, and so what switches expect */
#define UCT_CCBUF_ROCE_TRAFFIC_CLASS 106
#define UCT_CCBUF_IB_MAX_SL          15
#define UCT_CCBUF_ROCE_MAX_SL        7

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


/* Routable entries first: RoCE v2 over IPv4, then over global IPv6 */
static int uct_ccbuf_port_gid_score(const struct ibv_gid_entry *entry)
{
    const uint8_t *gid = entry->gid.raw;
    int is_ipv4        = uct_ccbuf_gid_is_ipv4(gid);
    int is_link_local  = is_ipv4 ? ((gid[12] == 169) && (gid[13] == 254)) :
                                   ((gid[0] == 0xfe) && ((gid[1] >> 6) == 2));

    return 1 + ((entry->gid_type == IBV_GID_TYPE_ROCE_V2) * 4) +
           (!is_link_local * 2) + is_ipv4;
}

/* Tables can be sparse: a container sees only its own interfaces' entries */
static int uct_ccbuf_port_select_gid(uct_ccbuf_port_t *port,
                                     const struct ibv_port_attr *attr)
{
    unsigned long wanted = port->device->addressing.gid_index;
    int is_roce          = attr->link_layer == IBV_LINK_LAYER_ETHERNET;
    unsigned index       = 0;
    unsigned end = is_roce ? ucs_min(attr->gid_tbl_len, UINT8_MAX + 1) : 1;
    int best     = 0;
    struct ibv_gid_entry entry;

    if (wanted != UCS_ULUNITS_AUTO) {
        index = wanted;
        end   = index + 1;
    }

    for (; index < end; ++index) {
        if ((ibv_query_gid_ex(port->device->context, port->number, index,
                              &entry, 0) != 0) ||
            (uct_ccbuf_port_gid_score(&entry) <= best) ||
            (is_roce &&
             !uct_ccbuf_subnets_allow(&port->device->addressing.subnets,
                                      entry.gid.raw))) {
            continue;
        }

        best            = uct_ccbuf_port_gid_score(&entry);
        port->gid_index = index;
        port->netdev    = entry.ndev_ifindex;
        memcpy(port->addr.gid, entry.gid.raw, sizeof(port->addr.gid));

        if (port->device->is_efa) {
            port->addr.fabric = UCT_CCBUF_FABRIC_EFA;
        } else if (!is_roce) {
            port->addr.fabric = UCT_CCBUF_FABRIC_IB;
        } else if (entry.gid_type == IBV_GID_TYPE_ROCE_V2) {
            port->addr.fabric = UCT_CCBUF_FABRIC_ROCE_V2;
        } else {
            port->addr.fabric = UCT_CCBUF_FABRIC_ROCE_V1;
        }
    }

    return best > 0;
}

/* Limited members of the default partition reach only the subnet manager */
static int uct_ccbuf_port_pkey_score(unsigned pkey, unsigned wanted)
{
    if (!(pkey & UCT_CCBUF_PKEY_NUMBER) ||
        ((wanted != UCS_HEXUNITS_AUTO) &&
         ((pkey ^ wanted) & UCT_CCBUF_PKEY_NUMBER))) {
        return 0;
    }

    return (pkey & UCT_CCBUF_PKEY_FULL) ? 3 :
                                          (1 + (pkey != UCT_CCBUF_PKEY_NUMBER));
}

/* Keys match by value, wherever each port's table has them */
static int uct_ccbuf_port_select_pkey(uct_ccbuf_port_t *port,
                                      const struct ibv_port_attr *attr)
{
    int best = 0;
    /* RoCE has one partition, and UCX's own transports ignore the setting there
     */
    unsigned wanted = (attr->link_layer == IBV_LINK_LAYER_ETHERNET) ?
                              UCS_HEXUNITS_AUTO :
                              port->device->addressing.pkey;
    int index, score;
    __be16 entry;

    for (index = 0; (index < attr->pkey_tbl_len) &&
                    !(port->addr.pkey & UCT_CCBUF_PKEY_FULL);
         ++index) {
        if (ibv_query_pkey(port->device->context, port->number, index,
                           &entry) != 0) {
            continue;
        }

        score = uct_ccbuf_port_pkey_score(be16toh(entry), wanted);
        if (score > best) {
            best             = score;
            port->addr.pkey  = be16toh(entry);
            port->pkey_index = index;
        }
    }

    return best > 0;
}

static int uct_ccbuf_port_picks_by_subnet(const uct_ccbuf_port_t *port,
                                          const struct ibv_port_attr *attr)
{
    return (attr->link_layer == IBV_LINK_LAYER_ETHERNET) &&
           (port->device->addressing.subnets.mode !=
            UCS_CONFIG_ALLOW_LIST_ALLOW_ALL);
}

static ucs_status_t uct_ccbuf_port_check_subnets(const uct_ccbuf_port_t *port,
                                                 ucs_log_level_t level)
{
    const uct_ccbuf_addressing_t *wanted = &port->device->addressing;
    const char *bad = uct_ccbuf_subnets_check(&wanted->subnets);

    if (bad != NULL) {
        ucs_log(level,
                "%s: '%s' in UCX_IB_ROCE_SUBNETS is no subnet; write it as in "
                "192.0.2.0/24",
                port->name, bad);
        return UCS_ERR_INVALID_PARAM;
    }

    if (wanted->gid_index != UCS_ULUNITS_AUTO) {
        ucs_log(level,
                "%s: UCX_IB_GID_INDEX and UCX_IB_ROCE_SUBNETS both choose the "
                "GID; set only one",
                port->name);
        return UCS_ERR_INVALID_PARAM;
    }

    return UCS_OK;
}

/*
 * Only DEVX tells which service levels have adaptive routing, or sets it on a
 * RoCE queue pair. Without that, UCX's own transports refuse to guess a level,
 * and so do we. The protocol is right with it and without.
 */
static ucs_status_t uct_ccbuf_port_check_routing(const uct_ccbuf_port_t *port,
                                                 ucs_log_level_t level)
{
    const uct_ccbuf_addressing_t *wanted = &port->device->addressing;

    if (port->device->is_efa || ((wanted->adaptive_routing != UCS_YES) &&
                                 (wanted->adaptive_routing != UCS_NO))) {
        return UCS_OK;
    }

    if (port->addr.fabric != UCT_CCBUF_FABRIC_IB) {
        ucs_diag("%s: UCX_IB_AR_ENABLE has no effect on RoCE, where the "
                 "device's own setting applies",
                 port->name);
    } else if (port->device->is_mlx5 && (wanted->sl == UCS_ULUNITS_AUTO)) {
        ucs_log(level,
                "%s: UCX_IB_AR_ENABLE is set, and ccbuf cannot see which "
                "service levels have adaptive routing; set UCX_IB_SL to one %s "
                "it",
                port->name,
                (wanted->adaptive_routing == UCS_YES) ? "with" : "without");
        return UCS_ERR_INVALID_PARAM;
    }

    return UCS_OK;
}

static ucs_status_t uct_ccbuf_port_select(uct_ccbuf_port_t *port,
                                          const struct ibv_port_attr *attr,
                                          ucs_log_level_t level)
{
    const uct_ccbuf_addressing_t *wanted = &port->device->addressing;

    if (attr->state != IBV_PORT_ACTIVE) {
        ucs_log(level, "%s: the port is not active", port->name);
        return UCS_ERR_NO_DEVICE;
    }

    if (uct_ccbuf_port_picks_by_subnet(port, attr) &&
        (uct_ccbuf_port_check_subnets(port, level) != UCS_OK)) {
        return UCS_ERR_INVALID_PARAM;
    }

    if (!uct_ccbuf_port_select_gid(port, attr)) {
        if (uct_ccbuf_port_picks_by_subnet(port, attr)) {
            ucs_log(level,
                    "%s: the port has no GID that UCX_IB_ROCE_SUBNETS allows; "
                    "change that, or leave the port out of UCX_NET_DEVICES",
                    port->name);
            return UCS_ERR_INVALID_PARAM;
        }

        if (wanted->gid_index != UCS_ULUNITS_AUTO) {
            ucs_log(level,
                    "%s: the port has no GID at index %lu; change "
                    "UCX_IB_GID_INDEX, or leave the port out of "
                    "UCX_NET_DEVICES",
                    port->name, wanted->gid_index);
            return UCS_ERR_INVALID_PARAM;
        }

        ucs_log(level,
                "%s: the port has no GID; give its network interface an "
                "address",
                port->name);
        return UCS_ERR_NO_DEVICE;
    }

    if (!uct_ccbuf_port_select_pkey(port, attr)) {
        /* The table is read from files */
        if (uct_ccbuf_device_is_out_of_fds()) {
            uct_ccbuf_device_report(port->device, level, "ibv_query_pkey()",
                                    EMFILE, NULL);
            return UCS_ERR_EXCEEDS_LIMIT;
        }

        if (wanted->pkey != UCS_HEXUNITS_AUTO) {
            ucs_log(level,
                    "%s: the port has no partition key 0x%x; change "
                    "UCX_IB_PKEY, or leave the port out of UCX_NET_DEVICES",
                    port->name, wanted->pkey);
            return UCS_ERR_INVALID_PARAM;
        }

        ucs_log(level, "%s: the port has no partition key", port->name);
        return UCS_ERR_NO_DEVICE;
    }

    /* As with UCX's own transports, the bits that the field lacks are dropped
     */
    port->sl = (wanted->sl == UCS_ULUNITS_AUTO) ?
                       0 :
                       (wanted->sl &
                        ((port->addr.fabric == UCT_CCBUF_FABRIC_IB) ?
                                 UCT_CCBUF_IB_MAX_SL :
                                 UCT_CCBUF_ROCE_MAX_SL));
    return uct_ccbuf_port_check_routing(port, level);
}

/* NVIDIA's driver lets the administrator set one class for the whole port */
static uint8_t uct_ccbuf_port_traffic_class(const uct_ccbuf_port_t *port)
{
    static const char label[] = "Global tclass=";
    unsigned long value       = port->device->addressing.traffic_class;
    char path[PATH_MAX], line[64];
    FILE *file;

    if (value != UCS_ULUNITS_AUTO) {
        return value;
    }

    if (port->addr.fabric != UCT_CCBUF_FABRIC_ROCE_V2) {
        return 0;
    }

    snprintf(path, sizeof(path), "%s/tc/%u/traffic_class",
             port->device->context->device->ibdev_path, port->number);
    value = UCT_CCBUF_ROCE_TRAFFIC_CLASS;
    file  = fopen(path, "re");
    if (file != NULL) {
        if ((fgets(line, sizeof(line), file) != NULL) &&
            (strncmp(line, label, strlen(label)) == 0)) {
            value = strtoul(line + strlen(label), NULL, 10);
        }

        fclose(file);
    }

    return value;
}

ucs_status_t uct_ccbuf_port_init(uct_ccbuf_port_t *port,
                                 uct_ccbuf_device_t *device, unsigned number,
                                 ucs_log_level_t level)
{
    const uct_ccbuf_addressing_t *wanted = &device->addressing;
    struct ibv_port_attr attr;
    ucs_status_t status;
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

    status = uct_ccbuf_port_select(port, &attr, level);
    if (status != UCS_OK) {
        return status;
    }

    port->addr.lid     = attr.lid;
    port->addr.log_mtu = 8 + (attr.active_mtu - IBV_MTU_256);
    if (wanted->path_mtu != 0) {
        port->addr.log_mtu = ucs_min(port->addr.log_mtu, 8 + wanted->path_mtu);
    }

    port->addr.needs_grh = (port->addr.fabric != UCT_CCBUF_FABRIC_IB) ||
                           (attr.flags & IBV_QPF_GRH_REQUIRED) ||
                           wanted->is_global;
    port->hop_limit     = wanted->hop_limit;
    port->traffic_class = uct_ccbuf_port_traffic_class(port);
    port->max_message   = attr.max_msg_sz;
    port->max_rdma  = device->is_efa ? device->efa.max_rdma : attr.max_msg_sz;
    port->bandwidth = uct_ccbuf_port_bandwidth(port, &attr);
    return UCS_OK;
}

const char *uct_ccbuf_port_verify(const uct_ccbuf_port_t *port)
{
    struct ibv_context *context = port->device->context;
    struct ibv_port_attr attr;
    struct ibv_gid_entry entry;
    __be16 pkey;

    if ((ibv_query_port(context, port->number, &attr) != 0) ||
        (attr.state != IBV_PORT_ACTIVE)) {
        return "the port is down";
    }

    if ((attr.lid != port->addr.lid) ||
        (ibv_query_gid_ex(context, port->number, port->gid_index, &entry, 0) !=
         0) ||
        (memcmp(entry.gid.raw, port->addr.gid, sizeof(entry.gid.raw)) != 0)) {
        return "the port has lost its address";
    }

    /* With no descriptor to read the table with, nothing speaks against it */
    if ((ibv_query_pkey(context, port->number, port->pkey_index, &pkey) != 0) ?
                !uct_ccbuf_device_is_out_of_fds() :
                ((be16toh(pkey) ^ port->addr.pkey) & UCT_CCBUF_PKEY_NUMBER)) {
        return "the port has lost its partition key";
    }

    return NULL;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "kernel/route.h"
#include "kernel/queue.h"

#include <endian.h>
#include <string.h>

#define SIMNIC_PKEY_FULL   0x8000
#define SIMNIC_PKEY_NUMBER 0x7fff


bool simnic_gid_is_ipv4(const union ibv_gid *gid)
{
    static const uint8_t prefix[12] = {[10] = 0xff, [11] = 0xff};

    return memcmp(gid->raw, prefix, sizeof(prefix)) == 0;
}

static bool simnic_gid_is_link_local(const union ibv_gid *gid)
{
    return gid->global.subnet_prefix == htobe64(0xfe80ull << 48);
}

const simnic_gid_t *simnic_port_gid(const simnic_port_t *port, uint64_t index)
{
    return ((index < port->gids_used) && port->gids[index].valid) ?
                   &port->gids[index] :
                   NULL;
}

unsigned simnic_port_gid_table_size(const simnic_port_t *port)
{
    return port->ethernet ? SIMNIC_MAX_GIDS : 1;
}

static bool simnic_port_has_gid(const simnic_port_t *port,
                                const union ibv_gid *gid,
                                enum ibv_gid_type type)
{
    const simnic_gid_t *entry;

    for (entry = port->gids; entry < port->gids + port->gids_used; ++entry) {
        if (entry->valid && (entry->type == type) &&
            (memcmp(entry->gid.raw, gid->raw, sizeof(gid->raw)) == 0)) {
            return true;
        }
    }

    return false;
}

/* A neighbour answers for its address whichever RoCE version it speaks. */
static bool simnic_route_find_mac(const union ibv_gid *gid, simnic_mac_t *mac)
{
    const simnic_port_t *port;
    unsigned i;

    for (i = 0; i < simnic.fabric->num_devices * SIMNIC_MAX_PORTS; ++i) {
        port = &simnic.fabric->devices[i / SIMNIC_MAX_PORTS]
                        .ports[i % SIMNIC_MAX_PORTS];
        if (simnic_port_has_gid(port, gid, IBV_GID_TYPE_ROCE_V1) ||
            simnic_port_has_gid(port, gid, IBV_GID_TYPE_ROCE_V2)) {
            *mac = port->mac;
            return true;
        }
    }

    return false;
}

int simnic_route_resolve(const simnic_device_t *device,
                         const struct ibv_ah_attr *path, simnic_mac_t *mac)
{
    const simnic_port_t *port = simnic_port_get(device, path->port_num);
    const union ibv_gid *dgid = &path->grh.dgid;
    const simnic_gid_t *source;

    *mac = (simnic_mac_t){0};
    if (port == NULL) {
        return EINVAL;
    }

    if (!path->is_global) {
        return (port->ethernet || port->needs_grh) ? EINVAL : 0;
    }

    source = simnic_port_gid(port, path->grh.sgid_index);
    if (source == NULL) {
        return (path->grh.sgid_index < simnic_port_gid_table_size(port)) ?
                       ENODATA :
                       EINVAL;
    }

    if (!port->ethernet) {
        return 0;
    }

    if (simnic_gid_is_ipv4(&source->gid) != simnic_gid_is_ipv4(dgid)) {
        return EINVAL;
    }

    /* RoCE v1 reads the MAC address out of a link-local GID, and asks nobody */
    return (simnic_route_find_mac(dgid, mac) ||
            ((source->type == IBV_GID_TYPE_ROCE_V1) &&
             simnic_gid_is_link_local(dgid))) ?
                   0 :
                   ETIMEDOUT;
}

bool simnic_route_header(const simnic_qp_t *qp, const struct ibv_ah_attr *path,
                         simnic_mac_t mac, simnic_header_t *header)
{
    const simnic_port_t *port = simnic_qp_port(qp);
    const simnic_gid_t *source =
            simnic_port_gid(port, path->is_global ? path->grh.sgid_index : 0);

    if (port->down || (source == NULL) ||
        (!path->is_global && (port->ethernet || port->needs_grh))) {
        return false;
    }

    *header = (simnic_header_t){.from    = {port->lid, port->mac, source->gid},
                                .to      = {path->dlid, mac, path->grh.dgid},
                                .type    = source->type,
                                .has_grh = path->is_global,
                                .pkey    = port->pkeys[qp->attr.pkey_index]};
    return true;
}

static bool simnic_pkeys_match(uint16_t first, uint16_t second)
{
    return ((first & SIMNIC_PKEY_NUMBER) != 0) &&
           (((first ^ second) & SIMNIC_PKEY_NUMBER) == 0) &&
           ((first | second) & SIMNIC_PKEY_FULL);
}

bool simnic_route_reaches(const simnic_header_t *header, const simnic_qp_t *qp)
{
    const simnic_port_t *port = simnic_qp_port(qp);

    if (port->down || (port->ethernet == (header->type == IBV_GID_TYPE_IB)) ||
        !simnic_pkeys_match(header->pkey, port->pkeys[qp->attr.pkey_index]) ||
        (header->has_grh ?
                 !simnic_port_has_gid(port, &header->to.gid, header->type) :
                 port->needs_grh)) {
        return false;
    }

    if (port->ethernet) {
        return memcmp(&header->to.mac, &port->mac, sizeof(port->mac)) == 0;
    }

    /* No router joins two subnets */
    return (header->to.lid == port->lid) &&
           (header->from.gid.global.subnet_prefix ==
            port->gids[0].gid.global.subnet_prefix);
}

void simnic_route_note(const simnic_qp_t *qp, const struct ibv_ah_attr *path)
{
    const bool is_rc = qp->type == IBV_QPT_RC;
    simnic_port_t *port =
            &simnic_device_of(&qp->object)->ports[qp->attr.port_num - 1];

    port->last_paths[is_rc ? SIMNIC_PATH_RC : SIMNIC_PATH_UD] = (simnic_path_t){
            .service_level = path->sl,
            .has_grh       = path->is_global,
            .traffic_class = path->grh.traffic_class,
            .hop_limit     = path->grh.hop_limit,
            .gid_index     = path->grh.sgid_index,
            .pkey_index    = qp->attr.pkey_index,
            .mtu     = simnic_mtu_bytes(is_rc ? qp->attr.path_mtu : port->mtu),
            .timeout = qp->attr.timeout,
            .retry_count = qp->attr.retry_cnt,
            .rnr_retry   = qp->attr.rnr_retry};
}

int simnic_last_path(const char *device, unsigned port, simnic_path_kind_t kind,
                     simnic_path_t *path)
{
    simnic_port_t *entry;
    sigset_t mask;
    int ret = ENODEV;

    if (!simnic_enter(&mask)) {
        return errno;
    }

    entry = simnic_port_by_name(device, port);
    if ((entry != NULL) && (kind < SIMNIC_NUM_PATH_KINDS)) {
        *path                   = entry->last_paths[kind];
        entry->last_paths[kind] = (simnic_path_t){0};
        ret                     = (path->mtu != 0) ? 0 : ENODATA;
    }

    simnic_leave(&mask);
    return ret;
}

int simnic_destroy_ah(simnic_cmd_t *cmd)
{
    return simnic_cmd_destroy(SIMNIC_KIND_ah,
                              simnic_cmd_object(cmd, SIMNIC_KIND_ah,
                                                UVERBS_ATTR_DESTROY_AH_HANDLE));
}

void simnic_ah_release(const simnic_ah_t *ah)
{
    --SIMNIC_AT(pd, ah->pd)->object.users;
}

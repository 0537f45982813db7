/* SPDX-License-Identifier: BSD-3-Clause */

/* Addresses: what the kernel asks of them, and where a packet arrives. */

#ifndef SIMNIC_ROUTE_H_
#define SIMNIC_ROUTE_H_

#include "kernel/command.h"

typedef struct {
    uint16_t lid;
    simnic_mac_t mac;
    union ibv_gid gid;
} simnic_station_t;

/* What the fabric looks at in a packet */
typedef struct {
    simnic_station_t from;
    simnic_station_t to;
    enum ibv_gid_type type;
    bool has_grh;
    uint16_t pkey;
} simnic_header_t;


bool simnic_gid_is_ipv4(const union ibv_gid *gid);

/* NULL if that entry is empty, or beyond the table */
const simnic_gid_t *simnic_port_gid(const simnic_port_t *port, uint64_t index);

unsigned simnic_port_gid_table_size(const simnic_port_t *port);

/* The kernel's checks of a new address vector, and on RoCE its search for the
 * neighbour. Returns 0 or an errno value. */
int simnic_route_resolve(const simnic_device_t *device,
                         const struct ibv_ah_attr *path, simnic_mac_t *mac);

/* Returns false if the queue pair's port cannot send on that path now. */
bool simnic_route_header(const simnic_qp_t *qp, const struct ibv_ah_attr *path,
                         simnic_mac_t mac, simnic_header_t *header);

/* Whether the packet gets to the queue pair's port, and into its partition */
bool simnic_route_reaches(const simnic_header_t *header, const simnic_qp_t *qp);

/* Keeps the path for simnic_last_path(). */
void simnic_route_note(const simnic_qp_t *qp, const struct ibv_ah_attr *path);

void simnic_ah_release(const simnic_ah_t *ah);

simnic_handler_t simnic_destroy_ah;

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * link.h in memory. A link queues its packets and RDMA until a test runs its
 * NIC. What arrives, and what completes, then waits at the node for a poll.
 */

#ifndef CCBUF_TEST_MEMORY_LINK_H
#define CCBUF_TEST_MEMORY_LINK_H

#include "node.h"

#include <uct/ib/ccbuf/proto/iface.h>

#define MEMORY_MAX_INLINE 64


typedef enum {
    WORK_PACKET,
    WORK_RDMA,
    WORK_MARK
} work_type_t;


typedef enum {
    WORK_BATCHED, /* It waits for the doorbell */
    WORK_POSTED,
    WORK_UNACKED, /* It waits for the peer's CPU */
    WORK_COMPLETE /* It waits for a poll */
} work_state_t;


typedef struct {
    work_type_t type;
    work_state_t state;
    uint32_t number;
    uct_ccbuf_wr_t wr; /* Of a packet, only the length */
    ucs_list_link_t in_link;
    char data[]; /* A packet, or an inline write */
} work_t;


typedef struct {
    uct_ccbuf_link_t super;
    ucs_list_link_t work; /* In order, until its completion is polled */
    unsigned num_work;
    uint32_t next_number;
    uint16_t sent, received;
    uct_ccbuf_timer_t timeout; /* Runs once nobody has answered its NIC */
} memory_link_t;


/* A packet, or with no link a control datagram */
typedef struct {
    memory_link_t *link;
    unsigned packets; /* That were joined in it */
    uint32_t last_number; /* Of the last of those */
    size_t length;
    ucs_list_link_t in_node;
    char data[];
} arrival_t;


struct node {
    uct_ccbuf_iface_t iface;
    uct_ccbuf_device_t device;
    uct_ccbuf_link_ops_t ops;
    node_config_t config;
    node_callbacks_t callbacks;
    node_faults_t faults;
    node_stats_t stats;
    ucs_region_table_t *gpu_regions;
    ucs_list_link_t arrivals;
    ucs_list_link_t in_fabric;
};


/* memory_link.c */
extern const uct_ccbuf_link_ops_t memory_link_ops;

/* The node's link to that iface, unless it is down; or NULL */
memory_link_t *memory_link_find(node_t *node, uint64_t iface_id);

/* Append it to the node's arrivals */
arrival_t *memory_link_arrive(node_t *node, memory_link_t *link,
                              const void *data, size_t length);

/* The peer has polled the packets up to this one */
void memory_link_acknowledge(const memory_link_t *receiver, uint32_t number);


/* memory_connection.c */
void memory_control_receive(node_t *node, const arrival_t *arrival);


/* memory_iface.c: what a set-up call does in place of a kernel command */
void memory_give_lock_up(uct_ccbuf_link_iface_t *iface);


/* fabric.c */
extern ucs_list_link_t fabric_nodes;

/* NULL if it is closed, or dead */
node_t *fabric_find(uint64_t iface_id);

uint64_t fabric_next_id(void);

unsigned fabric_random(unsigned limit);

/* Zeroed. It ends the program if there is no memory. */
void *fabric_alloc(size_t size);


static inline node_t *node_of(const uct_ccbuf_link_iface_t *iface)
{
    return (node_t *)iface;
}

static inline memory_link_t *memory_link(const uct_ccbuf_link_t *link)
{
    return (memory_link_t *)link;
}

#endif

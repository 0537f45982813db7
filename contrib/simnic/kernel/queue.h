/* SPDX-License-Identifier: BSD-3-Clause */

/* What the kernel does for the queues of any device, and their events. */

#ifndef SIMNIC_KERNEL_QUEUE_H_
#define SIMNIC_KERNEL_QUEUE_H_

#include "kernel/command.h"

#define SIMNIC_24_BITS       0xffffffu
#define SIMNIC_MAX_RD_ATOMIC 16


static inline uint32_t simnic_mtu_bytes(enum ibv_mtu mtu)
{
    return 128u << mtu;
}


/* event.c */

/* The number of the context's completion channel behind a descriptor, or 0 */
uint32_t simnic_channel_by_fd(const simnic_context_t *context, int fd);

void simnic_channels_release(const simnic_context_t *context);

void simnic_comp_event(simnic_cq_t *cq);

void simnic_async_event(const simnic_object_t *object, simnic_events_t *events,
                        uint64_t user_handle, enum ibv_event_type type);

/* An event of a port, or with port 0 of the device */
void simnic_context_event(const simnic_context_t *context, unsigned port,
                          enum ibv_event_type type);

/* Takes back the object's unread events, and returns how many were read: the
 * program must acknowledge just those. */
uint32_t simnic_events_withdraw(const simnic_object_t *object,
                                simnic_events_t *events, uint64_t user_handle);

simnic_handler_t simnic_alloc_async_channel, simnic_create_comp_channel;


/* cq.c */

/* The channel of a new queue, or 0. Returns 0 or an errno value. */
int simnic_cq_channel(const simnic_cmd_t *cmd, uint32_t *channel_p);

/* Disarms the queue, and sends its event. */
void simnic_cq_notify(simnic_cq_t *cq);

simnic_handler_t simnic_destroy_cq;


/* qp.c */

/* Fills in what every driver is told. Returns false if a handle is bad. */
bool simnic_qp_describe_common(const simnic_cmd_t *cmd, simnic_qp_t *qp);

/* A queue pair like the draft, which holds its domain and queues; or NULL */
simnic_qp_t *simnic_qp_new(simnic_context_t *context, const simnic_qp_t *draft);

/* Answers the command that created it, with the driver's data. */
void simnic_qp_reply(simnic_cmd_t *cmd, const simnic_qp_t *qp, const void *resp,
                     size_t size);

/* Lets go of what simnic_qp_new() has taken, and of delayed work. */
void simnic_qp_unlink(const simnic_qp_t *qp);

const simnic_port_t *simnic_qp_port(const simnic_qp_t *qp);

simnic_handler_t simnic_destroy_qp;


/* qp_state.c */

/* The attributes after the request. Returns 0, or EINVAL for a bad one. */
int simnic_qp_next_attr(const simnic_qp_t *qp,
                        const struct ib_uverbs_modify_qp *req,
                        struct ibv_qp_attr *attr);

simnic_handler_t simnic_query_qp;

#endif

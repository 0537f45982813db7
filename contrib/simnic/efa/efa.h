/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * AWS's Elastic Fabric Adapter. sq.c takes a request from the ring, decides
 * when it arrives, and completes it. srd.c carries it out, rq.c finds a receive
 * for it, and every completion is written by simnic_efa_cq_write().
 */

#ifndef SIMNIC_EFA_H_
#define SIMNIC_EFA_H_

#include "kernel/driver.h"
#include "kernel/queue.h"
#include "memory/memory.h"

#define SIMNIC_EFA_MAX_MESSAGE  8928
#define SIMNIC_EFA_MAX_RDMA     (1u << 30)
#define SIMNIC_EFA_MAX_INLINE   32
#define SIMNIC_EFA_MAX_SENDS    4096
#define SIMNIC_EFA_MAX_RECEIVES 32768
#define SIMNIC_EFA_MAX_SEND_SGE 2
#define SIMNIC_EFA_MAX_CQE      32768
#define SIMNIC_EFA_RNR_FOREVER  7

/* Registers are not at the start of their pages */
#define SIMNIC_EFA_DOORBELL 0x40

typedef enum {
    SIMNIC_EFA_SEND_RING,
    SIMNIC_EFA_RECV_RING,
    SIMNIC_EFA_CQ_RING
} simnic_efa_ring_kind_t;

/* The device's copy: the ring's entry may be reused while this is in flight */
typedef struct simnic_efa_request {
    simnic_efa_wqe_t wqe;
    uint64_t number;
    uint64_t due;
    uint64_t silent_since;
    uint32_t length;
    uint32_t unplaced; /* if not 0, only these first bytes are still to come */
    uint8_t attempts;
    uint8_t rnr_naks;
    bool finished; /* only its completion is left */
    simnic_efa_status_t status;
} simnic_efa_request_t;


static inline simnic_efa_op_t simnic_efa_op(const simnic_efa_wqe_t *wqe)
{
    return wqe->what & SIMNIC_EFA_WQE_OP;
}

static inline bool simnic_efa_is_srd(const simnic_qp_t *qp)
{
    return qp->type == IBV_QPT_DRIVER;
}


/* device.c */

uint32_t simnic_efa_caps(const simnic_object_t *object);

/* Whether the driver takes a key with those rights */
bool simnic_efa_allows_access(const simnic_object_t *pd, uint32_t access);

/* The domain's number for a handle to that device, or SIMNIC_EFA_NO_AH */
uint16_t simnic_efa_ah_number(uint32_t pd, const simnic_device_t *device);

/* The device that a handle of the domain leads to, or NULL */
simnic_device_t *simnic_efa_ah_device(uint32_t pd, uint16_t number);


/* ring.c. The kernel owns the rings, and the program maps them. */

/* Maps a cleared ring, whose count and stride are set, for the queue in that
 * slot. Its record is a doorbell that the device reads when it needs to.
 * Returns 0 or an errno value. */
int simnic_efa_ring_map(const simnic_context_t *context,
                        simnic_efa_ring_kind_t kind, uint32_t slot,
                        simnic_ring_t *ring);

void simnic_efa_ring_unmap(const simnic_ring_t *ring);

uint64_t simnic_efa_ring_size(const simnic_ring_t *ring);

uint64_t simnic_efa_ring_key(simnic_efa_ring_kind_t kind, uint32_t slot);

uint64_t simnic_efa_record_key(simnic_efa_ring_kind_t kind, uint32_t slot);

/* Returns false, and leaves the count, if the owner's memory is gone. */
bool simnic_efa_record_read(const simnic_ring_t *ring, uint16_t *count);

/* Frees the page in that slot, if it is not 0. */
void simnic_efa_uar_destroy(uint32_t slot);

void simnic_efa_uar_store(simnic_uar_t *uar, size_t offset,
                          const simnic_store_t *store);

/* Thread engine: what the doorbell holds now */
uint32_t simnic_efa_uar_read(const simnic_uar_t *uar);

bool simnic_efa_uar_is_rung(const simnic_uar_t *uar);

void simnic_efa_uar_poll(simnic_uar_t *uar);

/* The queue counts from 0 again. */
void simnic_efa_uar_reset(simnic_uar_t *uar);


/* cq.c */

bool simnic_efa_cq_is_full(simnic_cq_t *cq);

void simnic_efa_cq_write(simnic_cq_t *cq, simnic_efa_cqe_t cqe);

void simnic_efa_cq_doorbell(simnic_cq_t *cq, uint32_t value);

void simnic_efa_cq_release(simnic_cq_t *cq);

simnic_handler_t simnic_efa_create_cq;


/* qp.c */

/* The device's queue pair with that number, if it can receive */
simnic_qp_t *simnic_efa_qp_find(const simnic_device_t *device, uint16_t qpn);

void simnic_efa_qp_release(simnic_qp_t *qp);

simnic_handler_t simnic_efa_create_qp, simnic_efa_modify_qp,
        simnic_efa_query_qp;


/* sq.c */

void simnic_efa_sq_doorbell(simnic_qp_t *qp, uint16_t producer);

void simnic_efa_sq_progress(simnic_qp_t *qp);


/* srd.c */

/* One attempt at the request. RNR and the two statuses of a silent peer stand
 * for this attempt alone. With success, 'unplaced' may ask for another. */
simnic_efa_status_t
simnic_efa_deliver(simnic_qp_t *qp, simnic_efa_request_t *request);


/* rq.c */

bool simnic_efa_rq_is_empty(simnic_qp_t *qp);

/* Consumes a receive, of which there must be one: places the payload, unless
 * that is NULL, and completes it. Returns the status for the sender. */
simnic_efa_status_t
simnic_efa_rq_deliver(simnic_qp_t *qp, const simnic_qp_t *sender,
                      const simnic_sg_t *payload, simnic_efa_cqe_t cqe);

void simnic_efa_rq_flush(simnic_qp_t *qp);


/* forge.c */

/* Changes the entry, or not. Returns how often it is to be written. */
unsigned simnic_efa_forge(simnic_efa_cqe_t *cqe);

#endif

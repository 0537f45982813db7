/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The ConnectX's queues, and the path of a work request through them: sq.c
 * takes it from the ring and completes it, rc.c or ud.c carries it out, rq.c
 * finds a receive for it, and every completion is written by simnic_cq_write().
 *
 * A step's result is a syndrome: 0, or the error of a completion.
 */

#ifndef SIMNIC_QUEUE_H_
#define SIMNIC_QUEUE_H_

#include "kernel/driver.h"
#include "kernel/queue.h"
#include "memory/memory.h"
#include "kernel/route.h"

#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

/* Limits of the device */
#define SIMNIC_MAX_WR       32768
#define SIMNIC_MAX_SGE      30
#define SIMNIC_MAX_CQE      ((1 << 22) - 1)
#define SIMNIC_MAX_MESSAGE  (1u << 30)
#define SIMNIC_MAX_SEND_WQE 1024
#define SIMNIC_MAX_RECV_WQE 512

#define SIMNIC_SEGMENT_SIZE 16
#define SIMNIC_MAX_SCATTER  64

/* A request's fence mode, and the one that waits for all before it */
#define SIMNIC_FENCE_MODE   (7 << 5)
#define SIMNIC_STRONG_ORDER (3 << 5)

/* Not an error: a part of the request is done, and the rest comes later */
#define SIMNIC_SYNDROME_IN_PROGRESS 0xff

typedef enum {
    SIMNIC_OP_NOP,
    SIMNIC_OP_SEND,
    SIMNIC_OP_WRITE,
    SIMNIC_OP_READ,
    SIMNIC_OP_ATOMIC
} simnic_op_t;

/* A private copy of a send work request. The pointers lead into 'raw'. */
typedef struct {
    union {
        struct mlx5_wqe_ctrl_seg ctrl;
        uint8_t raw[SIMNIC_MAX_SEND_WQE] __attribute__((aligned(8)));
    };
    uint16_t index;
    uint16_t blocks;
    uint32_t size;
    uint32_t data_offset;
    uint8_t opcode;
    simnic_op_t op;
    bool has_imm;
    const struct mlx5_wqe_av *av;
    const struct mlx5_wqe_raddr_seg *remote;
    const struct mlx5_wqe_atomic_seg *atomic;
    simnic_sg_t local;
} simnic_wqe_t;

typedef struct {
    uint8_t opcode; /* MLX5_CQE_* */
    uint8_t wqe_opcode;
    uint8_t syndrome;
    bool solicited;
    uint16_t wqe_index;
    uint16_t slid;
    uint32_t source; /* queue pair number, service level and GRH flag */
    uint32_t imm; /* in network order */
    uint32_t length;
    bool scattered; /* the payload is in 'data', and was not placed */
    uint8_t data[SIMNIC_MAX_SCATTER];
} simnic_cqe_t;


static inline bool simnic_wqe_fetches(const simnic_wqe_t *wqe)
{
    return (wqe->op == SIMNIC_OP_READ) || (wqe->op == SIMNIC_OP_ATOMIC);
}

static inline bool simnic_wqe_is_plain_write(const simnic_wqe_t *wqe)
{
    return (wqe->op == SIMNIC_OP_WRITE) && !wqe->has_imm;
}

static inline bool simnic_wqe_is_strongly_ordered(const simnic_wqe_t *wqe)
{
    return (wqe->ctrl.fm_ce_se & SIMNIC_FENCE_MODE) == SIMNIC_STRONG_ORDER;
}

/* Whether its writes land, and its receives are consumed, in a random order */
static inline bool simnic_qp_reorders(const simnic_qp_t *qp)
{
    return qp->is_ooo && simnic.late && (qp->attr.qp_state != IBV_QPS_ERR);
}


/* device.c */

/* The entries of the largest receive ring */
uint32_t simnic_max_receives(void);


/* cq.c */

/* Returns false if the queue has overrun, now or before. */
bool simnic_cq_write(simnic_cq_t *cq, const simnic_qp_t *qp,
                     const simnic_cqe_t *cqe);

/* Points the list at the completion's own payload, if a message of that length
 * fits there. */
bool simnic_cq_scatter(const simnic_cq_t *cq, uint64_t length,
                       simnic_cqe_t *cqe, simnic_sg_t *sg);

/* An arm doorbell was trapped. */
void simnic_cq_arm(simnic_cq_t *cq, uint32_t command);

/* Some arm doorbell was rung on this queue's page. */
void simnic_cq_poll_arm(simnic_cq_t *cq);

void simnic_cq_release(simnic_cq_t *cq);

simnic_handler_t simnic_create_cq;


/* qp.c */

/* NULL if there is none, or its process is dead, or it has lost its device */
simnic_qp_t *simnic_qp_find(uint32_t qpn);

/* The queue pair that packets with this address reach, if it can receive */
simnic_qp_t *simnic_qp_route(const simnic_header_t *header, uint32_t qpn,
                             enum ibv_qp_type type);

void simnic_qp_event(simnic_qp_t *qp, enum ibv_event_type type);

/* Moves to the error state. The flush follows at the next progress. */
void simnic_qp_set_error(simnic_qp_t *qp);

/* The same, with the event that tells why, unless it is in error already */
void simnic_qp_fail(simnic_qp_t *qp, enum ibv_event_type type);

/* Writes a completion; an overrun is fatal to the queue pair too. */
void simnic_qp_complete(simnic_qp_t *qp, uint32_t cq, const simnic_cqe_t *cqe);

void simnic_qp_release(simnic_qp_t *qp);

simnic_handler_t simnic_create_qp, simnic_modify_qp;


/* wqe.c */

/* Copies bytes from the send ring, across its end. */
void simnic_wqe_read(const simnic_qp_t *qp, uint16_t index, void *data,
                     size_t size);

uint32_t simnic_wqe_size(const struct mlx5_wqe_ctrl_seg *ctrl);

/* Copies and decodes the request at that index. Returns NULL, or what is wrong
 * with it; even then, its opcode and blocks will do for an error completion. */
const char *
simnic_wqe_fetch(const simnic_qp_t *qp, uint16_t index, simnic_wqe_t *wqe);

/* Checks the data segments of a fetched request, and fills in 'local'. */
uint8_t simnic_wqe_resolve(const simnic_qp_t *qp, simnic_wqe_t *wqe);


/* sq.c */

uint16_t simnic_sq_producer(const simnic_qp_t *qp);

/* A doorbell announced the work up to 'producer'. */
void simnic_sq_doorbell(simnic_qp_t *qp, uint16_t producer);

/* Does all that is due on a queue pair of this process; schedules the rest. */
void simnic_sq_progress(simnic_qp_t *qp);


/* rq.c */

/* RNR if no receive is posted; no answer if the queue cannot be used */
uint8_t simnic_rq_check(simnic_qp_t *qp);

/* Consumes the receive that was checked for: places the payload, unless that is
 * NULL, and completes it. Returns the syndrome for the sender. */
uint8_t simnic_rq_deliver(simnic_qp_t *qp, const simnic_sg_t *payload,
                          simnic_cqe_t *cqe);

void simnic_rq_flush(simnic_qp_t *qp);

/* Adds the receives that wait in this process. */
void simnic_rq_count_waiting(simnic_objects_t *objects);

void simnic_srq_release(simnic_srq_t *srq);

simnic_handler_t simnic_create_srq, simnic_modify_srq, simnic_query_srq,
        simnic_destroy_srq;


/* rc.c */

/* Has the responder see the request. A send or a write is carried out; a read,
 * an atomic or a straggler is only checked. The two "retry exceeded" syndromes
 * stand for a single failed attempt. */
uint8_t simnic_rc_issue(simnic_qp_t *qp, const simnic_wqe_t *wqe);

/* Copies the data of a write whose turn has not come. Returns false, with no
 * error, if it has none or the responder would not take it. */
bool simnic_rc_place_early(const simnic_qp_t *qp, const simnic_wqe_t *wqe);

/* Whether a port at either end is down */
bool simnic_rc_is_cut(const simnic_qp_t *qp);

/* Carries out a read, an atomic or a straggler that was issued. */
uint8_t simnic_rc_respond(simnic_qp_t *qp, const simnic_wqe_t *wqe);

/* The responder's minimum wait after an RNR */
uint64_t simnic_rc_rnr_delay(const simnic_qp_t *qp);


/* ooo.c */

/* Lets some of the writes behind the request that is due land before it. */
void simnic_ooo_place_ahead(simnic_qp_t *qp, const simnic_wqe_t *due);

simnic_handler_t simnic_devx_other;


/* uar.c */

void simnic_mlx5_uar_store(simnic_uar_t *uar, size_t offset,
                           const simnic_store_t *store);

bool simnic_mlx5_uar_is_rung(const simnic_uar_t *uar);

void simnic_mlx5_uar_poll(simnic_uar_t *uar);

simnic_handler_t simnic_alloc_uar, simnic_destroy_uar;


/* forge.c */

/* Changes the entry, or not. Returns how often it is to be written. */
unsigned simnic_hostile_forge(struct mlx5_cqe64 *cqe);


/* allocator.c */

/* Has the allocators of a new context's parent domains counted and checked. */
void simnic_allocator_watch(struct verbs_context *verbs);


/* ud.c */

uint8_t simnic_ud_issue(simnic_qp_t *qp, const simnic_wqe_t *wqe);

/* Delivers the datagram that is held back, if it is due by then. Returns when
 * to call again. */
uint64_t simnic_ud_release_held(uint64_t now);

void simnic_ud_after_fork(void);

#endif

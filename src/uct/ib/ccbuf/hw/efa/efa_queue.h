/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An SRD queue pair, alone on its completion queue, driven through libefa.
 *
 * Every request has a completion, and these come in any order on both queues.
 * So a completion names its request, or its receive buffer, by index. An error
 * fails one request, and the queue pair goes on. The caller provides the
 * locking. efa_queue.inl has the hot calls.
 */

#ifndef UCT_CCBUF_EFA_QUEUE_H_
#define UCT_CCBUF_EFA_QUEUE_H_

#include <uct/ib/ccbuf/hw/queue.h>

/* With more, libefa doubles the size of every work request */
#define UCT_CCBUF_EFA_MAX_INLINE 32

/* Completions that are polled at once, and receives that are posted at once */
#define UCT_CCBUF_EFA_BATCH 16


/* What is known of a work request, in private memory. But for is_posted and
 * index, the fields are the caller's. */
typedef struct {
    void *owner;
    void *buffer;
    void *context;
    uint16_t index;
    uint16_t length;
    uint16_t serial;
    uint8_t purpose;
    uint8_t is_posted;
    /* Room for an immediate, and for inline data behind it */
    uint32_t data[1 + (UCT_CCBUF_EFA_MAX_INLINE / sizeof(uint32_t))];
} uct_ccbuf_efa_request_t;


typedef struct {
    uct_ccbuf_qp_t super; /* Its tx.available counts the free requests */
    struct ibv_qp_ex *verbs;
    uct_ccbuf_efa_request_t *requests;
    uct_ccbuf_efa_request_t **free; /* A stack */
    uint8_t is_batching; /* Requests wait for the doorbell */
    uint8_t is_halted;

    /* Receives that have completed, and wait to be posted again */
    unsigned num_spent;
    struct ibv_recv_wr spent[UCT_CCBUF_EFA_BATCH];
    struct ibv_sge spent_buffers[UCT_CCBUF_EFA_BATCH];
} uct_ccbuf_efa_qp_t;


/* A checked completion */
typedef struct {
    uct_ccbuf_efa_request_t
            *request; /* SENT; it is free, until the next post */
    enum ibv_wc_status status; /* SENT, FAILED */
    size_t offset; /* RECEIVED: of its buffer, which holds until the next poll
                    */
    uint32_t length; /* RECEIVED; not yet checked against anything */
    uint32_t imm; /* RECEIVED; 0 if there was none */
} uct_ccbuf_efa_wc_t;


/* After uct_ccbuf_qp_init() of its super. A failure is logged. */
ucs_status_t uct_ccbuf_efa_qp_adopt(uct_ccbuf_efa_qp_t *qp);


/* From now on it has no room and no completions. uct_ccbuf_qp_destroy() must
 * follow, which alone makes the device let go of a request early. */
void uct_ccbuf_efa_qp_halt(uct_ccbuf_efa_qp_t *qp);


/* Also after a failure to adopt */
void uct_ccbuf_efa_qp_cleanup(uct_ccbuf_efa_qp_t *qp);


/* Post the spent receives */
void uct_ccbuf_efa_repost(uct_ccbuf_efa_qp_t *qp);


/* libefa has refused a call: log that, and have the next poll fail */
void uct_ccbuf_efa_refused(uct_ccbuf_efa_qp_t *qp, const char *call, int error);

#endif

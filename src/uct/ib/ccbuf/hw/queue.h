/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The seam between the two queue back ends: a completion queue, the queue pairs
 * on it, work requests going down and checked completions coming up.
 *
 * A completion queue never overruns: each send takes a credit here, and each
 * posted receive lies within the share that its owner was given at open. No
 * pointer passes through the device; what a completion means is looked up in
 * private memory. The caller provides the locking. queue.inl has the hot calls.
 */

#ifndef UCT_CCBUF_QUEUE_H_
#define UCT_CCBUF_QUEUE_H_

#include "reach.h"

#include <assert.h>

/* The most that a work request may carry inline */
#define UCT_CCBUF_MAX_INLINE 256

/* Room that a UD receive keeps at its start for the global routing header */
#define UCT_CCBUF_GRH_SIZE 40

/*
 * A datagram that is longer than its receive buffer kills the queue pair, and
 * one may be meant for an earlier owner of the number. So each size of buffer,
 * by its logarithm, has a key of its own.
 */
#define UCT_CCBUF_QKEY(_log_size) (0x1cc0b000u + (_log_size))

#define UCT_CCBUF_QP_TABLE_SIZE 1024


typedef enum {
    UCT_CCBUF_BACKEND_MLX5,
    UCT_CCBUF_BACKEND_VERBS,
    UCT_CCBUF_BACKEND_EFA, /* Set up as by verbs; efa/ has its data path */
    UCT_CCBUF_BACKEND_SOCKET /* For datagrams alone; it has none of these queues
                              */
} uct_ccbuf_backend_t;


typedef enum {
    UCT_CCBUF_WR_DATAGRAM,
    UCT_CCBUF_WR_WRITE,
    UCT_CCBUF_WR_WRITE_IMM,
    UCT_CCBUF_WR_READ,
    UCT_CCBUF_WR_FETCH_ADD,
    UCT_CCBUF_WR_COMPARE_SWAP,
    UCT_CCBUF_WR_MARK /* Does nothing but complete after all earlier work */
} uct_ccbuf_wr_opcode_t;


enum {
    UCT_CCBUF_WR_INLINE = 1 << 0, /* data is copied, and may be private */
    UCT_CCBUF_WR_BATCH  = 1 << 1, /* It may wait for uct_ccbuf_qp_push() */
    UCT_CCBUF_WR_SIGNAL = 1 << 2, /* Implied by a buffer or a context */
    /* Inline, and already in uct_ccbuf_qp_inline_space() */
    UCT_CCBUF_WR_IN_PLACE = 1 << 3
};


/* An address handle, with mlx5's address vector for it */
typedef struct {
    struct ibv_ah *ah;
    uint32_t qkey;
    uint64_t av[6];
} uct_ccbuf_ah_t;


typedef struct {
    uct_ccbuf_wr_opcode_t opcode;
    unsigned flags;
    const void *data; /* Unless it is inline, as the NIC addresses it */
    uint32_t length;
    uint32_t lkey;
    uint64_t remote_address;
    uint32_t rkey;
    uint32_t imm;
    uint64_t operand; /* To add, or to swap in */
    uint64_t compare;
    const uct_ccbuf_ah_t *ah;
    uint32_t dest_qpn;
    void *buffer; /* Holds the data; comes back in the completion */
    void *context; /* Comes back in the completion */
} uct_ccbuf_wr_t;


/* A signalled request, which also stands for the unsignalled ones before it */
typedef struct {
    uint16_t counter;
    uint16_t count;
    void *buffer;
    void *context;
} uct_ccbuf_signal_t;


typedef struct uct_ccbuf_cq uct_ccbuf_cq_t;


typedef struct uct_ccbuf_qp {
    uct_ccbuf_cq_t *cq;
    struct uct_ccbuf_qp *next; /* In the completion queue's table */
    uint32_t qpn;
    int is_datagram;
    struct {
        int available;
        uint16_t counter; /* Of the next request, as the back end counts */
        uint16_t unsignalled;
        uint16_t moderation;
        uint16_t head, tail, mask; /* Of signals */
        uint16_t length;
        uint16_t abandoned; /* Requests in flight when it was detached */
        uint16_t max_inline;
        uint8_t needs_fence;
        uct_ccbuf_signal_t *signals;
    } tx;
    struct {
        uint16_t posted;
        uint16_t completed;
        uint16_t mask;
        uint8_t is_ooo; /* Out-of-order placement: it takes them in any order */
        uint8_t is_shared; /* It takes the completion queue's, and posts none */
        uint32_t stride; /* 0 if receives have no buffers */
        uint32_t lkey;
        uint64_t buffers; /* As the NIC addresses them */
    } rx;
    struct {
        char *sq_start, *sq_end, *sq_next;
        volatile uint32_t *dbrec;
        uint32_t qpn_shifted;
        uint8_t rx_kind; /* Of the completion of a receive */
        uint64_t unrung; /* The doorbell for requests that wait in a batch, or 0
                          */
    } mlx5;
    struct ibv_qp *verbs;
    size_t charge;
} uct_ccbuf_qp_t;


struct uct_ccbuf_cq {
    uct_ccbuf_backend_t backend;
    int tx_credits;
    int tx_low; /* Below this all sends are signalled, so credits come back */
    unsigned size;
    struct {
        char *entries;
        volatile uint32_t *dbrec;
        /* The entry that is due, and its owner bit once it is there. Both
         * follow from consumed, and uct_ccbuf_cq_peek() reads them unlocked. */
        char *next, *end;
        uint8_t owner;
        uint32_t consumed;
        uint32_t log_size;
        char *doorbell; /* All queue pairs share it, through the thread domain
                         */
        uint32_t bf_offset, bf_size, bf_max;
        uint32_t cqn, arm_sn;
        void *uar;
    } mlx5;
    struct {
        struct ibv_wc *entries; /* Polled and not yet consumed */
        unsigned next, count;
    } polled;
    struct {
        struct ibv_srq
                *verbs; /* NULL if RC queue pairs have their own receives */
        unsigned length;
        unsigned missing; /* Receives that have completed, to be posted again */
        unsigned batch; /* They wait until there are this many */
        int was_silent; /* The last queue pair did not say that it was done */
        uint16_t posted; /* On mlx5, as is the rest */
        uint16_t tail, mask; /* The last entry of the device's list */
        uint32_t stride;
        char *entries;
        volatile uint32_t *dbrec;
    } srq;
    uint64_t rejected; /* Completions that failed a check */
    unsigned detached; /* Queue pairs whose completions are expected, and
                          ignored */
    int is_paused; /* The provider is cleaning the queue, so it must not be
                      polled */
    const uct_ccbuf_port_t *port;
    struct ibv_td *td;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *verbs;
    uct_ccbuf_qp_t *qps[UCT_CCBUF_QP_TABLE_SIZE];
};


typedef enum {
    UCT_CCBUF_WC_EMPTY,
    UCT_CCBUF_WC_IGNORED, /* It names no live queue pair */
    UCT_CCBUF_WC_SENT,
    UCT_CCBUF_WC_RECEIVED,
    UCT_CCBUF_WC_FAILED /* The queue pair is of no more use */
} uct_ccbuf_wc_type_t;


typedef struct {
    uct_ccbuf_qp_t *qp;
    void *buffer, *context; /* SENT */
    uint32_t length; /* RECEIVED; not yet checked against anything */
    uint32_t imm; /* RECEIVED */
    enum ibv_wc_status status; /* FAILED */
} uct_ccbuf_wc_t;


/* What the device and the provider hold of a queue pair that was reset */
typedef struct {
    struct ibv_qp *verbs;
    size_t charge;
    uint16_t max_inline;
    uint8_t is_ooo; /* It cannot change */
} uct_ccbuf_qp_spare_t;


typedef struct {
    int is_datagram;
    uint32_t qkey;
    int is_ooo; /* Out-of-order placement, which the other end must have too */
    unsigned tx_length;
    unsigned max_inline;
    unsigned rx_length; /* A power of two; 0 to use the shared receive queue */
    uint64_t rx_buffers; /* The NIC's address of rx_length equal buffers */
    uint32_t rx_stride; /* 0 if receives have none */
    uint32_t rx_lkey;
    /* NULL, or one of these sizes and this completion queue to use in place of
     * a new one. A failure destroys it. */
    const uct_ccbuf_qp_spare_t *spare;
    ucs_log_level_t
            level; /* For a lack of queue pairs, descriptors or memory */
} uct_ccbuf_qp_params_t;


/* The other end of an RC queue pair, and how hard to try to reach it */
typedef struct {
    const uct_ccbuf_port_addr_t *addr;
    uint32_t qpn;
    uint32_t rx_psn, tx_psn;
    unsigned max_reads; /* That the peer can serve at once */
    double timeout;
    unsigned retry_count;
} uct_ccbuf_qp_peer_t;


/* Room for tx_credits sends and rx_credits receives, and maybe more */
ucs_status_t uct_ccbuf_cq_init(uct_ccbuf_cq_t *cq, const uct_ccbuf_port_t *port,
                               uct_ccbuf_backend_t backend, int use_blueflame,
                               unsigned tx_credits, unsigned rx_credits);


void uct_ccbuf_cq_cleanup(uct_ccbuf_cq_t *cq);

/* In a forked child, which may lack the ring: keep uct_ccbuf_cq_peek() off it
 */
void uct_ccbuf_cq_disown(uct_ccbuf_cq_t *cq);


/* Have the next completion signal the channel. Poll once more afterwards. */
ucs_status_t uct_ccbuf_cq_arm(uct_ccbuf_cq_t *cq);


/* Take what the channel has to say; returns whether there was an event */
int uct_ccbuf_cq_take_events(uct_ccbuf_cq_t *cq);


/*
 * Give the completion queue a shared receive queue, and keep it full. Its
 * receives have no buffers, and count among the rx_credits. length is one less
 * than a power of two, and below 2^15.
 */
ucs_status_t uct_ccbuf_srq_init(uct_ccbuf_cq_t *cq, unsigned length);


/* Once its queue pairs are gone. This and the next do nothing without one. */
void uct_ccbuf_srq_cleanup(uct_ccbuf_cq_t *cq);


/* Post what is missing. Polling does so, unless the completion queue is paused.
 */
void uct_ccbuf_srq_refill(uct_ccbuf_cq_t *cq);


/*
 * A reset or a destroy would lose the receives that a queue pair has taken. So
 * a detached one is first released, without the lock, which completes them all.
 * Then they are collected, with the lock, before the provider can drop them.
 */
void uct_ccbuf_srq_release_qp(uct_ccbuf_qp_t *qp);
void uct_ccbuf_srq_collect(uct_ccbuf_qp_t *qp);


size_t uct_ccbuf_srq_ring_bytes(unsigned length);


/*
 * The life of a queue pair. Init, connect, reset and destroy are kernel
 * commands. They touch no state of the completion queue, so the caller can make
 * them without its lock.
 *
 * After init a UD queue pair is ready; an RC one may post receives, and
 * connect.
 */
ucs_status_t uct_ccbuf_qp_init(uct_ccbuf_qp_t *qp, uct_ccbuf_cq_t *cq,
                               const uct_ccbuf_qp_params_t *params);


/* Have its completions reported */
void uct_ccbuf_qp_attach(uct_ccbuf_qp_t *qp);


ucs_status_t
uct_ccbuf_qp_connect(uct_ccbuf_qp_t *qp, const uct_ccbuf_qp_peer_t *peer);


/* From now on it has no room, and its completions are ignored */
void uct_ccbuf_qp_detach(uct_ccbuf_qp_t *qp);


/* Afterwards the device touches none of its buffers. Pause the completion queue
 * for it. */
void uct_ccbuf_qp_destroy(uct_ccbuf_qp_t *qp);


/* The same, but it keeps its number and its rings for another init. Returns 0,
 * with nothing done, if the device refuses. */
int uct_ccbuf_qp_reset(uct_ccbuf_qp_t *qp, uct_ccbuf_qp_spare_t *spare);


/* As for any destroy, pause the completion queue */
void uct_ccbuf_qp_destroy_spare(const uct_ccbuf_cq_t *cq,
                                const uct_ccbuf_qp_spare_t *spare);


/* Returns its credits, and passes the buffer of each unfinished request to
 * release */
void uct_ccbuf_qp_cleanup(uct_ccbuf_qp_t *qp, void (*release)(void *buffer));


void uct_ccbuf_qp_post_receives(uct_ccbuf_qp_t *qp, unsigned count);


/* The shared memory of a queue pair's rings */
size_t uct_ccbuf_qp_ring_bytes(const uct_ccbuf_qp_params_t *params);


/* How many reads and atomics a queue pair of this device serves at once */
unsigned uct_ccbuf_qp_max_reads(const uct_ccbuf_device_t *device);


ucs_status_t uct_ccbuf_ah_init(uct_ccbuf_ah_t *ah, const uct_ccbuf_cq_t *cq,
                               const uct_ccbuf_port_addr_t *peer, uint32_t qkey,
                               ucs_log_level_t level);


void uct_ccbuf_ah_cleanup(uct_ccbuf_ah_t *ah);

#endif

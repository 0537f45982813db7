/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The objects of the protocol, from the largest down:
 *
 *   engine  one per iface; polls the links and executes requests
 *   conn    one per peer iface; owns a link while there is use for one
 *   ep      a reference to a conn, with its own flush, fence and pending queue
 *   op      one call that could not be finished on the spot
 *   piece   a part of an op that the NIC or the peer is working on
 *
 * The engine's lock covers them all.
 */

#ifndef UCT_CCBUF_TYPES_H_
#define UCT_CCBUF_TYPES_H_

#include <uct/ib/ccbuf/abi/abi.h>
#include <uct/ib/ccbuf/link/link.h>
#include <uct/ib/ccbuf/wire/frame.h>
#include <uct/ib/ccbuf/wire/key.h>
#include <ucs/datastruct/mpool.h>

#define UCT_CCBUF_MAX_IOV  8
#define UCT_CCBUF_NO_LEASE (-1)

/* Each holds a cell, so this is half of those that their pool starts with */
#define UCT_CCBUF_MAX_SPARES 64


/* A link and a back end. The hot entry points exist once for each. */
typedef enum {
    UCT_CCBUF_KIND_RC_MLX5,
    UCT_CCBUF_KIND_RC_VERBS,
    UCT_CCBUF_KIND_RC_SEALED, /* On either back end */
    UCT_CCBUF_KIND_UD_MLX5,
    UCT_CCBUF_KIND_UD_VERBS
} uct_ccbuf_kind_t;


/* Why an endpoint's next operation needs a closer look */
enum {
    /* In an ep */
    UCT_CCBUF_GATE_CONFIRMED = 1 << 0, /* Nothing untracked since last flush */
    UCT_CCBUF_GATE_PENDING   = 1 << 1,
    UCT_CCBUF_GATE_FENCE     = 1 << 2,
    UCT_CCBUF_GATE_FAILED    = 1 << 3,


    /* In a conn */
    UCT_CCBUF_GATE_NO_LINK   = 1 << 4,
    UCT_CCBUF_GATE_NOT_UP    = 1 << 5,
    UCT_CCBUF_GATE_QUEUE     = 1 << 6,
    UCT_CCBUF_GATE_PEER_LEFT = 1 << 7,

    /* Those that pass with time */
    UCT_CCBUF_GATE_WAIT = UCT_CCBUF_GATE_FENCE | UCT_CCBUF_GATE_NOT_UP |
                          UCT_CCBUF_GATE_QUEUE
};


/* What an endpoint has had the NIC do to the peer's registered memory */
enum {
    UCT_CCBUF_RDMA_ANY   = 1 << 0, /* Since it was last cancelled */
    UCT_CCBUF_RDMA_WRITE = 1 << 1 /* Since its last remote flush */
};


typedef struct uct_ccbuf_engine uct_ccbuf_engine_t;
typedef struct uct_ccbuf_conn uct_ccbuf_conn_t;


/* A range of local memory */
typedef struct {
    void *address;
    size_t length;
    uint32_t lkey;
    int is_shared; /* The NIC reaches it, through lkey */
} uct_ccbuf_seg_t;


typedef struct {
    uct_ep_t super;
    uct_ccbuf_conn_t *conn;
    unsigned gate;
    ucs_status_t status; /* Why it has failed */

    uint8_t rdma; /* UCT_CCBUF_RDMA_xx */
    uint8_t lacked_am_credit; /* What it was last refused for */
    const char *cause; /* The status in words, if the log has not had them; or
                          NULL */
    ucs_list_link_t ops; /* Oldest first, until their callbacks run */
    ucs_list_link_t pending; /* UCT's pending requests */
    ucs_list_link_t in_conn;
    ucs_list_link_t in_dirty;
    ucs_list_link_t in_turn; /* Waiting in its conn; or to dispatch or report */
} uct_ccbuf_ep_t;


typedef enum {
    UCT_CCBUF_OP_AM,
    UCT_CCBUF_OP_PUT,
    UCT_CCBUF_OP_GET,
    UCT_CCBUF_OP_ATOMIC,
    UCT_CCBUF_OP_FLUSH,
    UCT_CCBUF_OP_CHECK /* That the peer is there */
} uct_ccbuf_op_type_t;


typedef struct {
    uct_ccbuf_op_type_t type;
    ucs_status_t status;
    uct_ccbuf_ep_t *ep; /* NULL if it goes on after its endpoint */
    uct_completion_t *comp;
    ucs_status_t *done_p; /* For a caller that waits for it in place */
    int is_issuing; /* More pieces are to come */
    int is_done; /* Only its callbacks are left */
    ucs_list_link_t pieces;
    ucs_list_link_t in_ep;
    ucs_list_link_t
            in_queue; /* Its conn's queue, then the engine's done list */

    uct_ccbuf_frame_place_t place; /* Of the next byte */
    uint32_t rkey;
    int is_direct; /* The NIC reaches the remote memory */
    uint8_t arg; /* Of its frames */
    void *buffer; /* Private memory that it owns */

    size_t length;
    size_t remaining; /* Bytes that are not yet in any piece */
    uct_unpack_callback_t unpack;
    void *unpack_arg;

    uct_ccbuf_frame_atomic_t atomic;
    void *result;
    uint64_t guess; /* Of the old value, in a compare-swap loop */

    uct_ccbuf_seg_t *seg; /* The one that is being cut up */
    uct_ccbuf_seg_t segs[UCT_CCBUF_MAX_IOV + 1];
} uct_ccbuf_op_t;


typedef enum {
    /* With the NIC */
    UCT_CCBUF_PIECE_WRITE,
    UCT_CCBUF_PIECE_READ,
    UCT_CCBUF_PIECE_NIC_ATOMIC,
    UCT_CCBUF_PIECE_NIC_FETCH, /* The same: an op's only one, with a result */
    UCT_CCBUF_PIECE_MARK,

    /* With the peer */
    UCT_CCBUF_PIECE_ACK, /* The reply has no payload */
    UCT_CCBUF_PIECE_RESULT, /* The reply's payload goes to local */
    UCT_CCBUF_PIECE_GET, /* The same, in any number of replies */
    UCT_CCBUF_PIECE_GET_CHUNK /* The reply says that the lease is filled */
} uct_ccbuf_piece_type_t;


typedef struct {
    uct_ccbuf_piece_type_t type;
    int lease;
    uct_ccbuf_op_t
            *op; /* NULL once cancelled: it then touches no user memory */
    uct_ccbuf_seg_t local;
    uct_ccbuf_buffer_t *staging;
    uint8_t seal[UCT_CCBUF_MAX_SEAL]; /* Of the chunk that it reads */
    ucs_list_link_t in_op;
    ucs_list_link_t in_conn;
} uct_ccbuf_piece_t;


/* An answer that waits for room on the link */
typedef struct {
    ucs_list_link_t in_conn;
    uint32_t count;
    uct_ccbuf_frame_type_t type; /* Of the request */
    ucs_region_verdict_t verdict;
    uct_ccbuf_frame_place_t place; /* GET: what is still to be sent */
    size_t length;
    union {
        uint64_t value; /* ATOMIC */
        uint8_t seal[UCT_CCBUF_MAX_SEAL]; /* GET_CHUNK */
    };
} uct_ccbuf_reply_t;


/* An active message that waits for its handler, or for the rest of itself */
typedef struct {
    ucs_list_link_t in_backlog;
    uct_ccbuf_conn_t *conn; /* Gets the credit back; NULL if its link is gone */
    uint32_t length, filled;
    uint8_t id;
    uint8_t may_be_kept; /* By its handler, which then releases it */
    uct_recv_desc_t release;
    void *data; /* Further on in the same allocation */
} uct_ccbuf_message_t;


/* Chunks of the target's staging, as masks and tables of lease slots */
typedef struct {
    /* The peer's that we hold */
    uint32_t asked, held, busy, to_ask, to_return;
    int is_tight, was_used;
    ucs_list_link_t in_holders;
    struct {
        uint64_t address;
        uint32_t rkey;
    } remote[UCT_CCBUF_MAX_LEASES];

    /* Ours that the peer holds */
    uint32_t wanted, granted, to_grant;
    ucs_list_link_t in_waiters;
    uct_ccbuf_buffer_t *local[UCT_CCBUF_MAX_LEASES];

    uct_ccbuf_conn_t *conn;
} uct_ccbuf_leases_t;


struct uct_ccbuf_conn {
    uct_ccbuf_engine_t *engine;
    uct_ccbuf_link_t *link;
    unsigned gate;
    uint8_t post_flags;
    uint8_t batched; /* Frames since the last doorbell */
    uint8_t is_stalled; /* Any event on its link may let something go on */

    /* Counters of the present link */
    struct {
        int am_credit; /* Units granted less units sent, the first window aside
                        */
        uint16_t am_granted; /* As the peer's last frame said */
        uint8_t has_turn; /* A reply has gone out since a queued op last did */
        uint8_t awaits_ack; /* A flush has sent a SYNC, and an acknowledgement
                               will do as well */
        uint32_t requests, answered;
        uint32_t finished; /* Pieces of the user's */
        unsigned staged; /* Chunks of the initiator's pool */
        unsigned gets; /* Those that the peer reads only as it replies */
        uint8_t owes_control; /* The last pump had no room for it */
        uint64_t gets_start, gets_end; /* A range that covers them */
    } tx;
    struct {
        /* The link's window is the peer's credit, what we hold, and what is
         * freed */
        int am_credit, am_freed;
        uint16_t am_granted, am_reported;
        uint32_t executed, answered;
        uint32_t direct_limit; /* Shorter messages may go straight to their
                                  handler */
        unsigned polls; /* The engine's, as of the last such message */
        uint16_t ack_period; /* Its number, which wraps */
        uint16_t prompt_acks; /* In that period */
    } rx;
    struct {
        uint16_t received; /* Frames, as of the last look */
        uint32_t silent_looks;
        uint32_t stalled_looks;
        uint32_t progress; /* A digest of how far the work had come */
    } watch;

    ucs_list_link_t queue; /* Ops that are not all issued, in order */
    ucs_list_link_t posted; /* Pieces with the NIC */
    ucs_list_link_t requests; /* Pieces with the peer, in order */
    ucs_list_link_t filled; /* Pieces whose lease is ready to be read */
    ucs_list_link_t replies;
    uct_ccbuf_message_t *partial;
    uct_ccbuf_leases_t *leases; /* NULL until there is bulk data */

    ucs_list_link_t eps;
    unsigned live_eps; /* Those that have not failed */
    ucs_list_link_t waiting; /* Endpoints with pending requests */
    ucs_list_link_t in_runnable, in_watched;
    uct_ccbuf_peer_t peer;
};


typedef struct {
    uct_ccbuf_kind_t kind;
    size_t max_bcopy;
    size_t rx_headroom; /* Before a message that its handler may keep */
    size_t am_alignment,
            am_align_offset; /* Of a message; the first is 0 unless asked for */
    int relays_events; /* Our thread runs event_fd's handler in place of UCX's,
                          and event_fd stays quiet */
    uct_ccbuf_time_t async_interval;
    uct_ccbuf_time_t linger;
    uct_ccbuf_time_t stall_timeout;
    ucs_region_table_t *regions;
} uct_ccbuf_engine_params_t;


/* What the iface has sent or asked for, in bytes of payload, by route */
typedef struct {
    uint64_t in_frames;
    uint64_t by_rdma[2]
                    [2]; /* By whether the local, and the remote, is shared */
    uint64_t credit_stalls; /* Messages that were refused for lack of credit */
} uct_ccbuf_counters_t;


KHASH_DECLARE(uct_ccbuf_conns, uint64_t, uct_ccbuf_conn_t *)


struct uct_ccbuf_engine {
    uct_ccbuf_abi_iface_t super;
    int lock;
    unsigned polls; /* Counts the owner's progress calls; read without lock */
    int is_inherited; /* By a forked child; the lock is then held for ever */
    int has_warned_of_credit;
    uct_ccbuf_counters_t counters;

    uct_ccbuf_engine_params_t params;

    ucs_list_link_t runnable; /* Conns to pump */
    ucs_list_link_t watched; /* Conns that may be waiting for their peer */
    uct_ccbuf_time_t watch_at;
    uct_ccbuf_time_t
            sweep_at; /* When links with no endpoint are probed; or 0 */

    /* What waits for the owner */
    ucs_list_link_t backlog; /* Messages */
    ucs_list_link_t done; /* Ops */
    ucs_list_link_t failed; /* Endpoints to report */
    ucs_list_link_t dispatch; /* Endpoints whose pending requests may go on */
    uct_ccbuf_ep_t *dispatching;

    int has_written; /* A remote flush has work on an endpoint that is not dirty
                      */
    ucs_list_link_t dirty; /* Endpoints that a flush may have to wait for */
    khash_t(uct_ccbuf_conns) conns;
    ucs_mpool_t ops, pieces, replies, buffers;
    void *scratch; /* One of buffers, for the next op to take */
    unsigned num_spares;
    uct_ccbuf_piece_t *spares[UCT_CCBUF_MAX_SPARES]; /* See fetch.inl */
    uct_ccbuf_buffer_t *sink; /* Results of atomics that nobody wants */

    uct_ccbuf_pool_t staging; /* As the target */
    ucs_list_link_t lease_waiters, lease_holders;
    uct_ccbuf_time_t lease_check_at;

    struct {
        uct_ccbuf_handler_t on_timer, on_completion;
        int event_fd;
        int is_armed; /* The completion queue is */
        int wants_signal; /* The owner has armed event_fd */
        int is_signalled;
        int has_news; /* The thread did work since the owner last armed */
        unsigned polls; /* As of the thread's last look */
        uct_ccbuf_time_t looked_at, period;
    } async;

    uct_ccbuf_hub_t hub;

    /* A handler reads the first while the lock is free, so the engine, which
     * another thread may then run, has its own */
    uint64_t owner_frame[UCT_CCBUF_MAX_FRAME / sizeof(uint64_t)];
    uint64_t engine_frame[UCT_CCBUF_MAX_FRAME / sizeof(uint64_t)];
};

#endif

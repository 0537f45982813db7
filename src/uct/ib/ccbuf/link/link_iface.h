/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The part of an iface that its links use: the lock, the timers, the completion
 * queue, the datagram queue pair or socket, the pools of shared memory and the
 * * keys. proto/iface.h derives the whole iface from it. Here is only the
 * state; link.h has the calls.
 */

#ifndef UCT_CCBUF_LINK_IFACE_H_
#define UCT_CCBUF_LINK_IFACE_H_

#include "ah_cache.h"
#include "alarm.h"

#include <uct/ib/ccbuf/abi/abi.h>
#include <uct/ib/ccbuf/crypto/link_keys.h>
#include <uct/ib/ccbuf/flow/budget.h>
#include <uct/ib/ccbuf/flow/list.h>
#include <uct/ib/ccbuf/hw/efa/efa_queue.h>
#include <uct/ib/ccbuf/hw/events.h>
#include <uct/ib/ccbuf/hw/socket.h>
#include <uct/ib/ccbuf/mem/pool.h>

#include <sys/queue.h>

/* A cell holds a control datagram, a short frame or the result of an atomic */
#define UCT_CCBUF_CELL_SIZE (2 * UCT_CCBUF_MAX_CONTROL)

/* The block that each pool starts with, unless one buffer is larger */
#define UCT_CCBUF_FIRST_BLOCK (32 * UCS_KBYTE)

#define UCT_CCBUF_MAX_SPARES 8

/* Links that can have all their receives in use at once, at the least */
#define UCT_CCBUF_LINK_BUSY_LINKS 16


typedef struct uct_ccbuf_link uct_ccbuf_link_t;
typedef struct uct_ccbuf_link_ops uct_ccbuf_link_ops_t;


typedef enum {
    UCT_CCBUF_POOL_CELLS,
    UCT_CCBUF_POOL_FRAMES,
    UCT_CCBUF_POOL_CHUNKS, /* The initiator's staging */
    UCT_CCBUF_POOL_LEASES, /* The target's staging */
    UCT_CCBUF_POOL_LAST
} uct_ccbuf_pool_id_t;


/* What all links send with, and so may have to wait for. The first three are
 * pools. */
typedef enum {
    UCT_CCBUF_RESOURCE_CELLS = UCT_CCBUF_POOL_CELLS,
    UCT_CCBUF_RESOURCE_FRAMES,
    UCT_CCBUF_RESOURCE_CHUNKS,
    UCT_CCBUF_RESOURCE_QUEUE, /* Completion credits, and room on a shared queue
                                 pair */
    UCT_CCBUF_RESOURCE_LAST
} uct_ccbuf_resource_t;


typedef STAILQ_HEAD(, uct_ccbuf_link) uct_ccbuf_link_queue_t;


typedef struct {
    const uct_ccbuf_link_ops_t *ops; /* The kind of its links */
    uct_ccbuf_backend_t backend;
    int has_socket; /* For its datagrams, in place of a queue pair */
    uct_ccbuf_socket_place_t socket;
    int use_blueflame;
    unsigned caps; /* What its links offer: UCT_CCBUF_CAP_xx */
    unsigned max_inline;
    unsigned tx_length; /* Work requests of one link */
    unsigned rx_length; /* The most receives of one link; a power of two */
    int has_ooo; /* Out-of-order placement, on links whose peer has it too */
    int needs_ooo; /* Other peers are refused */
    unsigned srq_length; /* Of the receive queue that links share, or 0 */
    size_t ring_size; /* Of one link; a power of two */
    unsigned max_links;
    unsigned dgram_tx_length;
    unsigned dgram_rx_length; /* A power of two */
    unsigned staging_chunks; /* In each of the two pools */
    uct_ccbuf_limits_t limits; /* The protocol's, which the handshake carries */
    uct_ccbuf_seal_params_t seal;
    uct_ccbuf_time_t connect_timeout;
    uct_ccbuf_time_t peer_timeout; /* For a peer whose CPU must acknowledge */
    uct_ccbuf_time_t port_timeout;
    double rc_timeout;
    unsigned rc_retry_count;
    ucs_log_level_t failure_level; /* For peers that go away */
} uct_ccbuf_link_params_t;


typedef struct {
    uct_ccbuf_abi_iface_t super;
    uct_ccbuf_lock_t
            lock; /* Covers the whole iface, with its peers and endpoints */
    int has_work; /* Progress has more to do than to poll; read without the lock
                   */
    int has_events; /* A poll would find more than completions; read without the
                       lock */
    int needs_setup; /* There is work for the calls that give the lock up */
    void *link_state; /* What the links of this kind share */
    void *bounce; /* Private; a packet on its way through the cipher */
    unsigned unsignalled_cells; /* Of all RC links */
    uct_ccbuf_buffer_t *sink; /* A cell for results that nobody wants */

    ucs_list_link_t
            links; /* Those that are not down, least recently used first */
    unsigned num_links; /* With those that are down, but not yet destroyed */
    ucs_list_link_t noticed; /* Links whose owner should send on them */
    ucs_list_link_t down; /* Links that wait to be destroyed */
    ucs_list_link_t stopping; /* Links that are down, and wait for the NIC */
    ucs_list_link_t controls; /* Control datagrams that wait to be handled */
    unsigned num_controls;

    struct {
        int has_any; /* A queue may have a link in it */
        int may_resume; /* Something has come free since they were last served
                         */
        uct_ccbuf_link_queue_t queues[UCT_CCBUF_RESOURCE_LAST];
    } waiters;

    uct_ccbuf_pool_t pools[UCT_CCBUF_POOL_LAST];
    struct {
        uct_ccbuf_budget_t budget; /* In pages */
        uct_ccbuf_share_t shares[UCT_CCBUF_POOL_LAST];
        unsigned wanted; /* A bit for each pool that has run out, and should
                            grow */
        unsigned capped; /* A bit for each that could not grow in this period */
        uct_ccbuf_buffer_t *stale; /* Leases that wait for a new key */
        int should_shrink;
        int has_warned;
        uct_ccbuf_timer_t timer;
    } memory;

    struct {
        uct_ccbuf_budget_t budget; /* In receives */
        uct_ccbuf_timer_t timer;
    } receives;

    struct {
        uct_ccbuf_qp_spare_t qps[UCT_CCBUF_MAX_SPARES]; /* The oldest first */
        uct_ccbuf_time_t expiries[UCT_CCBUF_MAX_SPARES];
        unsigned count;
        uct_ccbuf_timer_t timer;
    } spares;

    struct {
        const char *fault; /* Why no link can work just now, or NULL */
        int is_dead; /* The fault is final */
        int is_news; /* The owner has not yet been told of it */
        uct_ccbuf_time_t
                port_deadline; /* When a port that is down is given up */
        uct_ccbuf_timer_t timer;
        uct_ccbuf_listener_t listener;
    } health;

    struct {
        uint64_t rejected; /* Datagrams and frames that failed a check */
        uint64_t retransmissions;
    } counters;

    uct_ccbuf_link_params_t params;
    uct_ccbuf_alarm_t alarm;
    uct_ccbuf_keyring_t *keyring; /* NULL in open mode */
    uct_ccbuf_time_t
            deaf_until[2]; /* To answers, and to offers: see admission.c */
    uct_ccbuf_port_t port;
    uint64_t id; /* Random; peers know the iface by it */
    uint64_t next_link_id;
    char name[UCT_CCBUF_NAME_SIZE]; /* host:pid */
    int is_closing;

    struct {
        union {
            uct_ccbuf_qp_t
                    qp; /* With a socket, it only says that there is room */
            uct_ccbuf_efa_qp_t srd; /* On an EFA; it starts with qp */
        };
        uct_ccbuf_socket_t socket;
        uct_ccbuf_shmem_t buffers; /* Of its receives */
        size_t max_length;
        uct_ccbuf_ah_cache_t ah_cache;
    } dgram;
    uct_ccbuf_cq_t cq;
} uct_ccbuf_link_iface_t;

#endif

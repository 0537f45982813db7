/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An iface: one transport on one port, for one worker. It owns the table of
 * peers, the budgets, and all that waits for its owner. Its lock covers all of
 * that. Here is only the state, so that every part of the protocol can see it.
 */

#ifndef UCT_CCBUF_IFACE_H_
#define UCT_CCBUF_IFACE_H_

#include <uct/ib/ccbuf/link/link.h>
#include <uct/ib/ccbuf/mem/copy_queue.h>
#include <ucs/datastruct/khash.h>
#include <ucs/datastruct/mpool.h>

/* Spare messages come in sizes that double, from the least to the longest frame
 */
#define UCT_CCBUF_INBOX_SIZES 8

typedef struct uct_ccbuf_iface uct_ccbuf_iface_t;
typedef struct uct_ccbuf_peer uct_ccbuf_peer_t;


typedef struct {
    size_t max_short;
    size_t max_bcopy;
    size_t rx_headroom; /* Before a message that its handler may keep */
    size_t am_alignment; /* Of a message; 0 unless asked for */
    size_t am_align_offset;
    uint32_t am_window; /* The most credit for one peer, in units */
    size_t am_backlog; /* The same for all peers together */
    int relays_events; /* Our thread runs event_fd's handler in place of UCX's
                        */
    int is_netdev; /* It is named after a network interface */
    double copy_bandwidth;
    unsigned copy_threads; /* As the setting has it */
    uint64_t node; /* UCX's id of the running kernel */
    uct_ccbuf_time_t async_interval;
    uct_ccbuf_time_t linger;
    uct_ccbuf_time_t stall_timeout;
    ucs_region_table_t *regions; /* The memory that peers may reach */
    uct_ccbuf_gpu_t *gpu; /* The domain's, or NULL */

    /* Has the process's other ifaces give up links; called without the lock */
    void (*reclaim_others)(const uct_ccbuf_iface_t *iface, unsigned count,
                           int takes_busy);
} uct_ccbuf_iface_params_t;


KHASH_DECLARE(uct_ccbuf_peers, uint64_t, uct_ccbuf_peer_t *)
KHASH_DECLARE(uct_ccbuf_gpu_runs, uint64_t, struct uct_ccbuf_gpu_run *)


struct uct_ccbuf_iface {
    uct_ccbuf_link_iface_t super;
    unsigned polls; /* Counts the owner's progress calls; read without the lock
                     */
    uct_ccbuf_iface_params_t params;

    khash_t(uct_ccbuf_peers) peers; /* By the id of their iface */
    khash_t(uct_ccbuf_gpu_runs) gpu_runs; /* Of all peers, since few have any */
    ucs_list_link_t runnable; /* Peers that may have something to send */

    /* What waits for the owner's progress call */
    ucs_list_link_t backlog; /* Messages */
    ucs_list_link_t done; /* Ops */
    ucs_list_link_t failed; /* Endpoints to report */
    ucs_list_link_t dispatch; /* Endpoints whose pending requests may go on */
    struct uct_ccbuf_ep *dispatching; /* The one whose request is running */

    ucs_list_link_t dirty; /* Endpoints that a flush may have to wait for */
    int has_written; /* A remote flush has work on an endpoint that is not dirty
                      */

    struct uct_ccbuf_op
            *free_ops; /* Taken from the pool below, and ready for use */
    ucs_mpool_t ops, frags, replies, chunks, buffers;
    void *scratch; /* One of buffers, for the next op to take */

    /* What the iface has sent or asked for, in bytes of payload, by route */
    struct {
        uint64_t in_frames;
        uint64_t by_rdma[2][2]; /* By whether the NIC reaches the local, and the
                                   remote, memory */
        uint64_t credit_stalls; /* Messages that were refused for lack of credit
                                 */
    } counters;

    struct {
        uct_ccbuf_budget_t budget; /* Of credit for active messages, in units */
        uct_ccbuf_timer_t timer; /* Ends the budget's periods */
        struct uct_ccbuf_message *spares[UCT_CCBUF_INBOX_SIZES];
        size_t spare_bytes;
    } inbox;

    struct {
        uct_ccbuf_copy_queue_t *queue;
        ucs_list_link_t chunks; /* Those that were given to it, until progress
                                   has seen them done */
    } copies;

    struct {
        uct_ccbuf_budget_t budget; /* Of our chunks that peers hold */
        ucs_list_link_t waiters; /* Peers that want one of ours, in turn */
        ucs_list_link_t holders; /* Peers whose chunks we hold */
        uct_ccbuf_timer_t timer; /* Returns those that lie idle */
    } leases;

    struct {
        ucs_list_link_t watched; /* Peers that we may be waiting for */
        uct_ccbuf_time_t interval;
        uct_ccbuf_timer_t timer; /* For those */
        uct_ccbuf_timer_t idle_timer; /* For all others */
        int has_warned_of_credit;
    } keepalive;

    struct {
        ucs_list_link_t incoming,
                outgoing; /* Peers that wait for a link, by who asked */
        unsigned count; /* In both lists */
        int is_running; /* A thread is in a set-up call, perhaps without the
                           lock */
        int is_short; /* No link can be made until one is destroyed, or the
                         timer fires */
        int is_outgoing_turn;
        unsigned retries; /* Since a link was last made */
        uct_ccbuf_time_t short_since; /* Or 0 */
        uct_ccbuf_timer_t timer;
    } connect;

    struct {
        uct_ccbuf_handler_t on_timer, on_completion, on_socket;
        int event_fd;
        int is_armed; /* The completion queue is */
        int wants_signal; /* The owner has armed event_fd */
        int is_signalled;
        unsigned progress_flags; /* What its worker progresses; atomic */
        int has_news; /* The thread did work since the owner last armed */
        unsigned polls; /* As of the thread's last look */
        uct_ccbuf_time_t looked_at, period;
    } async;

    uct_ccbuf_abi_iface_ops_t internal_ops;
    ucs_list_link_t in_process;
    uint64_t number; /* How many ifaces the process had opened before it */

    /* A handler reads the first while the lock is free, when another thread may
     * poll */
    uint64_t owner_packet[UCT_CCBUF_POLL_BUFFER / sizeof(uint64_t)];
    uint64_t packet[UCT_CCBUF_POLL_BUFFER / sizeof(uint64_t)];

    /* Frames that will share a packet; see frame_tx.h */
    struct {
        uct_ccbuf_peer_t *peer; /* Or NULL */
        size_t length;
        size_t bulk; /* Bytes in the chunks that these frames stand for */
        unsigned flags; /* UCT_CCBUF_LINK_xx */
        uint8_t frames[UCT_CCBUF_MAX_FRAME];
    } outbox;
};


static inline uct_ccbuf_iface_t *uct_ccbuf_iface(uct_iface_h iface)
{
    return (uct_ccbuf_iface_t *)iface;
}

static UCS_F_ALWAYS_INLINE int uct_ccbuf_iface_lock(uct_ccbuf_iface_t *iface)
{
    return uct_ccbuf_lock(&iface->super.lock);
}

static UCS_F_ALWAYS_INLINE void uct_ccbuf_iface_unlock(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_unlock(&iface->super.lock);
}

/* Whether there are callbacks for the owner to make */
static inline int uct_ccbuf_iface_has_callbacks(uct_ccbuf_iface_t *iface)
{
    return !ucs_list_is_empty(&iface->backlog) ||
           !ucs_list_is_empty(&iface->done) ||
           !ucs_list_is_empty(&iface->failed) ||
           !ucs_list_is_empty(&iface->dispatch);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What all links of one iface share: the completion queue, the datagram queue
 * pair, the pools that sends are staged in, and the timer.
 *
 * The hub never calls upwards. A link that needs its owner's attention goes on
 * the noticed list. The caller provides the locking.
 */

#ifndef UCT_CCBUF_HUB_H_
#define UCT_CCBUF_HUB_H_

#include "clock.h"
#include "keyring.h"
#include "list.h"
#include "paths.h"

#include <uct/ib/ccbuf/hw/events.h>
#include <uct/ib/ccbuf/wire/control.h>
#include <ucs/datastruct/khash.h>
#include <sys/queue.h>

/* Send buffers of this size hold datagrams, short frames and atomics' results
 */
#define UCT_CCBUF_CELL_SIZE UCT_CCBUF_MAX_CONTROL


typedef struct uct_ccbuf_link uct_ccbuf_link_t;
typedef struct uct_ccbuf_link_ops uct_ccbuf_link_ops_t;


typedef struct {
    const uct_ccbuf_link_ops_t *link_ops;
    uct_ccbuf_backend_t backend;
    int use_blueflame;
    int has_nic_atomics;
    unsigned max_inline;
    unsigned tx_length; /* Per link */
    unsigned rx_length; /* Per link; a power of two */
    size_t ring_size; /* Per link; a power of two */
    unsigned max_links;
    unsigned dgram_tx_length;
    unsigned dgram_rx_length; /* A power of two */
    size_t am_backlog; /* The credit for active messages of all links, in units
                        */
    unsigned staging_chunks;
    uct_ccbuf_terms_t terms;
    uct_ccbuf_seal_params_t seal;
    uct_ccbuf_time_t connect_timeout;
    uct_ccbuf_time_t peer_timeout;
    uct_ccbuf_time_t port_timeout;
    double rc_timeout;
    unsigned rc_retry_count;
    ucs_log_level_t failure_level; /* For peers that go away */
} uct_ccbuf_hub_params_t;


/* A peer's datagram queue pair, and the way there */
typedef struct {
    uint64_t iface_id;
    uint32_t qpn;
    uct_ccbuf_port_addr_t port;
} uct_ccbuf_peer_t;


/* What all links send with, and so may have to wait for */
typedef enum {
    UCT_CCBUF_RESOURCE_QUEUE, /* Completion credits, and on UD the queue pair */
    UCT_CCBUF_RESOURCE_CELLS,
    UCT_CCBUF_RESOURCE_FRAMES,
    UCT_CCBUF_RESOURCE_CHUNKS,
    UCT_CCBUF_RESOURCE_LAST
} uct_ccbuf_resource_t;


KHASH_DECLARE(uct_ccbuf_links, uint64_t, uct_ccbuf_link_t *)


typedef struct {
    int needs_attention; /* Read without the lock; the layer above clears it */
    int has_events; /* Beside completions; read without the lock */
    void *link_state; /* What the links of this kind share */
    int has_starved; /* One of those lists may have a link */
    int may_feed; /* And something has been freed since they were last served */
    STAILQ_HEAD(, uct_ccbuf_link)
    starved[UCT_CCBUF_RESOURCE_LAST]; /* Links that wait, in order */
    ucs_list_link_t noticed;
    ucs_list_link_t timed; /* Links that repeat a control datagram */
    uct_ccbuf_pool_t cells, frames, chunks;
    size_t am_promised; /* All links' windows, and messages that outlive theirs
                         */
    unsigned spare_receives; /* Completion credits that links may borrow */

    uct_ccbuf_time_t deadline; /* When uct_ccbuf_hub_expire() is due */
    uct_ccbuf_time_t alarm; /* When timer_fd fires */
    int is_watched; /* Someone checks the deadline, so it needs no alarm */
    int timer_fd;

    uct_ccbuf_hub_params_t params;
    uct_ccbuf_keyring_t *keyring; /* NULL in open mode */
    void *bounce; /* Private; holds a sealed frame or a chunk */
    uct_ccbuf_port_t port;
    uint64_t id;
    uint64_t next_conn_id;
    char name[UCT_CCBUF_NAME_SIZE];
    int is_closing;
    int is_dead; /* Its queues are of no more use */
    const char *fault; /* Why no link can work just now, or NULL */
    uct_ccbuf_time_t port_deadline; /* When a port that is down is given up */
    uct_ccbuf_listener_t listener;
    struct {
        uint64_t rejected; /* Datagrams and frames that failed a check */
        uint64_t retransmissions;
    } counters;
    khash_t(uct_ccbuf_links) links; /* Those not down, by the peer's iface */
    uct_ccbuf_paths_t paths;

    struct {
        uct_ccbuf_qp_t qp;
        uct_ccbuf_shmem_t buffers;
        size_t max_length;
    } dgram;
    uct_ccbuf_cq_t cq;
} uct_ccbuf_hub_t;


ucs_status_t uct_ccbuf_hub_init(uct_ccbuf_hub_t *hub,
                                const uct_ccbuf_port_t *port,
                                const uct_ccbuf_hub_params_t *params);


/* All links must have been destroyed */
void uct_ccbuf_hub_cleanup(uct_ccbuf_hub_t *hub);


/* Needs no lock, and leaves hub->alarm as it is */
void uct_ccbuf_hub_set_timer(const uct_ccbuf_hub_t *hub, uct_ccbuf_time_t when);


/* What a link's window for active messages should be, given what it is */
uint16_t uct_ccbuf_hub_am_share(const uct_ccbuf_hub_t *hub, size_t window);


int uct_ccbuf_hub_has(uct_ccbuf_hub_t *hub, uct_ccbuf_resource_t resource);


/* After links have left the starved lists */
void uct_ccbuf_hub_update_starved(uct_ccbuf_hub_t *hub);


static inline void uct_ccbuf_hub_attend(uct_ccbuf_hub_t *hub)
{
    __atomic_store_n(&hub->needs_attention, 1, __ATOMIC_RELAXED);
}

/* A send has completed, or a link has ended: let the starved links try again */
static inline void uct_ccbuf_hub_feed(uct_ccbuf_hub_t *hub)
{
    if (ucs_unlikely(hub->has_starved)) {
        hub->may_feed = 1;
        uct_ccbuf_hub_attend(hub);
    }
}

static inline void
uct_ccbuf_hub_set_alarm(uct_ccbuf_hub_t *hub, uct_ccbuf_time_t when)
{
    hub->alarm = when;
    uct_ccbuf_hub_set_timer(hub, when);
}

static inline void
uct_ccbuf_hub_wake_at(uct_ccbuf_hub_t *hub, uct_ccbuf_time_t when)
{
    if (when < hub->deadline) {
        hub->deadline = when;
    }

    if (!hub->is_watched && (when < hub->alarm)) {
        uct_ccbuf_hub_set_alarm(hub, when);
    }
}

/* The pool with the smallest buffers that hold this much */
static inline uct_ccbuf_pool_t *
uct_ccbuf_hub_pool(uct_ccbuf_hub_t *hub, size_t length)
{
    if (length <= UCT_CCBUF_CELL_SIZE) {
        return &hub->cells;
    }

    return (length <= hub->frames.size) ? &hub->frames : &hub->chunks;
}

#endif

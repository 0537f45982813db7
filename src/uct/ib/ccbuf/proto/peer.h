/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * All that an iface has to do with one peer iface: credit, request numbers,
 * leases, the queue of ops, and the endpoints. It has at most one link, and
 * outlives it: a link that was closed by agreement is made again at the next
 * operation.
 *
 * Whatever cannot go out for lack of room waits here. A peer that is
 * "scheduled" has all of that tried again before the progress call ends;
 * peer_sched.h does the trying.
 */

#ifndef UCT_CCBUF_PEER_H_
#define UCT_CCBUF_PEER_H_

#include "iface.h"

#include <uct/ib/ccbuf/flow/credit.h>
#include <ucs/sys/math.h>

/* Why an endpoint's next operation cannot simply go out. With no bit set, it
 * can. */
enum {
    /* In an endpoint */
    UCT_CCBUF_GATE_CONFIRMED =
            1 << 0, /* It has sent nothing untracked since its last flush */
    UCT_CCBUF_GATE_PENDING = 1 << 1, /* Pending requests go first */
    UCT_CCBUF_GATE_FENCE   = 1 << 2, /* Earlier ops must finish */
    UCT_CCBUF_GATE_FAILED  = 1 << 3,
    UCT_CCBUF_GATE_LOST    = 1
                          << 4, /* Its idle link failed; so will its next use */

    /* In a peer */
    UCT_CCBUF_GATE_NO_LINK = 1 << 5, /* And none has been asked for */
    UCT_CCBUF_GATE_NOT_UP  = 1 << 6, /* A link is being made, or closed */
    UCT_CCBUF_GATE_QUEUE   = 1 << 7, /* Queued ops go first */
    UCT_CCBUF_GATE_DRAINING =
            1 << 8, /* The link is to be closed, once its work is done */
    UCT_CCBUF_GATE_PEER_LEFT = 1 << 9,

    /* The next operation clears these, so that the hot path need not record its
     * use */
    UCT_CCBUF_GATE_FRESH =
            1 << 10, /* We asked for the link, and have not used it yet */
    UCT_CCBUF_GATE_UNUSED =
            1 << 11, /* Since the last uct_ccbuf_peer_was_used() */
    UCT_CCBUF_GATE_IDLE = 1 << 12, /* For long, or it drains; a time-out is then
                                      told at its next use */

    /* In a peer. Operations are admitted, but not by the hot entry points. */
    UCT_CCBUF_GATE_OUTBOX = 1 << 13, /* Its frames go to the iface's outbox */
    UCT_CCBUF_GATE_CHUNKS =
            1 << 14, /* Outgoing chunks wait, and their frames go first */

    UCT_CCBUF_GATE_USE = UCT_CCBUF_GATE_FRESH | UCT_CCBUF_GATE_UNUSED |
                         UCT_CCBUF_GATE_IDLE,
    /* Those that pass with time */
    UCT_CCBUF_GATE_WAIT = UCT_CCBUF_GATE_FENCE | UCT_CCBUF_GATE_NOT_UP |
                          UCT_CCBUF_GATE_QUEUE | UCT_CCBUF_GATE_DRAINING
};


/* What a link needs to leave atomics on shared memory to the peer's NIC */
#define UCT_CCBUF_NIC_ATOMIC_CAPS \
    (UCT_CCBUF_CAP_READ | UCT_CCBUF_CAP_WRITE | UCT_CCBUF_CAP_ORDERED_WRITES | \
     UCT_CCBUF_CAP_ORDERED_COMPLETIONS | UCT_CCBUF_CAP_DIRECT | \
     UCT_CCBUF_CAPS_ATOMICS)


/* As the initiator, on the present link */
typedef struct {
    uct_ccbuf_credit_tx_t credit;
    uint32_t requests, answered;
    uint32_t finished; /* Fragments of the user's */
    uint32_t drain_mark; /* Covers all that was sent before the link began to
                            drain */
    uint16_t gets; /* Requests for which the peer reads only as it replies */
    uint8_t staged; /* Chunks of the initiator's pool that it holds */
    uint8_t has_drain_mark;
    uint64_t gets_start, gets_end; /* A range that covers those gets */
} uct_ccbuf_peer_tx_t;


/* As the target, on the present link */
typedef struct {
    uint32_t executed, answered; /* Requests */
    uint32_t direct_limit; /* Shorter messages may go straight to their handler
                            */
    unsigned polls; /* The iface's, as of the last such message */
    uint16_t ack_period; /* Its number, which wraps */
    uint8_t prompt_acks; /* In that period */
    uint8_t recall; /* A uct_ccbuf_recall_t */
    uint16_t writing; /* Replies whose chunk may still be on its way to the user
                       */
    uint16_t packets; /* As of the last uct_ccbuf_peer_was_used() */
} uct_ccbuf_peer_rx_t;


/* What keepalive.c saw at its last look */
typedef struct {
    uint32_t progress; /* A digest of how far the work had come */
    uint32_t silent_looks;
    uint32_t stalled_looks;
    uint16_t received; /* Packets */
} uct_ccbuf_peer_watch_t;


/* See gpu_run.h */
typedef enum {
    UCT_CCBUF_RUN_PUT_OUT, /* As the initiator */
    UCT_CCBUF_RUN_GET_IN,
    UCT_CCBUF_RUN_PUT_IN, /* As the target */
    UCT_CCBUF_RUN_GET_OUT,
    UCT_CCBUF_RUN_LAST
} uct_ccbuf_gpu_run_kind_t;


struct uct_ccbuf_peer {
    uct_ccbuf_iface_t *iface;
    uct_ccbuf_link_t *link; /* Or NULL */
    unsigned gate;
    uint8_t is_blocked; /* Something waits, so any event of its link schedules
                           it */
    uint8_t batched; /* 0, or one more than the frames of an open batch */
    uint8_t has_replied : 1; /* Since a queued op last went out, so the queue
                            goes first */
    uint8_t owes_control : 1; /* Credit or leases found no room, and go first */
    uint8_t gpu_runs : UCT_CCBUF_RUN_LAST; /* A bit for each that it has */
    uint8_t has_nic_atomics; /* For 64 bits of shared memory; a CPU then never
                                serves those */

    uct_ccbuf_peer_tx_t tx;
    uct_ccbuf_peer_rx_t rx;
    uct_ccbuf_credit_rx_t inbox; /* It outlives the link while messages wait */
    uct_ccbuf_limits_t limits; /* The peer's, once the link is bound */
    uct_ccbuf_peer_watch_t watch;
    unsigned live_eps; /* Those that have not failed */

    ucs_list_link_t queue; /* Ops that are not all sent, in order */
    ucs_list_link_t
            marks; /* Flushes and checks that wait for the link, in order */
    ucs_list_link_t posted; /* Fragments with the NIC */
    ucs_list_link_t requests; /* Fragments with the peer, in order */
    ucs_list_link_t replies; /* Ours, that wait for room */
    ucs_list_link_t eps;
    ucs_list_link_t
            waiting; /* Endpoints with pending requests that cannot go on */
    struct uct_ccbuf_message *partial; /* A message that lacks its last parts */
    struct uct_ccbuf_lease_client *leases; /* NULL until we have bulk data */
    struct uct_ccbuf_lease_server *grants; /* NULL until the peer has */
    uct_ccbuf_link_control_t
            *hello; /* The peer's request, while it waits for a link */

    ucs_list_link_t in_runnable;
    ucs_list_link_t in_watch; /* With a link: the watched peers. Without: a
                                 connect list. */
    uct_ccbuf_peer_addr_t addr;
};


/* NULL if there is none */
uct_ccbuf_peer_t *
uct_ccbuf_peer_find(const uct_ccbuf_iface_t *iface, uint64_t iface_id);


/* Find or make it. NULL, with a log line, if there is no memory, or its id is
 * taken. */
uct_ccbuf_peer_t *
uct_ccbuf_peer_get(uct_ccbuf_iface_t *iface, const uct_ccbuf_peer_addr_t *addr);


/* It must have no link and no endpoints */
void uct_ccbuf_peer_destroy(uct_ccbuf_peer_t *peer);


/* Whether either side has used the link since the last call */
int uct_ccbuf_peer_was_used(uct_ccbuf_peer_t *peer);


static inline void uct_ccbuf_peer_schedule(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_enlist(&peer->iface->runnable, &peer->in_runnable);
    uct_ccbuf_link_iface_add_work(&peer->iface->super);
}

/* Something has happened on its link */
static UCS_F_ALWAYS_INLINE void uct_ccbuf_peer_unblock(uct_ccbuf_peer_t *peer)
{
    if (ucs_unlikely(peer->is_blocked)) {
        uct_ccbuf_peer_schedule(peer);
    }
}

/* We have begun to wait for the peer, and must notice if it is gone */
static inline void uct_ccbuf_peer_watch(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_iface_t *iface = peer->iface;

    uct_ccbuf_enlist(&iface->keepalive.watched, &peer->in_watch);
    uct_ccbuf_alarm_start(&iface->super.alarm, &iface->keepalive.timer,
                          iface->keepalive.interval);
}

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_peer_has_credit(const uct_ccbuf_peer_t *peer)
{
    return uct_ccbuf_credit_tx_left(&peer->tx.credit) > 0;
}

/* The most that one chunk carries, in either direction */
static inline size_t uct_ccbuf_peer_chunk_size(const uct_ccbuf_peer_t *peer)
{
    return ucs_min(peer->limits.chunk_size,
                   peer->iface->super.params.limits.chunk_size);
}

static inline int uct_ccbuf_peer_is_open(const uct_ccbuf_peer_t *peer)
{
    return (peer->link != NULL) && uct_ccbuf_link_is_open(peer->link);
}

#endif

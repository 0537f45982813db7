/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A link is a reliable, ordered stream of packets to one peer iface. It may
 * also do RDMA, as its capability bits say. It knows nothing of what the
 * packets mean.
 *
 * This is all that the protocol sees of links. The calls on the data path are
 * the operations in uct_ccbuf_link_ops_t; dispatch.h makes them direct calls
 * where the kind of link is a constant. Nothing here calls upwards: the owner
 * polls for events, and takes links off the iface's lists.
 *
 * The caller holds the iface's lock. The calls marked "set-up" give it up for a
 * while. Only one thread at a time may be in any of them.
 */

#ifndef UCT_CCBUF_LINK_H_
#define UCT_CCBUF_LINK_H_

#include "link_iface.h"

#include <uct/ib/ccbuf/flow/handshake.h>
#include <ucs/datastruct/string_buffer.h>

/* For reserve and commit */
enum {
    /* The doorbell may wait for a push */
    UCT_CCBUF_LINK_BATCH = UCT_CCBUF_WR_BATCH,
    /* Reserve only if the packet can be written straight into its work request
     */
    UCT_CCBUF_LINK_IN_PLACE = UCT_CCBUF_WR_IN_PLACE,
    /* No reply will confirm this packet, so marks must cover it */
    UCT_CCBUF_LINK_CONFIRM = 1 << 8,
    /* With IN_PLACE, for a sealed link: the packet goes from the cipher
     * straight into its work request */
    UCT_CCBUF_LINK_SEALED = 1 << 9
};


/* What a mark waits for */
typedef enum {
    UCT_CCBUF_MARK_ARRIVED, /* Earlier RDMA, and packets to be confirmed, have
                               reached the peer */
    UCT_CCBUF_MARK_PLACED, /* And the writes are in its memory, not only in its
                              NIC */
    UCT_CCBUF_MARK_TAKEN, /* And the peer's CPU has polled those packets */
    UCT_CCBUF_MARK_ALIVE, /* The peer has answered something that is sent now */
    UCT_CCBUF_MARK_QUIET /* The NIC is done with earlier RDMA. It never waits
                            for the peer's CPU. */
} uct_ccbuf_mark_type_t;


typedef enum {
    UCT_CCBUF_EVENT_NONE, /* The completion queue is empty */
    UCT_CCBUF_EVENT_PACKET, /* One has arrived */
    UCT_CCBUF_EVENT_SENT, /* There may be room again, or a mark may have passed
                           */
    UCT_CCBUF_EVENT_INTERNAL /* The links have dealt with it */
} uct_ccbuf_event_type_t;


typedef struct {
    uct_ccbuf_link_t *link;
    void *data; /* PACKET: in private memory. SENT: the context of finished
                   RDMA, or NULL. */
    size_t length;
} uct_ccbuf_event_t;


/* A packet between its reserve and its commit */
typedef struct {
    void *data;
    uct_ccbuf_buffer_t *buffer;
} uct_ccbuf_link_tx_t;


/* A control datagram that has arrived */
typedef struct {
    ucs_list_link_t in_iface;
    uct_ccbuf_control_t parsed;
    uct_ccbuf_reject_t reason; /* Why we cannot take it, if so */
    int knows_us; /* Its sender has shown that it has our address */
    int is_verified; /* It is an offer, and authentic */
    uct_ccbuf_link_keys_t
            *keys; /* What reading that gave, until a link takes it */
    uct_ccbuf_addr_tail_t sender;
    uct_ccbuf_sealed_control_t bytes; /* As they came */
} uct_ccbuf_link_control_t;


typedef struct {
    const uct_ccbuf_peer_addr_t *addr;
    const uct_ccbuf_link_control_t
            *hello; /* The peer's request, to be handled next; or NULL */
    unsigned reclaimable; /* Links that the caller could close in this one's
                             stead */
    int offers_no_credit;
} uct_ccbuf_link_request_t;


/*
 * One kind of link. Where a call finds no room, a later event of that link, or
 * its turn among the iface's waiters, says when to try again.
 */
struct uct_ccbuf_link_ops {
    const char *name;
    uct_ccbuf_transport_t transport;
    size_t size; /* Of the object that starts with the link */
    unsigned caps; /* The most that it can offer */
    /* Receives that each link is sure of; 0 if the links share one queue pair
     */
    unsigned min_receives;
    /* Closing a link does not stop the peer's RDMA from reaching our memory */
    int has_late_rdma;

    /* Whether a packet of this length could be reserved after this many posts
     */
    int (*has_room)(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                    size_t length, int posts);

    /* Where to write a packet, or NULL. It may be shared memory: never read it
     * back. */
    void *(*reserve)(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                     size_t length, unsigned flags, uct_ccbuf_link_tx_t *tx);

    /* Seal and send the reserved packet. No other call on the iface may come in
     * between. */
    void (*commit)(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                   size_t length, unsigned flags,
                   const uct_ccbuf_link_tx_t *tx);

    /* Ring the doorbell for a batch */
    void (*push)(uct_ccbuf_link_t *link);

    /* RDMA; only on a link with the capability */
    int (*can_post)(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link);
    void (*post)(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                 const uct_ccbuf_wr_t *wr);

    /* Later work waits for the reads and atomics that are posted; as post */
    void (*fence)(uct_ccbuf_link_t *link);

    /* Returns 0 if there is no room. Otherwise an event follows once the mark
     * has passed. */
    int (*mark)(uct_ccbuf_link_t *link, uct_ccbuf_mark_type_t type,
                uint32_t *mark_p);

    /* It still answers when the link is down */
    int (*has_passed)(const uct_ccbuf_link_t *link, uint32_t mark);

    /* Whether UCT_CCBUF_MARK_ARRIVED would have nothing to wait for */
    int (*has_arrived)(const uct_ccbuf_link_t *link);

    /* Whether the NIC is known to be done with all RDMA; if not, with ask, find
     * out */
    int (*is_quiet)(uct_ccbuf_link_t *link, int ask);

    /* Take one event. buffer is private, and holds UCT_CCBUF_POLL_BUFFER bytes.
     */
    uct_ccbuf_event_type_t (*poll)(uct_ccbuf_backend_t backend,
                                   uct_ccbuf_link_iface_t *iface, void *buffer,
                                   uct_ccbuf_event_t *event);

    /* Acknowledge what has come at the next send_own, unless a packet does so
     * first */
    void (*owe_ack)(uct_ccbuf_link_t *link);

    /* Send the link's own acknowledgements, credit and retransmissions; 0 if
     * some must wait */
    int (*send_own)(uct_ccbuf_link_t *link);

    /* Have the link fail, in time, if the peer is gone. silence is how long the
     * owner has waited for it with no packet, or 0. */
    void (*probe)(uct_ccbuf_link_t *link, uct_ccbuf_time_t silence);

    /* Packets so far, in each direction */
    void (*count)(const uct_ccbuf_link_t *link, uint16_t *sent_p,
                  uint16_t *received_p);

    /* Its credits and its queue, for a person */
    void (*describe)(const uct_ccbuf_link_t *link, ucs_string_buffer_t *text);

    /* The receives and the bytes of shared memory that are set aside for it;
     * NULL if the links share one queue pair */
    void (*holds)(const uct_ccbuf_link_t *link, size_t *receives_p,
                  size_t *bytes_p);

    /* The rest is for link/ itself. open, bind and close are set-up. */
    ucs_status_t (*iface_open)(uct_ccbuf_link_iface_t *iface);
    void (*iface_close)(uct_ccbuf_link_iface_t *iface); /* May be NULL */
    /* level is for a lack of resources */
    ucs_status_t (*open)(uct_ccbuf_link_t *link, ucs_log_level_t level);
    void (*offer)(const uct_ccbuf_link_t *link, uct_ccbuf_offer_t *offer);
    /* UCS_ERR_INVALID_PARAM, with no log line, for a malformed offer */
    ucs_status_t (*bind)(uct_ccbuf_link_t *link,
                         const uct_ccbuf_offer_t *offer);
    void (*stop)(uct_ccbuf_link_t
                         *link); /* From now on it has no room, and no events */
    void (*close)(uct_ccbuf_link_t *link); /* After stop; may be NULL */
};


/* A packet is read to where its first frame is aligned */
#define UCT_CCBUF_POLL_BUFFER (UCT_CCBUF_MAX_FRAME + 8)


struct uct_ccbuf_link {
    uct_ccbuf_link_iface_t *iface;
    void *owner;
    const uct_ccbuf_peer_addr_t
            *addr; /* The owner's, which outlives the link */
    uct_ccbuf_link_keys_t *keys; /* NULL in open mode */
    uint16_t max_packet; /* Without the link's own header, and the seal */
    uint16_t max_direct_inline; /* The longest inline write; 0 without
                                   UCT_CCBUF_CAP_DIRECT */
    uint8_t caps; /* UCT_CCBUF_CAP_xx, once it is bound */
    uint8_t seal_size; /* 0 in open mode */
    uint8_t is_recalled; /* One end needs the link's resources for another peer
                          */
    uint8_t was_refused
            : 1; /* It has failed because the peer's NIC refused a key
                  */
    uint8_t awaits_nic : 1; /* Set by stop, if it cannot be closed until
                           uct_ccbuf_link_let_go() */
    uint8_t reason; /* What the peer is told if it fails */
    uint8_t offers_no_credit; /* Its handshake gives 0 for the limits' am_window
                               */
    uint8_t waits_for; /* A bit for each queue of waiters that it is in */
    ucs_status_t status; /* Why it is down; UCS_OK if nothing was lost */
    uint32_t repeat_interval; /* Of its control datagram */
    uct_ccbuf_handshake_t handshake;
    uct_ccbuf_timer_t repeat_timer;
    uct_ccbuf_time_t requested_at; /* When we first sent the datagram that is,
                                      or was, repeated */
    uct_ccbuf_ah_entry_t
            *ah; /* Leads to the peer's datagram queue pair, or NULL */
    ucs_list_link_t in_links; /* The iface's links, stopping or down */
    ucs_list_link_t in_noticed;
    STAILQ_ENTRY(uct_ccbuf_link) in_waiters[UCT_CCBUF_RESOURCE_LAST];
    char peer_name[UCT_CCBUF_NAME_SIZE];
};


/* Without one an iface has no completion queue and no pools, and only a socket
 */
static inline int
uct_ccbuf_link_iface_has_nic(const uct_ccbuf_link_iface_t *iface)
{
    return iface->params.backend != UCT_CCBUF_BACKEND_SOCKET;
}


/* Of its address */
static inline unsigned
uct_ccbuf_link_iface_flags(const uct_ccbuf_link_iface_t *iface)
{
    return (iface->params.seal.is_sealed ? UCT_CCBUF_ADDR_SEALED : 0) |
           (iface->params.has_socket ? UCT_CCBUF_ADDR_SOCKET : 0) |
           (iface->params.has_ooo ? UCT_CCBUF_ADDR_OOO : 0);
}


/* The flags of its sender's address. One of another mode is not answered. */
static inline unsigned
uct_ccbuf_link_control_flags(const uct_ccbuf_link_iface_t *iface,
                             const uct_ccbuf_link_control_t *control)
{
    return (uct_ccbuf_link_iface_flags(iface) & ~UCT_CCBUF_ADDR_OOO) |
           ((control->parsed.optional_features & UCT_CCBUF_FEATURE_OOO) ?
                    UCT_CCBUF_ADDR_OOO :
                    0);
}


/* Both ends know this before either makes its queue pair: the one that asks
 * from the address, and the other from the request. */
static inline int uct_ccbuf_link_is_ooo(const uct_ccbuf_link_t *link)
{
    return link->iface->params.has_ooo &&
           (link->addr->flags & UCT_CCBUF_ADDR_OOO);
}


/* Whether the iface needs out-of-order placement, and this peer lacks it */
static inline int uct_ccbuf_link_lacks_ooo(const uct_ccbuf_link_t *link)
{
    return link->iface->params.needs_ooo && !uct_ccbuf_link_is_ooo(link);
}


/* The iface's super must be set up, and the rest zero. Neither call takes the
 * lock. */
ucs_status_t uct_ccbuf_link_iface_init(uct_ccbuf_link_iface_t *iface,
                                       const uct_ccbuf_port_t *port,
                                       const uct_ccbuf_link_params_t *params);

void uct_ccbuf_link_iface_cleanup(uct_ccbuf_link_iface_t *iface);


/* Set-up: act on the device's events, and grow or shrink the pools */
void uct_ccbuf_link_iface_maintain(uct_ccbuf_link_iface_t *iface);


/*
 * Set-up: make a link. If request->reclaimable is not 0, or the process has
 * spare queue pairs, a lack of resources gives UCS_ERR_NO_RESOURCE and no log
 * line. After any other error the peer has been refused.
 */
ucs_status_t uct_ccbuf_link_open(uct_ccbuf_link_iface_t *iface,
                                 const uct_ccbuf_link_request_t *request,
                                 uct_ccbuf_link_t **link_p);

/* Set-up: ask the peer for a new link that has its owner. A failure takes it
 * down. */
void uct_ccbuf_link_offer(uct_ccbuf_link_t *link);


/*
 * Set-up: act on a control datagram. link is the one to its sender, or NULL.
 * With awaits_reply, the peer may not close it yet. Returns 1 if the datagram
 * is an authentic request for a new link.
 */
int uct_ccbuf_link_handle_control(uct_ccbuf_link_iface_t *iface,
                                  uct_ccbuf_link_t *link,
                                  uct_ccbuf_link_control_t *control,
                                  int awaits_reply);


/* control may be NULL */
void uct_ccbuf_link_control_free(uct_ccbuf_link_control_t *control);


/* It refers to the datagram. Sealed, only a verified one gives the key. */
static inline uct_ccbuf_peer_addr_t
uct_ccbuf_link_control_sender(const uct_ccbuf_link_iface_t *iface,
                              const uct_ccbuf_link_control_t *control)
{
    const uct_ccbuf_control_head_t *head = &control->parsed.head;

    return (uct_ccbuf_peer_addr_t){head->src_iface, head->src_qpn,
                                   head->src_port,
                                   uct_ccbuf_link_control_flags(iface, control),
                                   &control->sender};
}


/* Set-up, for a link that is down: afterwards the device touches no buffer for
 * it */
void uct_ccbuf_link_close(uct_ccbuf_link_t *link);


/* After close */
void uct_ccbuf_link_destroy(uct_ccbuf_link_t *link);


/* The owner has no more use for a link that is up: it goes down if the peer
 * agrees */
void uct_ccbuf_link_release(uct_ccbuf_link_t *link);


/* The iface is closing, or the link is not yet bound: it goes down as soon as
 * it may */
void uct_ccbuf_link_leave(uct_ccbuf_link_t *link);


/* Log the cause, tell the peer, and take the link down */
void uct_ccbuf_link_fail(uct_ccbuf_link_t *link, ucs_status_t status,
                         const char *format, ...) UCS_F_PRINTF(3, 4);


/* The peer, or the device, broke a rule of the wire format */
void uct_ccbuf_link_violation(uct_ccbuf_link_t *link, const char *what);


/* An object that the link cannot go on without: if there is none, the link
 * fails */
void *uct_ccbuf_link_alloc(uct_ccbuf_link_t *link, ucs_mpool_t *mpool);

/* Takes the link that has waited longest; NULL if none waits, or the resource
 * is still out */
uct_ccbuf_link_t *uct_ccbuf_link_next_waiter(uct_ccbuf_link_iface_t *iface,
                                             uct_ccbuf_resource_t resource);


/* Whether packets may be sent */
static inline int uct_ccbuf_link_is_open(const uct_ccbuf_link_t *link)
{
    return (link->handshake.state >= UCT_CCBUF_STATE_UP) &&
           (link->handshake.state != UCT_CCBUF_STATE_DOWN);
}

static inline const uct_ccbuf_link_ops_t *
uct_ccbuf_link_ops(const uct_ccbuf_link_t *link)
{
    return link->iface->params.ops;
}

/* The owner has a use for the link, so the peer's request to close it is
 * refused */
static inline void uct_ccbuf_link_hold(uct_ccbuf_link_t *link)
{
    link->handshake.is_held = 1;
}

/* Whether each link holds a queue pair and memory, which other peers may need
 */
static inline int
uct_ccbuf_link_iface_is_scarce(const uct_ccbuf_link_iface_t *iface)
{
    return iface->params.ops->min_receives > 0;
}

/* Whether a control datagram has yet to leave the NIC */
static inline int
uct_ccbuf_link_iface_is_sending(const uct_ccbuf_link_iface_t *iface)
{
    return (iface->health.fault == NULL) &&
           (iface->dgram.qp.tx.head != iface->dgram.qp.tx.tail);
}

/* What an endpoint fails with, once the iface has a fault */
static inline ucs_status_t
uct_ccbuf_link_iface_status(const uct_ccbuf_link_iface_t *iface)
{
    return iface->health.is_dead ? UCS_ERR_CONNECTION_RESET :
                                   UCS_ERR_ENDPOINT_TIMEOUT;
}

static inline void uct_ccbuf_link_iface_add_work(uct_ccbuf_link_iface_t *iface)
{
    __atomic_store_n(&iface->has_work, 1, __ATOMIC_RELAXED);
}

static inline void
uct_ccbuf_link_iface_request_setup(uct_ccbuf_link_iface_t *iface)
{
    iface->needs_setup = 1;
    uct_ccbuf_link_iface_add_work(iface);
}

/* The NIC is done with a link that is down, which may now be closed */
static inline void uct_ccbuf_link_let_go(uct_ccbuf_link_t *link)
{
    ucs_list_del(&link->in_links);
    ucs_list_add_tail(&link->iface->down, &link->in_links);
    uct_ccbuf_link_iface_request_setup(link->iface);
}

/* All links are down for good. Those that wait for the NIC do so no longer, and
 * closing them stops it. */
static inline void uct_ccbuf_link_iface_give_up(uct_ccbuf_link_iface_t *iface)
{
    while (!ucs_list_is_empty(&iface->stopping)) {
        uct_ccbuf_link_let_go(
                ucs_list_head(&iface->stopping, uct_ccbuf_link_t, in_links));
    }
}

/* Take back a lease that a peer held when its link ended. If that peer could
 * still read or write it, it gets a new key before anyone else gets it. */
static inline void uct_ccbuf_link_iface_revoke(uct_ccbuf_link_iface_t *iface,
                                               uct_ccbuf_buffer_t *lease)
{
    if (iface->params.ops->has_late_rdma) {
        lease->next         = iface->memory.stale;
        iface->memory.stale = lease;
        uct_ccbuf_link_iface_request_setup(iface);
    } else {
        uct_ccbuf_pool_put(lease);
    }
}

/* Have the owner look at the link, and call its send_own */
static inline void uct_ccbuf_link_notice(uct_ccbuf_link_t *link)
{
    uct_ccbuf_enlist(&link->iface->noticed, &link->in_noticed);
    uct_ccbuf_link_iface_add_work(link->iface);
}

/* A send has completed, or a buffer has come: let the waiting links try again
 */
static inline void uct_ccbuf_link_iface_resume(uct_ccbuf_link_iface_t *iface)
{
    if (ucs_unlikely(iface->waiters.has_any)) {
        iface->waiters.may_resume = 1;
        uct_ccbuf_link_iface_add_work(iface);
    }
}

static inline void
uct_ccbuf_link_wait_for(uct_ccbuf_link_t *link, uct_ccbuf_resource_t resource)
{
    if (!(link->waits_for & UCS_BIT(resource))) {
        link->waits_for |= UCS_BIT(resource);
        STAILQ_INSERT_TAIL(&link->iface->waiters.queues[resource], link,
                           in_waiters[resource]);
    }

    link->iface->waiters.has_any = 1;
}

/* The initiator's pool with the smallest buffers that hold this much */
static inline uct_ccbuf_pool_id_t uct_ccbuf_link_pool_for(size_t length)
{
    return (length <= UCT_CCBUF_CELL_SIZE) ? UCT_CCBUF_POOL_CELLS :
           (length <= UCT_CCBUF_MAX_FRAME) ? UCT_CCBUF_POOL_FRAMES :
                                             UCT_CCBUF_POOL_CHUNKS;
}

static inline int
uct_ccbuf_link_iface_can_grow(const uct_ccbuf_link_iface_t *iface,
                              uct_ccbuf_pool_id_t id)
{
    return (iface->pools[id].count < iface->pools[id].max_count) &&
           !(iface->memory.capped & UCS_BIT(id));
}

/* Whether a pool has a free buffer. If not, it grows in the next set-up, if it
 * can. */
static inline int uct_ccbuf_link_iface_has_buffer(uct_ccbuf_link_iface_t *iface,
                                                  uct_ccbuf_pool_id_t id)
{
    if (ucs_likely(iface->pools[id].free != NULL)) {
        return 1;
    }

    if (uct_ccbuf_link_iface_can_grow(iface, id)) {
        iface->memory.wanted |= UCS_BIT(id);
        uct_ccbuf_link_iface_request_setup(iface);
    }

    return 0;
}

/* Whether there is a buffer to send this much from. If not, the link waits for
 * one. */
static inline int
uct_ccbuf_link_has_buffer(uct_ccbuf_link_t *link, size_t length)
{
    uct_ccbuf_pool_id_t id = uct_ccbuf_link_pool_for(length);

    if (uct_ccbuf_link_iface_has_buffer(link->iface, id)) {
        return 1;
    }

    uct_ccbuf_link_wait_for(link, (uct_ccbuf_resource_t)id);
    return 0;
}

static inline uct_ccbuf_buffer_t *
uct_ccbuf_link_take_buffer(uct_ccbuf_link_iface_t *iface, size_t length)
{
    return uct_ccbuf_pool_take(&iface->pools[uct_ccbuf_link_pool_for(length)]);
}

#endif

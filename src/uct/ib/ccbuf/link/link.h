/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A link is a reliable, ordered stream of frames to one peer iface. This is the
 * part that every kind of link shares: opening, closing and failing.
 *
 * A link that is down has given its queues back, and the device no longer
 * touches any buffer for it. It stays allocated until its owner destroys it.
 */

#ifndef UCT_CCBUF_LINK_H_
#define UCT_CCBUF_LINK_H_

#include "hub.h"

#include <ucs/datastruct/string_buffer.h>

#include <uct/ib/ccbuf/wire/handshake.h>

struct uct_ccbuf_link_ops {
    uct_ccbuf_transport_t transport;
    size_t size; /* Of the object that starts with the link */
    unsigned min_receives; /* Completion credits that each link is sure of */
    int has_rdma; /* It also carries the owner's direct RDMA */

    /* For what all links of a hub share; all three or none */
    ucs_status_t (*hub_open)(uct_ccbuf_hub_t *hub);
    void (*hub_close)(uct_ccbuf_hub_t *hub);
    void (*hub_expire)(uct_ccbuf_hub_t *hub, uct_ccbuf_time_t now);

    ucs_status_t (*open)(uct_ccbuf_link_t *link);
    void (*offer)(const uct_ccbuf_link_t *link, uct_ccbuf_offer_t *offer);
    /* With no log line: UCS_ERR_INVALID_PARAM for a malformed offer,
     * UCS_ERR_UNSUPPORTED if the atomics differ */
    ucs_status_t (*bind)(uct_ccbuf_link_t *link,
                         const uct_ccbuf_offer_t *offer);
    void (*close)(uct_ccbuf_link_t *link);
    void (*count)(const uct_ccbuf_link_t *link, uint16_t *sent_p,
                  uint16_t *received_p);
    /* Whether all that was sent is known to have arrived */
    int (*is_confirmed)(const uct_ccbuf_link_t *link);
    /* The same, of the active messages alone, which is all that a flush asks of
     * the link */
    int (*has_arrived)(const uct_ccbuf_link_t *link);
    /* Acknowledge what has come, at the next service, unless a frame of ours
     * does so first */
    void (*owe_ack)(uct_ccbuf_link_t *link);
    /* Whether all was confirmed, given that the peer has all frames; and how to
     * bring it about
     */
    int (*is_quiet)(const uct_ccbuf_link_t *link);
    void (*settle)(uct_ccbuf_link_t *link);
    /* Have the link fail if the peer's NIC has forgotten it; may be NULL */
    void (*probe)(uct_ccbuf_link_t *link);
    /* Send what the link itself owes. Returns 0 if that must wait. */
    int (*service)(uct_ccbuf_link_t *link);
    /* Its credits and its queue, for a person */
    void (*describe)(const uct_ccbuf_link_t *link, ucs_string_buffer_t *text);
};


struct uct_ccbuf_link {
    uct_ccbuf_hub_t *hub;
    void *owner; /* NULL until the layer above has noticed a peer's link */
    uct_ccbuf_handshake_t handshake;
    ucs_status_t status; /* Why it is down; UCS_OK if nothing was lost */
    uint8_t reason; /* What the peer is told if it fails */
    uint8_t was_refused; /* It has failed because the peer's NIC refused a key
                          */
    uint8_t seal_size; /* 0 in open mode */
    uint8_t has_atomics; /* The peer's NIC executes them */
    uint8_t owes_replies; /* The owner does, so the link may not leave yet */
    uct_ccbuf_terms_t terms; /* The peer's */
    uint16_t first_am_window; /* What our offer says */
    uint16_t am_window; /* This link's part of the hub's am_promised */
    uint8_t starved_of; /* A bit for each queue that it is in */
    uint32_t repeat_interval;
    unsigned max_frame; /* Without the link's own header, and the seal */
    uct_ccbuf_session_t *session; /* NULL in open mode */
    uct_ccbuf_peer_t peer;
    uct_ccbuf_path_t *path;
    ucs_list_link_t noticed, timed;
    STAILQ_ENTRY(uct_ccbuf_link) starved[UCT_CCBUF_RESOURCE_LAST];
    uct_ccbuf_time_t repeat_at, give_up_at;
    char peer_name[UCT_CCBUF_NAME_SIZE];
};


typedef enum {
    UCT_CCBUF_EVENT_NONE, /* The completion queue is empty */
    UCT_CCBUF_EVENT_FRAME, /* A frame has arrived */
    UCT_CCBUF_EVENT_SENT, /* There is room again; context is done, if any */
    UCT_CCBUF_EVENT_CONTROL /* Look at the noticed links before going on */
} uct_ccbuf_event_type_t;


typedef struct {
    uct_ccbuf_link_t *link;
    void *data; /* The frame, in private memory; or the context */
    size_t length;
} uct_ccbuf_event_t;


/* A frame between its begin and its end */
typedef struct {
    void *data; /* Where it starts, with the link's header */
    uct_ccbuf_buffer_t *buffer;
} uct_ccbuf_link_tx_t;


/* Start a connection to a peer that the hub has no link to. It is held. */
ucs_status_t uct_ccbuf_link_connect(uct_ccbuf_hub_t *hub,
                                    const uct_ccbuf_peer_t *peer,
                                    uct_ccbuf_link_t **link_p);


/* A link for a peer that asks for one. job is NULL in open mode. */
ucs_status_t uct_ccbuf_link_create(uct_ccbuf_hub_t *hub,
                                   const uct_ccbuf_peer_t *peer,
                                   const uct_ccbuf_job_key_t *job,
                                   uct_ccbuf_link_t **link_p);


/* Ends the link first, without a word to the peer, if it is not yet down */
void uct_ccbuf_link_destroy(uct_ccbuf_link_t *link);


/* Act on a control datagram that matches the link, and that job has verified */
void uct_ccbuf_link_input(uct_ccbuf_link_t *link,
                          const uct_ccbuf_signed_control_t *datagram,
                          const uct_ccbuf_job_key_t *job);


/* The owner has no more use for a link that is up: close it if the peer agrees
 */
void uct_ccbuf_link_release(uct_ccbuf_link_t *link);


/* The iface is closing */
void uct_ccbuf_link_leave(uct_ccbuf_link_t *link);


/* Log the cause, tell the peer, and take the link down */
void uct_ccbuf_link_fail(uct_ccbuf_link_t *link, ucs_status_t status,
                         const char *format, ...) UCS_F_PRINTF(3, 4);


/* The peer, or the device, broke a rule of the wire format */
void uct_ccbuf_link_violation(uct_ccbuf_link_t *link, const char *what);


/* Runs the timers that are due: the port's, the handshakes' and the links' */
void uct_ccbuf_hub_expire(uct_ccbuf_hub_t *hub, uct_ccbuf_time_t now);


/* Whether frames may be sent */
static inline int uct_ccbuf_link_is_open(const uct_ccbuf_link_t *link)
{
    return (link->handshake.state >= UCT_CCBUF_STATE_UP) &&
           (link->handshake.state != UCT_CCBUF_STATE_DOWN);
}

static inline void
uct_ccbuf_link_set_am_window(uct_ccbuf_link_t *link, uint16_t window)
{
    link->hub->am_promised += window - link->am_window;
    link->am_window = window;
}

static inline void uct_ccbuf_link_notice(uct_ccbuf_link_t *link)
{
    uct_ccbuf_enlist(&link->hub->noticed, &link->noticed);
    uct_ccbuf_hub_attend(link->hub);
}

/* Have the link pumped, in its turn, when the resource is there again */
static inline void
uct_ccbuf_link_starve(uct_ccbuf_link_t *link, uct_ccbuf_resource_t resource)
{
    if (!(link->starved_of & UCS_BIT(resource))) {
        link->starved_of |= UCS_BIT(resource);
        STAILQ_INSERT_TAIL(&link->hub->starved[resource], link,
                           starved[resource]);
    }
    link->hub->has_starved = 1;
}

/* Whether the pool has a buffer of this length for the link, or it starves */
static inline int
uct_ccbuf_link_can_stage(uct_ccbuf_link_t *link, size_t length)
{
    uct_ccbuf_pool_t *pool = uct_ccbuf_hub_pool(link->hub, length);

    if (uct_ccbuf_pool_has_free(pool)) {
        return 1;
    }

    uct_ccbuf_link_starve(link, (pool == &link->hub->cells) ?
                                        UCT_CCBUF_RESOURCE_CELLS :
                                (pool == &link->hub->frames) ?
                                        UCT_CCBUF_RESOURCE_FRAMES :
                                        UCT_CCBUF_RESOURCE_CHUNKS);
    return 0;
}

/* Takes the link that has waited longest off the list; NULL if none waits, or
 * the resource is out */
static inline uct_ccbuf_link_t *
uct_ccbuf_link_next_to_feed(uct_ccbuf_hub_t *hub, uct_ccbuf_resource_t resource)
{
    uct_ccbuf_link_t *link = STAILQ_FIRST(&hub->starved[resource]);

    if ((link == NULL) || !uct_ccbuf_hub_has(hub, resource)) {
        return NULL;
    }

    STAILQ_REMOVE_HEAD(&hub->starved[resource], starved[resource]);
    link->starved_of &= ~UCS_BIT(resource);
    return link;
}

#endif

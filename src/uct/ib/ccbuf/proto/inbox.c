/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "inbox.h"
#include "frame_tx.h"

#include <ucs/sys/math.h>

/* What an idle peer keeps at most, in messages of the greatest length */
#define UCT_CCBUF_INBOX_IDLE_MESSAGES 8

/* The least size of a spare message, and the most that all may have */
#define UCT_CCBUF_INBOX_LEAST_SIZE  128ul
#define UCT_CCBUF_INBOX_SPARE_BYTES (512 * UCS_KBYTE)


static void
uct_ccbuf_inbox_on_period(uct_ccbuf_timer_t *timer, uct_ccbuf_time_t now)
{
    uct_ccbuf_iface_t *iface   = ucs_container_of(timer, uct_ccbuf_iface_t,
                                                  inbox.timer);
    uct_ccbuf_budget_t *budget = &iface->inbox.budget;
    uct_ccbuf_link_t *link;
    uct_ccbuf_peer_t *peer;

    if (!uct_ccbuf_budget_tick(budget)) {
        uct_ccbuf_alarm_set(&iface->super.alarm, timer,
                            now + UCT_CCBUF_BUDGET_TICK);
        return;
    }

    if (budget->is_short) {
        ucs_list_for_each(link, &iface->super.links, in_links) {
            peer = link->owner;
            if (uct_ccbuf_budget_should_recall(budget, &peer->inbox.window) &&
                (peer->inbox.left >
                 (int32_t)uct_ccbuf_budget_idle_size(budget)) &&
                (peer->rx.recall == UCT_CCBUF_RECALL_NONE)) {
                peer->rx.recall = UCT_CCBUF_RECALL_DUE;
                uct_ccbuf_peer_schedule(peer);
            }
        }
    }

    if (uct_ccbuf_budget_end_period(budget)) {
        uct_ccbuf_alarm_set(&iface->super.alarm, timer,
                            now + UCT_CCBUF_BUDGET_TICK);
    }
}

void uct_ccbuf_inbox_init(uct_ccbuf_iface_t *iface)
{
    iface->inbox.timer.func = uct_ccbuf_inbox_on_period;
    iface->inbox.budget     = (uct_ccbuf_budget_t){
                .total = iface->params.am_backlog,
                .min   = iface->super.params.limits.am_window,
                .max   = iface->params.am_window,
                .idle  = UCT_CCBUF_INBOX_IDLE_MESSAGES *
                    uct_ccbuf_am_cost(iface->params.max_bcopy)};
}

/* No message is in parts, so the next may go straight to its handler */
static void uct_ccbuf_inbox_allow_direct(uct_ccbuf_peer_t *peer)
{
    const uct_ccbuf_iface_params_t *params = &peer->iface->params;

    peer->partial         = NULL;
    peer->rx.direct_limit = (params->am_alignment > 0) ?
                                    0 :
                                    (params->max_bcopy + 1);
}

void uct_ccbuf_inbox_close(uct_ccbuf_peer_t *peer)
{
    if (peer->partial != NULL) {
        peer->inbox.held -= uct_ccbuf_am_cost(peer->partial->length);
        free(peer->partial);
        peer->partial = NULL;
    }

    uct_ccbuf_credit_rx_close(&peer->inbox, &peer->iface->inbox.budget);
}

static void uct_ccbuf_inbox_resize(uct_ccbuf_peer_t *peer, uint32_t size)
{
    uct_ccbuf_credit_rx_resize(&peer->inbox, &peer->iface->inbox.budget, size);
    if (peer->inbox.limit != peer->inbox.reported) {
        uct_ccbuf_peer_schedule(peer);
    }
}

static void uct_ccbuf_inbox_refill(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_iface_t *iface = peer->iface;

    uct_ccbuf_inbox_resize(peer, uct_ccbuf_budget_grow(&iface->inbox.budget,
                                                       &peer->inbox.window));
    uct_ccbuf_alarm_start(&iface->super.alarm, &iface->inbox.timer,
                          UCT_CCBUF_BUDGET_TICK);
}

void uct_ccbuf_inbox_open(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_budget_t *budget = &peer->iface->inbox.budget;
    int is_withheld            = peer->link->offers_no_credit;

    uct_ccbuf_credit_rx_open(&peer->inbox, budget,
                             is_withheld ? 0 : budget->min);
    uct_ccbuf_inbox_allow_direct(peer);
    if (is_withheld) {
        uct_ccbuf_inbox_refill(peer);
    }
}

int uct_ccbuf_inbox_admit_slow(uct_ccbuf_peer_t *peer, unsigned id,
                               size_t length)
{
    if ((id >= UCT_AM_ID_MAX) ||
        ((peer->inbox.left + (int32_t)uct_ccbuf_am_cost(length)) <= 0)) {
        uct_ccbuf_link_violation(peer->link,
                                 "an active message's id or credit");
        return 0;
    }

    uct_ccbuf_inbox_refill(peer);
    return 1;
}

int uct_ccbuf_inbox_take_back(uct_ccbuf_peer_t *peer, uint32_t units)
{
    if ((peer->rx.recall != UCT_CCBUF_RECALL_SENT) ||
        (units > (uint32_t)ucs_max(peer->inbox.left, 0))) {
        return 0;
    }

    peer->rx.recall = UCT_CCBUF_RECALL_NONE;
    peer->inbox.left -= units;
    uct_ccbuf_inbox_resize(peer, ucs_min(peer->inbox.window.size,
                                         uct_ccbuf_budget_idle_size(
                                                 &peer->iface->inbox.budget)));
    return 1;
}

int uct_ccbuf_inbox_send(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_frame_units_t keep;

    if (peer->rx.recall == UCT_CCBUF_RECALL_DUE) {
        keep.count = uct_ccbuf_budget_idle_size(&peer->iface->inbox.budget);
        if (!uct_ccbuf_frame_send(peer, UCT_CCBUF_FRAME_RECALL, 0, &keep, NULL,
                                  0)) {
            return 0;
        }

        peer->rx.recall = UCT_CCBUF_RECALL_SENT;
    }

    return (peer->inbox.limit == peer->inbox.reported) ||
           uct_ccbuf_frame_send(peer, UCT_CCBUF_FRAME_CREDIT, 0, NULL, NULL, 0);
}

static void uct_ccbuf_inbox_on_release(uct_recv_desc_t *release, void *desc)
{
    free(ucs_container_of(release, uct_ccbuf_message_t, release));
}

static size_t uct_ccbuf_inbox_class_size(unsigned size_class)
{
    return UCT_CCBUF_INBOX_LEAST_SIZE << size_class;
}

/* Spares are linked through their data pointer */
static uct_ccbuf_message_t *
uct_ccbuf_inbox_get_spare(uct_ccbuf_iface_t *iface, unsigned size_class)
{
    uct_ccbuf_message_t *message = iface->inbox.spares[size_class];

    if (message == NULL) {
        return malloc(uct_ccbuf_inbox_class_size(size_class));
    }

    iface->inbox.spares[size_class] = message->data;
    iface->inbox.spare_bytes -= uct_ccbuf_inbox_class_size(size_class);
    return message;
}

void uct_ccbuf_inbox_free(uct_ccbuf_iface_t *iface,
                          uct_ccbuf_message_t *message)
{
    unsigned size_class = message->size_class;

    if ((size_class == UCT_CCBUF_INBOX_SIZES) ||
        (iface->inbox.spare_bytes >= UCT_CCBUF_INBOX_SPARE_BYTES)) {
        free(message);
        return;
    }

    message->data                   = iface->inbox.spares[size_class];
    iface->inbox.spares[size_class] = message;
    iface->inbox.spare_bytes += uct_ccbuf_inbox_class_size(size_class);
}

/*
 * A handler may keep a message that is to be aligned, as UCT has it. So it may
 * one that is over our own SEG_SIZE, from a peer with a larger one: UCP would
 * otherwise copy that into a buffer that is too short.
 */
static uct_ccbuf_message_t *
uct_ccbuf_inbox_alloc(uct_ccbuf_iface_t *iface, size_t length)
{
    const uct_ccbuf_iface_params_t *params = &iface->params;
    int may_be_kept                        = (params->am_alignment > 0) ||
                      (length > params->max_bcopy);
    size_t alignment = ucs_max(params->am_alignment, sizeof(uint64_t));
    size_t headroom  = may_be_kept ? (sizeof(void *) + params->rx_headroom) : 0;
    uct_ccbuf_message_t *message;
    uct_recv_desc_t *release;
    unsigned size_class = 0;
    size_t size         = sizeof(*message) + headroom + alignment + length;
    char *data;

    while ((size_class < UCT_CCBUF_INBOX_SIZES) &&
           (may_be_kept || (uct_ccbuf_inbox_class_size(size_class) < size))) {
        ++size_class;
    }

    message = (size_class < UCT_CCBUF_INBOX_SIZES) ?
                      uct_ccbuf_inbox_get_spare(iface, size_class) :
                      malloc(size);
    if (message == NULL) {
        return NULL;
    }

    data = (char *)(message + 1) + headroom;
    data += -((uintptr_t)data + params->am_align_offset) & (alignment - 1);

    *message = (uct_ccbuf_message_t){.length      = length,
                                     .size_class  = size_class,
                                     .may_be_kept = may_be_kept,
                                     .release = {uct_ccbuf_inbox_on_release},
                                     .data    = data};
    if (may_be_kept) {
        /* Where uct_iface_release_desc() looks for it */
        release = &message->release;
        memcpy(data - headroom, &release, sizeof(void *));
    }

    return message;
}


static int uct_ccbuf_inbox_begin_message(uct_ccbuf_peer_t *peer, unsigned id,
                                         uint64_t length)
{
    if (length > UCT_CCBUF_MAX_AM) {
        uct_ccbuf_link_violation(peer->link, "an active message's length");
        return 0;
    }

    peer->partial = uct_ccbuf_inbox_alloc(peer->iface, length);
    if (peer->partial == NULL) {
        uct_ccbuf_link_fail(peer->link, UCS_ERR_NO_MEMORY,
                            "there is no memory for an active message");
        return 0;
    }

    /* No other message may come between its parts */
    peer->rx.direct_limit = 0;
    peer->partial->peer   = peer;
    peer->partial->id     = id;
    peer->inbox.held += uct_ccbuf_am_cost(length);
    return uct_ccbuf_inbox_admit(peer, id, length);
}

void *uct_ccbuf_inbox_begin_part(uct_ccbuf_peer_t *peer, unsigned id,
                                 const uct_ccbuf_frame_place_t *place,
                                 size_t length)
{
    const uct_ccbuf_message_t *message;

    if ((peer->partial == NULL) &&
        !uct_ccbuf_inbox_begin_message(peer, id, place->message.total)) {
        return NULL;
    }

    message = peer->partial;
    if ((id != message->id) || (place->message.total != message->length) ||
        (place->message.offset != message->filled) ||
        (length > (message->length - message->filled))) {
        uct_ccbuf_link_violation(peer->link, "a part of no active message");
        return NULL;
    }

    return UCS_PTR_BYTE_OFFSET(message->data, message->filled);
}

void uct_ccbuf_inbox_end_part(uct_ccbuf_peer_t *peer, size_t length)
{
    uct_ccbuf_message_t *message = peer->partial;

    message->filled += length;
    if (message->filled == message->length) {
        uct_ccbuf_inbox_allow_direct(peer);
        uct_ccbuf_link_ops(peer->link)->owe_ack(peer->link);
        ucs_list_add_tail(&peer->iface->backlog, &message->in_backlog);
        uct_ccbuf_link_iface_add_work(&peer->iface->super);
    }
}

void uct_ccbuf_inbox_ack_slow(uct_ccbuf_peer_t *peer, unsigned polls)
{
    uint16_t period = ((polls - peer->rx.polls) >= UCT_CCBUF_INBOX_IDLE_POLLS) ?
                              (uct_ccbuf_now() / UCT_CCBUF_INBOX_ACK_PERIOD) :
                              peer->rx.ack_period;

    if (period != peer->rx.ack_period) {
        peer->rx.ack_period  = period;
        peer->rx.prompt_acks = 0;
    }

    if (peer->rx.prompt_acks < UCT_CCBUF_INBOX_PROMPT_ACKS) {
        ++peer->rx.prompt_acks;
        uct_ccbuf_link_ops(peer->link)->owe_ack(peer->link);
    }
}

uct_ccbuf_message_t *uct_ccbuf_inbox_take(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_message_t *message = uct_ccbuf_list_pop(&iface->backlog,
                                                      uct_ccbuf_message_t,
                                                      in_backlog);
    uct_ccbuf_peer_t *peer;

    if (message == NULL) {
        return NULL;
    }

    peer = message->peer;
    assert(peer->inbox.held >= uct_ccbuf_am_cost(message->length));
    peer->inbox.held -= uct_ccbuf_am_cost(message->length);
    if (peer->link == NULL) {
        uct_ccbuf_credit_rx_close(&peer->inbox, &iface->inbox.budget);
        uct_ccbuf_peer_schedule(peer);
    } else if (uct_ccbuf_credit_rx_is_low(&peer->inbox)) {
        uct_ccbuf_inbox_refill(peer);
    }

    return message;
}

void uct_ccbuf_inbox_cleanup(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_message_t *message;
    unsigned size_class;

    while ((message = uct_ccbuf_inbox_take(iface)) != NULL) {
        free(message);
    }

    for (size_class = 0; size_class < UCT_CCBUF_INBOX_SIZES; ++size_class) {
        while (iface->inbox.spares[size_class] != NULL) {
            free(uct_ccbuf_inbox_get_spare(iface, size_class));
        }
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "ud_link.inl"

/* Early packets that all links together may hold; the rest are sent again */
#define UCT_CCBUF_UD_MAX_HELD 512

/* Timers fire on multiples of this, so that one pass serves many links */
#define UCT_CCBUF_UD_TICK (128 * UCT_CCBUF_USEC)


typedef struct {
    uct_ccbuf_ud_hdr_t hdr;
    uct_ccbuf_ud_sack_t sack;
} uct_ccbuf_ud_ack_t;


static ucs_status_t uct_ccbuf_ud_iface_open(uct_ccbuf_link_iface_t *iface)
{
    return uct_ccbuf_demux_open(iface, sizeof(uct_ccbuf_ud_iface_t));
}

static void
uct_ccbuf_ud_set_timer(uct_ccbuf_ud_link_t *ud, uct_ccbuf_time_t now)
{
    uct_ccbuf_time_t when = now + uct_ccbuf_retransmit_set_timer(&ud->tx) +
                            UCT_CCBUF_UD_TICK;

    uct_ccbuf_alarm_set(&ud->super.iface->alarm, &ud->timer,
                        when - (when % UCT_CCBUF_UD_TICK));
}

void uct_ccbuf_ud_start_timer(uct_ccbuf_ud_link_t *ud)
{
    uct_ccbuf_ud_set_timer(ud, uct_ccbuf_now());
}

static void
uct_ccbuf_ud_on_timer(uct_ccbuf_timer_t *timer, uct_ccbuf_time_t now)
{
    uct_ccbuf_ud_link_t *ud = ucs_container_of(timer, uct_ccbuf_ud_link_t,
                                               timer);
    uct_ccbuf_time_t limit  = ud->super.iface->params.peer_timeout;

    if (!uct_ccbuf_retransmit_expire(&ud->tx)) {
        return;
    }

    if (uct_ccbuf_retransmit_is_ignored(&ud->tx, limit)) {
        uct_ccbuf_link_fail(&ud->super, UCS_ERR_ENDPOINT_TIMEOUT,
                            "it has acknowledged nothing for %.3g s "
                            "(UCX_UD_CCBUF_TIMEOUT)",
                            (double)limit * 1e-9);
        return;
    }

    if (ud->tx.lost > 0) {
        uct_ccbuf_link_notice(&ud->super);
    }

    uct_ccbuf_ud_set_timer(ud, now);
}

static ucs_status_t
uct_ccbuf_ud_open(uct_ccbuf_link_t *link, ucs_log_level_t level)
{
    uct_ccbuf_ud_link_t *ud = uct_ccbuf_ud(link);
    ucs_status_t status;

    status = uct_ccbuf_demux_add(link, &ud->number, &ud->first_seq);
    if (status != UCS_OK) {
        return status;
    }

    link->max_packet = UCS_BIT(uct_ccbuf_port_log_mtu(&link->iface->port,
                                                      &link->addr->port)) -
                       sizeof(uct_ccbuf_ud_hdr_t) - link->seal_size;
    ud->awaited   = ud->first_seq;
    ud->rx.window = link->iface->params.rx_length;

    ud->timer.func = uct_ccbuf_ud_on_timer;
    ucs_list_head_init(&ud->in_ready);
    uct_ccbuf_budget_join(&link->iface->receives.budget, &ud->receives);

    return UCS_OK;
}

static void
uct_ccbuf_ud_offer(const uct_ccbuf_link_t *link, uct_ccbuf_offer_t *offer)
{
    offer->number = uct_ccbuf_ud(link)->number;
    offer->psn    = uct_ccbuf_ud(link)->first_seq;
    offer->frames = uct_ccbuf_ud(link)->rx.window;
}

static void uct_ccbuf_ud_set_window(uct_ccbuf_ud_link_t *ud, unsigned window)
{
    ud->word = (ud->word & UCT_CCBUF_UD_NUMBER) |
               (ucs_ilog2(window) << UCT_CCBUF_UD_WINDOW_SHIFT);
}

void uct_ccbuf_ud_share_receives(uct_ccbuf_ud_link_t *ud)
{
    uct_ccbuf_ud_set_window(ud, uct_ccbuf_demux_window(ud->super.iface,
                                                       &ud->receives,
                                                       ud->rx.window));
}

static ucs_status_t
uct_ccbuf_ud_bind(uct_ccbuf_link_t *link, const uct_ccbuf_offer_t *offer)
{
    uct_ccbuf_ud_link_t *ud = uct_ccbuf_ud(link);

    if ((offer->number == 0) || (offer->number > UCT_CCBUF_UD_NUMBER) ||
        (offer->frames < UCT_CCBUF_MIN_CWND) ||
        (offer->frames > UCT_CCBUF_UD_MAX_WINDOW)) {
        return UCS_ERR_INVALID_PARAM;
    }

    ud->word    = offer->number;
    ud->rx.next = offer->psn;
    uct_ccbuf_ud_set_window(ud, ud->rx.window);
    uct_ccbuf_retransmit_init(&ud->tx, ud->first_seq, offer->frames);
    return UCS_OK;
}

static void uct_ccbuf_ud_stop(uct_ccbuf_link_t *link)
{
    uct_ccbuf_ud_iface_t *state = uct_ccbuf_ud_iface(link->iface);
    uct_ccbuf_ud_link_t *ud     = uct_ccbuf_ud(link);

    uct_ccbuf_demux_remove(link, ud->number);
    uct_ccbuf_unlist(&ud->in_ready);
    uct_ccbuf_budget_leave(&link->iface->receives.budget, &ud->receives);
    uct_ccbuf_timer_stop(&link->iface->alarm.timers, &ud->timer);
    state->unacked -= uct_ccbuf_demux_free(&ud->tx.head);
    state->held -= uct_ccbuf_demux_free(&ud->rx.held);

    /* It has no room from now on */
    ud->tx.window = 0;
    ud->tx.lost   = 0;
}

int uct_ccbuf_ud_grow_pool(uct_ccbuf_ud_link_t *ud, size_t length)
{
    void *packet = uct_ccbuf_link_alloc(&ud->super,
                                        uct_ccbuf_demux_pool(ud->super.iface,
                                                             length));

    if (packet != NULL) {
        ucs_mpool_put(packet);
    }

    return packet != NULL;
}

void uct_ccbuf_ud_acked(uct_ccbuf_ud_link_t *ud)
{
    if (uct_ccbuf_retransmit_has_sample(&ud->tx) &&
        uct_ccbuf_retransmit_sample(&ud->tx, uct_ccbuf_now())) {
        uct_ccbuf_ud_start_timer(ud);
    }

    if (ud->tx.lost > 0) {
        uct_ccbuf_link_notice(&ud->super);
    }
}

static void uct_ccbuf_ud_hold(uct_ccbuf_ud_link_t *ud,
                              const uct_ccbuf_ud_hdr_t *hdr, size_t length)
{
    uct_ccbuf_ud_iface_t *state = uct_ccbuf_ud_iface(ud->super.iface);
    uct_ccbuf_packet_t *packet;

    if ((state->held >= UCT_CCBUF_UD_MAX_HELD) ||
        !uct_ccbuf_reorder_wants(&ud->rx, hdr->seq)) {
        return;
    }

    packet = uct_ccbuf_demux_copy(&ud->super, hdr, length);
    if (packet != NULL) {
        uct_ccbuf_reorder_hold(&ud->rx, packet);
        ++state->held;
    }
}

void uct_ccbuf_ud_receive_other(uct_ccbuf_ud_link_t *ud,
                                const uct_ccbuf_ud_hdr_t *hdr, size_t length)
{
    const uct_ccbuf_ud_ack_t *ack = (const void *)hdr;

    if (!(hdr->word & UCT_CCBUF_UD_ACK_ONLY)) {
        /* Early or repeated: either way the sender needs to hear from us */
        uct_ccbuf_ud_owe_ack(ud);
        uct_ccbuf_ud_hold(ud, hdr, length);
        return;
    }

    if (length != sizeof(*ack)) {
        ++ud->super.iface->counters.rejected;
        return;
    }

    uct_ccbuf_retransmit_sack(&ud->tx, hdr->ack, &ack->sack);
    uct_ccbuf_ud_acked(ud);
    if (hdr->word & UCT_CCBUF_UD_ASK) {
        uct_ccbuf_ud_owe_ack(ud);
    }
}

uct_ccbuf_event_type_t uct_ccbuf_ud_poll_ready(uct_ccbuf_link_iface_t *iface,
                                               void *buffer,
                                               uct_ccbuf_event_t *event)
{
    uct_ccbuf_ud_iface_t *state = uct_ccbuf_ud_iface(iface);
    uct_ccbuf_event_type_t type = UCT_CCBUF_EVENT_INTERNAL;
    uct_ccbuf_packet_t *packet;
    uct_ccbuf_ud_link_t *ud;

    ud = uct_ccbuf_list_pop(&state->super.ready, uct_ccbuf_ud_link_t, in_ready);
    if ((ud != NULL) && uct_ccbuf_reorder_is_ready(&ud->rx)) {
        packet = uct_ccbuf_reorder_pop(&ud->rx);
        memcpy(buffer, uct_ccbuf_demux_bytes(packet), packet->length);
        type          = UCT_CCBUF_EVENT_PACKET;
        event->link   = &ud->super;
        event->data   = (uct_ccbuf_ud_hdr_t *)buffer + 1;
        event->length = packet->length - sizeof(uct_ccbuf_ud_hdr_t);
        ucs_mpool_put(packet);
        --state->held;
        uct_ccbuf_ud_owe_ack(ud);
        if (uct_ccbuf_reorder_is_ready(&ud->rx)) {
            uct_ccbuf_ud_set_ready(ud);
        }
    }

    uct_ccbuf_demux_update(iface);
    return type;
}

static int uct_ccbuf_ud_send_own(uct_ccbuf_link_t *link)
{
    uct_ccbuf_backend_t backend = link->iface->params.backend;
    uct_ccbuf_ud_link_t *ud     = uct_ccbuf_ud(link);
    uct_ccbuf_packet_t *packet;
    uct_ccbuf_ud_ack_t ack;

    while ((packet = uct_ccbuf_retransmit_due(&ud->tx)) != NULL) {
        if (!uct_ccbuf_ud_can_transmit(link, packet->length)) {
            return 0;
        }

        uct_ccbuf_retransmit_resent(&ud->tx, packet);
        uct_ccbuf_ud_transmit(ud, backend, uct_ccbuf_demux_bytes(packet),
                              packet->length, UCT_CCBUF_UD_ASK, 0);
        ++link->iface->counters.retransmissions;
    }

    ud->tx.owes_probe &= (ud->tx.head != NULL) && (ud->tx.unasked > 0);
    if (!ud->rx.owes_ack && !ud->tx.owes_probe) {
        return 1;
    }

    if (!uct_ccbuf_ud_can_transmit(link, sizeof(ack))) {
        return 0;
    }

    ack.hdr.seq = 0;
    uct_ccbuf_reorder_sack(&ud->rx, &ack.sack);
    uct_ccbuf_ud_transmit(ud, backend, &ack.hdr, sizeof(ack),
                          UCT_CCBUF_UD_ACK_ONLY |
                                  (ud->tx.owes_probe ? UCT_CCBUF_UD_ASK : 0),
                          0);
    if (ud->tx.owes_probe) {
        uct_ccbuf_retransmit_asked(&ud->tx, uct_ccbuf_now());
    }

    ud->rx.owes_ack   = 0;
    ud->tx.owes_probe = 0;
    return 1;
}

/* A mark is a sequence number */
static int uct_ccbuf_ud_has_passed(const uct_ccbuf_link_t *link, uint32_t mark)
{
    const uct_ccbuf_retransmit_t *tx = &uct_ccbuf_ud(link)->tx;

    return (tx->next - mark) >= (tx->next - tx->acked);
}

static int uct_ccbuf_ud_has_arrived(const uct_ccbuf_link_t *link)
{
    return uct_ccbuf_ud_has_passed(link, uct_ccbuf_ud(link)->awaited);
}

/* It has no RDMA. If the request for an acknowledgement finds no room, the link
 * waits. */
static int uct_ccbuf_ud_is_quiet(uct_ccbuf_link_t *link, int ask)
{
    if (ask && uct_ccbuf_link_is_open(link)) {
        uct_ccbuf_ud(link)->tx.owes_probe = 1;
        uct_ccbuf_ud_send_own(link);
    }

    return 1;
}

/* It has no frame, but is numbered, and so is sent again until it is
 * acknowledged */
static int uct_ccbuf_ud_send_empty(uct_ccbuf_link_t *link)
{
    uct_ccbuf_backend_t backend = link->iface->params.backend;
    uct_ccbuf_link_tx_t tx;

    if (uct_ccbuf_ud_reserve(backend, link, 0, 0, &tx) == NULL) {
        return 0;
    }

    uct_ccbuf_ud_commit(backend, link, 0, 0, &tx);
    return 1;
}

static int uct_ccbuf_ud_mark(uct_ccbuf_link_t *link, uct_ccbuf_mark_type_t type,
                             uint32_t *mark_p)
{
    uct_ccbuf_ud_link_t *ud = uct_ccbuf_ud(link);

    if ((type == UCT_CCBUF_MARK_ALIVE) && !uct_ccbuf_ud_send_empty(link)) {
        return 0;
    }

    *mark_p = (type == UCT_CCBUF_MARK_ALIVE) ? ud->tx.next : ud->awaited;
    return uct_ccbuf_ud_is_quiet(link, 1);
}

/* A packet that is in flight does as well */
static void uct_ccbuf_ud_probe(uct_ccbuf_link_t *link, uct_ccbuf_time_t silence)
{
    if (uct_ccbuf_ud(link)->tx.head == NULL) {
        uct_ccbuf_ud_send_empty(link);
    }
}

static void uct_ccbuf_ud_push(uct_ccbuf_link_t *link)
{
    uct_ccbuf_qp_push(&link->iface->dgram.qp);
}

static void uct_ccbuf_ud_count(const uct_ccbuf_link_t *link, uint16_t *sent_p,
                               uint16_t *received_p)
{
    *sent_p     = uct_ccbuf_ud(link)->tx.next;
    *received_p = uct_ccbuf_ud(link)->rx.next;
}

static void uct_ccbuf_ud_owe_link_ack(uct_ccbuf_link_t *link)
{
    uct_ccbuf_ud_owe_ack(uct_ccbuf_ud(link));
}

static void
uct_ccbuf_ud_describe(const uct_ccbuf_link_t *link, ucs_string_buffer_t *text)
{
    const uct_ccbuf_retransmit_t *tx = &uct_ccbuf_ud(link)->tx;

    ucs_string_buffer_appendf(text,
                              "%u of %u datagrams unacknowledged, %u lost, "
                              "congestion window %u, time-out %u us",
                              tx->next - tx->acked, tx->window, tx->lost,
                              tx->cwnd, tx->rto / 1000);
}

const uct_ccbuf_link_ops_t uct_ccbuf_ud_link_ops = {
        .name        = "ud_ccbuf",
        .transport   = UCT_CCBUF_TRANSPORT_UD,
        .size        = sizeof(uct_ccbuf_ud_link_t),
        .has_room    = uct_ccbuf_ud_has_room,
        .reserve     = uct_ccbuf_ud_reserve,
        .commit      = uct_ccbuf_ud_commit,
        .push        = uct_ccbuf_ud_push,
        .mark        = uct_ccbuf_ud_mark,
        .has_passed  = uct_ccbuf_ud_has_passed,
        .has_arrived = uct_ccbuf_ud_has_arrived,
        .is_quiet    = uct_ccbuf_ud_is_quiet,
        .poll        = uct_ccbuf_ud_poll,
        .owe_ack     = uct_ccbuf_ud_owe_link_ack,
        .send_own    = uct_ccbuf_ud_send_own,
        .probe       = uct_ccbuf_ud_probe,
        .count       = uct_ccbuf_ud_count,
        .describe    = uct_ccbuf_ud_describe,
        .iface_open  = uct_ccbuf_ud_iface_open,
        .iface_close = uct_ccbuf_demux_close,
        .open        = uct_ccbuf_ud_open,
        .offer       = uct_ccbuf_ud_offer,
        .bind        = uct_ccbuf_ud_bind,
        .stop        = uct_ccbuf_ud_stop,
};

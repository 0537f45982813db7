/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "ud_link.inl"

#include <uct/ib/ccbuf/link/mpool.h>

#include <sys/random.h>

/* Early packets that all links together may hold; the rest are sent again */
#define UCT_CCBUF_UD_MAX_HELD 512

/* Timers fire on multiples of this, so that one pass serves many links */
#define UCT_CCBUF_UD_TICK (128 * UCT_CCBUF_USEC)


/* Waits for the packets before seq to be acknowledged */
typedef struct {
    ucs_list_link_t in_link;
    uint32_t seq;
    void *context;
} uct_ccbuf_ud_mark_t;


typedef struct {
    uct_ccbuf_ud_hdr_t hdr;
    uct_ccbuf_ud_sack_t sack;
} uct_ccbuf_ud_ack_t;


static ucs_status_t uct_ccbuf_ud_hub_open(uct_ccbuf_hub_t *hub)
{
    uct_ccbuf_ud_hub_t *state = calloc(1, sizeof(*state));
    ucs_status_t status;

    if (state == NULL) {
        return uct_ccbuf_device_error(hub->port.device, "allocating the links");
    }

    ucs_list_head_init(&state->ready);


    status = uct_ccbuf_mpool_init(&state->short_packets,
                                  sizeof(uct_ccbuf_ud_packet_t) +
                                          UCT_CCBUF_UD_SHORT,
                                  "ccbuf short packets");
    if (status != UCS_OK) {
        goto err_free;
    }

    status = uct_ccbuf_mpool_init(&state->long_packets,
                                  sizeof(uct_ccbuf_ud_packet_t) +
                                          hub->dgram.max_length,
                                  "ccbuf long packets");
    if (status != UCS_OK) {
        goto err_cleanup_short;
    }

    hub->link_state = state;
    return UCS_OK;

err_cleanup_short:
    ucs_mpool_cleanup(&state->short_packets, 1);
err_free:
    free(state);
    return status;
}

static void uct_ccbuf_ud_hub_close(uct_ccbuf_hub_t *hub)
{
    uct_ccbuf_ud_hub_t *state = uct_ccbuf_ud_hub(hub);

    ucs_mpool_cleanup(&state->long_packets, 1);
    ucs_mpool_cleanup(&state->short_packets, 1);
    kh_destroy_inplace(uct_ccbuf_ud_links, &state->links);
    free(state);
}

/* A random number and sequence keep a predecessor's datagrams out */
static ucs_status_t uct_ccbuf_ud_open(uct_ccbuf_link_t *link)
{
    uct_ccbuf_ud_hub_t *state = uct_ccbuf_ud_hub(link->hub);
    uct_ccbuf_ud_link_t *ud   = uct_ccbuf_ud(link);
    uint32_t random[2];
    khiter_t iter;
    int ret;

    do {
        if (getentropy(random, sizeof(random)) != 0) {
            return uct_ccbuf_device_error(link->hub->port.device,
                                          "getentropy()");
        }

        ud->number = 1 + (random[0] % UCT_CCBUF_UD_NUMBER);
        iter = kh_put(uct_ccbuf_ud_links, &state->links, ud->number, &ret);
    } while (ret == UCS_KH_PUT_KEY_PRESENT);

    if (ret == UCS_KH_PUT_FAILED) {
        return uct_ccbuf_device_error(link->hub->port.device, "listing a link");
    }

    kh_value(&state->links, iter) = ud;
    link->max_frame = UCS_BIT(uct_ccbuf_port_log_mtu(&link->hub->port,
                                                     &link->peer.port)) -
                      sizeof(uct_ccbuf_ud_hdr_t) - link->seal_size;
    ud->first_seq = random[1];
    ud->awaited   = ud->first_seq;
    ud->rx.window = link->hub->params.rx_length;
    ucs_list_head_init(&ud->marks);
    ucs_list_head_init(&ud->in_ready);

    return UCS_OK;
}

static void
uct_ccbuf_ud_offer(const uct_ccbuf_link_t *link, uct_ccbuf_offer_t *offer)
{
    offer->number = uct_ccbuf_ud(link)->number;
    offer->psn    = uct_ccbuf_ud(link)->first_seq;
    offer->frames = uct_ccbuf_ud(link)->rx.window;
}

static ucs_status_t
uct_ccbuf_ud_bind(uct_ccbuf_link_t *link, const uct_ccbuf_offer_t *offer)
{
    uct_ccbuf_ud_link_t *ud = uct_ccbuf_ud(link);

    if ((offer->number == 0) || (offer->number > UCT_CCBUF_UD_NUMBER) ||
        (offer->frames < UCT_CCBUF_UD_MIN_CWND) ||
        (offer->frames > UCT_CCBUF_UD_MAX_WINDOW)) {
        return UCS_ERR_INVALID_PARAM;
    }

    ud->peer_number = offer->number;
    ud->rx.next     = offer->psn;
    uct_ccbuf_ud_tx_init(&ud->tx, ud->first_seq, offer->frames);
    return UCS_OK;
}

/* Returns how many there were */
static unsigned uct_ccbuf_ud_free_packets(uct_ccbuf_ud_packet_t **list_p)
{
    uct_ccbuf_ud_packet_t *packet;
    unsigned count;

    for (count = 0; (packet = *list_p) != NULL; ++count) {
        *list_p = packet->next;
        ucs_mpool_put(packet);
    }

    return count;
}

static void uct_ccbuf_ud_close(uct_ccbuf_link_t *link)
{
    uct_ccbuf_ud_hub_t *state = uct_ccbuf_ud_hub(link->hub);
    uct_ccbuf_ud_link_t *ud   = uct_ccbuf_ud(link);
    uct_ccbuf_ud_mark_t *mark;

    kh_del(uct_ccbuf_ud_links, &state->links,
           kh_get(uct_ccbuf_ud_links, &state->links, ud->number));
    uct_ccbuf_unlist(&ud->in_ready);
    uct_ccbuf_timer_stop(&state->timers, &ud->timer);
    state->unacked -= uct_ccbuf_ud_free_packets(&ud->tx.head);
    state->held -= uct_ccbuf_ud_free_packets(&ud->rx.held);
    while ((mark = uct_ccbuf_list_pop(&ud->marks, uct_ccbuf_ud_mark_t,
                                      in_link)) != NULL) {
        ucs_mpool_put(mark);
    }

    /* It has no room from now on */
    ud->tx.window = 0;
    ud->tx.lost   = 0;
}

static void *uct_ccbuf_ud_alloc(uct_ccbuf_ud_link_t *ud, size_t length)
{
    return uct_ccbuf_link_alloc(&ud->super,
                                uct_ccbuf_ud_pool(ud->super.hub, length));
}

int uct_ccbuf_ud_reserve(uct_ccbuf_ud_link_t *ud, size_t length)
{
    void *packet = uct_ccbuf_ud_alloc(ud, length);

    if (packet != NULL) {
        ucs_mpool_put(packet);
    }

    return packet != NULL;
}

static void
uct_ccbuf_ud_set_timer(uct_ccbuf_ud_link_t *ud, uct_ccbuf_time_t now)
{
    uct_ccbuf_time_t when = now + uct_ccbuf_ud_tx_set_timer(&ud->tx) +
                            UCT_CCBUF_UD_TICK;

    uct_ccbuf_timer_set(&uct_ccbuf_ud_hub(ud->super.hub)->timers, &ud->timer,
                        when - (when % UCT_CCBUF_UD_TICK));
}

void uct_ccbuf_ud_start_timer(uct_ccbuf_ud_link_t *ud)
{
    uct_ccbuf_ud_set_timer(ud, uct_ccbuf_now());
    uct_ccbuf_hub_wake_at(ud->super.hub, ud->timer.when);
}

static void
uct_ccbuf_ud_expire_link(uct_ccbuf_ud_link_t *ud, uct_ccbuf_time_t now)
{
    uct_ccbuf_time_t limit = ud->super.hub->params.peer_timeout;

    if (!uct_ccbuf_ud_tx_expire(&ud->tx)) {
        return;
    }

    if (uct_ccbuf_ud_tx_is_ignored(&ud->tx, limit)) {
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

static void uct_ccbuf_ud_expire(uct_ccbuf_hub_t *hub, uct_ccbuf_time_t now)
{
    uct_ccbuf_timers_t *timers = &uct_ccbuf_ud_hub(hub)->timers;
    uct_ccbuf_timer_t *timer;

    while (((timer = timers->first) != NULL) && (timer->when <= now)) {
        uct_ccbuf_timer_stop(timers, timer);
        uct_ccbuf_ud_expire_link(ucs_container_of(timer, uct_ccbuf_ud_link_t,
                                                  timer),
                                 now);
    }

    if (timer != NULL) {
        uct_ccbuf_hub_wake_at(hub, timer->when);
    }
}

static uct_ccbuf_ud_mark_t *uct_ccbuf_ud_passed_mark(uct_ccbuf_ud_link_t *ud)
{
    uct_ccbuf_ud_mark_t *mark = ucs_list_head(&ud->marks, uct_ccbuf_ud_mark_t,
                                              in_link);

    return (ucs_list_is_empty(&ud->marks) ||
            uct_ccbuf_ud_is_before(ud->tx.acked, mark->seq)) ?
                   NULL :
                   mark;
}

void uct_ccbuf_ud_acked(uct_ccbuf_ud_link_t *ud)
{
    if (uct_ccbuf_ud_tx_has_sample(&ud->tx) &&
        uct_ccbuf_ud_tx_sample(&ud->tx, uct_ccbuf_now())) {
        uct_ccbuf_ud_start_timer(ud);
    }

    if (uct_ccbuf_ud_passed_mark(ud) != NULL) {
        uct_ccbuf_ud_set_ready(ud);
    }

    if (ud->tx.lost > 0) {
        uct_ccbuf_link_notice(&ud->super);
    }
}

static void uct_ccbuf_ud_hold(uct_ccbuf_ud_link_t *ud,
                              const uct_ccbuf_ud_hdr_t *hdr, size_t length)
{
    uct_ccbuf_ud_hub_t *state = uct_ccbuf_ud_hub(ud->super.hub);
    uct_ccbuf_ud_packet_t *packet;

    if ((state->held >= UCT_CCBUF_UD_MAX_HELD) ||
        !uct_ccbuf_ud_rx_wants(&ud->rx, hdr->seq)) {
        return;
    }

    packet = uct_ccbuf_ud_alloc(ud, length);
    if (packet != NULL) {
        packet->seq    = hdr->seq;
        packet->length = length;
        memcpy(uct_ccbuf_ud_bytes(packet), hdr, length);
        uct_ccbuf_ud_rx_hold(&ud->rx, packet);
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
        ++ud->super.hub->counters.rejected;
        return;
    }

    uct_ccbuf_ud_tx_sack(&ud->tx, hdr->ack, &ack->sack);
    uct_ccbuf_ud_acked(ud);
    if (hdr->word & UCT_CCBUF_UD_ASK) {
        uct_ccbuf_ud_owe_ack(ud);
    }
}

uct_ccbuf_event_type_t uct_ccbuf_ud_poll_ready(uct_ccbuf_hub_t *hub,
                                               void *buffer,
                                               uct_ccbuf_event_t *event)
{
    uct_ccbuf_ud_hub_t *state   = uct_ccbuf_ud_hub(hub);
    uct_ccbuf_event_type_t type = UCT_CCBUF_EVENT_CONTROL;
    uct_ccbuf_ud_packet_t *packet;
    uct_ccbuf_ud_mark_t *mark;
    uct_ccbuf_ud_link_t *ud;

    ud = uct_ccbuf_list_pop(&state->ready, uct_ccbuf_ud_link_t, in_ready);
    if (ud != NULL) {
        event->link = &ud->super;
        mark        = uct_ccbuf_ud_passed_mark(ud);
        if (mark != NULL) {
            type        = UCT_CCBUF_EVENT_SENT;
            event->data = mark->context;
            ucs_list_del(&mark->in_link);
            ucs_mpool_put(mark);
        } else if (uct_ccbuf_ud_rx_is_ready(&ud->rx)) {
            packet = uct_ccbuf_ud_rx_pop(&ud->rx);
            memcpy(buffer, uct_ccbuf_ud_bytes(packet), packet->length);
            type          = UCT_CCBUF_EVENT_FRAME;
            event->data   = (uct_ccbuf_ud_hdr_t *)buffer + 1;
            event->length = packet->length - sizeof(uct_ccbuf_ud_hdr_t);
            ucs_mpool_put(packet);
            --state->held;
            uct_ccbuf_ud_owe_ack(ud);
        }

        if ((uct_ccbuf_ud_passed_mark(ud) != NULL) ||
            uct_ccbuf_ud_rx_is_ready(&ud->rx)) {
            uct_ccbuf_ud_set_ready(ud);
        }
    }

    __atomic_store_n(&hub->has_events, !ucs_list_is_empty(&state->ready),
                     __ATOMIC_RELAXED);
    return type;
}

static int uct_ccbuf_ud_service(uct_ccbuf_link_t *link)
{
    uct_ccbuf_backend_t backend = link->hub->cq.backend;
    uct_ccbuf_ud_link_t *ud     = uct_ccbuf_ud(link);
    uct_ccbuf_ud_packet_t *packet;
    uct_ccbuf_ud_ack_t ack;

    while ((packet = uct_ccbuf_ud_tx_due(&ud->tx)) != NULL) {
        if (!uct_ccbuf_ud_can_post(link, packet->length)) {
            return 0;
        }

        uct_ccbuf_ud_tx_resent(&ud->tx, packet);
        uct_ccbuf_ud_transmit(ud, backend, uct_ccbuf_ud_bytes(packet),
                              packet->length, UCT_CCBUF_UD_ASK, 0);
        ++link->hub->counters.retransmissions;
    }

    ud->tx.owes_probe &= (ud->tx.head != NULL) && (ud->tx.unasked > 0);
    if (!ud->rx.owes_ack && !ud->tx.owes_probe) {
        return 1;
    }

    if (!uct_ccbuf_ud_can_post(link, sizeof(ack))) {
        return 0;
    }

    ack.hdr.seq = 0;
    uct_ccbuf_ud_rx_sack(&ud->rx, &ack.sack);
    uct_ccbuf_ud_transmit(ud, backend, &ack.hdr, sizeof(ack),
                          UCT_CCBUF_UD_ACK_ONLY |
                                  (ud->tx.owes_probe ? UCT_CCBUF_UD_ASK : 0),
                          0);
    if (ud->tx.owes_probe) {
        uct_ccbuf_ud_tx_asked(&ud->tx, uct_ccbuf_now());
    }

    ud->rx.owes_ack   = 0;
    ud->tx.owes_probe = 0;
    return 1;
}

/* If the probe must wait, the link starves, and is serviced when it is fed */
static void uct_ccbuf_ud_settle(uct_ccbuf_link_t *link)
{
    if (uct_ccbuf_link_is_open(link)) {
        uct_ccbuf_ud(link)->tx.owes_probe = 1;
        uct_ccbuf_ud_service(link);
    }
}

static int uct_ccbuf_ud_has_arrived(const uct_ccbuf_link_t *link)
{
    const uct_ccbuf_ud_link_t *ud = uct_ccbuf_ud(link);

    return (ud->tx.next - ud->awaited) >= (ud->tx.next - ud->tx.acked);
}

int uct_ccbuf_ud_mark(uct_ccbuf_link_t *link, void *context)
{
    uct_ccbuf_ud_link_t *ud = uct_ccbuf_ud(link);
    uct_ccbuf_ud_mark_t *mark;

    mark = uct_ccbuf_link_is_open(link) ?
                   uct_ccbuf_ud_alloc(ud, sizeof(*mark)) :
                   NULL;
    if (mark == NULL) {
        return 0;
    }

    mark->seq     = uct_ccbuf_ud_has_arrived(link) ? ud->tx.acked : ud->awaited;
    mark->context = context;
    ucs_list_add_tail(&ud->marks, &mark->in_link);
    uct_ccbuf_ud_acked(ud);
    uct_ccbuf_ud_settle(link);
    return 1;
}

static void uct_ccbuf_ud_count(const uct_ccbuf_link_t *link, uint16_t *sent_p,
                               uint16_t *received_p)
{
    *sent_p     = uct_ccbuf_ud(link)->tx.next;
    *received_p = uct_ccbuf_ud(link)->rx.next;
}

static int uct_ccbuf_ud_is_confirmed(const uct_ccbuf_link_t *link)
{
    return uct_ccbuf_ud(link)->tx.head == NULL;
}


static void uct_ccbuf_ud_owe_link_ack(uct_ccbuf_link_t *link)
{
    uct_ccbuf_ud_owe_ack(uct_ccbuf_ud(link));
}

static int uct_ccbuf_ud_is_quiet(const uct_ccbuf_link_t *link)
{
    return ucs_list_is_empty(&uct_ccbuf_ud(link)->marks);
}

static void
uct_ccbuf_ud_describe(const uct_ccbuf_link_t *link, ucs_string_buffer_t *text)
{
    const uct_ccbuf_ud_tx_t *tx = &uct_ccbuf_ud(link)->tx;

    ucs_string_buffer_appendf(text,
                              "%u of %u datagrams unacknowledged, %u lost, "
                              "congestion window %u, time-out %u us",
                              tx->next - tx->acked, tx->window, tx->lost,
                              tx->cwnd, tx->rto / 1000);
}

const uct_ccbuf_link_ops_t uct_ccbuf_ud_link_ops = {
        .transport    = UCT_CCBUF_TRANSPORT_UD,
        .size         = sizeof(uct_ccbuf_ud_link_t),
        .hub_open     = uct_ccbuf_ud_hub_open,
        .hub_close    = uct_ccbuf_ud_hub_close,
        .hub_expire   = uct_ccbuf_ud_expire,
        .open         = uct_ccbuf_ud_open,
        .offer        = uct_ccbuf_ud_offer,
        .bind         = uct_ccbuf_ud_bind,
        .close        = uct_ccbuf_ud_close,
        .count        = uct_ccbuf_ud_count,
        .is_confirmed = uct_ccbuf_ud_is_confirmed,
        .has_arrived  = uct_ccbuf_ud_has_arrived,
        .owe_ack      = uct_ccbuf_ud_owe_link_ack,
        .is_quiet     = uct_ccbuf_ud_is_quiet,
        .settle       = uct_ccbuf_ud_settle,
        .service      = uct_ccbuf_ud_service,
        .describe     = uct_ccbuf_ud_describe,
};

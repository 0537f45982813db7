/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "srd_link.inl"

#include <ucs/sys/math.h>

/* The least that a peer may offer, of each */
#define UCT_CCBUF_SRD_MIN_WINDOW 16
#define UCT_CCBUF_SRD_MIN_PACKET 1024


static ucs_status_t uct_ccbuf_srd_iface_open(uct_ccbuf_link_iface_t *iface)
{
    return uct_ccbuf_demux_open(iface, sizeof(uct_ccbuf_demux_t));
}

static ucs_status_t
uct_ccbuf_srd_open(uct_ccbuf_link_t *link, ucs_log_level_t level)
{
    uct_ccbuf_srd_link_t *srd = uct_ccbuf_srd(link);
    ucs_status_t status       = uct_ccbuf_demux_add(link, &srd->number,
                                                    &srd->first_seq);

    srd->tx.next     = srd->first_seq;
    srd->tx.acked    = srd->tx.next;
    srd->tx.awaited  = srd->tx.next;
    srd->tx.asked    = srd->tx.next;
    srd->tx.narrowed = srd->tx.next;
    srd->rx.window   = link->iface->params.rx_length;
    srd->log_window  = ucs_ilog2(srd->rx.window);
    ucs_list_head_init(&srd->in_ready);
    if (status == UCS_OK) {
        uct_ccbuf_budget_join(&link->iface->receives.budget, &srd->receives);
    }

    return status;
}

static void
uct_ccbuf_srd_offer(const uct_ccbuf_link_t *link, uct_ccbuf_offer_t *offer)
{
    offer->number    = uct_ccbuf_srd(link)->number;
    offer->psn       = uct_ccbuf_srd(link)->first_seq;
    offer->frames    = uct_ccbuf_srd(link)->rx.window;
    offer->ring_size = link->iface->dgram.max_length;
}

static ucs_status_t
uct_ccbuf_srd_bind(uct_ccbuf_link_t *link, const uct_ccbuf_offer_t *offer)
{
    uct_ccbuf_srd_link_t *srd = uct_ccbuf_srd(link);

    if ((offer->number == 0) || (offer->number > UCT_CCBUF_UD_NUMBER) ||
        !ucs_is_pow2(offer->frames) ||
        (offer->frames < UCT_CCBUF_SRD_MIN_WINDOW) ||
        (offer->frames > UCT_CCBUF_UD_MAX_WINDOW) ||
        (offer->ring_size < UCT_CCBUF_SRD_MIN_PACKET)) {
        return UCS_ERR_INVALID_PARAM;
    }

    link->max_packet = ucs_min(link->iface->dgram.max_length,
                               (size_t)offer->ring_size) -
                       uct_ccbuf_srd_whole(link, 0);

    srd->word           = offer->number;
    srd->tx.window      = offer->frames;
    srd->tx.peer_window = offer->frames;
    srd->tx.max_window  = offer->frames;
    srd->tx.ask_mask    = (offer->frames / 2) - 1;
    srd->rx.next        = offer->psn;
    srd->reported       = offer->psn;
    srd->peer_next      = offer->psn;
    srd->rdma.window    = UCT_CCBUF_SRD_RDMA_WINDOW;
    return UCS_OK;
}

/*
 * The queue pair goes on for other peers, and a request cannot be taken back. A
 * send holds only a buffer of the iface's, and is left to complete. RDMA holds
 * the owner's memory, so the link stays until the NIC has finished it or given
 * it up.
 */
static void uct_ccbuf_srd_stop(uct_ccbuf_link_t *link)
{
    uct_ccbuf_efa_qp_t *qp    = &link->iface->dgram.srd;
    uct_ccbuf_srd_link_t *srd = uct_ccbuf_srd(link);
    unsigned i;

    for (i = 0; i < qp->super.tx.length; ++i) {
        if ((qp->requests[i].owner == link) &&
            (qp->requests[i].purpose != UCT_CCBUF_SRD_RDMA)) {
            qp->requests[i].owner = NULL;
        }
    }

    uct_ccbuf_demux_remove(link, srd->number);
    uct_ccbuf_unlist(&srd->in_ready);
    uct_ccbuf_timer_stop(&link->iface->alarm.timers, &srd->rnr.timer);
    uct_ccbuf_demux_free(&srd->rx.held);
    uct_ccbuf_demux_free(&srd->rnr.refused);
    srd->tx.window   = 0;
    srd->rdma.window = 0;
    link->awaits_nic = uct_ccbuf_srd_has_rdma(srd);
}

/* It has RDMA left only if the whole iface is given up */
static void uct_ccbuf_srd_close(uct_ccbuf_link_t *link)
{
    uct_ccbuf_srd_link_t *srd = uct_ccbuf_srd(link);

    uct_ccbuf_budget_leave(&link->iface->receives.budget, &srd->receives);
    if (uct_ccbuf_srd_has_rdma(srd)) {
        uct_ccbuf_dgram_halt_srd(link->iface);
    }
}

static int
uct_ccbuf_srd_can_post(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link)
{
    const uct_ccbuf_srd_link_t *srd = uct_ccbuf_srd(link);

    return ((uint16_t)(srd->rdma.next - srd->rdma.oldest) < srd->rdma.window) &&
           uct_ccbuf_srd_has_requests(link, 1);
}

static void uct_ccbuf_srd_post(uct_ccbuf_backend_t backend,
                               uct_ccbuf_link_t *link, const uct_ccbuf_wr_t *wr)
{
    uct_ccbuf_wr_t addressed = *wr;
    uct_ccbuf_efa_request_t *request;

    assert((wr->context != NULL) && (wr->buffer == NULL));
    addressed.ah       = &link->ah->ah;
    addressed.dest_qpn = link->addr->qpn;

    request          = uct_ccbuf_efa_post(&link->iface->dgram.srd, &addressed);
    request->owner   = link;
    request->context = wr->context;
    request->purpose = UCT_CCBUF_SRD_RDMA;
    request->serial  = uct_ccbuf_srd(link)->rdma.next++;
}

static void uct_ccbuf_srd_push(uct_ccbuf_link_t *link)
{
    uct_ccbuf_efa_push(&link->iface->dgram.srd);
}

/* Whether the peer has acknowledged all packets before this one */
static int uct_ccbuf_srd_is_acked(const uct_ccbuf_srd_link_t *srd, uint32_t seq)
{
    return (srd->tx.next - seq) >= (srd->tx.next - srd->tx.acked);
}

/* A mark has the low half of a sequence number, and above it a serial number */
static int uct_ccbuf_srd_has_passed(const uct_ccbuf_link_t *link, uint32_t mark)
{
    const uct_ccbuf_srd_link_t *srd = uct_ccbuf_srd(link);

    return ((uint16_t)(srd->tx.next - mark) >=
            (srd->tx.next - srd->tx.acked)) &&
           ((uint16_t)(srd->rdma.next - (mark >> 16)) >=
            (uint16_t)(srd->rdma.next - srd->rdma.oldest));
}

static int uct_ccbuf_srd_has_arrived(const uct_ccbuf_link_t *link)
{
    const uct_ccbuf_srd_link_t *srd = uct_ccbuf_srd(link);

    return uct_ccbuf_srd_is_acked(srd, srd->tx.awaited) &&
           !uct_ccbuf_srd_has_rdma(srd);
}

/* There is no order in which a read could follow a write. As UCX's own srd and
 * libfabric do, we take a write's completion to mean that it is placed. */
static int uct_ccbuf_srd_mark(uct_ccbuf_link_t *link,
                              uct_ccbuf_mark_type_t type, uint32_t *mark_p)
{
    uct_ccbuf_srd_link_t *srd = uct_ccbuf_srd(link);
    uint32_t seq              = srd->tx.awaited;

    if (type == UCT_CCBUF_MARK_ALIVE) {
        seq = srd->tx.next + 1;
    } else if ((type == UCT_CCBUF_MARK_QUIET) ||
               uct_ccbuf_srd_is_acked(srd, seq)) {
        seq = srd->tx.acked;
    }

    *mark_p = ((uint32_t)srd->rdma.next << 16) | (uint16_t)seq;

    /* An ACK that is asked for already may cover it */
    return (seq == srd->tx.acked) ||
           ((type != UCT_CCBUF_MARK_ALIVE) &&
            ((srd->tx.next - srd->tx.asked) <= (srd->tx.next - seq))) ||
           uct_ccbuf_srd_ask(srd);
}

/* All RDMA brings a completion, so there is nothing to ask */
static int uct_ccbuf_srd_is_quiet(uct_ccbuf_link_t *link, int ask)
{
    return !uct_ccbuf_srd_has_rdma(uct_ccbuf_srd(link));
}

/*
 * The NIC reports a dead peer. Only time tells of a stopped one, of another
 * process behind the same queue pair number, or of a packet that the device has
 * dropped. The owner probes only while it waits, so a long pause counts as
 * short.
 */
static void
uct_ccbuf_srd_probe(uct_ccbuf_link_t *link, uct_ccbuf_time_t silence)
{
    uct_ccbuf_time_t limit    = link->iface->params.peer_timeout;
    uct_ccbuf_srd_link_t *srd = uct_ccbuf_srd(link);
    uct_ccbuf_time_t now      = uct_ccbuf_now();
    int is_ignored            = srd->watch.had_unacked &&
                     (srd->watch.acked == srd->tx.acked);
    int lacks_packet = srd->watch.had_gap &&
                       (srd->watch.received == srd->rx.next);

    srd->watch.silence = (is_ignored || lacks_packet) ?
                                 (srd->watch.silence +
                                  ucs_min(now - srd->watch.time, limit / 4)) :
                                 0;
    if (srd->watch.silence > limit) {
        uct_ccbuf_link_fail(link, UCS_ERR_ENDPOINT_TIMEOUT,
                            "%s for %.3g s (UCX_SRD_CCBUF_TIMEOUT)",
                            is_ignored ? "it has acknowledged nothing" :
                                         "a packet of its has been missing",
                            (double)limit * 1e-9);
        return;
    }

    if ((srd->tx.acked != srd->tx.next) || !uct_ccbuf_srd_ask(srd)) {
        uct_ccbuf_srd_ping(srd);
    }

    srd->watch.time        = now;
    srd->watch.acked       = srd->tx.acked;
    srd->watch.received    = srd->rx.next;
    srd->watch.had_unacked = srd->tx.acked != srd->tx.next;
    srd->watch.had_gap = (srd->peer_next - srd->rx.next - 1) < srd->rx.window;
}

static void uct_ccbuf_srd_count(const uct_ccbuf_link_t *link, uint16_t *sent_p,
                                uint16_t *received_p)
{
    *sent_p     = uct_ccbuf_srd(link)->tx.next;
    *received_p = uct_ccbuf_srd(link)->rx.next;
}

static void uct_ccbuf_srd_owe_link_ack(uct_ccbuf_link_t *link)
{
    uct_ccbuf_srd_owe_ack(uct_ccbuf_srd(link));
}

static void
uct_ccbuf_srd_describe(const uct_ccbuf_link_t *link, ucs_string_buffer_t *text)
{
    const uct_ccbuf_srd_link_t *srd = uct_ccbuf_srd(link);
    const uct_ccbuf_qp_t *qp        = &link->iface->dgram.qp;

    ucs_string_buffer_appendf(
            text,
            "%u of %u packets unacknowledged%s, %d reads and writes, %d of %u "
            "work requests on qp 0x%x",
            srd->tx.next - srd->tx.acked, srd->tx.peer_window,
            (srd->rnr.refused != NULL) ? ", receiver not ready" : "",
            (uint16_t)(srd->rdma.next - srd->rdma.oldest) -
                    __builtin_popcountl(srd->rdma.done),
            qp->tx.available, qp->tx.length, qp->qpn);
}

const uct_ccbuf_link_ops_t uct_ccbuf_srd_link_ops = {
        .name      = "srd_ccbuf",
        .transport = UCT_CCBUF_TRANSPORT_SRD,
        .size      = sizeof(uct_ccbuf_srd_link_t),
        .caps = UCT_CCBUF_CAP_READ | UCT_CCBUF_CAP_WRITE | UCT_CCBUF_CAP_DIRECT,
        .has_late_rdma = 1,
        .has_room      = uct_ccbuf_srd_has_room,
        .reserve       = uct_ccbuf_srd_reserve,
        .commit        = uct_ccbuf_srd_commit,
        .push          = uct_ccbuf_srd_push,
        .can_post      = uct_ccbuf_srd_can_post,
        .post          = uct_ccbuf_srd_post,
        .mark          = uct_ccbuf_srd_mark,
        .has_passed    = uct_ccbuf_srd_has_passed,
        .has_arrived   = uct_ccbuf_srd_has_arrived,
        .is_quiet      = uct_ccbuf_srd_is_quiet,
        .poll          = uct_ccbuf_srd_poll,
        .owe_ack       = uct_ccbuf_srd_owe_link_ack,
        .send_own      = uct_ccbuf_srd_send_own,
        .probe         = uct_ccbuf_srd_probe,
        .count         = uct_ccbuf_srd_count,
        .describe      = uct_ccbuf_srd_describe,
        .iface_open    = uct_ccbuf_srd_iface_open,
        .iface_close   = uct_ccbuf_demux_close,
        .open          = uct_ccbuf_srd_open,
        .offer         = uct_ccbuf_srd_offer,
        .bind          = uct_ccbuf_srd_bind,
        .stop          = uct_ccbuf_srd_stop,
        .close         = uct_ccbuf_srd_close,
};

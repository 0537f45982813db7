/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "rc_link.inl"

#include <uct/ib/ccbuf/link/control_rx.h>
#include <uct/ib/ccbuf/link/spares.h>
#include <ucs/sys/math.h>

#define UCT_CCBUF_RC_PSN_MASK 0xffffffu

/* In a mark: it is a unit of the peer's ring, and not a count of completions */
#define UCT_CCBUF_RC_RING_MARK (1u << 16)


/* A posted receive cannot be taken back, so an idle peer is asked to use its
 * own up */
static void
uct_ccbuf_rc_on_period(uct_ccbuf_timer_t *timer, uct_ccbuf_time_t now)
{
    uct_ccbuf_link_iface_t *iface = ucs_container_of(timer,
                                                     uct_ccbuf_link_iface_t,
                                                     receives.timer);
    uct_ccbuf_budget_t *budget    = &iface->receives.budget;
    uct_ccbuf_link_t *link;
    uct_ccbuf_rc_link_t *rc;

    if (!uct_ccbuf_budget_tick(budget)) {
        uct_ccbuf_alarm_set(&iface->alarm, timer, now + UCT_CCBUF_BUDGET_TICK);
        return;
    }

    ucs_list_for_each(link, &iface->links, in_links) {
        rc = uct_ccbuf_rc(link);
        if (uct_ccbuf_budget_should_recall(budget, &rc->receives) &&
            !rc->has_recalled) {
            rc->owes_recall  = 1;
            rc->has_recalled = 1;
            uct_ccbuf_link_notice(link);
        }
    }

    if (uct_ccbuf_budget_end_period(budget)) {
        uct_ccbuf_alarm_set(&iface->alarm, timer, now + UCT_CCBUF_BUDGET_TICK);
    }
}

static ucs_status_t uct_ccbuf_rc_iface_open(uct_ccbuf_link_iface_t *iface)
{
    iface->receives.timer.func = uct_ccbuf_rc_on_period;
    return (iface->params.srq_length != 0) ?
                   uct_ccbuf_srq_init(&iface->cq, iface->params.srq_length) :
                   UCS_OK;
}

static void uct_ccbuf_rc_iface_close(uct_ccbuf_link_iface_t *iface)
{
    uct_ccbuf_spares_cleanup(iface);
    uct_ccbuf_srq_cleanup(&iface->cq);
}

/*
 * Credit for a shared receive queue sets nothing aside, so an idle peer holds
 * none of it. The busy ones get even parts, and a quarter is left for those
 * that wake up. If more come than that, their NICs try again until we have
 * polled.
 */
static UCS_F_NOINLINE void
uct_ccbuf_rc_refill_shared(uct_ccbuf_rc_link_t *rc, int is_busy)
{
    uct_ccbuf_link_iface_t *iface = rc->super.iface;
    uct_ccbuf_budget_t *budget    = &iface->receives.budget;
    unsigned wanted               = rc->rx.window;

    if (is_busy) {
        wanted = iface->params.srq_length * 3 / 4 /
                 uct_ccbuf_budget_note_busy(budget, &rc->receives);
        wanted = ucs_max(wanted, budget->min);
        wanted = ucs_min(wanted, budget->max);
        uct_ccbuf_alarm_start(&iface->alarm, &iface->receives.timer,
                              UCT_CCBUF_BUDGET_TICK);
    }

    uct_ccbuf_ring_rx_refill(&rc->rx, wanted);
    uct_ccbuf_link_notice(&rc->super);
}

void uct_ccbuf_rc_refill(uct_ccbuf_rc_link_t *rc, int is_busy)
{
    uct_ccbuf_link_iface_t *iface = rc->super.iface;
    uct_ccbuf_budget_t *budget    = &iface->receives.budget;
    unsigned wanted = rc->has_recalled ? budget->min : rc->rx.window;

    if (rc->qp.rx.is_shared) {
        uct_ccbuf_rc_refill_shared(rc, is_busy);
        return;
    }

    if (is_busy) {
        wanted           = uct_ccbuf_budget_grow(budget, &rc->receives);
        rc->has_recalled = 0;
        uct_ccbuf_alarm_start(&iface->alarm, &iface->receives.timer,
                              UCT_CCBUF_BUDGET_TICK);
    }

    uct_ccbuf_qp_post_receives(&rc->qp,
                               uct_ccbuf_ring_rx_refill(&rc->rx, wanted));
    uct_ccbuf_budget_set(budget, &rc->receives, rc->rx.window);
    uct_ccbuf_link_notice(&rc->super);
}

/* Set-up, as is the next */
static void uct_ccbuf_rc_free_ring(uct_ccbuf_rc_link_t *rc)
{
    uct_ccbuf_unlock(&rc->super.iface->lock);
    uct_ccbuf_shmem_free(&rc->ring);
    uct_ccbuf_lock(&rc->super.iface->lock);
}

static ucs_status_t
uct_ccbuf_rc_create_queues(uct_ccbuf_rc_link_t *rc, ucs_log_level_t level)
{
    uct_ccbuf_link_iface_t *iface = rc->super.iface;
    uct_ccbuf_qp_params_t params  = {.tx_length  = iface->params.tx_length,
                                     .max_inline = iface->params.max_inline,
                                     .rx_length =
                                            (iface->params.srq_length != 0) ?
                                                     0 :
                                                     iface->params.rx_length,
                                     .is_ooo = uct_ccbuf_link_is_ooo(&rc->super),
                                     .level  = level};
    ucs_status_t status;

    uct_ccbuf_unlock(&iface->lock);
    status = uct_ccbuf_shmem_alloc(iface->port.device, iface->params.ring_size,
                                   UCS_REGION_PUT | ((rc->super.keys == NULL) ?
                                                             UCS_REGION_GET :
                                                             0),
                                   level, "a connection's ring", &rc->ring);
    uct_ccbuf_lock(&iface->lock);
    if (status != UCS_OK) {
        /* Their rings count against the same limit */
        uct_ccbuf_spares_recall(iface);
        return status;
    }

    status = uct_ccbuf_spares_get(iface, params, &rc->qp);
    if (status != UCS_OK) {
        uct_ccbuf_rc_free_ring(rc);
    }

    return status;
}

static ucs_status_t
uct_ccbuf_rc_open(uct_ccbuf_link_t *link, ucs_log_level_t level)
{
    uct_ccbuf_link_iface_t *iface = link->iface;
    uct_ccbuf_rc_link_t *rc       = uct_ccbuf_rc(link);
    ucs_status_t status;

    status = uct_ccbuf_rc_create_queues(rc, level);
    if (status != UCS_OK) {
        return status;
    }

    link->max_packet = UCT_CCBUF_MAX_FRAME - sizeof(uct_ccbuf_rc_credit_t) -
                       link->seal_size;
    rc->max_in_place[link->keys != NULL] = rc->qp.tx.max_inline;
    rc->rx.size   = iface->params.ring_size / UCT_CCBUF_RC_UNIT;
    rc->rx.window = UCT_CCBUF_RC_MIN_RECEIVES;
    uct_ccbuf_budget_join(&iface->receives.budget, &rc->receives);
    uct_ccbuf_qp_attach(&rc->qp);
    uct_ccbuf_ring_rx_refill(&rc->rx, rc->rx.window);
    if (!rc->qp.rx.is_shared) {
        uct_ccbuf_qp_post_receives(&rc->qp, rc->rx.window);
    }

    uct_ccbuf_ring_rx_report(&rc->rx);
    return UCS_OK;
}

/* A new connection's numbers keep packets of an earlier one out */
static uint32_t uct_ccbuf_rc_first_psn(const uct_ccbuf_link_t *link)
{
    return ((link->handshake.id * 0x9e3779b97f4a7c15ul) >> 40) &
           UCT_CCBUF_RC_PSN_MASK;
}

static void
uct_ccbuf_rc_offer(const uct_ccbuf_link_t *link, uct_ccbuf_offer_t *offer)
{
    const uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);

    offer->number       = rc->qp.qpn;
    offer->psn          = uct_ccbuf_rc_first_psn(link);
    offer->ring_address = rc->ring.nic_address;
    offer->ring_rkey    = rc->ring.rkey;
    offer->ring_size    = rc->ring.length;
    offer->frames       = UCT_CCBUF_RC_MIN_RECEIVES;
    offer->max_reads    = uct_ccbuf_qp_max_reads(link->iface->port.device);
}

static ucs_status_t
uct_ccbuf_rc_bind(uct_ccbuf_link_t *link, const uct_ccbuf_offer_t *offer)
{
    uct_ccbuf_link_iface_t *iface = link->iface;
    uct_ccbuf_rc_link_t *rc       = uct_ccbuf_rc(link);
    uct_ccbuf_qp_peer_t peer      = {.addr        = &link->addr->port,
                                     .qpn         = offer->number,
                                     .rx_psn      = offer->psn,
                                     .tx_psn      = uct_ccbuf_rc_first_psn(link),
                                     .max_reads   = offer->max_reads,
                                     .timeout     = iface->params.rc_timeout,
                                     .retry_count = iface->params.rc_retry_count};
    ucs_status_t status;

    if (((offer->number | offer->psn) > UCT_CCBUF_RC_PSN_MASK) ||
        !ucs_is_pow2(offer->ring_size) ||
        (offer->ring_size < UCT_CCBUF_RC_MIN_RING) ||
        (offer->ring_size > UCT_CCBUF_RC_MAX_RING) ||
        (offer->frames < UCT_CCBUF_RC_MIN_RECEIVES) ||
        (offer->frames > INT16_MAX) || (offer->max_reads == 0)) {
        return UCS_ERR_INVALID_PARAM;
    }

    link->max_direct_inline = (link->caps & UCT_CCBUF_CAP_DIRECT) ?
                                      rc->qp.tx.max_inline :
                                      0;
    rc->peer_ring           = offer->ring_address;
    rc->peer_rkey           = offer->ring_rkey;
    rc->tx.size             = offer->ring_size / UCT_CCBUF_RC_UNIT;
    rc->tx.credit.limit     = offer->frames;

    uct_ccbuf_unlock(&iface->lock);
    status = uct_ccbuf_qp_connect(&rc->qp, &peer);
    uct_ccbuf_lock(&iface->lock);
    return status;
}

static void uct_ccbuf_rc_stop(uct_ccbuf_link_t *link)
{
    uct_ccbuf_qp_detach(&uct_ccbuf_rc(link)->qp);
}

/*
 * A queue pair keeps its number when it is reused, and a packet does not name
 * the one that sent it. So it is reused only if the peer has agreed to close,
 * which it does with no data in flight. What the fabric may still hold of the
 * old link has the wrong sequence numbers, and the key of a ring that is gone.
 */
static int uct_ccbuf_rc_peer_is_done(const uct_ccbuf_rc_link_t *rc)
{
    int was_bound = rc->tx.size != 0;

    return was_bound && !rc->has_failed && (rc->super.status == UCS_OK);
}

static void uct_ccbuf_rc_close(uct_ccbuf_link_t *link)
{
    uct_ccbuf_link_iface_t *iface = link->iface;
    uct_ccbuf_rc_link_t *rc       = uct_ccbuf_rc(link);

    uct_ccbuf_spares_put(iface, &rc->qp, uct_ccbuf_rc_peer_is_done(rc));
    uct_ccbuf_qp_cleanup(&rc->qp, uct_ccbuf_rc_put_buffers);
    uct_ccbuf_rc_put_buffers(uct_ccbuf_rc_take_unsignalled(rc));
    uct_ccbuf_budget_leave(&iface->receives.budget, &rc->receives);
    uct_ccbuf_rc_free_ring(rc);
}

static void uct_ccbuf_rc_count(const uct_ccbuf_link_t *link, uint16_t *sent_p,
                               uint16_t *received_p)
{
    *sent_p     = uct_ccbuf_rc(link)->tx.sent;
    *received_p = uct_ccbuf_rc(link)->rx.received;
}


static int uct_ccbuf_rc_has_passed(const uct_ccbuf_link_t *link, uint32_t mark)
{
    const uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);
    uint16_t tail                 = rc->qp.tx.tail;

    return (mark & UCT_CCBUF_RC_RING_MARK) ?
                   uct_ccbuf_ring_tx_has_passed(&rc->tx, mark) :
                   ((uint16_t)(tail - mark) >=
                    (uint16_t)(tail - rc->qp.tx.head));
}

static int uct_ccbuf_rc_has_arrived(const uct_ccbuf_link_t *link)
{
    const uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);

    return (link->keys != NULL) ?
                   uct_ccbuf_ring_tx_has_passed(&rc->tx, rc->awaited) :
                   uct_ccbuf_qp_is_drained(&rc->qp);
}

/* A packet for the peer's link: its header, and one byte if bits is not 0 */
static int
uct_ccbuf_rc_send_bits(uct_ccbuf_link_t *link, uint8_t bits, unsigned flags)
{
    uct_ccbuf_backend_t backend = link->iface->params.backend;
    size_t length               = bits != 0;
    uct_ccbuf_link_tx_t tx;
    void *dest;

    dest = uct_ccbuf_rc_reserve(backend, link, length, flags, &tx);
    if (dest == NULL) {
        return 0;
    }

    ucs_copy(dest, &bits, length);
    uct_ccbuf_rc_commit(backend, link, length, 0, &tx);
    return 1;
}

/* A signalled request that moves no data of the user's */
static int
uct_ccbuf_rc_post_own(uct_ccbuf_link_t *link, uct_ccbuf_wr_opcode_t opcode)
{
    uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);
    uct_ccbuf_wr_t wr       = {.opcode = opcode,
                               .flags  = UCT_CCBUF_WR_SIGNAL,
                               .data   = (void *)link->iface->sink->nic_address,
                               .length = opcode == UCT_CCBUF_WR_READ,
                               .lkey   = link->iface->sink->lkey,
                               .remote_address = rc->peer_ring,
                               .rkey           = rc->peer_rkey};

    if (!uct_ccbuf_rc_has_requests(link, 1)) {
        return 0;
    }

    /* As in UCX's own transports, a mark does not rest on the order of
     * completions alone */
    rc->qp.tx.needs_fence |= opcode == UCT_CCBUF_WR_MARK;
    rc->has_direct = 0;
    wr.buffer      = uct_ccbuf_rc_take_unsignalled(rc);
    uct_ccbuf_qp_post(&rc->qp, link->iface->params.backend, &wr);
    return 1;
}

static int uct_ccbuf_rc_mark(uct_ccbuf_link_t *link, uct_ccbuf_mark_type_t type,
                             uint32_t *mark_p)
{
    /* PCIe lets no read pass the writes before it, and an empty write crosses
     * the wire */
    uct_ccbuf_wr_opcode_t opcode = (type == UCT_CCBUF_MARK_PLACED) ?
                                           UCT_CCBUF_WR_READ :
                                   (type == UCT_CCBUF_MARK_ALIVE) ?
                                           UCT_CCBUF_WR_WRITE :
                                           UCT_CCBUF_WR_MARK;
    uct_ccbuf_rc_link_t *rc      = uct_ccbuf_rc(link);
    int is_sent;

    if ((link->keys == NULL) && (type != UCT_CCBUF_MARK_TAKEN)) {
        is_sent = uct_ccbuf_rc_post_own(link, opcode);
        *mark_p = rc->qp.tx.tail;
    } else if ((link->keys == NULL) || (type == UCT_CCBUF_MARK_ALIVE)) {
        is_sent = uct_ccbuf_rc_send_bits(link, UCT_CCBUF_RC_ASK, 0);
        *mark_p = UCT_CCBUF_RC_RING_MARK | rc->tx.end;
    } else {
        is_sent = uct_ccbuf_rc_has_arrived(link) ||
                  uct_ccbuf_rc_send_bits(link, UCT_CCBUF_RC_ASK, 0);
        *mark_p = UCT_CCBUF_RC_RING_MARK | rc->awaited;
    }

    return is_sent;
}

static int uct_ccbuf_rc_is_quiet(uct_ccbuf_link_t *link, int ask)
{
    const uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);
    int has_unsignalled = rc->has_direct && (rc->qp.tx.unsignalled > 0);

    if (has_unsignalled && ask) {
        uct_ccbuf_rc_post_own(link, UCT_CCBUF_WR_MARK);
    }

    return !has_unsignalled && !uct_ccbuf_qp_awaits(&rc->qp);
}

/*
 * A stopped peer's NIC still answers an empty write. But a host can drop a
 * sealed packet and have the NIC report all well. The next one shows the gap;
 * if none comes, only time can tell.
 */
static void uct_ccbuf_rc_probe(uct_ccbuf_link_t *link, uct_ccbuf_time_t silence)
{
    uct_ccbuf_time_t limit = link->iface->params.peer_timeout;

    if ((link->keys != NULL) && (silence > limit)) {
        uct_ccbuf_link_fail(link, UCS_ERR_ENDPOINT_TIMEOUT,
                            "it has sent nothing authentic for %.3g s "
                            "(UCX_RC_CCBUF_SEALED_TIMEOUT)",
                            (double)limit * 1e-9);
    } else if ((link->keys != NULL) && (silence > 0)) {
        uct_ccbuf_rc_send_bits(link, UCT_CCBUF_RC_ASK, 0);
    }

    uct_ccbuf_rc_post_own(link, UCT_CCBUF_WR_WRITE);
}

/* On an open link the NIC has done it */
static void uct_ccbuf_rc_owe_ack(uct_ccbuf_link_t *link)
{
    if (link->keys != NULL) {
        uct_ccbuf_rc(link)->owes_ack = 1;
        uct_ccbuf_link_notice(link);
    }
}

void uct_ccbuf_rc_receive_own(uct_ccbuf_rc_link_t *rc, uint8_t bits)
{
    uint16_t receives = rc->tx.credit.limit - rc->tx.sent;

    if (bits & UCT_CCBUF_RC_ASK) {
        rc->owes_ack = 1;
        uct_ccbuf_link_notice(&rc->super);
    }

    if ((bits & UCT_CCBUF_RC_RECALL) &&
        (receives > UCT_CCBUF_RC_MIN_RECEIVES)) {
        rc->to_use_up = receives - (UCT_CCBUF_RC_MIN_RECEIVES / 2);
        uct_ccbuf_link_notice(&rc->super);
    }
}

static int uct_ccbuf_rc_send_own(uct_ccbuf_link_t *link)
{
    uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);
    int owes_credit         = uct_ccbuf_ring_rx_owes(&rc->rx);

    rc->owes_ack &= rc->rx.reported.freed != rc->rx.credit.freed;
    if ((owes_credit || rc->owes_ack) &&
        !uct_ccbuf_rc_send_bits(link, 0,
                                owes_credit ? UCT_CCBUF_RC_GIVES_CREDIT : 0)) {
        return 0;
    }

    rc->owes_ack    = 0;
    rc->owes_recall = rc->owes_recall &&
                      !uct_ccbuf_rc_send_bits(link, UCT_CCBUF_RC_RECALL, 0);
    while ((rc->to_use_up > 0) && uct_ccbuf_rc_send_bits(link, 0, 0)) {
        --rc->to_use_up;
    }

    return !rc->owes_recall && (rc->to_use_up == 0);
}

static void uct_ccbuf_rc_fail(uct_ccbuf_link_t *link, enum ibv_wc_status cause)
{
    /* To a link that was closing anyway, this is no failure */
    uct_ccbuf_rc(link)->has_failed = 1;

    switch (cause) {
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RNR_RETRY_EXC_ERR:
        uct_ccbuf_link_fail(link, UCS_ERR_ENDPOINT_TIMEOUT,
                            "its NIC does not answer (%s)",
                            ibv_wc_status_str(cause));
        break;
    case IBV_WC_WR_FLUSH_ERR:
        link->reason = UCT_CCBUF_REJECT_ACCESS;
        uct_ccbuf_link_fail(link, UCS_ERR_CONNECTION_RESET,
                            "the device stopped the queue pair");
        break;
    case IBV_WC_REM_ACCESS_ERR:
        link->was_refused = 1;
        uct_ccbuf_link_fail(link, UCS_ERR_CONNECTION_RESET, "%s",
                            uct_ccbuf_reject_string(UCT_CCBUF_REJECT_ACCESS));
        break;
    default:
        uct_ccbuf_link_fail(link, UCS_ERR_IO_ERROR, "the device reported: %s",
                            ibv_wc_status_str(cause));
        break;
    }
}

void uct_ccbuf_rc_complete_other(uct_ccbuf_link_iface_t *iface,
                                 uct_ccbuf_wc_type_t type, uct_ccbuf_wc_t wc)
{
    if ((type == UCT_CCBUF_WC_IGNORED) || wc.qp->is_datagram) {
        /* Each type of completion sets, and reads, only its own fields */
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage) */
        uct_ccbuf_control_complete(iface, type, wc);
    } else {
        uct_ccbuf_rc_fail(
                &ucs_container_of(wc.qp, uct_ccbuf_rc_link_t, qp)->super,
                wc.status);
    }
}

/* The hot entry points do without the socket, which the progress thread reads
 */
static uct_ccbuf_event_type_t
uct_ccbuf_rc_poll_all(uct_ccbuf_backend_t backend,
                      uct_ccbuf_link_iface_t *iface, void *buffer,
                      uct_ccbuf_event_t *event)
{
    uct_ccbuf_event_type_t type = uct_ccbuf_rc_poll(backend, iface, buffer,
                                                    event);

    return ((type == UCT_CCBUF_EVENT_NONE) && uct_ccbuf_control_poll(iface)) ?
                   UCT_CCBUF_EVENT_INTERNAL :
                   type;
}

static void uct_ccbuf_rc_push(uct_ccbuf_link_t *link)
{
    uct_ccbuf_qp_push(&uct_ccbuf_rc(link)->qp);
}

static void uct_ccbuf_rc_fence(uct_ccbuf_link_t *link)
{
    uct_ccbuf_rc(link)->qp.tx.needs_fence = 1;
}

static void
uct_ccbuf_rc_describe(const uct_ccbuf_link_t *link, ucs_string_buffer_t *text)
{
    const uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);
    uint16_t used                 = rc->tx.end - rc->tx.credit.freed;

    ucs_string_buffer_appendf(
            text,
            "%u frames, %d ring bytes, %d of %u work requests on qp 0x%x%s",
            (uint16_t)(rc->tx.credit.limit - rc->tx.sent),
            (rc->tx.size - used) * UCT_CCBUF_RC_UNIT, rc->qp.tx.available,
            rc->qp.tx.length, rc->qp.qpn,
            rc->qp.rx.is_ooo ? " (out of order)" : "");
}

static void uct_ccbuf_rc_holds(const uct_ccbuf_link_t *link, size_t *receives_p,
                               size_t *bytes_p)
{
    const uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);

    *receives_p = rc->qp.rx.is_shared ? 0 : rc->receives.size;
    *bytes_p    = rc->ring.length + rc->qp.charge;
}

const uct_ccbuf_link_ops_t uct_ccbuf_rc_link_ops = {
        .name      = "rc_ccbuf",
        .transport = UCT_CCBUF_TRANSPORT_RC,
        .size      = sizeof(uct_ccbuf_rc_link_t),
        .caps      = UCT_CCBUF_CAP_READ | UCT_CCBUF_CAP_WRITE |
                UCT_CCBUF_CAPS_ATOMICS | UCT_CCBUF_CAP_ORDERED_WRITES |
                UCT_CCBUF_CAP_ORDERED_COMPLETIONS | UCT_CCBUF_CAP_DIRECT,
        .min_receives = UCT_CCBUF_RC_MIN_RECEIVES,
        .has_room     = uct_ccbuf_rc_has_room,
        .reserve      = uct_ccbuf_rc_reserve,
        .commit       = uct_ccbuf_rc_commit,
        .push         = uct_ccbuf_rc_push,
        .can_post     = uct_ccbuf_rc_can_post,
        .post         = uct_ccbuf_rc_post,
        .fence        = uct_ccbuf_rc_fence,
        .mark         = uct_ccbuf_rc_mark,
        .has_passed   = uct_ccbuf_rc_has_passed,
        .has_arrived  = uct_ccbuf_rc_has_arrived,
        .is_quiet     = uct_ccbuf_rc_is_quiet,
        .poll         = uct_ccbuf_rc_poll_all,
        .owe_ack      = uct_ccbuf_rc_owe_ack,
        .send_own     = uct_ccbuf_rc_send_own,
        .probe        = uct_ccbuf_rc_probe,
        .count        = uct_ccbuf_rc_count,
        .describe     = uct_ccbuf_rc_describe,
        .holds        = uct_ccbuf_rc_holds,
        .iface_open   = uct_ccbuf_rc_iface_open,
        .iface_close  = uct_ccbuf_rc_iface_close,
        .open         = uct_ccbuf_rc_open,
        .offer        = uct_ccbuf_rc_offer,
        .bind         = uct_ccbuf_rc_bind,
        .stop         = uct_ccbuf_rc_stop,
        .close        = uct_ccbuf_rc_close,
};

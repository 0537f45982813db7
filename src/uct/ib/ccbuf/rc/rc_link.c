/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "rc_link.inl"

#include <uct/ib/ccbuf/link/dgram.h>
#include <ucs/sys/math.h>

#define UCT_CCBUF_RC_MIN_WINDOW 8
#define UCT_CCBUF_RC_PSN_MASK   0xffffffu


/* An even share of the completion queue, as far as it is free to borrow */
static unsigned uct_ccbuf_rc_wanted_window(const uct_ccbuf_rc_link_t *rc)
{
    const uct_ccbuf_hub_t *hub = rc->super.hub;
    unsigned share = hub->cq.size / (2 * (kh_size(&hub->links) + 1));

    share = ucs_min(share, hub->params.rx_length);
    share = ucs_min(share, rc->rx.window + hub->spare_receives);
    return ucs_max(share, UCT_CCBUF_RC_MIN_WINDOW);
}

static void uct_ccbuf_rc_post_receives(uct_ccbuf_rc_link_t *rc)
{
    unsigned before = rc->rx.window;
    unsigned count  = uct_ccbuf_rc_rx_refill(&rc->rx,
                                             uct_ccbuf_rc_wanted_window(rc));

    rc->super.hub->spare_receives += before - rc->rx.window;
    uct_ccbuf_qp_post_receives(&rc->qp, count);
}

void uct_ccbuf_rc_refill(uct_ccbuf_rc_link_t *rc)
{
    uct_ccbuf_rc_post_receives(rc);
    uct_ccbuf_link_notice(&rc->super);
}

static ucs_status_t uct_ccbuf_rc_open(uct_ccbuf_link_t *link)
{
    const uct_ccbuf_hub_params_t *params = &link->hub->params;
    uct_ccbuf_rc_link_t *rc              = uct_ccbuf_rc(link);
    uct_ccbuf_qp_params_t qp_params      = {.tx_length  = params->tx_length,
                                            .max_inline = params->max_inline,
                                            .rx_length  = params->rx_length};
    ucs_status_t status;

    status = uct_ccbuf_shmem_alloc(
            link->hub->port.device, params->ring_size,
            UCS_REGION_PUT | ((link->session == NULL) ? UCS_REGION_GET : 0),
            UCS_LOG_LEVEL_ERROR, "a connection's ring", &rc->ring);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_qp_init(&rc->qp, &link->hub->cq, &qp_params);
    if (status != UCS_OK) {
        uct_ccbuf_shmem_free(&rc->ring);
        return status;
    }

    link->max_frame = UCT_CCBUF_MAX_FRAME - sizeof(uct_ccbuf_rc_credit_t) -
                      link->seal_size;
    rc->rx.size   = params->ring_size / UCT_CCBUF_RC_UNIT;
    rc->rx.window = UCT_CCBUF_RC_MIN_WINDOW;
    uct_ccbuf_rc_post_receives(rc);
    uct_ccbuf_rc_rx_report(&rc->rx);
    rc->first_window = rc->rx.window;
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
    const uct_ccbuf_device_t *device = link->hub->port.device;
    const uct_ccbuf_rc_link_t *rc    = uct_ccbuf_rc(link);

    offer->number       = rc->qp.qpn;
    offer->psn          = uct_ccbuf_rc_first_psn(link);
    offer->ring_address = (uintptr_t)rc->ring.address;
    offer->ring_rkey    = rc->ring.rkey;
    offer->ring_size    = rc->ring.length;
    offer->frames       = rc->first_window;
    offer->max_reads    = uct_ccbuf_qp_max_reads(device);
    offer->has_atomics  = link->hub->params.has_nic_atomics;
}

static ucs_status_t
uct_ccbuf_rc_bind(uct_ccbuf_link_t *link, const uct_ccbuf_offer_t *offer)
{
    const uct_ccbuf_hub_t *hub = link->hub;
    uct_ccbuf_rc_link_t *rc    = uct_ccbuf_rc(link);
    uct_ccbuf_qp_peer_t peer   = {.addr        = &link->peer.port,
                                  .qpn         = offer->number,
                                  .rx_psn      = offer->psn,
                                  .tx_psn      = uct_ccbuf_rc_first_psn(link),
                                  .max_reads   = offer->max_reads,
                                  .timeout     = hub->params.rc_timeout,
                                  .retry_count = hub->params.rc_retry_count};

    if (((offer->number | offer->psn) > UCT_CCBUF_RC_PSN_MASK) ||
        !ucs_is_pow2(offer->ring_size) ||
        (offer->ring_size < UCT_CCBUF_RC_MIN_RING) ||
        (offer->ring_size > UCT_CCBUF_RC_MAX_RING) ||
        (offer->frames < UCT_CCBUF_RC_MIN_WINDOW) ||
        (offer->frames > INT16_MAX) || (offer->max_reads == 0)) {
        return UCS_ERR_INVALID_PARAM;
    }

    /* A word of the peer's could be served by its NIC for others and by its CPU
     * for us */
    if (!offer->has_atomics != !hub->params.has_nic_atomics) {
        return UCS_ERR_UNSUPPORTED;
    }

    link->has_atomics   = hub->params.has_nic_atomics;
    rc->peer_ring       = offer->ring_address;
    rc->peer_rkey       = offer->ring_rkey;
    rc->tx.size         = offer->ring_size / UCT_CCBUF_RC_UNIT;
    rc->tx.credit.limit = offer->frames;
    return uct_ccbuf_qp_connect(&rc->qp, &peer);
}

static void uct_ccbuf_rc_close(uct_ccbuf_link_t *link)
{
    uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);

    uct_ccbuf_qp_cleanup(&rc->qp);
    uct_ccbuf_shmem_free(&rc->ring);
    link->hub->spare_receives += rc->rx.window - UCT_CCBUF_RC_MIN_WINDOW;
}

static void uct_ccbuf_rc_count(const uct_ccbuf_link_t *link, uint16_t *sent_p,
                               uint16_t *received_p)
{
    *sent_p     = uct_ccbuf_rc(link)->tx.sent;
    *received_p = uct_ccbuf_rc(link)->rx.received;
}

/* The host can forge a completion, but not the peer's word on its ring */
static int uct_ccbuf_rc_is_confirmed(const uct_ccbuf_link_t *link)
{
    const uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);

    return (link->session != NULL) ? (rc->tx.credit.freed == rc->tx.end) :
                                     uct_ccbuf_qp_is_drained(&rc->qp);
}

static int uct_ccbuf_rc_has_arrived(const uct_ccbuf_link_t *link)
{
    const uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);

    return (link->session != NULL) ?
                   ((uint16_t)(rc->tx.end - rc->awaited) >=
                    (uint16_t)(rc->tx.end - rc->tx.credit.freed)) :
                   uct_ccbuf_qp_is_drained(&rc->qp);
}

/* On an open link the NIC has done it */
static void uct_ccbuf_rc_owe_ack(uct_ccbuf_link_t *link)
{
    if (link->session != NULL) {
        uct_ccbuf_rc(link)->owes_ack = 1;
        uct_ccbuf_link_notice(link);
    }
}

static int uct_ccbuf_rc_is_quiet(const uct_ccbuf_link_t *link)
{
    const uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);

    return !uct_ccbuf_qp_awaits(&rc->qp) &&
           (!rc->has_direct || (rc->qp.tx.unsignalled == 0));
}

static int uct_ccbuf_rc_post_empty(uct_ccbuf_link_t *link,
                                   uct_ccbuf_wr_opcode_t opcode, void *context)
{
    uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);
    uct_ccbuf_wr_t wr       = {.opcode         = opcode,
                               .flags          = UCT_CCBUF_WR_SIGNAL,
                               .remote_address = rc->peer_ring,
                               .rkey           = rc->peer_rkey,
                               .context        = context};

    if (!uct_ccbuf_rc_can_post(link, 1)) {
        return 0;
    }

    rc->has_direct = 0;
    uct_ccbuf_qp_post(&rc->qp, link->hub->cq.backend, &wr);
    return 1;
}

int uct_ccbuf_rc_mark(uct_ccbuf_link_t *link, void *context)
{
    return uct_ccbuf_rc_post_empty(link, UCT_CCBUF_WR_MARK, context);
}

/* PCIe lets no read pass the writes before it */
int uct_ccbuf_rc_read_back(uct_ccbuf_link_t *link,
                           const uct_ccbuf_buffer_t *sink, void *context)
{
    uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);
    uct_ccbuf_wr_t wr       = {.opcode         = UCT_CCBUF_WR_READ,
                               .data           = sink->address,
                               .length         = 1,
                               .lkey           = sink->lkey,
                               .remote_address = rc->peer_ring,
                               .rkey           = rc->peer_rkey,
                               .context        = context};

    if (!uct_ccbuf_rc_can_post(link, 1)) {
        return 0;
    }

    uct_ccbuf_rc_post(link, link->hub->cq.backend, &wr);
    return 1;
}

static void uct_ccbuf_rc_settle(uct_ccbuf_link_t *link)
{
    if (uct_ccbuf_rc(link)->has_direct) {
        uct_ccbuf_rc_mark(link, NULL);
    }
}

int uct_ccbuf_rc_ping(uct_ccbuf_link_t *link, void *context)
{
    return uct_ccbuf_rc_post_empty(link, UCT_CCBUF_WR_WRITE, context);
}

static void uct_ccbuf_rc_probe(uct_ccbuf_link_t *link)
{
    uct_ccbuf_rc_ping(link, NULL);
}

void *uct_ccbuf_rc_begin_sealed(uct_ccbuf_link_t *link)
{
    return uct_ccbuf_rc_write_header(link, link->hub->bounce);
}

void uct_ccbuf_rc_end_sealed(uct_ccbuf_link_t *link, size_t length,
                             unsigned flags)
{
    const size_t header  = sizeof(uct_ccbuf_rc_credit_t);
    uct_ccbuf_hub_t *hub = link->hub;
    uct_ccbuf_link_tx_t tx;

    /* Left behind, it would come round again and pass for a new message */
    if (uct_ccbuf_rc_has_arrived(link)) {
        uct_ccbuf_rc(link)->awaited = uct_ccbuf_rc(link)->tx.credit.freed;
    }

    /* The header is encrypted too: associated data would cost a call more */
    length = uct_ccbuf_sealed_wrap(link,
                                   UCT_CCBUF_SEAL_RC_FRAME |
                                           uct_ccbuf_rc(link)->tx.sent,
                                   hub->bounce, 0, header + length);
    uct_ccbuf_rc_find_space(link, hub->cq.backend, length, hub->bounce, &tx);
    if (tx.data != hub->bounce) {
        ucs_copy(tx.data, hub->bounce, length);
    }

    uct_ccbuf_rc_end(link, hub->cq.backend, length - header, flags, &tx);
}

static int uct_ccbuf_rc_service(uct_ccbuf_link_t *link)
{
    uct_ccbuf_backend_t backend = link->hub->cq.backend;
    uct_ccbuf_rc_link_t *rc     = uct_ccbuf_rc(link);
    int owes_credit             = uct_ccbuf_rc_rx_owes(&rc->rx);
    uct_ccbuf_rc_credit_t scratch;
    uct_ccbuf_link_tx_t tx;

    rc->owes_ack &= rc->rx.reported.freed != rc->rx.credit.freed;
    if (!owes_credit && !rc->owes_ack) {
        return 1;
    }

    /* Only a frame that gives credit back may take the reserve */
    if (!uct_ccbuf_rc_has_room(link, link->seal_size, 1, !owes_credit)) {
        return 0;
    }

    rc->owes_ack = 0;
    if (link->session != NULL) {
        uct_ccbuf_rc_begin_sealed(link);
        uct_ccbuf_rc_end_sealed(link, 0, 0);
    } else {
        uct_ccbuf_rc_begin(link, backend, 0, &scratch, &tx);
        uct_ccbuf_rc_end(link, backend, 0, 0, &tx);
    }

    return 1;
}

static void uct_ccbuf_rc_fail(uct_ccbuf_link_t *link, enum ibv_wc_status cause)
{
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

void uct_ccbuf_rc_complete_other(uct_ccbuf_hub_t *hub, uct_ccbuf_wc_type_t type,
                                 uct_ccbuf_wc_t wc)
{
    if ((type == UCT_CCBUF_WC_IGNORED) || wc.qp->is_datagram) {
        uct_ccbuf_dgram_complete(hub, type, wc);
    } else {
        uct_ccbuf_rc_fail(
                &ucs_container_of(wc.qp, uct_ccbuf_rc_link_t, qp)->super,
                wc.status);
    }
}

static void
uct_ccbuf_rc_describe(const uct_ccbuf_link_t *link, ucs_string_buffer_t *text)
{
    const uct_ccbuf_rc_link_t *rc = uct_ccbuf_rc(link);
    uint16_t used                 = rc->tx.end - rc->tx.credit.freed;

    ucs_string_buffer_appendf(
            text, "%u frames, %d ring bytes, %d of %u work requests on qp 0x%x",
            (uint16_t)(rc->tx.credit.limit - rc->tx.sent),
            (rc->tx.size - used) * UCT_CCBUF_RC_UNIT, rc->qp.tx.available,
            rc->qp.tx.length, rc->qp.qpn);
}

const uct_ccbuf_link_ops_t uct_ccbuf_rc_link_ops = {
        .transport    = UCT_CCBUF_TRANSPORT_RC,
        .size         = sizeof(uct_ccbuf_rc_link_t),
        .min_receives = UCT_CCBUF_RC_MIN_WINDOW,
        .has_rdma     = 1,
        .open         = uct_ccbuf_rc_open,
        .offer        = uct_ccbuf_rc_offer,
        .bind         = uct_ccbuf_rc_bind,
        .close        = uct_ccbuf_rc_close,
        .count        = uct_ccbuf_rc_count,
        .is_confirmed = uct_ccbuf_rc_is_confirmed,
        .has_arrived  = uct_ccbuf_rc_has_arrived,
        .owe_ack      = uct_ccbuf_rc_owe_ack,
        .is_quiet     = uct_ccbuf_rc_is_quiet,
        .settle       = uct_ccbuf_rc_settle,
        .probe        = uct_ccbuf_rc_probe,
        .service      = uct_ccbuf_rc_service,
        .describe     = uct_ccbuf_rc_describe,
};

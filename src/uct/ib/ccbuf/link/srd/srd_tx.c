/* SPDX-License-Identifier: BSD-3-Clause */

/* An SRD link's own packets, and what becomes of its work requests */

#include "config.h"

#include "srd_tx.inl"

#include <uct/ib/ccbuf/link/dgram.inl>
#include <ucs/sys/math.h>

/* The wait after a refusal doubles for as long as the peer takes nothing */
#define UCT_CCBUF_SRD_MIN_DELAY (100 * UCT_CCBUF_USEC)
#define UCT_CCBUF_SRD_MAX_DELAY (64 * UCT_CCBUF_MSEC)


int uct_ccbuf_srd_ask(uct_ccbuf_srd_link_t *srd)
{
    uct_ccbuf_link_tx_t tx;

    if (uct_ccbuf_srd_reserve(UCT_CCBUF_BACKEND_EFA, &srd->super, 0, 0, &tx) ==
        NULL) {
        return 0;
    }

    uct_ccbuf_srd_commit(UCT_CCBUF_BACKEND_EFA, &srd->super, 0, 0, &tx);
    srd->tx.asked = srd->tx.next;
    return 1;
}

void uct_ccbuf_srd_ping(uct_ccbuf_srd_link_t *srd)
{
    uct_ccbuf_link_t *link = &srd->super;
    uct_ccbuf_wr_t wr      = {.opcode   = UCT_CCBUF_WR_DATAGRAM,
                              .flags    = UCT_CCBUF_WR_INLINE,
                              .data     = "",
                              .imm      = srd->word | UCT_CCBUF_UD_ACK_ONLY,
                              .ah       = &link->ah->ah,
                              .dest_qpn = link->addr->qpn};
    uct_ccbuf_efa_request_t *request;

    if (uct_ccbuf_efa_has_room(&link->iface->dgram.srd, 1)) {
        request          = uct_ccbuf_efa_post(&link->iface->dgram.srd, &wr);
        request->owner   = link;
        request->purpose = UCT_CCBUF_SRD_PING;
    }
}

/* A refused packet goes out as it was, seal and all. Returns whether none is
 * left. */
static int uct_ccbuf_srd_send_refused(uct_ccbuf_srd_link_t *srd)
{
    uct_ccbuf_link_t *link = &srd->super;
    uct_ccbuf_packet_t *packet;
    uct_ccbuf_link_tx_t tx;

    while ((packet = srd->rnr.refused) != NULL) {
        if (!uct_ccbuf_srd_can_transmit(link, packet->length, 0)) {
            return 0;
        }

        uct_ccbuf_srd_find_space(link, packet->length, &tx);
        memcpy(tx.data, uct_ccbuf_demux_bytes(packet), packet->length);
        uct_ccbuf_srd_send(link, uct_ccbuf_demux_bytes(packet)->word,
                           packet->length, 0, &tx);
        srd->rnr.refused = packet->next;
        ucs_mpool_put(packet);
    }

    srd->tx.window = srd->tx.peer_window;
    uct_ccbuf_link_notice(link);
    return 1;
}

int uct_ccbuf_srd_send_own(uct_ccbuf_link_t *link)
{
    uct_ccbuf_srd_link_t *srd = uct_ccbuf_srd(link);
    size_t whole              = uct_ccbuf_srd_whole(link, 0);
    uct_ccbuf_link_tx_t tx;
    uint8_t log_window;

    if ((srd->tx.window == 0) && (!uct_ccbuf_link_is_open(link) ||
                                  uct_ccbuf_timer_is_set(&srd->rnr.timer) ||
                                  !uct_ccbuf_srd_send_refused(srd))) {
        return 0;
    }

    if (!srd->rx.owes_ack) {
        return 1;
    }

    log_window = ucs_ilog2(uct_ccbuf_demux_window(link->iface, &srd->receives,
                                                  srd->rx.window));
    if ((srd->reported != srd->rx.next) || (srd->log_window != log_window)) {
        if (!uct_ccbuf_srd_can_transmit(link, whole, 0)) {
            return 0;
        }

        srd->log_window = log_window;
        uct_ccbuf_srd_find_space(link, whole, &tx);
        uct_ccbuf_srd_transmit(srd,
                               UCT_CCBUF_UD_ACK_ONLY |
                                       (log_window
                                        << UCT_CCBUF_UD_WINDOW_SHIFT),
                               0, 0, &tx);
    }

    srd->rx.owes_ack = 0;
    return 1;
}

static void
uct_ccbuf_srd_on_rnr_timer(uct_ccbuf_timer_t *timer, uct_ccbuf_time_t now)
{
    uct_ccbuf_link_notice(
            &ucs_container_of(timer, uct_ccbuf_srd_link_t, rnr.timer)->super);
}

static void uct_ccbuf_srd_back_off(uct_ccbuf_srd_link_t *srd)
{
    uct_ccbuf_time_t delay = (srd->rnr.acked == srd->tx.acked) ?
                                     (2ul * srd->rnr.delay) :
                                     0;

    srd->tx.window = 0;
    if (!uct_ccbuf_timer_is_set(&srd->rnr.timer)) {
        delay               = ucs_max(delay, UCT_CCBUF_SRD_MIN_DELAY);
        srd->rnr.delay      = ucs_min(delay, UCT_CCBUF_SRD_MAX_DELAY);
        srd->rnr.acked      = srd->tx.acked;
        srd->rnr.timer.func = uct_ccbuf_srd_on_rnr_timer;
        uct_ccbuf_alarm_start(&srd->super.iface->alarm, &srd->rnr.timer,
                              srd->rnr.delay);
    }
}

/*
 * The peer had no receive, and so has not got the packet. If the NIC tried for
 * ever, a stopped peer would hold requests and buffers that all others need. So
 * the packet waits in private memory. Its bytes are only sent, never used.
 */
static void uct_ccbuf_srd_keep_refused(uct_ccbuf_srd_link_t *srd,
                                       const uct_ccbuf_efa_request_t *request)
{
    const uct_ccbuf_buffer_t *buffer = request->buffer;
    uct_ccbuf_packet_t **end_p       = &srd->rnr.refused;
    uct_ccbuf_packet_t *packet;

    uct_ccbuf_srd_back_off(srd);
    if (request->purpose == UCT_CCBUF_SRD_ACK) {
        srd->reported    = srd->rx.next - 1;
        srd->rx.owes_ack = 1;
        return;
    }

    /* Without memory the link fails, and frees the list */
    packet = uct_ccbuf_demux_copy(&srd->super,
                                  (buffer != NULL) ? buffer->address :
                                                     (void *)request->data,
                                  request->length);
    while (*end_p != NULL) {
        end_p = &(*end_p)->next;
    }

    ++srd->super.iface->counters.retransmissions;
    *end_p = packet;
}

static void uct_ccbuf_srd_fail(uct_ccbuf_link_t *link, enum ibv_wc_status cause)
{
    switch (cause) {
    case IBV_WC_RESP_TIMEOUT_ERR:
        uct_ccbuf_link_fail(link, UCS_ERR_ENDPOINT_TIMEOUT,
                            "its NIC does not answer (%s)",
                            ibv_wc_status_str(cause));
        break;
    case IBV_WC_REM_INV_RD_REQ_ERR: /* There is no such queue pair */
    case IBV_WC_REM_OP_ERR: /* Nor an address handle for us */
    case IBV_WC_REM_ABORT_ERR:
        uct_ccbuf_link_fail(link, UCS_ERR_ENDPOINT_TIMEOUT,
                            "its NIC reports that its iface is gone (%s)",
                            ibv_wc_status_str(cause));
        break;
    case IBV_WC_REM_ACCESS_ERR:
        link->was_refused |= link->handshake.state != UCT_CCBUF_STATE_DOWN;
        uct_ccbuf_link_fail(link, UCS_ERR_CONNECTION_RESET, "%s",
                            uct_ccbuf_reject_string(UCT_CCBUF_REJECT_ACCESS));
        break;
    default:
        uct_ccbuf_link_fail(link, UCS_ERR_IO_ERROR, "the device reported: %s",
                            ibv_wc_status_str(cause));
        break;
    }
}

/* On a link that is down, the owner ends the fragment when it closes the link
 */
static uct_ccbuf_event_type_t
uct_ccbuf_srd_complete_rdma(uct_ccbuf_srd_link_t *srd,
                            const uct_ccbuf_efa_request_t *request,
                            enum ibv_wc_status status, uct_ccbuf_event_t *event)
{
    uct_ccbuf_link_t *link = &srd->super;
    uint16_t serial        = request->serial;

    *event = (uct_ccbuf_event_t){link, request->context, 0};
    if (status != IBV_WC_SUCCESS) {
        uct_ccbuf_srd_fail(link, status);
    }

    srd->rdma.done |= UCS_BIT((uint16_t)(serial - srd->rdma.oldest));
    for (; srd->rdma.done & 1; srd->rdma.done >>= 1) {
        ++srd->rdma.oldest;
    }

    if (link->handshake.state != UCT_CCBUF_STATE_DOWN) {
        return UCT_CCBUF_EVENT_SENT;
    }

    if (!uct_ccbuf_srd_has_rdma(srd)) {
        uct_ccbuf_link_let_go(link);
    }

    return UCT_CCBUF_EVENT_INTERNAL;
}

uct_ccbuf_event_type_t
uct_ccbuf_srd_complete(uct_ccbuf_link_iface_t *iface,
                       const uct_ccbuf_efa_request_t *request,
                       enum ibv_wc_status status, uct_ccbuf_event_t *event)
{
    uct_ccbuf_event_type_t type = UCT_CCBUF_EVENT_INTERNAL;
    /* A failure posts a control datagram, which takes this very request */
    void *buffer = request->buffer;

    if (request->purpose == UCT_CCBUF_SRD_CONTROL) {
        uct_ccbuf_dgram_srd_control_done(iface, request);
    } else if (request->owner == NULL) {
        /* Its link has gone */
    } else if (request->purpose == UCT_CCBUF_SRD_RDMA) {
        type = uct_ccbuf_srd_complete_rdma(uct_ccbuf_srd(request->owner),
                                           request, status, event);
    } else if (status == IBV_WC_RNR_RETRY_EXC_ERR) {
        if (request->purpose != UCT_CCBUF_SRD_PING) {
            uct_ccbuf_srd_keep_refused(uct_ccbuf_srd(request->owner), request);
        }
    } else if ((status != IBV_WC_SUCCESS) &&
               (request->purpose != UCT_CCBUF_SRD_ACK)) {
        /* A peer may exit without waiting for an ACK, and a live one pings */
        uct_ccbuf_srd_fail(request->owner, status);
    }

    uct_ccbuf_link_iface_sent(iface, buffer);
    return type;
}

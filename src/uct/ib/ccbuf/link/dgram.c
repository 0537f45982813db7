/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "dgram.h"

#include <uct/ib/ccbuf/hw/queue.inl>
#include <ucs/memory/copy.h>


void uct_ccbuf_dgram_prepare(const uct_ccbuf_hub_t *hub,
                             uct_ccbuf_control_type_t type, uint64_t dst_iface,
                             uct_ccbuf_control_t *control)
{
    memset(control, 0, sizeof(*control));
    control->head.version   = UCT_CCBUF_WIRE_VERSION;
    control->head.type      = type;
    control->head.transport = hub->params.link_ops->transport;
    control->head.src_iface = hub->id;
    control->head.dst_iface = dst_iface;
    control->head.src_qpn   = hub->dgram.qp.qpn;
    control->head.src_port  = hub->port.addr;
    control->terms          = hub->params.terms;
    memcpy(control->name, hub->name, sizeof(control->name));
}

int uct_ccbuf_dgram_send(uct_ccbuf_hub_t *hub, const uct_ccbuf_ah_t *ah,
                         uint32_t qpn, const uct_ccbuf_control_t *control)
{
    uct_ccbuf_wr_t wr = {.opcode   = UCT_CCBUF_WR_DATAGRAM,
                         .length   = sizeof(*control),
                         .ah       = ah,
                         .dest_qpn = qpn};

    if (hub->dgram.has_failed || !uct_ccbuf_qp_has_room(&hub->dgram.qp, 1)) {
        return 0;
    }

    wr.buffer = uct_ccbuf_pool_get(&hub->cells);
    if (wr.buffer == NULL) {
        return 0;
    }

    wr.data = memcpy(wr.buffer->address, control, sizeof(*control));
    wr.lkey = wr.buffer->lkey;
    uct_ccbuf_qp_post(&hub->dgram.qp, hub->cq.backend, &wr);
    return 1;
}

/* Answer with no link; if the answer is lost, the peer asks again */
static void uct_ccbuf_dgram_answer(uct_ccbuf_hub_t *hub,
                                   const uct_ccbuf_control_head_t *head,
                                   uct_ccbuf_control_type_t type,
                                   uct_ccbuf_reject_t reason)
{
    uct_ccbuf_control_t answer;
    const uct_ccbuf_ah_t *ah;

    if ((type == UCT_CCBUF_CONTROL_LAST) ||
        (uct_ccbuf_hub_path(hub, &head->src_port, &ah) != UCS_OK)) {
        return;
    }

    /* The peer looks its link up by the iface that it meant to reach */
    uct_ccbuf_dgram_prepare(hub, type, head->src_iface, &answer);
    answer.head.src_iface = head->dst_iface;
    answer.head.src_conn  = head->dst_conn;
    answer.head.dst_conn  = head->src_conn;
    answer.head.reason    = reason;
    uct_ccbuf_dgram_send(hub, ah, head->src_qpn, &answer);
}

static void
uct_ccbuf_dgram_accept(uct_ccbuf_hub_t *hub, const uct_ccbuf_control_t *control)
{
    const uct_ccbuf_control_head_t *head = &control->head;
    uct_ccbuf_peer_t peer = {head->src_iface, head->src_qpn, head->src_port};
    uct_ccbuf_reject_t reason = UCT_CCBUF_REJECT_NO_IFACE;
    uct_ccbuf_link_t *link;
    ucs_status_t status;

    if (!hub->is_closing) {
        status = uct_ccbuf_link_create(hub, &peer, &link);
        if (status == UCS_OK) {
            uct_ccbuf_link_input(link, control);
            return;
        }

        reason = (status == UCS_ERR_EXCEEDS_LIMIT) ? UCT_CCBUF_REJECT_LIMIT :
                                                     UCT_CCBUF_REJECT_RESOURCES;
    }

    uct_ccbuf_dgram_answer(hub, head, UCT_CCBUF_CONTROL_REJECT, reason);
}

static void
uct_ccbuf_dgram_control(uct_ccbuf_hub_t *hub, const void *data, size_t length)
{
    uct_ccbuf_link_t *link = NULL;
    const uct_ccbuf_control_head_t *head;
    uct_ccbuf_control_t control;
    uct_ccbuf_reject_t reason;
    khiter_t iter;

    head = &control.head;
    if (!uct_ccbuf_control_parse(data, length, &control, &reason) ||
        (uct_ccbuf_port_check_peer(&hub->port, &head->src_port) != NULL)) {
        ++hub->rejected;
        return;
    }

    if ((head->dst_iface != hub->id) ||
        (head->transport != hub->params.link_ops->transport)) {
        reason = UCT_CCBUF_REJECT_NO_IFACE;
    } else if (head->type == UCT_CCBUF_CONTROL_REJECT) {
        reason = UCT_CCBUF_REJECT_NONE; /* Its head says all, in any version */
    }

    if (reason != UCT_CCBUF_REJECT_NONE) {
        ++hub->rejected;
        if (head->type == UCT_CCBUF_CONTROL_HELLO) {
            uct_ccbuf_dgram_answer(hub, head, UCT_CCBUF_CONTROL_REJECT, reason);
        } else if (reason == UCT_CCBUF_REJECT_NO_IFACE) {
            uct_ccbuf_dgram_answer(hub, head, uct_ccbuf_handshake_stray(head),
                                   UCT_CCBUF_REJECT_NONE);
        }

        return;
    }

    iter = kh_get(uct_ccbuf_links, &hub->links, head->src_iface);
    if (iter != kh_end(&hub->links)) {
        link = kh_value(&hub->links, iter);
    }

    if ((link != NULL) && uct_ccbuf_handshake_matches(&link->handshake, head)) {
        uct_ccbuf_link_input(link, &control);
    } else if (uct_ccbuf_handshake_opens(head)) {
        uct_ccbuf_dgram_accept(hub, &control);
    } else {
        uct_ccbuf_dgram_answer(hub, head, uct_ccbuf_handshake_stray(head),
                               UCT_CCBUF_REJECT_NONE);
    }
}

static void uct_ccbuf_dgram_receive(uct_ccbuf_hub_t *hub, size_t length)
{
    uct_ccbuf_qp_t *qp = &hub->dgram.qp;
    char *slot         = uct_ccbuf_qp_rx_buffer(qp, qp->rx.completed - 1);
    char data[UCT_CCBUF_MAX_CONTROL];

    length -= UCT_CCBUF_GRH_SIZE;
    if (length > sizeof(data)) {
        ++hub->rejected;
        length = 0;
    }

    ucs_copy_from_shared(data, slot + UCT_CCBUF_GRH_SIZE, length);
    uct_ccbuf_qp_post_receives(qp, 1);
    if (length > 0) {
        uct_ccbuf_dgram_control(hub, data, length);
    }
}

static void
uct_ccbuf_dgram_fail(uct_ccbuf_hub_t *hub, enum ibv_wc_status status)
{
    uct_ccbuf_link_t *link;

    if (hub->dgram.has_failed) {
        return;
    }

    hub->dgram.has_failed = 1;
    ucs_error("%s: the datagram queue pair failed (%s); the iface is of no "
              "more use",
              hub->port.name, ibv_wc_status_str(status));
    kh_foreach_value(&hub->links, link, {
        uct_ccbuf_link_fail(link, UCS_ERR_CONNECTION_RESET,
                            "the datagram queue pair failed");
    })
        ;
}

void uct_ccbuf_dgram_complete(uct_ccbuf_hub_t *hub, uct_ccbuf_wc_type_t type,
                              const uct_ccbuf_wc_t *wc)
{
    if (type == UCT_CCBUF_WC_RECEIVED) {
        uct_ccbuf_dgram_receive(hub, wc->length);
    } else if (type == UCT_CCBUF_WC_SENT) {
        uct_ccbuf_hub_feed(hub);
    } else {
        uct_ccbuf_dgram_fail(hub, wc->status);
    }
}

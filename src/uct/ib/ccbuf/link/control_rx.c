/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "control_rx.h"
#include "admission.h"
#include "connection.h"
#include "control_tx.h"
#include "dgram.inl"
#include "health.h"

#include <uct/ib/ccbuf/wire/trace.h>
#include <ucs/sys/math.h>

/* More than these are dropped, and their senders repeat them */
#define UCT_CCBUF_CONTROL_MAX_QUEUED 1024


static int uct_ccbuf_control_is_for(const uct_ccbuf_link_iface_t *iface,
                                    const uct_ccbuf_control_head_t *head)
{
    return (head->dst_iface == iface->id) &&
           (head->transport == iface->params.ops->transport);
}

/*
 * Without our address a datagram can only answer one of ours. On the NIC it may
 * also be told that it has the wrong version, or that the iface which had this
 * queue pair is gone. Nothing else takes room in the queue.
 */
static int
uct_ccbuf_control_is_worth_keeping(const uct_ccbuf_link_iface_t *iface,
                                   const uct_ccbuf_link_control_t *control)
{
    const uct_ccbuf_control_head_t *head = &control->parsed.head;

    if (!uct_ccbuf_control_is_for(iface, head)) {
        return !iface->params.has_socket;
    }

    return control->knows_us || head->is_stray ||
           (!iface->params.has_socket &&
            (control->reason != UCT_CCBUF_REJECT_NONE));
}

void uct_ccbuf_control_receive(uct_ccbuf_link_iface_t *iface, const void *data,
                               size_t length, const uint8_t *sender_ip)
{
    uct_ccbuf_link_control_t control = {0};
    uct_ccbuf_link_control_t *queued;

    if (!uct_ccbuf_control_parse(data, length, &control.parsed,
                                 &control.reason) ||
        (uct_ccbuf_port_check_peer(&iface->port,
                                   &control.parsed.head.src_port) != NULL)) {
        ++iface->counters.rejected;
        return;
    }

    uct_ccbuf_trace_control(iface->port.name, "RX", &control.parsed.head);
    memcpy(&control.bytes, data, ucs_min(length, sizeof(control.bytes)));
    if (sender_ip != NULL) {
        memcpy(control.sender.ip, sender_ip, sizeof(control.sender.ip));
    }

    control.knows_us = uct_ccbuf_control_is_for(iface, &control.parsed.head) &&
                       uct_ccbuf_admission_knows_us(iface, &control);
    if (!uct_ccbuf_control_is_worth_keeping(iface, &control)) {
        ++iface->counters.rejected;
        return;
    }

    queued = (iface->num_controls < UCT_CCBUF_CONTROL_MAX_QUEUED) ?
                     malloc(sizeof(*queued)) :
                     NULL;
    if (queued != NULL) {
        *queued = control;
        ucs_list_add_tail(&iface->controls, &queued->in_iface);
        ++iface->num_controls;
        uct_ccbuf_link_iface_request_setup(iface);
    }
}

void uct_ccbuf_link_control_free(uct_ccbuf_link_control_t *control)
{
    if ((control != NULL) && (control->keys != NULL)) {
        uct_ccbuf_link_keys_destroy(control->keys);
    }

    free(control);
}

int uct_ccbuf_control_poll(uct_ccbuf_link_iface_t *iface)
{
    char data[UCT_CCBUF_MAX_CONTROL];
    uint8_t ip[UCT_CCBUF_IP_SIZE];
    size_t length;

    if (!iface->params.has_socket ||
        !uct_ccbuf_socket_read(&iface->dgram.socket, data, sizeof(data),
                               &length, ip)) {
        return 0;
    }

    uct_ccbuf_control_receive(iface, data, length, ip);
    return 1;
}

void uct_ccbuf_control_complete(uct_ccbuf_link_iface_t *iface,
                                uct_ccbuf_wc_type_t type, uct_ccbuf_wc_t wc)
{
    char data[UCT_CCBUF_MAX_CONTROL];

    if (type == UCT_CCBUF_WC_RECEIVED) {
        wc.length = ucs_min(wc.length, UCT_CCBUF_GRH_SIZE + sizeof(data));
        uct_ccbuf_control_receive(iface, data,
                                  uct_ccbuf_dgram_read(iface, wc.length, data),
                                  NULL);
    } else if (type == UCT_CCBUF_WC_SENT) {
        uct_ccbuf_link_iface_sent(iface, wc.buffer);
    } else if (type == UCT_CCBUF_WC_FAILED) {
        uct_ccbuf_health_kill(iface, "the datagram queue pair failed",
                              ibv_wc_status_str(wc.status));
    }
}

/* It is for another iface, or of a kind that we cannot take */
static void uct_ccbuf_control_handle_foreign(uct_ccbuf_link_iface_t *iface,
                                             uct_ccbuf_link_control_t *control)
{
    const uct_ccbuf_control_head_t *head = &control->parsed.head;

    if (control->reason != UCT_CCBUF_REJECT_NONE) {
        uct_ccbuf_admission_refuse(iface, control, control->reason);
    } else if (head->type == UCT_CCBUF_CONTROL_HELLO) {
        uct_ccbuf_control_answer(iface, control, UCT_CCBUF_CONTROL_REJECT,
                                 UCT_CCBUF_REJECT_NO_IFACE);
    } else if (!(control->parsed.required_features &
                 UCT_CCBUF_FEATURE_SEALED)) {
        uct_ccbuf_control_answer(iface, control,
                                 uct_ccbuf_handshake_stray(head),
                                 UCT_CCBUF_REJECT_NONE);
    }
}

int uct_ccbuf_link_handle_control(uct_ccbuf_link_iface_t *iface,
                                  uct_ccbuf_link_t *link,
                                  uct_ccbuf_link_control_t *control,
                                  int awaits_reply)
{
    const uct_ccbuf_control_head_t *head = &control->parsed.head;

    if (!uct_ccbuf_control_is_for(iface, head) ||
        ((control->reason != UCT_CCBUF_REJECT_NONE) &&
         (head->type != UCT_CCBUF_CONTROL_REJECT))) {
        uct_ccbuf_control_handle_foreign(iface, control);
    } else if ((link != NULL) &&
               uct_ccbuf_handshake_matches(&link->handshake, head)) {
        if (uct_ccbuf_admission_check(link, control)) {
            uct_ccbuf_link_input(link, control, awaits_reply);
        }
    } else if (!control->knows_us) {
        /* The connection that it answers has gone since */
    } else if (!uct_ccbuf_handshake_opens(head)) {
        uct_ccbuf_control_answer(iface, control,
                                 uct_ccbuf_handshake_stray(head),
                                 UCT_CCBUF_REJECT_NONE);
    } else if (iface->is_closing) {
        uct_ccbuf_control_answer(iface, control, UCT_CCBUF_CONTROL_REJECT,
                                 UCT_CCBUF_REJECT_NO_IFACE);
    } else {
        return uct_ccbuf_admission_check_offer(iface, control);
    }

    return 0;
}

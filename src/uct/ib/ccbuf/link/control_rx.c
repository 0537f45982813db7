/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "control_rx.h"
#include "connection.h"
#include "control_tx.h"
#include "dgram.inl"
#include "health.h"

#include <uct/ib/ccbuf/wire/trace.h>
#include <ucs/sys/math.h>

/* More than these are dropped, and their senders repeat them */
#define UCT_CCBUF_CONTROL_MAX_QUEUED 1024


void uct_ccbuf_control_receive(uct_ccbuf_link_iface_t *iface, const void *data,
                               size_t length)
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
    queued = (iface->num_controls < UCT_CCBUF_CONTROL_MAX_QUEUED) ?
                     malloc(sizeof(*queued)) :
                     NULL;
    if (queued != NULL) {
        *queued = control;
        memcpy(&queued->bytes, data, ucs_min(length, sizeof(queued->bytes)));
        ucs_list_add_tail(&iface->controls, &queued->in_iface);
        ++iface->num_controls;
        uct_ccbuf_link_iface_request_setup(iface);
    }
}

void uct_ccbuf_control_complete(uct_ccbuf_link_iface_t *iface,
                                uct_ccbuf_wc_type_t type, uct_ccbuf_wc_t wc)
{
    char data[UCT_CCBUF_MAX_CONTROL];

    if (type == UCT_CCBUF_WC_RECEIVED) {
        wc.length = ucs_min(wc.length, UCT_CCBUF_GRH_SIZE + sizeof(data));
        uct_ccbuf_control_receive(iface, data,
                                  uct_ccbuf_dgram_read(iface, wc.length, data));
    } else if (type == UCT_CCBUF_WC_SENT) {
        uct_ccbuf_link_iface_sent(iface, wc.buffer);
    } else if (type == UCT_CCBUF_WC_FAILED) {
        uct_ccbuf_health_kill(iface, "the datagram queue pair failed",
                              ibv_wc_status_str(wc.status));
    }
}

void uct_ccbuf_control_reload_keys(uct_ccbuf_link_iface_t *iface)
{
    uct_ccbuf_unlock(&iface->lock);
    uct_ccbuf_job_keys_reload(iface->job_keys);
    uct_ccbuf_lock(&iface->lock);
}

/* A link keeps its keys after they have left the file */
static const uct_ccbuf_job_key_t *
uct_ccbuf_control_find_key(uct_ccbuf_link_iface_t *iface,
                           const uct_ccbuf_link_t *link,
                           const uct_ccbuf_link_control_t *control)
{
    const uct_ccbuf_control_head_t *head = &control->parsed.head;
    const uint8_t *id                    = control->bytes.key_id;

    if ((link != NULL) && ((head->dst_conn == link->handshake.id) ||
                           (head->src_conn == link->handshake.peer_id))) {
        if (memcmp(id, link->keys->peer_job.id, UCT_CCBUF_KEY_ID_SIZE) == 0) {
            return &link->keys->peer_job;
        }

        if (memcmp(id, link->keys->own_job.id, UCT_CCBUF_KEY_ID_SIZE) == 0) {
            return &link->keys->own_job;
        }
    }

    if (head->type == UCT_CCBUF_CONTROL_HELLO) {
        uct_ccbuf_control_reload_keys(iface);
    }

    return uct_ccbuf_job_keys_find(iface->job_keys, id);
}

/*
 * Check a datagram against our mode, keys and cipher. Returns 0 if it is
 * forged. Otherwise *reason_p says whether it fits, and if so *job_p gets the
 * key that it was signed with.
 */
static int
uct_ccbuf_control_authenticate(uct_ccbuf_link_iface_t *iface,
                               const uct_ccbuf_link_t *link,
                               const uct_ccbuf_link_control_t *control,
                               const uct_ccbuf_job_key_t **job_p,
                               uct_ccbuf_reject_t *reason_p)
{
    int is_sealed = !!(control->parsed.required_features &
                       UCT_CCBUF_FEATURE_SEALED);
    const uct_ccbuf_job_key_t *job;

    if (is_sealed != (iface->job_keys != NULL)) {
        *reason_p = is_sealed ? UCT_CCBUF_REJECT_OPEN : UCT_CCBUF_REJECT_SEALED;
        return 1;
    }

    if (!is_sealed) {
        return 1;
    }

    job = uct_ccbuf_control_find_key(iface, link, control);
    if (job == NULL) {
        *reason_p = UCT_CCBUF_REJECT_KEY;
    } else if (!uct_ccbuf_control_verify(job, &control->bytes)) {
        return 0;
    } else if (control->bytes.cipher != iface->params.seal.cipher) {
        *reason_p = UCT_CCBUF_REJECT_CIPHER;
    } else {
        *job_p = job;
    }

    return 1;
}

/* Refusals that a peer without our key, or our version, cannot sign */
static int uct_ccbuf_control_is_mismatch(unsigned reason)
{
    return (reason == UCT_CCBUF_REJECT_VERSION) ||
           (reason == UCT_CCBUF_REJECT_FEATURES) ||
           ((reason >= UCT_CCBUF_REJECT_OPEN) &&
            (reason <= UCT_CCBUF_REJECT_CIPHER));
}

/* It is not authentic, so all that it can do is to stop a handshake */
static void uct_ccbuf_control_refuse(uct_ccbuf_link_iface_t *iface,
                                     uct_ccbuf_link_t *link,
                                     const uct_ccbuf_link_control_t *control,
                                     uct_ccbuf_reject_t reason)
{
    const uct_ccbuf_control_head_t *head = &control->parsed.head;

    if (head->type == UCT_CCBUF_CONTROL_HELLO) {
        ucs_diag("%s: refused %s, which is told: %s", iface->port.name,
                 control->parsed.name, uct_ccbuf_reject_string(reason));
        uct_ccbuf_control_answer(iface, head, NULL, UCT_CCBUF_CONTROL_REJECT,
                                 reason);
    } else if ((head->type == UCT_CCBUF_CONTROL_REJECT) && (link != NULL) &&
               (head->dst_conn == link->handshake.id) &&
               uct_ccbuf_control_is_mismatch(head->reason)) {
        uct_ccbuf_link_input(link, control, NULL, 1);
    }
}

int uct_ccbuf_link_handle_control(uct_ccbuf_link_iface_t *iface,
                                  uct_ccbuf_link_t *link,
                                  const uct_ccbuf_link_control_t *control,
                                  int awaits_reply)
{
    const uct_ccbuf_control_head_t *head = &control->parsed.head;
    int is_ours                          = (head->dst_iface == iface->id) &&
                  (head->transport == iface->params.ops->transport);
    uct_ccbuf_reject_t reason      = control->reason;
    const uct_ccbuf_job_key_t *job = NULL;

    if ((reason == UCT_CCBUF_REJECT_NONE) &&
        !uct_ccbuf_control_authenticate(iface, link, control, &job, &reason)) {
        ++iface->counters.rejected;
    } else if (reason != UCT_CCBUF_REJECT_NONE) {
        ++iface->counters.rejected;
        uct_ccbuf_control_refuse(iface, link, control, reason);
    } else if (is_ours && (link != NULL) &&
               uct_ccbuf_handshake_matches(&link->handshake, head)) {
        uct_ccbuf_link_input(link, control, job, awaits_reply);
    } else if (is_ours && uct_ccbuf_handshake_opens(head) &&
               !iface->is_closing) {
        return 1;
    } else if (is_ours ? uct_ccbuf_handshake_opens(head) :
                         (head->type == UCT_CCBUF_CONTROL_HELLO)) {
        uct_ccbuf_control_answer(iface, head, job, UCT_CCBUF_CONTROL_REJECT,
                                 UCT_CCBUF_REJECT_NO_IFACE);
    } else if (is_ours || (job == NULL)) {
        /* Signed for another iface, this would pass for its consent to close */
        uct_ccbuf_control_answer(iface, head, job,
                                 uct_ccbuf_handshake_stray(head),
                                 UCT_CCBUF_REJECT_NONE);
    }

    return 0;
}

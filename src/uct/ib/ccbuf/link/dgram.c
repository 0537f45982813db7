/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "dgram.inl"
#include "health.h"
#include "sealed.h"

#include <ucs/sys/math.h>

#define UCT_CCBUF_DGRAM_STRAY_PATHS 4096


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
                         uint32_t qpn, const uct_ccbuf_control_t *control,
                         const uct_ccbuf_job_key_t *job, const uint8_t *random)
{
    uct_ccbuf_signed_control_t datagram = {.control = *control};

    if (hub->is_dead || !uct_ccbuf_qp_has_room(&hub->dgram.qp, 1) ||
        !uct_ccbuf_pool_has_free(&hub->cells)) {
        return 0;
    }

    if (job != NULL) {
        datagram.control.required_features |= UCT_CCBUF_FEATURE_SEALED;
        datagram.cipher = hub->keyring->params.cipher;
        if (random != NULL) {
            memcpy(datagram.random, random, sizeof(datagram.random));
        }

        if (uct_ccbuf_keyring_is_inherited(hub->keyring) ||
            !uct_ccbuf_control_sign(job, &datagram)) {
            return 0;
        }
    }

    uct_ccbuf_dgram_post(hub, hub->cq.backend, ah, qpn, &datagram,
                         (job != NULL) ? sizeof(datagram) : sizeof(*control),
                         UCT_CCBUF_WR_SIGNAL);
    return 1;
}

/* Answer with no link; if the answer is lost, the peer asks again */
static void uct_ccbuf_dgram_answer(uct_ccbuf_hub_t *hub,
                                   const uct_ccbuf_control_head_t *head,
                                   const uct_ccbuf_job_key_t *job,
                                   uct_ccbuf_control_type_t type,
                                   uct_ccbuf_reject_t reason)
{
    uct_ccbuf_control_t answer;
    uct_ccbuf_path_t *path;

    /* Paths are kept, and anyone can make up addresses to be answered at */
    if ((type == UCT_CCBUF_CONTROL_LAST) ||
        ((kh_size(&hub->paths.latest) >=
          (kh_size(&hub->links) + UCT_CCBUF_DGRAM_STRAY_PATHS)) &&
         !uct_ccbuf_paths_has(&hub->paths, &head->src_port)) ||
        (uct_ccbuf_paths_get(&hub->paths, &head->src_port, uct_ccbuf_now(),
                             &path) != UCS_OK)) {
        return;
    }

    /* The peer looks its link up by the iface that it meant to reach */
    uct_ccbuf_dgram_prepare(hub, type, head->src_iface, &answer);
    answer.head.src_iface = head->dst_iface;
    answer.head.src_conn  = head->dst_conn;
    answer.head.dst_conn  = head->src_conn;
    answer.head.reason    = reason;
    uct_ccbuf_dgram_send(hub, &path->ah, head->src_qpn, &answer, job, NULL);
    uct_ccbuf_paths_put(&hub->paths, path);
}

static void uct_ccbuf_dgram_accept(uct_ccbuf_hub_t *hub,
                                   const uct_ccbuf_signed_control_t *datagram,
                                   const uct_ccbuf_job_key_t *job)
{
    const uct_ccbuf_control_head_t *head = &datagram->control.head;
    uct_ccbuf_peer_t peer = {head->src_iface, head->src_qpn, head->src_port};
    uct_ccbuf_reject_t reason = UCT_CCBUF_REJECT_NO_IFACE;
    uct_ccbuf_link_t *link;
    ucs_status_t status;

    if (!hub->is_closing && !hub->is_dead) {
        status = uct_ccbuf_link_create(hub, &peer, job, &link);
        if (status == UCS_OK) {
            uct_ccbuf_link_input(link, datagram, job);
            return;
        }

        reason = (status == UCS_ERR_EXCEEDS_LIMIT) ? UCT_CCBUF_REJECT_LIMIT :
                                                     UCT_CCBUF_REJECT_RESOURCES;
    }

    uct_ccbuf_dgram_answer(hub, head, job, UCT_CCBUF_CONTROL_REJECT, reason);
}

/* Refusals that a peer without our key, or our version, cannot sign */
static int uct_ccbuf_dgram_is_mismatch(unsigned reason)
{
    return (reason == UCT_CCBUF_REJECT_VERSION) ||
           (reason == UCT_CCBUF_REJECT_FEATURES) ||
           ((reason >= UCT_CCBUF_REJECT_OPEN) &&
            (reason <= UCT_CCBUF_REJECT_CIPHER));
}

/* It is not authentic, so all that it can do is to stop a handshake */
static void uct_ccbuf_dgram_refuse(uct_ccbuf_hub_t *hub, uct_ccbuf_link_t *link,
                                   const uct_ccbuf_signed_control_t *datagram,
                                   uct_ccbuf_reject_t reason)
{
    const uct_ccbuf_control_head_t *head = &datagram->control.head;

    if (head->type == UCT_CCBUF_CONTROL_HELLO) {
        ucs_diag("%s: refused %s, which is told: %s", hub->port.name,
                 datagram->control.name, uct_ccbuf_reject_string(reason));
        uct_ccbuf_dgram_answer(hub, head, NULL, UCT_CCBUF_CONTROL_REJECT,
                               reason);
    } else if ((head->type == UCT_CCBUF_CONTROL_REJECT) && (link != NULL) &&
               (head->dst_conn == link->handshake.id) &&
               uct_ccbuf_dgram_is_mismatch(head->reason)) {
        uct_ccbuf_link_input(link, datagram, NULL);
    }
}

static void uct_ccbuf_dgram_dispatch(uct_ccbuf_hub_t *hub,
                                     uct_ccbuf_link_t *link,
                                     const uct_ccbuf_signed_control_t *datagram,
                                     const uct_ccbuf_job_key_t *job)
{
    const uct_ccbuf_control_head_t *head = &datagram->control.head;
    int is_ours                          = (head->dst_iface == hub->id) &&
                  (head->transport == hub->params.link_ops->transport);

    if (!is_ours && (head->type == UCT_CCBUF_CONTROL_HELLO)) {
        uct_ccbuf_dgram_answer(hub, head, job, UCT_CCBUF_CONTROL_REJECT,
                               UCT_CCBUF_REJECT_NO_IFACE);
    } else if (is_ours && (link != NULL) &&
               uct_ccbuf_handshake_matches(&link->handshake, head)) {
        uct_ccbuf_link_input(link, datagram, job);
    } else if (uct_ccbuf_handshake_opens(head)) {
        uct_ccbuf_dgram_accept(hub, datagram, job);
    } else if (is_ours || (job == NULL)) {
        /* Signed for another iface, this would pass for its consent to close */
        uct_ccbuf_dgram_answer(hub, head, job, uct_ccbuf_handshake_stray(head),
                               UCT_CCBUF_REJECT_NONE);
    }
}

void uct_ccbuf_dgram_control(uct_ccbuf_hub_t *hub, const void *data,
                             size_t length)
{
    uct_ccbuf_signed_control_t datagram = {0};
    const uct_ccbuf_job_key_t *job      = NULL;
    uct_ccbuf_link_t *link              = NULL;
    uct_ccbuf_control_t control;
    uct_ccbuf_reject_t reason;
    khiter_t iter;

    if (!uct_ccbuf_control_parse(data, length, &control, &reason) ||
        (uct_ccbuf_port_check_peer(&hub->port, &control.head.src_port) !=
         NULL)) {
        ++hub->counters.rejected;
        return;
    }

    iter = kh_get(uct_ccbuf_links, &hub->links, control.head.src_iface);
    if (iter != kh_end(&hub->links)) {
        link = kh_value(&hub->links, iter);
    }

    /* The signature is of the bytes as they came, not as they were parsed */
    memcpy(&datagram, data, ucs_min(length, sizeof(datagram)));
    if ((reason == UCT_CCBUF_REJECT_NONE) &&
        !uct_ccbuf_sealed_check(hub, link, &datagram, &job, &reason)) {
        ++hub->counters.rejected;
        return;
    }

    datagram.control = control;
    if (reason == UCT_CCBUF_REJECT_NONE) {
        uct_ccbuf_dgram_dispatch(hub, link, &datagram, job);
    } else {
        ++hub->counters.rejected;
        uct_ccbuf_dgram_refuse(hub, link, &datagram, reason);
    }
}


void uct_ccbuf_dgram_complete(uct_ccbuf_hub_t *hub, uct_ccbuf_wc_type_t type,
                              uct_ccbuf_wc_t wc)
{
    char data[UCT_CCBUF_MAX_CONTROL];

    if (type == UCT_CCBUF_WC_RECEIVED) {
        wc.length = ucs_min(wc.length, UCT_CCBUF_GRH_SIZE + sizeof(data));
        uct_ccbuf_dgram_control(hub, data,
                                uct_ccbuf_dgram_read(hub, wc.length, data));
    } else if (type == UCT_CCBUF_WC_SENT) {
        uct_ccbuf_hub_feed(hub);
    } else if (type == UCT_CCBUF_WC_FAILED) {
        uct_ccbuf_health_kill(hub, "the datagram queue pair failed",
                              ibv_wc_status_str(wc.status));
    }
}

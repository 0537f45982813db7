/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "control_tx.h"
#include "dgram.inl"

#include <uct/ib/ccbuf/wire/trace.h>

/* Address handles are kept, and anyone can make up addresses to be answered at
 */
#define UCT_CCBUF_CONTROL_STRAY_PORTS 4096


void uct_ccbuf_control_prepare(const uct_ccbuf_link_iface_t *iface,
                               uct_ccbuf_control_type_t type,
                               uint64_t dst_iface, uct_ccbuf_control_t *control)
{
    memset(control, 0, sizeof(*control));
    control->head.version   = UCT_CCBUF_WIRE_VERSION;
    control->head.type      = type;
    control->head.transport = iface->params.ops->transport;
    control->head.src_iface = iface->id;
    control->head.dst_iface = dst_iface;
    control->head.src_qpn   = iface->dgram.qp.qpn;
    control->head.src_port  = iface->port.addr;
    control->limits         = iface->params.limits;
    memcpy(control->name, iface->name, sizeof(control->name));
}

static int uct_ccbuf_control_post(uct_ccbuf_link_iface_t *iface,
                                  const uct_ccbuf_ah_t *ah, uint32_t qpn,
                                  uct_ccbuf_signed_control_t *datagram,
                                  const uct_ccbuf_job_key_t *job)
{
    if (iface->health.is_dead || !uct_ccbuf_qp_has_room(&iface->dgram.qp, 1) ||
        !uct_ccbuf_link_iface_has_buffer(iface, UCT_CCBUF_POOL_CELLS)) {
        return 0;
    }

    if (job != NULL) {
        datagram->control.required_features |= UCT_CCBUF_FEATURE_SEALED;
        datagram->cipher = iface->params.seal.cipher;
        if (uct_ccbuf_job_keys_is_inherited(iface->job_keys) ||
            !uct_ccbuf_control_sign(job, datagram)) {
            return 0;
        }
    }

    uct_ccbuf_trace_control(iface->port.name, "TX", &datagram->control.head);
    uct_ccbuf_dgram_post(iface, iface->params.backend, ah, qpn, datagram,
                         (job != NULL) ? sizeof(*datagram) :
                                         sizeof(datagram->control),
                         UCT_CCBUF_WR_SIGNAL);
    return 1;
}

int uct_ccbuf_control_send(uct_ccbuf_link_t *link,
                           uct_ccbuf_control_type_t type, uint32_t serial,
                           uct_ccbuf_reject_t reason)
{
    uct_ccbuf_signed_control_t datagram = {0};
    uct_ccbuf_control_t *control        = &datagram.control;
    uint16_t sent, received;

    uct_ccbuf_control_prepare(link->iface, type, link->addr->iface_id, control);
    control->head.src_conn = link->handshake.id;
    control->head.dst_conn = link->handshake.peer_id;
    control->head.reason   = reason;
    control->serial        = serial;

    if ((type == UCT_CCBUF_CONTROL_HELLO) ||
        (type == UCT_CCBUF_CONTROL_READY)) {
        control->offer.caps = link->iface->params.caps;
        control->limits.am_window *= !link->offers_no_credit;
        uct_ccbuf_link_ops(link)->offer(link, &control->offer);
    } else {
        uct_ccbuf_link_ops(link)->count(link, &sent, &received);
        control->sent     = sent;
        control->received = received;
    }

    if (link->keys != NULL) {
        memcpy(datagram.random, link->keys->self.random,
               sizeof(datagram.random));
    }

    return uct_ccbuf_control_post(link->iface, &link->ah->ah, link->addr->qpn,
                                  &datagram,
                                  (link->keys != NULL) ? &link->keys->own_job :
                                                         NULL);
}

void uct_ccbuf_control_answer(uct_ccbuf_link_iface_t *iface,
                              const uct_ccbuf_control_head_t *head,
                              const uct_ccbuf_job_key_t *job,
                              uct_ccbuf_control_type_t type,
                              uct_ccbuf_reject_t reason)
{
    uct_ccbuf_ah_cache_t *cache       = &iface->dgram.ah_cache;
    uct_ccbuf_signed_control_t answer = {0};
    uct_ccbuf_ah_entry_t *entry;

    if ((type == UCT_CCBUF_CONTROL_LAST) ||
        ((kh_size(&cache->latest) >=
          (iface->num_links + UCT_CCBUF_CONTROL_STRAY_PORTS)) &&
         !uct_ccbuf_ah_cache_has(cache, &head->src_port)) ||
        (uct_ccbuf_ah_cache_get(cache, &iface->lock, &head->src_port,
                                uct_ccbuf_now(), &entry) != UCS_OK)) {
        return;
    }

    /* The peer looks its link up by the iface that it meant to reach */
    uct_ccbuf_control_prepare(iface, type, head->src_iface, &answer.control);
    answer.control.head.src_iface = head->dst_iface;
    answer.control.head.src_conn  = head->dst_conn;
    answer.control.head.dst_conn  = head->src_conn;
    answer.control.head.reason    = reason;
    uct_ccbuf_control_post(iface, &entry->ah, head->src_qpn, &answer, job);
    uct_ccbuf_ah_cache_put(cache, entry);
}

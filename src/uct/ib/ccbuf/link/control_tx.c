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

    if (iface->params.has_ooo) {
        control->optional_features = UCT_CCBUF_FEATURE_OOO;
    }

    if (iface->keyring != NULL) {
        control->required_features = UCT_CCBUF_FEATURE_SEALED;
        control->cipher            = iface->params.seal.cipher;
    }
}

/* key signs it, unless that is NULL */
static int uct_ccbuf_control_post(uct_ccbuf_link_iface_t *iface,
                                  uct_ccbuf_ah_entry_t *entry,
                                  const uct_ccbuf_peer_addr_t *to,
                                  uct_ccbuf_sealed_control_t *datagram,
                                  const uint8_t *key)
{
    size_t length  = (key != NULL) ? sizeof(*datagram) :
                                     sizeof(datagram->control);
    int has_socket = iface->params.has_socket;

    if (iface->health.is_dead ||
        (!has_socket &&
         (!uct_ccbuf_qp_has_room(&iface->dgram.qp, 1) ||
          !uct_ccbuf_link_iface_has_buffer(iface, UCT_CCBUF_POOL_CELLS))) ||
        ((key != NULL) &&
         (!iface->keyring->secrets->is_live ||
          !uct_ccbuf_address_sign(key, iface->dgram.socket.ip, datagram)))) {
        return 0;
    }

    uct_ccbuf_trace_control(iface->port.name, "TX", &datagram->control.head);
    if (iface->params.backend == UCT_CCBUF_BACKEND_EFA) {
        return uct_ccbuf_dgram_post_srd_control(iface, entry, to, datagram,
                                                length);
    }

    uct_ccbuf_dgram_post(iface,
                         has_socket ? UCT_CCBUF_BACKEND_SOCKET :
                                      iface->params.backend,
                         entry, to, datagram, length, UCT_CCBUF_WR_SIGNAL);
    return 1;
}

static void uct_ccbuf_control_compose(const uct_ccbuf_link_t *link,
                                      uct_ccbuf_control_type_t type,
                                      uint32_t serial,
                                      uct_ccbuf_control_t *control)
{
    uint16_t sent, received;

    uct_ccbuf_control_prepare(link->iface, type, link->addr->iface_id, control);
    control->head.src_conn = link->handshake.id;
    control->head.dst_conn = link->handshake.peer_id;

    if ((type == UCT_CCBUF_CONTROL_HELLO) ||
        (type == UCT_CCBUF_CONTROL_READY)) {
        control->offer.caps = link->iface->params.caps;
        control->limits.am_window *= !link->offers_no_credit;
        uct_ccbuf_link_ops(link)->offer(link, &control->offer);
    } else {
        uct_ccbuf_link_ops(link)->count(link, &sent, &received);
        control->serial   = serial;
        control->sent     = sent;
        control->received = received;
    }
}

int uct_ccbuf_control_make_greeting(uct_ccbuf_link_t *link, uint64_t peer_conn)
{
    uct_ccbuf_link_iface_t *iface       = link->iface;
    uct_ccbuf_link_keys_t *keys         = link->keys;
    uct_ccbuf_sealed_control_t datagram = {0};
    int is_done;

    uct_ccbuf_control_compose(link, UCT_CCBUF_CONTROL_HELLO, 0,
                              &datagram.control);
    datagram.control.head.dst_conn = peer_conn;

    uct_ccbuf_unlock(&iface->lock);
    is_done = (peer_conn == 0) ?
                      uct_ccbuf_link_keys_write_offer(keys, iface->keyring,
                                                      link->addr->tail->key,
                                                      &datagram) :
                      uct_ccbuf_link_keys_write_answer(keys, &datagram);
    uct_ccbuf_lock(&iface->lock);

    keys->greeting     = datagram;
    keys->has_greeting = is_done;
    return is_done;
}

int uct_ccbuf_control_send(uct_ccbuf_link_t *link,
                           uct_ccbuf_control_type_t type, uint32_t serial,
                           uct_ccbuf_reject_t reason)
{
    const uct_ccbuf_link_keys_t *keys   = link->keys;
    uct_ccbuf_sealed_control_t datagram = {0};
    int is_ready;

    if ((keys != NULL) && (type == UCT_CCBUF_CONTROL_HELLO) &&
        (keys->role != UCT_CCBUF_KEYS_OWN)) {
        /* A peer that had the answer could send before the link is bound */
        datagram = keys->greeting;
        is_ready = keys->has_greeting &&
                   (datagram.control.head.dst_conn == link->handshake.peer_id);
    } else {
        uct_ccbuf_control_compose(link, type, serial, &datagram.control);
        datagram.control.head.reason = reason;
        is_ready = (keys == NULL) || uct_ccbuf_link_keys_prove(keys, &datagram);
    }

    return is_ready &&
           uct_ccbuf_control_post(link->iface, link->ah, link->addr, &datagram,
                                  (keys != NULL) ? link->addr->tail->key :
                                                   NULL);
}

void uct_ccbuf_control_answer(uct_ccbuf_link_iface_t *iface,
                              const uct_ccbuf_link_control_t *control,
                              uct_ccbuf_control_type_t type,
                              uct_ccbuf_reject_t reason)
{
    uct_ccbuf_peer_addr_t sender         = uct_ccbuf_link_control_sender(iface,
                                                                         control);
    const uct_ccbuf_control_head_t *head = &control->parsed.head;
    uct_ccbuf_ah_cache_t *cache          = &iface->dgram.ah_cache;
    int is_signed = control->knows_us && (iface->keyring != NULL);
    uct_ccbuf_sealed_control_t answer = {0};
    uct_ccbuf_ah_entry_t *entry;

    /* Anybody can name a port to which there is no way, so that is no error */
    if ((type == UCT_CCBUF_CONTROL_LAST) ||
        ((kh_size(&cache->latest) >=
          (iface->num_links + UCT_CCBUF_CONTROL_STRAY_PORTS)) &&
         !uct_ccbuf_ah_cache_has(cache, &head->src_port)) ||
        (uct_ccbuf_dgram_get_ah(iface, &head->src_port, UCS_LOG_LEVEL_DEBUG,
                                &entry) != UCS_OK)) {
        return;
    }

    /* The peer looks its link up by the iface that it meant to reach */
    uct_ccbuf_control_prepare(iface, type, head->src_iface, &answer.control);
    answer.control.head.src_iface    = head->dst_iface;
    answer.control.head.src_conn     = head->dst_conn;
    answer.control.head.dst_conn     = head->src_conn;
    answer.control.head.reason       = reason;
    answer.control.head.is_stray     = 1;
    answer.control.required_features = is_signed ? UCT_CCBUF_FEATURE_SEALED : 0;
    uct_ccbuf_control_post(iface, entry, &sender, &answer,
                           is_signed ? iface->keyring->public_key : NULL);
    uct_ccbuf_dgram_put_ah(iface, entry);
}

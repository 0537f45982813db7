/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "peer.h"

__KHASH_IMPL(uct_ccbuf_peers, , uint64_t, uct_ccbuf_peer_t *, 1,
             kh_int64_hash_func, kh_int64_hash_equal)


uct_ccbuf_peer_t *
uct_ccbuf_peer_find(const uct_ccbuf_iface_t *iface, uint64_t iface_id)
{
    khiter_t iter = kh_get(uct_ccbuf_peers, &iface->peers, iface_id);

    return (iter != kh_end(&iface->peers)) ? kh_value(&iface->peers, iter) :
                                             NULL;
}

/* An id is only 8 bytes of the key's hash */
static int uct_ccbuf_peer_has_key(const uct_ccbuf_peer_t *peer,
                                  const uct_ccbuf_peer_addr_t *addr)
{
    return (peer->addr.flags == addr->flags) &&
           (!(addr->flags & UCT_CCBUF_ADDR_SEALED) ||
            (memcmp(peer->addr.tail->key, addr->tail->key,
                    sizeof(addr->tail->key)) == 0));
}

uct_ccbuf_peer_t *
uct_ccbuf_peer_get(uct_ccbuf_iface_t *iface, const uct_ccbuf_peer_addr_t *addr)
{
    uct_ccbuf_peer_t *peer = uct_ccbuf_peer_find(iface, addr->iface_id);
    size_t tail_size       = uct_ccbuf_addr_tail_size(addr->flags);
    int ret                = UCS_KH_PUT_FAILED;
    khiter_t iter          = 0;

    if ((peer != NULL) && !uct_ccbuf_peer_has_key(peer, addr)) {
        ucs_error("%s: two peers have one id and different keys",
                  iface->super.port.name);
        return NULL;
    } else if (peer != NULL) {
        return peer;
    }

    peer = calloc(1, sizeof(*peer) + tail_size);
    if (peer != NULL) {
        iter = kh_put(uct_ccbuf_peers, &iface->peers, addr->iface_id, &ret);
    }

    if (ret == UCS_KH_PUT_FAILED) {
        ucs_error("%s: failed to allocate a peer", iface->super.port.name);
        free(peer);
        return NULL;
    }

    peer->iface     = iface;
    peer->addr      = *addr;
    peer->addr.tail = (tail_size > 0) ?
                              memcpy(peer + 1, addr->tail, tail_size) :
                              NULL;
    peer->gate      = UCT_CCBUF_GATE_NO_LINK;
    ucs_list_head_init(&peer->queue);
    ucs_list_head_init(&peer->marks);
    ucs_list_head_init(&peer->posted);
    ucs_list_head_init(&peer->requests);
    ucs_list_head_init(&peer->replies);
    ucs_list_head_init(&peer->eps);
    ucs_list_head_init(&peer->waiting);
    ucs_list_head_init(&peer->in_runnable);
    ucs_list_head_init(&peer->in_watch);
    kh_value(&iface->peers, iter) = peer;
    return peer;
}

void uct_ccbuf_peer_destroy(uct_ccbuf_peer_t *peer)
{
    khash_t(uct_ccbuf_peers) *peers = &peer->iface->peers;

    assert((peer->link == NULL) && (peer->hello == NULL));
    assert(ucs_list_is_empty(&peer->eps) && ucs_list_is_empty(&peer->queue));
    kh_del(uct_ccbuf_peers, peers,
           kh_get(uct_ccbuf_peers, peers, peer->addr.iface_id));
    ucs_list_del(&peer->in_runnable);
    ucs_list_del(&peer->in_watch);
    free(peer);
}

int uct_ccbuf_peer_was_used(uct_ccbuf_peer_t *peer)
{
    uint16_t sent, received;
    int was_used;

    uct_ccbuf_link_ops(peer->link)->count(peer->link, &sent, &received);
    was_used = !(peer->gate & UCT_CCBUF_GATE_UNUSED) ||
               (received != peer->rx.packets);
    peer->gate |= UCT_CCBUF_GATE_UNUSED;
    peer->rx.packets = received;
    return was_used;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A peer's addresses: what a real iface accepts, and, for ports of any kind,
 * that both ends agree on reachability and that the path leads to the peer.
 */

#include "config.h"

#include "node.h"

static int is_ipv4(const uct_ccbuf_port_addr_t *addr)
{
    return memcmp(addr->gid, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12) == 0;
}

static int is_reachable(const uct_ccbuf_port_addr_t *self,
                        const uct_ccbuf_port_addr_t *peer)
{
    return (peer->log_mtu >= 8) && (peer->log_mtu <= 12) &&
           (self->fabric == peer->fabric) &&
           ((self->fabric != UCT_CCBUF_FABRIC_IB) ||
            (memcmp(self->gid, peer->gid, 8) == 0)) &&
           ((self->fabric != UCT_CCBUF_FABRIC_ROCE_V2) ||
            (is_ipv4(self) == is_ipv4(peer))) &&
           ((self->pkey % 0x8000) == (peer->pkey % 0x8000)) &&
           ((self->pkey >= 0x8000) || (peer->pkey >= 0x8000));
}

static void check_ports(input_t *input)
{
    uct_ccbuf_port_t self = {.number = 1, .gid_index = 3};
    struct ibv_ah_attr path;
    uct_ccbuf_port_t peer;
    int is_accepted;

    take_bytes(input, &self.addr, sizeof(self.addr));
    self.addr.fabric    = UCT_CCBUF_FABRIC_IB + (self.addr.fabric % 3);
    self.addr.log_mtu   = 8 + (self.addr.log_mtu % 5);
    self.addr.needs_grh = (self.addr.fabric != UCT_CCBUF_FABRIC_IB) ||
                          (self.addr.needs_grh & 1);
    peer = self;
    take_damage(input, &peer.addr, sizeof(peer.addr));

    is_accepted = uct_ccbuf_port_check_peer(&self, &peer.addr) == NULL;
    REQUIRE(is_accepted == is_reachable(&self.addr, &peer.addr));
    if (!is_accepted) {
        return;
    }

    REQUIRE(uct_ccbuf_port_check_peer(&peer, &self.addr) == NULL);
    REQUIRE(uct_ccbuf_port_log_mtu(&self, &peer.addr) ==
            uct_ccbuf_port_log_mtu(&peer, &self.addr));

    uct_ccbuf_port_path(&self, &peer.addr, &path);
    REQUIRE((path.port_num == self.number) && (path.dlid == peer.addr.lid));
    if (path.is_global) {
        REQUIRE(memcmp(path.grh.dgid.raw, peer.addr.gid, 16) == 0);
        REQUIRE(path.grh.sgid_index == self.gid_index);
    } else {
        REQUIRE(!self.addr.needs_grh && !peer.addr.needs_grh);
    }
}

static void check_iface(input_t *input)
{
    nodes_t *nodes              = nodes_take(input);
    node_t *node                = &nodes->node;
    uct_ccbuf_port_addr_t port  = nodes->peer.links->port.addr;
    uct_ccbuf_iface_addr_t addr = nodes->peer.address;
    int is_ours, is_valid;
    void *bytes;

    take_damage(input, &port, sizeof(port));
    take_damage(input, &addr, sizeof(addr));
    is_ours  = addr.version == UCT_CCBUF_WIRE_VERSION;
    is_valid = is_ours && (addr.transport == node->address.transport) &&
               !(addr.flags & ~(UCT_CCBUF_ADDR_SEALED | UCT_CCBUF_ADDR_OOO)) &&
               (addr.qpn <= 0xffffff) &&
               is_reachable(&node->links->port.addr, &port);

    /* Of another version's address only the first byte is sure to exist */
    bytes = exact_copy(&addr,
                       is_ours ? uct_ccbuf_iface_addr_size(addr.flags) : 1);
    REQUIRE(!!uct_iface_is_reachable(node->iface, (void *)&port, bytes) ==
            is_valid);
    REQUIRE((node_create_ep(node, &port, bytes) == UCS_OK) == is_valid);
    free(bytes);
    nodes_reset(nodes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input_t input = {data, size};

    check_iface(&input);
    check_ports(&input);
    return 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "caps.h"
#include "cost.h"
#include "netdev.h"

#include <uct/ib/ccbuf/mem/seg.h>
#include <ucs/sys/math.h>

#define UCT_CCBUF_CAPS_SHORTEST_ADDR 22

#define UCT_CCBUF_ATOMIC_POSTS \
    (UCS_BIT(UCT_ATOMIC_OP_ADD) | UCS_BIT(UCT_ATOMIC_OP_AND) | \
     UCS_BIT(UCT_ATOMIC_OP_OR) | UCS_BIT(UCT_ATOMIC_OP_XOR))
#define UCT_CCBUF_ATOMIC_FETCHES \
    (UCT_CCBUF_ATOMIC_POSTS | UCS_BIT(UCT_ATOMIC_OP_SWAP) | \
     UCS_BIT(UCT_ATOMIC_OP_CSWAP))

#define UCT_CCBUF_CAPS_SET_LIMITS(_cap, _iface, _max_zcopy) \
    do { \
        (_cap).max_short       = (_iface)->params.max_short; \
        (_cap).max_bcopy       = (_iface)->params.max_bcopy; \
        (_cap).max_zcopy       = (_max_zcopy); \
        (_cap).max_iov         = UCT_CCBUF_MAX_IOV; \
        (_cap).opt_zcopy_align = 1; \
        (_cap).align_mtu       = 1; \
    } while (0)


ucs_status_t uct_ccbuf_caps_query(uct_iface_h tl_iface, uct_iface_attr_t *attr)
{
    uct_ccbuf_iface_t *iface            = uct_ccbuf_iface(tl_iface);
    const uct_ccbuf_link_iface_t *super = &iface->super;

    uct_base_iface_query(&iface->super.super, attr);

    /* UCP then never serves one word by both a NIC and a CPU */
    attr->cap.flags = (super->params.caps & UCT_CCBUF_CAPS_ATOMICS) ?
                              UCT_IFACE_FLAG_ATOMIC_DEVICE :
                              UCT_IFACE_FLAG_ATOMIC_CPU;
    attr->cap.flags |= UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY |
                       UCT_IFACE_FLAG_AM_ZCOPY | UCT_IFACE_FLAG_PUT_SHORT |
                       UCT_IFACE_FLAG_PUT_BCOPY | UCT_IFACE_FLAG_PUT_ZCOPY |
                       UCT_IFACE_FLAG_GET_SHORT | UCT_IFACE_FLAG_GET_BCOPY |
                       UCT_IFACE_FLAG_GET_ZCOPY | UCT_IFACE_FLAG_PENDING |
                       UCT_IFACE_FLAG_CONNECT_TO_IFACE |
                       UCT_IFACE_FLAG_CB_SYNC | UCT_IFACE_FLAG_INTER_NODE |
                       UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE |
                       UCT_IFACE_FLAG_EP_CHECK;
    attr->cap.event_flags = UCT_IFACE_FLAG_EVENT_SEND_COMP |
                            UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD;

    UCT_CCBUF_CAPS_SET_LIMITS(attr->cap.put, iface, SIZE_MAX);
    UCT_CCBUF_CAPS_SET_LIMITS(attr->cap.get, iface, SIZE_MAX);
    UCT_CCBUF_CAPS_SET_LIMITS(attr->cap.am, iface, iface->params.max_bcopy);
    attr->cap.am.max_hdr         = UCT_CCBUF_MAX_AM_HEADER;
    attr->cap.atomic32.op_flags  = UCT_CCBUF_ATOMIC_POSTS;
    attr->cap.atomic32.fop_flags = UCT_CCBUF_ATOMIC_FETCHES;
    attr->cap.atomic64           = attr->cap.atomic32;

    attr->device_addr_len = sizeof(uct_ccbuf_port_addr_t);
    attr->iface_addr_len  = uct_ccbuf_iface_addr_size(
            uct_ccbuf_link_iface_flags(super));
    uct_ccbuf_cost_query(iface, attr);

    if (iface->params.is_netdev) {
        uct_ccbuf_netdev_limit(attr);
    }

    return UCS_OK;
}

ucs_status_t
uct_ccbuf_caps_device_address(uct_iface_h tl_iface, uct_device_addr_t *addr)
{
    const uct_ccbuf_port_t *port = &uct_ccbuf_iface(tl_iface)->super.port;

    memcpy(addr, &port->addr, sizeof(port->addr));
    return UCS_OK;
}

static uct_ccbuf_transport_t
uct_ccbuf_caps_transport(const uct_ccbuf_iface_t *iface)
{
    return iface->params.is_netdev ? UCT_CCBUF_TRANSPORT_NETDEV :
                                     iface->super.params.ops->transport;
}

ucs_status_t
uct_ccbuf_caps_iface_address(uct_iface_h tl_iface, uct_iface_addr_t *addr)
{
    const uct_ccbuf_iface_t *iface      = uct_ccbuf_iface(tl_iface);
    const uct_ccbuf_link_iface_t *super = &iface->super;
    uct_ccbuf_iface_addr_t whole        = {.version   = UCT_CCBUF_WIRE_VERSION,
                                           .transport = uct_ccbuf_caps_transport(
                                            iface),
                                           .flags = uct_ccbuf_link_iface_flags(super),
                                           .qpn   = super->dgram.qp.qpn,
                                           .node  = iface->params.node};

    if (super->keyring != NULL) {
        memcpy(whole.tail.key, super->keyring->public_key,
               sizeof(whole.tail.key));
    } else {
        memcpy(whole.tail.key, &super->id, sizeof(super->id));
    }

    memcpy(whole.tail.ip, super->dgram.socket.ip, sizeof(whole.tail.ip));
    memcpy(addr, &whole, uct_ccbuf_iface_addr_size(whole.flags));
    return UCS_OK;
}

uct_ccbuf_peer_addr_t uct_ccbuf_iface_peer(const uct_ccbuf_iface_t *iface,
                                           const uct_device_addr_t *device_addr,
                                           const uct_iface_addr_t *iface_addr)
{
    const uct_ccbuf_iface_addr_t *addr = (const void *)iface_addr;
    uct_ccbuf_peer_addr_t peer         = {.qpn   = addr->qpn,
                                          .flags = addr->flags,
                                          .tail  = &addr->tail};

    if (addr->flags & UCT_CCBUF_ADDR_SEALED) {
        uct_ccbuf_key_id(addr->tail.key, &peer.iface_id);
    } else {
        memcpy(&peer.iface_id, addr->tail.key, sizeof(peer.iface_id));
    }

    /* UCX's connection manager puts an address of its own in the device's place
     */
    if (iface->params.is_netdev) {
        peer.port = iface->super.port.addr;
        memcpy(peer.port.gid, addr->tail.ip, sizeof(peer.port.gid));
    } else {
        memcpy(&peer.port, device_addr, sizeof(peer.port));
    }

    return peer;
}

static const char *
uct_ccbuf_caps_check_format(const uct_ccbuf_iface_t *iface,
                            const uct_device_addr_t *device_addr,
                            const uct_iface_addr_t *iface_addr)
{
    const uct_ccbuf_iface_addr_t *addr = (const void *)iface_addr;

    if (((device_addr == NULL) && !iface->params.is_netdev) || (addr == NULL)) {
        return "the peer's address is missing";
    }

    if (addr->version != UCT_CCBUF_WIRE_VERSION) {
        return "the peer speaks another wire version; run one ccbuf release on "
               "both";
    }

    if ((addr->transport != uct_ccbuf_caps_transport(iface)) ||
        (addr->flags & ~UCT_CCBUF_ADDR_KNOWN) ||
        (addr->qpn >=
         UCS_BIT((addr->flags & UCT_CCBUF_ADDR_SOCKET) ? 16 : 24))) {
        return "the peer's iface address is malformed, or of another transport";
    }

    if (!!(addr->flags & UCT_CCBUF_ADDR_SOCKET) !=
        iface->super.params.has_socket) {
        return "only one side has its handshake on UD; set "
               "UCX_CCBUF_HANDSHAKE_DEVICE "
               "on both";
    }

    if (iface->super.params.has_socket &&
        (uct_ccbuf_gid_is_ipv4(addr->tail.ip) !=
         uct_ccbuf_gid_is_ipv4(iface->super.dgram.socket.ip))) {
        return "one socket uses IPv4 and the other IPv6";
    }

    /* Such as loopback, or the link to a node's management controller */
    if (iface->params.is_netdev && (addr->node != iface->params.node) &&
        (uct_ccbuf_ip_is_loopback(addr->tail.ip) ||
         (memcmp(addr->tail.ip, iface->super.dgram.socket.ip,
                 sizeof(addr->tail.ip)) == 0))) {
        return "the peer's IP address holds only on its own node";
    }

    return NULL;
}

const char *uct_ccbuf_iface_check_peer(const uct_ccbuf_iface_t *iface,
                                       const uct_device_addr_t *device_addr,
                                       const uct_iface_addr_t *iface_addr)
{
    const char *fault = uct_ccbuf_caps_check_format(iface, device_addr,
                                                    iface_addr);
    uct_ccbuf_peer_addr_t peer;

    if (fault != NULL) {
        return fault;
    }

    peer = uct_ccbuf_iface_peer(iface, device_addr, iface_addr);
    return uct_ccbuf_port_check_peer(&iface->super.port, &peer.port);
}

int uct_ccbuf_iface_reaches(const uct_ccbuf_iface_t *iface,
                            const uct_device_addr_t *device_addr,
                            const uct_iface_addr_t *iface_addr, char *reason,
                            size_t size)
{
    const char *fault = uct_ccbuf_caps_check_format(iface, device_addr,
                                                    iface_addr);
    char ours[UCT_CCBUF_ADDR_STRING_SIZE], theirs[UCT_CCBUF_ADDR_STRING_SIZE];
    const uct_ccbuf_port_t *port = &iface->super.port;
    uct_ccbuf_peer_addr_t peer;

    if ((fault == NULL) &&
        (uct_ccbuf_md(iface->super.super.md)->config.intra_node == UCS_NO) &&
        !iface->params.is_netdev &&
        (((const uct_ccbuf_iface_addr_t *)(const void *)iface_addr)->node ==
         iface->params.node)) {
        fault = "the peer is on this node, and UCX_CCBUF_INTRA_NODE=n";
    }

    if (fault != NULL) {
        snprintf(reason, size, "%s", fault);
        return 0;
    }

    peer  = uct_ccbuf_iface_peer(iface, device_addr, iface_addr);
    fault = uct_ccbuf_port_check_peer(port, &peer.port);
    if (fault == NULL) {
        fault = uct_ccbuf_port_check_route(port, &peer.port);
    }

    if (fault != NULL) {
        snprintf(reason, size, "%s (here %s, there %s)", fault,
                 uct_ccbuf_port_addr_string(&port->addr, 1, ours, sizeof(ours)),
                 uct_ccbuf_port_addr_string(&peer.port, 1, theirs,
                                            sizeof(theirs)));
    }

    return fault == NULL;
}

/* Its addresses are shorter than ours of any version, and must not be read */
static int uct_ccbuf_caps_is_foreign(const uct_ccbuf_abi_scope_params_t *params)
{
    return (params->peer.field_mask & UCT_CCBUF_ABI_PEER_IFACE_LENGTH) &&
           (params->iface_addr_length < UCT_CCBUF_CAPS_SHORTEST_ADDR);
}

int uct_ccbuf_caps_is_reachable(uct_iface_h tl_iface,
                                const uct_ccbuf_abi_peer_params_t *params)
{
    char reason[UCT_CCBUF_REASON_SIZE];
    uct_ccbuf_abi_scope_params_t scope;
    uct_ccbuf_peer_addr_t peer;

    if (!uct_iface_is_reachable_params_addrs_valid(params)) {
        return 0;
    }

    memcpy(&scope, params, sizeof(scope));
    if (uct_ccbuf_caps_is_foreign(&scope)) {
        uct_iface_fill_info_str_buf(params, "the peer runs UCX's own transport "
                                            "of this name, and not ccbuf");
        return 0;
    }

    if (!uct_ccbuf_iface_reaches(uct_ccbuf_iface(tl_iface), params->device_addr,
                                 params->iface_addr, reason, sizeof(reason))) {
        uct_iface_fill_info_str_buf(params, "%s", reason);
        return 0;
    }

    /* UCX compares a whole port address, but the connection manager puts a
     * shorter one of its own in that place */
    peer = uct_ccbuf_iface_peer(uct_ccbuf_iface(tl_iface), params->device_addr,
                                params->iface_addr);
    scope.peer.device_addr = (const void *)&peer.port;
    return uct_iface_scope_is_reachable(tl_iface, &scope.peer);
}

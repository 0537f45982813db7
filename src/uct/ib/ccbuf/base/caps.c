/* SPDX-License-Identifier: BSD-3-Clause */

/* What an iface tells UCP of itself: limits, addresses and reach */

#include "config.h"

#include "cost.h"
#include "netdev.h"

#include <ucs/sys/math.h>

#define UCT_CCBUF_ATOMIC_POSTS \
    (UCS_BIT(UCT_ATOMIC_OP_ADD) | UCS_BIT(UCT_ATOMIC_OP_AND) | \
     UCS_BIT(UCT_ATOMIC_OP_OR) | UCS_BIT(UCT_ATOMIC_OP_XOR))
#define UCT_CCBUF_ATOMIC_FETCHES \
    (UCT_CCBUF_ATOMIC_POSTS | UCS_BIT(UCT_ATOMIC_OP_SWAP) | \
     UCS_BIT(UCT_ATOMIC_OP_CSWAP))

#define UCT_CCBUF_CAPS_SET_LIMITS(_cap, _iface, _max_zcopy) \
    do { \
        (_cap).max_short       = (_iface)->max_short; \
        (_cap).max_bcopy       = (_iface)->engine.params.max_bcopy; \
        (_cap).max_zcopy       = (_max_zcopy); \
        (_cap).max_iov         = UCT_CCBUF_MAX_IOV; \
        (_cap).opt_zcopy_align = 1; \
        (_cap).align_mtu       = 1; \
    } while (0)


static ucs_status_t
uct_ccbuf_caps_query(uct_iface_h tl_iface, uct_iface_attr_t *attr)
{
    uct_ccbuf_iface_t *iface   = uct_ccbuf_iface(tl_iface);
    const uct_ccbuf_hub_t *hub = &iface->engine.hub;

    uct_base_iface_query(&iface->engine.super, attr);

    /* UCP then never serves one word by both a NIC and a CPU */
    attr->cap.flags = hub->params.has_nic_atomics ?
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
    UCT_CCBUF_CAPS_SET_LIMITS(attr->cap.am, iface,
                              iface->engine.params.max_bcopy);
    attr->cap.am.max_hdr         = UCT_CCBUF_MAX_AM_HEADER;
    attr->cap.atomic32.op_flags  = UCT_CCBUF_ATOMIC_POSTS;
    attr->cap.atomic32.fop_flags = UCT_CCBUF_ATOMIC_FETCHES;
    attr->cap.atomic64           = attr->cap.atomic32;

    attr->device_addr_len = sizeof(uct_ccbuf_port_addr_t);
    attr->iface_addr_len  = sizeof(uct_ccbuf_iface_addr_t);
    uct_ccbuf_cost_query(iface, attr);

    if (iface->is_netdev) {
        uct_ccbuf_netdev_limit(attr);
    }

    return UCS_OK;
}

static ucs_status_t
uct_ccbuf_caps_device_address(uct_iface_h tl_iface, uct_device_addr_t *addr)
{
    const uct_ccbuf_port_t *port = &uct_ccbuf_engine(tl_iface)->hub.port;

    memcpy(addr, &port->addr, sizeof(port->addr));
    return UCS_OK;
}

static uct_ccbuf_transport_t
uct_ccbuf_caps_transport(const uct_ccbuf_iface_t *iface)
{
    return iface->is_netdev ? UCT_CCBUF_TRANSPORT_NETDEV :
                              iface->engine.hub.params.link_ops->transport;
}

static ucs_status_t
uct_ccbuf_caps_iface_address(uct_iface_h tl_iface, uct_iface_addr_t *addr)
{
    const uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_iface);
    const uct_ccbuf_hub_t *hub     = &iface->engine.hub;
    uct_ccbuf_netdev_addr_t whole  = {
             .iface = {.version   = UCT_CCBUF_WIRE_VERSION,
                       .transport = uct_ccbuf_caps_transport(iface),
                       .qpn       = hub->dgram.qp.qpn,
                       .id        = hub->id,
                       .node      = iface->node},
             .port  = hub->port.addr};

    memcpy(addr, &whole,
           iface->is_netdev ? sizeof(whole) : sizeof(whole.iface));
    return UCS_OK;
}

uct_ccbuf_peer_t uct_ccbuf_iface_peer(const uct_ccbuf_iface_t *iface,
                                      const uct_device_addr_t *device_addr,
                                      const uct_iface_addr_t *iface_addr)
{
    const uct_ccbuf_iface_addr_t *addr = (const void *)iface_addr;
    uct_ccbuf_peer_t peer = {.iface_id = addr->id, .qpn = addr->qpn};

    memcpy(&peer.port,
           iface->is_netdev ? (const void *)(addr + 1) :
                              (const void *)device_addr,
           sizeof(peer.port));
    return peer;
}

static const char *
uct_ccbuf_caps_check_format(const uct_ccbuf_iface_t *iface,
                            const uct_device_addr_t *device_addr,
                            const uct_iface_addr_t *iface_addr)
{
    const uct_ccbuf_iface_addr_t *addr = (const void *)iface_addr;

    if (((device_addr == NULL) && !iface->is_netdev) || (addr == NULL)) {
        return "the peer's address is missing";
    }

    if (addr->version != UCT_CCBUF_WIRE_VERSION) {
        return "the peer speaks another wire version; run one ccbuf release on "
               "both";
    }

    if ((addr->transport != uct_ccbuf_caps_transport(iface)) ||
        (addr->qpn >= UCS_BIT(24))) {
        return "the peer's iface address is malformed, or of another transport";
    }

    return NULL;
}

const char *uct_ccbuf_iface_check_peer(const uct_ccbuf_iface_t *iface,
                                       const uct_device_addr_t *device_addr,
                                       const uct_iface_addr_t *iface_addr)
{
    const char *fault = uct_ccbuf_caps_check_format(iface, device_addr,
                                                    iface_addr);
    uct_ccbuf_peer_t peer;

    if (fault != NULL) {
        return fault;
    }

    peer = uct_ccbuf_iface_peer(iface, device_addr, iface_addr);
    return uct_ccbuf_port_check_peer(&iface->engine.hub.port, &peer.port);
}

int uct_ccbuf_iface_reaches(const uct_ccbuf_iface_t *iface,
                            const uct_device_addr_t *device_addr,
                            const uct_iface_addr_t *iface_addr, char *reason,
                            size_t size)
{
    const char *fault = uct_ccbuf_caps_check_format(iface, device_addr,
                                                    iface_addr);
    char ours[UCT_CCBUF_ADDR_STRING_SIZE], theirs[UCT_CCBUF_ADDR_STRING_SIZE];
    const uct_ccbuf_port_t *port = &iface->engine.hub.port;
    uct_ccbuf_peer_t peer;

    if ((fault == NULL) &&
        (uct_ccbuf_md(iface->engine.super.md)->config.intra_node == UCS_NO) &&
        !iface->is_netdev &&
        (((const uct_ccbuf_iface_addr_t *)(const void *)iface_addr)->node ==
         iface->node)) {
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

/* Its addresses are shorter than ours, and must not be read as ours */
static int uct_ccbuf_caps_is_foreign(const uct_ccbuf_abi_scope_params_t *params)
{
    return (params->peer.field_mask & UCT_CCBUF_ABI_PEER_IFACE_LENGTH) &&
           (params->iface_addr_length < sizeof(uct_ccbuf_iface_addr_t));
}

static int
uct_ccbuf_caps_is_reachable(uct_iface_h tl_iface,
                            const uct_ccbuf_abi_peer_params_t *params)
{
    char reason[UCT_CCBUF_REASON_SIZE];
    uct_ccbuf_abi_scope_params_t scope;
    uct_ccbuf_peer_t peer;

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

void uct_ccbuf_caps_set_ops(uct_iface_ops_t *ops,
                            uct_ccbuf_abi_iface_ops_t *internal_ops)
{
    ops->iface_query                    = uct_ccbuf_caps_query;
    ops->iface_get_device_address       = uct_ccbuf_caps_device_address;
    ops->iface_get_address              = uct_ccbuf_caps_iface_address;
    ops->iface_is_reachable             = uct_base_iface_is_reachable;
    internal_ops->iface_query_v2        = uct_iface_base_query_v2;
    internal_ops->iface_estimate_perf   = uct_ccbuf_cost_estimate;
    internal_ops->iface_is_reachable_v2 = uct_ccbuf_caps_is_reachable;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Operations that go out whole, at once, with no op to track them. Each returns
 * 0, having done nothing, if it cannot; send.h then takes the operation.
 */

#ifndef UCT_CCBUF_SEND_INL_
#define UCT_CCBUF_SEND_INL_

#include "send.h"
#include "links.inl"
#include "watchdog.h"

/* Whether the NIC itself reaches the remote memory. No key unseals a link. */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_send_is_direct(uct_ccbuf_kind_t kind, const uct_ccbuf_key_t *key)
{
    return (kind <= UCT_CCBUF_KIND_RC_VERBS) && key->is_shared;
}

/* As uct_ccbuf_ep_admit(), and with credit for an active message */
static UCS_F_ALWAYS_INLINE ucs_status_t
uct_ccbuf_send_admit_am(uct_ccbuf_ep_t *ep)
{
    ucs_status_t status = uct_ccbuf_ep_admit(ep, 0);

    if (ucs_likely(status == UCS_OK) &&
        ucs_unlikely(!uct_ccbuf_conn_has_am_credit(ep->conn))) {
        ep->lacked_am_credit = 1;
        ++ep->conn->engine->counters.credit_stalls;
        uct_ccbuf_watchdog_add(ep->conn);
        return UCS_ERR_NO_RESOURCE;
    }

    return status;
}

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_send_try_am(uct_ccbuf_conn_t *conn, uct_ccbuf_kind_t kind, uint8_t id,
                      const uct_ccbuf_seg_t *segs, unsigned count,
                      size_t length)
{
    uct_ccbuf_link_t *link = conn->link;
    size_t total           = sizeof(uct_ccbuf_frame_hdr_t) + length;
    char scratch[UCT_CCBUF_MAX_INLINE];
    uct_ccbuf_link_tx_t tx;
    unsigned i;
    char *dest;

    if (ucs_unlikely((total > link->max_frame) ||
                     !uct_ccbuf_link_can_send(link, kind, total, 0))) {
        return 0;
    }

    dest = uct_ccbuf_link_begin(link, kind, total, scratch, &tx);
    dest = uct_ccbuf_conn_write_hdr(conn, dest, UCT_CCBUF_FRAME_AM, id);
#pragma GCC unroll 2
    for (i = 0; i < count; ++i) {
        ucs_copy(dest, segs[i].address, segs[i].length);
        dest += segs[i].length;
    }

    conn->tx.am_credit -= uct_ccbuf_am_cost(length);
    conn->engine->counters.in_frames += length;
    uct_ccbuf_link_end(link, kind, total, 0, &tx);
    uct_ccbuf_link_await(link, kind);
    return 1;
}

/* The payload that, with all headers, makes one unit of an RC link's ring */
#define UCT_CCBUF_SEND_TINY_AM \
    (UCT_CCBUF_RC_UNIT - sizeof(uct_ccbuf_rc_credit_t) - \
     sizeof(uct_ccbuf_frame_hdr_t) - sizeof(uint64_t))

/*
 * The commonest message of all, on an endpoint that needs no closer look. It
 * makes no call, and its bound turns most of the accounting into constants.
 */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_send_try_tiny_am(uct_ccbuf_engine_t *engine, uct_ccbuf_ep_t *ep,
                           uint8_t id, uint64_t header, const void *payload,
                           size_t length)
{
    size_t total = sizeof(uct_ccbuf_frame_hdr_t) + sizeof(header) + length;
    uct_ccbuf_conn_t *conn = ep->conn;
    uct_ccbuf_link_t *link = conn->link;
    uct_ccbuf_link_tx_t tx;
    char *dest;

    if (ucs_unlikely((ep->gate | conn->gate) ||
                     !uct_ccbuf_conn_has_am_credit(conn))) {
        return 0;
    }

    dest = uct_ccbuf_rc_begin_in_place(link, UCT_CCBUF_BACKEND_MLX5, total,
                                       &tx);
    if (ucs_unlikely(dest == NULL)) {
        return 0;
    }

    dest = uct_ccbuf_conn_write_hdr(conn, dest, UCT_CCBUF_FRAME_AM, id);
    memcpy(dest, &header, sizeof(header));
    ucs_copy_tiny(dest + sizeof(header), payload, length);
    conn->tx.am_credit -= uct_ccbuf_am_cost(sizeof(header) + length);
    engine->counters.in_frames += sizeof(header) + length;
    uct_ccbuf_rc_end(link, UCT_CCBUF_BACKEND_MLX5, total, UCT_CCBUF_WR_IN_PLACE,
                     &tx);
    return 1;
}

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_send_try_put(uct_ccbuf_ep_t *ep, uct_ccbuf_kind_t kind,
                       const void *data, size_t length,
                       uct_ccbuf_remote_t remote)
{
    uct_ccbuf_conn_t *conn = ep->conn;
    uct_ccbuf_wr_t wr      = {.opcode         = UCT_CCBUF_WR_WRITE,
                              .flags          = UCT_CCBUF_WR_INLINE,
                              .data           = data,
                              .length         = length,
                              .remote_address = remote.address,
                              .rkey           = remote.key->rkey};

    if (!uct_ccbuf_send_is_direct(kind, remote.key) ||
        ((length - 1) >= uct_ccbuf_rc_max_inline(conn->link)) ||
        ucs_unlikely(!uct_ccbuf_rc_can_post(conn->link, 1))) {
        return 0;
    }

    ep->rdma = UCT_CCBUF_RDMA_ANY | UCT_CCBUF_RDMA_WRITE;
    conn->engine->counters.by_rdma[0][1] += length;

    uct_ccbuf_rc_post(conn->link, uct_ccbuf_kind_backend(conn->link->hub, kind),
                      &wr);
    return 1;
}

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_send_try_add(uct_ccbuf_ep_t *ep, uct_ccbuf_kind_t kind,
                       uint64_t operand, uct_ccbuf_remote_t remote)
{
    uct_ccbuf_conn_t *conn = ep->conn;
    uct_ccbuf_wr_t wr      = {.opcode         = UCT_CCBUF_WR_FETCH_ADD,
                              .data           = conn->engine->sink->address,
                              .length         = sizeof(operand),
                              .lkey           = conn->engine->sink->lkey,
                              .remote_address = remote.address,
                              .rkey           = remote.key->rkey,
                              .operand        = operand};

    if (!uct_ccbuf_send_is_direct(kind, remote.key) ||
        !uct_ccbuf_send_is_nic_atomic(conn, remote.key,
                                      UCT_CCBUF_ATOMIC_WIDE) ||
        ucs_unlikely(!uct_ccbuf_rc_can_post(conn->link, 1))) {
        return 0;
    }

    ep->rdma |= UCT_CCBUF_RDMA_ANY;
    uct_ccbuf_rc_post(conn->link, uct_ccbuf_kind_backend(conn->link->hub, kind),
                      &wr);
    return 1;
}

#endif

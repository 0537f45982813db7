/* SPDX-License-Identifier: BSD-3-Clause */

/* Bytes into and out of an iface's datagram queue pair, or its socket */

#ifndef UCT_CCBUF_DGRAM_INL_
#define UCT_CCBUF_DGRAM_INL_

#include "dgram.h"

#include <uct/ib/ccbuf/hw/queue.inl>
#include <ucs/memory/copy.h>

/* Receives are posted again in batches */
#define UCT_CCBUF_DGRAM_REPOST 16


/* The caller has checked for room, and for a buffer if it is too long to inline
 */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_dgram_post(uct_ccbuf_link_iface_t *iface, uct_ccbuf_backend_t backend,
                     const uct_ccbuf_ah_entry_t *entry,
                     const uct_ccbuf_peer_addr_t *to, const void *data,
                     size_t length, unsigned flags)
{
    uct_ccbuf_wr_t wr = {.opcode   = UCT_CCBUF_WR_DATAGRAM,
                         .flags    = flags | UCT_CCBUF_WR_INLINE,
                         .data     = data,
                         .length   = length,
                         .dest_qpn = to->qpn};
    uct_ccbuf_buffer_t *buffer;

    if (backend == UCT_CCBUF_BACKEND_SOCKET) {
        uct_ccbuf_socket_send(&iface->dgram.socket, to->tail->ip, to->qpn, data,
                              length);
        return;
    }

    wr.ah = &entry->ah;

    if (length > iface->dgram.qp.tx.max_inline) {
        buffer = uct_ccbuf_link_take_buffer(iface, length);
        memcpy(buffer->address, data, length);
        wr.buffer = buffer;
        wr.flags  = flags;
        wr.data   = (void *)buffer->nic_address;
        wr.lkey   = buffer->lkey;
    }

    uct_ccbuf_qp_post(&iface->dgram.qp, backend, &wr);
}

/*
 * Copy the datagram that has just completed to private memory. Returns its
 * length, which is 0 if the device's is impossible.
 */
static UCS_F_ALWAYS_INLINE size_t
uct_ccbuf_dgram_read(uct_ccbuf_link_iface_t *iface, size_t reported, void *dest)
{
    uct_ccbuf_qp_t *qp = &iface->dgram.qp;
    char *slot         = (char *)iface->dgram.buffers.address +
                 uct_ccbuf_qp_rx_offset(qp, qp->rx.completed - 1);
    size_t length = reported - UCT_CCBUF_GRH_SIZE;

    if (ucs_unlikely(length > iface->dgram.max_length)) {
        length = 0;
    }

    ucs_copy_from_shared(dest, slot + UCT_CCBUF_GRH_SIZE, length);
    if (ucs_unlikely((qp->rx.completed % UCT_CCBUF_DGRAM_REPOST) == 0)) {
        uct_ccbuf_qp_post_receives(qp, UCT_CCBUF_DGRAM_REPOST);
    }

    return length;
}

/* A send of any queue pair has completed */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_link_iface_sent(uct_ccbuf_link_iface_t *iface, void *buffer)
{
    if (buffer != NULL) {
        uct_ccbuf_pool_put(buffer);
    }

    uct_ccbuf_link_iface_resume(iface);
}

#endif

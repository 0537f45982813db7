/* SPDX-License-Identifier: BSD-3-Clause */

/* Bytes into and out of the hub's datagram queue pair */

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
uct_ccbuf_dgram_post(uct_ccbuf_hub_t *hub, uct_ccbuf_backend_t backend,
                     const uct_ccbuf_ah_t *ah, uint32_t qpn, const void *data,
                     size_t length, unsigned flags)
{
    uct_ccbuf_wr_t wr = {.opcode   = UCT_CCBUF_WR_DATAGRAM,
                         .flags    = flags | UCT_CCBUF_WR_INLINE,
                         .data     = data,
                         .length   = length,
                         .ah       = ah,
                         .dest_qpn = qpn};

    if (length > hub->dgram.qp.tx.max_inline) {
        wr.buffer = uct_ccbuf_pool_take(uct_ccbuf_hub_pool(hub, length));
        wr.flags  = flags;
        wr.data   = memcpy(wr.buffer->address, data, length);
        wr.lkey   = wr.buffer->lkey;
    }

    uct_ccbuf_qp_post(&hub->dgram.qp, backend, &wr);
}

/*
 * Copy the datagram that has just completed to private memory. Returns its
 * length, which is 0 if the device's is impossible.
 */
static UCS_F_ALWAYS_INLINE size_t uct_ccbuf_dgram_read(uct_ccbuf_hub_t *hub,
                                                       size_t reported,
                                                       void *dest)
{
    uct_ccbuf_qp_t *qp = &hub->dgram.qp;
    char *slot         = uct_ccbuf_qp_rx_buffer(qp, qp->rx.completed - 1);
    size_t length      = reported - UCT_CCBUF_GRH_SIZE;

    if (ucs_unlikely(length > hub->dgram.max_length)) {
        length = 0;
    }

    ucs_copy_from_shared(dest, slot + UCT_CCBUF_GRH_SIZE, length);
    if (ucs_unlikely((qp->rx.completed % UCT_CCBUF_DGRAM_REPOST) == 0)) {
        uct_ccbuf_qp_post_receives(qp, UCT_CCBUF_DGRAM_REPOST);
    }

    return length;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* The hot calls by which an SRD link sends */

#ifndef UCT_CCBUF_SRD_TX_INL_
#define UCT_CCBUF_SRD_TX_INL_

#include "srd_state.h"

#include <uct/ib/ccbuf/crypto/channel.h>
#include <uct/ib/ccbuf/hw/efa/efa_queue.inl>


/* If not, the link waits */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_srd_has_requests(uct_ccbuf_link_t *link, int count)
{
    if (ucs_likely(uct_ccbuf_efa_has_room(&link->iface->dgram.srd, count))) {
        return 1;
    }

    uct_ccbuf_link_wait_for(link, UCT_CCBUF_RESOURCE_QUEUE);
    return 0;
}

/* Here and below, whole is a packet's length with its header and its seal */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_srd_is_inline(const uct_ccbuf_link_t *link, size_t whole)
{
    return (whole - UCT_CCBUF_SRD_IMM_SIZE) <=
           link->iface->dgram.qp.tx.max_inline;
}

/* Whether the device can take the packet after this many posts */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_srd_can_transmit(uct_ccbuf_link_t *link, size_t whole, int posts)
{
    return uct_ccbuf_srd_has_requests(link, posts + 1) &&
           (uct_ccbuf_srd_is_inline(link, whole) ||
            uct_ccbuf_link_has_buffer(link, whole));
}

/* Inline data is put together in its request, which so keeps it for a refusal
 */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_srd_find_space(uct_ccbuf_link_t *link, size_t whole,
                         uct_ccbuf_link_tx_t *tx)
{
    if (uct_ccbuf_srd_is_inline(link, whole)) {
        tx->buffer = NULL;
        tx->data   = uct_ccbuf_efa_next(&link->iface->dgram.srd)->data;
    } else {
        tx->buffer = uct_ccbuf_link_take_buffer(link->iface, whole);
        tx->data   = tx->buffer->address;
    }
}

/* Post the bytes that are in their space. word is their first. */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_srd_send(uct_ccbuf_link_t *link, uint32_t word, size_t whole,
                   unsigned flags, const uct_ccbuf_link_tx_t *tx)
{
    uct_ccbuf_wr_t wr = {.opcode   = UCT_CCBUF_WR_DATAGRAM,
                         .flags    = flags & UCT_CCBUF_WR_BATCH,
                         .length   = whole - UCT_CCBUF_SRD_IMM_SIZE,
                         .imm      = word,
                         .ah       = &link->ah->ah,
                         .dest_qpn = link->addr->qpn,
                         .buffer   = tx->buffer};
    uct_ccbuf_efa_request_t *request;

    if (tx->buffer == NULL) {
        wr.flags |= UCT_CCBUF_WR_INLINE;
        wr.data = UCS_PTR_BYTE_OFFSET(tx->data, UCT_CCBUF_SRD_IMM_SIZE);
    } else {
        wr.data = (void *)(tx->buffer->nic_address + UCT_CCBUF_SRD_IMM_SIZE);
        wr.lkey = tx->buffer->lkey;
    }

    request          = uct_ccbuf_efa_post(&link->iface->dgram.srd, &wr);
    request->owner   = link;
    request->length  = whole;
    request->purpose = (word & UCT_CCBUF_UD_ACK_ONLY) ? UCT_CCBUF_SRD_ACK :
                                                        UCT_CCBUF_SRD_PACKET;
}

/* A sealed packet is written to the iface's bounce buffer, and sealed there */
static UCS_F_ALWAYS_INLINE uct_ccbuf_ud_hdr_t *
uct_ccbuf_srd_draft(const uct_ccbuf_link_t *link, const uct_ccbuf_link_tx_t *tx)
{
    return (uct_ccbuf_ud_hdr_t *)((link->keys != NULL) ? link->iface->bounce :
                                                         tx->data);
}

/* Every packet carries the latest acknowledgement. length is of its frames. */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_srd_transmit(uct_ccbuf_srd_link_t *srd, uint32_t bits, size_t length,
                       unsigned flags, const uct_ccbuf_link_tx_t *tx)
{
    uct_ccbuf_link_t *link  = &srd->super;
    uct_ccbuf_ud_hdr_t *hdr = uct_ccbuf_srd_draft(link, tx);
    uint32_t word           = srd->word | bits;

    *hdr          = (uct_ccbuf_ud_hdr_t){word, srd->tx.next, srd->rx.next};
    srd->reported = srd->rx.next;
    length += sizeof(*hdr);
    if (link->keys != NULL) {
        length = uct_ccbuf_channel_seal_frame(link->keys,
                                              UCT_CCBUF_SEAL_DATAGRAM, hdr,
                                              sizeof(*hdr), length, hdr);
        ucs_copy(tx->data, hdr, length);
    }

    uct_ccbuf_srd_send(link, word, length, flags, tx);
}

static UCS_F_ALWAYS_INLINE size_t
uct_ccbuf_srd_whole(const uct_ccbuf_link_t *link, size_t length)
{
    return sizeof(uct_ccbuf_ud_hdr_t) + length + link->seal_size;
}

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_srd_has_room(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                       size_t length, int posts)
{
    const uct_ccbuf_srd_link_t *srd = uct_ccbuf_srd(link);

    return ((srd->tx.next - srd->tx.acked) < srd->tx.window) &&
           uct_ccbuf_srd_can_transmit(link, uct_ccbuf_srd_whole(link, length),
                                      posts);
}

static UCS_F_ALWAYS_INLINE void *
uct_ccbuf_srd_reserve(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                      size_t length, unsigned flags, uct_ccbuf_link_tx_t *tx)
{
    if (ucs_unlikely(!uct_ccbuf_srd_has_room(backend, link, length, 0))) {
        return NULL;
    }

    uct_ccbuf_srd_find_space(link, uct_ccbuf_srd_whole(link, length), tx);
    return uct_ccbuf_srd_draft(link, tx) + 1;
}

/* Two packets of each window ask for an ACK, so a full one always gets it */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_srd_commit(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                     size_t length, unsigned flags,
                     const uct_ccbuf_link_tx_t *tx)
{
    uct_ccbuf_srd_link_t *srd = uct_ccbuf_srd(link);
    int asks = (length == 0) || !(srd->tx.next & srd->tx.ask_mask);

    uct_ccbuf_srd_transmit(srd, asks ? UCT_CCBUF_UD_ASK : 0, length, flags, tx);
    ++srd->tx.next;
    if (flags & UCT_CCBUF_LINK_CONFIRM) {
        srd->tx.awaited = srd->tx.next;
    }
}

#endif

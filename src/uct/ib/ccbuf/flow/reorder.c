/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "reorder.h"

#include <string.h>


int uct_ccbuf_reorder_wants(const uct_ccbuf_reorder_t *rx, uint32_t seq)
{
    const uct_ccbuf_packet_t *packet = rx->held;

    while ((packet != NULL) && (packet->seq != seq)) {
        packet = packet->next;
    }

    return (packet == NULL) && ((seq - rx->next) < rx->window);
}

void uct_ccbuf_reorder_hold(uct_ccbuf_reorder_t *rx, uct_ccbuf_packet_t *packet)
{
    uct_ccbuf_packet_t **link_p = &rx->held;

    while ((*link_p != NULL) &&
           uct_ccbuf_seq_is_before((*link_p)->seq, packet->seq)) {
        link_p = &(*link_p)->next;
    }

    packet->next = *link_p;
    *link_p      = packet;
}

void uct_ccbuf_reorder_sack(const uct_ccbuf_reorder_t *rx,
                            uct_ccbuf_ud_sack_t *sack)
{
    const uct_ccbuf_packet_t *packet;
    uint32_t bit;

    memset(sack, 0, sizeof(*sack));
    for (packet = rx->held; packet != NULL; packet = packet->next) {
        bit = packet->seq - rx->next;
        sack->bits[bit / 8] |= UCS_BIT(bit % 8);
    }
}

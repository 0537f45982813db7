/* SPDX-License-Identifier: BSD-3-Clause */

/* A numbered packet, as its sender and its receiver keep it. Sequence numbers
 * wrap. */

#ifndef UCT_CCBUF_PACKET_H_
#define UCT_CCBUF_PACKET_H_

#include <uct/ib/ccbuf/wire/link_hdr.h>
#include <ucs/sys/compiler_def.h>

#include <stddef.h>

typedef enum {
    UCT_CCBUF_PACKET_IN_FLIGHT,
    UCT_CCBUF_PACKET_SACKED,
    UCT_CCBUF_PACKET_LOST
} uct_ccbuf_packet_state_t;


typedef struct uct_ccbuf_packet {
    struct uct_ccbuf_packet *next;
    uint32_t seq;
    uint32_t serial; /* Of its latest transmission, among all of the link's */
    uint16_t length;
    uint8_t state;
} uct_ccbuf_packet_t;


static inline int uct_ccbuf_seq_is_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

#endif

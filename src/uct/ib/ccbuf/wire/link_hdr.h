/* SPDX-License-Identifier: BSD-3-Clause */

/* What each kind of link puts in front of the frames of a packet */

#ifndef UCT_CCBUF_LINK_HDR_H_
#define UCT_CCBUF_LINK_HDR_H_

#include <stdint.h>

/* An RC packet takes a whole number of these in the receiver's ring */
#define UCT_CCBUF_RC_UNIT 64

#define UCT_CCBUF_UD_MAX_WINDOW   256
#define UCT_CCBUF_UD_WINDOW_SHIFT 26

/* The first word of a datagram. A control datagram's is zero. */
#define UCT_CCBUF_UD_NUMBER 0x03ffffffu /* The receiver's, for the link */
#define UCT_CCBUF_UD_WINDOW \
    0x3c000000u /* log2 of the packets that it may send */
#define UCT_CCBUF_UD_ASK      0x40000000u /* Acknowledge at once */
#define UCT_CCBUF_UD_ACK_ONLY 0x80000000u /* A sack follows, and no frame */


typedef struct {
    uint16_t limit; /* Receives that the sender has posted, in all */
    uint16_t freed; /* Units of its ring that it has read, in all */
} uct_ccbuf_rc_credit_t;


/* An RC packet with one byte after its header is for the link, and has these
 * bits */
enum {
    UCT_CCBUF_RC_ASK = 1 << 0, /* Acknowledge at once */
    UCT_CCBUF_RC_RECALL =
            1 << 1 /* Use up your receives, so that I can post fewer */
};


/* SRD has this too. There the word is the immediate and gives no window, and no
 * sack follows. */
typedef struct {
    uint32_t word;
    uint32_t seq;
    uint32_t ack; /* The sender has had all packets before this one */
} uct_ccbuf_ud_hdr_t;


/* Bit i says that the packet i after the cumulative acknowledgement is here */
typedef struct {
    uint8_t bits[UCT_CCBUF_UD_MAX_WINDOW / 8];
} uct_ccbuf_ud_sack_t;

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* What the target owes for a request, while that cannot go out */

#ifndef UCT_CCBUF_REPLY_H_
#define UCT_CCBUF_REPLY_H_

#include "chunk.h"

typedef struct {
    ucs_list_link_t in_peer;
    uint32_t count; /* Of the request that it answers */
    uct_ccbuf_frame_type_t type; /* Of that request */
    ucs_region_result_t result;
    uint8_t flags; /* For the frame's arg */
    uct_ccbuf_frame_place_t place; /* GET: what is still to be sent */
    size_t length; /* Of the payload */
    uint64_t value; /* ATOMIC */

    /* For the three types with a chunk */
    uct_ccbuf_chunk_t *chunk; /* Or NULL; then the request is an early one */
    uct_ccbuf_frame_chunk_t lease;
    uint8_t is_part; /* The initiator has more of the same get outstanding */
    uint8_t is_settled; /* The chunk's result has been taken over */
    uint8_t is_on_gpu; /* The memory that it names */
} uct_ccbuf_reply_t;


static UCS_F_ALWAYS_INLINE int
uct_ccbuf_reply_is_bulk(uct_ccbuf_frame_type_t type)
{
    return (type == UCT_CCBUF_FRAME_AM_CHUNK) ||
           (type == UCT_CCBUF_FRAME_PUT_CHUNK) ||
           (type == UCT_CCBUF_FRAME_GET_CHUNK);
}

#endif

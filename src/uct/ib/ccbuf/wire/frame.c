/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "frame.h"

#define UCT_CCBUF_PLACE_AND(_type) \
    (sizeof(uct_ccbuf_frame_place_t) + sizeof(uct_ccbuf_frame_##_type##_t))


static const struct {
    uint8_t fixed_size;
    uint8_t has_payload;
} uct_ccbuf_frame_shapes[UCT_CCBUF_FRAME_LAST] = {
        [UCT_CCBUF_FRAME_AM]        = {0, 1},
        [UCT_CCBUF_FRAME_AM_PART]   = {sizeof(uct_ccbuf_frame_place_t), 1},
        [UCT_CCBUF_FRAME_AM_CHUNK]  = {UCT_CCBUF_PLACE_AND(chunk), 0},
        [UCT_CCBUF_FRAME_PUT]       = {sizeof(uct_ccbuf_frame_place_t), 1},
        [UCT_CCBUF_FRAME_PUT_CHUNK] = {UCT_CCBUF_PLACE_AND(chunk), 0},
        [UCT_CCBUF_FRAME_GET]       = {UCT_CCBUF_PLACE_AND(get), 0},
        [UCT_CCBUF_FRAME_GET_CHUNK] = {UCT_CCBUF_PLACE_AND(chunk), 0},
        [UCT_CCBUF_FRAME_ATOMIC]    = {UCT_CCBUF_PLACE_AND(atomic), 0},
        [UCT_CCBUF_FRAME_REPLY]     = {sizeof(uct_ccbuf_frame_reply_t), 1},
        [UCT_CCBUF_FRAME_LEASE]     = {sizeof(uct_ccbuf_frame_lease_t), 0},
        [UCT_CCBUF_FRAME_GRANT]     = {sizeof(uct_ccbuf_frame_grant_t), 0},
        [UCT_CCBUF_FRAME_CREDIT]    = {0, 0},
        [UCT_CCBUF_FRAME_SYNC]      = {0, 0},
};


size_t uct_ccbuf_frame_fixed_size(uct_ccbuf_frame_type_t type)
{
    return uct_ccbuf_frame_shapes[type].fixed_size;
}

int uct_ccbuf_frame_parse(const void *data, size_t length,
                          uct_ccbuf_frame_t *frame)
{
    const uct_ccbuf_frame_hdr_t *hdr = data;
    size_t start;

    if ((length < sizeof(*hdr)) || (hdr->type >= UCT_CCBUF_FRAME_LAST)) {
        return 0;
    }

    start = sizeof(*hdr) + uct_ccbuf_frame_shapes[hdr->type].fixed_size;
    if ((length < start) ||
        ((length > start) && !uct_ccbuf_frame_shapes[hdr->type].has_payload)) {
        return 0;
    }

    frame->type           = hdr->type;
    frame->arg            = hdr->arg;
    frame->fixed          = hdr + 1;
    frame->payload        = UCS_PTR_BYTE_OFFSET(data, start);
    frame->payload_length = length - start;
    return 1;
}

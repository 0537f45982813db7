/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "frame.h"

#include <string.h>

#define UCT_CCBUF_FRAMES_WITH_PAYLOAD \
    (UCS_BIT(UCT_CCBUF_FRAME_AM) | UCS_BIT(UCT_CCBUF_FRAME_AM_PART) | \
     UCS_BIT(UCT_CCBUF_FRAME_PUT) | UCS_BIT(UCT_CCBUF_FRAME_REPLY))


size_t
uct_ccbuf_frame_parse(const void *data, size_t length, uct_ccbuf_frame_t *frame)
{
    uct_ccbuf_frame_hdr_t *hdr = &frame->hdr;
    size_t fixed_size;

    if (length < sizeof(*hdr)) {
        return 0;
    }

    memcpy(hdr, data, sizeof(*hdr));
    fixed_size = uct_ccbuf_frame_fixed_size(hdr->type);
    if ((hdr->type >= UCT_CCBUF_FRAME_LAST) ||
        (hdr->length > (length - sizeof(*hdr))) || (hdr->length < fixed_size) ||
        ((hdr->length > fixed_size) &&
         !(UCS_BIT(hdr->type) & UCT_CCBUF_FRAMES_WITH_PAYLOAD))) {
        return 0;
    }

    frame->fixed          = UCS_PTR_BYTE_OFFSET(data, sizeof(*hdr));
    frame->payload        = UCS_PTR_BYTE_OFFSET(frame->fixed, fixed_size);
    frame->payload_length = hdr->length - fixed_size;
    return sizeof(*hdr) + hdr->length;
}

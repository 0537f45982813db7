/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The target's side of requests. Each is checked against the table of regions
 * and executed as it arrives, so none ever waits for staging or for the owner.
 * Only replies wait, for room on the link, and the limit on requests bounds
 * them.
 */

#ifndef UCT_CCBUF_TARGET_H_
#define UCT_CCBUF_TARGET_H_

#include "peer.h"

typedef struct {
    ucs_list_link_t in_peer;
    uint32_t count; /* Of the request that it answers */
    uct_ccbuf_frame_type_t type; /* Of that request */
    ucs_region_result_t result;
    uct_ccbuf_frame_place_t place; /* GET: what is still to be sent */
    size_t length; /* Of the payload */
    union {
        uint64_t value; /* ATOMIC */
        uint8_t seal[UCT_CCBUF_MAX_SEAL]; /* GET_CHUNK */
    };
} uct_ccbuf_reply_t;


void uct_ccbuf_target_execute(uct_ccbuf_peer_t *peer,
                              const uct_ccbuf_frame_t *frame);


/* Returns whether every request is answered. It may leave a batch open. */
int uct_ccbuf_target_send_replies(uct_ccbuf_peer_t *peer);


/* The link is gone */
void uct_ccbuf_target_reset(uct_ccbuf_peer_t *peer);

#endif

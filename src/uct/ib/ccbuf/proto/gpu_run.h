/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * GPU memory that travels in frames, on a link without RDMA or for want of a
 * lease. One copy costs the GPU as much as many frames. So a run of frames
 * shares one copy, through a private buffer. A peer's
 * ops, requests and replies each go in order, so it has at most one run of each
 * kind.
 */

#ifndef UCT_CCBUF_GPU_RUN_H_
#define UCT_CCBUF_GPU_RUN_H_

#include "op.h"
#include "reply.h"

typedef struct uct_ccbuf_gpu_run {
    uct_ccbuf_frame_place_t place; /* Of its first byte, if it goes to a GPU */
    size_t length;
    size_t done; /* Bytes that have been sent, or received */
    char data[];
} uct_ccbuf_gpu_run_t;


/* The initiator: send the next frame of a put from or to GPU memory. Returns
 * whether it went out. */
int uct_ccbuf_gpu_run_send_put(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op);


/* These three return 0 if they have failed the link */

/* The initiator: take a reply for what is left of a get to GPU memory */
int uct_ccbuf_gpu_run_take_reply(uct_ccbuf_peer_t *peer,
                                 const uct_ccbuf_seg_t *local,
                                 const uct_ccbuf_frame_t *frame);


/* The target: take a GPU_PUT frame. Only the last of a run can be refused. */
int uct_ccbuf_gpu_run_take_put(uct_ccbuf_peer_t *peer,
                               const uct_ccbuf_frame_t *frame,
                               uct_ccbuf_reply_t *reply);


/* The target: fetch the data for the first reply, to a GPU_GET, unless that has
 * been done. A refusal leaves it without payload. */
int uct_ccbuf_gpu_run_fetch(uct_ccbuf_peer_t *peer, uct_ccbuf_reply_t *reply);


/* What is still to be sent of a reply that has been fetched */
const void *uct_ccbuf_gpu_run_rest(const uct_ccbuf_peer_t *peer,
                                   const uct_ccbuf_reply_t *reply);


/* The peer must have a run of that kind */
void uct_ccbuf_gpu_run_free(uct_ccbuf_peer_t *peer,
                            uct_ccbuf_gpu_run_kind_t kind);


/* The link is gone */
void uct_ccbuf_gpu_run_end_all(uct_ccbuf_peer_t *peer);


/* Free the run of that kind, if there is one */
static inline void
uct_ccbuf_gpu_run_end(uct_ccbuf_peer_t *peer, uct_ccbuf_gpu_run_kind_t kind)
{
    if (ucs_unlikely(peer->gpu_runs & UCS_BIT(kind))) {
        uct_ccbuf_gpu_run_free(peer, kind);
    }
}

#endif

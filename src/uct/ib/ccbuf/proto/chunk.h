/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The copy of one chunk between the user's memory and staging, on either side.
 * While more work waits, it goes to the process's threads, and progress finds
 * it done later. A lone one is copied on the spot.
 *
 * Those threads never take the iface's lock, so its holder may wait for them.
 */

#ifndef UCT_CCBUF_CHUNK_H_
#define UCT_CCBUF_CHUNK_H_

#include "peer.h"

typedef struct uct_ccbuf_chunk {
    uct_ccbuf_copy_job_t job;
    uct_ccbuf_peer_t *peer;
    ucs_list_link_t in_iface;

    /* The initiator's: the fragment whose staging it fills or empties, until
     * that has been posted, or has ended */
    struct uct_ccbuf_frag *frag;

    /* The initiator's: the frame that follows an outgoing chunk */
    uct_ccbuf_frame_type_t type;
    uint8_t arg;
    uct_ccbuf_frame_place_t place;

    uint8_t seal[UCT_CCBUF_MAX_CHUNK_SEAL];
} uct_ccbuf_chunk_t;


/* Its job is all zeros. Without memory it is NULL, and the link fails. */
uct_ccbuf_chunk_t *uct_ccbuf_chunk_create(uct_ccbuf_peer_t *peer);


/* It must not be busy */
void uct_ccbuf_chunk_destroy(uct_ccbuf_chunk_t *chunk);


/* Take its nonces, and run its job. With has_company the caller has other
 * things to do, and the job may finish later. */
void uct_ccbuf_chunk_start(uct_ccbuf_chunk_t *chunk, int has_company);


/* Until it is not busy */
void uct_ccbuf_chunk_wait(uct_ccbuf_chunk_t *chunk);


/* The same for all of a peer's, on both sides */
void uct_ccbuf_chunk_wait_all(const uct_ccbuf_peer_t *peer);


/* One that was busy and is now done, each only once; or NULL */
uct_ccbuf_chunk_t *uct_ccbuf_chunk_next_done(uct_ccbuf_iface_t *iface);


/* The initiator's copy on the spot, of its own GPU memory. Returns 0 if that
 * has failed, and the link with it. */
int uct_ccbuf_chunk_copy_gpu(uct_ccbuf_peer_t *peer, uct_ccbuf_gpu_copy_t copy);


/* The same outcome for a job of the initiator's that is done */
int uct_ccbuf_chunk_is_copied(const uct_ccbuf_chunk_t *chunk);


/* Whether another thread may be using its memory */
static inline int uct_ccbuf_chunk_is_busy(const uct_ccbuf_chunk_t *chunk)
{
    return uct_ccbuf_is_listed(&chunk->in_iface) &&
           !uct_ccbuf_copy_job_is_done(&chunk->job);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sealing of frames and of chunks, which is the same on every link. The cipher
 * only ever sees private memory. If it fails, zeros go out, which the peer
 * takes for a forgery.
 */

#ifndef UCT_CCBUF_CHANNEL_H_
#define UCT_CCBUF_CHANNEL_H_

#include "link_keys.h"

#include <uct/ib/ccbuf/mem/copy_job.h>

/*
 * Seal a packet into output, which may be the packet itself, and return the new
 * length. Its first clear_length bytes are authenticated but stay readable.
 */
size_t uct_ccbuf_channel_seal_frame(uct_ccbuf_link_keys_t *keys,
                                    uint32_t context, const void *packet,
                                    size_t clear_length, size_t length,
                                    void *output);


/* Open one in place; returns its length, or 0 if it is forged or too old */
size_t uct_ccbuf_channel_open_frame(uct_ccbuf_link_keys_t *keys,
                                    uint32_t context, void *packet,
                                    size_t clear_length, size_t length,
                                    uint64_t max_age);


/*
 * Have a copy job seal its chunk, or open it if it copies to the user. Sealing
 * takes its nonce here. The seal travels in a frame, which ties the chunk to
 * its request. In open mode keys is NULL, and the job stays a plain copy.
 */
void uct_ccbuf_channel_seal_chunk(uct_ccbuf_link_keys_t *keys,
                                  uct_ccbuf_copy_job_t *job, void *seal);

#endif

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
#include <ucs/memory/copy.h>


/*
 * Have a copy job seal its chunk, or open it if it copies to the user. Sealing
 * takes its nonces here, under the iface's lock. The seal travels in a frame,
 * which ties the chunk to its request. It is private memory, which like the
 * keys must stay until the job is done, and to open it must be filled by now.
 * In open mode keys is NULL, and the job stays a plain copy.
 */
void uct_ccbuf_channel_seal_chunk(uct_ccbuf_link_keys_t *keys,
                                  uct_ccbuf_copy_job_t *job, void *seal);


/*
 * What this machine's core achieves, measured once for the process: bytes a
 * second through a copy job, and seconds in the cipher for a short frame, on
 * one side. Either is 0 if it could not be measured.
 */
double uct_ccbuf_channel_copy_rate(int is_sealed, uct_ccbuf_cipher_t cipher);

double uct_ccbuf_channel_frame_time(uct_ccbuf_cipher_t cipher);


/*
 * Seal a packet into output, which may be the packet itself, and return the new
 * length. Its first clear_length bytes are authenticated but stay readable.
 */
static UCS_F_ALWAYS_INLINE size_t uct_ccbuf_channel_seal_frame(
        uct_ccbuf_link_keys_t *keys, uint32_t context, const void *packet,
        size_t clear_length, size_t length, void *output)
{
    uct_ccbuf_text_t text = {packet, clear_length,
                             (const char *)packet + clear_length,
                             (char *)output + clear_length,
                             length - clear_length};

    ucs_copy(output, packet, clear_length);
    uct_ccbuf_stream_seal(&keys->tx, context, &text, (char *)output + length);
    return length + uct_ccbuf_seal_size(keys->tx.cipher);
}

/* Open one in place; returns its length, or 0 if it is forged or too old */
static UCS_F_ALWAYS_INLINE size_t uct_ccbuf_channel_open_frame(
        uct_ccbuf_link_keys_t *keys, uint32_t context, void *packet,
        size_t clear_length, size_t length, uint64_t max_age)
{
    size_t seal_size      = uct_ccbuf_seal_size(keys->rx.cipher);
    char *body            = (char *)packet + clear_length;
    uct_ccbuf_text_t text = {packet, clear_length, body, body,
                             length - clear_length - seal_size};

    return (ucs_likely(length >= (clear_length + seal_size)) &&
            uct_ccbuf_stream_open(&keys->rx, context, &text, body + text.length,
                                  max_age)) ?
                   (length - seal_size) :
                   0;
}

/* The counter, and a tag for each tile */
static inline size_t
uct_ccbuf_chunk_seal_size(uct_ccbuf_cipher_t cipher, size_t length)
{
    return sizeof(uint64_t) +
           (uct_ccbuf_tile_count(length) * uct_ccbuf_cipher_tag_size(cipher));
}

static inline size_t
uct_ccbuf_channel_chunk_seal_size(const uct_ccbuf_link_keys_t *keys,
                                  size_t length)
{
    return (keys == NULL) ? 0 :
                            uct_ccbuf_chunk_seal_size(keys->tx.cipher, length);
}

#endif

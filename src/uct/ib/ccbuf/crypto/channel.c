/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "channel.h"

#include <ucs/debug/log_def.h>
#include <ucs/memory/copy.h>


static int uct_ccbuf_channel_seal(uct_ccbuf_stream_t *stream, uint64_t counter,
                                  uint32_t context,
                                  const uct_ccbuf_text_t *text, void *seal)
{
    if (ucs_unlikely(
                !uct_ccbuf_stream_seal(stream, counter, context, text, seal))) {
        ucs_error(
                "the cipher failed on a message, so its connection will fail");
        return 0;
    }

    return 1;
}

size_t uct_ccbuf_channel_seal_frame(uct_ccbuf_link_keys_t *keys,
                                    uint32_t context, const void *packet,
                                    size_t clear_length, size_t length,
                                    void *output)
{
    uct_ccbuf_text_t text = {packet, clear_length,
                             (const char *)packet + clear_length,
                             (char *)output + clear_length,
                             length - clear_length};

    ucs_copy(output, packet, clear_length);
    uct_ccbuf_channel_seal(&keys->tx,
                           uct_ccbuf_stream_reserve(&keys->tx, text.length),
                           context, &text, (char *)output + length);
    return length + uct_ccbuf_seal_size(keys->tx.cipher);
}

size_t uct_ccbuf_channel_open_frame(uct_ccbuf_link_keys_t *keys,
                                    uint32_t context, void *packet,
                                    size_t clear_length, size_t length,
                                    uint64_t max_age)
{
    size_t seal_size      = uct_ccbuf_seal_size(keys->rx.cipher);
    char *body            = (char *)packet + clear_length;
    uct_ccbuf_text_t text = {packet, clear_length, body, body,
                             length - clear_length - seal_size};

    return ((length >= (clear_length + seal_size)) &&
            uct_ccbuf_stream_open(&keys->rx, context, &text, body + text.length,
                                  max_age)) ?
                   (length - seal_size) :
                   0;
}

static int uct_ccbuf_channel_run_cipher(const uct_ccbuf_copy_job_t *job,
                                        const void *input, void *output)
{
    uct_ccbuf_text_t text = {NULL, 0, input, output, job->length};

    return job->is_to_user ?
                   uct_ccbuf_stream_open(job->stream, UCT_CCBUF_SEAL_CHUNK,
                                         &text, job->seal, UINT64_MAX) :
                   uct_ccbuf_channel_seal(job->stream, job->counter,
                                          UCT_CCBUF_SEAL_CHUNK, &text,
                                          job->seal);
}

void uct_ccbuf_channel_seal_chunk(uct_ccbuf_link_keys_t *keys,
                                  uct_ccbuf_copy_job_t *job, void *seal)
{
    if (keys == NULL) {
        return;
    }

    job->cipher = uct_ccbuf_channel_run_cipher;
    job->seal   = seal;
    job->stream = job->is_to_user ? &keys->rx : &keys->tx;
    if (!job->is_to_user) {
        job->counter = uct_ccbuf_stream_reserve(&keys->tx, job->length);
    }
}

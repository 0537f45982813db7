/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "channel.h"

#include <ucs/debug/log_def.h>

#include <string.h>


static int
uct_ccbuf_channel_begin_chunk(uct_ccbuf_tile_t *tile, unsigned runner)
{
    uct_ccbuf_chunk_context_t *context = uct_ccbuf_stream_lend(
            tile->job->stream, tile->job->counter, runner);

    if (context == NULL) {
        return 0;
    }

    tile->context = context;
    tile->scratch = context->scratch;
    return 1;
}

/* So a tile passes for no other, nor for one of a shorter chunk */
static void uct_ccbuf_channel_tile_nonce(const uct_ccbuf_tile_t *tile,
                                         uct_ccbuf_nonce_t *nonce)
{
    UCS_STATIC_ASSERT(((UCT_CCBUF_MAX_CHUNK + 1) * UCT_CCBUF_MAX_TILES) <=
                      UCT_CCBUF_SEAL_TILE);
    uct_ccbuf_nonce_set(nonce, tile->job->counter,
                        UCT_CCBUF_SEAL_TILE |
                                (tile->job->length * UCT_CCBUF_MAX_TILES) |
                                tile->index);
}

static uint8_t *uct_ccbuf_channel_tile_tag(const uct_ccbuf_tile_t *tile)
{
    const uct_ccbuf_chunk_context_t *context = tile->context;

    return (uint8_t *)tile->job->seal + sizeof(tile->job->counter) +
           (tile->index * uct_ccbuf_cipher_tag_size(context->aead.cipher));
}

static void uct_ccbuf_channel_seal_tile(void *arg)
{
    uct_ccbuf_tile_t *tile             = arg;
    uct_ccbuf_chunk_context_t *context = tile->context;
    uct_ccbuf_text_t text = {NULL, 0, tile->user, tile->scratch, tile->length};
    uct_ccbuf_nonce_t nonce;

    uct_ccbuf_channel_tile_nonce(tile, &nonce);

    /* A cipher may pass over NULL in silence, and leave plaintext in scratch */
    tile->is_sealed = ((text.input != NULL) || (text.length == 0)) &&
                      uct_ccbuf_aead_seal(&context->aead, &nonce, &text,
                                          uct_ccbuf_channel_tile_tag(tile));
}

static int uct_ccbuf_channel_open_tile(const uct_ccbuf_tile_t *tile)
{
    uct_ccbuf_chunk_context_t *context = tile->context;
    uct_ccbuf_text_t text              = {NULL, 0, tile->scratch, tile->scratch,
                                          tile->length};
    uct_ccbuf_nonce_t nonce;

    uct_ccbuf_channel_tile_nonce(tile, &nonce);
    return uct_ccbuf_aead_open(&context->aead, &nonce, &text,
                               uct_ccbuf_channel_tile_tag(tile));
}

static void uct_ccbuf_channel_end_chunk(uct_ccbuf_tile_t *tile, int is_whole)
{
    uct_ccbuf_chunk_context_t *context = tile->context;
    const uct_ccbuf_copy_job_t *job    = tile->job;
    const uct_ccbuf_stream_t *stream   = job->stream;

    if (context != NULL) {
        ucs_spin_release(&context->lock);
    }

    if (is_whole || job->is_to_user) {
        return;
    }

    /* The tags that are missing would be whatever that memory held before */
    memset(job->seal, 0,
           uct_ccbuf_chunk_seal_size(stream->cipher, job->length));
    if (job->result == UCS_REGION_OK) {
        ucs_error("the cipher failed on a chunk, so its connection will fail");
    }
}

void uct_ccbuf_channel_seal_chunk(uct_ccbuf_link_keys_t *keys,
                                  uct_ccbuf_copy_job_t *job, void *seal)
{
    static const uct_ccbuf_copy_cipher_t cipher = {
            .begin = uct_ccbuf_channel_begin_chunk,
            .seal  = uct_ccbuf_channel_seal_tile,
            .open  = uct_ccbuf_channel_open_tile,
            .end   = uct_ccbuf_channel_end_chunk};

    UCS_STATIC_ASSERT(UCT_CCBUF_MAX_CHUNK_SEAL ==
                      (sizeof(job->counter) + ((size_t)UCT_CCBUF_MAX_TILES *
                                               UCT_CCBUF_CIPHER_MAX_TAG)));
    if (keys == NULL) {
        return;
    }

    job->cipher = &cipher;
    job->seal   = seal;
    if (job->is_to_user) {
        job->stream = &keys->rx;
        memcpy(&job->counter, seal, sizeof(job->counter));
    } else {
        job->stream  = &keys->tx;
        job->counter = uct_ccbuf_stream_reserve_chunk(&keys->tx, job->length);
        memcpy(seal, &job->counter, sizeof(job->counter));
    }
}

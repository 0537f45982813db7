/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A stream and a cipher with no secrecy: enough to tell whether a tile was
 * opened with the nonce, the tag and the bytes that it was sealed with.
 */

#include "config.h"

#include <uct/ib/ccbuf/crypto/stream.h>

#include <string.h>


static uint64_t
toy_sum(const uct_ccbuf_nonce_t *nonce, const uint8_t *data, size_t length)
{
    uint64_t sum = (nonce->counter << 32) ^ nonce->context;
    size_t i;

    for (i = 0; i < length; ++i) {
        sum = (sum * 31) + data[i];
    }

    return sum;
}

static void toy_crypt(const uct_ccbuf_text_t *text, uint64_t counter)
{
    const uint8_t *input = text->input;
    uint8_t *output      = text->output;
    size_t i;

    for (i = 0; i < text->length; ++i) {
        output[i] = input[i] ^ (counter | 1);
    }
}

int uct_ccbuf_aead_seal_portable(uct_ccbuf_aead_t *aead,
                                 const uct_ccbuf_nonce_t *nonce,
                                 uct_ccbuf_text_t text, uint8_t *tag)
{
    uint64_t sums[2];

    toy_crypt(&text, nonce->counter);
    sums[0] = toy_sum(nonce, text.output, text.length);
    sums[1] = sums[0];
    memcpy(tag, sums, sizeof(sums));
    return 1;
}

int uct_ccbuf_aead_open_portable(uct_ccbuf_aead_t *aead,
                                 const uct_ccbuf_nonce_t *nonce,
                                 uct_ccbuf_text_t text, const uint8_t *tag)
{
    uint64_t sum     = toy_sum(nonce, text.input, text.length);
    uint64_t sums[2] = {sum, sum};

    if (memcmp(tag, sums, sizeof(sums)) != 0) {
        return 0;
    }

    toy_crypt(&text, nonce->counter);
    return 1;
}

uint64_t
uct_ccbuf_stream_reserve_chunk(uct_ccbuf_stream_t *stream, size_t length)
{
    static uint64_t counter;

    return ++counter;
}

uct_ccbuf_chunk_context_t *uct_ccbuf_stream_lend(uct_ccbuf_stream_t *stream,
                                                 uint64_t counter,
                                                 unsigned runner)
{
    static char scratch[UCT_CCBUF_MAX_TILE];
    static uct_ccbuf_chunk_context_t context = {.scratch = scratch};

    ucs_spin_take(&context.lock);
    return &context;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * stream.h with no secrecy: enough to tell whether a chunk was opened with the
 * seal, and the bytes, that it was sealed with.
 */

#include "config.h"

#include <uct/ib/ccbuf/crypto/stream.h>

#include <string.h>

typedef struct {
    uint64_t counter;
    uint64_t sum;
} toy_seal_t;


static uint64_t toy_sum(const uint8_t *data, size_t length)
{
    uint64_t sum = length;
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

uint64_t uct_ccbuf_stream_reserve(uct_ccbuf_stream_t *stream, size_t length)
{
    static uint64_t counter;

    return ++counter;
}

int uct_ccbuf_stream_seal(uct_ccbuf_stream_t *stream, uint64_t counter,
                          uint32_t context, const uct_ccbuf_text_t *text,
                          void *seal)
{
    toy_seal_t toy = {.counter = counter};

    toy_crypt(text, counter);
    toy.sum = toy_sum(text->output, text->length);
    memcpy(seal, &toy, sizeof(toy));
    return 1;
}

int uct_ccbuf_stream_open(uct_ccbuf_stream_t *stream, uint32_t context,
                          const uct_ccbuf_text_t *text, const void *seal,
                          uint64_t max_age)
{
    toy_seal_t toy;

    memcpy(&toy, seal, sizeof(toy));
    if (toy.sum != toy_sum(text->input, text->length)) {
        return 0;
    }

    toy_crypt(text, toy.counter);
    return 1;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "stream.h"

#include <string.h>

#define UCT_CCBUF_SEAL_NO_EPOCH UINT64_MAX

/* Turns on the common context, after which a stream gets one of its own */
#define UCT_CCBUF_STREAM_MAX_MISSES 16


ucs_status_t uct_ccbuf_contexts_init(uct_ccbuf_contexts_t *contexts,
                                     uct_ccbuf_cipher_t cipher)
{
    ucs_status_t status = uct_ccbuf_aead_init(&contexts->common[0].aead,
                                              cipher);

    return (status != UCS_OK) ?
                   status :
                   uct_ccbuf_aead_init(&contexts->common[1].aead, cipher);
}

void uct_ccbuf_contexts_cleanup(uct_ccbuf_contexts_t *contexts)
{
    uct_ccbuf_aead_cleanup(&contexts->common[0].aead);
    uct_ccbuf_aead_cleanup(&contexts->common[1].aead);
    while (contexts->made > 0) {
        uct_ccbuf_aead_cleanup(&contexts->own[--contexts->made].aead);
    }
}

/* NULL if the next one cannot be made */
static uct_ccbuf_slot_t *uct_ccbuf_contexts_next(uct_ccbuf_contexts_t *contexts)
{
    uct_ccbuf_slot_t *context = &contexts->own[contexts->next];

    if (contexts->next == contexts->made) {
        if (uct_ccbuf_aead_init(&context->aead,
                                contexts->common[0].aead.cipher) != UCS_OK) {
            return NULL;
        }

        ++contexts->made;
    }

    contexts->next = (contexts->next + 1) % UCT_CCBUF_OWN_CONTEXTS;
    return context;
}

/* OpenSSL's own HKDF looks its HMAC up by name at each call: see openssl.h */
int uct_ccbuf_expand(const uint8_t *secret, const char *label, uint64_t number,
                     uint8_t *output)
{
    struct {
        char label[8];
        uint64_t number;
        uint8_t block;
    } UCS_S_PACKED info = {.number = number, .block = 1};

    memcpy(info.label, label, strnlen(label, sizeof(info.label)));
    return uct_ccbuf_openssl_hmac(secret, &info, sizeof(info), output);
}

void uct_ccbuf_stream_init(uct_ccbuf_stream_t *stream,
                           uct_ccbuf_contexts_t *contexts,
                           const uint8_t *secret, uint64_t limit)
{
    *stream = (uct_ccbuf_stream_t){.limit    = limit / UCT_CCBUF_SEAL_UNIT,
                                   .epoch    = UCT_CCBUF_SEAL_NO_EPOCH,
                                   .contexts = contexts,
                                   .cipher   = contexts->common[0].aead.cipher,
                                   .is_live  = 1,
                                   .is_receiver = limit == 0};
    memcpy(stream->secret, secret, sizeof(stream->secret));
}

static void uct_ccbuf_stream_let_go(uct_ccbuf_stream_t *stream)
{
    stream->context->user = NULL;
    stream->context       = NULL;
}

void uct_ccbuf_stream_cleanup(uct_ccbuf_stream_t *stream)
{
    explicit_bzero(stream->key, sizeof(stream->key));
    if (stream->context != NULL) {
        uct_ccbuf_aead_set_key(&stream->context->aead, stream->key);
        uct_ccbuf_stream_let_go(stream);
    }

    explicit_bzero(stream, sizeof(*stream));
}

static void uct_ccbuf_stream_take_context(uct_ccbuf_stream_t *stream)
{
    uct_ccbuf_slot_t *context = NULL;

    if (++stream->misses > UCT_CCBUF_STREAM_MAX_MISSES) {
        stream->misses = 0;
        context        = uct_ccbuf_contexts_next(stream->contexts);
    }

    if (context == NULL) {
        context = &stream->contexts->common[stream->is_receiver];
    }

    if (context->user != NULL) {
        uct_ccbuf_stream_let_go(context->user);
    }

    context->user   = stream;
    stream->context = context;
}

static UCS_F_NOINLINE int
uct_ccbuf_stream_load_key(uct_ccbuf_stream_t *stream, uint64_t epoch)
{
    int is_done = (epoch == stream->epoch) ||
                  uct_ccbuf_expand(stream->secret, "epoch", epoch, stream->key);

    if (stream->context == NULL) {
        uct_ccbuf_stream_take_context(stream);
    }

    is_done = is_done &&
              uct_ccbuf_aead_set_key(&stream->context->aead, stream->key);
    stream->epoch = is_done ? epoch : UCT_CCBUF_SEAL_NO_EPOCH;
    return is_done;
}

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_stream_select_key(uct_ccbuf_stream_t *stream, uint64_t counter)
{
    uint64_t epoch = counter >> UCT_CCBUF_SEAL_EPOCH_BITS;

    return ucs_likely(stream->is_live) &&
           (ucs_likely((epoch == stream->epoch) && (stream->context != NULL)) ||
            uct_ccbuf_stream_load_key(stream, epoch));
}

uint64_t uct_ccbuf_stream_reserve(uct_ccbuf_stream_t *stream, size_t length)
{
    const uint64_t mask = UCS_MASK(UCT_CCBUF_SEAL_EPOCH_BITS);
    uint64_t counter    = stream->counter;
    uint64_t used       = (counter & mask) + 1 + (length / UCT_CCBUF_SEAL_UNIT);

    /* The counter moves on whatever happens, and stops for good at its end */
    stream->counter = (used < stream->limit) ? ((counter & ~mask) + used) :
                                               ((counter | mask) + 1);
    stream->is_live &= stream->counter > counter;
    uct_ccbuf_stream_select_key(stream, counter);
    return counter;
}

int uct_ccbuf_stream_seal(uct_ccbuf_stream_t *stream, uint64_t counter,
                          uint32_t context, const uct_ccbuf_text_t *text,
                          void *seal)
{
    uct_ccbuf_nonce_t nonce = {counter, context, 0};

    UCS_STATIC_ASSERT(UCT_CCBUF_MAX_SEAL ==
                      (sizeof(counter) + UCT_CCBUF_CIPHER_MAX_TAG));
    memcpy(seal, &nonce.counter, sizeof(nonce.counter));
    if (ucs_likely(
                uct_ccbuf_stream_select_key(stream, nonce.counter) &&
                uct_ccbuf_aead_seal(&stream->context->aead, &nonce, text,
                                    (uint8_t *)seal + sizeof(nonce.counter)))) {
        return 1;
    }

    memset(text->output, 0, text->length);
    memset(seal, 0, uct_ccbuf_seal_size(stream->cipher));
    return 0;
}

int uct_ccbuf_stream_open(uct_ccbuf_stream_t *stream, uint32_t context,
                          const uct_ccbuf_text_t *text, const void *seal,
                          uint64_t max_age)
{
    uct_ccbuf_nonce_t nonce = {0, context, 0};

    memcpy(&nonce.counter, seal, sizeof(nonce.counter));
    if (((nonce.counter < stream->counter) &&
         ((stream->counter - nonce.counter) > max_age)) ||
        !uct_ccbuf_stream_select_key(stream, nonce.counter) ||
        !uct_ccbuf_aead_open(&stream->context->aead, &nonce, text,
                             (const uint8_t *)seal + sizeof(nonce.counter))) {
        return 0;
    }

    if (nonce.counter >= stream->counter) {
        stream->counter = nonce.counter + 1;
    }

    return 1;
}

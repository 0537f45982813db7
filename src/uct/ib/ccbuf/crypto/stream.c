/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "stream.h"

#include <ucs/debug/log_def.h>

#include <string.h>

#define UCT_CCBUF_SEAL_NO_EPOCH UINT64_MAX

/* Turns on the common context, after which a stream gets one of its own */
#define UCT_CCBUF_STREAM_MAX_MISSES 16


ucs_status_t uct_ccbuf_contexts_init(uct_ccbuf_contexts_t *contexts,
                                     uct_ccbuf_cipher_t cipher)
{
    ucs_status_t status = uct_ccbuf_aead_init(&contexts->common[0].aead,
                                              cipher);

    if (status == UCS_OK) {
        status = uct_ccbuf_aead_init(&contexts->common[1].aead, cipher);
    }

    return (status != UCS_OK) ?
                   status :
                   uct_ccbuf_chunk_contexts_init(&contexts->for_chunks, cipher);
}

void uct_ccbuf_contexts_cleanup(uct_ccbuf_contexts_t *contexts)
{
    uct_ccbuf_aead_cleanup(&contexts->common[0].aead);
    uct_ccbuf_aead_cleanup(&contexts->common[1].aead);
    uct_ccbuf_chunk_contexts_cleanup(&contexts->for_chunks);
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
    stream->ready_end     = 0;
}

void uct_ccbuf_stream_cleanup(uct_ccbuf_stream_t *stream)
{
    explicit_bzero(stream->key, sizeof(stream->key));
    if (stream->context != NULL) {
        uct_ccbuf_aead_set_key(&stream->context->aead, stream->key);
        uct_ccbuf_stream_let_go(stream);
    }

    if (stream->contexts != NULL) {
        uct_ccbuf_chunk_contexts_forget(&stream->contexts->for_chunks, stream);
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

static int uct_ccbuf_stream_load_key(uct_ccbuf_stream_t *stream, uint64_t epoch)
{
    int is_done;

    stream->ready_end = 0;
    if (stream->context == NULL) {
        uct_ccbuf_stream_take_context(stream);
    }

    ucs_spin_take(&stream->key_lock);
    is_done = (epoch == stream->epoch) ||
              uct_ccbuf_expand(stream->secret, "epoch", epoch, stream->key);
    is_done = is_done &&
              uct_ccbuf_aead_set_key(&stream->context->aead, stream->key);
    stream->epoch = is_done ? epoch : UCT_CCBUF_SEAL_NO_EPOCH;
    ucs_spin_release(&stream->key_lock);
    return is_done;
}

static int
uct_ccbuf_stream_select_key(uct_ccbuf_stream_t *stream, uint64_t counter)
{
    uint64_t epoch = counter >> UCT_CCBUF_SEAL_EPOCH_BITS;

    return ucs_likely(stream->is_live) &&
           (ucs_likely((epoch == stream->epoch) && (stream->context != NULL)) ||
            uct_ccbuf_stream_load_key(stream, epoch));
}

static uint64_t
uct_ccbuf_stream_reserve(uct_ccbuf_stream_t *stream, size_t length)
{
    const uint64_t mask = UCS_MASK(UCT_CCBUF_SEAL_EPOCH_BITS);
    uint64_t counter    = stream->counter;
    uint64_t used       = (counter & mask) + uct_ccbuf_seal_units(length);

    /* The counter moves on whatever happens, and stops for good at its end */
    stream->counter = (used < stream->limit) ? ((counter & ~mask) + used) :
                                               ((counter | mask) + 1);
    if (stream->counter <= counter) {
        stream->is_live   = 0;
        stream->ready_end = 0;
    }

    return counter;
}

uint64_t
uct_ccbuf_stream_reserve_chunk(uct_ccbuf_stream_t *stream, size_t length)
{
    uint64_t used = stream->counter & UCS_MASK(UCT_CCBUF_SEAL_EPOCH_BITS);
    uint64_t counter;

    if ((used > 0) && ((used + uct_ccbuf_seal_units(length)) > stream->limit)) {
        uct_ccbuf_stream_reserve(stream, length);
    }

    counter = uct_ccbuf_stream_reserve(stream, length);
    return stream->is_live ? counter : UCT_CCBUF_SEAL_NO_COUNTER;
}

/* Frames are mostly in the same epoch, which spares a job the derivation */
static int uct_ccbuf_stream_get_key(uct_ccbuf_stream_t *stream, uint64_t epoch,
                                    uint8_t *key)
{
    int is_known;

    ucs_spin_take(&stream->key_lock);
    is_known = stream->epoch == epoch;
    if (is_known) {
        memcpy(key, stream->key, sizeof(stream->key));
    }

    ucs_spin_release(&stream->key_lock);
    return is_known || uct_ccbuf_expand(stream->secret, "epoch", epoch, key);
}

uct_ccbuf_chunk_context_t *uct_ccbuf_stream_lend(uct_ccbuf_stream_t *stream,
                                                 uint64_t counter,
                                                 unsigned runner)
{
    uint64_t epoch = counter >> UCT_CCBUF_SEAL_EPOCH_BITS;
    uct_ccbuf_chunk_context_t *context;

    /* A forked child finds no contexts */
    if ((stream->contexts == NULL) || (counter == UCT_CCBUF_SEAL_NO_COUNTER)) {
        return NULL;
    }

    context = uct_ccbuf_chunk_contexts_take(&stream->contexts->for_chunks,
                                            runner);
    if ((context->stream == stream) && (context->epoch == epoch)) {
        return context;
    }

    if (!uct_ccbuf_stream_get_key(stream, epoch, context->key) ||
        !uct_ccbuf_aead_set_key(&context->aead, context->key)) {
        uct_ccbuf_chunk_context_wipe(context);
        ucs_spin_release(&context->lock);
        return NULL;
    }

    __atomic_store_n(&context->stream, stream, __ATOMIC_RELAXED);
    context->epoch = epoch;
    return context;
}

int uct_ccbuf_stream_prepare_seal(uct_ccbuf_stream_t *stream, size_t length)
{
    uint64_t counter = uct_ccbuf_stream_reserve(stream, length);

    if (!uct_ccbuf_stream_select_key(stream, counter)) {
        return 0;
    }

    stream->ready_end = (stream->epoch << UCT_CCBUF_SEAL_EPOCH_BITS) +
                        stream->limit;
    return 1;
}

int uct_ccbuf_stream_prepare_open(uct_ccbuf_stream_t *stream, uint64_t counter,
                                  uint64_t max_age)
{
    if (((counter < stream->counter) &&
         ((stream->counter - counter) > max_age)) ||
        !uct_ccbuf_stream_select_key(stream, counter)) {
        return 0;
    }

    /* A later epoch may be a forger's, and does not follow on the counter */
    if (stream->epoch == (stream->counter >> UCT_CCBUF_SEAL_EPOCH_BITS)) {
        stream->ready_end = (stream->epoch + 1) << UCT_CCBUF_SEAL_EPOCH_BITS;
    }

    return 1;
}

void uct_ccbuf_stream_fail_seal(const uct_ccbuf_stream_t *stream, void *output,
                                size_t length, void *seal)
{
    ucs_error("the cipher failed on a message, so its connection will fail");
    memset(output, 0, length);
    memset(seal, 0, uct_ccbuf_seal_size(stream->cipher));
}

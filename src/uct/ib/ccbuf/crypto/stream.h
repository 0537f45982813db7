/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One direction of a sealed connection. docs/security.md defines it.
 *
 * The handshake gives it a secret. A sender counts its messages; the count is
 * the nonce, and its upper bits choose the key, so renewal takes no exchange.
 * Calls that return an int return whether they succeeded.
 */

#ifndef UCT_CCBUF_STREAM_H_
#define UCT_CCBUF_STREAM_H_

#include "chunk_contexts.h"
#include "openssl.h"

#include <uct/ib/ccbuf/wire/frame.h>

/* See uct_ccbuf_contexts_t */
#define UCT_CCBUF_OWN_CONTEXTS 64

/* A message counts one, and one more for each unit of its length */
#define UCT_CCBUF_SEAL_UNIT       4096
#define UCT_CCBUF_SEAL_EPOCH_BITS 22
#define UCT_CCBUF_SEAL_MAX_LIMIT \
    ((uint64_t)UCT_CCBUF_SEAL_UNIT << UCT_CCBUF_SEAL_EPOCH_BITS)


/* No message has this counter */
#define UCT_CCBUF_SEAL_NO_COUNTER UINT64_MAX


/* What a message is. It is part of the nonce, so none can pass for another. */
enum {
    UCT_CCBUF_SEAL_RC_FRAME = 1 << 16, /* With the frame's number */
    UCT_CCBUF_SEAL_DATAGRAM = 2 << 16,
    UCT_CCBUF_SEAL_TILE = 1 << 30 /* With its chunk's length, and its index */
};


typedef struct uct_ccbuf_stream uct_ccbuf_stream_t;


typedef struct {
    uct_ccbuf_aead_t aead;
    uct_ccbuf_stream_t *user; /* Whose key it holds, or NULL */
} uct_ccbuf_slot_t;


/*
 * The cipher contexts that the streams of an iface share, since one is larger
 * than all the rest of a peer. A stream starts on the common one of its
 * direction, and sets its key there whenever another has come in between. Once
 * that has happened often, it takes the next of the others in turn.
 */
typedef struct {
    uct_ccbuf_slot_t common[2]; /* To send, and to receive */
    uct_ccbuf_slot_t own[UCT_CCBUF_OWN_CONTEXTS];
    unsigned made, next; /* Of own */
    uct_ccbuf_chunk_contexts_t for_chunks;
} uct_ccbuf_contexts_t;


struct uct_ccbuf_stream {
    uint64_t counter; /* Sender: the next. Receiver: past the highest seen. */
    uint64_t ready_end; /* From counter up to here, context has the key; or 0 */
    uint64_t limit; /* Sender: how far the counter goes under one key */
    uint64_t epoch; /* Of key */
    uct_ccbuf_slot_t *context; /* It holds key, or this is NULL */
    uct_ccbuf_contexts_t *contexts;
    uct_ccbuf_cipher_t cipher;
    uint8_t is_live; /* Has a secret. A forked child finds it zero. */
    uint8_t is_receiver;
    uint8_t misses; /* Turns on the common context */
    ucs_spin_t
            key_lock; /* To change key and epoch, and for a job to read them */
    uint8_t key[UCT_CCBUF_CIPHER_KEY_SIZE];
    uint8_t secret[UCT_CCBUF_SECRET_SIZE];
};


/* On zeros. Logs why, if the cipher cannot be used; cleanup must still follow.
 */
ucs_status_t uct_ccbuf_contexts_init(uct_ccbuf_contexts_t *contexts,
                                     uct_ccbuf_cipher_t cipher);


/* After its streams */
void uct_ccbuf_contexts_cleanup(uct_ccbuf_contexts_t *contexts);


/* HKDF-Expand, for one block. The label has at most 8 characters. */
int uct_ccbuf_expand(const uint8_t *secret, const char *label, uint64_t number,
                     uint8_t *output);


/* limit is in bytes under one key, and 0 for a stream that receives */
void uct_ccbuf_stream_init(uct_ccbuf_stream_t *stream,
                           uct_ccbuf_contexts_t *contexts,
                           const uint8_t *secret, uint64_t limit);


/* Wipes it. Harmless on one that is all zeros. */
void uct_ccbuf_stream_cleanup(uct_ccbuf_stream_t *stream);


/* Takes the one counter for all tiles of a chunk, which start the next key
 * unless they fit under this one. UCT_CCBUF_SEAL_NO_COUNTER if the stream has
 * ended. */
uint64_t
uct_ccbuf_stream_reserve_chunk(uct_ccbuf_stream_t *stream, size_t length);


/*
 * A context with the key for this counter, or NULL. The caller releases its
 * lock. Any thread may call this while the others here run, and it does all the
 * allocating, so that a fault may cut the cipher short.
 */
uct_ccbuf_chunk_context_t *uct_ccbuf_stream_lend(uct_ccbuf_stream_t *stream,
                                                 uint64_t counter,
                                                 unsigned runner);


/* The slow parts of the two calls below. The first takes the message's counter,
 * and like the second has the context hold its key. */
int uct_ccbuf_stream_prepare_seal(uct_ccbuf_stream_t *stream, size_t length);

int uct_ccbuf_stream_prepare_open(uct_ccbuf_stream_t *stream, uint64_t counter,
                                  uint64_t max_age);

void uct_ccbuf_stream_fail_seal(const uct_ccbuf_stream_t *stream, void *output,
                                size_t length, void *seal);


static inline size_t uct_ccbuf_seal_size(uct_ccbuf_cipher_t cipher)
{
    return sizeof(uint64_t) + uct_ccbuf_cipher_tag_size(cipher);
}

/* How far a message moves the counter */
static inline uint64_t uct_ccbuf_seal_units(size_t length)
{
    return 1 + (length / UCT_CCBUF_SEAL_UNIT);
}

/* seal gets the counter and the tag. After a failure, which is logged, both it
 * and the output are all zeros. */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_stream_seal(uct_ccbuf_stream_t *stream, uint32_t context,
                      const uct_ccbuf_text_t *text, void *seal)
{
    uint64_t counter = stream->counter;
    uint64_t next    = counter + uct_ccbuf_seal_units(text->length);
    uct_ccbuf_nonce_t nonce;

    uct_ccbuf_nonce_set(&nonce, counter, context);
    memcpy(seal, &counter, sizeof(counter));
    if (ucs_likely(next < stream->ready_end)) {
        stream->counter = next;
    } else if (!uct_ccbuf_stream_prepare_seal(stream, text->length)) {
        goto err;
    }

    if (ucs_likely(uct_ccbuf_aead_seal(&stream->context->aead, &nonce, text,
                                       (uint8_t *)seal + sizeof(counter)))) {
        return;
    }

err:
    uct_ccbuf_stream_fail_seal(stream, text->output, text->length, seal);
}

/* Refuses, too, a counter more than max_age behind those that it has seen */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_stream_open(uct_ccbuf_stream_t *stream, uint32_t context,
                      const uct_ccbuf_text_t *text, const void *seal,
                      uint64_t max_age)
{
    uct_ccbuf_nonce_t nonce;
    uint64_t counter;

    memcpy(&counter, seal, sizeof(counter));
    uct_ccbuf_nonce_set(&nonce, counter, context);
    if ((ucs_unlikely((counter < stream->counter) ||
                      (counter >= stream->ready_end)) &&
         !uct_ccbuf_stream_prepare_open(stream, counter, max_age)) ||
        ucs_unlikely(!uct_ccbuf_aead_open(&stream->context->aead, &nonce, text,
                                          (const uint8_t *)seal +
                                                  sizeof(counter)))) {
        return 0;
    }

    if ((max_age == 0) || ucs_likely(counter >= stream->counter)) {
        stream->counter = counter + 1;
    }

    return 1;
}

#endif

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

#include "cipher.h"
#include "openssl.h"

#include <uct/ib/ccbuf/wire/frame.h>

/* See uct_ccbuf_contexts_t */
#define UCT_CCBUF_OWN_CONTEXTS 64

/* A message counts one, and one more for each unit of its length */
#define UCT_CCBUF_SEAL_UNIT       4096
#define UCT_CCBUF_SEAL_EPOCH_BITS 22
#define UCT_CCBUF_SEAL_MAX_LIMIT \
    ((uint64_t)UCT_CCBUF_SEAL_UNIT << UCT_CCBUF_SEAL_EPOCH_BITS)


/* What a message is. It is part of the nonce, so none can pass for another. */
enum {
    UCT_CCBUF_SEAL_RC_FRAME = 1 << 16, /* With the frame's number */
    UCT_CCBUF_SEAL_DATAGRAM = 2 << 16,
    UCT_CCBUF_SEAL_CHUNK    = 3 << 16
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
} uct_ccbuf_contexts_t;


struct uct_ccbuf_stream {
    uint64_t counter; /* Sender: the next. Receiver: past the highest seen. */
    uint64_t limit; /* Sender: how far the counter goes under one key */
    uint64_t epoch; /* Of key */
    uct_ccbuf_slot_t *context; /* It holds key, or this is NULL */
    uct_ccbuf_contexts_t *contexts;
    uct_ccbuf_cipher_t cipher;
    uint8_t is_live; /* Has a secret. A forked child finds it zero. */
    uint8_t is_receiver;
    uint8_t misses; /* Turns on the common context */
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


/*
 * Takes the counter for a message of this length. It also renews the key if
 * that is due, so that sealing allocates nothing, and can be cut short by a
 * fault.
 */
uint64_t uct_ccbuf_stream_reserve(uct_ccbuf_stream_t *stream, size_t length);


/* seal gets the counter and the tag. After a failure the output is all zeros.
 */
int uct_ccbuf_stream_seal(uct_ccbuf_stream_t *stream, uint64_t counter,
                          uint32_t context, const uct_ccbuf_text_t *text,
                          void *seal);


/* Refuses, too, a counter more than max_age behind those that it has seen */
int uct_ccbuf_stream_open(uct_ccbuf_stream_t *stream, uint32_t context,
                          const uct_ccbuf_text_t *text, const void *seal,
                          uint64_t max_age);


static inline size_t uct_ccbuf_seal_size(uct_ccbuf_cipher_t cipher)
{
    return sizeof(uint64_t) + uct_ccbuf_cipher_tag_size(cipher);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One key of an authenticated cipher: AES-256-GCM from intel-ipsec-mb or
 * OpenSSL, or AEGIS-128L from libsodium. Every buffer must be private memory,
 * since these libraries read their input, and their output, more than once.
 */

#ifndef UCT_CCBUF_CIPHER_H_
#define UCT_CCBUF_CIPHER_H_

#include "ipsec_mb.h"

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define UCT_CCBUF_CIPHER_KEY_SIZE 32 /* AEGIS-128L takes the first half */
#define UCT_CCBUF_CIPHER_GCM_TAG  16
#define UCT_CCBUF_CIPHER_MAX_TAG  32


/* These values travel in the handshake */
typedef enum {
    UCT_CCBUF_CIPHER_AES256GCM,
    UCT_CCBUF_CIPHER_AEGIS128L,
    UCT_CCBUF_CIPHER_LAST
} uct_ccbuf_cipher_t;


/* AES-256-GCM takes the first 12 bytes */
typedef struct {
    uint64_t counter;
    uint32_t context;
    uint32_t zero;
} uct_ccbuf_nonce_t;


typedef struct __attribute__((aligned(64))) {
    uint8_t key[UCT_CCBUF_GCM_SCHEDULE_SIZE]; /* Unless OpenSSL holds it */
    uint8_t state[UCT_CCBUF_GCM_STATE_SIZE]; /* intel-ipsec-mb's */
    uint64_t tag[UCT_CCBUF_CIPHER_GCM_TAG /
                 sizeof(uint64_t)]; /* As it should be */
    uct_ccbuf_gcm_calls_t gcm; /* Zeros, unless intel-ipsec-mb is in use */
    struct evp_cipher_ctx_st *evp; /* NULL, unless OpenSSL is */
    uct_ccbuf_cipher_t cipher;
} uct_ccbuf_aead_t;


/* What is authenticated but not encrypted, and what is both */
typedef struct {
    const void *header;
    size_t header_length;
    const void *input;
    void *output; /* May be the input */
    size_t length;
} uct_ccbuf_text_t;


extern const char *uct_ccbuf_cipher_names[];


/* Logs why, if the cipher cannot be used */
ucs_status_t
uct_ccbuf_aead_init(uct_ccbuf_aead_t *aead, uct_ccbuf_cipher_t cipher);


/* The same, but AES-256-GCM comes from OpenSSL in any case */
ucs_status_t
uct_ccbuf_aead_init_portable(uct_ccbuf_aead_t *aead, uct_ccbuf_cipher_t cipher);


/* Wipes the key. Harmless on one that is all zeros. */
void uct_ccbuf_aead_cleanup(uct_ccbuf_aead_t *aead);


/* The calls below that return an int return whether they succeeded */
int uct_ccbuf_aead_set_key(uct_ccbuf_aead_t *aead, const uint8_t *key);


/* OpenSSL's and libsodium's share of the two inline calls at the end */
int uct_ccbuf_aead_seal_portable(uct_ccbuf_aead_t *aead,
                                 const uct_ccbuf_nonce_t *nonce,
                                 uct_ccbuf_text_t text, uint8_t *tag);

int uct_ccbuf_aead_open_portable(uct_ccbuf_aead_t *aead,
                                 const uct_ccbuf_nonce_t *nonce,
                                 uct_ccbuf_text_t text, const uint8_t *tag);


/* libsodium offers AEGIS only with its long tag */
static inline size_t uct_ccbuf_cipher_tag_size(uct_ccbuf_cipher_t cipher)
{
    return (cipher == UCT_CCBUF_CIPHER_AES256GCM) ? UCT_CCBUF_CIPHER_GCM_TAG :
                                                    UCT_CCBUF_CIPHER_MAX_TAG;
}

/* With one store. The cipher's one load would wait for several to reach the
 * cache, which doubles the time of a short message. */
static UCS_F_ALWAYS_INLINE void uct_ccbuf_nonce_set(uct_ccbuf_nonce_t *nonce,
                                                    uint64_t counter,
                                                    uint32_t context)
{
    uint64_t __attribute__((vector_size(16))) both = {counter, context};

#ifdef __x86_64__
    __asm__("" : "+x"(both));
#endif
    memcpy(nonce, &both, sizeof(*nonce));
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_aead_run_gcm(uct_ccbuf_aead_t *aead, uct_ccbuf_gcm_func_t func,
                       const uct_ccbuf_nonce_t *nonce,
                       const uct_ccbuf_text_t *text, void *tag)
{
    func((const struct gcm_key_data *)aead->key,
         (struct gcm_context_data *)aead->state, (uint8_t *)text->output,
         (const uint8_t *)text->input, text->length, (const uint8_t *)nonce,
         (const uint8_t *)text->header, text->header_length, (uint8_t *)tag,
         UCT_CCBUF_CIPHER_GCM_TAG);
}

/* No pointer to a part that has a length may be NULL */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_aead_seal(uct_ccbuf_aead_t *aead, const uct_ccbuf_nonce_t *nonce,
                    const uct_ccbuf_text_t *text, uint8_t *tag)
{
    if (ucs_unlikely(aead->gcm.encrypt == NULL)) {
        return uct_ccbuf_aead_seal_portable(aead, nonce, *text, tag);
    }

    uct_ccbuf_aead_run_gcm(aead, aead->gcm.encrypt, nonce, text, tag);
    return 1;
}

/* After a failure the output is not to be used */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_aead_open(uct_ccbuf_aead_t *aead, const uct_ccbuf_nonce_t *nonce,
                    const uct_ccbuf_text_t *text, const uint8_t *tag)
{
    uint64_t given[2], difference;

    if (ucs_unlikely(aead->gcm.decrypt == NULL)) {
        return uct_ccbuf_aead_open_portable(aead, nonce, *text, tag);
    }

    uct_ccbuf_aead_run_gcm(aead, aead->gcm.decrypt, nonce, text, aead->tag);
    memcpy(&given[0], tag, sizeof(given[0]));
    memcpy(&given[1], tag + sizeof(given[0]), sizeof(given[1]));
    difference = (given[0] ^ aead->tag[0]) | (given[1] ^ aead->tag[1]);

    /* In constant time: the compiler must not test the halves one by one */
    __asm__("" : "+r"(difference));
    return difference == 0;
}

#endif

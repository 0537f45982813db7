/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One key of an authenticated cipher: AES-256-GCM from OpenSSL, or AEGIS-128L
 * from libsodium. Every buffer must be private memory, since these libraries
 * read their input, and their output, more than once.
 */

#ifndef UCT_CCBUF_CIPHER_H_
#define UCT_CCBUF_CIPHER_H_

#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

#define UCT_CCBUF_CIPHER_KEY_SIZE 32 /* AEGIS-128L takes the first half */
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


typedef struct {
    uct_ccbuf_cipher_t cipher;
    struct evp_cipher_ctx_st *evp;
    uint8_t key[UCT_CCBUF_CIPHER_KEY_SIZE / 2]; /* AEGIS-128L */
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


/* Wipes the key. Harmless on one that is all zeros. */
void uct_ccbuf_aead_cleanup(uct_ccbuf_aead_t *aead);


/* These three return whether they succeeded */
int uct_ccbuf_aead_set_key(uct_ccbuf_aead_t *aead, const uint8_t *key);

int uct_ccbuf_aead_seal(uct_ccbuf_aead_t *aead, const uct_ccbuf_nonce_t *nonce,
                        const uct_ccbuf_text_t *text, uint8_t *tag);

/* After a failure the output is not to be used */
int uct_ccbuf_aead_open(uct_ccbuf_aead_t *aead, const uct_ccbuf_nonce_t *nonce,
                        const uct_ccbuf_text_t *text, const uint8_t *tag);


/* libsodium offers AEGIS only with its long tag */
static inline size_t uct_ccbuf_cipher_tag_size(uct_ccbuf_cipher_t cipher)
{
    return (cipher == UCT_CCBUF_CIPHER_AES256GCM) ? 16 :
                                                    UCT_CCBUF_CIPHER_MAX_TAG;
}

#endif

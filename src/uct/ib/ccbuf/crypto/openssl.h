/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The algorithms that we take from OpenSSL. A program may use its workers from
 * an exit handler that runs after OpenSSL's own. From then on OpenSSL finds no
 * algorithm by name, though what was fetched before goes on working. So each is
 * fetched once, and kept to the end of the process.
 */

#ifndef UCT_CCBUF_OPENSSL_H_
#define UCT_CCBUF_OPENSSL_H_

#include <openssl/types.h>

#include <stddef.h>
#include <stdint.h>

/* Of SHA-256, of its HMAC and that one's key, and of X25519's keys and result
 */
#define UCT_CCBUF_SECRET_SIZE 32


typedef struct {
    uint8_t private_key[UCT_CCBUF_SECRET_SIZE];
    uint8_t public_key[UCT_CCBUF_SECRET_SIZE];
} uct_ccbuf_key_pair_t;


/* NULL if OpenSSL does not give it */
const EVP_CIPHER *uct_ccbuf_openssl_aes_gcm(void);


/* Whether that one is OpenSSL's own, with no call for FIPS or for another */
int uct_ccbuf_openssl_aes_gcm_is_default(void);


/* The rest return whether they succeeded, and log why not */
int uct_ccbuf_openssl_hmac(const uint8_t *key, const void *data, size_t length,
                           uint8_t *mac);


/* Of the two parts, one after the other */
int uct_ccbuf_openssl_sha256(const void *first, size_t first_length,
                             const void *second, size_t second_length,
                             uint8_t *digest);


/* Computes the public half from the private one */
int uct_ccbuf_openssl_complete_pair(uct_ccbuf_key_pair_t *pair);


/* X25519. A peer's key of low order fails it, with no log line. */
int uct_ccbuf_openssl_dh(const uct_ccbuf_key_pair_t *pair,
                         const uint8_t *peer_key, uint8_t *shared);

#endif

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

#define UCT_CCBUF_HMAC_SIZE 32


/* NULL if OpenSSL does not give it */
const EVP_CIPHER *uct_ccbuf_openssl_aes_gcm(void);


/* HMAC-SHA-256, whose key and result both have that size. Logs why, and returns
 * 0, if it fails. */
int uct_ccbuf_openssl_hmac(const uint8_t *key, const void *data, size_t length,
                           uint8_t *mac);

#endif

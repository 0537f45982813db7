/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The ciphers, straight from their libraries: one key that is set once, a new
 * nonce for each text, and no associated data. It shares no code with the
 * module, whose overhead it is there to show.
 */

#ifndef BENCH_BARE_CIPHER_H_
#define BENCH_BARE_CIPHER_H_

#include <stddef.h>
#include <stdint.h>

#define BARE_TAG_SIZE 32

/* One direction: it only seals, or only opens, and counts its own nonces */
typedef struct {
    struct evp_cipher_ctx_st *gcm; /* NULL for AEGIS-128L */
    uint64_t nonce[2];
} bare_cipher_t;

void bare_cipher_init(bare_cipher_t *cipher, const char *name);

void bare_cipher_cleanup(bare_cipher_t *cipher);

void bare_cipher_seal(bare_cipher_t *cipher, void *output, const void *input,
                      size_t length, uint8_t *tag);

/* In place. It ends the program if the tag is wrong. */
void bare_cipher_open(bare_cipher_t *cipher, void *text, size_t length,
                      uint8_t *tag);

#endif

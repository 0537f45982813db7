/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The ciphers, straight from each library that has them: one key that is set
 * once, and no associated data. It shares no code with the module, whose
 * overhead it is there to show.
 */

#ifndef BENCH_BARE_CIPHER_H_
#define BENCH_BARE_CIPHER_H_

#include <stddef.h>
#include <stdint.h>

#define BARE_TAG_SIZE 32

/* A vector, so that it is stored at once: the cipher's load of it would stall
 * on two halves */
typedef uint64_t bare_nonce_t __attribute__((vector_size(16)));

#define BARE_NONCE_STEP ((bare_nonce_t){1, 0})

/* Both calls return whether they succeeded. Neither is for two threads. */
typedef struct {
    const char *library;
    int (*seal)(const bare_nonce_t *nonce, void *output, const void *input,
                size_t length, uint8_t *tag);
    int (*open)(const bare_nonce_t *nonce, void *text, size_t length,
                uint8_t *tag);
} bare_cipher_t;

#define BARE_MAX_LIBRARIES 3

/* Lists those that this build has, which is at least one. Call it once. */
unsigned bare_cipher_list(const char *name, bare_cipher_t *ciphers);

/* One sample: nanoseconds to seal and open a text of at most 64 KiB */
double bare_cipher_time(const bare_cipher_t *cipher, size_t length);

#endif

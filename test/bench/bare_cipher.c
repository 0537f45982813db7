/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "bare_cipher.h"
#include "uct_ifaces.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#if HAVE_SODIUM
#include <sodium.h>
#endif
#include <string.h>

#define GCM_TAG_SIZE 16

static const uint8_t key[32] = "a key that guards nothing";

void bare_cipher_init(bare_cipher_t *cipher, const char *name)
{
    *cipher = (bare_cipher_t){0};
#if HAVE_SODIUM
    if (strcmp(name, "aegis128l") == 0) {
        pair_expect("sodium_init", sodium_init() >= 0);
        return;
    }
#endif
    if (strcmp(name, "aes256gcm") != 0) {
        pair_fail(name, "this build has no such cipher");
    }

    cipher->gcm = EVP_CIPHER_CTX_new();
    pair_expect("setting the key",
                (cipher->gcm != NULL) &&
                        EVP_EncryptInit_ex2(cipher->gcm, EVP_aes_256_gcm(), key,
                                            NULL, NULL));
}

void bare_cipher_cleanup(bare_cipher_t *cipher)
{
    EVP_CIPHER_CTX_free(cipher->gcm);
}

static int gcm_run(bare_cipher_t *cipher, int is_sealing, void *output,
                   const void *input, size_t length, uint8_t *tag)
{
    OSSL_PARAM params[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG,
                                                   tag, GCM_TAG_SIZE),
                           OSSL_PARAM_END};
    uint8_t rest[EVP_MAX_BLOCK_LENGTH];
    int done;

    return EVP_CipherInit_ex2(cipher->gcm, NULL, NULL,
                              (const uint8_t *)cipher->nonce, is_sealing,
                              is_sealing ? NULL : params) &&
           EVP_CipherUpdate(cipher->gcm, output, &done, input, length) &&
           (EVP_CipherFinal_ex(cipher->gcm, rest, &done) > 0) &&
           (!is_sealing || EVP_CIPHER_CTX_get_params(cipher->gcm, params));
}

void bare_cipher_seal(bare_cipher_t *cipher, void *output, const void *input,
                      size_t length, uint8_t *tag)
{
    ++cipher->nonce[0];
#if HAVE_SODIUM
    if (cipher->gcm == NULL) {
        pair_expect("sealing",
                    crypto_aead_aegis128l_encrypt_detached(
                            output, tag, NULL, input, length, NULL, 0, NULL,
                            (const uint8_t *)cipher->nonce, key) == 0);
        return;
    }
#endif
    pair_expect("sealing", gcm_run(cipher, 1, output, input, length, tag));
}

void bare_cipher_open(bare_cipher_t *cipher, void *text, size_t length,
                      uint8_t *tag)
{
    ++cipher->nonce[0];
#if HAVE_SODIUM
    if (cipher->gcm == NULL) {
        pair_expect("opening",
                    crypto_aead_aegis128l_decrypt_detached(
                            text, NULL, text, length, tag, NULL, 0,
                            (const uint8_t *)cipher->nonce, key) == 0);
        return;
    }
#endif
    pair_expect("opening", gcm_run(cipher, 0, text, text, length, tag));
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "bare_cipher.h"
#include "uct_ifaces.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#if HAVE_SODIUM
#include <sodium.h>
#endif
#if HAVE_IPSEC_MB
#include <intel-ipsec-mb.h>
#endif
#include <string.h>

#define GCM_TAG_SIZE 16
#define SAMPLE_TEXTS 64

static const uint8_t key[32] = "a key that guards nothing";
static EVP_CIPHER_CTX *evp;

static int openssl_run(int is_sealing, const bare_nonce_t *nonce, void *output,
                       const void *input, size_t length, uint8_t *tag)
{
    OSSL_PARAM params[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG,
                                                   tag, GCM_TAG_SIZE),
                           OSSL_PARAM_END};
    uint8_t rest[EVP_MAX_BLOCK_LENGTH];
    int done;

    return EVP_CipherInit_ex2(evp, NULL, NULL, (const uint8_t *)nonce,
                              is_sealing, is_sealing ? NULL : params) &&
           EVP_CipherUpdate(evp, output, &done, input, length) &&
           (EVP_CipherFinal_ex(evp, rest, &done) > 0) &&
           (!is_sealing || EVP_CIPHER_CTX_get_params(evp, params));
}

static int openssl_seal(const bare_nonce_t *nonce, void *output,
                        const void *input, size_t length, uint8_t *tag)
{
    return openssl_run(1, nonce, output, input, length, tag);
}

static int
openssl_open(const bare_nonce_t *nonce, void *text, size_t length, uint8_t *tag)
{
    return openssl_run(0, nonce, text, text, length, tag);
}

#if HAVE_IPSEC_MB
static IMB_MGR *ipsec;
static _Alignas(64) struct gcm_key_data ipsec_key;
static _Alignas(64) struct gcm_context_data ipsec_state;

static int ipsec_seal(const bare_nonce_t *nonce, void *output,
                      const void *input, size_t length, uint8_t *tag)
{
    IMB_AES256_GCM_ENC(ipsec, &ipsec_key, &ipsec_state, output, input, length,
                       (const uint8_t *)nonce, NULL, 0, tag, GCM_TAG_SIZE);
    return 1;
}

static int
ipsec_open(const bare_nonce_t *nonce, void *text, size_t length, uint8_t *tag)
{
    uint8_t due[GCM_TAG_SIZE];

    IMB_AES256_GCM_DEC(ipsec, &ipsec_key, &ipsec_state, text, text, length,
                       (const uint8_t *)nonce, NULL, 0, due, sizeof(due));
    return memcmp(due, tag, sizeof(due)) == 0;
}

static bare_cipher_t ipsec_init(void)
{
    ipsec = alloc_mb_mgr(0);
    pair_expect("alloc_mb_mgr", ipsec != NULL);
    init_mb_mgr_auto(ipsec, NULL);
    pair_expect("init_mb_mgr_auto", imb_get_errno(ipsec) == 0);
    IMB_AES256_GCM_PRE(ipsec, key, &ipsec_key);
    return (bare_cipher_t){"ipsec-mb", ipsec_seal, ipsec_open};
}
#endif

#if HAVE_SODIUM
static crypto_aead_aes256gcm_state sodium_gcm;

static int sodium_gcm_seal(const bare_nonce_t *nonce, void *output,
                           const void *input, size_t length, uint8_t *tag)
{
    return crypto_aead_aes256gcm_encrypt_detached_afternm(
                   output, tag, NULL, input, length, NULL, 0, NULL,
                   (const uint8_t *)nonce, &sodium_gcm) == 0;
}

static int sodium_gcm_open(const bare_nonce_t *nonce, void *text, size_t length,
                           uint8_t *tag)
{
    return crypto_aead_aes256gcm_decrypt_detached_afternm(
                   text, NULL, text, length, tag, NULL, 0,
                   (const uint8_t *)nonce, &sodium_gcm) == 0;
}

static int aegis_seal(const bare_nonce_t *nonce, void *output,
                      const void *input, size_t length, uint8_t *tag)
{
    return crypto_aead_aegis128l_encrypt_detached(output, tag, NULL, input,
                                                  length, NULL, 0, NULL,
                                                  (const uint8_t *)nonce,
                                                  key) == 0;
}

static int
aegis_open(const bare_nonce_t *nonce, void *text, size_t length, uint8_t *tag)
{
    return crypto_aead_aegis128l_decrypt_detached(text, NULL, text, length, tag,
                                                  NULL, 0,
                                                  (const uint8_t *)nonce,
                                                  key) == 0;
}
#endif

unsigned bare_cipher_list(const char *name, bare_cipher_t *ciphers)
{
    int is_gcm     = strcmp(name, "aes256gcm") == 0;
    unsigned count = 0;

#if HAVE_SODIUM
    pair_expect("sodium_init", sodium_init() >= 0);
    if (strcmp(name, "aegis128l") == 0) {
        ciphers[count++] = (bare_cipher_t){"libsodium", aegis_seal, aegis_open};
    } else if (is_gcm && crypto_aead_aes256gcm_is_available()) {
        crypto_aead_aes256gcm_beforenm(&sodium_gcm, key);
        ciphers[count++] = (bare_cipher_t){"libsodium", sodium_gcm_seal,
                                           sodium_gcm_open};
    }
#endif
    if (is_gcm) {
        evp = EVP_CIPHER_CTX_new();
        pair_expect("setting the key",
                    (evp != NULL) && EVP_EncryptInit_ex2(evp, EVP_aes_256_gcm(),
                                                         key, NULL, NULL));
        ciphers[count++] = (bare_cipher_t){"openssl", openssl_seal,
                                           openssl_open};
    }

#if HAVE_IPSEC_MB
    if (is_gcm) {
        ciphers[count++] = ipsec_init();
    }
#endif

    if (count == 0) {
        pair_fail(name, "this build has no such cipher");
    }

    return count;
}

double bare_cipher_time(const bare_cipher_t *cipher, size_t length)
{
    static _Alignas(64) char input[64 << 10], text[sizeof(input)];
    static bare_nonce_t nonce;
    int64_t start = clock_nsec(CLOCK_MONOTONIC);
    uint8_t tag[BARE_TAG_SIZE];
    int i;

    for (i = 0; i < SAMPLE_TEXTS; ++i) {
        nonce += BARE_NONCE_STEP;
        pair_expect(cipher->library,
                    cipher->seal(&nonce, text, input, length, tag) &&
                            cipher->open(&nonce, text, length, tag));
    }

    return (double)(clock_nsec(CLOCK_MONOTONIC) - start) / SAMPLE_TEXTS;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "cipher.h"
#include "openssl.h"

#include <ucs/debug/log_def.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#if HAVE_SODIUM
#include <sodium.h>
#endif
#include <string.h>


const char *uct_ccbuf_cipher_names[] = {
        [UCT_CCBUF_CIPHER_AES256GCM] = "aes256gcm",
        [UCT_CCBUF_CIPHER_AEGIS128L] = "aegis128l",
        [UCT_CCBUF_CIPHER_LAST]      = NULL};


static ucs_status_t uct_ccbuf_aegis_init(void)
{
#if HAVE_SODIUM
    if (sodium_init() >= 0) {
        return UCS_OK;
    }

    ucs_error("sodium_init() failed");
    return UCS_ERR_IO_ERROR;
#else
    ucs_error("UCX_CCBUF_CIPHER=aegis128l needs a ccbuf built with libsodium "
              "1.0.19 or later; use aes256gcm");
    return UCS_ERR_UNSUPPORTED;
#endif
}

ucs_status_t
uct_ccbuf_aead_init_portable(uct_ccbuf_aead_t *aead, uct_ccbuf_cipher_t cipher)
{
    const EVP_CIPHER *aes_gcm;

    memset(aead, 0, sizeof(*aead));
    aead->cipher = cipher;
    if (cipher == UCT_CCBUF_CIPHER_AEGIS128L) {
        return uct_ccbuf_aegis_init();
    }

    aes_gcm   = uct_ccbuf_openssl_aes_gcm();
    aead->evp = (aes_gcm != NULL) ? EVP_CIPHER_CTX_new() : NULL;
    if ((aead->evp == NULL) ||
        !EVP_EncryptInit_ex2(aead->evp, aes_gcm, NULL, NULL, NULL)) {
        ucs_error("OpenSSL gives no AES-256-GCM context (error 0x%lx)",
                  ERR_get_error());
        uct_ccbuf_aead_cleanup(aead);
        return UCS_ERR_IO_ERROR;
    }

    return UCS_OK;
}

ucs_status_t
uct_ccbuf_aead_init(uct_ccbuf_aead_t *aead, uct_ccbuf_cipher_t cipher)
{
    const uct_ccbuf_gcm_calls_t *gcm = (cipher == UCT_CCBUF_CIPHER_AES256GCM) ?
                                               uct_ccbuf_ipsec_mb_calls() :
                                               NULL;

    if (gcm == NULL) {
        return uct_ccbuf_aead_init_portable(aead, cipher);
    }

    *aead = (uct_ccbuf_aead_t){.gcm = *gcm, .cipher = cipher};
    return UCS_OK;
}

void uct_ccbuf_aead_cleanup(uct_ccbuf_aead_t *aead)
{
    EVP_CIPHER_CTX_free(aead->evp);
    OPENSSL_cleanse(aead, sizeof(*aead));
}

int uct_ccbuf_aead_set_key(uct_ccbuf_aead_t *aead, const uint8_t *key)
{
    if (aead->cipher == UCT_CCBUF_CIPHER_AEGIS128L) {
        memcpy(aead->key, key, UCT_CCBUF_CIPHER_KEY_SIZE / 2);
        return 1;
    }

    if (aead->gcm.expand_key != NULL) {
        aead->gcm.expand_key(key, (struct gcm_key_data *)aead->key);
        return 1;
    }

    return EVP_EncryptInit_ex2(aead->evp, NULL, key, NULL, NULL);
}

static int uct_ccbuf_gcm_run(EVP_CIPHER_CTX *evp, int is_sealing,
                             const uct_ccbuf_nonce_t *nonce,
                             const uct_ccbuf_text_t *text, uint8_t *tag)
{
    OSSL_PARAM params[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG,
                                                   tag,
                                                   UCT_CCBUF_CIPHER_GCM_TAG),
                           OSSL_PARAM_END};
    uint8_t rest[EVP_MAX_BLOCK_LENGTH];
    int done;

    return EVP_CipherInit_ex2(evp, NULL, NULL, (const uint8_t *)nonce,
                              is_sealing, is_sealing ? NULL : params) &&
           ((text->header_length == 0) ||
            EVP_CipherUpdate(evp, NULL, &done, text->header,
                             text->header_length)) &&
           ((text->length == 0) ||
            EVP_CipherUpdate(evp, text->output, &done, text->input,
                             text->length)) &&
           (EVP_CipherFinal_ex(evp, rest, &done) > 0) &&
           (!is_sealing || EVP_CIPHER_CTX_get_params(evp, params));
}

int uct_ccbuf_aead_seal_portable(uct_ccbuf_aead_t *aead,
                                 const uct_ccbuf_nonce_t *nonce,
                                 uct_ccbuf_text_t text, uint8_t *tag)
{
#if HAVE_SODIUM
    if (aead->cipher == UCT_CCBUF_CIPHER_AEGIS128L) {
        return crypto_aead_aegis128l_encrypt_detached(text.output, tag, NULL,
                                                      text.input, text.length,
                                                      text.header,
                                                      text.header_length, NULL,
                                                      (const uint8_t *)nonce,
                                                      aead->key) == 0;
    }
#endif
    return uct_ccbuf_gcm_run(aead->evp, 1, nonce, &text, tag);
}

int uct_ccbuf_aead_open_portable(uct_ccbuf_aead_t *aead,
                                 const uct_ccbuf_nonce_t *nonce,
                                 uct_ccbuf_text_t text, const uint8_t *tag)
{
#if HAVE_SODIUM
    if (aead->cipher == UCT_CCBUF_CIPHER_AEGIS128L) {
        return crypto_aead_aegis128l_decrypt_detached(text.output, NULL,
                                                      text.input, text.length,
                                                      tag, text.header,
                                                      text.header_length,
                                                      (const uint8_t *)nonce,
                                                      aead->key) == 0;
    }
#endif
    return uct_ccbuf_gcm_run(aead->evp, 0, nonce, &text, (uint8_t *)tag);
}

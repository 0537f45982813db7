/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "openssl.h"

#include <ucs/debug/log_def.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>


/* Atomic. A failure leaves NULL, so that the next caller tries again. */
static EVP_CIPHER *uct_ccbuf_openssl_cipher = NULL;
static EVP_MAC_CTX *uct_ccbuf_openssl_mac   = NULL;


/* Unless the program was first, this also spares it OpenSSL's exit handler */
static int uct_ccbuf_openssl_is_up(void)
{
    return OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

const EVP_CIPHER *uct_ccbuf_openssl_aes_gcm(void)
{
    EVP_CIPHER *known = __atomic_load_n(&uct_ccbuf_openssl_cipher,
                                        __ATOMIC_ACQUIRE);
    EVP_CIPHER *fetched;

    if ((known != NULL) || !uct_ccbuf_openssl_is_up()) {
        return known;
    }

    fetched = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
    if (__atomic_compare_exchange_n(&uct_ccbuf_openssl_cipher, &known, fetched,
                                    0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
        return fetched;
    }

    EVP_CIPHER_free(fetched);
    return known;
}

/* Naming the digest fetches it, so each use copies a context that has one */
static EVP_MAC_CTX *uct_ccbuf_openssl_make_mac(void)
{
    static const uint8_t no_key[UCT_CCBUF_HMAC_SIZE];
    OSSL_PARAM params[]  = {OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST,
                                                   "SHA256", 6),
                            OSSL_PARAM_END};
    EVP_MAC *mac         = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *context = (mac != NULL) ? EVP_MAC_CTX_new(mac) : NULL;

    EVP_MAC_free(mac);
    if ((context != NULL) &&
        !EVP_MAC_init(context, no_key, sizeof(no_key), params)) {
        EVP_MAC_CTX_free(context);
        return NULL;
    }

    return context;
}

static const EVP_MAC_CTX *uct_ccbuf_openssl_get_mac(void)
{
    EVP_MAC_CTX *known = __atomic_load_n(&uct_ccbuf_openssl_mac,
                                         __ATOMIC_ACQUIRE);
    EVP_MAC_CTX *made;

    if ((known != NULL) || !uct_ccbuf_openssl_is_up()) {
        return known;
    }

    made = uct_ccbuf_openssl_make_mac();
    if (__atomic_compare_exchange_n(&uct_ccbuf_openssl_mac, &known, made, 0,
                                    __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
        return made;
    }

    EVP_MAC_CTX_free(made);
    return known;
}

int uct_ccbuf_openssl_hmac(const uint8_t *key, const void *data, size_t length,
                           uint8_t *mac)
{
    const EVP_MAC_CTX *model = uct_ccbuf_openssl_get_mac();
    EVP_MAC_CTX *context     = (model != NULL) ? EVP_MAC_CTX_dup(model) : NULL;
    size_t mac_length;
    int is_done;

    is_done = (context != NULL) &&
              EVP_MAC_init(context, key, UCT_CCBUF_HMAC_SIZE, NULL) &&
              EVP_MAC_update(context, data, length) &&
              EVP_MAC_final(context, mac, &mac_length, UCT_CCBUF_HMAC_SIZE);
    EVP_MAC_CTX_free(context);
    if (!is_done) {
        ucs_error("OpenSSL's HMAC with SHA-256 failed (error 0x%lx)",
                  ERR_get_error());
    }

    return is_done;
}

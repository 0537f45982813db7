/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "openssl.h"

#include <ucs/debug/log_def.h>

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <string.h>


/* The provider's own calls, since no EVP_PKEY can be made after OpenSSL's exit
 * handler has run */
typedef struct {
    OSSL_LIB_CTX *library;
    void *provider;
    OSSL_FUNC_keymgmt_new_fn *new_key;
    OSSL_FUNC_keymgmt_import_fn *import;
    OSSL_FUNC_keymgmt_get_params_fn *get_params;
    OSSL_FUNC_keymgmt_free_fn *free_key;
    OSSL_FUNC_keyexch_newctx_fn *new_exchange;
    OSSL_FUNC_keyexch_init_fn *init;
    OSSL_FUNC_keyexch_set_peer_fn *set_peer;
    OSSL_FUNC_keyexch_derive_fn *derive;
    OSSL_FUNC_keyexch_freectx_fn *free_exchange;
} uct_ccbuf_x25519_t;


/* Atomic. A failure leaves NULL, so that the next caller tries again. */
static void *uct_ccbuf_openssl_cipher, *uct_ccbuf_openssl_mac,
        *uct_ccbuf_openssl_digest, *uct_ccbuf_openssl_curve;


/* Threads that race may each make one, and all but the first are leaked */
static void *uct_ccbuf_openssl_get(void **known_p, void *(*make)(void))
{
    void *known = __atomic_load_n(known_p, __ATOMIC_ACQUIRE);
    void *made;

    /* Unless the program was first, this spares it OpenSSL's exit handler */
    if ((known != NULL) || !OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL)) {
        return known;
    }

    made = make();
    return __atomic_compare_exchange_n(known_p, &known, made, 0,
                                       __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE) ?
                   made :
                   known;
}

static int uct_ccbuf_openssl_check(int is_done, const char *what)
{
    if (!is_done) {
        ucs_error("OpenSSL's %s failed (error 0x%lx)", what, ERR_get_error());
    }

    return is_done;
}

static void *uct_ccbuf_openssl_make_cipher(void)
{
    return EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
}

const EVP_CIPHER *uct_ccbuf_openssl_aes_gcm(void)
{
    return uct_ccbuf_openssl_get(&uct_ccbuf_openssl_cipher,
                                 uct_ccbuf_openssl_make_cipher);
}

int uct_ccbuf_openssl_aes_gcm_is_default(void)
{
    const EVP_CIPHER *cipher = uct_ccbuf_openssl_aes_gcm();

    return (cipher != NULL) && !EVP_default_properties_is_fips_enabled(NULL) &&
           (strcmp(OSSL_PROVIDER_get0_name(EVP_CIPHER_get0_provider(cipher)),
                   "default") == 0);
}

/* Naming the digest fetches it, so each use copies a context that has one */
static void *uct_ccbuf_openssl_make_mac(void)
{
    static const uint8_t no_key[UCT_CCBUF_SECRET_SIZE];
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

int uct_ccbuf_openssl_hmac(const uint8_t *key, const void *data, size_t length,
                           uint8_t *mac)
{
    const EVP_MAC_CTX *model = uct_ccbuf_openssl_get(
            &uct_ccbuf_openssl_mac, uct_ccbuf_openssl_make_mac);
    EVP_MAC_CTX *context = (model != NULL) ? EVP_MAC_CTX_dup(model) : NULL;
    size_t mac_length;
    int is_done;

    is_done = (context != NULL) &&
              EVP_MAC_init(context, key, UCT_CCBUF_SECRET_SIZE, NULL) &&
              EVP_MAC_update(context, data, length) &&
              EVP_MAC_final(context, mac, &mac_length, UCT_CCBUF_SECRET_SIZE);
    EVP_MAC_CTX_free(context);
    return uct_ccbuf_openssl_check(is_done, "HMAC with SHA-256");
}

static void *uct_ccbuf_openssl_make_digest(void)
{
    return EVP_MD_fetch(NULL, "SHA256", NULL);
}

int uct_ccbuf_openssl_sha256(const void *first, size_t first_length,
                             const void *second, size_t second_length,
                             uint8_t *digest)
{
    const EVP_MD *sha256 = uct_ccbuf_openssl_get(&uct_ccbuf_openssl_digest,
                                                 uct_ccbuf_openssl_make_digest);
    EVP_MD_CTX *context  = (sha256 != NULL) ? EVP_MD_CTX_new() : NULL;
    int is_done;

    is_done = (context != NULL) && EVP_DigestInit_ex2(context, sha256, NULL) &&
              EVP_DigestUpdate(context, first, first_length) &&
              EVP_DigestUpdate(context, second, second_length) &&
              EVP_DigestFinal_ex(context, digest, NULL);
    EVP_MD_CTX_free(context);
    return uct_ccbuf_openssl_check(is_done, "SHA-256");
}

/* The function with this number, of the provider's X25519 for an operation */
static void (*uct_ccbuf_openssl_find(const OSSL_PROVIDER *provider,
                                     int operation, int number))(void)
{
    const OSSL_ALGORITHM *algorithm;
    const OSSL_DISPATCH *entry;
    int no_cache;

    for (algorithm =
                 OSSL_PROVIDER_query_operation(provider, operation, &no_cache);
         (algorithm != NULL) && (algorithm->algorithm_names != NULL);
         ++algorithm) {
        /* The name is followed by its aliases, if it has any */
        if ((strcspn(algorithm->algorithm_names, ":") != 6) ||
            (strncmp(algorithm->algorithm_names, "X25519", 6) != 0)) {
            continue;
        }

        for (entry = algorithm->implementation; entry->function_id != 0;
             ++entry) {
            if (entry->function_id == number) {
                return entry->function;
            }
        }
    }

    return NULL;
}

#define UCT_CCBUF_OPENSSL_FIND(_field, _operation, _function) \
    do { \
        x25519->_field = (__typeof__(x25519->_field)) \
                uct_ccbuf_openssl_find(provider, OSSL_OP_##_operation, \
                                       OSSL_FUNC_##_operation##_##_function); \
        is_whole &= x25519->_field != NULL; \
    } while (0)

/* A library context of our own outlives OpenSSL's exit handler, and has X25519
 * where the system's configuration allows only what FIPS approves */
static void *uct_ccbuf_openssl_make_x25519(void)
{
    uct_ccbuf_x25519_t *x25519 = malloc(sizeof(*x25519));
    OSSL_LIB_CTX *library      = (x25519 != NULL) ? OSSL_LIB_CTX_new() : NULL;
    OSSL_PROVIDER *provider    = (library != NULL) ?
                                         OSSL_PROVIDER_load(library, "default") :
                                         NULL;
    int is_whole               = provider != NULL;

    if (is_whole) {
        x25519->library  = library;
        x25519->provider = OSSL_PROVIDER_get0_provider_ctx(provider);
        UCT_CCBUF_OPENSSL_FIND(new_key, KEYMGMT, NEW);
        UCT_CCBUF_OPENSSL_FIND(import, KEYMGMT, IMPORT);
        UCT_CCBUF_OPENSSL_FIND(get_params, KEYMGMT, GET_PARAMS);
        UCT_CCBUF_OPENSSL_FIND(free_key, KEYMGMT, FREE);
        UCT_CCBUF_OPENSSL_FIND(new_exchange, KEYEXCH, NEWCTX);
        UCT_CCBUF_OPENSSL_FIND(init, KEYEXCH, INIT);
        UCT_CCBUF_OPENSSL_FIND(set_peer, KEYEXCH, SET_PEER);
        UCT_CCBUF_OPENSSL_FIND(derive, KEYEXCH, DERIVE);
        UCT_CCBUF_OPENSSL_FIND(free_exchange, KEYEXCH, FREECTX);
    }

    if (!is_whole) {
        OSSL_LIB_CTX_free(library);
        free(x25519);
        return NULL;
    }

    return x25519;
}

static const uct_ccbuf_x25519_t *uct_ccbuf_openssl_x25519(void)
{
    const uct_ccbuf_x25519_t *x25519 = uct_ccbuf_openssl_get(
            &uct_ccbuf_openssl_curve, uct_ccbuf_openssl_make_x25519);

    uct_ccbuf_openssl_check(x25519 != NULL, "default provider");
    return x25519;
}

/* With no public half, OpenSSL computes it. NULL, and logged, if it fails. */
static void *uct_ccbuf_openssl_import(const uct_ccbuf_x25519_t *x25519,
                                      const uint8_t *private_key,
                                      const uint8_t *public_key)
{
    OSSL_PARAM params[] = {OSSL_PARAM_END, OSSL_PARAM_END, OSSL_PARAM_END};
    OSSL_PARAM *param   = params;
    void *key           = x25519->new_key(x25519->provider);

    if (private_key != NULL) {
        *param++ = OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PRIV_KEY,
                                                     (void *)private_key,
                                                     UCT_CCBUF_SECRET_SIZE);
    }

    if (public_key != NULL) {
        *param = OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY,
                                                   (void *)public_key,
                                                   UCT_CCBUF_SECRET_SIZE);
    }

    if (!uct_ccbuf_openssl_check(
                (key != NULL) &&
                        x25519->import(key, OSSL_KEYMGMT_SELECT_KEYPAIR,
                                       params),
                "X25519")) {
        x25519->free_key(key);
        return NULL;
    }

    return key;
}

int uct_ccbuf_openssl_complete_pair(uct_ccbuf_key_pair_t *pair)
{
    const uct_ccbuf_x25519_t *x25519 = uct_ccbuf_openssl_x25519();
    OSSL_PARAM params[] = {OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY,
                                                   pair->public_key,
                                                   sizeof(pair->public_key)),
                           OSSL_PARAM_END};
    void *key           = (x25519 != NULL) ?
                                  uct_ccbuf_openssl_import(x25519, pair->private_key,
                                                           NULL) :
                                  NULL;
    int is_done;

    if (key == NULL) {
        return 0;
    }

    is_done = x25519->get_params(key, params);
    x25519->free_key(key);
    return uct_ccbuf_openssl_check(is_done, "X25519");
}

int uct_ccbuf_openssl_dh(const uct_ccbuf_key_pair_t *pair,
                         const uint8_t *peer_key, uint8_t *shared)
{
    const uct_ccbuf_x25519_t *x25519 = uct_ccbuf_openssl_x25519();
    void *own, *peer, *exchange;
    size_t length;
    int is_done;

    if (x25519 == NULL) {
        return 0;
    }

    own = uct_ccbuf_openssl_import(x25519, pair->private_key, pair->public_key);
    peer     = uct_ccbuf_openssl_import(x25519, NULL, peer_key);
    exchange = x25519->new_exchange(x25519->provider);
    is_done  = (own != NULL) && (peer != NULL) &&
              uct_ccbuf_openssl_check((exchange != NULL) &&
                                              x25519->init(exchange, own,
                                                           NULL) &&
                                              x25519->set_peer(exchange, peer),
                                      "X25519");

    /* The thread's queue of errors is the program's too */
    ERR_set_mark();
    is_done = is_done &&
              x25519->derive(exchange, shared, &length, UCT_CCBUF_SECRET_SIZE);
    ERR_pop_to_mark();

    if (exchange != NULL) {
        x25519->free_exchange(exchange);
    }

    x25519->free_key(peer);
    x25519->free_key(own);
    return is_done;
}

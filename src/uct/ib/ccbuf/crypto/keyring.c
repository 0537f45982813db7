/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "keyring.h"
#include "link_keys.h"
#include "secret.h"

#include <ucs/debug/log_def.h>

#include <openssl/crypto.h>
#include <stdlib.h>
#include <sys/random.h>

#define UCT_CCBUF_KEYRING_LINKS_PER_CHUNK 32


int uct_ccbuf_key_pair_make(uct_ccbuf_key_pair_t *pair)
{
    if (getentropy(pair->private_key, sizeof(pair->private_key)) != 0) {
        ucs_error("getentropy() failed: %m");
        return 0;
    }

    return uct_ccbuf_openssl_complete_pair(pair);
}

int uct_ccbuf_key_id(const uint8_t *public_key, uint64_t *id_p)
{
    uint8_t block[UCT_CCBUF_SECRET_SIZE];

    if (!uct_ccbuf_expand(public_key, "iface", 0, block)) {
        return 0;
    }

    memcpy(id_p, block, sizeof(*id_p));
    return 1;
}

static int
uct_ccbuf_address_mac(const uint8_t *public_key, const uint8_t *sender_ip,
                      const uct_ccbuf_sealed_control_t *datagram, uint8_t *mac)
{
    uct_ccbuf_sealed_control_t covered = *datagram;

    memcpy(covered.mac, sender_ip, sizeof(covered.mac));
    return uct_ccbuf_openssl_hmac(public_key, &covered, sizeof(covered), mac);
}

int uct_ccbuf_address_sign(const uint8_t *public_key, const uint8_t *sender_ip,
                           uct_ccbuf_sealed_control_t *datagram)
{
    uint8_t mac[UCT_CCBUF_SECRET_SIZE];

    if (!uct_ccbuf_address_mac(public_key, sender_ip, datagram, mac)) {
        return 0;
    }

    memcpy(datagram->mac, mac, sizeof(datagram->mac));
    return 1;
}

int uct_ccbuf_address_verify(const uint8_t *public_key,
                             const uint8_t *sender_ip,
                             const uct_ccbuf_sealed_control_t *datagram)
{
    uint8_t mac[UCT_CCBUF_SECRET_SIZE];

    return uct_ccbuf_address_mac(public_key, sender_ip, datagram, mac) &&
           (CRYPTO_memcmp(mac, datagram->mac, sizeof(datagram->mac)) == 0);
}

static ucs_status_t uct_ccbuf_keyring_init_pool(ucs_mpool_t *pool)
{
    static const ucs_mpool_ops_t ops = {.chunk_alloc   = uct_ccbuf_secret_alloc,
                                        .chunk_release = uct_ccbuf_secret_free};
    ucs_mpool_params_t params;

    ucs_mpool_params_reset(&params);
    params.elem_size       = sizeof(uct_ccbuf_link_keys_t);
    params.alignment       = sizeof(void *);
    params.elems_per_chunk = UCT_CCBUF_KEYRING_LINKS_PER_CHUNK;
    params.ops             = &ops;
    params.name            = "ccbuf link keys";
    return ucs_mpool_init(&params, pool);
}

static ucs_status_t uct_ccbuf_keyring_init_secrets(uct_ccbuf_keyring_t *keyring,
                                                   uct_ccbuf_cipher_t cipher)
{
    size_t size = sizeof(*keyring->secrets);
    uint8_t digest[UCT_CCBUF_SECRET_SIZE];
    ucs_status_t status;
    void *secrets;

    status = uct_ccbuf_secret_alloc(NULL, &size, &secrets);
    if (status != UCS_OK) {
        return status;
    }

    keyring->secrets          = secrets;
    keyring->secrets->is_live = 1;

    status = uct_ccbuf_contexts_init(&keyring->secrets->contexts, cipher);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_aead_init(&keyring->secrets->handshake,
                                 UCT_CCBUF_CIPHER_AES256GCM);
    if (status != UCS_OK) {
        return status;
    }

    /* SHA-256 is fetched now, since OpenSSL may have closed by the first
     * handshake */
    if (!uct_ccbuf_openssl_sha256(NULL, 0, NULL, 0, digest) ||
        !uct_ccbuf_key_pair_make(&keyring->secrets->pair)) {
        return UCS_ERR_IO_ERROR;
    }

    memcpy(keyring->public_key, keyring->secrets->pair.public_key,
           sizeof(keyring->public_key));
    return UCS_OK;
}

static void uct_ccbuf_keyring_free(uct_ccbuf_keyring_t *keyring)
{
    if (keyring->secrets != NULL) {
        uct_ccbuf_aead_cleanup(&keyring->secrets->handshake);
        uct_ccbuf_contexts_cleanup(&keyring->secrets->contexts);
        uct_ccbuf_secret_free(NULL, keyring->secrets);
    }

    uct_ccbuf_job_keys_cleanup(&keyring->job_keys);
    free(keyring);
}

ucs_status_t uct_ccbuf_keyring_create(const uct_ccbuf_seal_params_t *params,
                                      uct_ccbuf_keyring_t **keyring_p)
{
    uct_ccbuf_keyring_t *keyring = calloc(1, sizeof(*keyring));
    ucs_status_t status;

    if (keyring == NULL) {
        ucs_error("failed to allocate an iface's keys");
        return UCS_ERR_NO_MEMORY;
    }

    keyring->key_limit = params->key_limit;

    status = uct_ccbuf_keyring_init_secrets(keyring, params->cipher);
    if (status == UCS_OK) {
        status = uct_ccbuf_job_keys_init(&keyring->job_keys, params->key_file);
    }

    if (status == UCS_OK) {
        status = uct_ccbuf_keyring_init_pool(&keyring->link_keys);
    }

    if (status != UCS_OK) {
        uct_ccbuf_keyring_free(keyring);
        return status;
    }

    *keyring_p = keyring;
    return UCS_OK;
}

void uct_ccbuf_keyring_destroy(uct_ccbuf_keyring_t *keyring)
{
    ucs_mpool_cleanup(&keyring->link_keys, 1);
    uct_ccbuf_keyring_free(keyring);
}

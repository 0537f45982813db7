/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "link_keys.h"

#include <openssl/crypto.h>
#include <sys/random.h>


uct_ccbuf_link_keys_t *uct_ccbuf_link_keys_create(uct_ccbuf_keyring_t *keyring,
                                                  uct_ccbuf_keys_role_t role)
{
    uct_ccbuf_link_keys_t *keys = keyring->secrets->is_live ?
                                          ucs_mpool_get(&keyring->link_keys) :
                                          NULL;

    if (keys != NULL) {
        *keys = (uct_ccbuf_link_keys_t){.role = role};
    }

    return keys;
}

void uct_ccbuf_link_keys_destroy(uct_ccbuf_link_keys_t *keys)
{
    uct_ccbuf_stream_cleanup(&keys->tx);
    uct_ccbuf_stream_cleanup(&keys->rx);
    explicit_bzero(keys, sizeof(*keys));
    ucs_mpool_put(keys);
}

static int uct_ccbuf_link_keys_begin(uct_ccbuf_link_keys_t *keys,
                                     uct_ccbuf_keyring_t *keyring,
                                     const uint8_t *peer_key,
                                     const uct_ccbuf_sealed_control_t *datagram)
{
    UCS_STATIC_ASSERT(sizeof(datagram->proof) ==
                      (UCT_CCBUF_NOISE_OFFER_HEAD + UCT_CCBUF_NOISE_TAG));
    uct_ccbuf_job_keys_reload(&keyring->job_keys);
    return uct_ccbuf_noise_init(&keys->noise, &keyring->secrets->pair, peer_key,
                                &keyring->secrets->handshake,
                                &datagram->control, sizeof(datagram->control));
}

int uct_ccbuf_link_keys_write_offer(uct_ccbuf_link_keys_t *keys,
                                    uct_ccbuf_keyring_t *keyring,
                                    const uint8_t *peer_key,
                                    uct_ccbuf_sealed_control_t *datagram)
{
    return uct_ccbuf_link_keys_begin(keys, keyring, peer_key, datagram) &&
           uct_ccbuf_key_pair_make(&keys->noise.e) &&
           uct_ccbuf_noise_write_offer(
                   &keys->noise, uct_ccbuf_job_keys_get(&keyring->job_keys, 0),
                   NULL, 0, datagram->proof);
}

ucs_status_t
uct_ccbuf_link_keys_read_offer(uct_ccbuf_link_keys_t *keys,
                               uct_ccbuf_keyring_t *keyring,
                               const uct_ccbuf_sealed_control_t *datagram)
{
    ucs_status_t status = UCS_ERR_REJECTED;
    uct_ccbuf_noise_t trial;
    const uint8_t *psk;
    unsigned i;
    uint64_t id;

    if (!uct_ccbuf_link_keys_begin(keys, keyring, NULL, datagram) ||
        !uct_ccbuf_noise_read_sender(&keys->noise, datagram->proof) ||
        !uct_ccbuf_key_id(keys->noise.rs, &id) ||
        (id != datagram->control.head.src_iface)) {
        return UCS_ERR_INVALID_PARAM;
    }

    for (i = 0; (psk = uct_ccbuf_job_keys_get(&keyring->job_keys, i)) != NULL;
         ++i) {
        trial = keys->noise;
        if (uct_ccbuf_noise_read_offer(&trial, psk, datagram->proof, NULL, 0)) {
            keys->noise = trial;
            status      = UCS_OK;
            break;
        }
    }

    explicit_bzero(&trial, sizeof(trial));
    return status;
}

static int uct_ccbuf_link_keys_hash(const uct_ccbuf_sealed_control_t *datagram,
                                    uint8_t *hash)
{
    return uct_ccbuf_openssl_sha256(&datagram->control,
                                    sizeof(datagram->control), NULL, 0, hash);
}

int uct_ccbuf_link_keys_write_answer(uct_ccbuf_link_keys_t *keys,
                                     uct_ccbuf_sealed_control_t *datagram)
{
    uint8_t hash[UCT_CCBUF_SECRET_SIZE];

    return uct_ccbuf_link_keys_hash(datagram, hash) &&
           uct_ccbuf_key_pair_make(&keys->noise.e) &&
           uct_ccbuf_noise_write_answer(&keys->noise, hash, sizeof(hash),
                                        datagram->proof);
}

int uct_ccbuf_link_keys_read_answer(uct_ccbuf_link_keys_t *keys,
                                    const uct_ccbuf_sealed_control_t *datagram)
{
    uint8_t hash[UCT_CCBUF_SECRET_SIZE], payload[sizeof(hash)];
    uct_ccbuf_noise_t trial = keys->noise;
    int is_valid;

    is_valid = uct_ccbuf_link_keys_hash(datagram, hash) &&
               uct_ccbuf_noise_read_answer(&trial, datagram->proof, payload,
                                           sizeof(payload)) &&
               (memcmp(hash, payload, sizeof(hash)) == 0);
    if (is_valid) {
        keys->noise = trial;
    }

    explicit_bzero(&trial, sizeof(trial));
    return is_valid;
}

int uct_ccbuf_link_keys_start(uct_ccbuf_link_keys_t *keys,
                              uct_ccbuf_keyring_t *keyring)
{
    uct_ccbuf_contexts_t *contexts = &keyring->secrets->contexts;
    uint8_t secrets[2][UCT_CCBUF_SECRET_SIZE];
    int is_done;

    is_done = ((keys->role == UCT_CCBUF_KEYS_OWN) ?
                       (getentropy(secrets, sizeof(secrets)) == 0) :
                       uct_ccbuf_noise_split(&keys->noise, secrets)) &&
              uct_ccbuf_expand(secrets[0], "control", 0, keys->control);
    if (is_done) {
        uct_ccbuf_stream_init(&keys->tx, contexts,
                              secrets[keys->role == UCT_CCBUF_KEYS_ANSWERING],
                              keyring->key_limit);
        uct_ccbuf_stream_init(&keys->rx, contexts,
                              secrets[keys->role == UCT_CCBUF_KEYS_OFFERING],
                              0);
    }

    explicit_bzero(secrets, sizeof(secrets));
    explicit_bzero(&keys->noise, sizeof(keys->noise));
    return is_done;
}

static int uct_ccbuf_link_keys_mac(const uct_ccbuf_link_keys_t *keys,
                                   const uct_ccbuf_sealed_control_t *datagram,
                                   uint8_t *mac)
{
    return uct_ccbuf_openssl_hmac(keys->control, &datagram->control,
                                  sizeof(datagram->control), mac);
}

int uct_ccbuf_link_keys_prove(const uct_ccbuf_link_keys_t *keys,
                              uct_ccbuf_sealed_control_t *datagram)
{
    return !keys->rx.is_live ||
           uct_ccbuf_link_keys_mac(keys, datagram, datagram->proof);
}

int uct_ccbuf_link_keys_verify(const uct_ccbuf_link_keys_t *keys,
                               const uct_ccbuf_sealed_control_t *datagram)
{
    uint8_t mac[UCT_CCBUF_SECRET_SIZE];

    return keys->rx.is_live && uct_ccbuf_link_keys_mac(keys, datagram, mac) &&
           (CRYPTO_memcmp(mac, datagram->proof, sizeof(mac)) == 0);
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "noise.h"

#include <ucs/sys/compiler_def.h>

#include <string.h>


/* Noise's HKDF(). outputs may start with the chaining key itself. */
static int uct_ccbuf_noise_hkdf(const uint8_t *ck, const uint8_t *input,
                                size_t length, uint8_t *const *outputs,
                                unsigned count)
{
    uint8_t key[UCT_CCBUF_SECRET_SIZE], block[UCT_CCBUF_SECRET_SIZE + 1];
    int is_done     = uct_ccbuf_openssl_hmac(ck, input, length, key);
    size_t previous = 0;
    unsigned i;

    for (i = 0; is_done && (i < count); ++i) {
        block[previous] = i + 1;
        is_done  = uct_ccbuf_openssl_hmac(key, block, previous + 1, outputs[i]);
        previous = UCT_CCBUF_SECRET_SIZE;
        memcpy(block, outputs[i], previous);
    }

    explicit_bzero(key, sizeof(key));
    explicit_bzero(block, sizeof(block));
    return is_done;
}

static int uct_ccbuf_noise_mix_hash(uct_ccbuf_noise_t *noise, const void *data,
                                    size_t length)
{
    return uct_ccbuf_openssl_sha256(noise->h, sizeof(noise->h), data, length,
                                    noise->h);
}

static int
uct_ccbuf_noise_mix_key(uct_ccbuf_noise_t *noise, const uint8_t *input)
{
    uint8_t *const outputs[] = {noise->ck, noise->k};

    return uct_ccbuf_noise_hkdf(noise->ck, input, UCT_CCBUF_SECRET_SIZE,
                                outputs, 2);
}

static int uct_ccbuf_noise_mix_psk(uct_ccbuf_noise_t *noise, const uint8_t *psk)
{
    uint8_t hash[UCT_CCBUF_SECRET_SIZE];
    uint8_t *const outputs[] = {noise->ck, hash, noise->k};

    return uct_ccbuf_noise_hkdf(noise->ck, psk, UCT_CCBUF_SECRET_SIZE, outputs,
                                3) &&
           uct_ccbuf_noise_mix_hash(noise, hash, sizeof(hash));
}

static int uct_ccbuf_noise_mix_dh(uct_ccbuf_noise_t *noise,
                                  const uct_ccbuf_key_pair_t *own,
                                  const uint8_t *peer)
{
    uint8_t shared[UCT_CCBUF_SECRET_SIZE];
    int is_done = uct_ccbuf_openssl_dh(own, peer, shared) &&
                  uct_ccbuf_noise_mix_key(noise, shared);

    explicit_bzero(shared, sizeof(shared));
    return is_done;
}

/* The token "e", as a pattern with a psk has it */
static int
uct_ccbuf_noise_mix_ephemeral(uct_ccbuf_noise_t *noise, const uint8_t *key)
{
    return uct_ccbuf_noise_mix_hash(noise, key, UCT_CCBUF_SECRET_SIZE) &&
           uct_ccbuf_noise_mix_key(noise, key);
}

/* In this pattern each key is used once, so every nonce is zero */
static int uct_ccbuf_noise_encrypt(uct_ccbuf_noise_t *noise, const void *input,
                                   size_t length, uint8_t *output)
{
    uct_ccbuf_text_t text = {noise->h, sizeof(noise->h), input, output, length};
    uct_ccbuf_nonce_t nonce = {0};

    return uct_ccbuf_aead_set_key(noise->aead, noise->k) &&
           uct_ccbuf_aead_seal(noise->aead, &nonce, &text, output + length) &&
           uct_ccbuf_noise_mix_hash(noise, output,
                                    length + UCT_CCBUF_NOISE_TAG);
}

static int uct_ccbuf_noise_decrypt(uct_ccbuf_noise_t *noise,
                                   const uint8_t *input, size_t length,
                                   void *output)
{
    uct_ccbuf_text_t text = {noise->h, sizeof(noise->h), input, output, length};
    uct_ccbuf_nonce_t nonce = {0};

    return uct_ccbuf_aead_set_key(noise->aead, noise->k) &&
           uct_ccbuf_aead_open(noise->aead, &nonce, &text, input + length) &&
           uct_ccbuf_noise_mix_hash(noise, input, length + UCT_CCBUF_NOISE_TAG);
}

int uct_ccbuf_noise_init(uct_ccbuf_noise_t *noise,
                         const uct_ccbuf_key_pair_t *s, const uint8_t *rs,
                         uct_ccbuf_aead_t *aead, const void *prologue,
                         size_t length)
{
    /* It is exactly as long as a hash, and so stands for itself */
    static const char name[] = "Noise_IKpsk1_25519_AESGCM_SHA256";

    UCS_STATIC_ASSERT((sizeof(name) - 1) == sizeof(noise->h));
    *noise = (uct_ccbuf_noise_t){.s = s, .aead = aead};
    memcpy(noise->h, name, sizeof(noise->h));
    memcpy(noise->ck, name, sizeof(noise->ck));
    if (rs != NULL) {
        memcpy(noise->rs, rs, sizeof(noise->rs));
    }

    return uct_ccbuf_noise_mix_hash(noise, prologue, length) &&
           uct_ccbuf_noise_mix_hash(noise, (rs != NULL) ? rs : s->public_key,
                                    UCT_CCBUF_SECRET_SIZE);
}

int uct_ccbuf_noise_write_offer(uct_ccbuf_noise_t *noise, const uint8_t *psk,
                                const void *payload, size_t length,
                                uint8_t *message)
{
    memcpy(message, noise->e.public_key, UCT_CCBUF_SECRET_SIZE);
    return uct_ccbuf_noise_mix_ephemeral(noise, noise->e.public_key) &&
           uct_ccbuf_noise_mix_dh(noise, &noise->e, noise->rs) &&
           uct_ccbuf_noise_encrypt(noise, noise->s->public_key,
                                   UCT_CCBUF_SECRET_SIZE,
                                   message + UCT_CCBUF_SECRET_SIZE) &&
           uct_ccbuf_noise_mix_dh(noise, noise->s, noise->rs) &&
           uct_ccbuf_noise_mix_psk(noise, psk) &&
           uct_ccbuf_noise_encrypt(noise, payload, length,
                                   message + UCT_CCBUF_NOISE_OFFER_HEAD);
}

int uct_ccbuf_noise_read_sender(uct_ccbuf_noise_t *noise,
                                const uint8_t *message)
{
    memcpy(noise->re, message, sizeof(noise->re));
    return uct_ccbuf_noise_mix_ephemeral(noise, noise->re) &&
           uct_ccbuf_noise_mix_dh(noise, noise->s, noise->re) &&
           uct_ccbuf_noise_decrypt(noise, message + UCT_CCBUF_SECRET_SIZE,
                                   sizeof(noise->rs), noise->rs) &&
           uct_ccbuf_noise_mix_dh(noise, noise->s, noise->rs);
}

int uct_ccbuf_noise_read_offer(uct_ccbuf_noise_t *noise, const uint8_t *psk,
                               const uint8_t *message, void *payload,
                               size_t length)
{
    return uct_ccbuf_noise_mix_psk(noise, psk) &&
           uct_ccbuf_noise_decrypt(noise, message + UCT_CCBUF_NOISE_OFFER_HEAD,
                                   length, payload);
}

int uct_ccbuf_noise_write_answer(uct_ccbuf_noise_t *noise, const void *payload,
                                 size_t length, uint8_t *message)
{
    memcpy(message, noise->e.public_key, UCT_CCBUF_SECRET_SIZE);
    return uct_ccbuf_noise_mix_ephemeral(noise, noise->e.public_key) &&
           uct_ccbuf_noise_mix_dh(noise, &noise->e, noise->re) &&
           uct_ccbuf_noise_mix_dh(noise, &noise->e, noise->rs) &&
           uct_ccbuf_noise_encrypt(noise, payload, length,
                                   message + UCT_CCBUF_NOISE_ANSWER_HEAD);
}

int uct_ccbuf_noise_read_answer(uct_ccbuf_noise_t *noise,
                                const uint8_t *message, void *payload,
                                size_t length)
{
    memcpy(noise->re, message, sizeof(noise->re));
    return uct_ccbuf_noise_mix_ephemeral(noise, noise->re) &&
           uct_ccbuf_noise_mix_dh(noise, &noise->e, noise->re) &&
           uct_ccbuf_noise_mix_dh(noise, noise->s, noise->re) &&
           uct_ccbuf_noise_decrypt(noise, message + UCT_CCBUF_NOISE_ANSWER_HEAD,
                                   length, payload);
}

int uct_ccbuf_noise_split(const uct_ccbuf_noise_t *noise,
                          uint8_t keys[2][UCT_CCBUF_SECRET_SIZE])
{
    uint8_t *const outputs[] = {keys[0], keys[1]};

    return uct_ccbuf_noise_hkdf(noise->ck, noise->ck, 0, outputs, 2);
}

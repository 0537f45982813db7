/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "cipher_tap.h"

#include <dlfcn.h>
#include <openssl/evp.h>
#if HAVE_IPSEC_MB
#include <intel-ipsec-mb.h>
#endif
#if HAVE_SODIUM
#include <sodium.h>
#endif

#include <atomic>
#include <map>
#include <mutex>

#define CCBUF_NEXT(_name) \
    reinterpret_cast<decltype(&(_name))>(dlsym(RTLD_NEXT, #_name))

namespace ccbuf {

namespace {

using guard = std::lock_guard<std::mutex>;

std::atomic<bool> is_on;
std::mutex lock;
/* The progress thread may be sealing when a test forks */
const int fork_guard = pthread_atfork([] { lock.lock(); },
                                      [] { lock.unlock(); },
                                      [] { lock.unlock(); });
std::map<const void *, bytes> context_keys;
std::map<bytes, std::set<bytes>> nonces;
size_t count, repeats;

void record(const bytes &key, const bytes &nonce)
{
    ++count;
    repeats += nonces[key].insert(nonce).second ? 0 : 1;
}

#if HAVE_IPSEC_MB
std::atomic<aes_gcm_pre_t> next_expand;
std::atomic<aes_gcm_enc_dec_t> next_encrypt;

void expand(const void *key, gcm_key_data *schedule)
{
    if (is_on) {
        const auto *first = static_cast<const uint8_t *>(key);
        guard held(lock);

        context_keys[schedule] = bytes(first, first + 32);
    }

    next_expand.load()(key, schedule);
}

void encrypt(const gcm_key_data *schedule, gcm_context_data *state,
             uint8_t *output, const uint8_t *input, uint64_t length,
             const uint8_t *nonce, const uint8_t *header,
             uint64_t header_length, uint8_t *tag, uint64_t tag_length)
{
    if (is_on) {
        guard held(lock);

        record(context_keys[schedule], bytes(nonce, nonce + 12));
    }

    next_encrypt.load()(schedule, state, output, input, length, nonce, header,
                        header_length, tag, tag_length);
}
#endif

} // namespace

cipher_tap::cipher_tap()
{
    guard held(lock);

    context_keys.clear();
    nonces.clear();
    count   = 0;
    repeats = 0;
    is_on   = true;
}

cipher_tap::~cipher_tap()
{
    guard held(lock);

    is_on = false;
    EXPECT_GT(count, 0U) << "the tap saw nothing";
    EXPECT_EQ(0U, repeats) << "a nonce was used again under one key";
}

size_t cipher_tap::seals()
{
    guard held(lock);

    return count;
}

std::set<bytes> cipher_tap::keys()
{
    guard held(lock);
    std::set<bytes> all;

    /* A key of the handshake has one nonce, of zeros */
    for (const auto &[key, used] : nonces) {
        if (*used.rbegin() != bytes(used.rbegin()->size())) {
            all.insert(key);
        }
    }

    return all;
}

size_t cipher_tap::longest_use()
{
    guard held(lock);
    size_t most = 0;

    for (const auto &entry : nonces) {
        most = std::max(most, entry.second.size());
    }

    return most;
}

extern "C" {

int EVP_EncryptInit_ex2(EVP_CIPHER_CTX *ctx, const EVP_CIPHER *cipher,
                        const unsigned char *key, const unsigned char *iv,
                        const OSSL_PARAM params[])
{
    static const auto next = CCBUF_NEXT(EVP_EncryptInit_ex2);

    if (is_on && (key != nullptr)) {
        guard held(lock);

        context_keys[ctx] = bytes(key, key + 32);
    }

    return next(ctx, cipher, key, iv, params);
}

int EVP_CipherInit_ex2(EVP_CIPHER_CTX *ctx, const EVP_CIPHER *cipher,
                       const unsigned char *key, const unsigned char *iv,
                       int enc, const OSSL_PARAM params[])
{
    static const auto next = CCBUF_NEXT(EVP_CipherInit_ex2);

    if (is_on && (enc == 1) && (iv != nullptr)) {
        guard held(lock);

        record(context_keys[ctx], bytes(iv, iv + 12));
    }

    return next(ctx, cipher, key, iv, enc, params);
}

#if HAVE_IPSEC_MB
/* This library hands its functions out in a table */
void init_mb_mgr_auto(IMB_MGR *state, IMB_ARCH *arch)
{
    static const auto next = CCBUF_NEXT(init_mb_mgr_auto);

    next(state, arch);
    next_expand  = std::exchange(state->gcm256_pre, expand);
    next_encrypt = std::exchange(state->gcm256_enc, encrypt);
}
#endif

#if HAVE_SODIUM
int crypto_aead_aegis128l_encrypt_detached(
        unsigned char *c, unsigned char *mac, unsigned long long *maclen_p,
        const unsigned char *m, unsigned long long mlen,
        const unsigned char *ad, unsigned long long adlen,
        const unsigned char *nsec, const unsigned char *npub,
        const unsigned char *k)
{
    static const auto next = CCBUF_NEXT(crypto_aead_aegis128l_encrypt_detached);

    if (is_on) {
        guard held(lock);

        record(bytes(k, k + 16), bytes(npub, npub + 16));
    }

    return next(c, mac, maclen_p, m, mlen, ad, adlen, nsec, npub, k);
}
#endif
}

} // namespace ccbuf

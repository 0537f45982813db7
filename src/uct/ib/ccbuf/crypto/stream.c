/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "stream.h"
#include "keyfile.h"
#include "openssl.h"

#include <ucs/debug/log_def.h>

#include <openssl/crypto.h>

#include <string.h>

#define UCT_CCBUF_SEAL_NO_EPOCH UINT64_MAX
#define UCT_CCBUF_SEAL_MAX_INFO 127


/*
 * HKDF-Expand of RFC 5869 for at most one block, which is a single HMAC.
 * OpenSSL's own HKDF looks its HMAC up by name at each call: see openssl.h.
 */
static int uct_ccbuf_expand(const uint8_t *secret, const void *info,
                            size_t info_length, void *output, size_t length)
{
    uint8_t input[UCT_CCBUF_SEAL_MAX_INFO + 1], block[UCT_CCBUF_HMAC_SIZE];
    int is_done;

    UCS_STATIC_ASSERT(UCT_CCBUF_SECRET_SIZE == UCT_CCBUF_HMAC_SIZE);
    memcpy(input, info, info_length);
    input[info_length] = 1;

    is_done = uct_ccbuf_openssl_hmac(secret, input, info_length + 1, block);
    if (is_done) {
        memcpy(output, block, length);
    }

    OPENSSL_cleanse(block, sizeof(block));
    return is_done;
}

/* Each label is 8 bytes, padded with zeros, so no input is a prefix of another
 */
int uct_ccbuf_job_key_derive(const uint8_t *key, uct_ccbuf_job_key_t *job)
{
    static const uint8_t salt[UCT_CCBUF_HMAC_SIZE] = "ccbuf 1";
    static const char id[8] = "key id", control[8] = "control";

    /* HKDF-Extract. HMAC pads its key with zeros, so those of the salt change
     * nothing. */
    return uct_ccbuf_openssl_hmac(salt, key, UCT_CCBUF_JOB_KEY_SIZE,
                                  job->root) &&
           uct_ccbuf_expand(job->root, id, sizeof(id), job->id,
                            sizeof(job->id)) &&
           uct_ccbuf_expand(job->root, control, sizeof(control), job->control,
                            sizeof(job->control));
}

static int uct_ccbuf_control_mac(const uct_ccbuf_job_key_t *job,
                                 const uct_ccbuf_signed_control_t *datagram,
                                 uint8_t *mac)
{
    UCS_STATIC_ASSERT(sizeof(*datagram) <= UCT_CCBUF_MAX_CONTROL);
    return uct_ccbuf_openssl_hmac(job->control, datagram,
                                  offsetof(uct_ccbuf_signed_control_t, mac),
                                  mac);
}

int uct_ccbuf_control_sign(const uct_ccbuf_job_key_t *job,
                           uct_ccbuf_signed_control_t *datagram)
{
    memcpy(datagram->key_id, job->id, sizeof(job->id));
    return uct_ccbuf_control_mac(job, datagram, datagram->mac);
}

int uct_ccbuf_control_verify(const uct_ccbuf_job_key_t *job,
                             const uct_ccbuf_signed_control_t *datagram)
{
    uint8_t mac[sizeof(datagram->mac)];

    return uct_ccbuf_control_mac(job, datagram, mac) &&
           (CRYPTO_memcmp(mac, datagram->mac, sizeof(mac)) == 0);
}

ucs_status_t uct_ccbuf_stream_init(uct_ccbuf_stream_t *stream,
                                   const uct_ccbuf_job_key_t *job,
                                   uct_ccbuf_transport_t transport,
                                   uct_ccbuf_cipher_t cipher,
                                   const uct_ccbuf_party_t *sender,
                                   const uct_ccbuf_party_t *receiver,
                                   uint64_t limit)
{
    const struct {
        char label[8];
        uint8_t version, transport, cipher;
        uct_ccbuf_party_t sender, receiver;
    } UCS_S_PACKED info = {"stream",  UCT_CCBUF_WIRE_VERSION,
                           transport, cipher,
                           *sender,   *receiver};
    ucs_status_t status;

    UCS_STATIC_ASSERT(sizeof(info) <= UCT_CCBUF_SEAL_MAX_INFO);
    memset(stream, 0, sizeof(*stream));
    status = uct_ccbuf_aead_init(&stream->aead, cipher);
    if (status != UCS_OK) {
        return status;
    }

    if (!uct_ccbuf_expand(job->root, &info, sizeof(info), stream->secret,
                          sizeof(stream->secret))) {
        uct_ccbuf_stream_cleanup(stream);
        return UCS_ERR_IO_ERROR;
    }

    stream->limit   = limit / UCT_CCBUF_SEAL_UNIT;
    stream->epoch   = UCT_CCBUF_SEAL_NO_EPOCH;
    stream->is_live = 1;
    return UCS_OK;
}

void uct_ccbuf_stream_cleanup(uct_ccbuf_stream_t *stream)
{
    uct_ccbuf_aead_cleanup(&stream->aead);
    OPENSSL_cleanse(stream, sizeof(*stream));
}

static UCS_F_NOINLINE int
uct_ccbuf_stream_derive_key(uct_ccbuf_stream_t *stream, uint64_t epoch)
{
    const struct {
        char label[8];
        uint64_t epoch;
    } info = {"epoch", epoch};
    uint8_t key[UCT_CCBUF_CIPHER_KEY_SIZE];
    int is_done;

    is_done = uct_ccbuf_expand(stream->secret, &info, sizeof(info), key,
                               sizeof(key)) &&
              uct_ccbuf_aead_set_key(&stream->aead, key);
    OPENSSL_cleanse(key, sizeof(key));
    stream->epoch = is_done ? epoch : UCT_CCBUF_SEAL_NO_EPOCH;
    return is_done;
}

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_stream_select_key(uct_ccbuf_stream_t *stream, uint64_t counter)
{
    uint64_t epoch = counter >> UCT_CCBUF_SEAL_EPOCH_BITS;

    return ucs_likely(stream->is_live) &&
           (ucs_likely(epoch == stream->epoch) ||
            uct_ccbuf_stream_derive_key(stream, epoch));
}

uint64_t uct_ccbuf_stream_reserve(uct_ccbuf_stream_t *stream, size_t length)
{
    const uint64_t mask = UCS_MASK(UCT_CCBUF_SEAL_EPOCH_BITS);
    uint64_t counter    = stream->counter;
    uint64_t used       = (counter & mask) + 1 + (length / UCT_CCBUF_SEAL_UNIT);

    /* The counter moves on whatever happens, and stops for good at its end */
    stream->counter = (used < stream->limit) ? ((counter & ~mask) + used) :
                                               ((counter | mask) + 1);
    stream->is_live &= stream->counter > counter;
    uct_ccbuf_stream_select_key(stream, counter);
    return counter;
}

int uct_ccbuf_stream_seal(uct_ccbuf_stream_t *stream, uint64_t counter,
                          uint32_t context, const uct_ccbuf_text_t *text,
                          void *seal)
{
    uct_ccbuf_nonce_t nonce = {counter, context, 0};

    UCS_STATIC_ASSERT(UCT_CCBUF_MAX_SEAL ==
                      (sizeof(counter) + UCT_CCBUF_CIPHER_MAX_TAG));
    memcpy(seal, &nonce.counter, sizeof(nonce.counter));
    if (ucs_likely(
                uct_ccbuf_stream_select_key(stream, nonce.counter) &&
                uct_ccbuf_aead_seal(&stream->aead, &nonce, text,
                                    (uint8_t *)seal + sizeof(nonce.counter)))) {
        return 1;
    }

    memset(text->output, 0, text->length);
    memset(seal, 0, uct_ccbuf_seal_size(stream->aead.cipher));
    return 0;
}

int uct_ccbuf_stream_open(uct_ccbuf_stream_t *stream, uint32_t context,
                          const uct_ccbuf_text_t *text, const void *seal,
                          uint64_t max_age)
{
    uct_ccbuf_nonce_t nonce = {0, context, 0};

    memcpy(&nonce.counter, seal, sizeof(nonce.counter));
    if (((nonce.counter < stream->counter) &&
         ((stream->counter - nonce.counter) > max_age)) ||
        !uct_ccbuf_stream_select_key(stream, nonce.counter) ||
        !uct_ccbuf_aead_open(&stream->aead, &nonce, text,
                             (const uint8_t *)seal + sizeof(nonce.counter))) {
        return 0;
    }

    if (nonce.counter >= stream->counter) {
        stream->counter = nonce.counter + 1;
    }

    return 1;
}

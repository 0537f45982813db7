/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The handshake Noise_IKpsk1_25519_AESGCM_SHA256, after revision 34 of the
 * Noise Protocol Framework, whose names the fields have:
 *
 *     <- s
 *     ...
 *     -> e, es, s, ss, psk      the offer
 *     <- e, ee, se              the answer
 *
 * Each call returns whether it succeeded. After a failure the state is of no
 * use, so try a message on a copy.
 */

#ifndef UCT_CCBUF_NOISE_H_
#define UCT_CCBUF_NOISE_H_

#include "cipher.h"
#include "openssl.h"

#define UCT_CCBUF_NOISE_TAG 16

/* What a message has before its payload, which a tag follows */
#define UCT_CCBUF_NOISE_OFFER_HEAD \
    ((2 * UCT_CCBUF_SECRET_SIZE) + UCT_CCBUF_NOISE_TAG)
#define UCT_CCBUF_NOISE_ANSWER_HEAD UCT_CCBUF_SECRET_SIZE


typedef struct {
    const uct_ccbuf_key_pair_t *s;
    uct_ccbuf_aead_t *aead; /* AES-256-GCM, whose key is set at each use */
    uct_ccbuf_key_pair_t e; /* The caller sets it before it writes a message */
    uint8_t rs[UCT_CCBUF_SECRET_SIZE], re[UCT_CCBUF_SECRET_SIZE];
    uint8_t ck[UCT_CCBUF_SECRET_SIZE], h[UCT_CCBUF_SECRET_SIZE];
    uint8_t k[UCT_CCBUF_SECRET_SIZE];
} uct_ccbuf_noise_t;


/* rs is the responder's key, or NULL if we are the responder */
int uct_ccbuf_noise_init(uct_ccbuf_noise_t *noise,
                         const uct_ccbuf_key_pair_t *s, const uint8_t *rs,
                         uct_ccbuf_aead_t *aead, const void *prologue,
                         size_t length);


int uct_ccbuf_noise_write_offer(uct_ccbuf_noise_t *noise, const uint8_t *psk,
                                const void *payload, size_t length,
                                uint8_t *message);


/* The head of an offer, which gives rs and does not depend on the psk */
int uct_ccbuf_noise_read_sender(uct_ccbuf_noise_t *noise,
                                const uint8_t *message);


/* The rest of it */
int uct_ccbuf_noise_read_offer(uct_ccbuf_noise_t *noise, const uint8_t *psk,
                               const uint8_t *message, void *payload,
                               size_t length);


int uct_ccbuf_noise_write_answer(uct_ccbuf_noise_t *noise, const void *payload,
                                 size_t length, uint8_t *message);


int uct_ccbuf_noise_read_answer(uct_ccbuf_noise_t *noise,
                                const uint8_t *message, void *payload,
                                size_t length);


/* After the answer: the key of what the initiator sends, and the responder's */
int uct_ccbuf_noise_split(const uct_ccbuf_noise_t *noise,
                          uint8_t keys[2][UCT_CCBUF_SECRET_SIZE]);

#endif

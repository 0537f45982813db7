/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The keys of one sealed connection, in secret pages, and the handshake that
 * agrees on them. A datagram's control part is the prologue of the offer, and
 * its hash is the payload of the answer, so the keys are bound to both.
 *
 * The four calls that write and read those take up to 0.2 ms. They change only
 * what no other call here uses, so they need no lock. Calls that return an int
 * return whether they succeeded.
 */

#ifndef UCT_CCBUF_LINK_KEYS_H_
#define UCT_CCBUF_LINK_KEYS_H_

#include "keyring.h"
#include "noise.h"


typedef enum {
    UCT_CCBUF_KEYS_OFFERING, /* We have made an offer, or are about to */
    UCT_CCBUF_KEYS_ANSWERING, /* We have read the peer's */
    UCT_CCBUF_KEYS_OWN /* The iface is its own peer, and needs no handshake */
} uct_ccbuf_keys_role_t;


typedef struct {
    uct_ccbuf_stream_t tx, rx;
    uint8_t control[UCT_CCBUF_SECRET_SIZE]; /* Proves later control datagrams */
    uct_ccbuf_keys_role_t role;
    int has_greeting;
    uct_ccbuf_sealed_control_t
            greeting; /* Our offer or answer, to be repeated */
    uct_ccbuf_noise_t noise; /* Wiped once the streams start */
} uct_ccbuf_link_keys_t;


/* NULL if there is no memory, or in a forked child */
uct_ccbuf_link_keys_t *uct_ccbuf_link_keys_create(uct_ccbuf_keyring_t *keyring,
                                                  uct_ccbuf_keys_role_t role);


void uct_ccbuf_link_keys_destroy(uct_ccbuf_link_keys_t *keys);


/* Sets the proof of a datagram. It offers the first job key of the file. */
int uct_ccbuf_link_keys_write_offer(uct_ccbuf_link_keys_t *keys,
                                    uct_ccbuf_keyring_t *keyring,
                                    const uint8_t *peer_key,
                                    uct_ccbuf_sealed_control_t *datagram);


/* UCS_ERR_REJECTED if only the job key is wrong. It accepts any of the file,
 * and leaves the peer's public key in noise.rs. */
ucs_status_t
uct_ccbuf_link_keys_read_offer(uct_ccbuf_link_keys_t *keys,
                               uct_ccbuf_keyring_t *keyring,
                               const uct_ccbuf_sealed_control_t *datagram);


int uct_ccbuf_link_keys_write_answer(uct_ccbuf_link_keys_t *keys,
                                     uct_ccbuf_sealed_control_t *datagram);


/* A failure changes nothing, so the real answer can still come */
int uct_ccbuf_link_keys_read_answer(uct_ccbuf_link_keys_t *keys,
                                    const uct_ccbuf_sealed_control_t *datagram);


/* Start the streams: after the answer, or at once for UCT_CCBUF_KEYS_OWN */
int uct_ccbuf_link_keys_start(uct_ccbuf_link_keys_t *keys,
                              uct_ccbuf_keyring_t *keyring);


/* Until the streams start, the proof is zeros, and none is valid */
int uct_ccbuf_link_keys_prove(const uct_ccbuf_link_keys_t *keys,
                              uct_ccbuf_sealed_control_t *datagram);


int uct_ccbuf_link_keys_verify(const uct_ccbuf_link_keys_t *keys,
                               const uct_ccbuf_sealed_control_t *datagram);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a sealed iface keeps for all its connections: its key pair, the job's
 * keys, and the cipher's contexts.
 *
 * The public key travels only in the iface's address, and encrypted. So it also
 * serves as a key, for a MAC that shows cheaply that the sender of a control
 * datagram has been given that address.
 */

#ifndef UCT_CCBUF_KEYRING_H_
#define UCT_CCBUF_KEYRING_H_

#include "job_keys.h"
#include "stream.h"

#include <uct/ib/ccbuf/wire/control.h>
#include <ucs/datastruct/mpool.h>


typedef struct {
    int is_sealed;
    const char *key_file; /* Or NULL; it need not outlive the iface's opening */
    uct_ccbuf_cipher_t cipher;
    uint64_t key_limit; /* Bytes under one key */
} uct_ccbuf_seal_params_t;


/* In secret pages */
typedef struct {
    int is_live; /* A forked child finds it zero */
    uct_ccbuf_key_pair_t pair;
    uct_ccbuf_aead_t handshake;
    uct_ccbuf_contexts_t contexts;
} uct_ccbuf_keyring_secrets_t;


typedef struct {
    uct_ccbuf_keyring_secrets_t *secrets;
    uint8_t public_key[UCT_CCBUF_SECRET_SIZE]; /* A forked child still has this
                                                */
    uct_ccbuf_job_keys_t job_keys;
    uint64_t key_limit;
    ucs_mpool_t link_keys;
} uct_ccbuf_keyring_t;


/* Logs what is wrong with the key file, or with the cipher */
ucs_status_t uct_ccbuf_keyring_create(const uct_ccbuf_seal_params_t *params,
                                      uct_ccbuf_keyring_t **keyring_p);


void uct_ccbuf_keyring_destroy(uct_ccbuf_keyring_t *keyring);


/* The rest return whether they succeeded */
int uct_ccbuf_key_pair_make(uct_ccbuf_key_pair_t *pair);


/* The id of the iface that has this public key */
int uct_ccbuf_key_id(const uint8_t *public_key, uint64_t *id_p);


/* sender_ip is zeros on a NIC. A socket answers to it, so it is covered too. */
int uct_ccbuf_address_sign(const uint8_t *public_key, const uint8_t *sender_ip,
                           uct_ccbuf_sealed_control_t *datagram);


int uct_ccbuf_address_verify(const uint8_t *public_key,
                             const uint8_t *sender_ip,
                             const uct_ccbuf_sealed_control_t *datagram);

#endif

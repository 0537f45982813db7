/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A sealed iface's job keys, and the keys of each of its connections.
 *
 * All of them lie in pages that core dumps leave out and that a forked child
 * finds zeroed, and are wiped when they are released. A connection keeps what
 * it needs, so it outlives its key's removal from the file.
 */

#ifndef UCT_CCBUF_KEYRING_H_
#define UCT_CCBUF_KEYRING_H_

#include <uct/ib/ccbuf/wire/keyfile.h>
#include <uct/ib/ccbuf/wire/seal.h>
#include <ucs/datastruct/mpool.h>

typedef struct {
    const char *path; /* NULL in open mode */
    uct_ccbuf_cipher_t cipher;
    uint64_t key_limit; /* Bytes under one key */
} uct_ccbuf_seal_params_t;


typedef struct {
    uct_ccbuf_job_key_t own_job, peer_job; /* What each side signs with */
    uct_ccbuf_party_t self;
    uct_ccbuf_stream_t tx, rx;
} uct_ccbuf_session_t;


typedef struct {
    uct_ccbuf_seal_params_t params; /* The path is our copy */
    int is_failing; /* The file was not valid when last read */
    ucs_mpool_t sessions;
    struct uct_ccbuf_job_keys *secrets;
} uct_ccbuf_keyring_t;


/* Logs what is wrong with the file, or with the cipher */
ucs_status_t uct_ccbuf_keyring_create(const uct_ccbuf_seal_params_t *params,
                                      uct_ccbuf_keyring_t **keyring_p);


void uct_ccbuf_keyring_destroy(uct_ccbuf_keyring_t *keyring);


/* A file that has gone bad is logged, and the keys from before stay in force */
void uct_ccbuf_keyring_reload(uct_ccbuf_keyring_t *keyring);


/* Whether this is a child that was made without fork()'s handlers */
int uct_ccbuf_keyring_is_inherited(const uct_ccbuf_keyring_t *keyring);


/* The key with this id, or NULL; with no id, the first. Valid until a reload.
 */
const uct_ccbuf_job_key_t *
uct_ccbuf_keyring_find(const uct_ccbuf_keyring_t *keyring, const uint8_t *id);


ucs_status_t uct_ccbuf_session_create(uct_ccbuf_keyring_t *keyring,
                                      const uct_ccbuf_job_key_t *job,
                                      uint64_t iface, uint64_t conn,
                                      uct_ccbuf_session_t **session_p);


/* Derive both directions, from the peer's offer and the key that verified it */
ucs_status_t uct_ccbuf_session_bind(uct_ccbuf_session_t *session,
                                    const uct_ccbuf_keyring_t *keyring,
                                    const uct_ccbuf_job_key_t *job,
                                    const uct_ccbuf_signed_control_t *offer);


void uct_ccbuf_session_destroy(uct_ccbuf_session_t *session);

#endif

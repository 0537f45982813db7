/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The keys of one sealed connection, in secret pages. It keeps what it needs of
 * the job keys, so it outlives their removal from the file.
 */

#ifndef UCT_CCBUF_LINK_KEYS_H_
#define UCT_CCBUF_LINK_KEYS_H_

#include "stream.h"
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
} uct_ccbuf_link_keys_t;


ucs_status_t uct_ccbuf_link_keys_init_pool(ucs_mpool_t *pool);


ucs_status_t uct_ccbuf_link_keys_create(ucs_mpool_t *pool,
                                        const uct_ccbuf_job_key_t *job,
                                        uint64_t iface, uint64_t conn,
                                        uct_ccbuf_link_keys_t **keys_p);


/* Derive both directions, from the peer's offer and the key that verified it */
ucs_status_t uct_ccbuf_link_keys_bind(uct_ccbuf_link_keys_t *keys,
                                      const uct_ccbuf_seal_params_t *params,
                                      const uct_ccbuf_job_key_t *job,
                                      const uct_ccbuf_signed_control_t *offer);


void uct_ccbuf_link_keys_destroy(uct_ccbuf_link_keys_t *keys);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "link_keys.h"

#include "secret.h"

#include <ucs/debug/log_def.h>

#include <string.h>
#include <sys/random.h>

#define UCT_CCBUF_LINK_KEYS_PER_CHUNK 32


ucs_status_t uct_ccbuf_link_keys_init_pool(ucs_mpool_t *pool)
{
    static const ucs_mpool_ops_t ops = {.chunk_alloc   = uct_ccbuf_secret_alloc,
                                        .chunk_release = uct_ccbuf_secret_free};
    ucs_mpool_params_t params;

    ucs_mpool_params_reset(&params);
    params.elem_size       = sizeof(uct_ccbuf_link_keys_t);
    params.alignment       = sizeof(void *);
    params.elems_per_chunk = UCT_CCBUF_LINK_KEYS_PER_CHUNK;
    params.ops             = &ops;
    params.name            = "ccbuf link keys";
    return ucs_mpool_init(&params, pool);
}

ucs_status_t uct_ccbuf_link_keys_create(ucs_mpool_t *pool,
                                        const uct_ccbuf_job_key_t *job,
                                        uint64_t iface, uint64_t conn,
                                        uct_ccbuf_link_keys_t **keys_p)
{
    uct_ccbuf_link_keys_t *keys = ucs_mpool_get(pool);

    if (keys == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    memset(keys, 0, sizeof(*keys));
    if (getentropy(keys->self.random, sizeof(keys->self.random)) != 0) {
        ucs_error("getentropy() failed: %m");
        ucs_mpool_put(keys);
        return UCS_ERR_IO_ERROR;
    }

    keys->own_job    = *job;
    keys->peer_job   = *job;
    keys->self.iface = iface;
    keys->self.conn  = conn;
    *keys_p          = keys;
    return UCS_OK;
}

ucs_status_t uct_ccbuf_link_keys_bind(uct_ccbuf_link_keys_t *keys,
                                      const uct_ccbuf_seal_params_t *params,
                                      const uct_ccbuf_job_key_t *job,
                                      const uct_ccbuf_signed_control_t *offer)
{
    const uct_ccbuf_control_head_t *head = &offer->control.head;
    uct_ccbuf_party_t peer = {.iface = head->src_iface, .conn = head->src_conn};
    ucs_status_t status;

    memcpy(peer.random, offer->random, sizeof(peer.random));
    memmove(&keys->peer_job, job, sizeof(*job));

    status = uct_ccbuf_stream_init(&keys->tx, &keys->own_job, head->transport,
                                   params->cipher, &keys->self, &peer,
                                   params->key_limit);
    if (status != UCS_OK) {
        return status;
    }

    return uct_ccbuf_stream_init(&keys->rx, &keys->peer_job, head->transport,
                                 params->cipher, &peer, &keys->self,
                                 params->key_limit);
}

void uct_ccbuf_link_keys_destroy(uct_ccbuf_link_keys_t *keys)
{
    uct_ccbuf_stream_cleanup(&keys->tx);
    uct_ccbuf_stream_cleanup(&keys->rx);
    explicit_bzero(keys, sizeof(*keys));
    ucs_mpool_put(keys);
}

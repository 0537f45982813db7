/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "session.h"

#include "secret.h"

#include <ucs/debug/log_def.h>

#include <string.h>
#include <sys/random.h>

#define UCT_CCBUF_SESSIONS_PER_CHUNK 32


ucs_status_t uct_ccbuf_sessions_init(ucs_mpool_t *pool)
{
    static const ucs_mpool_ops_t ops = {.chunk_alloc   = uct_ccbuf_secret_alloc,
                                        .chunk_release = uct_ccbuf_secret_free};
    ucs_mpool_params_t params;

    ucs_mpool_params_reset(&params);
    params.elem_size       = sizeof(uct_ccbuf_session_t);
    params.alignment       = sizeof(void *);
    params.elems_per_chunk = UCT_CCBUF_SESSIONS_PER_CHUNK;
    params.ops             = &ops;
    params.name            = "ccbuf sessions";
    return ucs_mpool_init(&params, pool);
}

ucs_status_t uct_ccbuf_session_create(ucs_mpool_t *pool,
                                      const uct_ccbuf_job_key_t *job,
                                      uint64_t iface, uint64_t conn,
                                      uct_ccbuf_session_t **session_p)
{
    uct_ccbuf_session_t *session = ucs_mpool_get(pool);

    if (session == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    memset(session, 0, sizeof(*session));
    if (getentropy(session->self.random, sizeof(session->self.random)) != 0) {
        ucs_error("getentropy() failed: %m");
        ucs_mpool_put(session);
        return UCS_ERR_IO_ERROR;
    }

    session->own_job    = *job;
    session->peer_job   = *job;
    session->self.iface = iface;
    session->self.conn  = conn;
    *session_p          = session;
    return UCS_OK;
}

ucs_status_t uct_ccbuf_session_bind(uct_ccbuf_session_t *session,
                                    const uct_ccbuf_seal_params_t *params,
                                    const uct_ccbuf_job_key_t *job,
                                    const uct_ccbuf_signed_control_t *offer)
{
    const uct_ccbuf_control_head_t *head = &offer->control.head;
    uct_ccbuf_party_t peer = {.iface = head->src_iface, .conn = head->src_conn};
    ucs_status_t status;

    memcpy(peer.random, offer->random, sizeof(peer.random));
    memmove(&session->peer_job, job, sizeof(*job));

    status = uct_ccbuf_stream_init(&session->tx, &session->own_job,
                                   head->transport, params->cipher,
                                   &session->self, &peer, params->key_limit);
    if (status != UCS_OK) {
        return status;
    }

    return uct_ccbuf_stream_init(&session->rx, &session->peer_job,
                                 head->transport, params->cipher, &peer,
                                 &session->self, params->key_limit);
}

void uct_ccbuf_session_destroy(uct_ccbuf_session_t *session)
{
    uct_ccbuf_stream_cleanup(&session->tx);
    uct_ccbuf_stream_cleanup(&session->rx);
    explicit_bzero(session, sizeof(*session));
    ucs_mpool_put(session);
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "sealed.h"


/* A link keeps its keys after they have left the file */
static const uct_ccbuf_job_key_t *
uct_ccbuf_sealed_find_key(uct_ccbuf_hub_t *hub, const uct_ccbuf_link_t *link,
                          const uct_ccbuf_signed_control_t *datagram)
{
    const uct_ccbuf_control_head_t *head = &datagram->control.head;
    const uint8_t *id                    = datagram->key_id;
    const uct_ccbuf_session_t *session;

    if ((link != NULL) && ((head->dst_conn == link->handshake.id) ||
                           (head->src_conn == link->handshake.peer_id))) {
        session = link->session;
        if (memcmp(id, session->peer_job.id, UCT_CCBUF_KEY_ID_SIZE) == 0) {
            return &session->peer_job;
        }

        if (memcmp(id, session->own_job.id, UCT_CCBUF_KEY_ID_SIZE) == 0) {
            return &session->own_job;
        }
    }

    if (head->type == UCT_CCBUF_CONTROL_HELLO) {
        uct_ccbuf_keyring_reload(hub->keyring);
    }

    return uct_ccbuf_keyring_find(hub->keyring, id);
}

int uct_ccbuf_sealed_check(uct_ccbuf_hub_t *hub, const uct_ccbuf_link_t *link,
                           const uct_ccbuf_signed_control_t *datagram,
                           const uct_ccbuf_job_key_t **job_p,
                           uct_ccbuf_reject_t *reason_p)
{
    int is_sealed = !!(datagram->control.required_features &
                       UCT_CCBUF_FEATURE_SEALED);
    const uct_ccbuf_job_key_t *job;

    if (is_sealed != (hub->keyring != NULL)) {
        *reason_p = is_sealed ? UCT_CCBUF_REJECT_OPEN : UCT_CCBUF_REJECT_SEALED;
        return 1;
    }

    if (!is_sealed) {
        return 1;
    }

    job = uct_ccbuf_sealed_find_key(hub, link, datagram);
    if (job == NULL) {
        *reason_p = UCT_CCBUF_REJECT_KEY;
    } else if (!uct_ccbuf_control_verify(job, datagram)) {
        return 0;
    } else if (datagram->cipher != hub->keyring->params.cipher) {
        *reason_p = UCT_CCBUF_REJECT_CIPHER;
    } else {
        *job_p = job;
    }

    return 1;
}

void uct_ccbuf_sealed_put_chunk(uct_ccbuf_link_t *link, void *shared,
                                const void *data, size_t length, void *seal)
{
    uct_ccbuf_text_t text = {NULL, 0, data, link->hub->bounce, length};

    uct_ccbuf_sealed_seal(link, UCT_CCBUF_SEAL_CHUNK, &text, seal);
    ucs_copy(shared, text.output, length);
}

void *uct_ccbuf_sealed_get_chunk(uct_ccbuf_link_t *link, const void *shared,
                                 size_t length, const void *seal)
{
    void *bounce          = link->hub->bounce;
    uct_ccbuf_text_t text = {NULL, 0, bounce, bounce, length};

    ucs_copy_from_shared(bounce, shared, length);
    if (!uct_ccbuf_stream_open(&link->session->rx, UCT_CCBUF_SEAL_CHUNK, &text,
                               seal, UINT64_MAX)) {
        uct_ccbuf_link_violation(link, "a chunk failed authentication");
        return NULL;
    }

    return bounce;
}

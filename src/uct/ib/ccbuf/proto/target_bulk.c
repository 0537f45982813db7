/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "target_bulk.h"
#include "inbox.h"
#include "lease_server.h"

#include <uct/ib/ccbuf/crypto/channel.h>


/* Take over the result of a copy that is done */
static int
uct_ccbuf_target_bulk_settle(uct_ccbuf_peer_t *peer, uct_ccbuf_reply_t *reply)
{
    const uct_ccbuf_copy_job_t *job = &reply->chunk->job;

    if (job->is_forged) {
        uct_ccbuf_link_violation(peer->link, "a chunk failed authentication");
        return 0;
    }

    if (!reply->is_settled) {
        reply->is_settled = 1;
        reply->result     = job->result;
        reply->length = (!job->is_to_user && (job->result == UCS_REGION_OK)) ?
                                uct_ccbuf_channel_chunk_seal_size(
                                        peer->link->keys, job->length) :
                                0;
        peer->rx.writing -= job->is_to_user;
    }

    return 1;
}

static int
uct_ccbuf_target_bulk_finish(uct_ccbuf_peer_t *peer, uct_ccbuf_reply_t *reply)
{
    uct_ccbuf_chunk_wait(reply->chunk);
    return uct_ccbuf_target_bulk_settle(peer, reply);
}

int uct_ccbuf_target_bulk_wait(uct_ccbuf_peer_t *peer, int only_writes)
{
    uct_ccbuf_reply_t *reply;

    ucs_list_for_each(reply, &peer->replies, in_peer) {
        if (uct_ccbuf_reply_is_bulk(reply->type) && (reply->chunk != NULL) &&
            (reply->chunk->job.is_to_user || !only_writes) &&
            !uct_ccbuf_target_bulk_finish(peer, reply)) {
            return 0;
        }
    }

    return 1;
}

/* Finish the earlier copies that this one must not run beside */
static int uct_ccbuf_target_bulk_keep_order(uct_ccbuf_peer_t *peer,
                                            const uct_ccbuf_reply_t *next)
{
    uint64_t start = next->place.address;
    uct_ccbuf_reply_t *reply;

    ucs_list_for_each(reply, &peer->replies, in_peer) {
        if (uct_ccbuf_reply_is_bulk(reply->type) && (reply->chunk != NULL) &&
            ((reply->type != UCT_CCBUF_FRAME_GET_CHUNK) ||
             (next->type != UCT_CCBUF_FRAME_GET_CHUNK)) &&
            (((start - reply->place.address) < reply->lease.length) ||
             ((reply->place.address - start) < next->lease.length)) &&
            !uct_ccbuf_target_bulk_finish(peer, reply)) {
            return 0;
        }
    }

    return 1;
}

int uct_ccbuf_target_bulk_uses(const uct_ccbuf_peer_t *peer, uint32_t slots)
{
    const uct_ccbuf_reply_t *reply;

    ucs_list_for_each(reply, &peer->replies, in_peer) {
        if (uct_ccbuf_reply_is_bulk(reply->type) &&
            (slots & UCS_BIT(reply->lease.lease))) {
            return 1;
        }
    }

    return 0;
}

/* Give the reply a chunk, for a copy to or from the memory that it names */
static int uct_ccbuf_target_bulk_prepare(uct_ccbuf_peer_t *peer,
                                         uct_ccbuf_reply_t *reply,
                                         void *staging)
{
    uct_ccbuf_copy_job_t *job;

    reply->chunk = uct_ccbuf_chunk_create(peer);
    if (reply->chunk == NULL) {
        return 0;
    }

    job                 = &reply->chunk->job;
    job->user           = (void *)reply->place.address;
    job->staging        = staging;
    job->length         = reply->lease.length;
    job->is_to_user     = reply->type != UCT_CCBUF_FRAME_GET_CHUNK;
    job->is_on_gpu      = reply->is_on_gpu;
    job->regions        = peer->iface->params.regions;
    job->token          = reply->place.token;
    job->checked_length = job->length;
    peer->rx.writing += job->is_to_user;
    return 1;
}

/* A message's parts are put together in order, so it is copied at once */
static int uct_ccbuf_target_bulk_message(uct_ccbuf_peer_t *peer, unsigned id,
                                         uct_ccbuf_reply_t *reply)
{
    uct_ccbuf_copy_job_t *job = &reply->chunk->job;

    job->regions = NULL;
    job->user    = uct_ccbuf_inbox_begin_part(peer, id, &reply->place,
                                              job->length);
    if (job->user == NULL) {
        return 0;
    }

    uct_ccbuf_chunk_start(reply->chunk, 0);
    if (!uct_ccbuf_target_bulk_finish(peer, reply)) {
        return 0;
    }

    uct_ccbuf_inbox_end_part(peer, job->length);
    return 1;
}

int uct_ccbuf_target_bulk_start(uct_ccbuf_peer_t *peer,
                                const uct_ccbuf_frame_t *frame,
                                uct_ccbuf_reply_t *reply, int has_more)
{
    const uct_ccbuf_frame_request_t *request = frame->fixed;
    int is_get    = reply->type == UCT_CCBUF_FRAME_GET_CHUNK;
    int is_am     = reply->type == UCT_CCBUF_FRAME_AM_CHUNK;
    size_t length = request->chunk.length;
    void *staging = uct_ccbuf_lease_server_use(peer, &request->chunk);
    int is_early  = is_get && (frame->hdr.arg & UCT_CCBUF_CHUNK_EARLY) &&
                   uct_ccbuf_lease_server_is_wanted(peer, request->chunk.lease);

    if (((staging == NULL) && !is_early) ||
        ((length - 1) >= peer->iface->super.params.limits.chunk_size) ||
        (frame->payload_length !=
         (is_get ? 0 :
                   uct_ccbuf_channel_chunk_seal_size(peer->link->keys,
                                                     length)))) {
        uct_ccbuf_link_violation(peer->link, "a malformed request");
        return 0;
    }

    reply->place     = request->place;
    reply->lease     = request->chunk;
    reply->is_part   = is_get && (frame->hdr.arg & UCT_CCBUF_CHUNK_PART);
    reply->is_on_gpu = !is_am && (frame->hdr.arg & UCT_CCBUF_CHUNK_GPU);
    if (staging == NULL) {
        return 1;
    }

    if (!(is_am ? uct_ccbuf_target_bulk_wait(peer, 1) :
                  uct_ccbuf_target_bulk_keep_order(peer, reply)) ||
        !uct_ccbuf_target_bulk_prepare(peer, reply, staging)) {
        return 0;
    }

    memcpy(reply->chunk->seal, frame->payload, frame->payload_length);
    if (is_am) {
        return uct_ccbuf_target_bulk_message(peer, frame->hdr.arg, reply);
    }

    uct_ccbuf_chunk_start(reply->chunk, has_more);
    return uct_ccbuf_chunk_is_busy(reply->chunk) ||
           uct_ccbuf_target_bulk_settle(peer, reply);
}

int uct_ccbuf_target_bulk_is_ready(uct_ccbuf_peer_t *peer,
                                   uct_ccbuf_reply_t *reply)
{
    void *staging;

    if (reply->chunk == NULL) {
        staging = uct_ccbuf_lease_server_use(peer, &reply->lease);
        if (staging == NULL) {
            if (uct_ccbuf_lease_server_is_undecided(peer)) {
                return 0;
            }

            reply->type   = reply->is_on_gpu ? UCT_CCBUF_FRAME_GPU_GET :
                                               UCT_CCBUF_FRAME_GET;
            reply->flags  = UCT_CCBUF_REPLY_NO_CHUNK;
            reply->length = reply->lease.length;
            return 1;
        }

        if (!uct_ccbuf_target_bulk_prepare(peer, reply, staging)) {
            return 0;
        }

        uct_ccbuf_chunk_start(reply->chunk, 0);
    }

    return !uct_ccbuf_chunk_is_busy(reply->chunk) &&
           uct_ccbuf_target_bulk_settle(peer, reply);
}

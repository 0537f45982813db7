/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "target.h"
#include "frame_tx.h"
#include "inbox.h"
#include "lease_server.h"

#include <uct/ib/ccbuf/crypto/channel.h>
#include <ucs/sys/math.h>

#define UCT_CCBUF_TARGET_DEFINE_ATOMIC(_bits) \
    static uint64_t uct_ccbuf_target_atomic##_bits(uint##_bits##_t *word, \
                                                   unsigned opcode, \
                                                   uint##_bits##_t operand, \
                                                   uint##_bits##_t compare) \
    { \
        switch (opcode) { \
        case UCT_ATOMIC_OP_ADD: \
            return __atomic_fetch_add(word, operand, __ATOMIC_SEQ_CST); \
        case UCT_ATOMIC_OP_AND: \
            return __atomic_fetch_and(word, operand, __ATOMIC_SEQ_CST); \
        case UCT_ATOMIC_OP_OR: \
            return __atomic_fetch_or(word, operand, __ATOMIC_SEQ_CST); \
        case UCT_ATOMIC_OP_XOR: \
            return __atomic_fetch_xor(word, operand, __ATOMIC_SEQ_CST); \
        case UCT_ATOMIC_OP_SWAP: \
            return __atomic_exchange_n(word, operand, __ATOMIC_SEQ_CST); \
        default: \
            return __sync_val_compare_and_swap(word, compare, operand); \
        } \
    }

UCT_CCBUF_TARGET_DEFINE_ATOMIC(32)
UCT_CCBUF_TARGET_DEFINE_ATOMIC(64)


typedef struct {
    const uct_ccbuf_frame_t *frame;
    uint64_t *old;
} uct_ccbuf_target_atomic_t;


/* It runs inside the checked access */
static void uct_ccbuf_target_do_atomic(void *arg)
{
    const uct_ccbuf_target_atomic_t *atomic  = arg;
    const uct_ccbuf_frame_request_t *request = atomic->frame->fixed;
    unsigned opcode  = atomic->frame->hdr.arg & UCT_CCBUF_ATOMIC_OPCODE;
    void *word       = (void *)request->place.address;
    uint64_t operand = request->atomic.operand;
    uint64_t compare = request->atomic.compare;

    *atomic->old = (atomic->frame->hdr.arg & UCT_CCBUF_ATOMIC_WIDE) ?
                           uct_ccbuf_target_atomic64(word, opcode, operand,
                                                     compare) :
                           uct_ccbuf_target_atomic32(word, opcode, operand,
                                                     compare);
}

static void uct_ccbuf_target_atomic(const uct_ccbuf_peer_t *peer,
                                    const uct_ccbuf_frame_t *frame,
                                    uct_ccbuf_reply_t *reply)
{
    const uct_ccbuf_frame_place_t *place = frame->fixed;
    uct_ccbuf_target_atomic_t atomic     = {frame, &reply->value};
    size_t width = (frame->hdr.arg & UCT_CCBUF_ATOMIC_WIDE) ? sizeof(uint64_t) :
                                                              sizeof(uint32_t);

    reply->result = ucs_region_access(peer->iface->params.regions, place->token,
                                      place->address, width, UCS_REGION_ATOMIC,
                                      uct_ccbuf_target_do_atomic, &atomic);
    if ((reply->result == UCS_REGION_OK) &&
        (frame->hdr.arg & UCT_CCBUF_ATOMIC_FETCH)) {
        reply->length = width;
    }
}

/* A copy to or from memory that the peer has named */
static uct_ccbuf_copy_job_t
uct_ccbuf_target_job(const uct_ccbuf_peer_t *peer,
                     const uct_ccbuf_frame_place_t *place, const void *staging,
                     size_t length, int is_to_user)
{
    return (uct_ccbuf_copy_job_t){.user           = (void *)place->address,
                                  .staging        = (void *)staging,
                                  .length         = length,
                                  .is_to_user     = is_to_user,
                                  .regions        = peer->iface->params.regions,
                                  .token          = place->token,
                                  .checked_length = length};
}

/* Returns whether the request was well formed, and its chunk authentic */
static int uct_ccbuf_target_chunk(uct_ccbuf_peer_t *peer,
                                  const uct_ccbuf_frame_t *frame,
                                  uct_ccbuf_reply_t *reply)
{
    const uct_ccbuf_frame_request_t *request = frame->fixed;
    int is_get               = frame->hdr.type == UCT_CCBUF_FRAME_GET_CHUNK;
    int is_am                = frame->hdr.type == UCT_CCBUF_FRAME_AM_CHUNK;
    uct_ccbuf_copy_job_t job = uct_ccbuf_target_job(
            peer, &request->place,
            uct_ccbuf_lease_server_use(peer, &request->chunk),
            request->chunk.length, !is_get);

    if (job.staging == NULL) {
        return 0;
    }

    if (is_am) {
        job.regions = NULL;
        job.user    = uct_ccbuf_inbox_begin_part(peer, frame->hdr.arg,
                                                 &request->place, job.length);
        if (job.user == NULL) {
            return 0;
        }
    }

    uct_ccbuf_channel_seal_chunk(peer->link->keys, &job,
                                 is_get ? reply->seal :
                                          (void *)request->chunk.seal);
    if (!uct_ccbuf_copy_job_run(&job, peer->iface->super.bounce)) {
        uct_ccbuf_link_violation(peer->link, "a chunk failed authentication");
        return 0;
    }

    if (is_am) {
        uct_ccbuf_inbox_end_part(peer, job.length);
    }

    reply->result = job.result;
    reply->length = (is_get && (job.result == UCS_REGION_OK)) ?
                            peer->link->seal_size :
                            0;
    return 1;
}

/* Returns whether the request was well formed */
static int uct_ccbuf_target_run(uct_ccbuf_peer_t *peer,
                                const uct_ccbuf_frame_t *frame,
                                uct_ccbuf_reply_t *reply)
{
    const uct_ccbuf_frame_request_t *request = frame->fixed;
    uct_ccbuf_copy_job_t job;

    switch (frame->hdr.type) {
    case UCT_CCBUF_FRAME_PUT:
        job = uct_ccbuf_target_job(peer, &request->place, frame->payload,
                                   frame->payload_length, 1);
        uct_ccbuf_copy_job_run(&job, NULL);
        reply->result = job.result;
        return 1;
    case UCT_CCBUF_FRAME_GET:
        reply->place  = request->place;
        reply->length = request->get.length;
        return reply->length > 0;
    case UCT_CCBUF_FRAME_ATOMIC:
        if ((frame->hdr.arg & UCT_CCBUF_ATOMIC_OPCODE) >= UCT_ATOMIC_OP_LAST) {
            return 0;
        }

        uct_ccbuf_target_atomic(peer, frame, reply);
        return 1;
    default:
        return uct_ccbuf_target_chunk(peer, frame, reply);
    }
}

/* Send one frame of a reply. A get reads its memory only now, and so holds no
 * copy. */
static int
uct_ccbuf_target_send_frame(uct_ccbuf_peer_t *peer, uct_ccbuf_reply_t *reply)
{
    size_t max    = uct_ccbuf_frame_max_payload(peer, UCT_CCBUF_FRAME_REPLY);
    size_t length = ucs_min(reply->length, max);
    uct_ccbuf_frame_reply_t fixed = {reply->count};
    uct_ccbuf_copy_job_t job;
    uct_ccbuf_draft_t draft;
    void *dest;

    dest = uct_ccbuf_frame_begin(UCT_CCBUF_KIND_ANY, peer->link,
                                 UCT_CCBUF_FRAME_REPLY, length, 0, &draft);
    if (dest == NULL) {
        return 0;
    }

    if (reply->type != UCT_CCBUF_FRAME_GET) {
        ucs_copy(dest, reply->seal, length);
    } else {
        /* Check all that is left of the request, so that one that ends outside
         * its range is refused before any data goes out */
        job = uct_ccbuf_target_job(peer, &reply->place, dest, length, 0);
        job.checked_length = reply->length;
        uct_ccbuf_copy_job_run(&job, NULL);
        reply->result = job.result;
        reply->place.address += length;
    }

    reply->length -= length;
    if (reply->result != UCS_REGION_OK) {
        /* The frame cannot be shortened now, and its buffer may still hold an
         * earlier frame, which this peer must not see */
        memset(dest, 0, length);
        reply->length = 0;
    }

    uct_ccbuf_frame_end_any(
            peer,
            reply->result | uct_ccbuf_lease_server_flags(peer->iface) |
                    ((reply->length > 0) ? UCT_CCBUF_REPLY_MORE : 0),
            &fixed, &draft);
    peer->rx.answered = reply->count - (reply->length > 0);
    peer->has_replied = 1;
    return 1;
}

static int
uct_ccbuf_target_send_reply(uct_ccbuf_peer_t *peer, uct_ccbuf_reply_t *reply)
{
    int is_sent;

    if ((reply->type == UCT_CCBUF_FRAME_GET_CHUNK) ||
        (reply->length >
         uct_ccbuf_frame_max_payload(peer, UCT_CCBUF_FRAME_REPLY))) {
        uct_ccbuf_frame_begin_batch(peer);
    }

    do {
        is_sent = uct_ccbuf_target_send_frame(peer, reply);
    } while (is_sent && (reply->length > 0));

    return is_sent;
}

void uct_ccbuf_target_execute(uct_ccbuf_peer_t *peer,
                              const uct_ccbuf_frame_t *frame)
{
    uct_ccbuf_reply_t reply = {.type = frame->hdr.type};
    uct_ccbuf_reply_t *queued;
    int is_sent;

    if ((peer->rx.executed - peer->rx.answered) >=
        peer->iface->super.params.limits.requests) {
        uct_ccbuf_link_violation(peer->link, "a request without credit");
        return;
    }

    if (!uct_ccbuf_target_run(peer, frame, &reply)) {
        uct_ccbuf_link_violation(peer->link, "a malformed request");
        return;
    }

    /* Requests that succeed and return no data share one reply, which the
     * scheduler sends at the end of this progress call */
    reply.count = ++peer->rx.executed;
    if ((reply.result == UCS_REGION_OK) && (reply.length == 0) &&
        (reply.type != UCT_CCBUF_FRAME_GET_CHUNK)) {
        uct_ccbuf_peer_schedule(peer);
        return;
    }

    /* If our own ops are waiting for room too, the scheduler shares it out
     * between them and the replies. The reply to a GET_CHUNK goes at once, so
     * that the initiator reads that chunk while we fill the next. */
    is_sent = ucs_list_is_empty(&peer->replies) &&
              uct_ccbuf_link_is_open(peer->link) &&
              (!peer->is_blocked ||
               (reply.type == UCT_CCBUF_FRAME_GET_CHUNK)) &&
              uct_ccbuf_target_send_reply(peer, &reply);
    uct_ccbuf_frame_end_batch(peer);
    if (is_sent) {
        return;
    }

    queued = uct_ccbuf_link_alloc(peer->link, &peer->iface->replies);
    if (queued != NULL) {
        *queued = reply;
        ucs_list_add_tail(&peer->replies, &queued->in_peer);
        peer->is_blocked = 1;
    }
}

int uct_ccbuf_target_send_replies(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_reply_t *reply, *next;

    ucs_list_for_each_safe(reply, next, &peer->replies, in_peer) {
        if (!uct_ccbuf_target_send_reply(peer, reply)) {
            return 0;
        }

        ucs_list_del(&reply->in_peer);
        ucs_mpool_put(reply);
    }

    return (peer->rx.answered == peer->rx.executed) ||
           uct_ccbuf_target_send_frame(peer,
                                       &(uct_ccbuf_reply_t){
                                               .count = peer->rx.executed});
}

void uct_ccbuf_target_reset(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_reply_t *reply;

    while ((reply = uct_ccbuf_list_pop(&peer->replies, uct_ccbuf_reply_t,
                                       in_peer)) != NULL) {
        ucs_mpool_put(reply);
    }
}

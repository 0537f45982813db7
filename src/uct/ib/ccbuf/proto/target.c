/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "target.h"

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


void uct_ccbuf_target_atomic(void *arg)
{
    uct_ccbuf_target_access_t *access      = arg;
    const uct_ccbuf_frame_atomic_t *atomic = access->data;
    unsigned opcode = access->length & UCT_CCBUF_ATOMIC_OPCODE;

    UCS_STATIC_ASSERT(sizeof(access->length) == sizeof(uint64_t));
    access->length = (access->length & UCT_CCBUF_ATOMIC_WIDE) ?
                             uct_ccbuf_target_atomic64(access->user, opcode,
                                                       atomic->operand,
                                                       atomic->compare) :
                             uct_ccbuf_target_atomic32(access->user, opcode,
                                                       atomic->operand,
                                                       atomic->compare);
}

/* The owner may be polling the last byte of a put */
void uct_ccbuf_target_write(void *arg)
{
    const uct_ccbuf_target_access_t *access = arg;

    ucs_copy_to_watched(access->user, access->data, access->length);
}

void uct_ccbuf_target_read(void *arg)
{
    const uct_ccbuf_target_access_t *access = arg;

    ucs_copy(access->data, access->user, access->length);
}

static void uct_ccbuf_target_release(uct_ccbuf_reply_t *reply)
{
    if (reply->chunk != NULL) {
        uct_ccbuf_chunk_destroy(reply->chunk);
    }
}

/* No other reply waits ahead of it. Once it is sent, it holds nothing. */
static int
uct_ccbuf_target_send_reply(uct_ccbuf_peer_t *peer, uct_ccbuf_reply_t *reply)
{
    size_t max = uct_ccbuf_frame_max_payload(peer, UCT_CCBUF_FRAME_REPLY);

    if (uct_ccbuf_reply_is_bulk(reply->type) &&
        !uct_ccbuf_target_bulk_is_ready(peer, reply)) {
        return 0;
    }

    if ((reply->type == UCT_CCBUF_FRAME_GPU_GET) &&
        !uct_ccbuf_gpu_run_fetch(peer, reply)) {
        return 0;
    }

    if (reply->length > max) {
        uct_ccbuf_frame_begin_batch(peer);
    }

    do {
        if (!uct_ccbuf_target_send_frame(UCT_CCBUF_KIND_ANY, peer, reply->type,
                                         reply, ucs_min(reply->length, max))) {
            return 0;
        }
    } while (reply->length > 0);

    /* The initiator reads or refills that lease while we copy the next */
    if (reply->chunk != NULL) {
        uct_ccbuf_outbox_add_bulk(peer,
                                  reply->is_part ?
                                          uct_ccbuf_peer_chunk_size(peer) :
                                          reply->lease.length);
    } else if (reply->type == UCT_CCBUF_FRAME_GPU_GET) {
        uct_ccbuf_gpu_run_end(peer, UCT_CCBUF_RUN_GET_OUT);
    }

    uct_ccbuf_target_release(reply);
    return 1;
}

void uct_ccbuf_target_answer(uct_ccbuf_peer_t *peer, uct_ccbuf_reply_t *reply,
                             int has_more)
{
    int is_bulk = uct_ccbuf_reply_is_bulk(reply->type);
    uct_ccbuf_reply_t *queued;
    int is_sent;

    /* The scheduler sends one reply for all of these, at the end of this
     * progress call */
    if (!is_bulk && (reply->result == UCS_REGION_OK) && (reply->length == 0)) {
        uct_ccbuf_peer_schedule(peer);
        return;
    }

    if (has_more) {
        uct_ccbuf_outbox_open(peer);
    }

    /* If our own ops are waiting for room too, the scheduler shares it out
     * between them and the replies. That would be too late for a chunk. */
    is_sent = ucs_list_is_empty(&peer->replies) &&
              uct_ccbuf_link_is_open(peer->link) &&
              (!peer->is_blocked || is_bulk) &&
              uct_ccbuf_target_send_reply(peer, reply);
    uct_ccbuf_frame_end_batch(peer);
    if (is_sent) {
        return;
    }

    queued = uct_ccbuf_link_alloc(peer->link, &peer->iface->replies);
    if (queued != NULL) {
        *queued = *reply;
        ucs_list_add_tail(&peer->replies, &queued->in_peer);
        peer->is_blocked = 1;
    } else if (reply->chunk != NULL) {
        uct_ccbuf_chunk_wait(reply->chunk);
        uct_ccbuf_chunk_destroy(reply->chunk);
    }
}

/* A GPU_PUT or a GPU_GET */
static void uct_ccbuf_target_execute_gpu(uct_ccbuf_peer_t *peer,
                                         const uct_ccbuf_frame_t *frame,
                                         int has_more)
{
    const uct_ccbuf_frame_request_t *request = frame->fixed;
    int is_get              = frame->hdr.type == UCT_CCBUF_FRAME_GPU_GET;
    uct_ccbuf_reply_t reply = {.type   = frame->hdr.type,
                               .place  = request->place,
                               .length = is_get ? request->get.length : 0};

    if ((request->get.length - 1) >= UCT_CCBUF_MAX_GPU_RUN) {
        uct_ccbuf_link_violation(peer->link, "a malformed request");
    } else if (uct_ccbuf_target_admit(peer) &&
               uct_ccbuf_target_bulk_wait(peer, is_get) &&
               (is_get || uct_ccbuf_gpu_run_take_put(peer, frame, &reply))) {
        reply.count = ++peer->rx.executed;
        uct_ccbuf_target_answer(peer, &reply, has_more);
    }
}

void uct_ccbuf_target_execute(uct_ccbuf_peer_t *peer,
                              const uct_ccbuf_frame_t *frame, int has_more)
{
    uct_ccbuf_reply_t reply;

    if (frame->hdr.type >= UCT_CCBUF_FRAME_GPU_PUT) {
        uct_ccbuf_target_execute_gpu(peer, frame, has_more);
        return;
    }

    if (!uct_ccbuf_reply_is_bulk(frame->hdr.type)) {
        if (ucs_list_is_empty(&peer->replies) ||
            uct_ccbuf_target_bulk_wait(peer, frame->hdr.type ==
                                                     UCT_CCBUF_FRAME_GET)) {
            uct_ccbuf_target_execute_short(UCT_CCBUF_KIND_ANY, peer,
                                           frame->hdr.type, frame, has_more);
        }

        return;
    }

    reply = (uct_ccbuf_reply_t){.type = frame->hdr.type};
    if (uct_ccbuf_target_admit(peer) &&
        uct_ccbuf_target_bulk_start(peer, frame, &reply, has_more)) {
        reply.count = ++peer->rx.executed;
        uct_ccbuf_target_answer(peer, &reply, has_more);
    } else {
        uct_ccbuf_target_release(&reply);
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
           uct_ccbuf_target_send_reply(
                   peer, &(uct_ccbuf_reply_t){.type  = UCT_CCBUF_FRAME_PUT,
                                              .count = peer->rx.executed});
}

void uct_ccbuf_target_reset(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_reply_t *reply;

    while ((reply = uct_ccbuf_list_pop(&peer->replies, uct_ccbuf_reply_t,
                                       in_peer)) != NULL) {
        uct_ccbuf_target_release(reply);
        ucs_mpool_put(reply);
    }
}

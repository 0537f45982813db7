/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "target.h"
#include "inbox.h"
#include "lease.h"

#include <uct/ib/ccbuf/link/mpool.h>
#include <uct/ib/ccbuf/link/sealed.h>
#include <ucs/memory/copy.h>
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


static ucs_region_verdict_t
uct_ccbuf_target_enter(const uct_ccbuf_conn_t *conn,
                       const uct_ccbuf_frame_place_t *place, size_t length,
                       unsigned right)
{
    return ucs_region_enter(conn->engine->params.regions, place->token,
                            place->address, length, right);
}

static ucs_region_verdict_t
uct_ccbuf_target_put(const uct_ccbuf_conn_t *conn,
                     const uct_ccbuf_frame_place_t *place, const void *data,
                     size_t length)
{
    ucs_region_verdict_t verdict = uct_ccbuf_target_enter(conn, place, length,
                                                          UCS_REGION_PUT);

    if (verdict == UCS_REGION_OK) {
        ucs_copy_to_watched((void *)place->address, data, length);

        /* This also releases the bytes to a thread that polls for a later put
         */
        ucs_region_leave(conn->engine->params.regions);
    }

    return verdict;
}

static void uct_ccbuf_target_fill(const uct_ccbuf_conn_t *conn,
                                  const uct_ccbuf_frame_request_t *request,
                                  void *chunk, uct_ccbuf_reply_t *reply)
{
    const void *data = (const void *)request->place.address;
    size_t length    = request->chunk.length;

    reply->verdict = uct_ccbuf_target_enter(conn, &request->place, length,
                                            UCS_REGION_GET);
    if (reply->verdict != UCS_REGION_OK) {
        return;
    }

    if (conn->link->session != NULL) {
        uct_ccbuf_sealed_put_chunk(conn->link, chunk, data, length,
                                   reply->seal);
        reply->length = conn->link->seal_size;
    } else {
        ucs_copy(chunk, data, length);
    }

    ucs_region_leave(conn->engine->params.regions);
}

static void uct_ccbuf_target_atomic(const uct_ccbuf_conn_t *conn,
                                    const uct_ccbuf_frame_t *frame,
                                    uct_ccbuf_reply_t *reply)
{
    const uct_ccbuf_frame_request_t *request = frame->fixed;
    unsigned opcode = frame->arg & UCT_CCBUF_ATOMIC_OPCODE;
    void *word      = (void *)request->place.address;
    size_t width    = (frame->arg & UCT_CCBUF_ATOMIC_WIDE) ? sizeof(uint64_t) :
                                                             sizeof(uint32_t);

    reply->verdict = uct_ccbuf_target_enter(conn, &request->place, width,
                                            UCS_REGION_ATOMIC);
    if (reply->verdict != UCS_REGION_OK) {
        return;
    }

    if (width == sizeof(uint64_t)) {
        reply->value = uct_ccbuf_target_atomic64(word, opcode,
                                                 request->atomic.operand,
                                                 request->atomic.compare);
    } else {
        reply->value = uct_ccbuf_target_atomic32(word, opcode,
                                                 request->atomic.operand,
                                                 request->atomic.compare);
    }

    ucs_region_leave(conn->engine->params.regions);
    reply->length = (frame->arg & UCT_CCBUF_ATOMIC_FETCH) ? width : 0;
}

/* Returns whether the request was well formed */
static int uct_ccbuf_target_chunk(uct_ccbuf_conn_t *conn,
                                  const uct_ccbuf_frame_t *frame,
                                  uct_ccbuf_reply_t *reply)
{
    const uct_ccbuf_frame_request_t *request = frame->fixed;
    void *chunk = uct_ccbuf_lease_find(conn, &request->chunk);

    if (chunk == NULL) {
        return 0;
    }

    if (frame->type == UCT_CCBUF_FRAME_GET_CHUNK) {
        uct_ccbuf_target_fill(conn, request, chunk, reply);
        return 1;
    }

    if (conn->link->session != NULL) {
        chunk = uct_ccbuf_sealed_get_chunk(conn->link, chunk,
                                           request->chunk.length,
                                           request->chunk.seal);
        if (chunk == NULL) {
            return 0;
        }
    }

    if (frame->type == UCT_CCBUF_FRAME_AM_CHUNK) {
        uct_ccbuf_inbox_add_part(conn, frame->arg, &request->place, chunk,
                                 request->chunk.length);
    } else {
        reply->verdict = uct_ccbuf_target_put(conn, &request->place, chunk,
                                              request->chunk.length);
    }

    return 1;
}

static int uct_ccbuf_target_run(uct_ccbuf_conn_t *conn,
                                const uct_ccbuf_frame_t *frame,
                                uct_ccbuf_reply_t *reply)
{
    const uct_ccbuf_frame_request_t *request = frame->fixed;

    switch (frame->type) {
    case UCT_CCBUF_FRAME_PUT:
        reply->verdict = uct_ccbuf_target_put(conn, &request->place,
                                              frame->payload,
                                              frame->payload_length);
        return 1;
    case UCT_CCBUF_FRAME_SYNC:
        return 1;
    case UCT_CCBUF_FRAME_GET:
        reply->place  = request->place;
        reply->length = request->get.length;
        return reply->length > 0;
    case UCT_CCBUF_FRAME_ATOMIC:
        if ((frame->arg & UCT_CCBUF_ATOMIC_OPCODE) >= UCT_ATOMIC_OP_LAST) {
            return 0;
        }

        uct_ccbuf_target_atomic(conn, frame, reply);
        return 1;
    default:
        return uct_ccbuf_target_chunk(conn, frame, reply);
    }
}

static int uct_ccbuf_target_send(uct_ccbuf_conn_t *conn, uint32_t count,
                                 unsigned arg, const void *payload,
                                 size_t length)
{
    uct_ccbuf_frame_reply_t reply = {count};

    if (!uct_ccbuf_link_is_open(conn->link) ||
        !uct_ccbuf_conn_send(conn, UCT_CCBUF_FRAME_REPLY,
                             arg | uct_ccbuf_lease_tightness(conn->engine),
                             &reply, payload, length)) {
        return 0;
    }

    conn->rx.answered        = count - !!(arg & UCT_CCBUF_REPLY_MORE);
    conn->tx.has_turn        = 1;
    conn->link->owes_replies = conn->rx.answered != conn->rx.executed;
    return 1;
}

/* A get reads its memory only as each frame goes out, and so holds no copy */
static int
uct_ccbuf_target_send_get(uct_ccbuf_conn_t *conn, uct_ccbuf_reply_t *reply)
{
    size_t max = uct_ccbuf_conn_max_payload(conn, UCT_CCBUF_FRAME_REPLY);
    size_t length;
    int is_sent;

    while (reply->length > 0) {
        reply->verdict = uct_ccbuf_target_enter(conn, &reply->place,
                                                reply->length, UCS_REGION_GET);
        if (reply->verdict != UCS_REGION_OK) {
            return uct_ccbuf_target_send(conn, reply->count, reply->verdict,
                                         NULL, 0);
        }

        length  = ucs_min(reply->length, max);
        is_sent = uct_ccbuf_target_send(conn, reply->count,
                                        (length < reply->length) ?
                                                UCT_CCBUF_REPLY_MORE :
                                                0,
                                        (void *)reply->place.address, length);
        ucs_region_leave(conn->engine->params.regions);
        if (!is_sent) {
            return 0;
        }

        reply->place.address += length;
        reply->length -= length;
    }

    return 1;
}

static int
uct_ccbuf_target_send_reply(uct_ccbuf_conn_t *conn, uct_ccbuf_reply_t *reply)
{
    if ((reply->type == UCT_CCBUF_FRAME_GET_CHUNK) ||
        (reply->length >
         uct_ccbuf_conn_max_payload(conn, UCT_CCBUF_FRAME_REPLY))) {
        uct_ccbuf_conn_begin_batch(conn);
    }

    if (reply->type == UCT_CCBUF_FRAME_GET) {
        return uct_ccbuf_target_send_get(conn, reply);
    }

    return uct_ccbuf_target_send(conn, reply->count, reply->verdict,
                                 reply->seal, reply->length);
}

void uct_ccbuf_target_execute(uct_ccbuf_conn_t *conn,
                              const uct_ccbuf_frame_t *frame)
{
    uct_ccbuf_reply_t reply = {.type = frame->type};
    uct_ccbuf_reply_t *queued;
    int is_sent;

    if ((conn->rx.executed - conn->rx.answered) >=
        conn->engine->hub.params.terms.requests) {
        uct_ccbuf_link_violation(conn->link, "a request without credit");
        return;
    }

    if (!uct_ccbuf_target_run(conn, frame, &reply)) {
        uct_ccbuf_link_violation(conn->link, "a malformed request");
        return;
    }

    reply.count              = ++conn->rx.executed;
    conn->link->owes_replies = 1;

    /* One reply, in the pump, covers all that have nothing to tell */
    if ((reply.verdict == UCS_REGION_OK) && (reply.length == 0) &&
        (reply.type != UCT_CCBUF_FRAME_GET_CHUNK)) {
        uct_ccbuf_conn_kick(conn);
        return;
    }

    /* This frame has kicked a stalled conn, whose pump deals the room out. A
     * filled chunk does not wait for that: its read overlaps our next copy. */
    is_sent = ucs_list_is_empty(&conn->replies) &&
              (!conn->is_stalled ||
               (reply.type == UCT_CCBUF_FRAME_GET_CHUNK)) &&
              uct_ccbuf_target_send_reply(conn, &reply);
    uct_ccbuf_conn_end_batch(conn);
    if (is_sent) {
        return;
    }

    queued = uct_ccbuf_link_alloc(conn->link, &conn->engine->replies);
    if (queued != NULL) {
        *queued = reply;
        ucs_list_add_tail(&conn->replies, &queued->in_conn);
        conn->is_stalled = 1;
    }
}

int uct_ccbuf_target_pump(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_reply_t *reply, *next;

    ucs_list_for_each_safe(reply, next, &conn->replies, in_conn) {
        if (!uct_ccbuf_target_send_reply(conn, reply)) {
            return 0;
        }

        ucs_list_del(&reply->in_conn);
        ucs_mpool_put(reply);
    }

    return (conn->rx.answered == conn->rx.executed) ||
           uct_ccbuf_target_send(conn, conn->rx.executed, UCS_REGION_OK, NULL,
                                 0);
}

void uct_ccbuf_target_reset(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_reply_t *reply;

    while ((reply = uct_ccbuf_list_pop(&conn->replies, uct_ccbuf_reply_t,
                                       in_conn)) != NULL) {
        ucs_mpool_put(reply);
    }
}

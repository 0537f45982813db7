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


/* What the functions that touch the user's memory are given */
typedef struct {
    void *dest;
    const void *source;
    size_t length;
    uct_ccbuf_link_t *link;
    const uct_ccbuf_frame_t *frame;
    uct_ccbuf_reply_t *reply;
} uct_ccbuf_target_job_t;


static void uct_ccbuf_target_do_put(void *arg)
{
    const uct_ccbuf_target_job_t *job = arg;

    ucs_copy_to_watched(job->dest, job->source, job->length);
}

static void uct_ccbuf_target_do_get(void *arg)
{
    const uct_ccbuf_target_job_t *job = arg;

    ucs_copy(job->dest, job->source, job->length);
}

static void uct_ccbuf_target_do_seal(void *arg)
{
    const uct_ccbuf_target_job_t *job = arg;

    uct_ccbuf_sealed_put_chunk(job->link, job->dest, job->source, job->length,
                               job->reply->seal);
}

static void uct_ccbuf_target_do_atomic(void *arg)
{
    const uct_ccbuf_target_job_t *job        = arg;
    const uct_ccbuf_frame_request_t *request = job->frame->fixed;
    unsigned opcode = job->frame->arg & UCT_CCBUF_ATOMIC_OPCODE;

    if (job->length == sizeof(uint64_t)) {
        job->reply->value = uct_ccbuf_target_atomic64(job->dest, opcode,
                                                      request->atomic.operand,
                                                      request->atomic.compare);
    } else {
        job->reply->value = uct_ccbuf_target_atomic32(job->dest, opcode,
                                                      request->atomic.operand,
                                                      request->atomic.compare);
    }
}

static ucs_region_verdict_t
uct_ccbuf_target_access(const uct_ccbuf_conn_t *conn,
                        const uct_ccbuf_frame_place_t *place, unsigned right,
                        ucs_guard_func_t func, uct_ccbuf_target_job_t *job)
{
    return ucs_region_access(conn->engine->params.regions, place->token,
                             place->address, job->length, right, func, job);
}

static ucs_region_verdict_t
uct_ccbuf_target_put(const uct_ccbuf_conn_t *conn,
                     const uct_ccbuf_frame_place_t *place, const void *data,
                     size_t length)
{
    uct_ccbuf_target_job_t job = {.dest   = (void *)place->address,
                                  .source = data,
                                  .length = length};

    return uct_ccbuf_target_access(conn, place, UCS_REGION_PUT,
                                   uct_ccbuf_target_do_put, &job);
}

static void uct_ccbuf_target_fill(const uct_ccbuf_conn_t *conn,
                                  const uct_ccbuf_frame_request_t *request,
                                  void *chunk, uct_ccbuf_reply_t *reply)
{
    uct_ccbuf_target_job_t job = {.dest   = chunk,
                                  .source = (const void *)
                                                    request->place.address,
                                  .length = request->chunk.length,
                                  .link   = conn->link,
                                  .reply  = reply};
    ucs_guard_func_t func      = uct_ccbuf_target_do_get;

    if (conn->link->session != NULL) {
        uct_ccbuf_stream_prepare(&conn->link->session->tx);
        func = uct_ccbuf_target_do_seal;
    }

    reply->verdict = uct_ccbuf_target_access(conn, &request->place,
                                             UCS_REGION_GET, func, &job);
    reply->length  = (reply->verdict == UCS_REGION_OK) ? conn->link->seal_size :
                                                         0;
}

static void uct_ccbuf_target_atomic(const uct_ccbuf_conn_t *conn,
                                    const uct_ccbuf_frame_t *frame,
                                    uct_ccbuf_reply_t *reply)
{
    const uct_ccbuf_frame_request_t *request = frame->fixed;
    uct_ccbuf_target_job_t job = {.dest   = (void *)request->place.address,
                                  .length = (frame->arg &
                                             UCT_CCBUF_ATOMIC_WIDE) ?
                                                    sizeof(uint64_t) :
                                                    sizeof(uint32_t),
                                  .frame  = frame,
                                  .reply  = reply};

    reply->verdict = uct_ccbuf_target_access(conn, &request->place,
                                             UCS_REGION_ATOMIC,
                                             uct_ccbuf_target_do_atomic, &job);
    if ((reply->verdict == UCS_REGION_OK) &&
        (frame->arg & UCT_CCBUF_ATOMIC_FETCH)) {
        reply->length = job.length;
    }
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

/* Returns where the payload goes, or NULL if there is no room for the reply */
static void *uct_ccbuf_target_begin_reply(uct_ccbuf_conn_t *conn, size_t length,
                                          uct_ccbuf_draft_t *draft)
{
    return uct_ccbuf_link_is_open(conn->link) ?
                   uct_ccbuf_conn_begin_frame(conn, UCT_CCBUF_FRAME_REPLY,
                                              length, draft) :
                   NULL;
}

static void uct_ccbuf_target_end_reply(uct_ccbuf_conn_t *conn, uint32_t count,
                                       unsigned arg, uct_ccbuf_draft_t *draft)
{
    uct_ccbuf_frame_reply_t reply = {count};

    uct_ccbuf_conn_end_frame(conn,
                             arg | uct_ccbuf_lease_tightness(conn->engine),
                             &reply, draft);
    conn->rx.answered        = count - !!(arg & UCT_CCBUF_REPLY_MORE);
    conn->tx.has_turn        = 1;
    conn->link->owes_replies = conn->rx.answered != conn->rx.executed;
}

static int uct_ccbuf_target_send(uct_ccbuf_conn_t *conn, uint32_t count,
                                 unsigned arg, const void *payload,
                                 size_t length)
{
    uct_ccbuf_draft_t draft;
    void *dest = uct_ccbuf_target_begin_reply(conn, length, &draft);

    if (dest == NULL) {
        return 0;
    }

    if (payload != NULL) {
        ucs_copy(dest, payload, length);
    }

    uct_ccbuf_target_end_reply(conn, count, arg, &draft);
    return 1;
}

/* A get reads its memory only as each frame goes out, and so holds no copy */
static int
uct_ccbuf_target_send_get(uct_ccbuf_conn_t *conn, uct_ccbuf_reply_t *reply)
{
    size_t max = uct_ccbuf_conn_max_payload(conn, UCT_CCBUF_FRAME_REPLY);
    uct_ccbuf_target_job_t job;
    uct_ccbuf_draft_t draft;

    while (reply->length > 0) {
        job.source = (const void *)reply->place.address;
        job.length = ucs_min(reply->length, max);
        job.dest   = uct_ccbuf_target_begin_reply(conn, job.length, &draft);
        if (job.dest == NULL) {
            return 0;
        }

        /* The check covers all that is left, so a get that ends outside gets
         * nothing */
        reply->verdict = ucs_region_access(conn->engine->params.regions,
                                           reply->place.token,
                                           reply->place.address, reply->length,
                                           UCS_REGION_GET,
                                           uct_ccbuf_target_do_get, &job);
        if (reply->verdict != UCS_REGION_OK) {
            /* The frame has its length by now, and its buffer an earlier one's
             * bytes */
            memset(job.dest, 0, job.length);
            uct_ccbuf_target_end_reply(conn, reply->count, reply->verdict,
                                       &draft);
            break;
        }

        reply->place.address += job.length;
        reply->length -= job.length;
        uct_ccbuf_target_end_reply(conn, reply->count,
                                   (reply->length > 0) ? UCT_CCBUF_REPLY_MORE :
                                                         0,
                                   &draft);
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

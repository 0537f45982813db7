/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "issue.h"
#include "lease.h"
#include "links.inl"
#include "op.h"
#include "watchdog.h"

#include <ucs/sys/math.h>

#define UCT_CCBUF_ISSUE_STAGES      4
#define UCT_CCBUF_ISSUE_LEAST_PIECE (64 * UCS_KBYTE)

/* Each step returns whether it went out; one that did not has changed nothing
 */


static size_t uct_ccbuf_issue_chunk_size(const uct_ccbuf_conn_t *conn)
{
    return ucs_min(conn->link->terms.chunk_size,
                   conn->engine->hub.params.terms.chunk_size);
}

/* Large pieces cost less a byte, but an op needs several for its copies to
 * overlap */
static size_t
uct_ccbuf_issue_piece_size(const uct_ccbuf_op_t *op, size_t chunk_size)
{
    size_t part = (op->length / UCT_CCBUF_ISSUE_STAGES) &
                  ~(UCT_CCBUF_MIN_CHUNK - 1ul);

    return ucs_min(chunk_size, ucs_max(part, UCT_CCBUF_ISSUE_LEAST_PIECE));
}

/* One peer may not take all of the initiator's chunks */
static int
uct_ccbuf_issue_can_stage(uct_ccbuf_conn_t *conn, const uct_ccbuf_seg_t *local)
{
    uct_ccbuf_hub_t *hub = &conn->engine->hub;

    return local->is_shared ||
           (((uct_ccbuf_hub_pool(hub, local->length) != &hub->chunks) ||
             (conn->tx.staged < hub->params.terms.leases)) &&
            uct_ccbuf_link_can_stage(conn->link, local->length));
}

/* Post a piece's RDMA, through staging unless its own memory is shared */
static void uct_ccbuf_issue_post(uct_ccbuf_conn_t *conn,
                                 uct_ccbuf_piece_t *piece, uct_ccbuf_wr_t *wr)
{
    uct_ccbuf_hub_t *hub = &conn->engine->hub;
    uct_ccbuf_pool_t *pool;

    wr->data    = piece->local.address;
    wr->length  = piece->local.length;
    wr->lkey    = piece->local.lkey;
    wr->context = piece;
    wr->flags   = conn->post_flags;

    if (!piece->local.is_shared) {
        pool           = uct_ccbuf_hub_pool(hub, wr->length);
        piece->staging = uct_ccbuf_pool_take(pool);
        conn->tx.staged += pool == &hub->chunks;
        if ((wr->opcode == UCT_CCBUF_WR_WRITE) && (hub->keyring != NULL)) {
            memset(piece->seal, 0, sizeof(piece->seal));
            uct_ccbuf_sealed_put_chunk(conn->link, piece->staging->address,
                                       wr->data, wr->length, piece->seal);
        } else if (wr->opcode == UCT_CCBUF_WR_WRITE) {
            ucs_copy(piece->staging->address, wr->data, wr->length);
        }

        wr->data = piece->staging->address;
        wr->lkey = piece->staging->lkey;
    }

    uct_ccbuf_rc_post(conn->link, hub->cq.backend, wr);
}

static uct_ccbuf_seg_t
uct_ccbuf_issue_next(const uct_ccbuf_op_t *op, size_t max)
{
    uct_ccbuf_seg_t local = *op->seg;

    local.length = ucs_min(local.length, max);
    return local;
}

/* Remote memory that the NIC reaches */
static int uct_ccbuf_issue_direct(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op)
{
    uct_ccbuf_hub_t *hub  = &conn->engine->hub;
    int is_put            = op->type == UCT_CCBUF_OP_PUT;
    uct_ccbuf_seg_t local = uct_ccbuf_issue_next(
            op, op->seg->is_shared ?
                        hub->port.max_message :
                        uct_ccbuf_issue_piece_size(op, hub->chunks.size));
    uct_ccbuf_wr_t wr = {.opcode         = is_put ? UCT_CCBUF_WR_WRITE :
                                                    UCT_CCBUF_WR_READ,
                         .remote_address = op->place.address,
                         .rkey           = op->rkey};
    uct_ccbuf_piece_t *piece;

    if (!uct_ccbuf_rc_can_post(conn->link, 1) ||
        !uct_ccbuf_issue_can_stage(conn, &local)) {
        return 0;
    }

    piece = uct_ccbuf_piece_create(conn, op,
                                   is_put ? UCT_CCBUF_PIECE_WRITE :
                                            UCT_CCBUF_PIECE_READ,
                                   &conn->posted);
    if (piece == NULL) {
        return 0;
    }

    conn->engine->counters.by_rdma[local.is_shared][1] += local.length;
    piece->local = local;
    uct_ccbuf_issue_post(conn, piece, &wr);
    uct_ccbuf_op_advance(op, local.length);
    return 1;
}

/* A get's replies may wait at the peer, and must not see a later write */
static int uct_ccbuf_issue_may_overtake(const uct_ccbuf_conn_t *conn,
                                        const uct_ccbuf_op_t *op)
{
    return (conn->tx.gets > 0) && (op != NULL) &&
           ((op->type == UCT_CCBUF_OP_PUT) ||
            (op->type == UCT_CCBUF_OP_ATOMIC)) &&
           (op->place.address < conn->tx.gets_end) &&
           ((op->place.address + op->remaining) > conn->tx.gets_start);
}

static void uct_ccbuf_issue_note_get(uct_ccbuf_conn_t *conn, uint64_t address,
                                     size_t length)
{
    if (conn->tx.gets++ == 0) {
        conn->tx.gets_start = address;
        conn->tx.gets_end   = address;
    }

    conn->tx.gets_start = ucs_min(conn->tx.gets_start, address);
    conn->tx.gets_end   = ucs_max(conn->tx.gets_end, address + length);
}

/* The piece that waits for a request's reply, if the request can go out now */
static uct_ccbuf_piece_t *
uct_ccbuf_issue_reserve(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op,
                        uct_ccbuf_piece_type_t type,
                        uct_ccbuf_frame_type_t frame, size_t payload, int posts)
{
    size_t length = sizeof(uct_ccbuf_frame_hdr_t) +
                    uct_ccbuf_frame_fixed_size(frame) + payload;
    uct_ccbuf_piece_t *piece;

    if (((conn->tx.requests - conn->tx.answered) >=
         conn->link->terms.requests) ||
        uct_ccbuf_issue_may_overtake(conn, op) ||
        !uct_ccbuf_link_can_send(conn->link, conn->engine->params.kind, length,
                                 posts)) {
        return NULL;
    }

    piece = uct_ccbuf_piece_create(conn, op, type, &conn->requests);
    conn->tx.requests += piece != NULL;
    uct_ccbuf_watchdog_add(conn);
    return piece;
}

/* Bytes for the peer's CPU, in the frame itself */
static int uct_ccbuf_issue_frame_out(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op)
{
    uct_ccbuf_frame_type_t type = (op->type == UCT_CCBUF_OP_AM) ?
                                          UCT_CCBUF_FRAME_AM_PART :
                                          UCT_CCBUF_FRAME_PUT;
    uct_ccbuf_seg_t local;

    if ((op->type == UCT_CCBUF_OP_AM) && (op->seg->length == op->length) &&
        (op->length <= uct_ccbuf_conn_max_payload(conn, UCT_CCBUF_FRAME_AM))) {
        type = UCT_CCBUF_FRAME_AM;
    }

    local = uct_ccbuf_issue_next(op, uct_ccbuf_conn_max_payload(conn, type));
    if ((type == UCT_CCBUF_FRAME_PUT) &&
        (uct_ccbuf_issue_reserve(conn, op, UCT_CCBUF_PIECE_ACK, type,
                                 local.length, 0) == NULL)) {
        return 0;
    }

    if (local.length < op->length) {
        uct_ccbuf_conn_begin_batch(conn);
    }

    if (!uct_ccbuf_conn_send(conn, type, op->arg, &op->place, local.address,
                             local.length)) {
        return 0;
    }

    conn->engine->counters.in_frames += local.length;

    uct_ccbuf_op_advance(op, local.length);
    return 1;
}

/* Bytes from the peer's CPU, in its replies */
static int uct_ccbuf_issue_frame_in(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op)
{
    uct_ccbuf_frame_request_t request = {.place = op->place};
    uct_ccbuf_piece_t *piece;

    piece = uct_ccbuf_issue_reserve(conn, op, UCT_CCBUF_PIECE_GET,
                                    UCT_CCBUF_FRAME_GET, 0, 0);
    if (piece == NULL) {
        return 0;
    }

    piece->local = uct_ccbuf_issue_next(op, uct_ccbuf_issue_chunk_size(conn));
    request.get.length = piece->local.length;
    conn->engine->counters.in_frames += piece->local.length;
    uct_ccbuf_issue_note_get(conn, op->place.address, piece->local.length);
    uct_ccbuf_conn_send(conn, UCT_CCBUF_FRAME_GET, 0, &request, NULL, 0);
    uct_ccbuf_op_advance(op, piece->local.length);
    return 1;
}

static uct_ccbuf_wr_t uct_ccbuf_issue_lease_wr(const uct_ccbuf_conn_t *conn,
                                               uct_ccbuf_wr_opcode_t opcode,
                                               int lease)
{
    return (uct_ccbuf_wr_t){.opcode = opcode,
                            .remote_address =
                                    conn->leases->remote[lease].address,
                            .rkey = conn->leases->remote[lease].rkey};
}

/* Bytes to or from the peer's CPU, through a chunk that it has leased to us */
static int uct_ccbuf_issue_chunk(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op)
{
    static const uct_ccbuf_frame_type_t types[] = {
            [UCT_CCBUF_OP_AM]  = UCT_CCBUF_FRAME_AM_CHUNK,
            [UCT_CCBUF_OP_PUT] = UCT_CCBUF_FRAME_PUT_CHUNK,
            [UCT_CCBUF_OP_GET] = UCT_CCBUF_FRAME_GET_CHUNK};
    size_t chunk_size =
            uct_ccbuf_issue_piece_size(op, uct_ccbuf_issue_chunk_size(conn));
    uct_ccbuf_seg_t local             = uct_ccbuf_issue_next(op, chunk_size);
    uct_ccbuf_frame_request_t request = {.place = op->place, .chunk = {0}};
    int is_write                      = op->type != UCT_CCBUF_OP_GET;
    uct_ccbuf_piece_t *piece, *write;
    uct_ccbuf_wr_t wr;

    if (!uct_ccbuf_lease_is_ready(conn, ucs_div_round_up(op->remaining,
                                                         chunk_size)) ||
        (is_write && !uct_ccbuf_issue_can_stage(conn, &local))) {
        return 0;
    }

    piece = uct_ccbuf_issue_reserve(conn, op,
                                    is_write ? UCT_CCBUF_PIECE_ACK :
                                               UCT_CCBUF_PIECE_GET_CHUNK,
                                    types[op->type], 0, is_write);
    if (piece == NULL) {
        return 0;
    }

    piece->local = local;
    piece->lease = uct_ccbuf_lease_take(conn);
    conn->engine->counters.by_rdma[local.is_shared][0] += local.length;
    uct_ccbuf_conn_begin_batch(conn);

    /* The frame's completion tells the peer that the write before it landed */
    if (is_write) {
        write = uct_ccbuf_piece_create(conn, op, UCT_CCBUF_PIECE_WRITE,
                                       &conn->posted);
        if (write == NULL) {
            return 0;
        }

        write->local = local;
        wr = uct_ccbuf_issue_lease_wr(conn, UCT_CCBUF_WR_WRITE, piece->lease);

        uct_ccbuf_issue_post(conn, write, &wr);
        if (conn->link->session != NULL) {
            memcpy(request.chunk.seal, write->seal, sizeof(write->seal));
        }
    }

    request.chunk.lease  = piece->lease;
    request.chunk.length = local.length;
    uct_ccbuf_conn_send(conn, types[op->type], op->arg, &request, NULL, 0);

    /* The NIC moves this chunk while we copy the next */
    if (is_write) {
        uct_ccbuf_conn_end_batch(conn);
    }


    uct_ccbuf_op_advance(op, local.length);
    return 1;
}

static int uct_ccbuf_issue_bytes(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op)
{
    uct_ccbuf_frame_type_t frame = (op->type == UCT_CCBUF_OP_AM) ?
                                           UCT_CCBUF_FRAME_AM :
                                           UCT_CCBUF_FRAME_PUT;
    int is_sent;

    /* An empty active message still takes a frame */
    do {
        if (op->is_direct) {
            is_sent = uct_ccbuf_issue_direct(conn, op);
        } else if (uct_ccbuf_kind_has_rdma(conn->engine->params.kind) &&
                   (op->seg->length >
                    uct_ccbuf_conn_max_payload(conn, frame))) {
            is_sent = uct_ccbuf_issue_chunk(conn, op);
        } else if (op->type == UCT_CCBUF_OP_GET) {
            is_sent = uct_ccbuf_issue_frame_in(conn, op);
        } else {
            is_sent = uct_ccbuf_issue_frame_out(conn, op);
        }
    } while (is_sent && (op->remaining > 0));

    return is_sent;
}

static int
uct_ccbuf_issue_cpu_atomic(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op)
{
    uct_ccbuf_frame_request_t request = {.place  = op->place,
                                         .atomic = op->atomic};
    uct_ccbuf_piece_t *piece;

    piece = uct_ccbuf_issue_reserve(conn, op,
                                    (op->result != NULL) ?
                                            UCT_CCBUF_PIECE_RESULT :
                                            UCT_CCBUF_PIECE_ACK,
                                    UCT_CCBUF_FRAME_ATOMIC, 0, 0);
    if (piece == NULL) {
        return 0;
    }

    piece->local = (uct_ccbuf_seg_t){op->result, op->length, 0, 0};
    return uct_ccbuf_conn_send(conn, UCT_CCBUF_FRAME_ATOMIC, op->arg, &request,
                               NULL, 0);
}

static uint64_t uct_ccbuf_issue_loop_value(const uct_ccbuf_op_t *op)
{
    switch (op->arg & UCT_CCBUF_ATOMIC_OPCODE) {
    case UCT_ATOMIC_OP_AND:
        return op->guess & op->atomic.operand;
    case UCT_ATOMIC_OP_OR:
        return op->guess | op->atomic.operand;
    case UCT_ATOMIC_OP_XOR:
        return op->guess ^ op->atomic.operand;
    default:
        return op->atomic.operand;
    }
}

/* A loop stays at the head of the queue until one of its rounds succeeds */
static int
uct_ccbuf_issue_nic_atomic(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op)
{
    uct_ccbuf_seg_t local = {op->result, op->length, 0, 0};
    int is_loop           = uct_ccbuf_issue_is_loop(op);
    uct_ccbuf_wr_t wr     = {.opcode         = UCT_CCBUF_WR_COMPARE_SWAP,
                             .remote_address = op->place.address,
                             .rkey           = op->rkey,
                             .operand        = op->atomic.operand,
                             .compare        = op->atomic.compare};
    uct_ccbuf_piece_t *piece;

    if (!ucs_list_is_empty(&op->pieces) ||
        !uct_ccbuf_rc_can_post(conn->link, 1) ||
        !uct_ccbuf_issue_can_stage(conn, &local)) {
        return 0;
    }

    piece = uct_ccbuf_piece_create(conn, op,
                                   (is_loop || (op->result == NULL)) ?
                                           UCT_CCBUF_PIECE_NIC_ATOMIC :
                                           UCT_CCBUF_PIECE_NIC_FETCH,
                                   &conn->posted);
    if (piece == NULL) {
        return 0;
    }

    if (is_loop) {
        wr.compare = op->guess;
        wr.operand = uct_ccbuf_issue_loop_value(op);
    } else if ((op->arg & UCT_CCBUF_ATOMIC_OPCODE) == UCT_ATOMIC_OP_ADD) {
        wr.opcode = UCT_CCBUF_WR_FETCH_ADD;
    }

    piece->local = local;
    uct_ccbuf_issue_post(conn, piece, &wr);
    return !is_loop;
}

int uct_ccbuf_issue_sync(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op)
{
    return (uct_ccbuf_issue_reserve(conn, op, UCT_CCBUF_PIECE_ACK,
                                    UCT_CCBUF_FRAME_SYNC, 0, 0) != NULL) &&
           uct_ccbuf_conn_send(conn, UCT_CCBUF_FRAME_SYNC, 0, NULL, NULL, 0);
}

static int uct_ccbuf_issue_mark(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op)
{
    uct_ccbuf_piece_t *piece;

    /* An RC link's mark is a completion, which the host can forge */
    if (conn->engine->params.kind == UCT_CCBUF_KIND_RC_SEALED) {
        conn->tx.awaits_ack = 1;
        conn->is_stalled    = 1;
        return conn->link->hub->params.link_ops->has_arrived(conn->link) ||
               uct_ccbuf_issue_sync(conn, op);
    }

    piece = uct_ccbuf_piece_create(conn, op, UCT_CCBUF_PIECE_MARK,
                                   &conn->posted);
    if (piece == NULL) {
        return 0;
    }

    if (op->is_direct ?
                !uct_ccbuf_rc_read_back(conn->link, conn->engine->sink, piece) :
                !uct_ccbuf_link_mark(conn->link, conn->engine->params.kind,
                                     piece)) {
        uct_ccbuf_piece_finish(conn, piece);
        return 0;
    }

    return 1;
}

/* Where the peer's NIC can answer, a peer that is only stopped passes too */
static int uct_ccbuf_issue_check(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op)
{
    uct_ccbuf_piece_t *piece;

    if (uct_ccbuf_kind_needs_acks(conn->engine->params.kind)) {
        return uct_ccbuf_issue_sync(conn, op);
    }

    piece = uct_ccbuf_rc_can_post(conn->link, 1) ?
                    uct_ccbuf_piece_create(conn, op, UCT_CCBUF_PIECE_MARK,
                                           &conn->posted) :
                    NULL;
    return (piece != NULL) && uct_ccbuf_rc_ping(conn->link, piece);
}

static int uct_ccbuf_issue(uct_ccbuf_conn_t *conn, uct_ccbuf_op_t *op)
{
    int is_issued;

    if (op->type < UCT_CCBUF_OP_ATOMIC) {
        is_issued = uct_ccbuf_issue_bytes(conn, op);
    } else if (op->type == UCT_CCBUF_OP_FLUSH) {
        is_issued = uct_ccbuf_issue_mark(conn, op);
    } else if (op->type == UCT_CCBUF_OP_CHECK) {
        is_issued = uct_ccbuf_issue_check(conn, op);
    } else if (op->is_direct) {
        is_issued = uct_ccbuf_issue_nic_atomic(conn, op);
    } else {
        is_issued = uct_ccbuf_issue_cpu_atomic(conn, op);
    }

    if (is_issued) {
        uct_ccbuf_op_issued(conn, op);
    }

    return is_issued;
}

int uct_ccbuf_issue_start(uct_ccbuf_op_t *op)
{
    uct_ccbuf_conn_t *conn = op->ep->conn;

    int is_issued = ucs_list_is_empty(&conn->queue) &&
                    uct_ccbuf_issue(conn, op);

    if (!is_issued) {
        ucs_list_add_tail(&conn->queue, &op->in_queue);
        uct_ccbuf_watchdog_add(conn);
        conn->gate |= UCT_CCBUF_GATE_QUEUE;
        conn->is_stalled = 1;
        uct_ccbuf_lease_pump(conn);
    }

    uct_ccbuf_conn_end_batch(conn);
    return is_issued;
}

void uct_ccbuf_issue_start_first(uct_ccbuf_op_t *op)
{
    uct_ccbuf_conn_t *conn = op->ep->conn;

    ucs_list_add_head(&conn->queue, &op->in_queue);
    uct_ccbuf_watchdog_add(conn);
    uct_ccbuf_conn_pump(conn);
}

/* Staging is taken only now, so that it is never held while a peer is awaited
 */
static int
uct_ccbuf_issue_read_lease(uct_ccbuf_conn_t *conn, uct_ccbuf_piece_t *piece)
{
    uct_ccbuf_wr_t wr;

    if (piece->op == NULL) {
        uct_ccbuf_piece_finish(conn, piece);
        return 1;
    }

    if (!uct_ccbuf_rc_can_post(conn->link, 1) ||
        !uct_ccbuf_issue_can_stage(conn, &piece->local)) {
        return 0;
    }

    uct_ccbuf_conn_begin_batch(conn);
    piece->type = UCT_CCBUF_PIECE_READ;
    ucs_list_del(&piece->in_conn);
    ucs_list_add_tail(&conn->posted, &piece->in_conn);

    wr = uct_ccbuf_issue_lease_wr(conn, UCT_CCBUF_WR_READ, piece->lease);
    uct_ccbuf_issue_post(conn, piece, &wr);
    return 1;
}

int uct_ccbuf_issue_pump(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_piece_t *piece, *next;
    uct_ccbuf_op_t *op;
    size_t remaining;

    ucs_list_for_each_safe(piece, next, &conn->filled, in_conn) {
        if (!uct_ccbuf_issue_read_lease(conn, piece)) {
            return 0;
        }
    }

    while (!ucs_list_is_empty(&conn->queue)) {
        op        = ucs_list_head(&conn->queue, uct_ccbuf_op_t, in_queue);
        remaining = op->remaining;
        if (!uct_ccbuf_issue(conn, op)) {
            conn->tx.has_turn &= op->remaining == remaining;
            return 0;
        }

        conn->tx.has_turn = 0;
    }

    return 1;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Frames, through the NIC and the real receive path, into a connected iface
 * that has operations outstanding. The peer sends whatever the input says; when
 * sealed it signs them, as a faulty holder of the job key would, or forges
 * them, as the host would. Memory may change only where a key or a get allows
 * it, and never by a forgery. Each operation must complete exactly once, and
 * all credits must come back.
 */

#include "config.h"

#include "arena.h"
#include "node.h"

#include <uct/ib/ccbuf/link/dispatch.h>
#include <ucs/sys/math.h>

#define MAX_STEPS          64
#define MAX_CONNECT_ROUNDS 100000

typedef struct {
    uct_completion_t comp;
    uint64_t result;
    int calls_due;
} call_t;

typedef struct {
    nodes_t *nodes;
    input_t input;
    arena_t *arena;
    uct_ccbuf_link_t *link, *peer_link;
    int is_forger;
    size_t longest_get;
    unsigned steps;
    call_t calls[MAX_STEPS];
} run_t;

typedef union {
    struct {
        uct_ccbuf_frame_hdr_t hdr;
        union {
            uct_ccbuf_frame_request_t request;
            uct_ccbuf_frame_reply_t reply;
            uct_ccbuf_frame_lease_t lease;
            uct_ccbuf_frame_grant_t grant;
            uct_ccbuf_frame_units_t units;
        };
    } UCS_S_PACKED;
    char bytes[UCT_CCBUF_MAX_FRAME];
} frame_t;

/* Mostly short, with the edges of frames and chunks in easy reach */
static size_t take_length(input_t *input, size_t max)
{
    size_t length = take(input, 1);

    if (length >= 192) {
        length = ((length - 192) << 10) + take(input, 1) - 128;
    }

    return ucs_min(length, max);
}

static void on_completion(uct_completion_t *comp)
{
    REQUIRE(--ucs_container_of(comp, call_t, comp)->calls_due == 0);
}

static size_t pack(void *dest, void *arg)
{
    memset(dest, 1, *(size_t *)arg);
    return *(size_t *)arg;
}

/* All buffers start alike, so none of these changes a byte unless misled */
static void start_operation(run_t *run, uct_ep_h ep)
{
    const arena_buffer_t *buffers = run->arena->buffers;
    uint64_t address              = (uintptr_t)buffers[ARENA_OPEN].address;
    uct_rkey_t rkey               = buffers[ARENA_OPEN].rkey;
    call_t *call                  = &run->calls[run->steps];
    unsigned choice               = take(&run->input, 1) % 6;
    size_t length                 = take_length(&run->input, ARENA_BUFFER_SIZE);
    const arena_buffer_t *local =
            &buffers[choice ? ARENA_READ_ONLY : ARENA_LOCAL];
    uct_iov_t iov       = {local->address, length, local->memh, 0, 1};
    ucs_status_t status = UCS_OK;

    call->comp = (uct_completion_t){on_completion, 1, UCS_OK};
    switch (choice) {
    case 0:
        run->longest_get = ucs_max(run->longest_get, length);
        status = uct_ep_get_zcopy(ep, &iov, 1, address, rkey, &call->comp);
        break;
    case 1:
        status = uct_ep_put_zcopy(ep, &iov, 1, address, rkey, &call->comp);
        break;
    case 2:
        status = uct_ep_atomic64_fetch(ep, UCT_ATOMIC_OP_ADD, 0, &call->result,
                                       address, rkey, &call->comp);
        break;
    case 3:
        status = uct_ep_flush(ep,
                              (length % 2) ? UCT_FLUSH_FLAG_CANCEL :
                                             UCT_FLUSH_FLAG_LOCAL,
                              &call->comp);
        break;
    case 4:
        uct_ep_fence(ep, 0);
        break;
    default:
        length = ucs_min(length, (size_t)NODE_MAX_BCOPY);
        uct_ep_am_bcopy(ep, NODE_AM_ID, pack, &length, 0);
        break;
    }

    call->calls_due = status == UCS_INPROGRESS;
}

static void compose_request(run_t *run, frame_t *frame)
{
    uct_ccbuf_frame_request_t *request = &frame->request;
    input_t *input                     = &run->input;
    const arena_buffer_t *buffer;
    unsigned type = frame->hdr.type;

    if (type <= UCT_CCBUF_FRAME_AM_CHUNK) {
        request->place.token   = take_length(input, SIZE_MAX);
        request->place.address = take_length(input, SIZE_MAX);
    } else {
        buffer = &run->arena->buffers[take(input, 1) % ARENA_BUFFERS];
        request->place.token   = buffer->token;
        request->place.address = (uintptr_t)buffer->address +
                                 take_length(input, ARENA_BUFFER_SIZE);
    }

    if ((type == UCT_CCBUF_FRAME_GET) || (type >= UCT_CCBUF_FRAME_GPU_PUT)) {
        request->get.length = take_length(input, UINT32_MAX);
    } else if (type == UCT_CCBUF_FRAME_ATOMIC) {
        request->atomic.operand = 1;
    } else if ((type != UCT_CCBUF_FRAME_PUT) &&
               (type != UCT_CCBUF_FRAME_AM_PART)) {
        request->chunk.lease  = take(input, 1) % 4;
        request->chunk.length = take_length(input, UINT32_MAX);
    }
}

/* A frame that is close to what the node expects. Returns its length. */
static size_t compose(run_t *run, frame_t *frame)
{
    const uct_ccbuf_peer_t *peer = run->link->owner;
    uct_ccbuf_rc_link_t *rc      = uct_ccbuf_rc(run->peer_link);
    input_t *input               = &run->input;
    unsigned choice              = take(input, 1);
    unsigned type                = ((choice % 16) < UCT_CCBUF_FRAME_GPU_PUT) ?
                                           (choice % 16) :
                                           (UCT_CCBUF_FRAME_GPU_PUT + (take(input, 1) % 2));
    size_t length = sizeof(frame->hdr) + uct_ccbuf_frame_fixed_size(type);

    memset(frame, 0x5a, sizeof(*frame));
    frame->hdr = (uct_ccbuf_frame_hdr_t){type,
                                         (choice & 16) ? take(input, 1) : 0, 0,
                                         peer->tx.credit.limit};
    if (type == UCT_CCBUF_FRAME_REPLY) {
        frame->reply.count = peer->tx.answered + 1 + (take(input, 1) % 4);
    } else if (type == UCT_CCBUF_FRAME_LEASE) {
        frame->lease.returned = take(input, 1) % 8;
        frame->lease.wanted   = take(input, 1) % 8;
    } else if (type == UCT_CCBUF_FRAME_GRANT) {
        frame->grant.lease = take(input, 1) % 4;
        if (run->link->caps & UCT_CCBUF_CAP_WRITE) {
            /* Any memory of the peer's that the NIC may write will do */
            frame->grant.rkey    = rc->ring.rkey;
            frame->grant.address = rc->ring.nic_address;
        }
    } else if ((type == UCT_CCBUF_FRAME_RECALL) ||
               (type == UCT_CCBUF_FRAME_RETURN)) {
        frame->units.count = take(input, 1);
    } else if (((type > UCT_CCBUF_FRAME_AM) &&
                (type < UCT_CCBUF_FRAME_REPLY)) ||
               (type >= UCT_CCBUF_FRAME_GPU_PUT)) {
        compose_request(run, frame);
    }

    length += (choice & 64) ? take_length(input, sizeof(*frame)) : 0;
    length -= ((choice >> 6) == 2) ? (take(input, 1) % length) : 0;
    length = ucs_min(length, (size_t)run->peer_link->max_packet);

    /* With a shorter length in the header, the rest of the packet is the next
     * frame */
    frame->hdr.length = length - sizeof(frame->hdr);
    if (choice & 32) {
        take_damage(input, frame,
                    ucs_min(length,
                            sizeof(frame->hdr) + sizeof(frame->request)));
    }

    return length;
}

/* It bypasses the peer's window, so the node sees any number and any ack */
static void send_datagram(run_t *run, const frame_t *frame, size_t length)
{
    uct_ccbuf_ud_link_t *ud       = uct_ccbuf_ud(run->peer_link);
    uct_ccbuf_link_iface_t *links = ud->super.iface;
    uint32_t ack                  = ud->rx.next;
    unsigned choice               = take(&run->input, 1);
    struct {
        uct_ccbuf_ud_hdr_t hdr;
        frame_t frame;
    } datagram = {{0}, *frame};

    datagram.hdr.seq = uct_ccbuf_ud(run->link)->rx.next +
                       (uint32_t)(take(&run->input, 1) % 32) - 4;
    if (choice & 32) {
        length = sizeof(uct_ccbuf_ud_sack_t);
        memset(&datagram.frame, 0, length);
        take_bytes(&run->input, &datagram.frame, 2);
    }

    length += sizeof(datagram.hdr);
    if (uct_ccbuf_ud_can_transmit(&ud->super, length)) {
        ud->rx.next = uct_ccbuf_ud(run->link)->tx.acked + (choice % 32) - 1;
        uct_ccbuf_ud_transmit(ud, links->cq.backend, &datagram.hdr, length,
                              (choice / 64) * UCT_CCBUF_UD_ASK, 0);
        ud->rx.next = ack;
    }
}

/* The node's own buffer is as long as any frame, and would hide an overrun */
static void check_parse(const void *data, size_t length)
{
    char *copy = exact_copy(data, length);
    uct_ccbuf_frame_t frame;
    size_t size;

    size = uct_ccbuf_frame_parse(copy, length, &frame);
    if (size > 0) {
        REQUIRE((frame.hdr.type < UCT_CCBUF_FRAME_LAST) && (size <= length));
        REQUIRE(((const char *)frame.payload + frame.payload_length) ==
                (copy + size));
    }

    free(copy);
}

static void send_frame(run_t *run, int lies_on_link)
{
    uct_ccbuf_link_t *link          = run->peer_link;
    uct_ccbuf_backend_t backend     = link->iface->params.backend;
    const uct_ccbuf_link_ops_t *ops = uct_ccbuf_link_ops(link);
    void *keys                      = link->keys;
    uct_ccbuf_link_tx_t tx;
    size_t length;
    frame_t frame;
    char *dest;

    length = compose(run, &frame);
    check_parse(&frame, length);
    link->keys = run->is_forger ? NULL : keys;

    /* A forgery stays out of the peer's window, which would resend it sealed */
    if ((lies_on_link || run->is_forger) && (ops == &uct_ccbuf_ud_link_ops)) {
        send_datagram(run, &frame, length);
        dest = NULL;
    } else {
        dest = ops->reserve(backend, link, length, 0, &tx);
    }

    if (dest != NULL) {
        memcpy(dest, &frame, length);
        if (lies_on_link) {
            take_damage(&run->input, dest - sizeof(uct_ccbuf_rc_credit_t),
                        sizeof(uct_ccbuf_rc_credit_t));
        }

        ops->commit(backend, link, length, 0, &tx);
    }

    link->keys = keys;
}

/* The peer's link gives credits and acknowledges, but nothing is answered */
static void discard_frames(run_t *run)
{
    const node_t *peer              = &run->nodes->peer;
    const uct_ccbuf_link_ops_t *ops = peer->links->params.ops;
    uct_ccbuf_event_t event;

    while (ops->poll(peer->links->params.backend, peer->links,
                     peer->proto->packet, &event) != UCT_CCBUF_EVENT_NONE) {
    }

    if (uct_ccbuf_link_is_open(run->peer_link)) {
        ops->send_own(run->peer_link);
    }
}

static void step(run_t *run)
{
    unsigned choice = take(&run->input, 1);
    node_t *node    = &run->nodes->node;
    unsigned turns;

    switch (choice % 8) {
    case 0:
        start_operation(run, node->ep);
        break;
    case 1:
        /* Only the real sender can fill and seal a leased chunk */
        start_operation(run, run->nodes->peer.ep);
        break;
    case 2:
        discard_frames(run);
        break;
    case 3:
        /* Up to enough turns for a lease, its use and the reply */
        for (turns = choice / 32; turns > 0; --turns) {
            node_progress(&run->nodes->peer);
            node_progress(node);
        }

        node_progress(&run->nodes->peer);
        break;
    default:
        send_frame(run, (choice % 8) == 7);
        break;
    }

    /* As the owner, as the progress thread would, or not yet */
    if (!(choice & 8)) {
        node_progress(node);
    } else if (choice & 16) {
        node_poll(node, (choice / 128) * 2 * UCT_CCBUF_BUDGET_TICK);
    }
}

static int is_connected(run_t *run)
{
    run->link      = node_link(&run->nodes->node, &run->nodes->peer);
    run->peer_link = node_link(&run->nodes->peer, &run->nodes->node);
    return (run->link != NULL) && uct_ccbuf_link_is_open(run->link) &&
           (run->peer_link != NULL) && uct_ccbuf_link_is_open(run->peer_link);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static arena_t arenas[NODE_PAIRS];
    run_t run       = {.input = {data, size}};
    nodes_t *nodes  = nodes_take(&run.input);
    unsigned rounds = 0;
    unsigned i;

    run.nodes     = nodes;
    run.is_forger = ((take(&run.input, 1) % 4) == 3) && nodes->is_sealed;
    run.arena     = &arenas[nodes->index];
    if (run.arena->buffers[0].address == NULL) {
        arena_init(run.arena, nodes->pair.domain.md);
    }

    while (!is_connected(&run)) {
        REQUIRE(++rounds < MAX_CONNECT_ROUNDS);
        node_greet(&nodes->node, &nodes->peer);
        node_progress(&nodes->peer);
        node_progress(&nodes->node);
    }

    node_greet(&nodes->peer, &nodes->node);
    for (;
         (run.steps < MAX_STEPS) && (run.input.left > 0) && is_connected(&run);
         ++run.steps) {
        step(&run);
    }

    nodes_reset(nodes);
    arena_check(run.arena, run.is_forger ? 0 : ARENA_BUFFER_SIZE,
                run.is_forger ? 0 : run.longest_get);
    for (i = 0; i < run.steps; ++i) {
        REQUIRE(run.calls[i].calls_due == 0);
    }

    return 0;
}

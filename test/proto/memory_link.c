/* SPDX-License-Identifier: BSD-3-Clause */

/* The operations of a link in memory. They assert the rules of link.h. */

#include "config.h"

#include "memory_link.h"

#include <uct/ib/ccbuf/link/dispatch.h>


memory_link_t *memory_link_find(node_t *node, uint64_t iface_id)
{
    uct_ccbuf_link_t *link;

    ucs_list_for_each(link, &node->iface.super.links, in_links) {
        if (link->addr->iface_id == iface_id) {
            return memory_link(link);
        }
    }

    return NULL;
}

arrival_t *memory_link_arrive(node_t *node, memory_link_t *link,
                              const void *data, size_t length)
{
    arrival_t *arrival = fabric_alloc(sizeof(*arrival) +
                                      ((link != NULL) && node->config.merges ?
                                               node->config.max_packet :
                                               length));

    arrival->link   = link;
    arrival->length = length;
    memcpy(arrival->data, data, length);
    ucs_list_add_tail(&node->arrivals, &arrival->in_node);
    return arrival;
}

static int memory_has_room(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                           size_t length, int posts)
{
    assert(link->iface->lock.is_held && (length <= link->max_packet));
    assert(link->handshake.state >= UCT_CCBUF_STATE_UP);
    return (link->handshake.state != UCT_CCBUF_STATE_DOWN) &&
           !node_of(link->iface)->faults.lacks_room &&
           !(node_of(link->iface)->faults.lacks_credit && (length > 0)) &&
           ((memory_link(link)->num_work + posts) <
            node_of(link->iface)->config.room);
}

static void memory_push(uct_ccbuf_link_t *link)
{
    work_t *work;

    ucs_list_for_each(work, &memory_link(link)->work, in_link) {
        if (work->state == WORK_BATCHED) {
            work->state = WORK_POSTED;
        }
    }
}

static void
memory_queue(uct_ccbuf_link_t *link, work_type_t type, const uct_ccbuf_wr_t *wr)
{
    size_t length = (wr->flags & UCT_CCBUF_WR_INLINE) ? wr->length : 0;
    work_t *work  = fabric_alloc(sizeof(*work) + length);

    assert(memory_has_room(0, link, 0, 0));
    work->type   = type;
    work->number = ++memory_link(link)->next_number;
    work->wr     = *wr;
    if (length > 0) {
        memcpy(work->data, wr->data, length);
    }

    ucs_list_add_tail(&memory_link(link)->work, &work->in_link);
    ++memory_link(link)->num_work;
    if (!(wr->flags & UCT_CCBUF_WR_BATCH)) {
        memory_push(link);
    }
}

static void *memory_reserve(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                            size_t length, unsigned flags,
                            uct_ccbuf_link_tx_t *tx)
{
    static char packet[UCT_CCBUF_MAX_FRAME];

    tx->data = memory_has_room(backend, link, length, 0) ? packet : NULL;
    return tx->data;
}

static void memory_commit(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                          size_t length, unsigned flags,
                          const uct_ccbuf_link_tx_t *tx)
{
    node_t *node = node_of(link->iface);
    uct_ccbuf_frame_t frame;
    size_t offset, size;
    const char *start;

    for (offset = 0; offset < length; offset += size) {
        start = UCS_PTR_BYTE_OFFSET(tx->data, offset);
        size  = uct_ccbuf_frame_parse(start, length - offset, &frame);
        assert(size > 0);
        node->callbacks.on_frame(node->callbacks.arg, start, size);
        ++node->stats.frames[frame.hdr.type];
    }

    ++node->stats.packets;
    ++memory_link(link)->sent;
    memory_queue(link, WORK_PACKET,
                 &(uct_ccbuf_wr_t){.flags = UCT_CCBUF_WR_INLINE |
                                            (flags & UCT_CCBUF_LINK_BATCH),
                                   .data   = tx->data,
                                   .length = length});
}

static int memory_can_post(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link)
{
    assert(link->caps != 0);
    return memory_has_room(backend, link, 0, 0);
}

static void memory_post(uct_ccbuf_backend_t backend, uct_ccbuf_link_t *link,
                        const uct_ccbuf_wr_t *wr)
{
    static const unsigned needs[UCT_CCBUF_WR_MARK + 1] = {
            [UCT_CCBUF_WR_WRITE]        = UCT_CCBUF_CAP_WRITE,
            [UCT_CCBUF_WR_READ]         = UCT_CCBUF_CAP_READ,
            [UCT_CCBUF_WR_FETCH_ADD]    = UCT_CCBUF_CAP_FETCH_ADD,
            [UCT_CCBUF_WR_COMPARE_SWAP] = UCT_CCBUF_CAP_COMPARE_SWAP};

    assert(link->caps & needs[wr->opcode]);
    memory_queue(link, WORK_RDMA, wr);
}

/* The NIC in memory starts nothing before earlier RDMA has ended */
static void memory_fence(uct_ccbuf_link_t *link)
{
}

static int memory_mark(uct_ccbuf_link_t *link, uct_ccbuf_mark_type_t type,
                       uint32_t *mark_p)
{
    if (!memory_has_room(0, link, 0, 0)) {
        return 0;
    }

    /* An empty packet that waits for the peer's poll */
    if (type == UCT_CCBUF_MARK_TAKEN) {
        memory_queue(link, WORK_PACKET, &(uct_ccbuf_wr_t){0});
        ++memory_link(link)->sent;
    } else {
        memory_queue(link, WORK_MARK, &(uct_ccbuf_wr_t){0});
    }
    *mark_p = memory_link(link)->next_number;
    return 1;
}

static int memory_has_passed(const uct_ccbuf_link_t *link, uint32_t mark)
{
    ucs_list_link_t *work = &memory_link(link)->work;

    return ucs_list_is_empty(work) ||
           (ucs_list_head(work, work_t, in_link)->number > mark);
}

static int memory_has_arrived(const uct_ccbuf_link_t *link)
{
    return memory_link(link)->num_work == 0;
}

static int memory_is_quiet(uct_ccbuf_link_t *link, int ask)
{
    const work_t *work;

    ucs_list_for_each(work, &memory_link(link)->work, in_link) {
        if (work->type == WORK_RDMA) {
            return 0;
        }
    }

    return 1;
}

/* The oldest completion, or any if they are shuffled; or NULL */
static work_t *memory_next_completion(node_t *node, uct_ccbuf_link_t **link_p)
{
    work_t *chosen = NULL, *work;
    unsigned count = 0;
    uct_ccbuf_link_t *link;

    ucs_list_for_each(link, &node->iface.super.links, in_links) {
        ucs_list_for_each(work, &memory_link(link)->work, in_link) {
            if ((work->state == WORK_COMPLETE) &&
                (fabric_random(++count) == 0)) {
                chosen  = work;
                *link_p = link;
            }

            if (!node->config.shuffles) {
                break;
            }
        }
    }

    return chosen;
}

static uct_ccbuf_event_type_t
memory_receive(node_t *node, void *buffer, uct_ccbuf_event_t *event)
{
    arrival_t *arrival  = uct_ccbuf_list_pop(&node->arrivals, arrival_t,
                                             in_node);
    memory_link_t *link = arrival->link;

    if (link == NULL) {
        memory_control_receive(node, arrival);
    } else {
        link->received += arrival->packets;
        memory_link_acknowledge(link, arrival->last_number);
        memcpy(buffer, arrival->data, arrival->length);
        *event = (uct_ccbuf_event_t){&link->super, buffer, arrival->length};
    }

    free(arrival);
    return (link == NULL) ? UCT_CCBUF_EVENT_INTERNAL : UCT_CCBUF_EVENT_PACKET;
}

static uct_ccbuf_event_type_t
memory_poll(uct_ccbuf_backend_t backend, uct_ccbuf_link_iface_t *iface,
            void *buffer, uct_ccbuf_event_t *event)
{
    node_t *node    = node_of(iface);
    int has_arrival = !ucs_list_is_empty(&node->arrivals);
    work_t *work    = NULL;

    assert(iface->lock.is_held);
    if (!node->faults.holds_completions && (!has_arrival || fabric_random(2))) {
        work = memory_next_completion(node, &event->link);
    }

    if (work == NULL) {
        return has_arrival ? memory_receive(node, buffer, event) :
                             UCT_CCBUF_EVENT_NONE;
    }

    event->data = work->wr.context;
    --memory_link(event->link)->num_work;
    ucs_list_del(&work->in_link);
    free(work);
    uct_ccbuf_link_iface_resume(iface);
    return UCT_CCBUF_EVENT_SENT;
}

int memory_link_peek(const uct_ccbuf_link_iface_t *iface)
{
    uct_ccbuf_link_t *link;

    return !ucs_list_is_empty(&node_of(iface)->arrivals) ||
           (memory_next_completion(node_of(iface), &link) != NULL);
}

/* A poll acknowledges at once, so nothing is ever owed */
static void memory_owe_ack(uct_ccbuf_link_t *link)
{
}

static int memory_send_own(uct_ccbuf_link_t *link)
{
    return 1;
}

static void memory_probe(uct_ccbuf_link_t *link, uct_ccbuf_time_t silence)
{
    uint32_t mark;

    if (memory_link(link)->num_work == 0) {
        memory_mark(link, UCT_CCBUF_MARK_ALIVE, &mark);
    }
}

static void memory_count(const uct_ccbuf_link_t *link, uint16_t *sent_p,
                         uint16_t *received_p)
{
    *sent_p     = memory_link(link)->sent;
    *received_p = memory_link(link)->received;
}

static void
memory_describe(const uct_ccbuf_link_t *link, ucs_string_buffer_t *text)
{
    ucs_string_buffer_appendf(text, "%u requests", memory_link(link)->num_work);
}

static void memory_stop(uct_ccbuf_link_t *link)
{
    arrival_t *arrival, *next;

    uct_ccbuf_timer_stop(&link->iface->alarm.timers,
                         &memory_link(link)->timeout);
    ucs_list_for_each_safe(arrival, next, &node_of(link->iface)->arrivals,
                           in_node) {
        if (arrival->link == memory_link(link)) {
            ucs_list_del(&arrival->in_node);
            free(arrival);
        }
    }
}

const uct_ccbuf_link_ops_t memory_link_ops = {
        .name        = "memory",
        .size        = sizeof(memory_link_t),
        .has_room    = memory_has_room,
        .reserve     = memory_reserve,
        .commit      = memory_commit,
        .push        = memory_push,
        .can_post    = memory_can_post,
        .post        = memory_post,
        .fence       = memory_fence,
        .mark        = memory_mark,
        .has_passed  = memory_has_passed,
        .has_arrived = memory_has_arrived,
        .is_quiet    = memory_is_quiet,
        .poll        = memory_poll,
        .owe_ack     = memory_owe_ack,
        .send_own    = memory_send_own,
        .probe       = memory_probe,
        .count       = memory_count,
        .describe    = memory_describe,
        .stop        = memory_stop,
};

/* SPDX-License-Identifier: BSD-3-Clause */

/* Carries out what links in memory have queued */

#include "config.h"

#include "memory_link.h"
#include "nic_memory.h"


/* NULL if it is gone */
static memory_link_t *memory_other_end(const memory_link_t *link)
{
    node_t *peer = fabric_find(link->super.addr->iface_id);
    memory_link_t *other;

    other = (peer != NULL) ? memory_link_find(peer, link->super.iface->id) :
                             NULL;
    return ((other != NULL) &&
            (other->super.handshake.id == link->super.handshake.peer_id)) ?
                   other :
                   NULL;
}

void memory_link_acknowledge(const memory_link_t *receiver, uint32_t number)
{
    memory_link_t *sender = memory_other_end(receiver);
    work_t *work;

    if (sender == NULL) {
        return;
    }

    ucs_list_for_each(work, &sender->work, in_link) {
        if ((work->state == WORK_UNACKED) && (work->number <= number)) {
            work->state = WORK_COMPLETE;
        }
    }
}

static void memory_send_packet(memory_link_t *to, const work_t *work)
{
    node_t *node       = node_of(to->super.iface);
    arrival_t *arrival = ucs_list_is_empty(&node->arrivals) ?
                                 NULL :
                                 ucs_list_tail(&node->arrivals, arrival_t,
                                               in_node);

    if (node->config.merges && (arrival != NULL) && (arrival->link == to) &&
        ((arrival->length + work->wr.length) <= node->config.max_packet)) {
        memcpy(arrival->data + arrival->length, work->data, work->wr.length);
        arrival->length += work->wr.length;
        ++node->stats.merged;
    } else {
        arrival = memory_link_arrive(node, to, work->data, work->wr.length);
    }

    ++arrival->packets;
    arrival->last_number = work->number;
}

static void
memory_do_atomic(const uct_ccbuf_wr_t *wr, uint64_t *word, void *old)
{
    memcpy(old, word, sizeof(*word));
    if (wr->opcode == UCT_CCBUF_WR_FETCH_ADD) {
        *word += wr->operand;
    } else if (*word == wr->compare) {
        *word = wr->operand;
    }
}

static void memory_do_rdma(node_t *node, const node_t *peer, work_t *work)
{
    const uct_ccbuf_wr_t *wr = &work->wr;
    int is_write             = wr->opcode == UCT_CCBUF_WR_WRITE;
    char *local, *remote;

    local  = (wr->flags & UCT_CCBUF_WR_INLINE) ?
                     work->data :
                     nic_memory_find(&node->device, wr->lkey,
                                     (uintptr_t)wr->data, wr->length);
    remote = nic_memory_find(&peer->device, wr->rkey, wr->remote_address,
                             wr->length);
    if ((local == NULL) || (remote == NULL)) {
        ucs_error("the NIC does not reach the %s memory of a request",
                  (local == NULL) ? "local" : "remote");
    } else if (is_write || (wr->opcode == UCT_CCBUF_WR_READ)) {
        memcpy(is_write ? remote : local, is_write ? local : remote,
               wr->length);
        *(is_write ? remote : local) ^= node->faults.corrupts;
        node->faults.corrupts = 0;
    } else {
        memory_do_atomic(wr, (uint64_t *)remote, local);
        ++node->stats.nic_atomics;
    }
}

/* Where writes are not ordered, a packet may overtake them */
static work_t *memory_next_work(memory_link_t *link)
{
    int may_overtake = !(link->super.caps & UCT_CCBUF_CAP_ORDERED_WRITES);
    work_t *first    = NULL, *work;

    ucs_list_for_each(work, &link->work, in_link) {
        if (work->state != WORK_POSTED) {
            continue;
        }

        first = (first != NULL) ? first : work;
        if (!may_overtake || (work->type == WORK_MARK)) {
            break;
        } else if (work->type == WORK_PACKET) {
            return work;
        }
    }

    return first;
}

static unsigned memory_run_link(memory_link_t *link, unsigned most)
{
    node_t *node         = node_of(link->super.iface);
    memory_link_t *other = memory_other_end(link);
    unsigned count;
    work_t *work;

    if ((other == NULL) && (link->num_work > 0)) {
        uct_ccbuf_alarm_start(&node->iface.super.alarm, &link->timeout,
                              node->iface.super.params.peer_timeout);
    }

    for (count = 0; (other != NULL) && (count < most) &&
                    ((work = memory_next_work(link)) != NULL);
         ++count) {
        work->state = WORK_COMPLETE;
        if (work->type == WORK_RDMA) {
            memory_do_rdma(node, node_of(other->super.iface), work);
        } else if (work->type == WORK_PACKET) {
            memory_send_packet(other, work);
            work->state = ((link->super.caps == 0) || (work->wr.length == 0)) ?
                                  WORK_UNACKED :
                                  WORK_COMPLETE;
        }
    }

    return count;
}

unsigned node_run_nic(node_t *node, unsigned count)
{
    unsigned total = 0;
    uct_ccbuf_link_t *link;

    if (!node->faults.holds_sends && !node->faults.is_dead) {
        ucs_list_for_each(link, &node->iface.super.links, in_links) {
            total += memory_run_link(memory_link(link), count);
        }
    }

    return total;
}

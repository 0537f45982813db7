/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * copy_queue.h with no threads. Jobs finish in a random order, as their node
 * makes progress, unless the test holds them.
 */

#include "config.h"

#include "memory_link.h"

struct uct_ccbuf_copy_queue {
    unsigned threads;
    ucs_list_link_t jobs;
};


static node_t *memory_copies_node(const uct_ccbuf_copy_queue_t *queue)
{
    node_t *node;

    ucs_list_for_each(node, &fabric_nodes, in_fabric) {
        if (node->iface.copies.queue == queue) {
            return node;
        }
    }

    abort();
}

ucs_status_t
uct_ccbuf_copy_queue_create(unsigned threads, uct_ccbuf_copy_queue_t **queue_p)
{
    *queue_p            = fabric_alloc(sizeof(**queue_p));
    (*queue_p)->threads = threads;
    ucs_list_head_init(&(*queue_p)->jobs);
    return UCS_OK;
}

void uct_ccbuf_copy_queue_destroy(uct_ccbuf_copy_queue_t *queue)
{
    assert(ucs_list_is_empty(&queue->jobs));
    free(queue);
}

int uct_ccbuf_copy_queue_has_threads(const uct_ccbuf_copy_queue_t *queue)
{
    return queue->threads > 0;
}

void uct_ccbuf_copy_queue_run(uct_ccbuf_copy_queue_t *queue,
                              uct_ccbuf_copy_job_t *job)
{
    uct_ccbuf_copy_job_run(job, UCT_CCBUF_RUNNER_LOCKED);
}

/* The newest is first, so that a held queue is drained in the wrong order */
void uct_ccbuf_copy_queue_submit(uct_ccbuf_copy_queue_t *queue,
                                 uct_ccbuf_copy_job_t *job)
{
    job->is_done = 0;
    ucs_list_add_head(&queue->jobs, &job->in_queue);
    ++memory_copies_node(queue)->stats.copies_shared;
}

void uct_ccbuf_copy_queue_finish(uct_ccbuf_copy_queue_t *queue,
                                 uct_ccbuf_copy_job_t *job)
{
    ucs_list_del(&job->in_queue);
    uct_ccbuf_copy_queue_run(queue, job);
}

int uct_ccbuf_copy_queue_help(uct_ccbuf_copy_queue_t *queue)
{
    node_t *node = memory_copies_node(queue);
    uct_ccbuf_copy_job_t *job, *next;

    assert(!node->iface.super.lock.is_held);
    if (node->faults.holds_copies_for > 0) {
        --node->faults.holds_copies_for;
        return 1;
    }

    ucs_list_for_each_safe(job, next, &queue->jobs, in_queue) {
        if (!node->faults.holds_copies && (fabric_random(3) == 0)) {
            uct_ccbuf_copy_queue_finish(queue, job);
        }
    }

    return 1;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "copy_queue.h"
#include "copy_threads.h"

#include <ucs/debug/log_def.h>
#include <ucs/memory/spin.h>

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

#define UCT_CCBUF_COPY_POOL_INITIALIZER \
    {.life_lock = PTHREAD_MUTEX_INITIALIZER, \
     .queues    = UCS_LIST_INITIALIZER(&uct_ccbuf_copy_pool.queues, \
                                       &uct_ccbuf_copy_pool.queues)}


struct uct_ccbuf_copy_queue {
    unsigned threads; /* The most that it may start; with 0, none serves it */
    unsigned generation;
    unsigned helpers; /* Atomic. The threads that are running a job to help. */
    ucs_list_link_t in_pool;

    ucs_spin_t lock; /* Of the fields below; never held during a copy */
    ucs_list_link_t jobs; /* That nobody has started */
    unsigned waiting; /* How many; may be read without the lock */
};


typedef struct {
    pthread_mutex_t life_lock; /* Taken first, to start or stop threads */
    ucs_spin_t lock; /* Of queues. An iface takes it only to open and close. */
    ucs_list_link_t queues; /* Those with threads; the next to serve is first */
} uct_ccbuf_copy_pool_t;


static uct_ccbuf_copy_pool_t uct_ccbuf_copy_pool =
        UCT_CCBUF_COPY_POOL_INITIALIZER;

/* Counts forks, in the child */
static unsigned uct_ccbuf_copy_generation;


static unsigned
uct_ccbuf_copy_queue_waiting(const uct_ccbuf_copy_queue_t *queue)
{
    return __atomic_load_n(&queue->waiting, __ATOMIC_RELAXED);
}

/* Takes this job out of the queue, or with NULL the oldest. Returns NULL if
 * another thread was first. */
static uct_ccbuf_copy_job_t *
uct_ccbuf_copy_queue_take(uct_ccbuf_copy_queue_t *queue,
                          uct_ccbuf_copy_job_t *job)
{
    ucs_spin_take(&queue->lock);
    if ((job == NULL) && !ucs_list_is_empty(&queue->jobs)) {
        job = ucs_list_head(&queue->jobs, uct_ccbuf_copy_job_t, in_queue);
    }

    if ((job == NULL) || !job->is_waiting) {
        ucs_spin_release(&queue->lock);
        return NULL;
    }

    job->is_waiting = 0;
    ucs_list_del(&job->in_queue);
    __atomic_store_n(&queue->waiting, queue->waiting - 1, __ATOMIC_RELAXED);
    ucs_spin_release(&queue->lock);

    if (queue->threads > 0) {
        uct_ccbuf_copy_threads_work_taken();
    }

    return job;
}

/* What a pool thread does whenever a job waits */
static void uct_ccbuf_copy_queue_serve(unsigned thread)
{
    uct_ccbuf_copy_job_t *job = NULL;
    uct_ccbuf_copy_queue_t *queue;

    ucs_spin_take(&uct_ccbuf_copy_pool.lock);
    ucs_list_for_each(queue, &uct_ccbuf_copy_pool.queues, in_pool) {
        job = (uct_ccbuf_copy_queue_waiting(queue) > 0) ?
                      uct_ccbuf_copy_queue_take(queue, NULL) :
                      NULL;
        if (job != NULL) {
            ucs_list_del(&queue->in_pool);
            ucs_list_add_tail(&uct_ccbuf_copy_pool.queues, &queue->in_pool);
            break;
        }
    }

    ucs_spin_release(&uct_ccbuf_copy_pool.lock);

    if (job != NULL) {
        uct_ccbuf_copy_job_run(job, UCT_CCBUF_RUNNER_POOL + thread);
    }
}

ucs_status_t
uct_ccbuf_copy_queue_create(unsigned threads, uct_ccbuf_copy_queue_t **queue_p)
{
    uct_ccbuf_copy_queue_t *queue = calloc(1, sizeof(*queue));

    if (queue == NULL) {
        ucs_error("failed to allocate an iface's queue of copies");
        return UCS_ERR_NO_MEMORY;
    }

    queue->threads    = (threads == UCT_CCBUF_COPY_THREADS_AUTO) ?
                                uct_ccbuf_copy_threads_auto() :
                                threads;
    queue->generation = uct_ccbuf_copy_generation;
    ucs_list_head_init(&queue->jobs);
    assert(queue->threads <= UCT_CCBUF_MAX_COPY_THREADS);

    if (queue->threads > 0) {
        pthread_mutex_lock(&uct_ccbuf_copy_pool.life_lock);
        ucs_spin_take(&uct_ccbuf_copy_pool.lock);
        ucs_list_add_tail(&uct_ccbuf_copy_pool.queues, &queue->in_pool);
        ucs_spin_release(&uct_ccbuf_copy_pool.lock);
        pthread_mutex_unlock(&uct_ccbuf_copy_pool.life_lock);
    }

    *queue_p = queue;
    return UCS_OK;
}

void uct_ccbuf_copy_queue_destroy(uct_ccbuf_copy_queue_t *queue)
{
    int is_last;

    if ((queue->threads > 0) &&
        (queue->generation == uct_ccbuf_copy_generation)) {
        assert(uct_ccbuf_copy_queue_waiting(queue) == 0);
        pthread_mutex_lock(&uct_ccbuf_copy_pool.life_lock);
        ucs_spin_take(&uct_ccbuf_copy_pool.lock);
        ucs_list_del(&queue->in_pool);
        is_last = ucs_list_is_empty(&uct_ccbuf_copy_pool.queues);
        ucs_spin_release(&uct_ccbuf_copy_pool.lock);

        if (is_last) {
            uct_ccbuf_copy_threads_stop();
        }

        pthread_mutex_unlock(&uct_ccbuf_copy_pool.life_lock);
    }

    free(queue);
}

unsigned uct_ccbuf_copy_queue_max_threads(const uct_ccbuf_copy_queue_t *queue)
{
    return queue->threads;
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

void uct_ccbuf_copy_queue_submit(uct_ccbuf_copy_queue_t *queue,
                                 uct_ccbuf_copy_job_t *job)
{
    job->is_done    = 0;
    job->is_waiting = 1;

    ucs_spin_take(&queue->lock);
    ucs_list_add_tail(&queue->jobs, &job->in_queue);
    __atomic_store_n(&queue->waiting, queue->waiting + 1, __ATOMIC_RELAXED);
    ucs_spin_release(&queue->lock);

    if (queue->threads > 0) {
        uct_ccbuf_copy_threads_work_added();
    }
}

int uct_ccbuf_copy_queue_help(uct_ccbuf_copy_queue_t *queue)
{
    unsigned waiting = uct_ccbuf_copy_queue_waiting(queue);
    uct_ccbuf_copy_job_t *job;
    unsigned others;

    /* A child would write to its parent's staging, with its parent's nonces */
    if ((waiting == 0) || (queue->generation != uct_ccbuf_copy_generation)) {
        return 0;
    }

    if ((uct_ccbuf_copy_threads_count() < queue->threads) &&
        (pthread_mutex_trylock(&uct_ccbuf_copy_pool.life_lock) == 0)) {
        uct_ccbuf_copy_threads_start(waiting, queue->threads,
                                     uct_ccbuf_copy_queue_serve);
        pthread_mutex_unlock(&uct_ccbuf_copy_pool.life_lock);
    }

    job = uct_ccbuf_copy_queue_take(queue, NULL);
    if (job == NULL) {
        return 0;
    }

    others = __atomic_fetch_add(&queue->helpers, 1, __ATOMIC_RELAXED);
    uct_ccbuf_copy_job_run(job, UCT_CCBUF_RUNNER_HELPER + (others > 0));
    __atomic_fetch_sub(&queue->helpers, 1, __ATOMIC_RELAXED);
    return 1;
}

void uct_ccbuf_copy_queue_finish(uct_ccbuf_copy_queue_t *queue,
                                 uct_ccbuf_copy_job_t *job)
{
    unsigned turns = 0;

    if (uct_ccbuf_copy_queue_take(queue, job) != NULL) {
        uct_ccbuf_copy_queue_run(queue, job);
    }

    while (!uct_ccbuf_copy_job_is_done(job)) {
        ucs_spin_wait(&turns);
    }
}

void uct_ccbuf_copy_queue_disown(void)
{
    ++uct_ccbuf_copy_generation;
    uct_ccbuf_copy_pool = (uct_ccbuf_copy_pool_t)
            UCT_CCBUF_COPY_POOL_INITIALIZER;
    uct_ccbuf_copy_threads_disown();
}

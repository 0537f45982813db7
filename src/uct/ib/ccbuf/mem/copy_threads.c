/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "copy_threads.h"
#include "copy_job.h"

#include <uct/ib/ccbuf/hw/own_thread.h>
#include <ucs/debug/log_def.h>
#include <ucs/memory/spin.h>
#include <ucs/sys/cores.h>

#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <time.h>

/* With the owner, these fill a 400 Gb/s link at 6 GB/s each */
#define UCT_CCBUF_COPY_AUTO_THREADS 8

/* About what a sleep and a wake-up cost, and the time between two chunks */
#define UCT_CCBUF_COPY_SPIN_NSEC 20000

#define UCT_CCBUF_COPY_RETRY_NSEC 1000000000ul

#define UCT_CCBUF_COPY_LOAD(_field) \
    __atomic_load_n(&uct_ccbuf_copy_threads._field, __ATOMIC_SEQ_CST)

#define UCT_CCBUF_COPY_ADD(_field, _amount) \
    __atomic_add_fetch(&uct_ccbuf_copy_threads._field, _amount, \
                       __ATOMIC_SEQ_CST)


typedef struct {
    /* Changed only to start and to stop */
    pthread_t ids[UCT_CCBUF_MAX_COPY_THREADS];
    uct_ccbuf_copy_serve_t serve;
    uint64_t retry_time;
    int count; /* Atomic */
    int is_stopping; /* Atomic */

    /*
     * Atomic. A thread counts itself as a sleeper and then looks for work, and
     * whoever adds work then looks for sleepers. So one sees the other.
     */
    _Alignas(64) int work; /* Briefly negative, if it is taken at once */
    int spinners;
    int sleepers; /* Whoever counts another thread out posts the semaphore */
    sem_t wake_up;
} uct_ccbuf_copy_threads_t;


static uct_ccbuf_copy_threads_t uct_ccbuf_copy_threads;


static uint64_t uct_ccbuf_copy_threads_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000000000ul) + now.tv_nsec;
}

unsigned uct_ccbuf_copy_threads_auto(void)
{
    return ucs_cores_count(UCT_CCBUF_COPY_AUTO_THREADS + 1) - 1;
}

static int uct_ccbuf_copy_threads_are_needed(void)
{
    return (UCT_CCBUF_COPY_LOAD(work) > 0) || UCT_CCBUF_COPY_LOAD(is_stopping);
}

/* Returns whether there was one */
static int uct_ccbuf_copy_threads_count_sleeper_out(void)
{
    int sleepers = UCT_CCBUF_COPY_LOAD(sleepers);

    while ((sleepers > 0) &&
           !__atomic_compare_exchange_n(&uct_ccbuf_copy_threads.sleepers,
                                        &sleepers, sleepers - 1, 0,
                                        __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
    }

    return sleepers > 0;
}

static int uct_ccbuf_copy_threads_wake_one(void)
{
    return uct_ccbuf_copy_threads_count_sleeper_out() &&
           (sem_post(&uct_ccbuf_copy_threads.wake_up) == 0);
}

static void uct_ccbuf_copy_threads_idle(void)
{
    uint64_t end = uct_ccbuf_copy_threads_now() + UCT_CCBUF_COPY_SPIN_NSEC;
    int is_needed;

    UCT_CCBUF_COPY_ADD(spinners, 1);
    while (!(is_needed = uct_ccbuf_copy_threads_are_needed()) &&
           (uct_ccbuf_copy_threads_now() < end)) {
        ucs_spin_pause();
    }

    UCT_CCBUF_COPY_ADD(spinners, -1);
    if (is_needed) {
        return;
    }

    UCT_CCBUF_COPY_ADD(sleepers, 1);
    if (!uct_ccbuf_copy_threads_are_needed() ||
        !uct_ccbuf_copy_threads_count_sleeper_out()) {
        while (sem_wait(&uct_ccbuf_copy_threads.wake_up) != 0) {
        }
    }
}

static void *uct_ccbuf_copy_threads_main(void *arg)
{
    cpu_set_t mask[UCS_CORES_CPU_SETS];

    pthread_setname_np(pthread_self(), "ccbuf-copy");

    /* The thread that started this one may be pinned to a single core */
    if (sched_getaffinity(getpid(), sizeof(mask), mask) == 0) {
        sched_setaffinity(0, sizeof(mask), mask);
    }

    while (!UCT_CCBUF_COPY_LOAD(is_stopping)) {
        if (UCT_CCBUF_COPY_LOAD(work) > 0) {
            uct_ccbuf_own_thread_begin_work();
            uct_ccbuf_copy_threads.serve((uintptr_t)arg);
            uct_ccbuf_own_thread_end_work();
        } else {
            uct_ccbuf_copy_threads_idle();
        }
    }

    return NULL;
}

unsigned uct_ccbuf_copy_threads_count(void)
{
    return UCT_CCBUF_COPY_LOAD(count);
}

void uct_ccbuf_copy_threads_start(unsigned count, unsigned limit,
                                  uct_ccbuf_copy_serve_t serve)
{
    unsigned index = uct_ccbuf_copy_threads_count();
    uint64_t now   = uct_ccbuf_copy_threads_now();
    int error;

    if (now < uct_ccbuf_copy_threads.retry_time) {
        return;
    }

    if (index == 0) {
        uct_ccbuf_copy_threads.serve = serve;
        sem_init(&uct_ccbuf_copy_threads.wake_up, 0, 0);
    }

    for (; (count > 0) && (index < limit); --count, ++index) {
        error = uct_ccbuf_own_thread_create(&uct_ccbuf_copy_threads.ids[index],
                                            uct_ccbuf_copy_threads_main,
                                            (void *)(uintptr_t)index);
        if (error != 0) {
            ucs_diag("pthread_create() of a copy thread failed: %s; bulk data "
                     "has %u of %u, so raise ulimit -u or lower "
                     "UCX_CCBUF_THREADS",
                     strerror(error), index, limit);
            uct_ccbuf_copy_threads.retry_time = now + UCT_CCBUF_COPY_RETRY_NSEC;
            return;
        }

        UCT_CCBUF_COPY_ADD(count, 1);
    }
}

void uct_ccbuf_copy_threads_stop(void)
{
    UCT_CCBUF_COPY_ADD(is_stopping, 1);
    while (uct_ccbuf_copy_threads_wake_one()) {
    }

    while (uct_ccbuf_copy_threads_count() > 0) {
        pthread_join(uct_ccbuf_copy_threads.ids[UCT_CCBUF_COPY_ADD(count, -1)],
                     NULL);
    }

    UCT_CCBUF_COPY_ADD(is_stopping, -1);
    uct_ccbuf_copy_threads.retry_time = 0;
}

void uct_ccbuf_copy_threads_work_added(void)
{
    int work = UCT_CCBUF_COPY_ADD(work, 1);

    if (work > UCT_CCBUF_COPY_LOAD(spinners)) {
        uct_ccbuf_copy_threads_wake_one();
    }
}

void uct_ccbuf_copy_threads_work_taken(void)
{
    UCT_CCBUF_COPY_ADD(work, -1);
}

void uct_ccbuf_copy_threads_disown(void)
{
    memset(&uct_ccbuf_copy_threads, 0, sizeof(uct_ccbuf_copy_threads));
}

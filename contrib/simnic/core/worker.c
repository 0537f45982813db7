/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The one thread that the simulator adds to a process. It carries out delayed
 * work, and is the thread engine: there it also looks at the doorbell pages.
 */

#include "fault/hostile.h"
#include "mlx5/queue.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The thread engine sleeps for this fraction of the time that it has been idle.
 * Shorter sleeps than the minimum starve a spinning program of its core. */
#define SIMNIC_IDLE_DIVISOR 16
#define SIMNIC_MIN_SLEEP    (20 * SIMNIC_USEC)
#define SIMNIC_MAX_SLEEP    (5 * SIMNIC_MSEC)

static bool simnic_exiting;


uint64_t simnic_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * SIMNIC_SEC) + now.tv_nsec;
}

void simnic_worker_wake(uint32_t slot, uint64_t due)
{
    simnic_process_t *process = SIMNIC_AT(process, slot);

    if (due < process->next_due) {
        __atomic_store_n(&process->next_due, due, __ATOMIC_RELAXED);
        __atomic_add_fetch(&process->wakeups, 1, __ATOMIC_RELEASE);
        syscall(SYS_futex, &process->wakeups, FUTEX_WAKE, 1);
    }
}

void simnic_worker_schedule(simnic_qp_t *qp, uint64_t due)
{
    qp->due = due;
    simnic_set_add(&SIMNIC_AT(process, qp->object.process)->delayed_qps,
                   qp->object.slot);
    simnic_worker_wake(qp->object.process, due);
}

void simnic_worker_run_due(void)
{
    simnic_process_t *process = SIMNIC_AT(process, simnic.self);
    uint64_t now, next_due;
    uint32_t slot;

    if (process->next_due == SIMNIC_NEVER) {
        return;
    }

    now = simnic_now();
    if (now < process->next_due) {
        return;
    }

    simnic_ud_release_held(now);
    SIMNIC_SET_FOREACH(slot, &process->delayed_qps)
    {
        if (SIMNIC_AT(qp, slot)->due <= now) {
            simnic_set_remove(&process->delayed_qps, slot);
            simnic_driver_of(&SIMNIC_AT(qp, slot)->object)
                    ->qp_progress(SIMNIC_AT(qp, slot));
        }
    }

    /* A pass of its own: that work may schedule more, or hold a datagram */
    next_due = simnic_ud_release_held(now);
    SIMNIC_SET_FOREACH(slot, &process->delayed_qps)
    {
        next_due = SIMNIC_MIN(next_due, SIMNIC_AT(qp, slot)->due);
    }

    __atomic_store_n(&process->next_due, next_due, __ATOMIC_RELAXED);
}

static void
simnic_worker_sleep(simnic_process_t *process, uint32_t wakeups, uint64_t until)
{
    struct timespec deadline = {(time_t)(until / SIMNIC_SEC),
                                (long)(until % SIMNIC_SEC)};

    syscall(SYS_futex, &process->wakeups, FUTEX_WAIT_BITSET, wakeups,
            (until == SIMNIC_NEVER) ? NULL : &deadline, NULL,
            FUTEX_BITSET_MATCH_ANY);
}

static void *simnic_worker_main(void *arg)
{
    simnic_process_t *process = arg;
    uint64_t last_rung        = simnic_now();
    uint64_t now, until, pause;
    uint32_t wakeups;
    bool rung;

    prctl(PR_SET_NAME, "simnic");
    prctl(PR_SET_TIMERSLACK, SIMNIC_USEC);
    pthread_mutex_lock(&process->alive);

    for (;;) {
        wakeups = __atomic_load_n(&process->wakeups, __ATOMIC_ACQUIRE);
        rung    = !simnic.trap && simnic_uar_any_rung();
        if (rung || simnic_tamper_is_due() ||
            (simnic_now() >=
             __atomic_load_n(&process->next_due, __ATOMIC_RELAXED))) {
            simnic_lock();
            if (simnic_exiting) {
                simnic_unlock();
                break;
            }

            if (rung) {
                simnic_uar_poll();
            }

            simnic_tamper_run();
            simnic_worker_run_due();
            simnic_unlock();
        }

        until = __atomic_load_n(&process->next_due, __ATOMIC_RELAXED);
        if (!simnic.trap) {
            now       = simnic_now();
            last_rung = rung ? now : last_rung;
            pause     = SIMNIC_MAX((now - last_rung) / SIMNIC_IDLE_DIVISOR,
                                   SIMNIC_MIN_SLEEP);
            until     = SIMNIC_MIN(until,
                                   now + SIMNIC_MIN(pause, SIMNIC_MAX_SLEEP));
        }

        simnic_worker_sleep(process, wakeups, until);
    }

    /* To return would tell the peers that the process is dead already */
    for (;;) {
        simnic_worker_sleep(process, process->wakeups, SIMNIC_NEVER);
    }

    return NULL;
}

int simnic_worker_start(simnic_process_t *process)
{
    pthread_t thread;
    int ret;

    /* It inherits the caller's mask, which blocks the program's signals */
    ret = pthread_create(&thread, NULL, simnic_worker_main, process);
    if (ret != 0) {
        return ret;
    }

    pthread_detach(thread);
    while (!simnic_process_is_alive(process)) {
        sched_yield();
    }

    return 0;
}

/* Keeps exit() from cutting the worker off in the middle of an operation. */
__attribute__((destructor)) static void simnic_worker_stop(void)
{
    sigset_t mask;

    if ((simnic.self != 0) && simnic_enter(&mask)) {
        simnic_exiting = true;
        simnic_leave(&mask);
    }
}

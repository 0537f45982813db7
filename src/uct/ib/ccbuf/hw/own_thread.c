/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "own_thread.h"

#include <signal.h>
#include <time.h>

/* Work may be waiting for the very thread that forks, as when UCX's handler of
 * a fatal signal starts a debugger */
#define UCT_CCBUF_PAUSE_SECONDS 5


/* Held for reading during work, and for writing during a fork */
static pthread_rwlock_t uct_ccbuf_work_lock =
        PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static __thread int uct_ccbuf_has_paused;


int uct_ccbuf_own_thread_create(pthread_t *id, void *(*func)(void *), void *arg)
{
    sigset_t blocked, before;
    int error;

    /* Faults cannot be put off, and guard.h needs them */
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGFPE);
    sigdelset(&blocked, SIGILL);

    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    error = pthread_create(id, NULL, func, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

void uct_ccbuf_own_thread_begin_work(void)
{
    pthread_rwlock_rdlock(&uct_ccbuf_work_lock);
}

void uct_ccbuf_own_thread_end_work(void)
{
    pthread_rwlock_unlock(&uct_ccbuf_work_lock);
}

void uct_ccbuf_own_threads_pause(void)
{
    struct timespec end;

    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += UCT_CCBUF_PAUSE_SECONDS;
    uct_ccbuf_has_paused = pthread_rwlock_timedwrlock(&uct_ccbuf_work_lock,
                                                      &end) == 0;
}

void uct_ccbuf_own_threads_resume(void)
{
    if (uct_ccbuf_has_paused) {
        pthread_rwlock_unlock(&uct_ccbuf_work_lock);
    }
}

void uct_ccbuf_own_threads_disown(void)
{
    uct_ccbuf_work_lock = (pthread_rwlock_t)
            PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

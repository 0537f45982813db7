/* SPDX-License-Identifier: BSD-3-Clause */

#include "memory/memory.h"
#include "mlx5/dm.h"
#include "mlx5/queue.h"
#include "doorbell/uar.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Most holders are done sooner than a sleep and a wake-up would be */
#define SIMNIC_LOCK_SPINS 500

/* ThreadSanitizer's. A NIC neither races with the program's threads nor orders
 * them, so all that happens under the lock is hidden from it. */
void AnnotateIgnoreWritesBegin(const char *file, int line)
        __attribute__((weak));
void AnnotateIgnoreWritesEnd(const char *file, int line) __attribute__((weak));
void AnnotateIgnoreSyncBegin(const char *file, int line) __attribute__((weak));
void AnnotateIgnoreSyncEnd(const char *file, int line) __attribute__((weak));

simnic_local_t simnic;

static pthread_mutex_t simnic_gate = PTHREAD_MUTEX_INITIALIZER;
static int simnic_cancel_state; /* of the thread that holds the gate */


static void simnic_mutex_lock(pthread_mutex_t *mutex)
{
    int ret = EBUSY;
    int i;

    for (i = 0; (i < SIMNIC_LOCK_SPINS) && (ret == EBUSY); ++i) {
        ret = pthread_mutex_trylock(mutex);
    }

    if (ret == EBUSY) {
        ret = pthread_mutex_lock(mutex);
    }

    if (ret == EOWNERDEAD) {
        pthread_mutex_consistent(mutex);
    }
}

void simnic_gate_close(void)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (AnnotateIgnoreSyncBegin != NULL) {
        AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
        AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
    }

    simnic_mutex_lock(&simnic_gate);
    simnic_cancel_state = cancel_state;
}

void simnic_gate_open(void)
{
    int cancel_state = simnic_cancel_state;

    pthread_mutex_unlock(&simnic_gate);
    pthread_setcancelstate(cancel_state, NULL);
    if (AnnotateIgnoreSyncEnd != NULL) {
        AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
        AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    }
}

void simnic_lock(void)
{
    simnic_gate_close();
    simnic_mutex_lock(&simnic.fabric->lock);
}

void simnic_unlock(void)
{
    pthread_mutex_unlock(&simnic.fabric->lock);
    simnic_gate_open();
}

static void simnic_after_fork(void)
{
    /* The child owns nothing of its parent's, and attaches anew if it must */
    simnic.self = 0;
    simnic_dm_after_fork();
    simnic_dma_after_fork();
    simnic_uar_after_fork();
    simnic_ud_after_fork();
    simnic_gate_open();
}

/* First, so that the gate closes last. The program's own handlers of a fork may
 * wait for a thread that is calling the device, as they may with a kernel. */
static void __attribute__((constructor)) simnic_watch_forks(void)
{
    pthread_atfork(simnic_gate_close, simnic_gate_open, simnic_after_fork);
}

static bool simnic_init(void)
{
    simnic.fabric = simnic_fabric_map();
    if (simnic.fabric == NULL) {
        return false;
    }

    simnic.page_size = sysconf(_SC_PAGESIZE);
    simnic_settings_read();
    return true;
}

bool simnic_enter(sigset_t *saved_mask)
{
    sigset_t all;

    /* A handler that rang a doorbell would wait for its own thread */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, saved_mask);
    simnic_gate_close();
    if ((simnic.fabric == NULL) && !simnic_init()) {
        simnic_gate_open();
        pthread_sigmask(SIG_SETMASK, saved_mask, NULL);
        return false;
    }

    simnic_mutex_lock(&simnic.fabric->lock);
    return true;
}

void simnic_leave(const sigset_t *saved_mask)
{
    simnic_unlock();
    pthread_sigmask(SIG_SETMASK, saved_mask, NULL);
    simnic_convert_pay();
}

int simnic_attach(void)
{
    simnic_process_t *process;
    int ret;

    if (simnic.self != 0) {
        return 0;
    }

    if (simnic.bad_settings) {
        return EINVAL;
    }

    ret = simnic_uar_init();
    if (ret != 0) {
        return ret;
    }

    simnic_reclaim_dead_processes();
    process = simnic_object_new(SIMNIC_KIND_process, NULL);
    if (process == NULL) {
        return ENOMEM;
    }

    simnic.self             = process->object.slot;
    process->object.process = simnic.self;
    process->pid            = getpid();
    process->next_due       = SIMNIC_NEVER;
    simnic_robust_mutex_init(&process->alive);

    ret = simnic_worker_start(process);
    if (ret != 0) {
        simnic_object_destroy(SIMNIC_KIND_process, &process->object);
        simnic.self = 0;
        return ret;
    }

    /* Under Yama, peers could otherwise not reach our private memory */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);

    return 0;
}

typedef struct {
    const char *path;
    int flags;
    simnic_file_func_t func;
    void *arg;
    int error;
} simnic_file_job_t;

static int simnic_file_job_run(simnic_file_job_t *job)
{
    int fd = open(job->path, job->flags | O_CLOEXEC);

    job->error = (fd < 0) ? errno : 0;
    if (fd >= 0) {
        job->func(fd, job->arg);
        close(fd);
    }

    return job->error;
}

static int simnic_file_job_make_room(void *job)
{
    close(STDIN_FILENO);
    return simnic_file_job_run(job);
}

/* A descriptor that we freed for the purpose could go to another thread. So a
 * child does it, with a copy of the table. */
int simnic_with_file(const char *path, int flags, simnic_file_func_t func,
                     void *arg)
{
    static char stack[1 << 17] __attribute__((aligned(16)));
    simnic_file_job_t job = {path, flags, func, arg, 0};
    pid_t pid;

    if (simnic_file_job_run(&job) == EMFILE) {
        pid = clone(simnic_file_job_make_room, stack + sizeof(stack),
                    CLONE_VM | CLONE_VFORK, &job);
        if (pid > 0) {
            waitpid(pid, NULL, __WCLONE);
        }
    }

    return job.error;
}

int simnic_fd_name(int fd, const char *folder, uint32_t *first,
                   uint32_t *second)
{
    char link[32], prefix[PATH_MAX], target[PATH_MAX];
    ssize_t length;
    char *end;

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    length = readlink(link, target, sizeof(target) - 1);
    if (length < 0) {
        return EBADF;
    }

    target[length] = '\0';
    length         = (ssize_t)strlen(simnic_path(prefix, "%s/", folder));
    if (strncmp(target, prefix, length) != 0) {
        return EINVAL;
    }

    *first  = strtoul(target + length, &end, 10);
    *second = strtoul(end + 1, NULL, 10);
    return 0;
}

void simnic_while_idle(void (*function)(void *), void *arg)
{
    sigset_t mask;
    bool entered = simnic_enter(&mask);

    function(arg);
    if (entered) {
        simnic_leave(&mask);
    }
}

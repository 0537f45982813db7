/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A real NIC goes on when a process is stopped or killed. Here that process
 * might be in the middle of an operation, holding the fabric's lock. So those
 * two signals, when sent from inside the fabric, are delivered between
 * operations.
 */

#include "core/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <dirent.h>
#include <unistd.h>

/* A thread in an uninterruptible sleep must not hold up the fabric for good */
#define SIMNIC_STOP_TIMEOUT (2 * SIMNIC_SEC)
#define SIMNIC_STOP_POLL_US 50


static bool simnic_thread_is_running(pid_t pid, const char *tid)
{
    char path[PATH_MAX], text[256] = {0};
    const char *name_end;
    ssize_t length;
    int fd;

    snprintf(path, sizeof(path), "/proc/%d/task/%s/stat", pid, tid);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }

    length = read(fd, text, sizeof(text) - 1);
    close(fd);
    name_end = (length > 0) ? strrchr(text, ')') : NULL;
    return (name_end != NULL) && (strchr("TtZX", name_end[2]) == NULL);
}

static bool simnic_process_is_running(pid_t pid)
{
    const struct dirent *entry;
    bool running = false;
    char path[32];
    DIR *threads;

    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    threads = opendir(path);
    if (threads == NULL) {
        return false;
    }

    while (!running && ((entry = readdir(threads)) != NULL)) {
        running = (entry->d_name[0] != '.') &&
                  simnic_thread_is_running(pid, entry->d_name);
    }

    closedir(threads);
    return running;
}

static bool simnic_pid_is_attached(pid_t pid)
{
    uint32_t slot;

    for (slot = 1; slot <= simnic.fabric->tables[SIMNIC_KIND_process].last_used;
         ++slot) {
        if ((SIMNIC_AT(process, slot)->pid == pid) &&
            simnic_process_is_alive(SIMNIC_AT(process, slot))) {
            return true;
        }
    }

    return false;
}

static bool simnic_signal_halts(int sig)
{
    return (sig == SIGSTOP) || (sig == SIGKILL);
}

SIMNIC_EXPORT int raise(int sig)
{
    int ret;

    if (!simnic_signal_halts(sig)) {
        return SIMNIC_NEXT(raise)(sig);
    }

    simnic_gate_close();
    ret = (int)syscall(SYS_tgkill, getpid(), gettid(), sig);
    simnic_gate_open();
    return ret;
}

SIMNIC_EXPORT int kill(pid_t pid, int sig)
{
    uint64_t deadline;
    int ret, error;
    sigset_t mask;
    bool attached;

    if (simnic_signal_halts(sig) && (pid == getpid())) {
        return raise(sig);
    }

    if (!simnic_signal_halts(sig) || (pid <= 0) || !simnic_enter(&mask)) {
        return (int)syscall(SYS_kill, pid, sig);
    }

    attached = simnic_pid_is_attached(pid);
    ret      = (int)syscall(SYS_kill, pid, sig);
    error    = errno;
    deadline = simnic_now() + SIMNIC_STOP_TIMEOUT;
    while (attached && (ret == 0) && simnic_process_is_running(pid) &&
           (simnic_now() < deadline)) {
        usleep(SIMNIC_STOP_POLL_US);
    }

    simnic_leave(&mask);
    errno = error;
    return ret;
}

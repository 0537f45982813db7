/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "dump.h"

#include "findings.h"
#include "output.h"

#include <uct/ib/ccbuf/flow/clock.h>
#include <uct/ib/ccbuf/wire/dump_socket.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* For all answers together: far more than the lines of a million connections */
#define INFO_DUMP_MAX_LENGTH UCS_GBYTE


/* The letter of the process's state in /proc, or 0 */
static char info_dump_state(pid_t pid)
{
    char path[64], line[256];
    const char *end_of_name;
    size_t length;
    FILE *file;

    snprintf(path, sizeof(path), "/proc/%d/stat", (int)pid);
    file = fopen(path, "re");
    if (file == NULL) {
        return 0;
    }

    length       = fread(line, 1, sizeof(line) - 1, file);
    line[length] = '\0';
    fclose(file);

    end_of_name = strrchr(line, ')');
    return ((end_of_name != NULL) && (end_of_name[1] == ' ')) ? end_of_name[2] :
                                                                0;
}

/* Finds an error if the process is in no state to answer */
static int info_dump_is_running(pid_t pid)
{
    char state = info_dump_state(pid);

    if ((kill(pid, 0) != 0) && (errno == ESRCH)) {
        info_error("there is no process %d", pid);
    } else if (state == 'Z') {
        info_error("process %d has exited", pid);
    } else if (state == 'T') {
        info_error("process %d is stopped, and cannot answer; continue it with "
                   "'kill -CONT %d'",
                   pid, pid);
    } else if (state == 't') {
        info_error("process %d is stopped by a debugger, and cannot answer",
                   pid);
    } else {
        return 1;
    }

    return 0;
}

/* An abstract socket is seen only in its own network namespace */
static int info_dump_is_elsewhere(pid_t pid)
{
    struct stat ours, theirs;
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/ns/net", (int)pid);
    return (stat("/proc/self/ns/net", &ours) == 0) &&
           (stat(path, &theirs) == 0) && (ours.st_ino != theirs.st_ino);
}

static void info_dump_explain(pid_t pid, int error, unsigned timeout)
{
    if (!info_dump_is_running(pid)) {
        return;
    }

    if (error == EAGAIN) {
        info_error("process %d has not answered earlier questions; it may be "
                   "frozen, or out of descriptors",
                   pid);
    } else if (error == ETIMEDOUT) {
        info_error("process %d did not answer in %u s; it may be frozen, or "
                   "out of descriptors",
                   pid, timeout);
    } else if (error != ECONNREFUSED) {
        info_error("cannot ask process %d: %s", pid, strerror(error));
    } else if (info_dump_is_elsewhere(pid)) {
        info_error("process %d is in another network namespace; run ccbuf_info "
                   "in its container",
                   pid);
    } else {
        info_error("process %d has no ccbuf iface open, or runs with "
                   "UCX_CCBUF_DUMP_SOCKET=n; name a rank, not its launcher",
                   pid);
    }
}

/* Returns the socket, or -1 with an error. It does not wait. */
static int info_dump_connect(pid_t pid, unsigned timeout)
{
    struct ucred server = {0};
    socklen_t size      = sizeof(server);
    struct sockaddr_un address;
    socklen_t length = uct_ccbuf_dump_address(pid, &address);
    int fd;

    if (!info_dump_is_running(pid)) {
        return -1;
    }

    fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        info_dump_explain(pid, errno, timeout);
        return -1;
    }

    if ((connect(fd, (struct sockaddr *)&address, length) != 0) ||
        (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &server, &size) != 0)) {
        info_dump_explain(pid, errno, timeout);
    } else if (server.pid != pid) {
        /* Anyone can take an abstract name */
        info_error("the socket of process %d is held by process %d of user %u, "
                   "whose answer is not shown",
                   pid, server.pid, server.uid);
    } else {
        return fd;
    }

    close(fd);
    return -1;
}

/* Takes in what has come. Returns an errno, which is 0 at the end. */
static int info_dump_receive(int fd, info_answer_t *answer, size_t limit)
{
    char buffer[64 * UCS_KBYTE], *text;
    ssize_t count = recv(fd, buffer, sizeof(buffer), 0);

    if (count <= 0) {
        return (count < 0) ? errno : 0;
    } else if ((answer->length + count) > limit) {
        return EMSGSIZE;
    }

    text = realloc(answer->text, answer->length + count + 1);
    if (text == NULL) {
        return ENOMEM;
    }

    memcpy(text + answer->length, buffer, count);
    answer->length += count;
    answer->text         = text;
    text[answer->length] = '\0';
    return EAGAIN;
}

static void info_dump_end(struct pollfd *event, info_answer_t *answer,
                          int error, unsigned timeout)
{
    close(event->fd);
    event->fd = -1;

    if (error != 0) {
        info_dump_explain(answer->pid, error, timeout);
        free(answer->text);
        answer->text = NULL;
    } else if (answer->text == NULL) {
        info_error("process %d gave no answer: it is closing, or this is "
                   "neither its user nor root",
                   answer->pid);
    }
}

/* All at once, so that one that stalls costs the others nothing */
void info_dump_fetch(info_answer_t *answers, unsigned count, unsigned timeout)
{
    uct_ccbuf_time_t deadline = uct_ccbuf_now() +
                                (timeout * 1000ul * UCT_CCBUF_MSEC);
    struct pollfd *events = calloc(count + 1, sizeof(*events));
    unsigned waiting      = 0, i;
    uct_ccbuf_time_t now;
    int error;

    if (events == NULL) {
        info_error("there is no memory to ask %u processes", count);
        return;
    }

    for (i = 0; i < count; ++i) {
        events[i].fd     = info_dump_connect(answers[i].pid, timeout);
        events[i].events = POLLIN;
        waiting += events[i].fd >= 0;
    }

    while ((waiting > 0) && ((now = uct_ccbuf_now()) < deadline)) {
        poll(events, count, ((deadline - now) / UCT_CCBUF_MSEC) + 1);
        for (i = 0; i < count; ++i) {
            error = (events[i].revents == 0) ?
                            EAGAIN :
                            info_dump_receive(events[i].fd, &answers[i],
                                              INFO_DUMP_MAX_LENGTH / count);
            if (error != EAGAIN) {
                info_dump_end(&events[i], &answers[i], error, timeout);
                --waiting;
            }
        }
    }

    for (i = 0; i < count; ++i) {
        if (events[i].fd >= 0) {
            info_dump_end(&events[i], &answers[i], ETIMEDOUT, timeout);
        }
    }

    free(events);
}

static void info_dump_show(pid_t pid, const char *text, size_t length)
{
    const char *end = text + length;
    const char *line_end;

    info_output_list("lines");
    for (; text < end; text = line_end + 1) {
        line_end = memchr(text, '\n', end - text);
        if (line_end == NULL) {
            info_warn("the answer of process %d was cut short", pid);
            line_end = end;
        }

        info_output_data(NULL, text, line_end - text);
    }

    info_output_close();
}

void info_dump_run(pid_t pid, unsigned timeout)
{
    info_answer_t answer = {.pid = pid};

    info_dump_fetch(&answer, 1, timeout);
    if (answer.text != NULL) {
        info_dump_show(pid, answer.text, answer.length);
        free(answer.text);
    }
}

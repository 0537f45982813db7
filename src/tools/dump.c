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

/* Far more than the lines of a million connections */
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

    if ((error == EAGAIN) || (error == ETIMEDOUT)) {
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

/* Returns an errno */
static int
info_dump_connect(int fd, pid_t pid, unsigned timeout, struct ucred *server)
{
    const struct timeval limit = {.tv_sec = timeout};
    socklen_t size             = sizeof(*server);
    struct sockaddr_un address;
    socklen_t length = uct_ccbuf_dump_address(pid, &address);

    /* That limit is for the wait behind a full backlog */
    if ((setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) != 0) ||
        (connect(fd, (struct sockaddr *)&address, length) != 0) ||
        (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, server, &size) != 0)) {
        return errno;
    }

    return 0;
}

/* Copies the answer to the stream. Returns an errno. */
static int info_dump_receive(int fd, uct_ccbuf_time_t deadline, FILE *stream)
{
    struct pollfd event = {.fd = fd, .events = POLLIN};
    uct_ccbuf_time_t now;
    char buffer[4096];
    ssize_t count;

    while ((now = uct_ccbuf_now()) < deadline) {
        poll(&event, 1, ((deadline - now) / UCT_CCBUF_MSEC) + 1);
        count = recv(fd, buffer, sizeof(buffer), MSG_DONTWAIT);
        if (count == 0) {
            return 0;
        }

        if ((count < 0) && (errno != EAGAIN)) {
            return errno;
        }

        if ((count > 0) && ((fwrite(buffer, count, 1, stream) != 1) ||
                            (ftell(stream) > (long)INFO_DUMP_MAX_LENGTH))) {
            return ENOMEM;
        }
    }

    return ETIMEDOUT;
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

static char *info_dump_read(int fd, pid_t pid, unsigned timeout,
                            uct_ccbuf_time_t deadline, size_t *length_p)
{
    char *text    = NULL;
    size_t length = 0;
    FILE *stream  = open_memstream(&text, &length);
    int error     = ENOMEM;

    if (stream != NULL) {
        error = info_dump_receive(fd, deadline, stream);
        error = (fclose(stream) == 0) ? error : ENOMEM;
    }

    if (error != 0) {
        info_dump_explain(pid, error, timeout);
    } else if (length > 0) {
        *length_p = length;
        return text;
    } else {
        info_error("process %d gave no answer: it is closing, or this is "
                   "neither its user nor root",
                   pid);
    }

    free(text);
    return NULL;
}

char *info_dump_fetch(pid_t pid, unsigned timeout, size_t *length_p)
{
    uct_ccbuf_time_t deadline = uct_ccbuf_now() +
                                (timeout * 1000ul * UCT_CCBUF_MSEC);
    struct ucred server = {0};
    char *text          = NULL;
    int fd, error;

    if (!info_dump_is_running(pid)) {
        return NULL;
    }

    fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        info_dump_explain(pid, errno, timeout);
        return NULL;
    }

    error = info_dump_connect(fd, pid, timeout, &server);
    if (error != 0) {
        info_dump_explain(pid, error, timeout);
    } else if (server.pid != pid) {
        /* Anyone can take an abstract name */
        info_error("the socket of process %d is held by process %d of user %u, "
                   "whose answer is not shown",
                   pid, server.pid, server.uid);
    } else {
        text = info_dump_read(fd, pid, timeout, deadline, length_p);
    }

    close(fd);
    return text;
}

void info_dump_run(pid_t pid, unsigned timeout)
{
    size_t length;
    char *text = info_dump_fetch(pid, timeout, &length);

    if (text != NULL) {
        info_dump_show(pid, text, length);
        free(text);
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "control.h"

#include "findings.h"
#include "output.h"

#include <ucs/sys/math.h>

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define INFO_CONTROL_BACKLOG     8
#define INFO_CONTROL_RETRY_USEC  100000
#define INFO_CONTROL_LOOKUP_SECS 30
#define INFO_CONTROL_MAX_CAUSE   2000
#define INFO_CONTROL_SOCKET      (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)


/* Returns 0 once the deadline has passed */
static int info_control_await(int fd, short events, uct_ccbuf_time_t deadline)
{
    struct pollfd event = {.fd = fd, .events = events};
    uct_ccbuf_time_t now;

    while ((now = uct_ccbuf_now()) < deadline) {
        if (poll(&event, 1, ((deadline - now) / UCT_CCBUF_MSEC) + 1) > 0) {
            return 1;
        }
    }

    return 0;
}

static uct_ccbuf_time_t info_control_deadline(const info_control_t *control)
{
    return uct_ccbuf_now() + (control->timeout * UCT_CCBUF_SEC);
}

/* Returns NULL if it fails. The request is static, since a look-up that is
 * given up goes on in libc's thread. */
static struct addrinfo *info_control_resolve(const char *host, unsigned port)
{
    static const struct addrinfo hints = {.ai_socktype = SOCK_STREAM,
                                          .ai_flags    = AI_NUMERICSERV};
    const struct timespec limit        = {.tv_sec = INFO_CONTROL_LOOKUP_SECS};
    static struct gaicb request;
    static char service[16];
    struct gaicb *requests[] = {&request};
    int error;

    snprintf(service, sizeof(service), "%u", port);
    request = (struct gaicb){.ar_name    = host,
                             .ar_service = service,
                             .ar_request = &hints};
    error   = getaddrinfo_a(GAI_NOWAIT, requests, 1, NULL);
    if (error == 0) {
        while (gai_suspend((const struct gaicb *const *)requests, 1, &limit) ==
               EAI_INTR) {
        }

        error = gai_error(&request);
    }

    if (error != 0) {
        info_error("cannot find the address of '%s': %s; check the name, or "
                   "give an IP address",
                   host,
                   (error == EAI_INPROGRESS) ? "no name server answers" :
                                               gai_strerror(error));
        return NULL;
    }

    return request.ar_result;
}

/* Returns -1, with errno */
static int info_control_bind(const void *address, socklen_t length)
{
    int family   = ((const struct sockaddr *)address)->sa_family;
    int fd       = socket(family, INFO_CONTROL_SOCKET, 0);
    const int on = 1, off = 0;
    int error;

    if ((fd >= 0) &&
        ((setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0) ||
         ((family == AF_INET6) && (setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY,
                                              &off, sizeof(off)) != 0)) ||
         (bind(fd, address, length) != 0) ||
         (listen(fd, INFO_CONTROL_BACKLOG) != 0))) {
        error = errno;
        close(fd);
        errno = error;
        return -1;
    }

    return fd;
}

int info_control_listen(const char *address, unsigned port)
{
    const struct sockaddr_in6 any6 = {.sin6_family = AF_INET6,
                                      .sin6_port   = htons(port)};
    const struct sockaddr_in any4  = {.sin_family = AF_INET,
                                      .sin_port   = htons(port)};
    struct addrinfo *found         = NULL, *next;
    int fd                         = -1;

    if (address == NULL) {
        fd = info_control_bind(&any6, sizeof(any6));
        if ((fd < 0) && (errno == EAFNOSUPPORT)) {
            fd = info_control_bind(&any4, sizeof(any4));
        }
    } else {
        found = info_control_resolve(address, port);
        if (found == NULL) {
            return -1;
        }
    }

    for (next = found; (next != NULL) && (fd < 0); next = next->ai_next) {
        fd = info_control_bind(next->ai_addr, next->ai_addrlen);
    }

    if (fd < 0) {
        info_error("cannot listen on port %u of %s: %m; %s", port,
                   (address != NULL) ? address : "this node",
                   (errno == EADDRNOTAVAIL) ?
                           "give --listen an address of this node" :
                           "give both ends another --port");
    }

    if (found != NULL) {
        freeaddrinfo(found);
    }

    return fd;
}

static void info_control_start(info_control_t *control, int fd)
{
    const int on = 1;

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    control->fd      = fd;
    control->filled  = 0;
    control->is_over = 0;
}

int info_control_accept(info_control_t *control, int listener,
                        uct_ccbuf_time_t deadline)
{
    static const char mapped[] = "::ffff:";
    struct sockaddr_storage address;
    char name[NI_MAXHOST] = "the peer";
    socklen_t length;
    int fd;

    while (info_control_await(listener, POLLIN, deadline)) {
        length = sizeof(address);
        fd     = accept4(listener, (struct sockaddr *)&address, &length,
                         SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            getnameinfo((struct sockaddr *)&address, length, name, sizeof(name),
                        NULL, 0, NI_NUMERICHOST);
            snprintf(control->peer, sizeof(control->peer), "%s",
                     (strncmp(name, mapped, strlen(mapped)) == 0) ?
                             (name + strlen(mapped)) :
                             name);
            info_control_start(control, fd);
            return 1;
        }

        if ((errno != EAGAIN) && (errno != ECONNABORTED)) {
            info_error("cannot accept a connection: %m");
            return 0;
        }
    }

    return 0;
}

/* Returns an errno */
static int info_control_try(info_control_t *control,
                            const struct addrinfo *address,
                            uct_ccbuf_time_t deadline)
{
    int fd         = socket(address->ai_family, INFO_CONTROL_SOCKET, 0);
    int error      = ETIMEDOUT;
    socklen_t size = sizeof(error);

    if (fd < 0) {
        return errno;
    }

    if ((connect(fd, address->ai_addr, address->ai_addrlen) != 0) &&
        (errno != EINPROGRESS)) {
        error = errno;
    } else if (info_control_await(fd, POLLOUT, deadline)) {
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
    }

    if (error == 0) {
        info_control_start(control, fd);
    } else {
        close(fd);
    }

    return error;
}

/* Each address gets a part of the time. A refusal is the most telling error. */
static int
info_control_try_all(info_control_t *control, const struct addrinfo *addresses)
{
    uct_ccbuf_time_t deadline = info_control_deadline(control);
    const struct addrinfo *next;
    unsigned count = 0;
    int result     = ETIMEDOUT;
    int error;

    for (next = addresses; next != NULL; next = next->ai_next) {
        ++count;
    }

    do {
        for (next = addresses; next != NULL; next = next->ai_next) {
            error = info_control_try(control, next,
                                     ucs_min(deadline,
                                             uct_ccbuf_now() +
                                                     (control->timeout *
                                                      UCT_CCBUF_SEC / count)));
            if (error == 0) {
                return 0;
            }

            result = ((result == ECONNREFUSED) || (error == ETIMEDOUT)) ?
                             result :
                             error;
        }

        usleep(INFO_CONTROL_RETRY_USEC);
    } while (uct_ccbuf_now() < deadline);

    return result;
}

int info_control_connect(info_control_t *control, const char *host,
                         unsigned port)
{
    struct addrinfo *addresses = info_control_resolve(host, port);
    int error;

    if (addresses == NULL) {
        return 0;
    }

    snprintf(control->peer, sizeof(control->peer), "%s", host);
    error = info_control_try_all(control, addresses);
    freeaddrinfo(addresses);

    if (error == ECONNREFUSED) {
        info_error("nobody listens on port %u of %s; run 'ccbuf_info --listen' "
                   "there first, with the same --port",
                   port, host);
    } else if (error != 0) {
        info_error("cannot reach TCP port %u of %s: %s; check that the node is "
                   "up, and that no firewall drops that port",
                   port, host, strerror(error));
    }

    return error == 0;
}

static int info_control_lose(info_control_t *control, const char *how)
{
    info_error("%s went away in the middle of the test (%s); see whether "
               "ccbuf_info was killed there, or crashed",
               control->peer, how);
    control->is_over = 1;
    return 0;
}

int info_control_send(info_control_t *control, const json_t *message)
{
    uct_ccbuf_time_t deadline = info_control_deadline(control);
    char *line                = json_dumps(message, JSON_COMPACT);
    size_t sent               = 0, length;
    int error                 = 0;
    ssize_t count;

    if (line == NULL) {
        info_error("there is no memory for a message to %s", control->peer);
        return 0;
    }

    length           = strlen(line) + 1;
    line[length - 1] = '\n';
    while ((error == 0) && (sent < length)) {
        if (!info_control_await(control->fd, POLLOUT, deadline)) {
            error = ETIMEDOUT;
            break;
        }

        count = send(control->fd, line + sent, length - sent, MSG_NOSIGNAL);
        error = ((count < 0) && (errno != EAGAIN)) ? errno : 0;
        sent += ucs_max(count, 0);
    }

    free(line);
    return (error == 0) || info_control_lose(control, strerror(error));
}

int info_control_refuse(const info_control_t *control, const char *what)
{
    info_error("%s sent %s; run ccbuf_info of one release at both ends",
               control->peer, what);
    return 0;
}

static int info_control_take_line(info_control_t *control, size_t length)
{
    json_t *message = json_loadb(control->buffer, length, 0, NULL);
    const char *type, *cause = "";

    control->filled -= length;
    memmove(control->buffer, control->buffer + length, control->filled);

    if ((message == NULL) || (json_unpack(message, "{s:s, s?s}", "type", &type,
                                          "cause", &cause) != 0)) {
        info_control_refuse(control, "something that is no message of ours");
    } else if (strcmp(type, "failed") == 0) {
        info_error("%s reports: %.*s", control->peer, INFO_CONTROL_MAX_CAUSE,
                   cause);
        control->is_over = 1;
    } else {
        control->next = message;
        return 1;
    }

    json_decref(message);
    return 0;
}

int info_control_poll(info_control_t *control)
{
    const char *end;
    ssize_t count;

    while (control->next == NULL) {
        end = memchr(control->buffer, '\n', control->filled);
        if (end != NULL) {
            return info_control_take_line(control, end + 1 - control->buffer);
        }

        if (control->filled == sizeof(control->buffer)) {
            return info_control_refuse(control, "a message that is too long");
        }

        count = recv(control->fd, control->buffer + control->filled,
                     sizeof(control->buffer) - control->filled, 0);
        if (count <= 0) {
            return ((count < 0) && (errno == EAGAIN)) ||
                   info_control_lose(control, (count < 0) ?
                                                      strerror(errno) :
                                                      "its connection closed");
        }

        control->filled += count;
    }

    return 1;
}

json_t *info_control_receive(info_control_t *control, const char *type)
{
    uct_ccbuf_time_t deadline = info_control_deadline(control);
    json_t *message;

    while (info_control_poll(control)) {
        message       = control->next;
        control->next = NULL;
        if (message != NULL) {
            if (strcmp(json_string_value(json_object_get(message, "type")),
                       type) == 0) {
                return message;
            }

            json_decref(message);
            info_control_refuse(control, "a message out of turn");
            break;
        }

        if (!info_control_await(control->fd, POLLIN, deadline)) {
            info_error("%s sent no %s in %u s; it is stopped or busy, or "
                       "another program has that port",
                       control->peer, type, control->timeout);
            break;
        }
    }

    return NULL;
}

void info_control_close(info_control_t *control)
{
    ucs_string_buffer_t cause = UCS_STRING_BUFFER_INITIALIZER;
    unsigned mark             = info_findings_mark();
    json_t *message;

    if (control->fd < 0) {
        return;
    }

    if (!control->is_over && info_findings_has_error(0)) {
        info_findings_join_errors(&cause);
        message = json_pack("{s:s, s:o}", "type", "failed", "cause",
                            info_output_json_string(
                                    ucs_string_buffer_cstr(&cause),
                                    ucs_min(ucs_string_buffer_length(&cause),
                                            (size_t)INFO_CONTROL_MAX_CAUSE)));

        /* A peer that has gone too is no news */
        info_control_send(control, message);
        info_findings_drop(mark);
        json_decref(message);
        ucs_string_buffer_cleanup(&cause);
    }

    json_decref(control->next);
    close(control->fd);
    control->next = NULL;
    control->fd   = -1;
}

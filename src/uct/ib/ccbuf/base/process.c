/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "process.h"

#include "inherited.h"
#include "report.h"

#include <uct/ib/ccbuf/wire/dump_socket.h>
#include <ucs/async/async_fwd.h>

#include <unistd.h>

#define UCT_CCBUF_PROCESS_BACKLOG 4

/* A client that does not read must not hold up the async thread for long */
#define UCT_CCBUF_PROCESS_SEND_USEC 200000


static struct {
    pthread_mutex_t socket_lock; /* Taken first */
    pthread_mutex_t list_lock;
    ucs_list_link_t ifaces;
    int socket;
    int has_inherited_ifaces;
} uct_ccbuf_process = {
        .socket_lock = PTHREAD_MUTEX_INITIALIZER,
        .list_lock   = PTHREAD_MUTEX_INITIALIZER,
        .ifaces      = UCS_LIST_INITIALIZER(&uct_ccbuf_process.ifaces,
                                            &uct_ccbuf_process.ifaces),
        .socket      = -1,
};


static void uct_ccbuf_process_lock(void)
{
    pthread_mutex_lock(&uct_ccbuf_process.list_lock);
}

static void uct_ccbuf_process_unlock(void)
{
    pthread_mutex_unlock(&uct_ccbuf_process.list_lock);
}

static void uct_ccbuf_process_become_child(void)
{
    uct_ccbuf_iface_t *iface;

    ucs_list_for_each(iface, &uct_ccbuf_process.ifaces, in_process) {
        uct_ccbuf_inherited_disown(iface);
        uct_ccbuf_process.has_inherited_ifaces = 1;
    }

    if (uct_ccbuf_process.socket >= 0) {
        close(uct_ccbuf_process.socket);
        uct_ccbuf_process.socket = -1;
    }

    ++uct_ccbuf_md_generation;
    uct_ccbuf_shmem_disown();
    ucs_list_head_init(&uct_ccbuf_process.ifaces);
    pthread_mutex_init(&uct_ccbuf_process.socket_lock, NULL);
    uct_ccbuf_process_unlock();
}

ucs_status_t uct_ccbuf_process_init(void)
{
    int ret = pthread_atfork(uct_ccbuf_process_lock, uct_ccbuf_process_unlock,
                             uct_ccbuf_process_become_child);

    if (ret != 0) {
        ucs_error("ccbuf stays out: pthread_atfork() failed: %s",
                  strerror(ret));
        return UCS_ERR_NO_MEMORY;
    }

    return UCS_OK;
}

ucs_status_t uct_ccbuf_process_check(void)
{
    if (uct_ccbuf_process.has_inherited_ifaces) {
        ucs_error("a forked child cannot use its parent's async thread, and so "
                  "can open no ccbuf iface; exec a program first");
        return UCS_ERR_REJECTED;
    }

    return UCS_OK;
}

static void uct_ccbuf_process_answer(int client)
{
    const struct timeval timeout = {.tv_usec = UCT_CCBUF_PROCESS_SEND_USEC};
    ucs_string_buffer_t text     = UCS_STRING_BUFFER_INITIALIZER;
    uct_ccbuf_iface_t *iface;

    uct_ccbuf_process_lock();
    ucs_list_for_each(iface, &uct_ccbuf_process.ifaces, in_process) {
        uct_ccbuf_report_state(iface, &text);
    }

    uct_ccbuf_process_unlock();

    if ((setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &timeout,
                    sizeof(timeout)) != 0) ||
        (send(client, ucs_string_buffer_cstr(&text),
              ucs_string_buffer_length(&text), MSG_NOSIGNAL) < 0)) {
        ucs_debug("cannot send ccbuf's state: %m");
    }

    ucs_string_buffer_cleanup(&text);
}

static void
uct_ccbuf_process_on_client(int fd, ucs_event_set_types_t events, void *arg)
{
    socklen_t length = sizeof(struct ucred);
    struct ucred peer;
    int client;

    /* The handler is edge-triggered: a client that finds no descriptor waits
     * for the next one, and does not make this thread spin */
    while ((client = accept4(fd, NULL, NULL, SOCK_CLOEXEC)) >= 0) {
        if ((getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &length) ==
             0) &&
            ((peer.uid == 0) || (peer.uid == geteuid()))) {
            uct_ccbuf_process_answer(client);
        }

        close(client);
    }
}

/* The transport works without it, so a failure is no error */
static void uct_ccbuf_process_listen(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_un address;
    socklen_t length = uct_ccbuf_dump_address(getpid(), &address);

    if ((fd >= 0) && (bind(fd, (struct sockaddr *)&address, length) == 0) &&
        (listen(fd, UCT_CCBUF_PROCESS_BACKLOG) == 0) &&
        (ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD_SPINLOCK, fd,
                                     UCS_EVENT_SET_EVREAD |
                                             UCS_EVENT_SET_EDGE_TRIGGERED,
                                     uct_ccbuf_process_on_client, NULL,
                                     NULL) == UCS_OK)) {
        uct_ccbuf_process.socket = fd;
        return;
    }

    ucs_diag("'ccbuf_info --dump' will not reach this process: %m");
    if (fd >= 0) {
        close(fd);
    }
}

void uct_ccbuf_process_add(uct_ccbuf_iface_t *iface, int wants_socket)
{
    pthread_mutex_lock(&uct_ccbuf_process.socket_lock);
    uct_ccbuf_process_lock();
    ucs_list_add_tail(&uct_ccbuf_process.ifaces, &iface->in_process);
    uct_ccbuf_process_unlock();

    if (wants_socket && (uct_ccbuf_process.socket < 0)) {
        uct_ccbuf_process_listen();
    }

    pthread_mutex_unlock(&uct_ccbuf_process.socket_lock);
}

void uct_ccbuf_process_remove(uct_ccbuf_iface_t *iface)
{
    int fd = -1;

    pthread_mutex_lock(&uct_ccbuf_process.socket_lock);
    uct_ccbuf_process_lock();
    ucs_list_del(&iface->in_process);
    if (ucs_list_is_empty(&uct_ccbuf_process.ifaces)) {
        fd                       = uct_ccbuf_process.socket;
        uct_ccbuf_process.socket = -1;
    }

    uct_ccbuf_process_unlock();

    if (fd >= 0) {
        ucs_async_remove_handler(fd, 1);
        close(fd);
    }

    pthread_mutex_unlock(&uct_ccbuf_process.socket_lock);
}

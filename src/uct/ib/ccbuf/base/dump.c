/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "dump.h"

#include <uct/ib/ccbuf/wire/dump_socket.h>
#include <ucs/debug/log_def.h>

#include <unistd.h>

#define UCT_CCBUF_DUMP_BACKLOG 4

/* A client that does not read must not hold up the progress thread for long */
#define UCT_CCBUF_DUMP_SEND_USEC 200000


static void uct_ccbuf_dump_answer(int client, uct_ccbuf_dump_func_t describe)
{
    const struct timeval timeout = {.tv_usec = UCT_CCBUF_DUMP_SEND_USEC};
    ucs_string_buffer_t text     = UCS_STRING_BUFFER_INITIALIZER;

    describe(&text);
    if ((setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &timeout,
                    sizeof(timeout)) != 0) ||
        (send(client, ucs_string_buffer_cstr(&text),
              ucs_string_buffer_length(&text), MSG_NOSIGNAL) < 0)) {
        ucs_debug("cannot send ccbuf's state: %m");
    }

    ucs_string_buffer_cleanup(&text);
}

static void uct_ccbuf_dump_on_client(void *arg, uint32_t events)
{
    const uct_ccbuf_dump_t *dump = arg;
    socklen_t length             = sizeof(struct ucred);
    struct ucred peer;
    int client;

    /* The handler is edge-triggered: a client that finds no descriptor waits
     * for the next one, and does not make this thread spin */
    while ((client = accept4(dump->handler.fd, NULL, NULL, SOCK_CLOEXEC)) >=
           0) {
        if ((getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &length) ==
             0) &&
            ((peer.uid == 0) || (peer.uid == geteuid()))) {
            uct_ccbuf_dump_answer(client, dump->describe);
        }

        close(client);
    }
}

int uct_ccbuf_dump_listen(uct_ccbuf_dump_t *dump,
                          uct_ccbuf_dump_func_t describe)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_un address;
    socklen_t length = uct_ccbuf_dump_address(getpid(), &address);

    dump->describe = describe;
    if ((fd >= 0) && (bind(fd, (struct sockaddr *)&address, length) == 0) &&
        (listen(fd, UCT_CCBUF_DUMP_BACKLOG) == 0) &&
        (uct_ccbuf_thread_add(&dump->handler, fd, EPOLLIN | EPOLLET,
                              uct_ccbuf_dump_on_client, dump) == 0)) {
        return 1;
    }

    ucs_diag("'ccbuf_info --dump' will not reach this process: %m");
    if (fd >= 0) {
        close(fd);
    }

    return 0;
}

void uct_ccbuf_dump_close(uct_ccbuf_dump_t *dump)
{
    uct_ccbuf_thread_remove(&dump->handler);
    close(dump->handler.fd);
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Where a process answers requests for its state: a Unix stream socket with an
 * abstract name. A client connects, and reads lines of text to the end. Each
 * iface has one line at the margin, and indented ones after it; see
 * docs/ccbuf_info.md. ccbuf_info parses all but those of the peers.
 */

#ifndef UCT_CCBUF_DUMP_SOCKET_H_
#define UCT_CCBUF_DUMP_SOCKET_H_

#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Returns the address's length */
static inline socklen_t
uct_ccbuf_dump_address(pid_t pid, struct sockaddr_un *address)
{
    address->sun_family  = AF_UNIX;
    address->sun_path[0] = '\0';
    return offsetof(struct sockaddr_un, sun_path) + 1 +
           snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
                    "ccbuf.%d", (int)pid);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* Passes one TCP connection on to another port of loopback, and records it */

#ifndef CCBUF_TEST_RELAY_H
#define CCBUF_TEST_RELAY_H

#include <common/helpers.h>
#include <netinet/in.h>

namespace ccbuf {

/* With port 0, for the kernel to choose one */
sockaddr_in loopback_address();

/* What all of this process's open TCP sockets have received */
uint64_t tcp_bytes_received();

class relay {
public:
    explicit relay(const sockaddr_in &server);
    ~relay();
    relay(const relay &)            = delete;
    relay &operator=(const relay &) = delete;

    const sockaddr_in &address() const;

    /* Never waits for input */
    void progress();

    std::string recorded[2]; /* From the client, and from the server */

private:
    sockaddr_in m_server;
    sockaddr_in m_address = loopback_address();
    int m_listener;
    int m_ends[2] = {-1, -1};
};

} // namespace ccbuf

#endif

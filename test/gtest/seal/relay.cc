/* SPDX-License-Identifier: BSD-3-Clause */

#include "relay.h"

#include <linux/tcp.h>
#include <unistd.h>

#include <filesystem>

namespace ccbuf {

sockaddr_in loopback_address()
{
    return {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
}

uint64_t tcp_bytes_received()
{
    uint64_t total = 0;

    for (const auto &fd :
         std::filesystem::directory_iterator("/proc/self/fd")) {
        tcp_info info  = {};
        socklen_t size = sizeof(info);

        if (getsockopt(std::stoi(fd.path().filename()), IPPROTO_TCP, TCP_INFO,
                       &info, &size) == 0) {
            total += info.tcpi_bytes_received;
        }
    }

    return total;
}

relay::relay(const sockaddr_in &server) :
    m_server(server), m_listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))
{
    auto *address  = reinterpret_cast<sockaddr *>(&m_address);
    socklen_t size = sizeof(m_address);

    EXPECT_EQ(0, bind(m_listener, address, size));
    EXPECT_EQ(0, listen(m_listener, 1));
    EXPECT_EQ(0, getsockname(m_listener, address, &size));
}

relay::~relay()
{
    for (int fd : {m_listener, m_ends[0], m_ends[1]}) {
        close(fd);
    }
}

const sockaddr_in &relay::address() const
{
    return m_address;
}

void relay::progress()
{
    char data[4096];

    if (m_ends[0] < 0) {
        if (!is_readable(m_listener)) {
            return;
        }

        m_ends[0] = accept4(m_listener, nullptr, nullptr, SOCK_CLOEXEC);
        m_ends[1] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        EXPECT_EQ(0, connect(m_ends[1], reinterpret_cast<sockaddr *>(&m_server),
                             sizeof(m_server)));
    }

    for (int side : {0, 1}) {
        ssize_t length = recv(m_ends[side], data, sizeof(data), MSG_DONTWAIT);

        if (length > 0) {
            recorded[side].append(data, length);
            EXPECT_EQ(length,
                      send(m_ends[1 - side], data, length, MSG_NOSIGNAL));
        } else if (length == 0) {
            shutdown(m_ends[1 - side], SHUT_WR);
        }
    }
}

} // namespace ccbuf

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "socket.h"

#include <arpa/inet.h>
#include <unistd.h>

/* What the kernel charges for a datagram, beside the doubling that it applies
 */
#define UCT_CCBUF_SOCKET_DATAGRAM_COST (2 << UCT_CCBUF_SOCKET_LOG_MTU)


uct_ccbuf_device_t *uct_ccbuf_socket_device(void)
{
    static uct_ccbuf_device_t device = {
            .name = "ccbuf_ip", .sys_device = UCS_SYS_DEVICE_ID_UNKNOWN};

    return &device;
}

void uct_ccbuf_socket_port_init(uct_ccbuf_port_t *port,
                                const uct_ccbuf_netdev_t *netdev)
{
    *port = (uct_ccbuf_port_t){.device = uct_ccbuf_socket_device(),
                               .netdev = if_nametoindex(netdev->name),
                               .addr   = {.fabric  = UCT_CCBUF_FABRIC_UDP,
                                          .log_mtu = UCT_CCBUF_SOCKET_LOG_MTU,
                                          .pkey    = UINT16_MAX}};
    snprintf(port->name, sizeof(port->name), "%s", netdev->name);
    memcpy(port->addr.gid, netdev->ip, sizeof(port->addr.gid));
}

/* Returns as bind() does */
static int uct_ccbuf_socket_bind(int fd, const uct_ccbuf_socket_place_t *place)
{
    unsigned number = place->first_port;
    uct_ccbuf_ip_t address;
    int ret;

    do {
        address = uct_ccbuf_ip_from_gid(place->ip, number);
        ret     = bind(fd, &address.any, sizeof(address));
    } while ((ret != 0) && (errno == EADDRINUSE) &&
             (++number <= place->last_port));

    return ret;
}

ucs_status_t uct_ccbuf_socket_open(uct_ccbuf_socket_t *sock,
                                   const uct_ccbuf_port_t *port,
                                   const uct_ccbuf_socket_place_t *place,
                                   unsigned datagrams, unsigned patience)
{
    uct_ccbuf_ip_t address = uct_ccbuf_ip_from_gid(place->ip, 0);
    socklen_t length       = sizeof(address);
    int room               = datagrams * UCT_CCBUF_SOCKET_DATAGRAM_COST;
    char host[INET6_ADDRSTRLEN], call[sizeof(host) + 80];
    ucs_status_t status;

    *sock = (uct_ccbuf_socket_t){.patience = patience};
    memcpy(sock->ip, place->ip, sizeof(sock->ip));
    snprintf(call, sizeof(call), "opening a UDP socket on %s%s",
             uct_ccbuf_ip_string(place->ip, host),
             (place->last_port > 0) ? " within UCX_CCBUF_PORT_RANGE" : "");

    sock->fd = socket(address.any.sa_family,
                      SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (sock->fd < 0) {
        return uct_ccbuf_device_error(port->device, call);
    }

    if ((setsockopt(sock->fd, SOL_SOCKET, SO_RCVBUF, &room, sizeof(room)) !=
         0) ||
        (uct_ccbuf_socket_bind(sock->fd, place) != 0) ||
        (getsockname(sock->fd, &address.any, &length) != 0)) {
        status = uct_ccbuf_device_error(port->device, call);
        close(sock->fd);
        return status;
    }

    sock->port = ntohs(address.v6.sin6_port);
    return UCS_OK;
}

void uct_ccbuf_socket_close(uct_ccbuf_socket_t *sock)
{
    close(sock->fd);
}

void uct_ccbuf_socket_send(const uct_ccbuf_socket_t *sock, const uint8_t *ip,
                           uint16_t port, const void *data, size_t length)
{
    uct_ccbuf_ip_t address = uct_ccbuf_ip_from_gid(ip, port);
    char host[INET6_ADDRSTRLEN];

    if ((sendto(sock->fd, data, length, 0, &address.any, sizeof(address)) <
         0) &&
        (errno != EAGAIN)) {
        ucs_debug("a datagram to %s is lost: %m",
                  uct_ccbuf_ip_string(ip, host));
    }
}

int uct_ccbuf_socket_read(uct_ccbuf_socket_t *sock, void *data, size_t size,
                          size_t *length_p, uint8_t *sender_ip)
{
    uct_ccbuf_ip_t address   = {0};
    socklen_t address_length = sizeof(address);
    ssize_t length;

    if (sock->is_armed) {
        return 0;
    }

    length = recvfrom(sock->fd, data, size, MSG_TRUNC, &address.any,
                      &address_length);
    if (length < 0) {
        if (++sock->empty_reads > sock->patience) {
            uct_ccbuf_socket_arm(sock);
        }

        return 0;
    }

    sock->empty_reads = 0;
    *length_p         = ((size_t)length <= size) ? length : 0;
    uct_ccbuf_ip_to_gid(&address.any, sender_ip);
    return 1;
}

void uct_ccbuf_socket_arm(uct_ccbuf_socket_t *sock)
{
    if ((sock->watcher != NULL) && !sock->is_armed) {
        sock->is_armed    = 1;
        sock->empty_reads = 0;
        uct_ccbuf_thread_rearm(sock->watcher, UCT_CCBUF_SOCKET_EVENTS);
    }
}

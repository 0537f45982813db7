/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The back end for datagrams on a UDP socket. Like a NIC it may drop any, and
 * it never waits. The caller provides the locking.
 *
 * A read is a system call, and most sockets are idle. So one that has been
 * empty for a while is armed: the progress thread waits on it, and reads cost
 * nothing until that has found input.
 */

#ifndef UCT_CCBUF_SOCKET_H_
#define UCT_CCBUF_SOCKET_H_

#include "ip.h"
#include "port.h"

/* No IP network has to cut a datagram of this size up */
#define UCT_CCBUF_SOCKET_LOG_MTU 10

#define UCT_CCBUF_SOCKET_EVENTS (EPOLLIN | EPOLLONESHOT)


/* Where a socket may listen. With both ports 0, the kernel picks one. */
typedef struct {
    uint8_t ip[UCT_CCBUF_IP_SIZE];
    uint16_t first_port;
    uint16_t last_port;
} uct_ccbuf_socket_place_t;


typedef struct {
    int fd;
    uint16_t port;
    uint8_t ip[UCT_CCBUF_IP_SIZE];
    int is_armed;
    unsigned patience; /* Empty reads in a row before it is armed */
    unsigned empty_reads;
    uct_ccbuf_handler_t *watcher; /* The thread's, which disarms it; or NULL */
} uct_ccbuf_socket_t;


/* A stand-in for a device, with a name and no verbs. It is never closed. */
uct_ccbuf_device_t *uct_ccbuf_socket_device(void);


/* A network interface as a port of that device */
void uct_ccbuf_socket_port_init(uct_ccbuf_port_t *port,
                                const uct_ccbuf_netdev_t *netdev);


/* Listen on that address alone, with room for so many datagrams if the kernel
 * allows it. A failure is logged for the port. */
ucs_status_t uct_ccbuf_socket_open(uct_ccbuf_socket_t *sock,
                                   const uct_ccbuf_port_t *port,
                                   const uct_ccbuf_socket_place_t *place,
                                   unsigned datagrams, unsigned patience);


void uct_ccbuf_socket_close(uct_ccbuf_socket_t *sock);


void uct_ccbuf_socket_send(const uct_ccbuf_socket_t *sock, const uint8_t *ip,
                           uint16_t port, const void *data, size_t length);


/* Returns whether there was a datagram. One that is too long has length 0. */
int uct_ccbuf_socket_read(uct_ccbuf_socket_t *sock, void *data, size_t size,
                          size_t *length_p, uint8_t *sender_ip);


/* Have the watcher called once there is input, or at once if there is some */
void uct_ccbuf_socket_arm(uct_ccbuf_socket_t *sock);

#endif

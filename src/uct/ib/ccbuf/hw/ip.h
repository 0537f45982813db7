/* SPDX-License-Identifier: BSD-3-Clause */

/* IP addresses as a GID has them, and the network interfaces that hold them */

#ifndef UCT_CCBUF_IP_H_
#define UCT_CCBUF_IP_H_

#include "port_addr.h"

#include <net/if.h>
#include <netinet/in.h>

#define UCT_CCBUF_IP_SIZE     16
#define UCT_CCBUF_MAX_NETDEVS 32


typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} uct_ccbuf_ip_t;


typedef struct {
    char name[IF_NAMESIZE];
    uint8_t ip[UCT_CCBUF_IP_SIZE];
    int is_bridge;
} uct_ccbuf_netdev_t;


uct_ccbuf_ip_t uct_ccbuf_ip_from_gid(const uint8_t *gid, uint16_t port);


void uct_ccbuf_ip_to_gid(const struct sockaddr *ip, uint8_t *gid);


/* Returns the buffer, which holds INET6_ADDRSTRLEN bytes */
const char *uct_ccbuf_ip_string(const uint8_t *gid, char *buffer);


int uct_ccbuf_ip_is_loopback(const uint8_t *gid);


/* Such an address means nothing to a peer without the name of an interface */
int uct_ccbuf_ip_is_link_local(const uint8_t *gid);


/*
 * The interfaces that are up, each with its first IPv4 address or else its
 * first other one that is not link-local. Returns how many it wrote, up to
 * UCT_CCBUF_MAX_NETDEVS.
 */
unsigned uct_ccbuf_ip_list_netdevs(uct_ccbuf_netdev_t *netdevs);


/* Whether an interface that is up has this address */
int uct_ccbuf_ip_is_ours(const uint8_t *gid);

#endif

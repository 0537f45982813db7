/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "subnet.h"

#include <ucs/sys/math.h>

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#define UCT_CCBUF_GID_BITS  128ul
#define UCT_CCBUF_IPV4_BITS 32ul


int uct_ccbuf_subnet_is_same(const uint8_t *gid, const uint8_t *other,
                             unsigned long bits)
{
    int is_ipv4         = uct_ccbuf_gid_is_ipv4(gid);
    unsigned long width = is_ipv4 ? UCT_CCBUF_IPV4_BITS : UCT_CCBUF_GID_BITS;
    size_t length       = UCT_CCBUF_GID_BITS - width + ucs_min(bits, width);
    size_t whole        = length / 8;

    return (is_ipv4 == uct_ccbuf_gid_is_ipv4(other)) &&
           (memcmp(gid, other, whole) == 0) &&
           (((length % 8) == 0) ||
            (((gid[whole] ^ other[whole]) >> (8 - (length % 8))) == 0));
}

static int
uct_ccbuf_subnet_parse(const char *text, uint8_t *gid, unsigned long *bits_p)
{
    const char *slash = strchr(text, '/');
    char address[2 * INET6_ADDRSTRLEN];
    char *end;

    if ((slash == NULL) || !isdigit((unsigned char)slash[1])) {
        return 0;
    }

    snprintf(address, sizeof(address), "%s%.*s",
             (strchr(text, ':') == NULL) ? "::ffff:" : "", (int)(slash - text),
             text);
    *bits_p = strtoul(slash + 1, &end, 10);
    return (*end == '\0') && (inet_pton(AF_INET6, address, gid) == 1);
}

static unsigned uct_ccbuf_subnets_count(const ucs_config_allow_list_t *subnets)
{
    return (subnets->mode == UCS_CONFIG_ALLOW_LIST_ALLOW_ALL) ?
                   0 :
                   subnets->array.count;
}

const char *uct_ccbuf_subnets_check(const ucs_config_allow_list_t *subnets)
{
    uint8_t gid[UCT_CCBUF_GID_BITS / 8];
    unsigned long bits;
    unsigned i;

    for (i = 0; i < uct_ccbuf_subnets_count(subnets); ++i) {
        if (!uct_ccbuf_subnet_parse(subnets->array.names[i], gid, &bits)) {
            return subnets->array.names[i];
        }
    }

    return NULL;
}

int uct_ccbuf_subnets_allow(const ucs_config_allow_list_t *subnets,
                            const uint8_t *gid)
{
    uint8_t listed[UCT_CCBUF_GID_BITS / 8];
    unsigned long bits;
    int is_listed = 0;
    unsigned i;

    for (i = 0; i < uct_ccbuf_subnets_count(subnets); ++i) {
        is_listed |= uct_ccbuf_subnet_parse(subnets->array.names[i], listed,
                                            &bits) &&
                     uct_ccbuf_subnet_is_same(gid, listed, bits);
    }

    return is_listed == (subnets->mode == UCS_CONFIG_ALLOW_LIST_ALLOW);
}

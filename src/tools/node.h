/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What each end of a test tells the other of itself: a hello before the test,
 * and after it a report of what carried the bytes. Our own are read as the
 * peer's are, so that both ends come to one verdict.
 */

#ifndef INFO_NODE_H_
#define INFO_NODE_H_

#include "session.h"
#include "site.h"

#define INFO_NODE_MAX_CARRIERS 64


/* An iface of ccbuf's that has sent or fetched payload */
typedef struct {
    const char *name, *features;
    int has_nic, is_sealed;
    json_int_t bytes, copy_threads, retransmissions, rejected;
} info_carrier_t;


/* It starts as zeros. Its strings lie in the two messages, which it owns. */
typedef struct {
    json_t *hello;
    const char *host, *version, *ucx, *cipher;
    const char *address; /* The waiting end's */
    int has_ccbuf; /* Its worker has an iface of ours */
    int is_sealed, has_key;
    int needs_udp; /* For the handshake, or for everything */
    json_int_t seconds; /* The caller's, for each measurement */

    json_t *report;
    const char *lanes; /* Of its endpoint, as UCP names them */
    unsigned num_carriers;
    info_carrier_t carriers[INFO_NODE_MAX_CARRIERS];
} info_node_t;


/* These give our own messages, or NULL */
json_t *info_node_hello(const info_session_t *session, const info_site_t *site,
                        unsigned seconds);

json_t *info_node_report(const info_session_t *session);


/* These take a message over, check every member, and return 0 with an error if
 * it is NULL or malformed */
int info_node_take_hello(info_node_t *node, json_t *hello,
                         const info_control_t *control);

int info_node_take_report(info_node_t *node, json_t *report,
                          const info_control_t *control);


/* Writes as much as is known */
void info_node_show(const info_node_t *node, const char *key);


void info_node_cleanup(info_node_t *node);

#endif

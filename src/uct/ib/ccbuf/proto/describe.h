/* SPDX-License-Identifier: BSD-3-Clause */

/* The state of peers and ifaces, for a person. It holds no key and no data. */

#ifndef UCT_CCBUF_DESCRIBE_H_
#define UCT_CCBUF_DESCRIBE_H_

#include "peer.h"

#include <ucs/datastruct/string_buffer.h>

typedef struct {
    const char *name;
    uint64_t value;
} uct_ccbuf_counter_t;


#define UCT_CCBUF_NUM_COUNTERS 10


/* These want the iface's lock held */
void uct_ccbuf_describe_counters(const uct_ccbuf_iface_t *iface,
                                 uct_ccbuf_counter_t *counters);

/* The peer, the state, the credits, what it holds and the oldest request, with
 * no newline */
void uct_ccbuf_describe_peer(const uct_ccbuf_peer_t *peer,
                             ucs_string_buffer_t *text);

/* One line: the iface and its counters */
void uct_ccbuf_describe_iface(const uct_ccbuf_iface_t *iface,
                              ucs_string_buffer_t *text);

/* An indented line for each peer */
void uct_ccbuf_describe_peers(const uct_ccbuf_iface_t *iface,
                              ucs_string_buffer_t *text);

#endif

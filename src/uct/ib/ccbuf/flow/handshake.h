/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The life of one connection, as a state machine with no input or output of its
 * own. It tolerates lost, repeated and reordered datagrams, and both sides may
 * open or close at once. An iface numbers its connections upwards, so a higher
 * number from the peer means that it has dropped the earlier one.
 */

#ifndef UCT_CCBUF_HANDSHAKE_H_
#define UCT_CCBUF_HANDSHAKE_H_

#include <uct/ib/ccbuf/wire/control.h>

typedef enum UCS_S_PACKED {
    UCT_CCBUF_STATE_CONNECTING, /* We lack the peer's offer */
    UCT_CCBUF_STATE_BOUND, /* We can receive; the peer may not yet */
    UCT_CCBUF_STATE_UP,
    UCT_CCBUF_STATE_CLOSING, /* We have asked to close */
    UCT_CCBUF_STATE_LEAVING, /* Our iface is closing */
    UCT_CCBUF_STATE_DOWN
} uct_ccbuf_state_t;


typedef enum UCS_S_PACKED {
    UCT_CCBUF_END_CLOSED, /* Nothing was lost; connect again at need */
    UCT_CCBUF_END_PEER_LEFT, /* Nothing was lost, and the peer is gone */
    UCT_CCBUF_END_DROPPED, /* The peer dropped it while it was in use */
    UCT_CCBUF_END_REJECTED,
    UCT_CCBUF_END_FAILED /* On our side; the state machine never says so */
} uct_ccbuf_end_t;


typedef struct {
    uct_ccbuf_state_t state;
    uct_ccbuf_end_t end; /* Once it is down */
    uint8_t is_held; /* The layer above has a use for it */
    uint64_t id, peer_id;
    uint32_t serial; /* Of our latest attempt to close */
    uint32_t kept_serial; /* Of the peer's latest attempt that we refused */
} uct_ccbuf_handshake_t;


/* What the caller must do, in this order */
typedef struct {
    int bind; /* Connect the queues to the datagram's offer */
    int confirm; /* Ask the peer to acknowledge all that was sent */
    uct_ccbuf_control_type_t reply; /* UCT_CCBUF_CONTROL_LAST for none */
} uct_ccbuf_handshake_step_t;


void uct_ccbuf_handshake_init(uct_ccbuf_handshake_t *handshake, uint64_t id);


/* Whether a datagram from the peer's iface is about this connection */
int uct_ccbuf_handshake_matches(const uct_ccbuf_handshake_t *handshake,
                                const uct_ccbuf_control_head_t *head);


/* is_settled: each side has received all that the other has sent */
uct_ccbuf_handshake_step_t
uct_ccbuf_handshake_input(uct_ccbuf_handshake_t *handshake,
                          const uct_ccbuf_control_t *control, int is_settled);


/* What to send until the state changes; UCT_CCBUF_CONTROL_LAST for nothing */
uct_ccbuf_control_type_t
uct_ccbuf_handshake_request(const uct_ccbuf_handshake_t *handshake);


/* The answer to a datagram that matches no connection and opens none */
uct_ccbuf_control_type_t
uct_ccbuf_handshake_stray(const uct_ccbuf_control_head_t *head);


/* Only when it is up */
void uct_ccbuf_handshake_close(uct_ccbuf_handshake_t *handshake);


void uct_ccbuf_handshake_leave(uct_ccbuf_handshake_t *handshake);


static inline int
uct_ccbuf_handshake_opens(const uct_ccbuf_control_head_t *head)
{
    return (head->type == UCT_CCBUF_CONTROL_HELLO) && (head->dst_conn == 0) &&
           (head->src_conn != 0);
}

#endif

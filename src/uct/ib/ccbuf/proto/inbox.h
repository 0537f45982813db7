/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Active messages that cannot go straight to their handler: those that come in
 * parts, and those that arrive while the owner is away. They wait in private
 * memory, in order. A message keeps its sender's credit until it is delivered,
 * so a peer can make us hold at most one window and one message.
 */

#ifndef UCT_CCBUF_INBOX_H_
#define UCT_CCBUF_INBOX_H_

#include "conn.h"

/* data may be shared memory. A whole message is its own only part. */
void uct_ccbuf_inbox_add_part(uct_ccbuf_conn_t *conn, unsigned id,
                              const uct_ccbuf_frame_place_t *place,
                              const void *data, size_t length);


/* The oldest whole message, for the caller to free; NULL if there is none */
uct_ccbuf_message_t *uct_ccbuf_inbox_take(uct_ccbuf_engine_t *engine);


/* The link is gone. Its whole messages are still delivered. */
void uct_ccbuf_inbox_reset(uct_ccbuf_conn_t *conn);


/* Charge a message to the peer; returns 0 if it had no right to send it */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_inbox_admit(uct_ccbuf_conn_t *conn, unsigned id, size_t length)
{
    if (ucs_unlikely((id >= UCT_AM_ID_MAX) ||
                     ((uint16_t)(conn->rx.am_received - conn->rx.am_released) >=
                      conn->engine->am_window))) {
        uct_ccbuf_link_violation(conn->link,
                                 "an active message's id or credit");
        return 0;
    }

    conn->rx.am_received += uct_ccbuf_am_cost(length);
    return 1;
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_inbox_release(uct_ccbuf_conn_t *conn, size_t length)
{
    conn->rx.am_released += uct_ccbuf_am_cost(length);
    if (ucs_unlikely(uct_ccbuf_conn_owes_am_credit(conn))) {
        uct_ccbuf_conn_kick(conn);
    }
}

#endif

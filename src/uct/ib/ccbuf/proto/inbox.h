/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Active messages that cannot go straight to their handler: those that come in
 * parts, and those that arrive while the owner is away. They wait in private
 * memory, in order. A message keeps its sender's credit until it is delivered,
 * so a peer can make us hold at most its window and one message. The windows
 * are shares of one bound, and so shrink as peers come.
 */

#ifndef UCT_CCBUF_INBOX_H_
#define UCT_CCBUF_INBOX_H_

#include "conn.h"

/*
 * A process may take its last message and die without another call. Where its
 * CPU does the acknowledging, the sender's flush would then time out. So the
 * progress call that delivers a message also acknowledges it. For a stream that
 * would double the frames, so it is done for only so many in each period.
 */
#define UCT_CCBUF_INBOX_PROMPT_ACKS 16
#define UCT_CCBUF_INBOX_ACK_PERIOD  UCT_CCBUF_MSEC

/* A new period begins only with a message that this many progress calls waited
 * for */
#define UCT_CCBUF_INBOX_IDLE_POLLS 8


/* data may be shared memory. A whole message is its own only part. */
void uct_ccbuf_inbox_add_part(uct_ccbuf_conn_t *conn, unsigned id,
                              const uct_ccbuf_frame_place_t *place,
                              const void *data, size_t length);


/* The oldest whole message, for the caller to free; NULL if there is none */
uct_ccbuf_message_t *uct_ccbuf_inbox_take(uct_ccbuf_engine_t *engine);


/* The link is new, or no message is in parts: the next may go straight to its
 * handler */
void uct_ccbuf_inbox_allow_direct(uct_ccbuf_conn_t *conn);


void uct_ccbuf_inbox_ack_promptly(uct_ccbuf_conn_t *conn, unsigned polls);


/* Turn what was freed into credit, and move the window towards its share */
void uct_ccbuf_inbox_grant(uct_ccbuf_conn_t *conn);


/* The link is down. Its whole messages are still delivered, and still count. */
void uct_ccbuf_inbox_reset(uct_ccbuf_conn_t *conn);


/* Charge a message to the peer; returns 0 if it had no right to send it */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_inbox_admit(uct_ccbuf_conn_t *conn, unsigned id, size_t length)
{
    if (ucs_unlikely((id >= UCT_AM_ID_MAX) || (conn->rx.am_credit <= 0))) {
        uct_ccbuf_link_violation(conn->link,
                                 "an active message's id or credit");
        return 0;
    }

    conn->rx.am_credit -= uct_ccbuf_am_cost(length);
    return 1;
}

/* For a message that goes straight to its handler */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_inbox_ack(uct_ccbuf_conn_t *conn, unsigned polls)
{
    if (ucs_unlikely(
                (conn->rx.prompt_acks < UCT_CCBUF_INBOX_PROMPT_ACKS) ||
                ((polls - conn->rx.polls) >= UCT_CCBUF_INBOX_IDLE_POLLS))) {
        uct_ccbuf_inbox_ack_promptly(conn, polls);
    }

    conn->rx.polls = polls;
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_inbox_release(uct_ccbuf_conn_t *conn, size_t length)
{
    conn->rx.am_freed += uct_ccbuf_am_cost(length);
    if (ucs_unlikely((2 * conn->rx.am_freed) >= conn->link->am_window)) {
        uct_ccbuf_inbox_grant(conn);
    }
}

#endif

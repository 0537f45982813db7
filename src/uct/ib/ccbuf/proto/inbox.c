/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "inbox.h"

#include <ucs/memory/copy.h>
#include <ucs/sys/math.h>


static uct_ccbuf_message_t *
uct_ccbuf_inbox_open(uct_ccbuf_conn_t *conn, unsigned id, uint64_t length)
{
    uct_ccbuf_message_t *message;

    if (length > UCT_CCBUF_MAX_AM) {
        uct_ccbuf_link_violation(conn->link, "an active message's length");
        return NULL;
    }

    if (!uct_ccbuf_inbox_admit(conn, id, length)) {
        return NULL;
    }

    message = malloc(sizeof(*message) + length);
    if (message == NULL) {
        uct_ccbuf_link_fail(conn->link, UCS_ERR_NO_MEMORY,
                            "there is no memory for an active message");
        return NULL;
    }

    message->conn   = conn;
    message->length = length;
    message->filled = 0;
    message->id     = id;
    return message;
}

void uct_ccbuf_inbox_add_part(uct_ccbuf_conn_t *conn, unsigned id,
                              const uct_ccbuf_frame_place_t *place,
                              const void *data, size_t length)
{
    uct_ccbuf_message_t *message;

    if (conn->partial == NULL) {
        conn->partial = uct_ccbuf_inbox_open(conn, id, place->token);
    }

    message = conn->partial;
    if (message == NULL) {
        return;
    }

    if ((id != message->id) || (place->token != message->length) ||
        (place->address != message->filled) ||
        (length > (message->length - message->filled))) {
        uct_ccbuf_link_violation(conn->link, "a part of no active message");
        return;
    }

    ucs_copy_from_shared(UCS_PTR_BYTE_OFFSET(message->data, message->filled),
                         data, length);
    message->filled += length;
    if (message->filled == message->length) {
        conn->partial = NULL;
        ucs_list_add_tail(&conn->engine->backlog, &message->in_backlog);
        uct_ccbuf_hub_attend(&conn->engine->hub);
    }
}

uct_ccbuf_message_t *uct_ccbuf_inbox_take(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_message_t *message;

    message = uct_ccbuf_list_pop(&engine->backlog, uct_ccbuf_message_t,
                                 in_backlog);
    if (message == NULL) {
        return NULL;
    }

    if (message->conn != NULL) {
        uct_ccbuf_inbox_release(message->conn, message->length);
    } else {
        engine->hub.am_promised -= uct_ccbuf_am_cost(message->length);
    }

    return message;
}

void uct_ccbuf_inbox_grant(uct_ccbuf_conn_t *conn)
{
    int unfreed = conn->link->am_window - conn->rx.am_freed;
    int share   = uct_ccbuf_hub_am_share(&conn->engine->hub,
                                         conn->link->am_window);
    int grant   = ucs_max(share - unfreed, 0);

    uct_ccbuf_link_set_am_window(conn->link, unfreed + grant);
    conn->rx.am_freed = 0;
    conn->rx.am_credit += grant;
    conn->rx.am_granted += grant;
    uct_ccbuf_conn_kick(conn);
}

void uct_ccbuf_inbox_reset(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_message_t *message;

    free(conn->partial);
    conn->partial = NULL;

    if ((conn->rx.am_credit + conn->rx.am_freed) == conn->link->am_window) {
        return;
    }

    ucs_list_for_each(message, &conn->engine->backlog, in_backlog) {
        if (message->conn == conn) {
            message->conn = NULL;
            conn->engine->hub.am_promised += uct_ccbuf_am_cost(message->length);
        }
    }
}

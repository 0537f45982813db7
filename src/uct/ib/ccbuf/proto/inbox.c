/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "inbox.h"

#include <ucs/memory/copy.h>
#include <ucs/sys/math.h>


static void uct_ccbuf_inbox_on_release(uct_recv_desc_t *release, void *desc)
{
    free(ucs_container_of(release, uct_ccbuf_message_t, release));
}

/*
 * A handler may keep a message that is to be aligned, as UCT has it. So it may
 * one that is over our own SEG_SIZE, from a peer with a larger one: UCP would
 * otherwise copy that into a buffer that is too short.
 */
static uct_ccbuf_message_t *
uct_ccbuf_inbox_alloc(const uct_ccbuf_engine_params_t *params, size_t length)
{
    int may_be_kept = (params->am_alignment > 0) ||
                      (length > params->max_bcopy);
    size_t alignment = ucs_max(params->am_alignment, sizeof(uint64_t));
    size_t headroom  = may_be_kept ? (sizeof(void *) + params->rx_headroom) : 0;
    uct_ccbuf_message_t *message;
    uct_recv_desc_t *release;
    char *data;

    message = malloc(sizeof(*message) + headroom + alignment + length);
    if (message == NULL) {
        return NULL;
    }

    data = (char *)(message + 1) + headroom;
    data += -((uintptr_t)data + params->am_align_offset) % alignment;

    *message = (uct_ccbuf_message_t){.length      = length,
                                     .may_be_kept = may_be_kept,
                                     .release = {uct_ccbuf_inbox_on_release},
                                     .data    = data};
    if (may_be_kept) {
        /* Where uct_iface_release_desc() looks for it */
        release = &message->release;
        memcpy(data - headroom, &release, sizeof(void *));
    }

    return message;
}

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

    message = uct_ccbuf_inbox_alloc(&conn->engine->params, length);
    if (message == NULL) {
        uct_ccbuf_link_fail(conn->link, UCS_ERR_NO_MEMORY,
                            "there is no memory for an active message");
        return NULL;
    }

    message->conn = conn;
    message->id   = id;

    /* No other message may come between its parts */
    conn->rx.direct_limit = 0;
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
        uct_ccbuf_inbox_allow_direct(conn);
        conn->engine->hub.params.link_ops->owe_ack(conn->link);
        ucs_list_add_tail(&conn->engine->backlog, &message->in_backlog);
        uct_ccbuf_hub_attend(&conn->engine->hub);
    }
}

void uct_ccbuf_inbox_allow_direct(uct_ccbuf_conn_t *conn)
{
    const uct_ccbuf_engine_params_t *params = &conn->engine->params;

    conn->rx.direct_limit = (params->am_alignment > 0) ?
                                    0 :
                                    (params->max_bcopy + 1);
}

void uct_ccbuf_inbox_ack_promptly(uct_ccbuf_conn_t *conn, unsigned polls)
{
    uint16_t period = ((polls - conn->rx.polls) >= UCT_CCBUF_INBOX_IDLE_POLLS) ?
                              (uct_ccbuf_now() / UCT_CCBUF_INBOX_ACK_PERIOD) :
                              conn->rx.ack_period;

    if (period != conn->rx.ack_period) {
        conn->rx.ack_period  = period;
        conn->rx.prompt_acks = 0;
    }

    if (conn->rx.prompt_acks < UCT_CCBUF_INBOX_PROMPT_ACKS) {
        ++conn->rx.prompt_acks;
        conn->engine->hub.params.link_ops->owe_ack(conn->link);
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

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * All that an iface has to do with one peer iface. A conn gets a link at its
 * first operation or at the peer's request, and gives it up when neither side
 * has endpoints or work. It is freed when it has neither link nor endpoints.
 *
 * Whatever cannot go out for lack of room waits in the conn, and goes out in
 * its next pump. Replies and our own ops take turns to go first, and control
 * frames that were left over go before both.
 */

#ifndef UCT_CCBUF_CONN_H_
#define UCT_CCBUF_CONN_H_

#include "types.h"

/* A frame that has its place on the link, and is being written */
typedef struct {
    uct_ccbuf_frame_type_t type;
    size_t fixed_size;
    size_t length; /* With the header */
    void *start;
    uct_ccbuf_link_tx_t tx;
    char scratch[UCT_CCBUF_MAX_INLINE];
} uct_ccbuf_draft_t;


/* Find or make the conn */
ucs_status_t uct_ccbuf_conn_get(uct_ccbuf_engine_t *engine,
                                const uct_ccbuf_peer_t *peer,
                                uct_ccbuf_conn_t **conn_p);


/* Drops the link and all work at once. It must have no endpoints. */
void uct_ccbuf_conn_destroy(uct_ccbuf_conn_t *conn);


ucs_status_t uct_ccbuf_conn_connect(uct_ccbuf_conn_t *conn);


/* Follow a link that the hub has noticed */
void uct_ccbuf_conn_follow(uct_ccbuf_engine_t *engine, uct_ccbuf_link_t *link);


/* Send what can be sent. Frees the conn if it has no link and no endpoints. */
void uct_ccbuf_conn_pump(uct_ccbuf_conn_t *conn);


/* Returns where the payload goes, or NULL if the link has no room. Unless NULL,
 * the end must follow. */
void *uct_ccbuf_conn_begin_frame(uct_ccbuf_conn_t *conn,
                                 uct_ccbuf_frame_type_t type, size_t length,
                                 uct_ccbuf_draft_t *draft);


void uct_ccbuf_conn_end_frame(uct_ccbuf_conn_t *conn, uint8_t arg,
                              const void *fixed,
                              const uct_ccbuf_draft_t *draft);


/* Both in one. Returns 0, having sent nothing, if the link has no room */
int uct_ccbuf_conn_send(uct_ccbuf_conn_t *conn, uct_ccbuf_frame_type_t type,
                        uint8_t arg, const void *fixed, const void *payload,
                        size_t length);


/*
 * Between these two, requests share doorbells. That suits bulk data, where
 * the CPU's time counts for more than one request's latency.
 */
static inline void uct_ccbuf_conn_begin_batch(uct_ccbuf_conn_t *conn)
{
    conn->post_flags = UCT_CCBUF_WR_BATCH;
}

void uct_ccbuf_conn_end_batch(uct_ccbuf_conn_t *conn);


/* Have the conn pumped before the engine rests */
static inline void uct_ccbuf_conn_kick(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_enlist(&conn->engine->runnable, &conn->in_runnable);
    uct_ccbuf_hub_attend(&conn->engine->hub);
}

/* The most payload that a frame of this type can carry */
static inline size_t uct_ccbuf_conn_max_payload(const uct_ccbuf_conn_t *conn,
                                                uct_ccbuf_frame_type_t type)
{
    return conn->link->max_frame - sizeof(uct_ccbuf_frame_hdr_t) -
           uct_ccbuf_frame_fixed_size(type);
}

/* Every frame carries our credit for active messages; returns what follows */
static UCS_F_ALWAYS_INLINE void *
uct_ccbuf_conn_write_hdr(uct_ccbuf_conn_t *conn, void *dest,
                         uct_ccbuf_frame_type_t type, uint8_t arg)
{
    uct_ccbuf_frame_hdr_t hdr = {type, arg, conn->rx.am_granted};

    conn->rx.am_reported = hdr.am_credit;
    memcpy(dest, &hdr, sizeof(hdr));
    return UCS_PTR_BYTE_OFFSET(dest, sizeof(hdr));
}

/* Any credit at all lets a message go, since its length may not be known yet */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_conn_has_am_credit(const uct_ccbuf_conn_t *conn)
{
    return (conn->tx.am_credit + conn->link->terms.am_window) > 0;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The owner's progress call: the engine and delivery in one pass. While nothing
 * waits ahead of it, a message goes straight from its checks to its handler.
 */

#ifndef UCT_CCBUF_PROGRESS_INL_
#define UCT_CCBUF_PROGRESS_INL_

#include "delivery.h"
#include "fetch.inl"
#include "inbox.h"
#include "links.inl"

/* The clock is read at most once in this many calls */
#define UCT_CCBUF_PROGRESS_TIME_MASK 63


/* Returns whether there was a completion. The lock is free on return. */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_progress_one(uct_ccbuf_engine_t *engine, uct_ccbuf_kind_t kind)
{
    uct_ccbuf_event_t event = {0};
    uct_ccbuf_event_type_t type;
    uct_ccbuf_frame_hdr_t *hdr;
    uct_ccbuf_conn_t *conn;
    uct_completion_t *comp;
    size_t length;

    if (!uct_ccbuf_engine_lock(engine)) {
        return 0;
    }

    type = uct_ccbuf_link_poll(&engine->hub, kind, engine->owner_frame, &event);
    hdr  = event.data;

    /* A frame with less than a header has a length that wraps, and is over the
     * limit */
    length = event.length - sizeof(*hdr);
    if (ucs_likely((type == UCT_CCBUF_EVENT_FRAME) &&
                   (length <
                    ((uct_ccbuf_conn_t *)event.link->owner)->rx.direct_limit) &&
                   (hdr->type == UCT_CCBUF_FRAME_AM) &&
                   ucs_list_is_empty(&engine->backlog))) {
        conn = event.link->owner;
        if (ucs_likely(uct_ccbuf_engine_take_credit(conn, hdr) &&
                       uct_ccbuf_inbox_admit(conn, hdr->arg, length))) {
            uct_ccbuf_inbox_release(conn, length);
            if (uct_ccbuf_kind_needs_acks(kind)) {
                uct_ccbuf_inbox_ack(conn, engine->polls);
            }

            uct_ccbuf_engine_unlock(engine);
            uct_ccbuf_delivery_invoke_am(engine, hdr->arg, hdr + 1, length, 0);
            return 1;
        }
    } else if (type != UCT_CCBUF_EVENT_NONE) {
        comp = ((kind <= UCT_CCBUF_KIND_RC_VERBS) &&
                (type == UCT_CCBUF_EVENT_SENT) && (event.data != NULL)) ?
                       uct_ccbuf_fetch_try_finish(engine, event.link->owner,
                                                  event.data) :
                       NULL;
        if (comp != NULL) {
            uct_ccbuf_engine_unlock(engine);
            if (--comp->count == 0) {
                comp->func(comp);
            }

            return 1;
        }

        uct_ccbuf_engine_handle(engine, type, event.link, event.data,
                                event.length);
    }

    uct_ccbuf_engine_unlock(engine);
    return type != UCT_CCBUF_EVENT_NONE;
}


/* Counts the call, and tells, without the lock, that it has nothing to do */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_progress_is_idle(uct_ccbuf_engine_t *engine, uct_ccbuf_kind_t kind)
{
    unsigned polls = engine->polls + 1;

    __atomic_store_n(&engine->polls, polls, __ATOMIC_RELAXED);
    return !uct_ccbuf_link_peek(&engine->hub, kind) &&
           !__atomic_load_n(&engine->hub.needs_attention, __ATOMIC_RELAXED) &&
           (polls & UCT_CCBUF_PROGRESS_TIME_MASK);
}

static UCS_F_ALWAYS_INLINE unsigned
uct_ccbuf_progress(uct_ccbuf_engine_t *engine, uct_ccbuf_kind_t kind)
{
    unsigned count = 0;
    int check_time;

    while (uct_ccbuf_progress_one(engine, kind) &&
           (++count < UCT_CCBUF_ENGINE_BATCH) &&
           uct_ccbuf_link_peek(&engine->hub, kind)) {
    }

    check_time = !(engine->polls & UCT_CCBUF_PROGRESS_TIME_MASK);
    if (ucs_unlikely(check_time || __atomic_load_n(&engine->hub.needs_attention,
                                                   __ATOMIC_RELAXED))) {
        count += uct_ccbuf_delivery_run(engine, check_time);
    }

    return count;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The half of progress that runs the user's code: handlers, completions, error
 * and pending callbacks. Only the owner of the iface runs it. The engine's lock
 * is free during each callback, which may therefore send, or destroy endpoints.
 */

#ifndef UCT_CCBUF_DELIVERY_H_
#define UCT_CCBUF_DELIVERY_H_

#include "engine.h"

/* Takes the lock itself. Returns how many callbacks it made. */
unsigned uct_ccbuf_delivery_run(uct_ccbuf_engine_t *engine, int check_time);


/* With the lock held: end a stopped endpoint's ops, with their callbacks */
void uct_ccbuf_delivery_drain_ep(uct_ccbuf_ep_t *ep);


static inline int uct_ccbuf_delivery_is_due(uct_ccbuf_engine_t *engine)
{
    return !ucs_list_is_empty(&engine->backlog) ||
           !ucs_list_is_empty(&engine->done) ||
           !ucs_list_is_empty(&engine->failed) ||
           !ucs_list_is_empty(&engine->dispatch);
}

/* Without the lock. The data is the handler's only for the call, unless flags
 * say otherwise. */
static UCS_F_ALWAYS_INLINE ucs_status_t
uct_ccbuf_delivery_invoke_am(uct_ccbuf_engine_t *engine, unsigned id,
                             void *data, size_t length, unsigned flags)
{
    return engine->super.am[id].cb(engine->super.am[id].arg, data, length,
                                   flags);
}

#endif

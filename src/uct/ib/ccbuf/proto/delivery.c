/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "delivery.h"
#include "ep.h"
#include "inbox.h"
#include "op.h"

/* Callbacks of one kind in one progress call, so that the others get a turn */
#define UCT_CCBUF_DELIVERY_BATCH 256


static unsigned uct_ccbuf_delivery_messages(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_message_t *message;
    unsigned count;

    for (count = 0; (count < UCT_CCBUF_DELIVERY_BATCH) &&
                    ((message = uct_ccbuf_inbox_take(engine)) != NULL);
         ++count) {
        uct_ccbuf_engine_unlock(engine);
        uct_ccbuf_delivery_invoke_am(engine, message->id, message->data,
                                     message->length);
        free(message);
        uct_ccbuf_engine_lock(engine);
    }

    return count;
}

/* The op goes first, since its callback may flush or destroy the endpoint */
static void
uct_ccbuf_delivery_complete(uct_ccbuf_engine_t *engine, uct_ccbuf_op_t *op)
{
    uct_completion_t *comp       = op->comp;
    ucs_status_t status          = op->status;
    uct_unpack_callback_t unpack = (status == UCS_OK) ? op->unpack : NULL;
    void *unpack_arg             = op->unpack_arg;
    void *buffer                 = op->buffer;
    size_t length                = op->length;

    op->buffer = NULL;
    uct_ccbuf_op_retire(op);

    if (unpack != NULL) {
        uct_ccbuf_engine_unlock(engine);
        unpack(unpack_arg, buffer, length);
        uct_ccbuf_engine_lock(engine);
    }

    if (buffer != NULL) {
        ucs_mpool_put(buffer);
    }


    if (comp == NULL) {
        return;
    }

    uct_completion_update_status(comp, status);
    if (--comp->count == 0) {
        uct_ccbuf_engine_unlock(engine);
        comp->func(comp);
        uct_ccbuf_engine_lock(engine);
    }
}

static unsigned uct_ccbuf_delivery_completions(uct_ccbuf_engine_t *engine)
{
    unsigned count;

    for (count = 0; (count < UCT_CCBUF_DELIVERY_BATCH) &&
                    !ucs_list_is_empty(&engine->done);
         ++count) {
        uct_ccbuf_delivery_complete(engine,
                                    ucs_list_head(&engine->done, uct_ccbuf_op_t,
                                                  in_queue));
    }

    return count;
}

/* As with UCX's own transports, the handler follows the failed completions */
static unsigned uct_ccbuf_delivery_errors(uct_ccbuf_engine_t *engine)
{
    unsigned count = 0;
    uct_ccbuf_ep_t *ep;
    ucs_status_t status;

    while (ucs_list_is_empty(&engine->done) &&
           ((ep = uct_ccbuf_list_pop(&engine->failed, uct_ccbuf_ep_t,
                                     in_turn)) != NULL)) {
        status = ep->status;
        uct_ccbuf_engine_unlock(engine);
        if (uct_iface_handle_ep_err(&engine->super.super, &ep->super, status) !=
            UCS_OK) {
            ucs_error(
                    "%s: an endpoint failed (%s), and no error handler took it",
                    engine->hub.port.name, ucs_status_string(status));
        }

        uct_ccbuf_engine_lock(engine);
        ++count;
    }

    return count;
}

static unsigned
uct_ccbuf_delivery_ep_pending(uct_ccbuf_engine_t *engine, uct_ccbuf_ep_t *ep)
{
    unsigned count = 0;
    ucs_list_link_t *link;
    uct_pending_req_t *req;
    ucs_status_t status;

    /* The callbacks' own sends must get through */
    engine->dispatching = ep;
    ep->gate &= ~UCT_CCBUF_GATE_PENDING;

    while ((count < UCT_CCBUF_DELIVERY_BATCH) &&
           !ucs_list_is_empty(&ep->pending) &&
           !(ep->gate & UCT_CCBUF_GATE_FAILED) && uct_ccbuf_ep_can_retry(ep)) {
        link = ep->pending.next;
        req  = uct_ccbuf_pending_req(link);
        ucs_list_del(link);
        ep->lacked_am_credit = 0;

        uct_ccbuf_engine_unlock(engine);
        status = req->func(req);
        uct_ccbuf_engine_lock(engine);

        if (engine->dispatching == NULL) {
            return count + 1; /* The callback destroyed the endpoint */
        }

        if (status != UCS_OK) {
            ucs_list_add_head(&ep->pending, link);
            if (status != UCS_INPROGRESS) {
                break;
            }
        }

        ++count;
    }

    /* An endpoint that got nothing through keeps its place among its siblings
     */
    engine->dispatching = NULL;
    uct_ccbuf_ep_schedule(ep, count == 0);
    return count;
}

static unsigned uct_ccbuf_delivery_pending(uct_ccbuf_engine_t *engine)
{
    unsigned count = 0;
    ucs_list_link_t turn;
    uct_ccbuf_ep_t *ep;

    ucs_list_head_init(&turn);
    uct_ccbuf_list_move(&turn, &engine->dispatch);
    while ((ep = uct_ccbuf_list_pop(&turn, uct_ccbuf_ep_t, in_turn)) != NULL) {
        count += uct_ccbuf_delivery_ep_pending(engine, ep);
    }

    return count;
}

unsigned uct_ccbuf_delivery_run(uct_ccbuf_engine_t *engine, int check_time)
{
    unsigned count = 0;

    if (!uct_ccbuf_engine_lock(engine)) {
        return 0;
    }

    if (check_time) {
        uct_ccbuf_engine_check_time(engine);
    }

    uct_ccbuf_engine_settle(engine);
    if (uct_ccbuf_delivery_is_due(engine)) {
        count += uct_ccbuf_delivery_messages(engine);
        count += uct_ccbuf_delivery_completions(engine);
        count += uct_ccbuf_delivery_errors(engine);
        count += uct_ccbuf_delivery_pending(engine);
        uct_ccbuf_engine_settle(engine);
    }

    __atomic_store_n(&engine->hub.needs_attention,
                     uct_ccbuf_delivery_is_due(engine), __ATOMIC_RELAXED);
    uct_ccbuf_engine_unlock(engine);
    return count;
}

void uct_ccbuf_delivery_drain_ep(uct_ccbuf_ep_t *ep)
{
    uct_ccbuf_engine_t *engine = ep->conn->engine;
    uct_ccbuf_op_t *op;

    while (!ucs_list_is_empty(&ep->ops)) {
        op = ucs_list_head(&ep->ops, uct_ccbuf_op_t, in_ep);
        if (op->is_done) {
            uct_ccbuf_delivery_complete(engine, op);
        } else {
            uct_ccbuf_engine_wait(engine); /* The NIC has the user's memory */
        }
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "delivery.h"
#include "ep.h"
#include "inbox.h"
#include "op.h"

/* Callbacks in one progress call, with those that the engine's pass has made
 * itself. UCP's tests hold a transport to this. */
#define UCT_CCBUF_DELIVERY_BATCH 128


static unsigned
uct_ccbuf_delivery_messages(uct_ccbuf_engine_t *engine, unsigned most)
{
    uct_ccbuf_message_t *message;
    unsigned count, flags;

    for (count = 0;
         (count < most) && ((message = uct_ccbuf_inbox_take(engine)) != NULL);
         ++count) {
        uct_ccbuf_engine_unlock(engine);
        flags = message->may_be_kept ? UCT_CB_PARAM_FLAG_DESC : 0;
        if ((uct_ccbuf_delivery_invoke_am(engine, message->id, message->data,
                                          message->length,
                                          flags) != UCS_INPROGRESS) ||
            (flags == 0)) {
            free(message);
        }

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

static unsigned
uct_ccbuf_delivery_completions(uct_ccbuf_engine_t *engine, unsigned most)
{
    unsigned count;

    for (count = 0; (count < most) && !ucs_list_is_empty(&engine->done);
         ++count) {
        uct_ccbuf_delivery_complete(engine,
                                    ucs_list_head(&engine->done, uct_ccbuf_op_t,
                                                  in_queue));
    }

    return count;
}

/* As with UCX's own transports, the handler follows the failed completions */
static unsigned
uct_ccbuf_delivery_errors(uct_ccbuf_engine_t *engine, unsigned most)
{
    unsigned count = 0;
    uct_ccbuf_ep_t *ep;
    ucs_status_t status;
    const char *cause;

    while ((count < most) && ucs_list_is_empty(&engine->done) &&
           ((ep = uct_ccbuf_list_pop(&engine->failed, uct_ccbuf_ep_t,
                                     in_turn)) != NULL)) {
        status = ep->status;
        cause  = (ep->cause != NULL) ? ep->cause : ucs_status_string(status);
        uct_ccbuf_engine_unlock(engine);
        if (uct_iface_handle_ep_err(&engine->super.super, &ep->super, status) !=
            UCS_OK) {
            ucs_error(
                    "%s: an endpoint failed (%s), and no error handler took it",
                    engine->hub.port.name, cause);
        }

        uct_ccbuf_engine_lock(engine);
        ++count;
    }

    return count;
}

/* The endpoint goes on served if it got something through, and is lined up
 * again if not */
static unsigned uct_ccbuf_delivery_ep_pending(uct_ccbuf_engine_t *engine,
                                              uct_ccbuf_ep_t *ep, unsigned most,
                                              ucs_list_link_t *served)
{
    unsigned count = 0;
    ucs_list_link_t *link;
    uct_pending_req_t *req;
    ucs_status_t status;

    /* The callbacks' own sends must get through */
    engine->dispatching = ep;
    ep->gate &= ~UCT_CCBUF_GATE_PENDING;

    while ((count < most) && !ucs_list_is_empty(&ep->pending) &&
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

    engine->dispatching = NULL;
    uct_ccbuf_ep_schedule(ep);
    if ((count > 0) && (ep->gate & UCT_CCBUF_GATE_PENDING) &&
        !(ep->gate & UCT_CCBUF_GATE_FAILED)) {
        uct_ccbuf_unlist(&ep->in_turn);
        ucs_list_add_tail(served, &ep->in_turn);
    }

    return count;
}

/* Endpoints take turns: those that have sent line up behind all that have not,
 * which keep their order */
static unsigned
uct_ccbuf_delivery_pending(uct_ccbuf_engine_t *engine, unsigned most)
{
    ucs_list_link_t turn, served;
    unsigned count = 0;
    uct_ccbuf_ep_t *ep;

    ucs_list_head_init(&turn);
    ucs_list_head_init(&served);
    uct_ccbuf_list_move(&turn, &engine->dispatch);
    while ((ep = uct_ccbuf_list_pop(&turn, uct_ccbuf_ep_t, in_turn)) != NULL) {
        count += uct_ccbuf_delivery_ep_pending(engine, ep, most - count,
                                               &served);
    }

    while ((ep = uct_ccbuf_list_pop(&served, uct_ccbuf_ep_t, in_turn)) !=
           NULL) {
        uct_ccbuf_ep_schedule(ep);
    }

    return count;
}

/* Each kind leaves a part of the batch to those after it */
static unsigned uct_ccbuf_delivery_all(uct_ccbuf_engine_t *engine)
{
    const unsigned most = UCT_CCBUF_DELIVERY_BATCH - UCT_CCBUF_ENGINE_BATCH;
    unsigned count      = uct_ccbuf_delivery_messages(engine, most / 2);

    count += uct_ccbuf_delivery_completions(engine, (most - count) / 2);
    count += uct_ccbuf_delivery_errors(engine, (most - count) / 2);
    return count + uct_ccbuf_delivery_pending(engine, most - count);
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
        count = uct_ccbuf_delivery_all(engine);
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

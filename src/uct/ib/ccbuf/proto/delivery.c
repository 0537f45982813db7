/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "delivery.h"

/* Callbacks from the lists in one progress call. With those made straight from
 * the poll they are 128, to which UCP's tests hold a transport. */
#define UCT_CCBUF_DELIVERY_MOST (128 - UCT_CCBUF_PROGRESS_BATCH)

/* Pending requests in one endpoint's turn, while others wait for theirs */
#define UCT_CCBUF_DELIVERY_TURN 16


static unsigned
uct_ccbuf_delivery_messages(uct_ccbuf_iface_t *iface, unsigned most)
{
    uct_ccbuf_message_t *message;
    unsigned count, flags;
    ucs_status_t status;

    for (count = 0;
         (count < most) && ((message = uct_ccbuf_inbox_take(iface)) != NULL);
         ++count) {
        uct_ccbuf_iface_unlock(iface);
        flags  = message->may_be_kept ? UCT_CB_PARAM_FLAG_DESC : 0;
        status = uct_ccbuf_delivery_invoke_am(iface, message->id, message->data,
                                              message->length, flags);
        uct_ccbuf_iface_lock(iface);
        if ((status != UCS_INPROGRESS) || (flags == 0)) {
            uct_ccbuf_inbox_free(iface, message);
        }
    }

    return count;
}

/* The op is retired first, since its callback may flush or destroy the endpoint
 */
static void
uct_ccbuf_delivery_complete(uct_ccbuf_iface_t *iface, uct_ccbuf_op_t *op)
{
    uct_completion_t *comp       = op->comp;
    ucs_status_t status          = op->status;
    uct_unpack_callback_t unpack = op->unpack;
    void *unpack_arg             = op->unpack_arg;
    size_t length                = op->length;
    void *buffer = (op->flags & UCT_CCBUF_OP_UNPACK) ? op->buffer : NULL;

    op->flags &= (buffer != NULL) ? ~UCT_CCBUF_OP_BUFFER : ~0;
    uct_ccbuf_unlist(&op->in_queue);
    uct_ccbuf_op_retire(iface, op, 0);

    uct_ccbuf_iface_unlock(iface);
    if ((buffer != NULL) && (status == UCS_OK)) {
        unpack(unpack_arg, buffer, length);
    }

    if (comp != NULL) {
        uct_ccbuf_delivery_invoke_comp(comp, status);
    }

    uct_ccbuf_iface_lock(iface);
    if (buffer != NULL) {
        uct_ccbuf_op_put_buffer(iface, buffer);
    }
}

static unsigned
uct_ccbuf_delivery_completions(uct_ccbuf_iface_t *iface, unsigned most)
{
    unsigned count;

    for (count = 0; (count < most) && !ucs_list_is_empty(&iface->done);
         ++count) {
        uct_ccbuf_delivery_complete(iface,
                                    ucs_list_head(&iface->done, uct_ccbuf_op_t,
                                                  in_queue));
    }

    return count;
}

/* As with UCX's own transports, the handler follows the failed completions */
static unsigned
uct_ccbuf_delivery_errors(uct_ccbuf_iface_t *iface, unsigned most)
{
    unsigned count = 0;
    uct_ccbuf_ep_t *ep;
    ucs_status_t status;
    const char *cause;

    while ((count < most) && ucs_list_is_empty(&iface->done) &&
           ((ep = uct_ccbuf_list_pop(&iface->failed, uct_ccbuf_ep_t,
                                     in_turn)) != NULL)) {
        status = ep->status;
        cause  = (ep->cause != NULL) ? ep->cause : ucs_status_string(status);
        uct_ccbuf_iface_unlock(iface);
        if (uct_iface_handle_ep_err(&iface->super.super.super, &ep->super,
                                    status) != UCS_OK) {
            ucs_error(
                    "%s: an endpoint failed (%s), and no error handler took it",
                    iface->super.port.name, cause);
        }

        uct_ccbuf_iface_lock(iface);
        ++count;
    }

    return count;
}

/* An endpoint that got something through, and has more, is put on the served
 * list */
static unsigned uct_ccbuf_delivery_ep_pending(uct_ccbuf_iface_t *iface,
                                              uct_ccbuf_ep_t *ep, unsigned most,
                                              ucs_list_link_t *served)
{
    unsigned count = 0;
    ucs_list_link_t *link;
    uct_pending_req_t *req;
    ucs_status_t status;

    /* The callbacks' own sends must get through */
    iface->dispatching = ep;
    ep->gate &= ~UCT_CCBUF_GATE_PENDING;

    while ((count < most) && !ucs_list_is_empty(&ep->pending) &&
           !(ep->gate & UCT_CCBUF_GATE_FAILED) &&
           uct_ccbuf_pending_can_retry(ep)) {
        link = ep->pending.next;
        req  = uct_ccbuf_pending_req(link);
        ucs_list_del(link);
        ep->lacked_credit = 0;
        if (!ucs_list_is_empty(&ep->pending)) {
            uct_ccbuf_outbox_open(ep->peer);
        }

        uct_ccbuf_iface_unlock(iface);
        status = req->func(req);
        uct_ccbuf_iface_lock(iface);

        if (iface->dispatching == NULL) {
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

    iface->dispatching = NULL;
    uct_ccbuf_pending_schedule(ep);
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
uct_ccbuf_delivery_pending(uct_ccbuf_iface_t *iface, unsigned most)
{
    ucs_list_link_t turn, served;
    unsigned count = 0;
    uct_ccbuf_ep_t *ep;
    unsigned each;

    ucs_list_head_init(&turn);
    ucs_list_head_init(&served);
    uct_ccbuf_list_move(&turn, &iface->dispatch);
    each = (turn.next == turn.prev) ? most : UCT_CCBUF_DELIVERY_TURN;
    while ((ep = uct_ccbuf_list_pop(&turn, uct_ccbuf_ep_t, in_turn)) != NULL) {
        count += uct_ccbuf_delivery_ep_pending(iface, ep,
                                               ucs_min(each, most - count),
                                               &served);
    }

    while ((ep = uct_ccbuf_list_pop(&served, uct_ccbuf_ep_t, in_turn)) !=
           NULL) {
        uct_ccbuf_pending_schedule(ep);
    }

    return count;
}

/* Each type of callback gets at most half of what is left of the limit, so that
 * it cannot starve the types after it */
static unsigned uct_ccbuf_delivery_all(uct_ccbuf_iface_t *iface)
{
    const unsigned most = UCT_CCBUF_DELIVERY_MOST;
    unsigned count      = uct_ccbuf_delivery_messages(iface, most / 2);

    count += uct_ccbuf_delivery_completions(iface, (most - count) / 2);
    count += uct_ccbuf_delivery_errors(iface, (most - count) / 2);
    return count + uct_ccbuf_delivery_pending(iface, most - count);
}

unsigned uct_ccbuf_delivery_run(uct_ccbuf_iface_t *iface)
{
    unsigned count = 0;

    if (!uct_ccbuf_iface_lock(iface)) {
        return 0;
    }

    if (!(iface->polls & UCT_CCBUF_DELIVERY_TIME_MASK)) {
        uct_ccbuf_progress_timers(iface);
    }

    /* Only frames that pending requests may join wait for the callbacks */
    uct_ccbuf_progress_run(iface);
    if (ucs_list_is_empty(&iface->dispatch)) {
        uct_ccbuf_progress_close_outbox(iface);
    }

    if (uct_ccbuf_iface_has_callbacks(iface)) {
        count = uct_ccbuf_delivery_all(iface);
        uct_ccbuf_progress_finish(iface);
    }

    if (ucs_unlikely(uct_ccbuf_progress_is_copying(iface))) {
        uct_ccbuf_progress_copy(iface);
        count += uct_ccbuf_delivery_completions(iface, UCT_CCBUF_DELIVERY_MOST -
                                                               count);
        uct_ccbuf_progress_finish(iface);
    }

    __atomic_store_n(&iface->super.has_work,
                     uct_ccbuf_iface_has_callbacks(iface) ||
                             uct_ccbuf_progress_is_copying(iface),
                     __ATOMIC_RELAXED);
    uct_ccbuf_iface_unlock(iface);
    return count;
}

void uct_ccbuf_delivery_step(uct_ccbuf_iface_t *iface, uct_ccbuf_op_t *op)
{
    if (op->flags & UCT_CCBUF_OP_DONE) {
        uct_ccbuf_delivery_complete(iface, op);
    } else {
        uct_ccbuf_progress_wait(iface);
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "op.h"
#include "chunk.h"
#include "lease_client.h"


const char *uct_ccbuf_op_name(uct_ccbuf_op_type_t type)
{
    static const char *const names[] = {"a message", "a put",   "a get",
                                        "an atomic", "a flush", "a check"};

    UCS_STATIC_ASSERT(ucs_static_array_size(names) == (UCT_CCBUF_OP_CHECK + 1));
    return names[type];
}

int uct_ccbuf_op_refill(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_op_t *op = ucs_mpool_get(&iface->ops);

    if (op == NULL) {
        ucs_error("%s: failed to allocate an operation",
                  iface->super.port.name);
        return 0;
    }

    ucs_list_head_init(&op->in_queue);
    uct_ccbuf_op_put(iface, op);
    return 1;
}

static int uct_ccbuf_op_is_finished(const uct_ccbuf_op_t *op)
{
    return !(op->flags & (UCT_CCBUF_OP_SENDING | UCT_CCBUF_OP_DONE)) &&
           (op->frags == 0) &&
           ((op->type != UCT_CCBUF_OP_FLUSH) ||
            (op->ep->ops.next == &op->in_ep));
}

/* Put the op on the done list. Returns 0 if it has no callback, and the caller
 * must free it. */
static int uct_ccbuf_op_hand_over(uct_ccbuf_iface_t *iface, uct_ccbuf_op_t *op)
{
    if ((op->comp == NULL) && !(op->flags & UCT_CCBUF_OP_UNPACK)) {
        return 0;
    }

    op->flags |= UCT_CCBUF_OP_DONE;
    ucs_list_add_tail(&iface->done, &op->in_queue);
    uct_ccbuf_link_iface_add_work(&iface->super);
    return 1;
}

void uct_ccbuf_op_advance_ep(uct_ccbuf_ep_t *ep)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_ep_iface(ep);
    uct_ccbuf_op_t *op, *next;

    ucs_list_for_each_safe(op, next, &ep->ops, in_ep) {
        if ((op->type != UCT_CCBUF_OP_FLUSH) || !uct_ccbuf_op_is_finished(op) ||
            uct_ccbuf_op_hand_over(iface, op)) {
            return;
        }

        uct_ccbuf_op_free(iface, op, 0);
    }

    if (ep->gate & UCT_CCBUF_GATE_FENCE) {
        ep->gate &= ~UCT_CCBUF_GATE_FENCE;
        uct_ccbuf_pending_schedule(ep);
    }
}

void uct_ccbuf_op_check(uct_ccbuf_iface_t *iface, uct_ccbuf_op_t *op)
{
    if (uct_ccbuf_op_is_finished(op) && !uct_ccbuf_op_hand_over(iface, op)) {
        uct_ccbuf_op_retire(iface, op, 0);
    }
}

void uct_ccbuf_op_sent(uct_ccbuf_iface_t *iface, uct_ccbuf_op_t *op)
{
    op->flags &= ~UCT_CCBUF_OP_SENDING;
    uct_ccbuf_unlist(&op->in_queue);
    uct_ccbuf_op_check(iface, op);
}

/* Let go of the endpoint's fragments, but for those whose DMA touches the
 * user's memory */
static void
uct_ccbuf_op_disown(const uct_ccbuf_ep_t *ep, ucs_list_link_t *frags)
{
    uct_ccbuf_frag_t *frag;

    ucs_list_for_each(frag, frags, in_peer) {
        if ((frag->op != NULL) && (frag->op->ep == ep) &&
            ((frag->type > UCT_CCBUF_FRAG_READ) || (frag->staging != NULL))) {
            --frag->op->frags;
            frag->op = NULL;
        }
    }
}

void uct_ccbuf_op_cancel_all(uct_ccbuf_ep_t *ep, ucs_status_t status,
                             int keeps_rdma)
{
    const unsigned promised  = UCT_CCBUF_OP_PROMISED | UCT_CCBUF_OP_SENDING;
    uct_ccbuf_iface_t *iface = uct_ccbuf_ep_iface(ep);
    uct_ccbuf_op_t *op, *next;

    ucs_list_for_each_safe(op, next, &ep->ops, in_ep) {
        if (ucs_test_all_flags(op->flags, promised) &&
            (keeps_rdma || !(op->flags & UCT_CCBUF_OP_DIRECT))) {
            op->ep = NULL;
            uct_ccbuf_unlist(&op->in_ep);
        } else if (!(op->flags & UCT_CCBUF_OP_DONE)) {
            op->status = status;
            op->flags &= ~UCT_CCBUF_OP_SENDING;
            uct_ccbuf_unlist(&op->in_queue);
        }
    }

    /* Other threads may be copying to or from the user's memory */
    if (!ucs_list_is_empty(&ep->ops)) {
        uct_ccbuf_chunk_wait_all(ep->peer);
    }

    uct_ccbuf_op_disown(ep, &ep->peer->posted);
    uct_ccbuf_op_disown(ep, &ep->peer->requests);
    if (ep->peer->leases != NULL) {
        uct_ccbuf_op_disown(ep, &ep->peer->leases->outgoing);
        uct_ccbuf_op_disown(ep, &ep->peer->leases->filled);
    }

    /* Flushes wait for the last step, which may free several at once */
    ucs_list_for_each_safe(op, next, &ep->ops, in_ep) {
        if ((op->type != UCT_CCBUF_OP_FLUSH) && uct_ccbuf_op_is_finished(op) &&
            !uct_ccbuf_op_hand_over(iface, op)) {
            uct_ccbuf_op_free(iface, op, 0);
        }
    }

    uct_ccbuf_op_advance_ep(ep);
}

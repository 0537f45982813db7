/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "ep.h"
#include "watchdog.h"
#include "issue.h"
#include "links.inl"
#include "op.h"


ucs_status_t uct_ccbuf_ep_init(uct_ccbuf_ep_t *ep, uct_ccbuf_engine_t *engine,
                               const uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_conn_t *conn;
    ucs_status_t status;

    status = uct_ccbuf_conn_get(engine, peer, &conn);
    if (status != UCS_OK) {
        return status;
    }

    *ep = (uct_ccbuf_ep_t){.super = {&engine->super.super},
                           .conn  = conn,
                           .gate  = UCT_CCBUF_GATE_CONFIRMED};

    ucs_list_head_init(&ep->ops);
    ucs_list_head_init(&ep->pending);
    ucs_list_head_init(&ep->in_dirty);

    ucs_list_head_init(&ep->in_turn);

    ucs_list_add_tail(&conn->eps, &ep->in_conn);
    ++conn->live_eps;
    if (conn->link != NULL) {
        conn->link->handshake.is_held = 1;
    }

    return UCS_OK;
}

void uct_ccbuf_ep_cleanup(uct_ccbuf_ep_t *ep)
{
    uct_ccbuf_engine_t *engine = ep->conn->engine;

    if (engine->dispatching == ep) {
        engine->dispatching = NULL;
    }

    uct_ccbuf_unlist(&ep->in_turn);
    uct_ccbuf_unlist(&ep->in_dirty);

    ucs_list_del(&ep->in_conn);

    /* Not kicked: the owner may never call progress again */
    uct_ccbuf_conn_pump(ep->conn);
}

static void uct_ccbuf_ep_close_gate(uct_ccbuf_ep_t *ep, ucs_status_t status)
{
    if (!(ep->gate & UCT_CCBUF_GATE_FAILED)) {
        ep->gate |= UCT_CCBUF_GATE_FAILED | UCT_CCBUF_GATE_CONFIRMED;
        ep->status = status;
        --ep->conn->live_eps;
        uct_ccbuf_unlist(&ep->in_turn);
        uct_ccbuf_conn_kick(ep->conn);
    }
}

void uct_ccbuf_ep_abandon(uct_ccbuf_ep_t *ep)
{
    uct_ccbuf_ep_close_gate(ep, UCS_ERR_CANCELED);
    uct_ccbuf_op_cancel_all(ep, ep->status, 1);
}

static void uct_ccbuf_ep_stop(uct_ccbuf_ep_t *ep, ucs_status_t status)
{
    if (!(ep->gate & UCT_CCBUF_GATE_FAILED)) {
        uct_ccbuf_ep_close_gate(ep, status);
        uct_ccbuf_op_cancel_all(ep, status, 0);
    }
}

void uct_ccbuf_ep_fail(uct_ccbuf_ep_t *ep, ucs_status_t status,
                       const char *cause)
{
    if (!(ep->gate & UCT_CCBUF_GATE_FAILED)) {
        uct_ccbuf_ep_stop(ep, status);
        ep->cause = cause;
        ucs_list_add_tail(&ep->conn->engine->failed, &ep->in_turn);
    }
}

ucs_status_t uct_ccbuf_ep_check_gate(uct_ccbuf_ep_t *ep, int is_tracked)
{
    uct_ccbuf_conn_t *conn = ep->conn;
    uct_ccbuf_hub_t *hub   = &conn->engine->hub;
    ucs_status_t status;


    if (ep->gate & UCT_CCBUF_GATE_FAILED) {
        return ep->status;
    }

    if (conn->gate & UCT_CCBUF_GATE_PEER_LEFT) {
        ucs_log(hub->params.failure_level,
                "%s: cannot send to a peer that has closed its iface",
                hub->port.name);
        uct_ccbuf_ep_fail(ep, UCS_ERR_CONNECTION_RESET,
                          "the peer has closed its iface");
        return ep->status;
    }

    if (conn->gate & UCT_CCBUF_GATE_NO_LINK) {
        status = uct_ccbuf_conn_connect(conn);
        if (status != UCS_OK) {
            uct_ccbuf_ep_fail(ep, status, NULL);
            return status;
        }
    }

    if (ep->gate & UCT_CCBUF_GATE_PENDING) {
        return UCS_ERR_NO_RESOURCE;
    }

    if ((ep->gate | conn->gate) & UCT_CCBUF_GATE_WAIT) {
        ep->lacked_am_credit = 0;
        return UCS_ERR_NO_RESOURCE;
    }

    if (!is_tracked) {
        ep->gate &= ~UCT_CCBUF_GATE_CONFIRMED;
        uct_ccbuf_enlist(&conn->engine->dirty, &ep->in_dirty);
    }

    return UCS_OK;
}

int uct_ccbuf_ep_can_retry(const uct_ccbuf_ep_t *ep)
{
    const uct_ccbuf_conn_t *conn = ep->conn;

    return !((ep->gate | conn->gate) & UCT_CCBUF_GATE_WAIT) &&
           (!ep->lacked_am_credit || (conn->link == NULL) ||
            uct_ccbuf_conn_has_am_credit(conn));
}

void uct_ccbuf_ep_schedule(uct_ccbuf_ep_t *ep)
{
    uct_ccbuf_conn_t *conn = ep->conn;

    /* A failed endpoint's requests stay for the user to purge */
    if ((ep->gate & UCT_CCBUF_GATE_FAILED) ||
        (conn->engine->dispatching == ep)) {
        return;
    }

    uct_ccbuf_unlist(&ep->in_turn);
    if (ucs_list_is_empty(&ep->pending)) {
        ep->gate &= ~UCT_CCBUF_GATE_PENDING;
        return;
    }

    ep->gate |= UCT_CCBUF_GATE_PENDING;
    if (uct_ccbuf_ep_can_retry(ep)) {
        ucs_list_add_tail(&conn->engine->dispatch, &ep->in_turn);
        uct_ccbuf_hub_attend(&conn->engine->hub);
    } else {
        ucs_list_add_tail(&conn->waiting, &ep->in_turn);
        conn->is_stalled = 1;
    }
}

void uct_ccbuf_ep_wake_all(uct_ccbuf_conn_t *conn)
{
    uct_ccbuf_ep_t *ep, *next;

    if (!(conn->gate & UCT_CCBUF_GATE_WAIT)) {
        ucs_list_for_each_safe(ep, next, &conn->waiting, in_turn) {
            if (uct_ccbuf_ep_can_retry(ep)) {
                uct_ccbuf_ep_schedule(ep);
            }
        }
    }

    conn->is_stalled |= !ucs_list_is_empty(&conn->waiting);
}

ucs_status_t
uct_ccbuf_ep_add_pending(uct_ccbuf_ep_t *ep, uct_pending_req_t *req)
{
    uct_ccbuf_engine_t *engine = ep->conn->engine;
    int is_first               = ucs_list_is_empty(&ep->pending);

    UCS_STATIC_ASSERT(sizeof(ucs_list_link_t) <= sizeof(req->priv));

    if (is_first && !(ep->gate & UCT_CCBUF_GATE_FAILED) &&
        uct_ccbuf_ep_can_retry(ep)) {
        return UCS_ERR_BUSY;
    }

    ucs_list_add_tail(&ep->pending, uct_ccbuf_pending_link(req));
    if (is_first) {
        uct_ccbuf_enlist(&engine->dirty, &ep->in_dirty);
        uct_ccbuf_ep_schedule(ep);
    }

    return UCS_OK;
}

void uct_ccbuf_ep_take_pending(uct_ccbuf_ep_t *ep, ucs_list_link_t *list)
{
    uct_ccbuf_list_move(list, &ep->pending);
    uct_ccbuf_ep_schedule(ep);
}

/* With nothing to send, it only waits for the endpoint's earlier ops */
static ucs_status_t
uct_ccbuf_ep_wait_for_ops(uct_ccbuf_ep_t *ep, uct_completion_t *comp)
{
    uct_ccbuf_op_t *op;

    if (ucs_list_is_empty(&ep->ops)) {
        return UCS_OK;
    }

    if (comp != NULL) {
        op = uct_ccbuf_op_create(ep, UCT_CCBUF_OP_FLUSH, comp);
        if (op == NULL) {
            return UCS_ERR_NO_MEMORY;
        }

        op->is_issuing = 0;
    }

    return UCS_INPROGRESS;
}

/*
 * After a cancel, the peer's memory may be deregistered. RDMA that was still on
 * its way there would then fail the whole connection, so it is waited for. The
 * mark goes ahead of the queue, which may be waiting for the peer's CPU.
 */
static ucs_status_t
uct_ccbuf_ep_start_cancel(uct_ccbuf_ep_t *ep, uct_completion_t *comp)
{
    uct_ccbuf_link_t *link = ep->conn->link;
    uct_ccbuf_op_t *op;

    uct_ccbuf_ep_stop(ep, UCS_ERR_CANCELED);
    if (!(ep->rdma & UCT_CCBUF_RDMA_ANY) || (link == NULL) ||
        !uct_ccbuf_link_is_open(link) ||
        link->hub->params.link_ops->is_quiet(link)) {
        return uct_ccbuf_ep_wait_for_ops(ep, comp);
    }

    op = uct_ccbuf_op_create(ep, UCT_CCBUF_OP_FLUSH, comp);
    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ep->rdma      = 0;
    op->is_direct = 0;
    uct_ccbuf_issue_start_first(op);
    return UCS_INPROGRESS;
}

ucs_status_t uct_ccbuf_ep_start_flush(uct_ccbuf_ep_t *ep, unsigned flags,
                                      uct_completion_t *comp)
{
    uct_ccbuf_link_t *link = ep->conn->link;
    uct_ccbuf_op_t *op;
    int needs_read;

    if (flags & UCT_FLUSH_FLAG_CANCEL) {
        return uct_ccbuf_ep_start_cancel(ep, comp);
    } else if (ep->gate & UCT_CCBUF_GATE_FAILED) {
        return ep->status;
    } else if (ep->gate & UCT_CCBUF_GATE_PENDING) {
        return UCS_ERR_NO_RESOURCE;
    }

    if (!(ep->gate & UCT_CCBUF_GATE_CONFIRMED) &&
        ucs_list_is_empty(&ep->conn->queue) &&
        (link->handshake.state == UCT_CCBUF_STATE_UP) &&
        link->hub->params.link_ops->has_arrived(link)) {
        ep->gate |= UCT_CCBUF_GATE_CONFIRMED;
    }

    /* A NIC acknowledges a write that is still on its way to memory, where one
     * through another NIC could pass it. UCP's fence rests on this flag. */
    needs_read = (flags == UCT_FLUSH_FLAG_REMOTE) &&
                 (ep->rdma & UCT_CCBUF_RDMA_WRITE) && (link != NULL) &&
                 uct_ccbuf_link_is_open(link);
    if ((ep->gate & UCT_CCBUF_GATE_CONFIRMED) && !needs_read) {
        return uct_ccbuf_ep_wait_for_ops(ep, comp);
    }

    op = uct_ccbuf_op_create(ep, UCT_CCBUF_OP_FLUSH, comp);
    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ep->gate |= UCT_CCBUF_GATE_CONFIRMED;
    ep->rdma &= needs_read ? ~UCT_CCBUF_RDMA_WRITE : ~0;
    op->is_direct = needs_read;
    uct_ccbuf_watchdog_add(ep->conn);
    uct_ccbuf_issue_start(op);
    return UCS_INPROGRESS;
}

/*
 * What no op tracks is a write, a frame or a posted add. The link keeps the
 * first two in order by itself, and the last with its own fence.
 */
void uct_ccbuf_ep_set_fence(uct_ccbuf_ep_t *ep)
{
    if (!ucs_list_is_empty(&ep->ops)) {
        ep->gate |= UCT_CCBUF_GATE_FENCE;
    }

    if (!(ep->gate & UCT_CCBUF_GATE_CONFIRMED) &&
        uct_ccbuf_kind_has_rdma(ep->conn->engine->params.kind)) {
        uct_ccbuf_rc_fence(ep->conn->link);
    }
}

ucs_status_t uct_ccbuf_ep_check_peer(uct_ccbuf_ep_t *ep, uct_completion_t *comp)
{
    uct_ccbuf_op_t *op;
    ucs_status_t status;

    if (ep->gate & UCT_CCBUF_GATE_FAILED) {
        return ep->status;
    }

    /* An endpoint that must wait is connecting, or watched: both find a dead
     * peer */
    status = uct_ccbuf_ep_admit(ep, 1);
    if (comp == NULL) {
        if ((status == UCS_OK) && uct_ccbuf_link_is_open(ep->conn->link)) {
            uct_ccbuf_watchdog_probe(ep->conn);
        }

        /* The error handler tells of a failure, even of one that is found at
         * once */
        return UCS_OK;
    }

    if (ep->gate & UCT_CCBUF_GATE_FAILED) {
        return ep->status;
    }

    op = uct_ccbuf_op_create(ep, UCT_CCBUF_OP_CHECK, comp);
    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_ccbuf_issue_start_first(op);
    return UCS_INPROGRESS;
}

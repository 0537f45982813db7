/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "send.inl"
#include "engine.h"
#include "issue.h"
#include "op.h"


static void *uct_ccbuf_send_get_buffer(uct_ccbuf_engine_t *engine)
{
    void *buffer = ucs_mpool_get(&engine->buffers);

    if (buffer == NULL) {
        ucs_error("%s: failed to allocate a buffer of %zu bytes",
                  engine->hub.port.name, engine->params.max_bcopy);
    }

    return buffer;
}

void *uct_ccbuf_send_scratch(uct_ccbuf_engine_t *engine)
{
    if (ucs_unlikely(engine->scratch == NULL)) {
        engine->scratch = uct_ccbuf_send_get_buffer(engine);
    }

    return engine->scratch;
}

static uct_ccbuf_op_t *
uct_ccbuf_send_create(uct_ccbuf_ep_t *ep, uct_ccbuf_op_type_t type,
                      const uct_ccbuf_seg_t *segs, unsigned count,
                      size_t length, uct_completion_t *comp)
{
    uct_ccbuf_op_t *op = uct_ccbuf_op_create(ep, type, comp);
    unsigned i;

    if (ucs_likely(op != NULL)) {
        op->length    = length;
        op->remaining = length;
        op->segs[0]   = (uct_ccbuf_seg_t){NULL, 0, 0, 0};
        for (i = 0; i < count; ++i) {
            op->segs[i] = segs[i];
        }
    }

    return op;
}

static void uct_ccbuf_send_aim(uct_ccbuf_op_t *op, uct_ccbuf_remote_t remote)
{
    op->place.token   = remote.key->region.token;
    op->place.address = remote.address;
    op->rkey          = remote.key->rkey;
    op->is_direct = uct_ccbuf_send_is_direct(op->ep->conn->engine->params.kind,
                                             remote.key);
    if (op->is_direct) {
        op->ep->rdma |= UCT_CCBUF_RDMA_ANY |
                        ((op->type == UCT_CCBUF_OP_PUT) ? UCT_CCBUF_RDMA_WRITE :
                                                          0);
    }
}

/* The scratch must be there first: a message cannot be taken back half sent */
static uct_ccbuf_op_t *uct_ccbuf_send_create_copy(uct_ccbuf_ep_t *ep,
                                                  uct_ccbuf_op_type_t type,
                                                  const uct_ccbuf_seg_t *segs,
                                                  unsigned count, size_t length)
{
    if (uct_ccbuf_send_scratch(ep->conn->engine) == NULL) {
        return NULL;
    }

    return uct_ccbuf_send_create(ep, type, segs, count, length, NULL);
}

static ucs_status_t uct_ccbuf_send_start_copy(uct_ccbuf_op_t *op)
{
    if (!uct_ccbuf_issue_start(op)) {
        uct_ccbuf_op_keep_data(op);
    }

    return UCS_OK;
}

ucs_status_t
uct_ccbuf_send_am(uct_ccbuf_ep_t *ep, uint8_t id, const uct_ccbuf_segs_t *local)
{
    uct_ccbuf_conn_t *conn = ep->conn;
    uct_ccbuf_op_t *op;

    if (uct_ccbuf_send_try_am(conn, conn->engine->params.kind, id, local->segs,
                              local->count, local->length)) {
        return UCS_OK;
    }

    op = uct_ccbuf_send_create_copy(ep, UCT_CCBUF_OP_AM, local->segs,
                                    local->count, local->length);
    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    op->arg       = id;
    op->place     = (uct_ccbuf_frame_place_t){local->length, 0};
    op->is_direct = 0;
    conn->tx.am_credit -= uct_ccbuf_am_cost(local->length);
    return uct_ccbuf_send_start_copy(op);
}

ucs_status_t uct_ccbuf_send_put_copy(uct_ccbuf_ep_t *ep, const void *data,
                                     size_t length, uct_ccbuf_remote_t remote)
{
    uct_ccbuf_seg_t seg = {(void *)data, length, 0, 0};
    uct_ccbuf_op_t *op;

    if (length == 0) {
        return UCS_OK;
    }

    op = uct_ccbuf_send_create_copy(ep, UCT_CCBUF_OP_PUT, &seg, 1, length);
    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_ccbuf_send_aim(op, remote);
    return uct_ccbuf_send_start_copy(op);
}

ucs_status_t uct_ccbuf_send_rma(uct_ccbuf_ep_t *ep, uct_ccbuf_op_type_t type,
                                const uct_ccbuf_segs_t *local,
                                uct_ccbuf_remote_t remote,
                                uct_completion_t *comp)
{
    uct_ccbuf_op_t *op;

    if (local->length == 0) {
        return UCS_OK;
    }

    op = uct_ccbuf_send_create(ep, type, local->segs, local->count,
                               local->length, comp);
    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_ccbuf_send_aim(op, remote);
    uct_ccbuf_issue_start(op);
    return UCS_INPROGRESS;
}

ucs_status_t uct_ccbuf_send_get_unpack(uct_ccbuf_ep_t *ep,
                                       uct_unpack_callback_t unpack, void *arg,
                                       size_t length, uct_ccbuf_remote_t remote,
                                       uct_completion_t *comp)
{
    uct_ccbuf_seg_t seg = {NULL, length, 0, 0};
    uct_ccbuf_op_t *op;

    if (length == 0) {
        return UCS_OK;
    }

    seg.address = uct_ccbuf_send_get_buffer(ep->conn->engine);
    if (seg.address == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    op = uct_ccbuf_send_create(ep, UCT_CCBUF_OP_GET, &seg, 1, length, comp);
    if (op == NULL) {
        ucs_mpool_put(seg.address);
        return UCS_ERR_NO_MEMORY;
    }

    op->buffer     = seg.address;
    op->unpack     = unpack;
    op->unpack_arg = arg;
    uct_ccbuf_send_aim(op, remote);
    uct_ccbuf_issue_start(op);
    return UCS_INPROGRESS;
}

ucs_status_t uct_ccbuf_send_get_wait(uct_ccbuf_ep_t *ep, void *data,
                                     size_t length, uct_ccbuf_remote_t remote)
{
    uct_ccbuf_engine_t *engine = ep->conn->engine;
    uct_ccbuf_seg_t seg        = {data, length, 0, 0};
    ucs_status_t status        = UCS_INPROGRESS;
    uct_ccbuf_op_t *op;

    if (length == 0) {
        return UCS_OK;
    }

    op = uct_ccbuf_send_create(ep, UCT_CCBUF_OP_GET, &seg, 1, length, NULL);
    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    op->done_p = &status;
    uct_ccbuf_send_aim(op, remote);
    uct_ccbuf_issue_start(op);
    while (status == UCS_INPROGRESS) {
        uct_ccbuf_engine_wait(engine);
    }

    return status;
}

ucs_status_t uct_ccbuf_send_atomic(uct_ccbuf_ep_t *ep, unsigned arg,
                                   uct_ccbuf_frame_atomic_t atomic,
                                   void *result, uct_ccbuf_remote_t remote,
                                   uct_completion_t *comp)
{
    uct_ccbuf_op_t *op = uct_ccbuf_op_create(ep, UCT_CCBUF_OP_ATOMIC, comp);

    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_ccbuf_send_aim(op, remote);
    op->is_direct = uct_ccbuf_send_is_nic_atomic(ep->conn, remote.key, arg);
    op->arg       = arg | ((result != NULL) ? UCT_CCBUF_ATOMIC_FETCH : 0);
    op->length    = (arg & UCT_CCBUF_ATOMIC_WIDE) ? sizeof(uint64_t) :
                                                    sizeof(uint32_t);
    op->remaining = op->length;
    op->atomic    = atomic;
    op->result    = result;
    op->guess     = 0;
    uct_ccbuf_issue_start(op);
    return (result != NULL) ? UCS_INPROGRESS : UCS_OK;
}

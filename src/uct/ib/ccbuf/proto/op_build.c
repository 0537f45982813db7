/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "op_build.h"


void *uct_ccbuf_op_scratch(uct_ccbuf_iface_t *iface)
{
    if (ucs_unlikely(iface->scratch == NULL)) {
        iface->scratch = ucs_mpool_get(&iface->buffers);
    }

    if (ucs_unlikely(iface->scratch == NULL)) {
        ucs_error("%s: failed to allocate a buffer of %zu bytes",
                  iface->super.port.name, iface->params.max_bcopy);
    }

    return iface->scratch;
}

static uct_ccbuf_op_t *
uct_ccbuf_op_build(uct_ccbuf_ep_t *ep, uct_ccbuf_op_type_t type,
                   const uct_ccbuf_segs_t *local, uct_completion_t *comp)
{
    uct_ccbuf_op_t *op = uct_ccbuf_op_create(ep, type, comp);
    unsigned i;

    if (ucs_likely(op != NULL)) {
        op->length    = local->length;
        op->remaining = local->length;
        op->seg       = op->segs;
        op->segs[0]   = uct_ccbuf_seg_private(NULL, 0);
        for (i = 0; i < local->count; ++i) {
            op->segs[i] = local->segs[i];
        }
    }

    return op;
}

static void uct_ccbuf_op_aim(uct_ccbuf_op_t *op, uct_ccbuf_remote_t remote,
                             int may_be_direct)
{
    op->place.token   = remote.key->region.token;
    op->place.address = remote.address;
    if (may_be_direct && uct_ccbuf_rkey_nic_reaches(remote.key) &&
        ucs_test_all_flags(op->ep->peer->link->caps,
                           UCT_CCBUF_CAP_DIRECT | uct_ccbuf_op_rdma_cap(op))) {
        op->flags |= UCT_CCBUF_OP_DIRECT;
        op->place.address = uct_ccbuf_remote_nic_address(remote);
        op->rkey          = remote.key->rkey;
        op->ep->rdma |= UCT_CCBUF_RDMA_ANY |
                        ((op->type == UCT_CCBUF_OP_PUT) ? UCT_CCBUF_RDMA_WRITE :
                                                          0);
    }
}


uct_ccbuf_op_t *uct_ccbuf_op_build_am(uct_ccbuf_ep_t *ep, uint8_t id,
                                      const uct_ccbuf_segs_t *local)
{
    uct_ccbuf_op_t *op = uct_ccbuf_op_build(ep, UCT_CCBUF_OP_AM, local, NULL);

    if (op != NULL) {
        op->arg   = id;
        op->place = (uct_ccbuf_frame_place_t){
                .message = {.total = local->length}};
        ep->peer->tx.credit.spent += uct_ccbuf_am_cost(local->length);
    }

    return op;
}

uct_ccbuf_op_t *
uct_ccbuf_op_build_rma(uct_ccbuf_ep_t *ep, uct_ccbuf_op_type_t type,
                       const uct_ccbuf_segs_t *local, uct_ccbuf_remote_t remote,
                       uct_completion_t *comp)
{
    uct_ccbuf_op_t *op = uct_ccbuf_op_build(ep, type, local, comp);

    assert(local->length > 0);
    if (op != NULL) {
        uct_ccbuf_op_aim(op, remote, 1);
        op->arg = (remote.key->mem_class == UCT_CCBUF_MEM_GPU) ?
                          UCT_CCBUF_CHUNK_GPU :
                          0;
    }

    return op;
}

uct_ccbuf_op_t *
uct_ccbuf_op_build_get_unpack(uct_ccbuf_ep_t *ep, uct_unpack_callback_t unpack,
                              void *arg, size_t length,
                              uct_ccbuf_remote_t remote, uct_completion_t *comp)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_ep_iface(ep);
    uct_ccbuf_segs_t local;
    uct_ccbuf_op_t *op;

    if (uct_ccbuf_op_scratch(iface) == NULL) {
        return NULL;
    }

    uct_ccbuf_segs_init(&local, iface->scratch, length);
    op = uct_ccbuf_op_build_rma(ep, UCT_CCBUF_OP_GET, &local, remote, comp);
    if (op != NULL) {
        uct_ccbuf_op_set_unpack(iface, op, unpack, arg);
    }

    return op;
}

uct_ccbuf_op_t *
uct_ccbuf_op_build_atomic(uct_ccbuf_ep_t *ep, unsigned opcode, size_t width,
                          uct_ccbuf_frame_atomic_t atomic, void *result,
                          uct_ccbuf_remote_t remote, uct_completion_t *comp)
{
    uct_ccbuf_op_t *op = uct_ccbuf_op_create(ep, UCT_CCBUF_OP_ATOMIC, comp);
    /* The NIC takes a loop for 32 bits, so it gets those only where it must */
    int suits_nic = (width == sizeof(uint64_t)) ||
                    !uct_ccbuf_rkey_cpu_reaches(remote.key);

    if (op != NULL) {
        uct_ccbuf_op_aim(op, remote,
                         suits_nic && ep->peer->has_nic_atomics &&
                                 uct_ccbuf_rkey_nic_serves(remote.key,
                                                           UCS_REGION_ATOMIC));
        op->flags |= (result == NULL) ? UCT_CCBUF_OP_PROMISED : 0;
        op->arg       = uct_ccbuf_op_atomic_arg(opcode, width, result);
        op->length    = width;
        op->remaining = width;
        op->atomic    = atomic;
        op->result    = result;
        op->old       = 0;
    }

    return op;
}

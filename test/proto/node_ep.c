/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "memory_link.h"

#include <uct/ib/ccbuf/proto/ep.h>
#include <uct/ib/ccbuf/proto/tx.h>


static uct_ccbuf_ep_t *ep_lock(uct_ep_h ep)
{
    uct_ccbuf_iface_lock(uct_ccbuf_iface(ep->iface));
    return uct_ccbuf_ep(ep);
}

static ucs_status_t ep_unlock(const uct_ccbuf_ep_t *ep, ucs_status_t status)
{
    uct_ccbuf_iface_unlock(uct_ccbuf_ep_iface(ep));
    return status;
}

static int ep_is_direct(const uct_ccbuf_ep_t *ep, const uct_ccbuf_rkey_t *key)
{
    return uct_ccbuf_rkey_nic_reaches(key) &&
           (uct_ccbuf_ep_iface(ep)->super.params.caps & UCT_CCBUF_CAP_DIRECT);
}

/* As a hot entry point, if one would take the next operation */
static uct_ccbuf_kind_t ep_kind(const uct_ccbuf_ep_t *ep)
{
    return uct_ccbuf_ep_is_clear(ep, 1) ? UCT_CCBUF_KIND_MEMORY :
                                          UCT_CCBUF_KIND_ANY;
}

uct_ep_h ep_create(node_t *node, const node_t *peer)
{
    uct_ccbuf_peer_addr_t addr = {.iface_id = peer->iface.super.id};
    uct_ccbuf_ep_t *ep         = fabric_alloc(sizeof(*ep));

    uct_ccbuf_iface_lock(&node->iface);
    if (uct_ccbuf_ep_init(ep, &node->iface, &addr) != UCS_OK) {
        abort();
    }

    uct_ccbuf_iface_unlock(&node->iface);
    return &ep->super;
}

void ep_destroy(uct_ep_h tl_ep)
{
    uct_ccbuf_ep_t *ep    = ep_lock(tl_ep);
    node_faults_t *faults = &node_of(&uct_ccbuf_ep_iface(ep)->super)->faults;
    int holds_copies      = faults->holds_copies;

    /* It waits in place, and the NIC here moves only once nothing else does */
    faults->holds_copies = 0;
    uct_ccbuf_ep_cleanup(ep);
    faults->holds_copies = holds_copies;
    ep_unlock(ep, UCS_OK);
    free(ep);
}

ucs_status_t
ep_send(uct_ep_h tl_ep, const void *data, size_t header_length, size_t length)
{
    uct_ccbuf_ep_t *ep       = ep_lock(tl_ep);
    uct_ccbuf_iface_t *iface = uct_ccbuf_ep_iface(ep);
    ucs_status_t status      = uct_ccbuf_ep_admit_am(ep);
    uct_ccbuf_segs_t segs;

    assert(length <= iface->params.max_bcopy);
    uct_ccbuf_segs_init(&segs, data, header_length);
    uct_ccbuf_segs_add(&segs, UCS_PTR_BYTE_OFFSET(data, header_length),
                       length - header_length);
    if ((status == UCS_OK) &&
        !uct_ccbuf_tx_try_am(UCT_CCBUF_KIND_ANY, iface, ep->peer, 0, segs.segs,
                             segs.count, length, 0)) {
        uct_ccbuf_op_scratch(iface);
        status = uct_ccbuf_tx_start_copy(uct_ccbuf_op_build_am(ep, 0, &segs));
    }

    return ep_unlock(ep, status);
}

ucs_status_t ep_zcopy(uct_ep_h tl_ep, int is_put, void *local,
                      const node_memory_t *memory, size_t length, void *remote,
                      const uct_ccbuf_rkey_t *key, uct_completion_t *comp)
{
    uct_ccbuf_remote_t target = {key, (uintptr_t)remote};
    uct_ccbuf_ep_t *ep        = ep_lock(tl_ep);
    ucs_status_t status       = uct_ccbuf_ep_admit(ep, 1);
    uct_ccbuf_segs_t segs;

    if (status != UCS_OK) {
        return ep_unlock(ep, status);
    }

    uct_ccbuf_segs_init(&segs, local, length);
    if ((memory != NULL) && (memory->key.mem_class != UCT_CCBUF_MEM_PRIVATE)) {
        segs.segs[0].mem_class   = memory->key.mem_class;
        segs.segs[0].nic_address = (uintptr_t)local + memory->key.nic_offset;
        segs.segs[0].lkey        = memory->lkey;
    }

    uct_ccbuf_tx_start(
            uct_ccbuf_op_build_rma(ep,
                                   is_put ? UCT_CCBUF_OP_PUT : UCT_CCBUF_OP_GET,
                                   &segs, target, comp));
    return ep_unlock(ep, UCS_INPROGRESS);
}

ucs_status_t ep_put_short(uct_ep_h tl_ep, const void *data, size_t length,
                          void *remote, const uct_ccbuf_rkey_t *key)
{
    uct_ccbuf_remote_t target = {key, (uintptr_t)remote};
    uct_ccbuf_ep_t *ep        = ep_lock(tl_ep);
    uct_ccbuf_iface_t *iface  = uct_ccbuf_ep_iface(ep);
    int is_untracked          = ep_is_direct(ep, key);
    ucs_status_t status       = uct_ccbuf_ep_admit(ep, !is_untracked);
    uct_ccbuf_segs_t segs;

    if ((status == UCS_OK) &&
        !(is_untracked ? uct_ccbuf_tx_try_put(UCT_CCBUF_KIND_ANY, iface, ep,
                                              data, length, target) :
                         uct_ccbuf_request_try_put(ep_kind(ep), iface, ep, data,
                                                   length, target))) {
        uct_ccbuf_segs_init(&segs, data, length);
        uct_ccbuf_op_scratch(iface);
        status = uct_ccbuf_tx_start_copy(
                uct_ccbuf_op_build_rma(ep, UCT_CCBUF_OP_PUT, &segs, target,
                                       NULL));
    }

    return ep_unlock(ep, status);
}

static void ep_unpack(void *arg, const void *data, size_t length)
{
    memcpy(arg, data, length);
}

ucs_status_t ep_get_bcopy(uct_ep_h tl_ep, void *local, size_t length,
                          void *remote, const uct_ccbuf_rkey_t *key,
                          uct_completion_t *comp)
{
    uct_ccbuf_remote_t target = {key, (uintptr_t)remote};
    uct_ccbuf_ep_t *ep        = ep_lock(tl_ep);
    uct_ccbuf_iface_t *iface  = uct_ccbuf_ep_iface(ep);
    ucs_status_t status       = uct_ccbuf_ep_admit(ep, 1);

    if (status != UCS_OK) {
        return ep_unlock(ep, status);
    }

    if (uct_ccbuf_rkey_nic_reaches(key) ||
        !uct_ccbuf_request_try_get(ep_kind(ep), iface, ep, ep_unpack, local,
                                   length, target, comp)) {
        uct_ccbuf_tx_start(uct_ccbuf_op_build_get_unpack(ep, ep_unpack, local,
                                                         length, target, comp));
    }

    return ep_unlock(ep, UCS_INPROGRESS);
}

ucs_status_t ep_atomic(uct_ep_h tl_ep, unsigned opcode, size_t width,
                       uint64_t operand, uint64_t compare, void *result,
                       void *remote, const uct_ccbuf_rkey_t *key,
                       uct_completion_t *comp)
{
    uct_ccbuf_frame_atomic_t atomic = {operand, compare};
    uct_ccbuf_remote_t target       = {key, (uintptr_t)remote};
    uct_ccbuf_ep_t *ep              = ep_lock(tl_ep);
    int is_add = (opcode == UCT_ATOMIC_OP_ADD) && (width == sizeof(operand)) &&
                 ep_is_direct(ep, key);
    ucs_status_t status = uct_ccbuf_ep_admit(ep, !is_add || (result != NULL));

    if (status != UCS_OK) {
        return ep_unlock(ep, status);
    }

    if (!(is_add ? uct_ccbuf_tx_try_add(UCT_CCBUF_KIND_ANY,
                                        uct_ccbuf_ep_iface(ep), ep, operand,
                                        result, target, comp) :
                   (!uct_ccbuf_rkey_nic_reaches(key) &&
                    uct_ccbuf_request_try_atomic(ep_kind(ep),
                                                 uct_ccbuf_ep_iface(ep), ep,
                                                 opcode, width, atomic, result,
                                                 target, comp)))) {
        uct_ccbuf_tx_start(uct_ccbuf_op_build_atomic(ep, opcode, width, atomic,
                                                     result, target, comp));
    }

    return ep_unlock(ep, (result != NULL) ? UCS_INPROGRESS : UCS_OK);
}

ucs_status_t ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_ccbuf_ep_t *ep = ep_lock(tl_ep);

    return ep_unlock(ep, uct_ccbuf_flush_start(ep, flags, comp));
}

void ep_fence(uct_ep_h tl_ep)
{
    uct_ccbuf_ep_t *ep = ep_lock(tl_ep);

    uct_ccbuf_flush_fence(ep);
    ep_unlock(ep, UCS_OK);
}

ucs_status_t ep_check(uct_ep_h tl_ep, uct_completion_t *comp)
{
    uct_ccbuf_ep_t *ep = ep_lock(tl_ep);

    return ep_unlock(ep, uct_ccbuf_ep_check_peer(ep, comp));
}

ucs_status_t ep_pending_add(uct_ep_h tl_ep, uct_pending_req_t *req)
{
    uct_ccbuf_ep_t *ep = ep_lock(tl_ep);

    return ep_unlock(ep, uct_ccbuf_pending_add(ep, req));
}

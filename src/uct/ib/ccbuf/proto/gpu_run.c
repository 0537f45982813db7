/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "gpu_run.h"
#include "request.h"

#include <stdlib.h>

__KHASH_IMPL(uct_ccbuf_gpu_runs, , uint64_t, uct_ccbuf_gpu_run_t *, 1,
             kh_int64_hash_func, kh_int64_hash_equal)


static uint64_t uct_ccbuf_gpu_run_key(const uct_ccbuf_peer_t *peer,
                                      uct_ccbuf_gpu_run_kind_t kind)
{
    return (uintptr_t)peer + kind;
}

/* Of a run that the peer has */
static khiter_t uct_ccbuf_gpu_run_slot(const uct_ccbuf_peer_t *peer,
                                       uct_ccbuf_gpu_run_kind_t kind)
{
    assert(peer->gpu_runs & UCS_BIT(kind));
    return kh_get(uct_ccbuf_gpu_runs, &peer->iface->gpu_runs,
                  uct_ccbuf_gpu_run_key(peer, kind));
}

static uct_ccbuf_gpu_run_t *uct_ccbuf_gpu_run_get(const uct_ccbuf_peer_t *peer,
                                                  uct_ccbuf_gpu_run_kind_t kind)
{
    return kh_value(&peer->iface->gpu_runs, uct_ccbuf_gpu_run_slot(peer, kind));
}

/* NULL if there is none */
static uct_ccbuf_gpu_run_t *
uct_ccbuf_gpu_run_find(const uct_ccbuf_peer_t *peer,
                       uct_ccbuf_gpu_run_kind_t kind)
{
    return (peer->gpu_runs & UCS_BIT(kind)) ?
                   uct_ccbuf_gpu_run_get(peer, kind) :
                   NULL;
}

void uct_ccbuf_gpu_run_free(uct_ccbuf_peer_t *peer,
                            uct_ccbuf_gpu_run_kind_t kind)
{
    khiter_t slot = uct_ccbuf_gpu_run_slot(peer, kind);

    free(kh_value(&peer->iface->gpu_runs, slot));
    kh_del(uct_ccbuf_gpu_runs, &peer->iface->gpu_runs, slot);
    peer->gpu_runs &= ~UCS_BIT(kind);
}

void uct_ccbuf_gpu_run_end_all(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_gpu_run_kind_t kind;

    for (kind = 0; kind < UCT_CCBUF_RUN_LAST; ++kind) {
        uct_ccbuf_gpu_run_end(peer, kind);
    }
}

/* It replaces any that a cancelled op has left. Without memory it is NULL, and
 * the link fails. */
static uct_ccbuf_gpu_run_t *
uct_ccbuf_gpu_run_start(uct_ccbuf_peer_t *peer, uct_ccbuf_gpu_run_kind_t kind,
                        size_t length, int has_data)
{
    uct_ccbuf_gpu_run_t *run = malloc(sizeof(*run) + (has_data ? length : 0));
    int ret                  = UCS_KH_PUT_FAILED;
    khiter_t slot            = 0;

    uct_ccbuf_gpu_run_end(peer, kind);
    if (run != NULL) {
        slot = kh_put(uct_ccbuf_gpu_runs, &peer->iface->gpu_runs,
                      uct_ccbuf_gpu_run_key(peer, kind), &ret);
    }

    if (ret == UCS_KH_PUT_FAILED) {
        free(run);
        uct_ccbuf_link_fail(peer->link, UCS_ERR_NO_MEMORY,
                            "there is no memory for a copy of GPU memory");
        return NULL;
    }

    *run = (uct_ccbuf_gpu_run_t){.length = length};
    kh_value(&peer->iface->gpu_runs, slot) = run;
    peer->gpu_runs |= UCS_BIT(kind);
    return run;
}

/* Returns whether the run is complete */
static int
uct_ccbuf_gpu_run_add(uct_ccbuf_gpu_run_t *run, const uct_ccbuf_frame_t *frame)
{
    assert(frame->payload_length <= (run->length - run->done));
    memcpy(run->data + run->done, frame->payload, frame->payload_length);
    run->done += frame->payload_length;
    return run->done == run->length;
}

static uct_ccbuf_gpu_copy_t uct_ccbuf_gpu_run_copy(uct_ccbuf_gpu_run_t *run,
                                                   uint64_t address,
                                                   int is_to_gpu)
{
    return (uct_ccbuf_gpu_copy_t){.address   = (void *)address,
                                  .host      = run->data,
                                  .length    = run->length,
                                  .is_to_gpu = is_to_gpu};
}

static int
uct_ccbuf_gpu_run_start_put(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    uct_ccbuf_seg_t local    = uct_ccbuf_op_next(op, UCT_CCBUF_MAX_GPU_RUN);
    int is_on_gpu            = uct_ccbuf_seg_is_on_gpu(&local);
    uct_ccbuf_gpu_run_t *run = uct_ccbuf_gpu_run_start(peer,
                                                       UCT_CCBUF_RUN_PUT_OUT,
                                                       local.length, is_on_gpu);

    if ((run == NULL) ||
        (is_on_gpu &&
         !uct_ccbuf_chunk_copy_gpu(
                 peer,
                 uct_ccbuf_gpu_run_copy(run, (uintptr_t)local.address, 0)))) {
        return 0;
    }

    op->flags |= UCT_CCBUF_OP_IN_RUN;
    return 1;
}

int uct_ccbuf_gpu_run_send_put(uct_ccbuf_peer_t *peer, uct_ccbuf_op_t *op)
{
    int is_to_gpu                     = op->arg & UCT_CCBUF_CHUNK_GPU;
    uct_ccbuf_frame_type_t type       = is_to_gpu ? UCT_CCBUF_FRAME_GPU_PUT :
                                                    UCT_CCBUF_FRAME_PUT;
    uct_ccbuf_frame_request_t request = {.place = op->place};
    uct_ccbuf_gpu_run_t *run;
    size_t length;

    if (!(op->flags & UCT_CCBUF_OP_IN_RUN) &&
        !uct_ccbuf_gpu_run_start_put(peer, op)) {
        return 0;
    }

    run                = uct_ccbuf_gpu_run_get(peer, UCT_CCBUF_RUN_PUT_OUT);
    request.get.length = run->length - run->done;
    length             = ucs_min((size_t)request.get.length,
                                 uct_ccbuf_frame_max_payload(peer, type));
    if (uct_ccbuf_request_create(peer, op, UCT_CCBUF_FRAG_ACK, type, length) ==
        NULL) {
        return 0;
    }

    if (length < op->length) {
        uct_ccbuf_frame_begin_batch(peer);
    }

    if (!uct_ccbuf_frame_send(
                peer, type,
                (is_to_gpu && (run->done == 0)) ? UCT_CCBUF_GPU_PUT_FIRST : 0,
                &request,
                uct_ccbuf_seg_is_on_gpu(op->seg) ? (run->data + run->done) :
                                                   op->seg->address,
                length)) {
        return 0;
    }

    peer->iface->counters.in_frames += length;
    uct_ccbuf_op_advance(op, length);
    run->done += length;
    if (run->done == run->length) {
        op->flags &= ~UCT_CCBUF_OP_IN_RUN;
        uct_ccbuf_gpu_run_end(peer, UCT_CCBUF_RUN_PUT_OUT);
    }

    return 1;
}

/* The run ends with its fragment */
int uct_ccbuf_gpu_run_take_reply(uct_ccbuf_peer_t *peer,
                                 const uct_ccbuf_seg_t *local,
                                 const uct_ccbuf_frame_t *frame)
{
    uct_ccbuf_gpu_run_t *run = uct_ccbuf_gpu_run_find(peer,
                                                      UCT_CCBUF_RUN_GET_IN);

    if (run == NULL) {
        run = uct_ccbuf_gpu_run_start(peer, UCT_CCBUF_RUN_GET_IN, local->length,
                                      1);
        if (run == NULL) {
            return 0;
        }

        run->place.address = (uintptr_t)local->address;
    }

    return !uct_ccbuf_gpu_run_add(run, frame) ||
           uct_ccbuf_chunk_copy_gpu(
                   peer, uct_ccbuf_gpu_run_copy(run, run->place.address, 1));
}

int uct_ccbuf_gpu_run_take_put(uct_ccbuf_peer_t *peer,
                               const uct_ccbuf_frame_t *frame,
                               uct_ccbuf_reply_t *reply)
{
    const uct_ccbuf_frame_request_t *request = frame->fixed;
    uct_ccbuf_gpu_run_t *run                 = uct_ccbuf_gpu_run_find(peer,
                                                                      UCT_CCBUF_RUN_PUT_IN);
    size_t left                              = request->get.length;

    if (frame->hdr.arg & UCT_CCBUF_GPU_PUT_FIRST) {
        run = uct_ccbuf_gpu_run_start(peer, UCT_CCBUF_RUN_PUT_IN, left, 1);
        if (run == NULL) {
            return 0;
        }

        run->place = request->place;
    }

    if ((run == NULL) || (left != (run->length - run->done)) ||
        (frame->payload_length > left)) {
        uct_ccbuf_link_violation(peer->link, "a malformed request");
        return 0;
    }

    if (uct_ccbuf_gpu_run_add(run, frame)) {
        reply->result = uct_ccbuf_gpu_access(
                peer->iface->params.gpu, run->place.token,
                uct_ccbuf_gpu_run_copy(run, run->place.address, 1));
        uct_ccbuf_gpu_run_end(peer, UCT_CCBUF_RUN_PUT_IN);
    }

    return 1;
}

int uct_ccbuf_gpu_run_fetch(uct_ccbuf_peer_t *peer, uct_ccbuf_reply_t *reply)
{
    uct_ccbuf_gpu_run_t *run;

    if (peer->gpu_runs & UCS_BIT(UCT_CCBUF_RUN_GET_OUT)) {
        return 1;
    }

    run = uct_ccbuf_gpu_run_start(peer, UCT_CCBUF_RUN_GET_OUT, reply->length,
                                  1);
    if (run == NULL) {
        return 0;
    }

    reply->result = uct_ccbuf_gpu_access(
            peer->iface->params.gpu, reply->place.token,
            uct_ccbuf_gpu_run_copy(run, reply->place.address, 0));
    if (reply->result != UCS_REGION_OK) {
        reply->length = 0;
    }

    return 1;
}

const void *uct_ccbuf_gpu_run_rest(const uct_ccbuf_peer_t *peer,
                                   const uct_ccbuf_reply_t *reply)
{
    const uct_ccbuf_gpu_run_t *run =
            uct_ccbuf_gpu_run_get(peer, UCT_CCBUF_RUN_GET_OUT);

    return run->data + (run->length - reply->length);
}

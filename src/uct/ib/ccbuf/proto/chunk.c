/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "chunk.h"

#include <uct/ib/ccbuf/crypto/channel.h>

/* A shorter copy takes no longer than to hand it to another core */
#define UCT_CCBUF_CHUNK_LEAST_SHARED (32 * UCS_KBYTE)

/* By when the progress thread looks at an owner that may have gone away */
#define UCT_CCBUF_CHUNK_LOOK_PART 32


uct_ccbuf_chunk_t *uct_ccbuf_chunk_create(uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_chunk_t *chunk = uct_ccbuf_link_alloc(peer->link,
                                                    &peer->iface->chunks);

    if (chunk != NULL) {
        memset(&chunk->job, 0, sizeof(chunk->job));
        chunk->job.gpu = peer->iface->params.gpu;
        chunk->peer    = peer;
        chunk->frag    = NULL;
        ucs_list_head_init(&chunk->in_iface);
    }

    return chunk;
}

void uct_ccbuf_chunk_destroy(uct_ccbuf_chunk_t *chunk)
{
    assert(!uct_ccbuf_chunk_is_busy(chunk));
    ucs_list_del(&chunk->in_iface);
    ucs_mpool_put(chunk);
}

void uct_ccbuf_chunk_start(uct_ccbuf_chunk_t *chunk, int has_company)
{
    uct_ccbuf_iface_t *iface = chunk->peer->iface;
    int is_first             = ucs_list_is_empty(&iface->copies.chunks);

    uct_ccbuf_channel_seal_chunk(chunk->peer->link->keys, &chunk->job,
                                 chunk->seal);
    if ((is_first && !has_company) ||
        (chunk->job.length < ucs_min(UCT_CCBUF_CHUNK_LEAST_SHARED,
                                     uct_ccbuf_peer_chunk_size(chunk->peer))) ||
        !uct_ccbuf_copy_queue_has_threads(iface->copies.queue)) {
        uct_ccbuf_copy_queue_run(iface->copies.queue, &chunk->job);
        return;
    }

    uct_ccbuf_copy_queue_submit(iface->copies.queue, &chunk->job);
    ucs_list_add_tail(&iface->copies.chunks, &chunk->in_iface);

    /* No event tells of a job's end, so progress goes on until all are done */
    if (is_first) {
        uct_ccbuf_link_iface_add_work(&iface->super);
        uct_ccbuf_alarm_wake_by(&iface->super.alarm,
                                uct_ccbuf_now() +
                                        (iface->params.async_interval /
                                         UCT_CCBUF_CHUNK_LOOK_PART));
    }
}

void uct_ccbuf_chunk_wait(uct_ccbuf_chunk_t *chunk)
{
    if (uct_ccbuf_chunk_is_busy(chunk)) {
        uct_ccbuf_copy_queue_finish(chunk->peer->iface->copies.queue,
                                    &chunk->job);
    }
}

void uct_ccbuf_chunk_wait_all(const uct_ccbuf_peer_t *peer)
{
    uct_ccbuf_chunk_t *chunk;

    ucs_list_for_each(chunk, &peer->iface->copies.chunks, in_iface) {
        if (chunk->peer == peer) {
            uct_ccbuf_chunk_wait(chunk);
        }
    }
}

/* Parts of the op may be under way, and the link's order leaves no gap */
static int
uct_ccbuf_chunk_check(const uct_ccbuf_peer_t *peer, ucs_region_result_t result)
{
    if (result != UCS_REGION_OK) {
        uct_ccbuf_link_fail(peer->link, UCS_ERR_IO_ERROR, "%s",
                            ucs_region_result_string(result));
    }

    return result == UCS_REGION_OK;
}

int uct_ccbuf_chunk_copy_gpu(uct_ccbuf_peer_t *peer, uct_ccbuf_gpu_copy_t copy)
{
    return uct_ccbuf_chunk_check(peer,
                                 uct_ccbuf_gpu_copy(peer->iface->params.gpu,
                                                    copy));
}

int uct_ccbuf_chunk_is_copied(const uct_ccbuf_chunk_t *chunk)
{
    return uct_ccbuf_chunk_check(chunk->peer, chunk->job.result);
}

uct_ccbuf_chunk_t *uct_ccbuf_chunk_next_done(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_chunk_t *chunk;

    ucs_list_for_each(chunk, &iface->copies.chunks, in_iface) {
        if (uct_ccbuf_copy_job_is_done(&chunk->job)) {
            uct_ccbuf_unlist(&chunk->in_iface);
            return chunk;
        }
    }

    return NULL;
}

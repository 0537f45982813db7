/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "copy_job.h"

#include <ucs/debug/log_def.h>
#include <ucs/memory/copy.h>
#include <ucs/sys/math.h>

#include <assert.h>
#include <stdlib.h>


/*
 * Has func touch the user's memory from this offset on. All that is left of the
 * request is checked, so one that ends outside its range moves no data. Returns
 * whether the access was made.
 */
static int uct_ccbuf_copy_job_access(uct_ccbuf_copy_job_t *job, size_t offset,
                                     ucs_guard_func_t func, void *arg)
{
    ucs_region_result_t result;

    if (job->regions == NULL) {
        func(arg);
        return 1;
    }

    result = ucs_region_access(job->regions, job->token,
                               (uintptr_t)job->user + offset,
                               job->checked_length - offset,
                               job->is_to_user ? UCS_REGION_PUT :
                                                 UCS_REGION_GET,
                               func, arg);

    /* The owner is polling the job, so it is not written for each tile */
    if (result != UCS_REGION_OK) {
        job->result = result;
    }

    return result == UCS_REGION_OK;
}

static void uct_ccbuf_copy_job_plain(void *arg)
{
    const uct_ccbuf_copy_job_t *job = arg;

    if (job->is_to_user) {
        ucs_copy_bulk(job->user, job->staging, job->length);
    } else {
        ucs_copy(job->staging, job->user, job->length);
    }
}

static void uct_ccbuf_copy_job_deliver_tile(void *arg)
{
    const uct_ccbuf_tile_t *tile = arg;

    ucs_copy_bulk(tile->user, tile->scratch, tile->length);
}

/* These two return whether the job goes on */
static int uct_ccbuf_copy_job_tile_in(uct_ccbuf_copy_job_t *job,
                                      uct_ccbuf_tile_t *tile, size_t offset)
{
    const char *staging = UCS_PTR_BYTE_OFFSET(job->staging, offset);
    size_t next = ucs_min(tile->length, job->length - offset - tile->length);

    ucs_copy_bulk(tile->scratch, staging, tile->length);
    ucs_copy_prefetch(staging + tile->length, next);

    /* An address that a peer has named is not touched before its check, not
     * even by a prefetch. After the first tile, all of the chunk has had it. */
    if (offset > 0) {
        ucs_copy_prefetch(tile->user, tile->length);
    }

    return job->cipher->open(tile) &&
           uct_ccbuf_copy_job_access(job, offset,
                                     uct_ccbuf_copy_job_deliver_tile, tile);
}

static int uct_ccbuf_copy_job_tile_out(uct_ccbuf_copy_job_t *job,
                                       uct_ccbuf_tile_t *tile, size_t offset)
{
    if (!uct_ccbuf_copy_job_access(job, offset, job->cipher->seal, tile) ||
        !tile->is_sealed) {
        return 0;
    }

    ucs_copy_bulk(UCS_PTR_BYTE_OFFSET(job->staging, offset), tile->scratch,
                  tile->length);
    return 1;
}

static void
uct_ccbuf_copy_job_sealed(uct_ccbuf_copy_job_t *job, unsigned runner)
{
    size_t size           = uct_ccbuf_tile_size(job->length);
    unsigned count        = uct_ccbuf_tile_count(job->length);
    uct_ccbuf_tile_t tile = {.job = job};
    size_t offset         = 0;
    int is_whole;

    assert(size <= UCT_CCBUF_MAX_TILE);
    for (is_whole = job->cipher->begin(&tile, runner);
         is_whole && (tile.index < count); ++tile.index, offset += size) {
        tile.user   = UCS_PTR_BYTE_OFFSET(job->user, offset);
        tile.length = ucs_min(size, job->length - offset);
        is_whole    = job->is_to_user ?
                              uct_ccbuf_copy_job_tile_in(job, &tile, offset) :
                              uct_ccbuf_copy_job_tile_out(job, &tile, offset);
    }

    job->is_forged = job->is_to_user && !is_whole &&
                     (job->result == UCS_REGION_OK);
    job->cipher->end(&tile, is_whole);
}

static void uct_ccbuf_copy_job_move_gpu(uct_ccbuf_copy_job_t *job, void *host)
{
    uct_ccbuf_gpu_copy_t copy = {job->user, host, job->length, job->is_to_user};

    job->result = (job->regions != NULL) ?
                          uct_ccbuf_gpu_access(job->gpu, job->token, copy) :
                          uct_ccbuf_gpu_copy(job->gpu, copy);
}

static void
uct_ccbuf_copy_job_sealed_gpu(uct_ccbuf_copy_job_t *job, unsigned runner)
{
    uct_ccbuf_copy_job_t host = {.user       = malloc(job->length),
                                 .staging    = job->staging,
                                 .length     = job->length,
                                 .is_to_user = job->is_to_user,
                                 .cipher     = job->cipher,
                                 .stream     = job->stream,
                                 .counter    = job->counter,
                                 .seal       = job->seal};

    if (host.user == NULL) {
        ucs_error("failed to allocate %zu bytes for a copy of GPU memory",
                  job->length);
        job->result = UCS_REGION_COPY_FAILED;
        return;
    }

    if (!job->is_to_user) {
        uct_ccbuf_copy_job_move_gpu(job, host.user);
    }

    if (job->result == UCS_REGION_OK) {
        uct_ccbuf_copy_job_sealed(&host, runner);
        job->is_forged = host.is_forged;
    }

    if (job->is_to_user && !job->is_forged) {
        uct_ccbuf_copy_job_move_gpu(job, host.user);
    }

    free(host.user);
}

void uct_ccbuf_copy_job_run(uct_ccbuf_copy_job_t *job, unsigned runner)
{
    job->result    = UCS_REGION_OK;
    job->is_forged = 0;
    if (job->is_on_gpu && (job->cipher != NULL)) {
        uct_ccbuf_copy_job_sealed_gpu(job, runner);
    } else if (job->is_on_gpu) {
        uct_ccbuf_copy_job_move_gpu(job, job->staging);
    } else if (job->cipher != NULL) {
        uct_ccbuf_copy_job_sealed(job, runner);
    } else {
        uct_ccbuf_copy_job_access(job, 0, uct_ccbuf_copy_job_plain, job);
    }

    __atomic_store_n(&job->is_done, 1, __ATOMIC_RELEASE);
}

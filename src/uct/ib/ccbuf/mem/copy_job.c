/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "copy_job.h"

#include <ucs/memory/copy.h>


/* The one step that touches the user's memory, and so may fault */
static void uct_ccbuf_copy_job_touch(void *arg)
{
    const uct_ccbuf_copy_job_t *job = arg;
    const void *source = (job->cipher != NULL) ? job->scratch : job->staging;

    if (job->is_to_user && (job->regions != NULL)) {
        /* The owner may be polling the last byte of a put */
        ucs_copy_to_watched(job->user, source, job->length);
    } else if (job->is_to_user) {
        ucs_copy_from_shared(job->user, source, job->length);
    } else if (job->cipher != NULL) {
        job->cipher(job, job->user, job->scratch);
    } else {
        ucs_copy(job->staging, job->user, job->length);
    }
}

int uct_ccbuf_copy_job_run(uct_ccbuf_copy_job_t *job, void *scratch)
{
    job->scratch = scratch;
    job->result  = UCS_REGION_OK;

    if (job->is_to_user && (job->cipher != NULL)) {
        ucs_copy_from_shared(scratch, job->staging, job->length);
        if (!job->cipher(job, scratch, scratch)) {
            return 0;
        }
    }

    if (job->regions == NULL) {
        uct_ccbuf_copy_job_touch(job);
    } else {
        job->result = ucs_region_access(job->regions, job->token,
                                        (uintptr_t)job->user,
                                        job->checked_length,
                                        job->is_to_user ? UCS_REGION_PUT :
                                                          UCS_REGION_GET,
                                        uct_ccbuf_copy_job_touch, job);
    }

    if (!job->is_to_user && (job->cipher != NULL) &&
        (job->result == UCS_REGION_OK)) {
        ucs_copy(job->staging, scratch, job->length);
    }

    return 1;
}

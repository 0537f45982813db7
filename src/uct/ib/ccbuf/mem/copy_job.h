/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One copy between the user's memory and staging, with its cipher. A job holds
 * all that the copy needs, its nonce included, and refers to no peer or iface.
 *
 * The cipher sees private memory only. What goes out is encrypted into a
 * scratch buffer and copied from there. What comes in is copied to the scratch
 * buffer, and reaches the user only once its tag is verified.
 */

#ifndef UCT_CCBUF_COPY_JOB_H_
#define UCT_CCBUF_COPY_JOB_H_

#include <ucs/memory/region.h>

typedef struct uct_ccbuf_copy_job uct_ccbuf_copy_job_t;


struct uct_ccbuf_copy_job {
    void *user;
    void *staging; /* A chunk, or the payload of a frame */
    size_t length;
    int is_to_user;

    /* Set if a peer named the user's memory, so that the access must be checked
     */
    ucs_region_table_t *regions;
    uint64_t token;
    size_t checked_length; /* From user on; at least length */

    /* Set by crypto/channel.h on a sealed link. It returns whether it
     * succeeded. */
    int (*cipher)(const uct_ccbuf_copy_job_t *job, const void *input,
                  void *output);
    void *stream;
    uint64_t counter;
    void *seal;

    void *scratch; /* Private; holds length bytes if there is a cipher */
    ucs_region_result_t result; /* Of the checked access, once it has run */
};


/* Returns 0, with the user's memory untouched, if what came in is forged */
int uct_ccbuf_copy_job_run(uct_ccbuf_copy_job_t *job, void *scratch);

#endif

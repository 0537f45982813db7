/* SPDX-License-Identifier: BSD-3-Clause */

/* A sealed iface's job keys, as its key file last gave them, in secret pages */

#ifndef UCT_CCBUF_JOB_KEYS_H_
#define UCT_CCBUF_JOB_KEYS_H_

#include "link_keys.h"

#include "keyfile.h"

typedef struct {
    uct_ccbuf_seal_params_t params; /* The path is our copy */
    int is_failing; /* The file was not valid when last read */
    ucs_mpool_t link_keys;
    struct uct_ccbuf_job_secrets *secrets;
} uct_ccbuf_job_keys_t;


/* Logs what is wrong with the file, or with the cipher */
ucs_status_t uct_ccbuf_job_keys_create(const uct_ccbuf_seal_params_t *params,
                                       uct_ccbuf_job_keys_t **job_keys_p);


void uct_ccbuf_job_keys_destroy(uct_ccbuf_job_keys_t *job_keys);


/* A file that has gone bad is logged, and the keys from before stay in force */
void uct_ccbuf_job_keys_reload(uct_ccbuf_job_keys_t *job_keys);


/* Whether this is a child that was made without fork()'s handlers */
int uct_ccbuf_job_keys_is_inherited(const uct_ccbuf_job_keys_t *job_keys);


/* The key with this id, or NULL; with no id, the first. Valid until a reload.
 */
const uct_ccbuf_job_key_t *
uct_ccbuf_job_keys_find(const uct_ccbuf_job_keys_t *job_keys,
                        const uint8_t *id);

#endif

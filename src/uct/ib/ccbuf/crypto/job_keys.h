/* SPDX-License-Identifier: BSD-3-Clause */

/* A sealed iface's job keys, as its key file last gave them, in secret pages */

#ifndef UCT_CCBUF_JOB_KEYS_H_
#define UCT_CCBUF_JOB_KEYS_H_

#include "keyfile.h"
#include "openssl.h"

#include <ucs/type/status.h>


typedef struct {
    char *path;
    int is_failing; /* The file was not valid when last read */
    struct uct_ccbuf_job_secrets *secrets;
} uct_ccbuf_job_keys_t;


/* path is NULL for a job with no key. Logs what is wrong with the file. Cleanup
 * must follow, also after a failure. */
ucs_status_t
uct_ccbuf_job_keys_init(uct_ccbuf_job_keys_t *job_keys, const char *path);


/* Harmless on zeros */
void uct_ccbuf_job_keys_cleanup(uct_ccbuf_job_keys_t *job_keys);


/* A file that has gone bad is logged, and the keys from before stay in force */
void uct_ccbuf_job_keys_reload(uct_ccbuf_job_keys_t *job_keys);


/* The handshake's pre-shared key for one of them, or NULL past the last. A job
 * with no key has one of zeros. It is valid until a reload. */
const uint8_t *
uct_ccbuf_job_keys_get(const uct_ccbuf_job_keys_t *job_keys, unsigned index);

#endif

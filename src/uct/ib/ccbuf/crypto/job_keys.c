/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "job_keys.h"

#include "secret.h"

#include <ucs/debug/log_def.h>

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>


struct uct_ccbuf_job_secrets {
    int is_live; /* A forked child finds it zero */
    unsigned count;
    uct_ccbuf_job_key_t keys[UCT_CCBUF_MAX_JOB_KEYS];

    /* In use only while the file is read */
    struct {
        uint8_t data[UCT_CCBUF_MAX_KEYFILE + 1];
        uct_ccbuf_keyfile_t file;
        uct_ccbuf_job_key_t keys[UCT_CCBUF_MAX_JOB_KEYS];
    } reading;
};


/* NULL on success; otherwise why not. With no stdio, which would keep a copy.
 */
static const char *uct_ccbuf_job_keys_read(const char *path, uint8_t *data,
                                           size_t size, size_t *length_p)
{
    int fd            = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const char *fault = NULL;
    size_t length     = 0;
    struct stat info;
    ssize_t count;

    if (fd < 0) {
        return strerror(errno);
    }

    if ((fstat(fd, &info) != 0) || !S_ISREG(info.st_mode)) {
        fault = "it is not a regular file";
    }

    while ((fault == NULL) && (length < size) &&
           ((count = read(fd, data + length, size - length)) != 0)) {
        if (count > 0) {
            length += count;
        } else if (errno != EINTR) {
            fault = strerror(errno);
        }
    }

    close(fd);
    *length_p = length;
    return fault;
}

static const char *
uct_ccbuf_job_keys_derive(const char *path,
                          struct uct_ccbuf_job_secrets *secrets)
{
    uct_ccbuf_keyfile_t *file = &secrets->reading.file;
    size_t length             = 0;
    const char *fault;
    unsigned i;

    fault = uct_ccbuf_job_keys_read(path, secrets->reading.data,
                                    sizeof(secrets->reading.data), &length);
    if (fault != NULL) {
        return fault;
    }

    if (!uct_ccbuf_keyfile_parse(secrets->reading.data, length, file)) {
        return file->fault;
    }

    for (i = 0; i < file->count; ++i) {
        if (!uct_ccbuf_job_key_derive(file->keys[i],
                                      &secrets->reading.keys[i])) {
            return "its keys could not be derived";
        }
    }

    memcpy(secrets->keys, secrets->reading.keys, sizeof(secrets->keys));
    secrets->count = file->count;
    return NULL;
}

static void uct_ccbuf_job_keys_load(uct_ccbuf_job_keys_t *job_keys)
{
    struct uct_ccbuf_job_secrets *secrets = job_keys->secrets;
    const char *fault = uct_ccbuf_job_keys_derive(job_keys->params.path,
                                                  secrets);

    if ((fault != NULL) && !job_keys->is_failing) {
        ucs_error("cannot use the key file '%s' (UCX_CCBUF_KEY_FILE): %s%s",
                  job_keys->params.path, fault,
                  (secrets->count > 0) ?
                          "; the keys from before stay in force" :
                          "");
    }

    job_keys->is_failing = fault != NULL;
    OPENSSL_cleanse(&secrets->reading, sizeof(secrets->reading));
}

ucs_status_t uct_ccbuf_job_keys_create(const uct_ccbuf_seal_params_t *params,
                                       uct_ccbuf_job_keys_t **job_keys_p)
{
    size_t size      = sizeof(struct uct_ccbuf_job_secrets);
    size_t path_size = strlen(params->path) + 1;
    uct_ccbuf_job_keys_t *job_keys;
    uct_ccbuf_aead_t trial;
    ucs_status_t status;
    void *secrets;

    status = uct_ccbuf_aead_init(&trial, params->cipher);
    if (status != UCS_OK) {
        return status;
    }

    uct_ccbuf_aead_cleanup(&trial);

    job_keys = calloc(1, sizeof(*job_keys) + path_size);
    if (job_keys == NULL) {
        ucs_error("failed to allocate the job keys");
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_ccbuf_secret_alloc(NULL, &size, &secrets);
    if (status != UCS_OK) {
        goto err_free;
    }

    job_keys->secrets          = secrets;
    job_keys->secrets->is_live = 1;
    job_keys->params           = *params;
    job_keys->params.path      = memcpy(job_keys + 1, params->path, path_size);
    uct_ccbuf_job_keys_load(job_keys);
    status = job_keys->is_failing ?
                     UCS_ERR_INVALID_PARAM :
                     uct_ccbuf_link_keys_init_pool(&job_keys->link_keys);
    if (status != UCS_OK) {
        goto err_free_secrets;
    }

    *job_keys_p = job_keys;
    return UCS_OK;

err_free_secrets:
    uct_ccbuf_secret_free(NULL, secrets);
err_free:
    free(job_keys);
    return status;
}

void uct_ccbuf_job_keys_destroy(uct_ccbuf_job_keys_t *job_keys)
{
    ucs_mpool_cleanup(&job_keys->link_keys, 1);
    uct_ccbuf_secret_free(NULL, job_keys->secrets);
    free(job_keys);
}

int uct_ccbuf_job_keys_is_inherited(const uct_ccbuf_job_keys_t *job_keys)
{
    return !job_keys->secrets->is_live;
}

void uct_ccbuf_job_keys_reload(uct_ccbuf_job_keys_t *job_keys)
{
    if (!uct_ccbuf_job_keys_is_inherited(job_keys)) {
        uct_ccbuf_job_keys_load(job_keys);
    }
}

const uct_ccbuf_job_key_t *
uct_ccbuf_job_keys_find(const uct_ccbuf_job_keys_t *job_keys, const uint8_t *id)
{
    const uct_ccbuf_job_key_t *job = job_keys->secrets->keys;
    unsigned i;

    for (i = 0; i < job_keys->secrets->count; ++i, ++job) {
        if ((id == NULL) || (memcmp(job->id, id, sizeof(job->id)) == 0)) {
            return job;
        }
    }

    return NULL;
}

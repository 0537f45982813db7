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
    unsigned count;
    uint8_t keys[UCT_CCBUF_MAX_JOB_KEYS][UCT_CCBUF_SECRET_SIZE];

    /* In use only while the file is read */
    struct {
        uint8_t data[UCT_CCBUF_MAX_KEYFILE + 1];
        uct_ccbuf_keyfile_t file;
        uint8_t keys[UCT_CCBUF_MAX_JOB_KEYS][UCT_CCBUF_SECRET_SIZE];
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
    static const uint8_t salt[UCT_CCBUF_SECRET_SIZE] = "ccbuf 1";
    uct_ccbuf_keyfile_t *file                        = &secrets->reading.file;
    size_t length                                    = 0;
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

    /* HKDF-Extract */
    for (i = 0; i < file->count; ++i) {
        if (!uct_ccbuf_openssl_hmac(salt, file->keys[i], UCT_CCBUF_JOB_KEY_SIZE,
                                    secrets->reading.keys[i])) {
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
    const char *fault = uct_ccbuf_job_keys_derive(job_keys->path, secrets);

    if ((fault != NULL) && !job_keys->is_failing) {
        ucs_error("cannot use the key file '%s' (UCX_CCBUF_KEY_FILE): %s%s",
                  job_keys->path, fault,
                  (secrets->count > 0) ?
                          "; the keys from before stay in force" :
                          "");
    }

    job_keys->is_failing = fault != NULL;
    OPENSSL_cleanse(&secrets->reading, sizeof(secrets->reading));
}

ucs_status_t
uct_ccbuf_job_keys_init(uct_ccbuf_job_keys_t *job_keys, const char *path)
{
    size_t size = sizeof(*job_keys->secrets);
    ucs_status_t status;
    void *secrets;

    *job_keys = (uct_ccbuf_job_keys_t){0};
    if (path == NULL) {
        return UCS_OK;
    }

    job_keys->path = strdup(path);
    if (job_keys->path == NULL) {
        ucs_error("failed to allocate the job keys");
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_ccbuf_secret_alloc(NULL, &size, &secrets);
    if (status != UCS_OK) {
        return status;
    }

    job_keys->secrets = secrets;
    uct_ccbuf_job_keys_load(job_keys);
    return job_keys->is_failing ? UCS_ERR_INVALID_PARAM : UCS_OK;
}

void uct_ccbuf_job_keys_cleanup(uct_ccbuf_job_keys_t *job_keys)
{
    if (job_keys->secrets != NULL) {
        uct_ccbuf_secret_free(NULL, job_keys->secrets);
    }

    free(job_keys->path);
}

void uct_ccbuf_job_keys_reload(uct_ccbuf_job_keys_t *job_keys)
{
    if (job_keys->path != NULL) {
        uct_ccbuf_job_keys_load(job_keys);
    }
}

const uint8_t *
uct_ccbuf_job_keys_get(const uct_ccbuf_job_keys_t *job_keys, unsigned index)
{
    static const uint8_t none[UCT_CCBUF_SECRET_SIZE];

    if (job_keys->path == NULL) {
        return (index == 0) ? none : NULL;
    }

    return (index < job_keys->secrets->count) ? job_keys->secrets->keys[index] :
                                                NULL;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "seal_policy.h"

#include <ucs/sys/math.h>

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#define UCT_CCBUF_WARN_ONCE(...) \
    do { \
        static int _has_warned = 0; \
\
        if (!__atomic_exchange_n(&_has_warned, 1, __ATOMIC_RELAXED)) { \
            ucs_warn(__VA_ARGS__); \
        } \
    } while (0)


/* A limit of 1, unlike 0, stops a dump to a pipe. None stops one to a socket.
 */
static int uct_ccbuf_seal_policy_may_dump(rlim_t limit)
{
    int fd     = open("/proc/sys/kernel/core_pattern", O_RDONLY | O_CLOEXEC);
    char first = '\0';

    if (fd >= 0) {
        if (read(fd, &first, 1) != 1) {
            first = '\0';
        }

        close(fd);
    }

    return (first == '@') || ((first == '|') && (limit == 0));
}

/*
 * Our own keys are marked to be left out, but OpenSSL keeps AES key schedules
 * on the heap, and registers are dumped too. To make the process undumpable
 * would also lock out its neighbours' cma and posix transports.
 */
static ucs_status_t
uct_ccbuf_seal_policy_stop_core_dumps(const uct_ccbuf_md_t *md)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_CORE, &limit) != 0) {
        return uct_ccbuf_device_error(md->device, "turning core dumps off");
    }

    limit.rlim_cur = ucs_min(limit.rlim_max, (rlim_t)1);
    if (setrlimit(RLIMIT_CORE, &limit) != 0) {
        return uct_ccbuf_device_error(md->device, "turning core dumps off");
    }

    if (uct_ccbuf_seal_policy_may_dump(limit.rlim_cur)) {
        UCT_CCBUF_WARN_ONCE(
                "a crash would hand this process's keys to the program in "
                "kernel.core_pattern; for a pipe, raise 'ulimit -H -c' above "
                "0, or accept it with UCX_CCBUF_ALLOW_CORE=y");
    }

    return UCS_OK;
}

static ucs_status_t
uct_ccbuf_seal_policy_check_backend(const uct_ccbuf_md_t *md)
{
    if (!md->device->is_bounce || (md->backend != UCT_CCBUF_BACKEND_VERBS) ||
        md->device->has_checked_poller) {
        return UCS_OK;
    }

    if (md->config.backend != UCT_CCBUF_CONFIG_BACKEND_VERBS) {
        ucs_error("%s: sealing refuses the verbs back end, whose poller trusts "
                  "shared memory; build ccbuf with mlx5dv, use a libmlx5 that "
                  "checks "
                  "completions, or force it with "
                  "UCX_CCBUF_BACKEND=verbs",
                  md->device->name);
        return UCS_ERR_UNSUPPORTED;
    }

    UCT_CCBUF_WARN_ONCE(
            "%s: the verbs back end is forced: its poller trusts shared "
            "memory, so the host can still write into this sealed process",
            md->device->name);
    return UCS_OK;
}

ucs_status_t uct_ccbuf_seal_policy_prepare(const uct_ccbuf_md_t *md,
                                           uct_ccbuf_seal_params_t *params)
{
    const uct_ccbuf_md_config_t *config = &md->config;
    const char *key_file = (config->key_file[0] != '\0') ? config->key_file :
                                                           NULL;
    ucs_status_t status;

    if (!md->is_sealed) {
        return UCS_OK;
    }

    if ((key_file == NULL) && (config->seal == UCS_CONFIG_ON)) {
        ucs_error("UCX_CCBUF_SEAL=on needs a key, and UCX_CCBUF_KEY_FILE is "
                  "not set");
        return UCS_ERR_INVALID_PARAM;
    }

    status = uct_ccbuf_seal_policy_check_backend(md);
    if ((status == UCS_OK) && !config->allow_core) {
        status = uct_ccbuf_seal_policy_stop_core_dumps(md);
    }

    *params = (uct_ccbuf_seal_params_t){1, key_file, config->cipher,
                                        config->key_limit};
    return status;
}

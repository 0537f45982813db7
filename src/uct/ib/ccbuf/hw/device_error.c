/* SPDX-License-Identifier: BSD-3-Clause */

/* The cause and the remedy of a failed verbs call, in words */

#include "config.h"

#include "device.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* A call that failed for lack of descriptors may have given a few back */
#define UCT_CCBUF_DEVICE_SPARE_FDS 3


int uct_ccbuf_device_is_out_of_fds(void)
{
    int fds[UCT_CCBUF_DEVICE_SPARE_FDS];
    int count = 0;
    int is_out;

    while ((count < UCT_CCBUF_DEVICE_SPARE_FDS) &&
           ((fds[count] = open("/", O_PATH | O_CLOEXEC)) >= 0)) {
        ++count;
    }

    is_out = (count < UCT_CCBUF_DEVICE_SPARE_FDS) && (errno == EMFILE);
    while (count > 0) {
        close(fds[--count]);
    }

    return is_out;
}

void uct_ccbuf_device_report(const uct_ccbuf_device_t *device,
                             ucs_log_level_t level, const char *call, int error,
                             const char *scarce)
{
    int is_shortage = (error == ENOMEM) || (error == ENOSPC) ||
                      (error == EAGAIN);
    int may_be_memlock = is_shortage || (error == EPERM); /* For a limit of 0 */
    char remedy[160]   = "";
    struct rlimit limit;

    if (((error == EMFILE) ||
         (is_shortage && uct_ccbuf_device_is_out_of_fds())) &&
        (getrlimit(RLIMIT_NOFILE, &limit) == 0)) {
        snprintf(remedy, sizeof(remedy),
                 "; the limit of %lu open files is reached, raise 'ulimit -n'; "
                 "rc_ccbuf takes one for each peer, and ud_ccbuf none",
                 (unsigned long)limit.rlim_cur);
        scarce = NULL;
    } else if (may_be_memlock && (scarce != NULL) && !device->is_bounce &&
               (getrlimit(RLIMIT_MEMLOCK, &limit) == 0) &&
               (limit.rlim_cur != RLIM_INFINITY)) {
        snprintf(remedy, sizeof(remedy),
                 "; locked memory is limited to %lu KiB, raise 'ulimit -l'",
                 (unsigned long)limit.rlim_cur / 1024);
    }

    if (!is_shortage || (scarce == NULL)) {
        ucs_log(level, "%s: %s failed: %s%s", device->name, call,
                strerror(error), remedy);
    } else {
        ucs_log(level, "%s: %s failed: %s%s; %s%s", device->name, call,
                strerror(error), remedy, (remedy[0] != '\0') ? "or else " : "",
                scarce);
    }
}

void uct_ccbuf_device_check_release(const uct_ccbuf_device_t *device,
                                    const char *call, int error)
{
    if ((error != 0) &&
        !__atomic_load_n(&device->shared->has_failed, __ATOMIC_RELAXED)) {
        ucs_warn("%s: %s failed: %s", device->name, call, strerror(error));
    }
}

void uct_ccbuf_device_log_limit(const uct_ccbuf_device_t *device,
                                ucs_log_level_t level, size_t length,
                                const char *purpose)
{
    ucs_log(level,
            "%s: no shared memory for %s (%zu bytes): the process holds %zu "
            "bytes and its limit is %zu; raise UCX_CCBUF_MAX_SHARED",
            device->name, purpose, length, ucs_slab_usage(),
            device->slabs.limit);
}

ucs_status_t uct_ccbuf_device_charge(uct_ccbuf_device_t *device, size_t length,
                                     ucs_log_level_t level, const char *purpose)
{
    if (ucs_slab_charge(&device->slabs, length) != UCS_OK) {
        uct_ccbuf_device_log_limit(device, level, length, purpose);
        return UCS_ERR_NO_MEMORY;
    }

    return UCS_OK;
}

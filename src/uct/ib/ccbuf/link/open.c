/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether a new link may be made now, with which key, and what the peer is told
 * if not */

#include "config.h"

#include "buffers.h"
#include "connection.h"
#include "control_rx.h"
#include "control_tx.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

/* Once links hold one in this many of the process's descriptors, they leave as
 * many to the program */
#define UCT_CCBUF_OPEN_FD_RESERVE 8


/* Descriptors are handed out lowest first, so links never take those at the top
 */
static int uct_ccbuf_link_is_short_of_fds(const uct_ccbuf_link_iface_t *iface,
                                          unsigned links)
{
    struct rlimit limit;
    rlim_t reserve;
    int fd;

    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) {
        return 0;
    }

    reserve = limit.rlim_cur / UCT_CCBUF_OPEN_FD_RESERVE;
    if (links < reserve) {
        return 0;
    }

    fd = fcntl(iface->alarm.fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0) {
        return 1;
    }

    close(fd);
    return (rlim_t)fd >= (limit.rlim_cur - reserve);
}

static ucs_status_t uct_ccbuf_link_try_create(uct_ccbuf_link_iface_t *iface,
                                              const uct_ccbuf_peer_addr_t *addr,
                                              const uct_ccbuf_job_key_t *job,
                                              unsigned reclaimable,
                                              uct_ccbuf_link_t **link_p)
{
    int is_at_limit = iface->num_links >= iface->params.max_links;
    int may_wait    = reclaimable > 0;
    ucs_status_t status;

    if (iface->health.fault != NULL) {
        ucs_log(iface->params.failure_level, "%s: cannot connect: %s",
                iface->port.name, iface->health.fault);
        return uct_ccbuf_link_iface_status(iface);
    }

    if (may_wait &&
        (is_at_limit || uct_ccbuf_link_is_short_of_fds(iface, reclaimable))) {
        return UCS_ERR_NO_RESOURCE;
    }

    if (is_at_limit) {
        ucs_error("%s: the limit of %u connections is reached, and no peer "
                  "gives one back; raise "
                  "UCX_RC_CCBUF_MAX_CONNECTIONS, or use ud_ccbuf",
                  iface->port.name, iface->params.max_links);
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    if (uct_ccbuf_link_iface_is_scarce(iface)) {
        uct_ccbuf_buffers_make_room(iface);
    }

    status = uct_ccbuf_link_create(iface, addr, job,
                                   may_wait ? UCS_LOG_LEVEL_DEBUG :
                                              UCS_LOG_LEVEL_ERROR,
                                   link_p);
    return (may_wait && (status == UCS_ERR_NO_MEMORY)) ? UCS_ERR_NO_RESOURCE :
                                                         status;
}

ucs_status_t uct_ccbuf_link_open(uct_ccbuf_link_iface_t *iface,
                                 const uct_ccbuf_link_request_t *request,
                                 uct_ccbuf_link_t **link_p)
{
    const uct_ccbuf_link_control_t *hello = request->hello;
    const uct_ccbuf_job_key_t *job        = NULL;
    ucs_status_t status;

    if (iface->job_keys != NULL) {
        if (hello != NULL) {
            job = uct_ccbuf_job_keys_find(iface->job_keys, hello->bytes.key_id);
        } else {
            uct_ccbuf_control_reload_keys(iface);
        }

        job = (job != NULL) ? job :
                              uct_ccbuf_job_keys_find(iface->job_keys, NULL);
        if (job == NULL) {
            return UCS_ERR_REJECTED;
        }
    }

    status = uct_ccbuf_link_try_create(iface, request->addr, job,
                                       request->reclaimable, link_p);
    if (status == UCS_OK) {
        (*link_p)->offers_no_credit = request->offers_no_credit;
        if (hello == NULL) {
            uct_ccbuf_link_repeat(*link_p, uct_ccbuf_now());
        }
    } else if ((status != UCS_ERR_NO_RESOURCE) && (hello != NULL)) {
        uct_ccbuf_control_answer(iface, &hello->parsed.head, job,
                                 UCT_CCBUF_CONTROL_REJECT,
                                 (status == UCS_ERR_EXCEEDS_LIMIT) ?
                                         UCT_CCBUF_REJECT_LIMIT :
                                         UCT_CCBUF_REJECT_RESOURCES);
    }

    return status;
}

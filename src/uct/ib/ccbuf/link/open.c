/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether a new link may be made now, and what the peer is told
 * if not */

#include "config.h"

#include "buffers.h"
#include "connection.h"

#include "control_tx.h"
#include "spares.h"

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

    /* A spare queue pair has its descriptor already */
    if ((iface->spares.count > 0) || (getrlimit(RLIMIT_NOFILE, &limit) != 0)) {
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

static ucs_status_t
uct_ccbuf_link_try_create(uct_ccbuf_link_iface_t *iface,
                          const uct_ccbuf_link_request_t *request,
                          uct_ccbuf_link_t **link_p)
{
    unsigned reclaimable = request->reclaimable;
    int is_at_limit      = iface->num_links >= iface->params.max_links;
    int may_wait         = reclaimable > 0;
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
                  "UCX_RC_CCBUF_MAX_CONNECTIONS%s",
                  iface->port.name, iface->params.max_links,
                  iface->port.device->has_ud ? ", or use ud_ccbuf" : "");
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    if (uct_ccbuf_link_iface_is_scarce(iface)) {
        uct_ccbuf_buffers_make_room(iface);
        may_wait |= uct_ccbuf_spares_exist();
    }

    status = uct_ccbuf_link_create(iface, request,
                                   may_wait ? UCS_LOG_LEVEL_DEBUG :
                                              UCS_LOG_LEVEL_ERROR,
                                   link_p);
    return (may_wait && (status == UCS_ERR_NO_MEMORY)) ? UCS_ERR_NO_RESOURCE :
                                                         status;
}

void uct_ccbuf_link_offer(uct_ccbuf_link_t *link)
{
    int is_sealed = link->addr->flags & UCT_CCBUF_ADDR_SEALED;

    if (is_sealed != (link->keys != NULL)) {
        uct_ccbuf_link_fail(link, UCS_ERR_UNREACHABLE, "%s",
                            uct_ccbuf_reject_string(
                                    is_sealed ? UCT_CCBUF_REJECT_SEALED :
                                                UCT_CCBUF_REJECT_OPEN));
    } else if (uct_ccbuf_link_lacks_ooo(link)) {
        uct_ccbuf_link_fail(link, UCS_ERR_UNREACHABLE, "%s",
                            uct_ccbuf_reject_string(UCT_CCBUF_REJECT_OOO));
    } else if (is_sealed && (link->keys->role == UCT_CCBUF_KEYS_OFFERING) &&
               !uct_ccbuf_control_make_greeting(link, 0)) {
        uct_ccbuf_link_fail(link, UCS_ERR_UNREACHABLE,
                            "no offer can be made to the key in its address");
    } else if (link->handshake.state != UCT_CCBUF_STATE_DOWN) {
        uct_ccbuf_link_repeat(link, uct_ccbuf_now());
    }
}

ucs_status_t uct_ccbuf_link_open(uct_ccbuf_link_iface_t *iface,
                                 const uct_ccbuf_link_request_t *request,
                                 uct_ccbuf_link_t **link_p)
{
    const uct_ccbuf_link_control_t *hello = request->hello;
    ucs_status_t status = uct_ccbuf_link_try_create(iface, request, link_p);

    if ((status != UCS_OK) && (status != UCS_ERR_NO_RESOURCE) &&
        (hello != NULL)) {
        uct_ccbuf_control_answer(iface, hello, UCT_CCBUF_CONTROL_REJECT,
                                 (status == UCS_ERR_EXCEEDS_LIMIT) ?
                                         UCT_CCBUF_REJECT_LIMIT :
                                         UCT_CCBUF_REJECT_RESOURCES);
    }

    return status;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "paths.h"

#include <ucs/algorithm/crc.h>

#define UCT_CCBUF_PATH_MAX_AGE 5000000000ul

#define uct_ccbuf_port_hash(_port)   ucs_crc32(0, &(_port), sizeof(_port))
#define uct_ccbuf_port_equal(_a, _b) (memcmp(&(_a), &(_b), sizeof(_a)) == 0)


__KHASH_IMPL(uct_ccbuf_paths, , uct_ccbuf_port_addr_t, uct_ccbuf_path_t *, 1,
             uct_ccbuf_port_hash, uct_ccbuf_port_equal)


void uct_ccbuf_paths_init(uct_ccbuf_paths_t *paths, const uct_ccbuf_qp_t *qp,
                          unsigned log_size)
{
    paths->qp       = qp;
    paths->log_size = log_size;
    kh_init_inplace(uct_ccbuf_paths, &paths->latest);
    ucs_list_head_init(&paths->retired);
}

static void uct_ccbuf_path_destroy(uct_ccbuf_path_t *path)
{
    uct_ccbuf_ah_cleanup(&path->ah);
    free(path);
}

void uct_ccbuf_paths_cleanup(uct_ccbuf_paths_t *paths)
{
    uct_ccbuf_path_t *path, *next;

    kh_foreach_value(&paths->latest, path, uct_ccbuf_path_destroy(path))
        ;
    kh_destroy_inplace(uct_ccbuf_paths, &paths->latest);
    ucs_list_for_each_safe(path, next, &paths->retired, in_retired) {
        uct_ccbuf_path_destroy(path);
    }
}

static void uct_ccbuf_paths_sweep(uct_ccbuf_paths_t *paths)
{
    uct_ccbuf_path_t *path, *next;

    ucs_list_for_each_safe(path, next, &paths->retired, in_retired) {
        if (uct_ccbuf_path_is_idle(path, paths->qp->tx.head,
                                   paths->qp->tx.tail)) {
            ucs_list_del(&path->in_retired);
            uct_ccbuf_path_destroy(path);
        }
    }
}

static ucs_status_t uct_ccbuf_paths_renew(uct_ccbuf_paths_t *paths,
                                          const uct_ccbuf_port_addr_t *port,
                                          uint64_t now,
                                          uct_ccbuf_path_t **path_p)
{
    const uct_ccbuf_cq_t *cq = paths->qp->cq;
    uct_ccbuf_path_t *path   = calloc(1, sizeof(*path));
    ucs_status_t status;
    khiter_t iter;
    int ret;

    if (path == NULL) {
        return uct_ccbuf_device_error(cq->port->device, "allocating a path");
    }

    status = uct_ccbuf_ah_init(&path->ah, cq, port,
                               UCT_CCBUF_QKEY((paths->log_size != 0) ?
                                                      paths->log_size :
                                                      port->log_mtu));
    if (status != UCS_OK) {
        free(path);
        return status;
    }

    iter = kh_put(uct_ccbuf_paths, &paths->latest, *port, &ret);
    if (ret == UCS_KH_PUT_FAILED) {
        uct_ccbuf_path_destroy(path);
        return uct_ccbuf_device_log_error(cq->port->device, UCS_LOG_LEVEL_ERROR,
                                          "listing a path", ENOMEM);
    }

    if (ret == UCS_KH_PUT_KEY_PRESENT) {
        uct_ccbuf_paths_sweep(paths);
        ucs_list_add_tail(&paths->retired,
                          &kh_value(&paths->latest, iter)->in_retired);
    }

    path->made_at                  = now;
    kh_value(&paths->latest, iter) = path;
    *path_p                        = path;
    return UCS_OK;
}

ucs_status_t uct_ccbuf_paths_get(uct_ccbuf_paths_t *paths,
                                 const uct_ccbuf_port_addr_t *port,
                                 uint64_t now, uct_ccbuf_path_t **path_p)
{
    khiter_t iter          = kh_get(uct_ccbuf_paths, &paths->latest, *port);
    uct_ccbuf_path_t *path = (iter == kh_end(&paths->latest)) ?
                                     NULL :
                                     kh_value(&paths->latest, iter);
    ucs_status_t status;

    if ((path == NULL) || ((port->fabric != UCT_CCBUF_FABRIC_IB) &&
                           ((now - path->made_at) > UCT_CCBUF_PATH_MAX_AGE))) {
        status = uct_ccbuf_paths_renew(paths, port, now, &path);
        if (status != UCS_OK) {
            return status;
        }
    }

    ++path->users;
    *path_p = path;
    return UCS_OK;
}

void uct_ccbuf_paths_put(uct_ccbuf_paths_t *paths, uct_ccbuf_path_t *path)
{
    --path->users;
    path->last_signal = paths->qp->tx.tail;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/* Listing, opening and closing ifaces, and the calls that span all endpoints */

#include "config.h"

#include "iface.h"

#include "netdev.h"
#include "open_mpi.h"
#include "process.h"
#include "report.h"
#include "sealing.h"
#include <uct/ib/ccbuf/proto/async.h>
#include <uct/ib/ccbuf/proto/ep.h>
#include <uct/ib/ccbuf/proto/linger.h>
#include <ucs/sys/math.h>
#include <ucs/sys/uid.h>

/* A short send saves a copy, so it is worth having up to a whole frame */
#define UCT_CCBUF_IFACE_MAX_SHORT 8192ul


/* Each costs a worker an iface, and one transport's are enough unless the user
 * has named both */
static int
uct_ccbuf_iface_lists_netdevs(const uct_ccbuf_md_t *md, uct_ccbuf_name_t name)
{
    return (UCS_BIT(name) & (UCT_CCBUF_NAMES_OWN | UCT_CCBUF_NAMES_RC)) ||
           !(md->role.in_use & UCT_CCBUF_NAMES_RC);
}

ucs_status_t uct_ccbuf_iface_query_devices(uct_md_h tl_md,
                                           uct_ccbuf_name_t name,
                                           uct_ccbuf_abi_device_t **devices_p,
                                           unsigned *num_devices_p)
{
    uct_ccbuf_md_t *md         = uct_ccbuf_md(tl_md);
    uct_ccbuf_device_t *device = md->device;
    uct_ccbuf_abi_device_t *devices;
    uct_ccbuf_port_t port;
    unsigned number, count;
    ucs_status_t status;

    if (!(uct_ccbuf_role_names(&md->role, device->is_bounce) & UCS_BIT(name))) {
        *devices_p     = NULL;
        *num_devices_p = 0;
        return UCS_OK;
    }

    devices = ucs_calloc(device->attr.phys_port_cnt + UCT_CCBUF_MAX_NETDEVS,
                         sizeof(*devices), "ccbuf ports");
    if (devices == NULL) {
        ucs_error("%s: failed to allocate the list of ports", device->name);
        return UCS_ERR_NO_MEMORY;
    }

    count = 0;
    for (number = 1; number <= device->attr.phys_port_cnt; ++number) {
        /* A bad setting or a limit is reported if the port is then opened */
        status = uct_ccbuf_port_init(&port, device, number,
                                     UCS_LOG_LEVEL_DEBUG);
        if ((status == UCS_OK) || (status == UCS_ERR_INVALID_PARAM) ||
            (status == UCS_ERR_EXCEEDS_LIMIT)) {
            snprintf(devices[count].name, sizeof(devices[count].name), "%.31s",
                     port.name);
            devices[count].type         = UCT_DEVICE_TYPE_NET;
            devices[count++].sys_device = device->sys_device;
        }
    }

    if ((count > 0) && uct_ccbuf_iface_lists_netdevs(md, name)) {
        count += uct_ccbuf_netdev_list(md, devices + count);
    }

    *devices_p     = devices;
    *num_devices_p = count;
    return UCS_OK;
}

/* A device named after a network interface takes the first port that works */
static ucs_status_t uct_ccbuf_iface_find_port(uct_ccbuf_device_t *device,
                                              const char *name, int is_netdev,
                                              uct_ccbuf_port_t *port)
{
    char candidate[sizeof(port->name) + 8];
    unsigned number;

    for (number = 1; number <= device->attr.phys_port_cnt; ++number) {
        snprintf(candidate, sizeof(candidate), "%s:%u", device->name, number);
        if (strcmp(candidate, name) == 0) {
            return uct_ccbuf_port_init(port, device, number,
                                       UCS_LOG_LEVEL_ERROR);
        }

        if (is_netdev && (uct_ccbuf_port_init(port, device, number,
                                              UCS_LOG_LEVEL_DEBUG) == UCS_OK)) {
            return UCS_OK;
        }
    }

    ucs_error("%s: this device has no port named '%s'", device->name, name);
    return UCS_ERR_NO_DEVICE;
}

/* A local flush has left these with RDMA writes that were not read back */
static void uct_ccbuf_iface_find_writers(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_conn_t *conn;
    uct_ccbuf_ep_t *ep;

    engine->has_written = 0;
    /* clang-format off */
    kh_foreach_value(&engine->conns, conn, {
        ucs_list_for_each(ep, &conn->eps, in_conn) {
            if (ep->rdma & UCT_CCBUF_RDMA_WRITE) {
                uct_ccbuf_enlist(&engine->dirty, &ep->in_dirty);
            }
        }
    });
/* clang-format on */
}

static ucs_status_t uct_ccbuf_iface_flush(uct_iface_h tl_iface, unsigned flags,
                                          uct_completion_t *comp)
{
    uct_ccbuf_engine_t *engine = uct_ccbuf_engine(tl_iface);
    ucs_status_t result        = UCS_OK;
    uct_ccbuf_ep_t *ep, *next;
    ucs_status_t status;

    /* As with UCX's own transports, the caller polls */
    if (comp != NULL) {
        return UCS_ERR_UNSUPPORTED;
    }

    uct_ccbuf_engine_lock(engine);
    if ((flags == UCT_FLUSH_FLAG_REMOTE) && engine->has_written) {
        uct_ccbuf_iface_find_writers(engine);
    }

    ucs_list_for_each_safe(ep, next, &engine->dirty, in_dirty) {
        status = uct_ccbuf_ep_start_flush(ep, flags, NULL);
        if (ep->gate & UCT_CCBUF_GATE_FAILED) {
            status = ucs_list_is_empty(&ep->ops) ? UCS_OK : UCS_INPROGRESS;
        }

        if (status == UCS_OK) {
            uct_ccbuf_unlist(&ep->in_dirty);
            engine->has_written |= ep->rdma & UCT_CCBUF_RDMA_WRITE;
        } else if ((status != UCS_INPROGRESS) &&
                   (status != UCS_ERR_NO_RESOURCE)) {
            result = status;
            break;
        } else {
            result = UCS_INPROGRESS;
        }
    }
    uct_ccbuf_engine_unlock(engine);

    return result;
}

static ucs_status_t uct_ccbuf_iface_fence(uct_iface_h tl_iface, unsigned flags)
{
    uct_ccbuf_engine_t *engine = uct_ccbuf_engine(tl_iface);
    uct_ccbuf_ep_t *ep;

    uct_ccbuf_engine_lock(engine);
    ucs_list_for_each(ep, &engine->dirty, in_dirty) {
        uct_ccbuf_ep_set_fence(ep);
    }
    uct_ccbuf_engine_unlock(engine);

    return UCS_OK;
}

static ucs_status_t
uct_ccbuf_iface_event_fd_get(uct_iface_h tl_iface, int *fd_p)
{
    *fd_p = uct_ccbuf_engine(tl_iface)->async.event_fd;
    return UCS_OK;
}

/* Any news signals: a request needs an inactive iface polled as a message does
 */
static ucs_status_t
uct_ccbuf_iface_event_arm(uct_iface_h tl_iface, unsigned events)
{
    uct_ccbuf_engine_t *engine = uct_ccbuf_engine(tl_iface);
    ucs_status_t status;

    uct_ccbuf_engine_lock(engine);
    status = uct_ccbuf_async_arm(engine);
    uct_ccbuf_engine_unlock(engine);

    return status;
}

static void uct_ccbuf_iface_destroy_eps(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_conn_t *conn;
    ucs_list_link_t *link;
    khiter_t iter;

    /* Destroying an endpoint can free its conn, and add others to the table */
    for (iter = kh_begin(&engine->conns); iter < kh_end(&engine->conns);) {
        conn = kh_exist(&engine->conns, iter) ? kh_value(&engine->conns, iter) :
                                                NULL;
        if ((conn == NULL) || ucs_list_is_empty(&conn->eps)) {
            ++iter;
            continue;
        }

        link = conn->eps.next;
        uct_ep_destroy(&ucs_container_of(link, uct_ccbuf_ep_t, in_conn)->super);
    }
}

static void uct_ccbuf_iface_close(uct_iface_h tl_iface)
{
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_iface);

    uct_base_iface_progress_disable(tl_iface,
                                    UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    uct_ccbuf_process_remove(iface);
    uct_ccbuf_async_stop(&iface->engine);
    if (uct_ccbuf_md(iface->engine.super.md)->config.summary) {
        uct_ccbuf_report_summary(iface);
    }

    iface->engine.hub.is_closing = 1;
    uct_ccbuf_iface_destroy_eps(&iface->engine);
    uct_ccbuf_linger(&iface->engine);
    uct_ccbuf_engine_cleanup(&iface->engine);
    uct_ccbuf_abi_iface_cleanup(&iface->engine.super);
    free(iface);
}


static void uct_ccbuf_iface_set_ops(uct_iface_ops_t *ops,
                                    uct_ccbuf_abi_iface_ops_t *internal_ops,
                                    uct_ccbuf_kind_t kind)
{
    ops->iface_flush                = uct_ccbuf_iface_flush;
    ops->iface_fence                = uct_ccbuf_iface_fence;
    ops->iface_progress_enable      = uct_base_iface_progress_enable;
    ops->iface_progress_disable     = uct_base_iface_progress_disable;
    ops->iface_event_fd_get         = uct_ccbuf_iface_event_fd_get;
    ops->iface_event_arm            = uct_ccbuf_iface_event_arm;
    ops->iface_close                = uct_ccbuf_iface_close;
    internal_ops->iface_vfs_refresh = uct_ccbuf_report_vfs_refresh;

    uct_ccbuf_caps_set_ops(ops, internal_ops);
    uct_ccbuf_endpoint_set_ops(ops, internal_ops);
    uct_ccbuf_transfer_set_ops(ops);
    uct_ccbuf_hot_set_ops(ops, kind);
    uct_ccbuf_abi_fill_ops(ops, sizeof(*ops));
    uct_ccbuf_abi_fill_ops(internal_ops, sizeof(*internal_ops));
}

/* UCP is the one caller with both of these */
static int uct_ccbuf_iface_is_for_ucp(const uct_iface_params_t *params)
{
    return ucs_test_all_flags(params->field_mask,
                              UCT_IFACE_PARAM_FIELD_FEATURES |
                                      UCT_IFACE_PARAM_FIELD_ASYNC_EVENT_CB);
}

/* What the caller asks of the delivery of messages and events */
static ucs_status_t
uct_ccbuf_iface_read_params(const uct_iface_params_t *params,
                            uct_ccbuf_engine_params_t *engine_params)
{
    uint64_t mask    = params->field_mask;
    size_t alignment = (mask & UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT) ?
                               params->am_alignment :
                               0;
    size_t offset    = (mask & UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET) ?
                               params->am_align_offset :
                               0;

    if ((mask & (UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT |
                 UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET)) &&
        (!ucs_is_pow2(alignment) || (alignment > UCS_GBYTE))) {
        ucs_error("%s: am_alignment is %zu, and must be a power of two up to 1 "
                  "GiB",
                  params->mode.device.dev_name, alignment);
        return UCS_ERR_INVALID_PARAM;
    }

    engine_params->am_alignment    = alignment;
    engine_params->am_align_offset = offset;
    engine_params->rx_headroom = (mask & UCT_IFACE_PARAM_FIELD_RX_HEADROOM) ?
                                         params->rx_headroom :
                                         0;

    /* UCP gives our event descriptor to UCX's async thread. In a forked child
     * that is the parent's thread. */
    engine_params->relays_events = (uct_ccbuf_md_generation > 0) &&
                                   uct_ccbuf_iface_is_for_ucp(params);
    return UCS_OK;
}

static ucs_status_t uct_ccbuf_iface_create(uct_ccbuf_md_t *md,
                                           uct_worker_h worker,
                                           const uct_iface_params_t *params,
                                           const uct_iface_config_t *tl_config,
                                           uct_iface_h *iface_p)
{
    const uct_ccbuf_iface_config_t *config  = (const void *)tl_config;
    uct_ccbuf_hub_params_t hub_params       = {.backend       = md->backend,
                                               .use_blueflame = md->config.blueflame};
    uct_ccbuf_engine_params_t engine_params = {.regions = md->regions};
    const char *name                        = params->mode.device.dev_name;
    int is_netdev       = uct_ccbuf_netdev_is_listed(md, name);
    uct_iface_ops_t ops = {0};
    uct_ccbuf_iface_t *iface;
    uct_ccbuf_port_t port;
    ucs_status_t status;

    status = uct_ccbuf_iface_read_params(params, &engine_params);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_sealing_prepare(md, &hub_params.seal);
    if (status != UCS_OK) {
        return status;
    }

    if (is_netdev) {
        status = uct_ccbuf_netdev_resolve(config, &hub_params, &engine_params);
    } else if (UCS_BIT(uct_ccbuf_tls_find(params->mode.device.tl_name)) &
               UCT_CCBUF_NAMES_UD) {
        status = uct_ccbuf_config_resolve_ud(tl_config, &hub_params,
                                             &engine_params);
    } else {
        status = uct_ccbuf_config_resolve_rc(tl_config, &hub_params,
                                             &engine_params);
    }

    if (status != UCS_OK) {
        return status;
    }

    /* Peers on this node that bypass the NIC do their atomics on a CPU */
    hub_params.has_nic_atomics = hub_params.link_ops->has_rdma &&
                                 !md->is_sealed &&
                                 (md->config.intra_node != UCS_NO) &&
                                 (md->device->attr.atomic_cap !=
                                  IBV_ATOMIC_NONE);

    status = uct_ccbuf_iface_find_port(md->device, name, is_netdev, &port);
    if (status != UCS_OK) {
        return status;
    }

    iface = calloc(1, sizeof(*iface));
    if (iface == NULL) {
        ucs_error("%s: failed to allocate the iface", port.name);
        return UCS_ERR_NO_MEMORY;
    }


    iface->max_short = ucs_min(config->max_bcopy, UCT_CCBUF_IFACE_MAX_SHORT);
    iface->copy_bandwidth = config->copy_bandwidth;
    iface->is_netdev      = is_netdev;
    iface->node           = ucs_get_system_id();

    uct_ccbuf_iface_set_ops(&ops, &iface->internal_ops, engine_params.kind);
    status = uct_ccbuf_abi_iface_init(&iface->engine.super, &ops,
                                      &iface->internal_ops, &md->super, worker,
                                      params, &config->super);
    if (status != UCS_OK) {
        goto err_free;
    }

    status = uct_ccbuf_engine_init(&iface->engine, &port, &hub_params,
                                   &engine_params);
    if (status != UCS_OK) {
        goto err_cleanup_base;
    }

    status = uct_ccbuf_async_start(&iface->engine);
    if (status != UCS_OK) {
        goto err_cleanup_engine;
    }

    uct_ccbuf_process_add(iface, md->config.dump_socket);
    *iface_p = &iface->engine.super.super;
    return UCS_OK;

err_cleanup_engine:
    uct_ccbuf_engine_cleanup(&iface->engine);
err_cleanup_base:
    uct_ccbuf_abi_iface_cleanup(&iface->engine.super);
err_free:
    free(iface);
    return status;
}

ucs_status_t uct_ccbuf_iface_open(uct_md_h tl_md, uct_worker_h worker,
                                  const uct_iface_params_t *params,
                                  const uct_iface_config_t *tl_config,
                                  uct_iface_h *iface_p)
{
    int is_ucp         = uct_ccbuf_iface_is_for_ucp(params);
    uct_ccbuf_md_t *md = uct_ccbuf_md(tl_md);
    ucs_status_t status;

    if (uct_ccbuf_md_is_inherited(md)) {
        return uct_ccbuf_md_refuse_child(md);
    }

    if (is_ucp && md->has_open_neighbour) {
        ucs_error("%s: sealing was set by ucp_config_modify(), too late to "
                  "withdraw UCX's plaintext transports; set it in the "
                  "environment or in ucx.conf, or leave them out of UCX_TLS",
                  md->device->name);
        return UCS_ERR_INVALID_PARAM;
    }

    status = uct_ccbuf_iface_create(md, worker, params, tl_config, iface_p);
    if (is_ucp && (status == UCS_OK)) {
        /* It makes its pools after its ifaces */
        __atomic_store_n(&md->serves_ucp, 1, __ATOMIC_RELAXED);
    } else if (is_ucp && md->role.guards) {
        uct_ccbuf_open_mpi_stop();
    }

    return status;
}

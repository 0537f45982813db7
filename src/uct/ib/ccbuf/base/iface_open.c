/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "iface_open.h"
#include "async.h"
#include "iface_ops.h"
#include "netdev.h"
#include "open_mpi.h"
#include "process.h"
#include "seal_policy.h"

#include <uct/ib/ccbuf/abi/ucp_atomics.h>
#include <uct/ib/ccbuf/proto/iface_init.h>
#include <ucs/sys/math.h>
#include <ucs/sys/uid.h>

/* A short send saves a copy, so it is worth having up to a whole frame */
#define UCT_CCBUF_IFACE_MAX_SHORT 8192ul


/* Each costs a worker an iface, and one transport's are enough unless the user
 * has named both */
static unsigned uct_ccbuf_iface_list_netdevs(const uct_ccbuf_md_t *md,
                                             uct_ccbuf_name_t name,
                                             uct_ccbuf_abi_device_t *devices)
{
    uct_ccbuf_netdev_t netdevs[UCT_CCBUF_MAX_NETDEVS];
    unsigned count, i;

    if (!(UCS_BIT(name) & (UCT_CCBUF_NAMES_OWN | UCT_CCBUF_NAMES_RC)) &&
        (md->role.in_use & UCT_CCBUF_NAMES_RC)) {
        return 0;
    }

    count = uct_ccbuf_netdev_list(&md->role, &md->config, netdevs);
    for (i = 0; i < count; ++i) {
        memcpy(devices[i].name, netdevs[i].name, sizeof(netdevs[i].name));
    }

    return count;
}

static unsigned uct_ccbuf_iface_list_ports(uct_ccbuf_device_t *device,
                                           uct_ccbuf_abi_device_t *devices)
{
    unsigned count = 0;
    uct_ccbuf_port_t port;
    ucs_status_t status;
    unsigned number;

    for (number = 1; number <= device->attr.phys_port_cnt; ++number) {
        /* A bad setting or a limit is reported if the port is then opened */
        status = uct_ccbuf_port_init(&port, device, number,
                                     UCS_LOG_LEVEL_DEBUG);
        if ((status == UCS_OK) || (status == UCS_ERR_INVALID_PARAM) ||
            (status == UCS_ERR_EXCEEDS_LIMIT)) {
            snprintf(devices[count++].name, sizeof(devices->name), "%.31s",
                     port.name);
        }
    }

    return count;
}

ucs_status_t uct_ccbuf_iface_query_devices(uct_md_h tl_md,
                                           uct_ccbuf_name_t name,
                                           uct_ccbuf_abi_device_t **devices_p,
                                           unsigned *num_devices_p)
{
    uct_ccbuf_md_t *md         = uct_ccbuf_md(tl_md);
    uct_ccbuf_device_t *device = md->device;
    uct_ccbuf_abi_device_t *devices;
    unsigned count, i;

    if (!(uct_ccbuf_role_names(&md->role, device) & UCS_BIT(name))) {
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

    count = (md->backend == UCT_CCBUF_BACKEND_SOCKET) ?
                    uct_ccbuf_iface_list_netdevs(md, name, devices) :
                    uct_ccbuf_iface_list_ports(device, devices);
    for (i = 0; i < count; ++i) {
        devices[i].type       = UCT_DEVICE_TYPE_NET;
        devices[i].sys_device = device->sys_device;
    }

    *devices_p     = devices;
    *num_devices_p = count;
    return UCS_OK;
}

static ucs_status_t uct_ccbuf_iface_find_port(uct_ccbuf_device_t *device,
                                              const char *name,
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
    }

    ucs_error("%s: this device has no port named '%s'", device->name, name);
    return UCS_ERR_NO_DEVICE;
}

/* The port, and the address of the socket if its datagrams need one */
static ucs_status_t
uct_ccbuf_iface_locate(const uct_ccbuf_md_t *md, const char *name,
                       uct_ccbuf_port_t *port, uct_ccbuf_link_params_t *params)
{
    int is_rc = params->ops->transport == UCT_CCBUF_TRANSPORT_RC;
    uct_ccbuf_netdev_t netdev;
    ucs_status_t status;

    params->socket.first_port = md->config.port_range.first;
    params->socket.last_port  = md->config.port_range.last;

    params->has_socket = !(md->device->has_ud || md->device->is_efa) ||
                         (is_rc &&
                          (strcmp(md->config.handshake_device, "auto") != 0));
    if (md->backend == UCT_CCBUF_BACKEND_SOCKET) {
        status = uct_ccbuf_netdev_find(name, &netdev);
        if (status == UCS_OK) {
            uct_ccbuf_socket_port_init(port, &netdev);
            memcpy(params->socket.ip, netdev.ip, sizeof(netdev.ip));
        }

        return status;
    }

    if (params->has_socket && !is_rc) {
        ucs_error("%s: this device has no UD; use " UCT_CCBUF_RC_NAME,
                  md->device->name);
        return UCS_ERR_UNSUPPORTED;
    }

    status = uct_ccbuf_iface_find_port(md->device, name, port);
    return ((status == UCS_OK) && params->has_socket) ?
                   uct_ccbuf_netdev_for_handshake(&md->config, port,
                                                  params->socket.ip) :
                   status;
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
                            uct_ccbuf_iface_params_t *iface_params)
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

    iface_params->am_alignment    = alignment;
    iface_params->am_align_offset = offset;
    iface_params->rx_headroom     = (mask & UCT_IFACE_PARAM_FIELD_RX_HEADROOM) ?
                                            params->rx_headroom :
                                            0;

    /* UCP gives our event descriptor to UCX's async thread. In a forked child
     * that is the parent's thread. */
    iface_params->relays_events = (uct_ccbuf_md_generation > 0) &&
                                  uct_ccbuf_iface_is_for_ucp(params);
    return UCS_OK;
}

static unsigned uct_ccbuf_iface_link_caps(const uct_ccbuf_md_t *md,
                                          const uct_ccbuf_link_ops_t *ops)
{
    unsigned caps =
            ops->caps &
            ~((uct_ccbuf_device_has_read(md->device) ? 0 : UCT_CCBUF_CAP_READ) |
              (uct_ccbuf_device_has_write(md->device) ? 0 :
                                                        UCT_CCBUF_CAP_WRITE));

    /* No key of a peer's may unseal a link */
    if (md->is_sealed) {
        return caps & ~(UCT_CCBUF_CAP_DIRECT | UCT_CCBUF_CAPS_ATOMICS);
    }

    /* Peers on this node that bypass the NIC do their atomics on a CPU.
     * Without compare-swap so do all, since the two are not atomic to each
     * other. */
    return ((md->config.intra_node == UCS_NO) ||
            !md->device->has_compare_swap) ?
                   (caps & ~UCT_CCBUF_CAPS_ATOMICS) :
                   caps;
}

/* The kind of link, and what the settings come to */
static ucs_status_t
uct_ccbuf_iface_resolve(const uct_ccbuf_md_t *md, const char *tl_name,
                        const uct_iface_config_t *tl_config,
                        uct_ccbuf_link_params_t *link_params,
                        uct_ccbuf_iface_params_t *params)
{
    unsigned name = UCS_BIT(uct_ccbuf_ucx_tls_find(tl_name));

    if (md->backend == UCT_CCBUF_BACKEND_SOCKET) {
        return uct_ccbuf_netdev_resolve((const void *)tl_config, link_params,
                                        params);
    }

    if ((name == UCT_CCBUF_NAMES_SRD) != md->device->is_efa) {
        ucs_error("%s: this device has no %s; use %s", md->device->name,
                  tl_name,
                  md->device->is_efa ? UCT_CCBUF_SRD_NAME : UCT_CCBUF_RC_NAME);
        return UCS_ERR_UNSUPPORTED;
    }

    if (md->device->is_efa) {
        return uct_ccbuf_config_resolve_srd(tl_config, &md->device->efa,
                                            link_params, params);
    }

    return (name & UCT_CCBUF_NAMES_UD) ?
                   uct_ccbuf_config_resolve_ud(tl_config, link_params, params) :
                   uct_ccbuf_config_resolve_rc(tl_config, link_params, params);
}

static ucs_status_t uct_ccbuf_iface_create(uct_ccbuf_md_t *md,
                                           uct_worker_h worker,
                                           const uct_iface_params_t *params,
                                           const uct_iface_config_t *tl_config,
                                           uct_iface_h *iface_p)
{
    const uct_ccbuf_iface_config_t *config = (const void *)tl_config;
    uct_ccbuf_link_params_t link_params    = {
               .backend = md->backend, .use_blueflame = md->config.blueflame};
    uct_ccbuf_iface_params_t iface_params = {.regions = md->regions,
                                             .gpu     = md->gpu};
    const char *name                      = params->mode.device.dev_name;
    int is_netdev = md->backend == UCT_CCBUF_BACKEND_SOCKET;
    uct_iface_ops_t ops;
    uct_ccbuf_iface_t *iface;
    uct_ccbuf_port_t port;
    ucs_status_t status;

    status = uct_ccbuf_iface_read_params(params, &iface_params);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_seal_policy_prepare(md, &link_params.seal);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_iface_resolve(md, params->mode.device.tl_name, tl_config,
                                     &link_params, &iface_params);
    if (status != UCS_OK) {
        return status;
    }

    if (link_params.ops->transport == UCT_CCBUF_TRANSPORT_RC) {
        status = uct_ccbuf_config_fit_rc(tl_config, md->device, &link_params);
        if (status != UCS_OK) {
            return status;
        }
    }

    link_params.caps = uct_ccbuf_iface_link_caps(md, link_params.ops) |
                       (md->device->is_relaxed_only ? UCT_CCBUF_CAP_RELAXED :
                                                      0);
    iface_params.max_short      = ucs_min(config->max_bcopy,
                                          UCT_CCBUF_IFACE_MAX_SHORT);
    iface_params.copy_bandwidth = config->copy_bandwidth;
    iface_params.copy_threads   = md->config.threads;
    iface_params.is_netdev      = is_netdev;
    iface_params.node           = is_netdev ? uct_ccbuf_netdev_node() :
                                              ucs_get_system_id();
    iface_params.reclaim_others = uct_ccbuf_process_reclaim;

    status = uct_ccbuf_iface_locate(md, name, &port, &link_params);
    if (status != UCS_OK) {
        return status;
    }

    iface = calloc(1, sizeof(*iface));
    if (iface == NULL) {
        ucs_error("%s: failed to allocate the iface", port.name);
        return UCS_ERR_NO_MEMORY;
    }


    uct_ccbuf_iface_get_ops(&link_params, &ops, &iface->internal_ops);
    status = uct_ccbuf_abi_iface_init(&iface->super.super, &ops,
                                      &iface->internal_ops, &md->super, worker,
                                      params, &config->super);
    if (status != UCS_OK) {
        goto err_free;
    }

    status = uct_ccbuf_iface_init(iface, &port, &link_params, &iface_params);
    if (status != UCS_OK) {
        goto err_cleanup_base;
    }

    status = uct_ccbuf_async_start(iface);
    if (status != UCS_OK) {
        goto err_cleanup_iface;
    }

    uct_ccbuf_process_add(iface, md->config.dump_socket);
    *iface_p = &iface->super.super.super;
    return UCS_OK;

err_cleanup_iface:
    uct_ccbuf_iface_cleanup(iface);
err_cleanup_base:
    uct_ccbuf_abi_iface_cleanup(&iface->super.super);
err_free:
    free(iface);
    return status;
}

/* One of UCX's own transports may still serve them, by GPUDirect */
static void uct_ccbuf_iface_keep_atomics_off_gpu(const uct_ccbuf_role_t *role)
{
    int has_stock = role->has_ordinary && !role->guards &&
                    (role->tls.accepted & ~UCT_CCBUF_NAMES_OWN);

    uct_ccbuf_abi_keep_atomics_off_gpu(has_stock ? UCS_LOG_LEVEL_DIAG :
                                                   UCS_LOG_LEVEL_ERROR);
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
        uct_ccbuf_iface_keep_atomics_off_gpu(&md->role);
    } else if (is_ucp && md->role.guards) {
        uct_ccbuf_open_mpi_stop();
    }

    return status;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/* The ranges of the settings, and what they come to for one iface */

#include "config.h"

#include "settings.h"

#include <uct/ib/ccbuf/link/rc/rc_link.h>
#include <uct/ib/ccbuf/link/srd/srd_link.h>
#include <uct/ib/ccbuf/link/ud/ud_link.h>
#include <uct/ib/ccbuf/mem/copy_job.h>
#include <uct/ib/ccbuf/wire/frame.h>
#include <ucs/sys/math.h>

#include <math.h>
#include <unistd.h>

#define UCT_CCBUF_CONFIG_DAY 86400

/* The most that a queue pair takes. UCX's own transports cut a larger count
 * down too. */
#define UCT_CCBUF_CONFIG_MAX_RETRY 7

/* An RC iface's datagram queue pair carries only the handshake */
#define UCT_CCBUF_CONFIG_CONTROL_TX 128
#define UCT_CCBUF_CONFIG_CONTROL_RX 512

/* A busy peer may have as many messages on the way as on UCX's own RC
 * transports */
#define UCT_CCBUF_CONFIG_WINDOW_MESSAGES 512

/* However many peers there are, each may have this many units of messages on
 * the way */
#define UCT_CCBUF_CONFIG_LEAST_WINDOW 16u

/* A shared receive queue covers the first credit of all links, up to this */
#define UCT_CCBUF_CONFIG_SRQ_FIRST_CREDIT 4096u

/* What one request of a get asks for on UD */
#define UCT_CCBUF_CONFIG_UD_GET_SIZE (64 * UCS_KBYTE)


typedef struct {
    const char *name;
    double value, min, max;
    int is_pow2;
} uct_ccbuf_config_range_t;


static ucs_status_t
uct_ccbuf_config_check(const char *prefix,
                       const uct_ccbuf_config_range_t *range, size_t count)
{
    for (; count > 0; --count, ++range) {
        if (!((range->value >= range->min) && (range->value <= range->max)) ||
            (range->is_pow2 && !ucs_is_pow2((size_t)range->value))) {
            ucs_error("%s%s is %.10g, and must be %sfrom %.10g to %.10g",
                      prefix, range->name, range->value,
                      range->is_pow2 ? "a power of two " : "", range->min,
                      range->max);
            return UCS_ERR_INVALID_PARAM;
        }
    }

    return UCS_OK;
}

static size_t uct_ccbuf_config_node_memory(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

size_t uct_ccbuf_config_max_shared(const uct_ccbuf_md_config_t *config)
{
    if (config->max_shared != UCT_CCBUF_ABI_MEMUNITS_AUTO) {
        return config->max_shared;
    }

    /* With a rank on every CPU, the node then keeps three quarters */
    return uct_ccbuf_config_node_memory() / 4 / sysconf(_SC_NPROCESSORS_ONLN);
}

size_t uct_ccbuf_config_max_pinned(const uct_ccbuf_md_config_t *config)
{
    if (config->max_pinned != UCT_CCBUF_ABI_MEMUNITS_AUTO) {
        return config->max_pinned;
    }

    /* Before Linux 5.12 libibverbs keeps pinned pages out of a forked child,
     * which would lose whatever else malloc() has put on them */
    return (ibv_is_fork_initialized() == IBV_FORK_UNNEEDED) ?
                   (uct_ccbuf_config_node_memory() / 4) :
                   0;
}

static double uct_ccbuf_config_unless_auto(unsigned long value)
{
    return (value == UCS_ULUNITS_AUTO) ? 0 : (double)value;
}

static ucs_status_t
uct_ccbuf_config_check_addressing(const uct_ccbuf_addressing_t *config)
{
    const uct_ccbuf_config_range_t ranges[] = {
            {"GID_INDEX", uct_ccbuf_config_unless_auto(config->gid_index), 0,
             UINT8_MAX, 0},
            {"PKEY", config->pkey, 0, UINT16_MAX, 0},
    };

    return uct_ccbuf_config_check("UCX_IB_", ranges,
                                  ucs_static_array_size(ranges));
}

ucs_status_t uct_ccbuf_config_check_md(const uct_ccbuf_md_config_t *config)
{
    const uct_ccbuf_config_range_t ranges[] = {
            {"SLAB_SIZE", config->slab_size, UCS_SLAB_PAGE_SIZE, UCS_GBYTE, 0},
            {"THREADS", uct_ccbuf_config_unless_auto(config->threads), 0,
             UCT_CCBUF_MAX_COPY_THREADS, 0},
            {"KEY_LIMIT", config->key_limit, UCT_CCBUF_SEAL_UNIT,
             UCT_CCBUF_SEAL_MAX_LIMIT, 0},
            {"MAX_SHARED", config->max_shared, UCS_SLAB_PAGE_SIZE,
             (double)UCT_CCBUF_ABI_MEMUNITS_INF, 0},
            {"PORT_RANGE's first port", config->port_range.first,
             config->port_range.last > 0, UINT16_MAX, 0},
            {"PORT_RANGE's last port", config->port_range.last,
             config->port_range.first, UINT16_MAX, 0},
    };

    ucs_status_t status = uct_ccbuf_config_check("UCX_CCBUF_", ranges,
                                                 ucs_static_array_size(ranges));

    return (status != UCS_OK) ?
                   status :
                   uct_ccbuf_config_check_addressing(&config->addressing);
}

static uct_ccbuf_time_t uct_ccbuf_config_time(double seconds)
{
    return (seconds > UCT_CCBUF_CONFIG_DAY) ? UCT_CCBUF_NEVER :
                                              (uct_ccbuf_time_t)(seconds * 1e9);
}

static ucs_status_t
uct_ccbuf_config_resolve(const char *prefix,
                         const uct_ccbuf_iface_config_t *config,
                         uct_ccbuf_link_params_t *link_params,
                         uct_ccbuf_iface_params_t *params)
{
    size_t segment   = ucs_min(config->max_bcopy, (size_t)UCT_CCBUF_MAX_AM);
    size_t am_window = (config->am_window != UCT_CCBUF_ABI_MEMUNITS_AUTO) ?
                               config->am_window :
                               ((size_t)UCT_CCBUF_CONFIG_WINDOW_MESSAGES *
                                uct_ccbuf_am_cost(segment) * UCT_CCBUF_AM_UNIT);
    const uct_ccbuf_config_range_t ranges[] = {
            {"SEG_SIZE", config->max_bcopy, 256, UCT_CCBUF_MAX_AM, 0},
            {"MAX_INLINE", config->max_inline, 0, UCT_CCBUF_MAX_INLINE, 0},
            {"AM_WINDOW", am_window, UCT_CCBUF_AM_UNIT, UCT_CCBUF_MAX_AM_WINDOW,
             0},
            {"AM_BACKLOG", config->am_backlog, UCT_CCBUF_AM_UNIT, UCS_TBYTE, 0},
            {"TX_QUEUE_LEN", config->tx_queue_len, 16, 1024, 0},
            {"RX_QUEUE_LEN", config->rx_queue_len, 16, 4096, 1},
            {"CONNECT_TIMEOUT", config->connect_timeout, 1e-3,
             UCT_CCBUF_CONFIG_DAY, 0},
            {"PORT_TIMEOUT", config->port_timeout, 0, UCT_CCBUF_CONFIG_DAY, 0},
            {"STALL_TIMEOUT", config->stall_timeout, 1e-3, INFINITY, 0},
            {"LINGER", config->linger, 0, UCT_CCBUF_CONFIG_DAY, 0},
            {"ASYNC_INTERVAL", config->async_interval, 1e-4,
             UCT_CCBUF_CONFIG_DAY, 0},
            {"COPY_BW",
             UCS_CONFIG_DBL_IS_AUTO(config->copy_bandwidth) ?
                     1 :
                     config->copy_bandwidth,
             1, 1e15, 0},
    };
    ucs_status_t status;

    status = uct_ccbuf_config_check(prefix, ranges,
                                    ucs_static_array_size(ranges));
    if (status != UCS_OK) {
        return status;
    }

    link_params->max_inline       = config->max_inline;
    link_params->tx_length        = config->tx_queue_len;
    link_params->rx_length        = config->rx_queue_len;
    params->am_window             = am_window / UCT_CCBUF_AM_UNIT;
    link_params->limits.am_window = ucs_min(params->am_window,
                                            UCT_CCBUF_CONFIG_LEAST_WINDOW);
    link_params->limits.requests  = config->rx_queue_len;
    params->am_backlog            = config->am_backlog / UCT_CCBUF_AM_UNIT;
    link_params->connect_timeout  = uct_ccbuf_config_time(
            config->connect_timeout);
    link_params->port_timeout  = uct_ccbuf_config_time(config->port_timeout);
    params->stall_timeout      = uct_ccbuf_config_time(config->stall_timeout);
    link_params->failure_level = config->super.failure_level;
    params->max_bcopy          = config->max_bcopy;
    params->async_interval     = uct_ccbuf_config_time(config->async_interval);
    params->linger             = uct_ccbuf_config_time(config->linger);
    return UCS_OK;
}

/* For a transport whose links all share one queue pair */
static ucs_status_t
uct_ccbuf_config_resolve_shared(const char *prefix,
                                const uct_ccbuf_iface_config_t *config,
                                unsigned rx_buffers, double timeout,
                                uct_ccbuf_link_params_t *link_params,
                                uct_ccbuf_iface_params_t *params)
{
    const uct_ccbuf_config_range_t ranges[] = {
            {"RX_QUEUE_LEN", config->rx_queue_len, 16, UCT_CCBUF_UD_MAX_WINDOW,
             1},
            {"RX_BUFFERS", rx_buffers, 32, 16384, 1},
            {"TIMEOUT", timeout, 1e-3, UCT_CCBUF_CONFIG_DAY, 0},
    };
    ucs_status_t status;

    status = uct_ccbuf_config_check(prefix, ranges,
                                    ucs_static_array_size(ranges));
    if (status != UCS_OK) {
        return status;
    }

    link_params->max_links       = UINT_MAX;
    link_params->dgram_tx_length = config->tx_queue_len;
    link_params->dgram_rx_length = rx_buffers;
    link_params->peer_timeout    = uct_ccbuf_config_time(timeout);
    return uct_ccbuf_config_resolve(prefix, config, link_params, params);
}

static ucs_status_t
uct_ccbuf_config_resolve_staging(const char *prefix,
                                 const uct_ccbuf_staging_config_t *config,
                                 uct_ccbuf_link_params_t *link_params)
{
    const uct_ccbuf_config_range_t ranges[] = {
            {"CHUNK_SIZE", config->chunk_size, UCT_CCBUF_MIN_CHUNK,
             UCT_CCBUF_MAX_CHUNK, 0},
            {"STAGING_CHUNKS", config->chunks, 1, 65536, 0},
            {"PEER_CHUNKS", config->peer_chunks, 1, UCT_CCBUF_MAX_LEASES, 0},
    };

    link_params->staging_chunks    = config->chunks;
    link_params->limits.chunk_size = config->chunk_size;
    link_params->limits.leases     = ucs_min(config->peer_chunks,
                                             (config->chunks + 1) / 2);
    return uct_ccbuf_config_check(prefix, ranges,
                                  ucs_static_array_size(ranges));
}

ucs_status_t uct_ccbuf_config_resolve_ud(const uct_iface_config_t *tl_config,
                                         uct_ccbuf_link_params_t *link_params,
                                         uct_ccbuf_iface_params_t *params)
{
    const uct_ccbuf_ud_config_t *config = (const void *)tl_config;

    link_params->ops               = &uct_ccbuf_ud_link_ops;
    link_params->limits.chunk_size = UCT_CCBUF_CONFIG_UD_GET_SIZE;
    link_params->limits.leases     = 1;
    return uct_ccbuf_config_resolve_shared("UCX_UD_CCBUF_", &config->super,
                                           config->rx_buffers, config->timeout,
                                           link_params, params);
}

ucs_status_t uct_ccbuf_config_resolve_srd(const uct_iface_config_t *tl_config,
                                          const uct_ccbuf_efa_attr_t *efa,
                                          uct_ccbuf_link_params_t *link_params,
                                          uct_ccbuf_iface_params_t *params)
{
    static const char prefix[]           = "UCX_SRD_CCBUF_";
    const uct_ccbuf_srd_config_t *config = (const void *)tl_config;
    ucs_status_t status;

    status = uct_ccbuf_config_resolve_staging(prefix, &config->staging,
                                              link_params);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_config_resolve_shared(prefix, &config->super,
                                             config->rx_buffers,
                                             config->timeout, link_params,
                                             params);
    if (status != UCS_OK) {
        return status;
    }

    while (link_params->dgram_rx_length > efa->max_receives) {
        link_params->dgram_rx_length /= 2;
    }

    link_params->ops             = &uct_ccbuf_srd_link_ops;
    link_params->dgram_tx_length = ucs_min(link_params->dgram_tx_length,
                                           efa->max_sends);
    link_params->max_inline = ucs_min(link_params->max_inline, efa->max_inline);
    link_params->max_inline = ucs_min(link_params->max_inline,
                                      (unsigned)UCT_CCBUF_EFA_MAX_INLINE);
    if (efa->has_read || efa->has_write) {
        link_params->limits.chunk_size =
                ucs_min((size_t)link_params->limits.chunk_size, efa->max_rdma);
    } else {
        link_params->staging_chunks = 0;
    }

    return UCS_OK;
}

ucs_status_t uct_ccbuf_config_resolve_rc(const uct_iface_config_t *tl_config,
                                         uct_ccbuf_link_params_t *link_params,
                                         uct_ccbuf_iface_params_t *params)
{
    static const char prefix[]              = "UCX_RC_CCBUF_";
    const uct_ccbuf_rc_config_t *config     = (const void *)tl_config;
    const uct_ccbuf_config_range_t ranges[] = {
            {"RING_SIZE", config->ring_size, UCT_CCBUF_RC_MIN_RING,
             UCT_CCBUF_RC_MAX_RING, 1},
            {"MAX_CONNECTIONS", config->max_connections, 1, 1 << 20, 0},

            {"SEALED_TIMEOUT", config->sealed_timeout, 1e-3,
             UCT_CCBUF_CONFIG_DAY, 0},
    };
    ucs_status_t status;

    status = uct_ccbuf_config_check(prefix, ranges,
                                    ucs_static_array_size(ranges));
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_config_resolve_staging(prefix, &config->staging,
                                              link_params);
    if (status != UCS_OK) {
        return status;
    }

    link_params->ops             = &uct_ccbuf_rc_link_ops;
    link_params->dgram_tx_length = UCT_CCBUF_CONFIG_CONTROL_TX;
    link_params->dgram_rx_length = UCT_CCBUF_CONFIG_CONTROL_RX;
    link_params->ring_size       = config->ring_size;
    link_params->max_links       = config->max_connections;
    link_params->rc_timeout      = config->retry.timeout;
    link_params->rc_retry_count  = ucs_min(config->retry.retry_count,
                                           UCT_CCBUF_CONFIG_MAX_RETRY);
    link_params->peer_timeout = uct_ccbuf_config_time(config->sealed_timeout);
    return uct_ccbuf_config_resolve(prefix, &config->super, link_params,
                                    params);
}

/* The largest power of two that is not above it */
static unsigned uct_ccbuf_config_floor_pow2(unsigned value)
{
    return 1u << (31 - __builtin_clz(value));
}

/* Providers keep one entry spare, and mlx5 counts in 16 bits */
unsigned uct_ccbuf_config_srq_length(const uct_ccbuf_link_params_t *link_params,
                                     unsigned max_length)
{
    unsigned wanted = ucs_min(link_params->max_links *
                                      UCT_CCBUF_RC_MIN_RECEIVES,
                              UCT_CCBUF_CONFIG_SRQ_FIRST_CREDIT);

    wanted     = ucs_max(wanted,
                         UCT_CCBUF_LINK_BUSY_LINKS * link_params->rx_length);
    max_length = ucs_min(max_length, (unsigned)INT16_MAX);
    return uct_ccbuf_config_floor_pow2(ucs_min(wanted, max_length + 1)) - 1;
}

ucs_status_t uct_ccbuf_config_fit_rc(const uct_iface_config_t *tl_config,
                                     const uct_ccbuf_device_t *device,
                                     uct_ccbuf_link_params_t *link_params)
{
    const uct_ccbuf_rc_config_t *config = (const void *)tl_config;

    link_params->needs_ooo = config->features.ooo == UCS_YES;
    link_params->has_ooo   = (config->features.ooo != UCS_NO) &&
                           (device->max_ooo_receives != 0);
    if (link_params->needs_ooo && !link_params->has_ooo) {
        ucs_error("%s: UCX_CCBUF_OOO=y, but the device has no out-of-order "
                  "placement, which takes a recent ConnectX and kernel, and a "
                  "ccbuf built with mlx5dv; use auto",
                  device->name);
        return UCS_ERR_UNSUPPORTED;
    }

    if (link_params->has_ooo &&
        (link_params->rx_length > device->max_ooo_receives)) {
        link_params->rx_length = uct_ccbuf_config_floor_pow2(
                device->max_ooo_receives);
    }

    /* libmlx5 reads its own list back from the ring, which a host could change
     */
    if (config->features.srq && device->has_srq &&
        (!device->is_bounce ||
         (link_params->backend == UCT_CCBUF_BACKEND_MLX5))) {
        /* The completion queue holds all its receives, and the sends */
        link_params->srq_length = uct_ccbuf_config_srq_length(
                link_params,
                ucs_min(device->attr.max_srq_wr, device->attr.max_cqe / 2));
    }

    return UCS_OK;
}

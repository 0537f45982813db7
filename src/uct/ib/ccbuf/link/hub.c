/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "link.h"

#include <uct/ib/ccbuf/abi/abi.h>
#include <uct/ib/ccbuf/wire/frame.h>
#include <ucs/sys/math.h>

#include <sys/random.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* Sends that all links together may have in flight */
#define UCT_CCBUF_HUB_TX_CREDITS 2048
#define UCT_CCBUF_HUB_MAX_CELLS  UCT_CCBUF_HUB_TX_CREDITS
#define UCT_CCBUF_HUB_MAX_FRAMES 256

/* Links that can have a whole receive queue posted, at the least */
#define UCT_CCBUF_HUB_BUSY_LINKS 16

/* However many peers there are, each may have a few short messages on the way
 */
#define UCT_CCBUF_HUB_MIN_AM_SHARE 16ul


__KHASH_IMPL(uct_ccbuf_links, , uint64_t, uct_ccbuf_link_t *, 1,
             kh_int64_hash_func, kh_int64_hash_equal)


static ucs_status_t uct_ccbuf_hub_init_identity(uct_ccbuf_hub_t *hub)
{
    uint64_t random[2];

    if (getentropy(random, sizeof(random)) != 0) {
        return uct_ccbuf_device_error(hub->port.device, "getentropy()");
    }

    hub->id           = random[0];
    hub->next_conn_id = (random[1] >> 1) + 1;
    snprintf(hub->name, sizeof(hub->name), "%.23s:%u", ucs_get_host_name(),
             (unsigned)getpid() % 10000000);
    return UCS_OK;
}

static ucs_status_t uct_ccbuf_hub_init_pools(uct_ccbuf_hub_t *hub)
{
    uct_ccbuf_device_t *device = hub->port.device;
    ucs_status_t status;

    status = uct_ccbuf_pool_init(&hub->cells, device, "short send buffers",
                                 UCT_CCBUF_CELL_SIZE, UCT_CCBUF_HUB_MAX_CELLS,
                                 0);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_pool_init(&hub->frames, device, "send buffers",
                                 UCT_CCBUF_MAX_FRAME, UCT_CCBUF_HUB_MAX_FRAMES,
                                 0);
    if (status != UCS_OK) {
        return status;
    }

    return uct_ccbuf_pool_init(&hub->chunks, device, "the initiator's staging",
                               hub->params.terms.chunk_size,
                               hub->params.staging_chunks, 0);
}

static void uct_ccbuf_hub_cleanup_pools(uct_ccbuf_hub_t *hub)
{
    uct_ccbuf_pool_cleanup(&hub->chunks);
    uct_ccbuf_pool_cleanup(&hub->frames);
    uct_ccbuf_pool_cleanup(&hub->cells);
}

/* Each link is sure of a few receives, and busy ones share the rest */
static ucs_status_t uct_ccbuf_hub_init_cq(uct_ccbuf_hub_t *hub)
{
    const uct_ccbuf_hub_params_t *params = &hub->params;
    unsigned reserved                    = params->dgram_rx_length +
                        (params->max_links * params->link_ops->min_receives);
    unsigned shared = params->link_ops->has_rdma ?
                              (UCT_CCBUF_HUB_BUSY_LINKS * params->rx_length) :
                              0;
    ucs_status_t status;

    status = uct_ccbuf_cq_init(&hub->cq, &hub->port, params->backend,
                               params->use_blueflame, UCT_CCBUF_HUB_TX_CREDITS,
                               reserved + shared);
    if (status != UCS_OK) {
        return status;
    }

    hub->spare_receives = hub->cq.size - UCT_CCBUF_HUB_TX_CREDITS - reserved;
    return UCS_OK;
}

/* Links with no queue pair of their own send their frames as datagrams too */
static unsigned
uct_ccbuf_hub_log_datagram(const uct_ccbuf_hub_t *hub, unsigned log_mtu)
{
    return hub->params.link_ops->has_rdma ?
                   (unsigned)__builtin_ctz(UCT_CCBUF_MAX_CONTROL) :
                   log_mtu;
}

static ucs_status_t uct_ccbuf_hub_init_dgram(uct_ccbuf_hub_t *hub)
{
    uct_ccbuf_qp_params_t params = {.is_datagram = 1,
                                    .tx_length   = hub->params.dgram_tx_length,
                                    .rx_length   = hub->params.dgram_rx_length,
                                    .rx_buffers  = &hub->dgram.buffers};
    unsigned log_size = uct_ccbuf_hub_log_datagram(hub, hub->port.addr.log_mtu);
    ucs_status_t status;
    size_t slot;

    if (!hub->params.link_ops->has_rdma) {
        params.max_inline = hub->params.max_inline;
    }

    hub->dgram.max_length = UCS_BIT(log_size);
    params.qkey           = UCT_CCBUF_QKEY(log_size);
    slot = (UCT_CCBUF_GRH_SIZE + hub->dgram.max_length + 63) & ~63ul;

    status = uct_ccbuf_shmem_alloc(hub->port.device, slot * params.rx_length, 0,
                                   UCS_LOG_LEVEL_ERROR, "datagram buffers",
                                   &hub->dgram.buffers);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_qp_init(&hub->dgram.qp, &hub->cq, &params);
    if (status != UCS_OK) {
        uct_ccbuf_shmem_free(&hub->dgram.buffers);
        return status;
    }

    uct_ccbuf_qp_post_receives(&hub->dgram.qp, params.rx_length);
    return UCS_OK;
}

static ucs_status_t uct_ccbuf_hub_init_sealing(uct_ccbuf_hub_t *hub)
{
    ucs_status_t status;

    if (hub->params.seal.path == NULL) {
        return UCS_OK;
    }

    hub->bounce = malloc(ucs_max(hub->params.terms.chunk_size,
                                 (uint32_t)UCT_CCBUF_MAX_FRAME));
    if (hub->bounce == NULL) {
        return uct_ccbuf_device_error(hub->port.device, "allocating a chunk");
    }

    status = uct_ccbuf_keyring_create(&hub->params.seal, &hub->keyring);
    if (status != UCS_OK) {
        free(hub->bounce);
    }

    return status;
}

static void uct_ccbuf_hub_cleanup_sealing(uct_ccbuf_hub_t *hub)
{
    if (hub->keyring != NULL) {
        uct_ccbuf_keyring_destroy(hub->keyring);
        free(hub->bounce);
    }
}

static void uct_ccbuf_hub_cleanup_dgram(uct_ccbuf_hub_t *hub)
{
    uct_ccbuf_qp_cleanup(&hub->dgram.qp);
    uct_ccbuf_shmem_free(&hub->dgram.buffers);
}

ucs_status_t uct_ccbuf_hub_init(uct_ccbuf_hub_t *hub,
                                const uct_ccbuf_port_t *port,
                                const uct_ccbuf_hub_params_t *params)
{
    ucs_status_t status;
    unsigned i;

    memset(hub, 0, sizeof(*hub));
    hub->port          = *port;
    hub->params        = *params;
    hub->deadline      = UCT_CCBUF_NEVER;
    hub->alarm         = UCT_CCBUF_NEVER;
    hub->port_deadline = UCT_CCBUF_NEVER;
    uct_ccbuf_paths_init(&hub->paths, &hub->dgram.qp,
                         uct_ccbuf_hub_log_datagram(hub, 0));
    for (i = 0; i < UCT_CCBUF_RESOURCE_LAST; ++i) {
        STAILQ_INIT(&hub->starved[i]);
    }

    ucs_list_head_init(&hub->noticed);
    ucs_list_head_init(&hub->timed);

    status = uct_ccbuf_hub_init_identity(hub);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_hub_init_sealing(hub);
    if (status != UCS_OK) {
        return status;
    }

    hub->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (hub->timer_fd < 0) {
        status = uct_ccbuf_device_error(port->device, "timerfd_create()");
        goto err_cleanup_sealing;
    }

    status = uct_ccbuf_hub_init_cq(hub);
    if (status != UCS_OK) {
        goto err_close_timer;
    }

    status = uct_ccbuf_hub_init_pools(hub);
    if (status != UCS_OK) {
        goto err_cleanup_pools;
    }

    status = uct_ccbuf_hub_init_dgram(hub);
    if (status != UCS_OK) {
        goto err_cleanup_pools;
    }

    if (params->link_ops->hub_open != NULL) {
        status = params->link_ops->hub_open(hub);
        if (status != UCS_OK) {
            goto err_cleanup_dgram;
        }
    }

    return UCS_OK;

err_cleanup_dgram:
    uct_ccbuf_hub_cleanup_dgram(hub);
err_cleanup_pools:
    uct_ccbuf_hub_cleanup_pools(hub);
    uct_ccbuf_cq_cleanup(&hub->cq);
err_close_timer:
    close(hub->timer_fd);
err_cleanup_sealing:
    uct_ccbuf_hub_cleanup_sealing(hub);
    return status;
}

void uct_ccbuf_hub_cleanup(uct_ccbuf_hub_t *hub)
{
    if (hub->params.link_ops->hub_close != NULL) {
        hub->params.link_ops->hub_close(hub);
    }

    uct_ccbuf_hub_cleanup_dgram(hub);

    uct_ccbuf_paths_cleanup(&hub->paths);
    kh_destroy_inplace(uct_ccbuf_links, &hub->links);

    uct_ccbuf_hub_cleanup_pools(hub);
    uct_ccbuf_cq_cleanup(&hub->cq);
    close(hub->timer_fd);
    uct_ccbuf_hub_cleanup_sealing(hub);
}


void uct_ccbuf_hub_set_timer(const uct_ccbuf_hub_t *hub, uct_ccbuf_time_t when)
{
    struct itimerspec spec = {0};

    if (when != UCT_CCBUF_NEVER) {
        spec.it_value.tv_sec  = when / (1000 * UCT_CCBUF_MSEC);
        spec.it_value.tv_nsec = when % (1000 * UCT_CCBUF_MSEC);
    }


    if (timerfd_settime(hub->timer_fd, TFD_TIMER_ABSTIME, &spec, NULL) != 0) {
        uct_ccbuf_device_error(hub->port.device, "timerfd_settime()");
    }
}

uint16_t uct_ccbuf_hub_am_share(const uct_ccbuf_hub_t *hub, size_t window)
{
    size_t backlog = hub->params.am_backlog;
    size_t left    = backlog - ucs_min(backlog, hub->am_promised);
    size_t share   = backlog / ucs_max(kh_size(&hub->links), 1u);

    /* Credit cannot be taken back from an idle peer, so some is always kept */
    share = ucs_min(share, window + (left / 2));


    share = ucs_max(share, UCT_CCBUF_HUB_MIN_AM_SHARE);
    return ucs_min(share, (size_t)hub->params.terms.am_window);
}

int uct_ccbuf_hub_has(uct_ccbuf_hub_t *hub, uct_ccbuf_resource_t resource)
{
    switch (resource) {
    case UCT_CCBUF_RESOURCE_CELLS:
        return uct_ccbuf_pool_has_free(&hub->cells);
    case UCT_CCBUF_RESOURCE_FRAMES:
        return uct_ccbuf_pool_has_free(&hub->frames);
    case UCT_CCBUF_RESOURCE_CHUNKS:
        return uct_ccbuf_pool_has_free(&hub->chunks);
    default:
        return (hub->cq.tx_credits > 0) && (hub->params.link_ops->has_rdma ||
                                            (hub->dgram.qp.tx.available > 0));
    }
}

void uct_ccbuf_hub_update_starved(uct_ccbuf_hub_t *hub)
{
    unsigned i;

    hub->has_starved = 0;
    for (i = 0; i < UCT_CCBUF_RESOURCE_LAST; ++i) {
        hub->has_starved |= !STAILQ_EMPTY(&hub->starved[i]);
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "buffers.h"
#include "health.h"

#include <ucs/sys/math.h>

#include <sys/random.h>
#include <unistd.h>

/* Sends that all links together may have in flight */
#define UCT_CCBUF_LINK_TX_CREDITS 2048

/* Links that can have a whole receive queue posted, at the least */
#define UCT_CCBUF_LINK_BUSY_LINKS 16


static ucs_status_t
uct_ccbuf_link_iface_init_identity(uct_ccbuf_link_iface_t *iface)
{
    uint64_t random[2];

    if (getentropy(random, sizeof(random)) != 0) {
        return uct_ccbuf_device_error(iface->port.device, "getentropy()");
    }

    iface->id           = random[0];
    iface->next_link_id = (random[1] >> 1) + 1;
    snprintf(iface->name, sizeof(iface->name), "%.23s:%u", ucs_get_host_name(),
             (unsigned)getpid() % 10000000);
    return UCS_OK;
}

static ucs_status_t
uct_ccbuf_link_iface_init_sealing(uct_ccbuf_link_iface_t *iface)
{
    int is_sealed = iface->params.seal.path != NULL;
    size_t chunk  = is_sealed ? iface->params.limits.chunk_size : 0;

    iface->bounce = malloc(ucs_max(chunk, (size_t)UCT_CCBUF_MAX_FRAME));
    if (iface->bounce == NULL) {
        return uct_ccbuf_device_error(iface->port.device, "allocating a chunk");
    }

    return is_sealed ? uct_ccbuf_job_keys_create(&iface->params.seal,
                                                 &iface->job_keys) :
                       UCS_OK;
}

static void uct_ccbuf_link_iface_cleanup_sealing(uct_ccbuf_link_iface_t *iface)
{
    if (iface->job_keys != NULL) {
        uct_ccbuf_job_keys_destroy(iface->job_keys);
    }

    free(iface->bounce);
}

/* Each link is sure of a few receives, and the rest of the queue is their
 * budget */
static ucs_status_t uct_ccbuf_link_iface_init_cq(uct_ccbuf_link_iface_t *iface)
{
    const uct_ccbuf_link_params_t *params = &iface->params;
    unsigned reserved                     = params->dgram_rx_length +
                        (params->max_links * params->ops->min_receives);
    unsigned common = uct_ccbuf_link_iface_is_scarce(iface) ?
                              (UCT_CCBUF_LINK_BUSY_LINKS * params->rx_length) :
                              0;
    ucs_status_t status;

    status = uct_ccbuf_cq_init(&iface->cq, &iface->port, params->backend,
                               params->use_blueflame, UCT_CCBUF_LINK_TX_CREDITS,
                               reserved + common);

    iface->receives.budget = (uct_ccbuf_budget_t){
            .total = iface->cq.size - UCT_CCBUF_LINK_TX_CREDITS - reserved,
            .min   = params->ops->min_receives,
            .max   = params->rx_length};
    return status;
}

static ucs_status_t
uct_ccbuf_link_iface_init_dgram(uct_ccbuf_link_iface_t *iface)
{
    /* Links with no queue pair of their own send their packets as datagrams too
     */
    int is_for_control = uct_ccbuf_link_iface_is_scarce(iface);
    unsigned log_size  = is_for_control ? __builtin_ctz(UCT_CCBUF_MAX_CONTROL) :
                                          iface->port.addr.log_mtu;
    uct_ccbuf_qp_params_t params = {
            .is_datagram = 1,
            .qkey        = UCT_CCBUF_QKEY(log_size),
            .tx_length   = iface->params.dgram_tx_length,
            .max_inline  = is_for_control ? 0 : iface->params.max_inline,
            .rx_length   = iface->params.dgram_rx_length,
            .rx_stride = (UCT_CCBUF_GRH_SIZE + UCS_BIT(log_size) + 63) & ~63ul,
            .level     = UCS_LOG_LEVEL_ERROR};
    ucs_status_t status;

    iface->dgram.max_length = UCS_BIT(log_size);
    uct_ccbuf_ah_cache_init(&iface->dgram.ah_cache, &iface->dgram.qp,
                            is_for_control ? log_size : 0);

    status = uct_ccbuf_shmem_alloc(iface->port.device,
                                   (size_t)params.rx_stride * params.rx_length,
                                   0, UCS_LOG_LEVEL_ERROR, "datagram buffers",
                                   &iface->dgram.buffers);
    if (status != UCS_OK) {
        return status;
    }

    params.rx_buffers = iface->dgram.buffers.nic_address;
    params.rx_lkey    = iface->dgram.buffers.lkey;
    status = uct_ccbuf_qp_init(&iface->dgram.qp, &iface->cq, &params);
    if (status != UCS_OK) {
        uct_ccbuf_shmem_free(&iface->dgram.buffers);
        return status;
    }

    uct_ccbuf_qp_attach(&iface->dgram.qp);
    uct_ccbuf_qp_post_receives(&iface->dgram.qp, params.rx_length);
    return UCS_OK;
}

static void uct_ccbuf_link_iface_cleanup_dgram(uct_ccbuf_link_iface_t *iface)
{
    uct_ccbuf_qp_detach(&iface->dgram.qp);
    uct_ccbuf_qp_destroy(&iface->dgram.qp);
    uct_ccbuf_qp_cleanup(&iface->dgram.qp, uct_ccbuf_pool_put);
    uct_ccbuf_shmem_free(&iface->dgram.buffers);
    uct_ccbuf_ah_cache_cleanup(&iface->dgram.ah_cache);
}

ucs_status_t uct_ccbuf_link_iface_init(uct_ccbuf_link_iface_t *iface,
                                       const uct_ccbuf_port_t *port,
                                       const uct_ccbuf_link_params_t *params)
{
    ucs_status_t status;
    unsigned i;

    iface->port           = *port;
    iface->params         = *params;
    iface->alarm.rings_at = UCT_CCBUF_NEVER;
    uct_ccbuf_health_init(iface);
    ucs_list_head_init(&iface->links);
    ucs_list_head_init(&iface->noticed);
    ucs_list_head_init(&iface->down);
    ucs_list_head_init(&iface->controls);
    for (i = 0; i < UCT_CCBUF_RESOURCE_LAST; ++i) {
        STAILQ_INIT(&iface->waiters.queues[i]);
    }

    status = uct_ccbuf_link_iface_init_identity(iface);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_link_iface_init_sealing(iface);
    if (status != UCS_OK) {
        goto err_cleanup_sealing;
    }

    iface->alarm.fd = timerfd_create(CLOCK_MONOTONIC,
                                     TFD_NONBLOCK | TFD_CLOEXEC);
    if (iface->alarm.fd < 0) {
        status = uct_ccbuf_device_error(port->device, "timerfd_create()");
        goto err_cleanup_sealing;
    }

    status = uct_ccbuf_link_iface_init_cq(iface);
    if (status != UCS_OK) {
        goto err_close_timer;
    }

    status = uct_ccbuf_buffers_init(iface, UCT_CCBUF_LINK_TX_CREDITS);
    if (status != UCS_OK) {
        goto err_cleanup_buffers;
    }

    status = uct_ccbuf_link_iface_init_dgram(iface);
    if (status != UCS_OK) {
        goto err_cleanup_buffers;
    }

    status = params->ops->iface_open(iface);
    if (status != UCS_OK) {
        goto err_cleanup_dgram;
    }

    return UCS_OK;

err_cleanup_dgram:
    uct_ccbuf_link_iface_cleanup_dgram(iface);
err_cleanup_buffers:
    uct_ccbuf_buffers_cleanup(iface);
    uct_ccbuf_cq_cleanup(&iface->cq);
err_close_timer:
    close(iface->alarm.fd);
err_cleanup_sealing:
    uct_ccbuf_link_iface_cleanup_sealing(iface);
    return status;
}

void uct_ccbuf_link_iface_cleanup(uct_ccbuf_link_iface_t *iface)
{
    assert((iface->num_links == 0) && (iface->num_controls == 0));
    if (iface->params.ops->iface_close != NULL) {
        iface->params.ops->iface_close(iface);
    }

    uct_ccbuf_link_iface_cleanup_dgram(iface);
    uct_ccbuf_buffers_cleanup(iface);
    uct_ccbuf_cq_cleanup(&iface->cq);
    close(iface->alarm.fd);
    uct_ccbuf_link_iface_cleanup_sealing(iface);
}

void uct_ccbuf_link_iface_maintain(uct_ccbuf_link_iface_t *iface)
{
    uct_ccbuf_health_check(iface);
    uct_ccbuf_buffers_maintain(iface);
}

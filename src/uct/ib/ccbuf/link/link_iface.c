/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "buffers.h"
#include "dgram.h"
#include "health.h"
#include "spares.h"

#include <ucs/sys/math.h>

#include <sys/random.h>
#include <unistd.h>

/* Sends that all links together may have in flight */
#define UCT_CCBUF_LINK_TX_CREDITS 2048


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
    int is_sealed = iface->params.seal.is_sealed;
    ucs_status_t status;

    iface->bounce = malloc(UCT_CCBUF_MAX_FRAME);
    if (iface->bounce == NULL) {
        return uct_ccbuf_device_error(iface->port.device,
                                      "allocating a packet");
    }

    if (!is_sealed) {
        return UCS_OK;
    }

    status = uct_ccbuf_keyring_create(&iface->params.seal, &iface->keyring);
    if (status != UCS_OK) {
        return status;
    }

    return uct_ccbuf_key_id(iface->keyring->public_key, &iface->id) ?
                   UCS_OK :
                   UCS_ERR_IO_ERROR;
}

static void uct_ccbuf_link_iface_cleanup_sealing(uct_ccbuf_link_iface_t *iface)
{
    if (iface->keyring != NULL) {
        uct_ccbuf_keyring_destroy(iface->keyring);
    }

    free(iface->bounce);
}

/* Each link is sure of a few receives, and the rest of the queue is their
 * budget. With a shared receive queue, none is set aside. */
static ucs_status_t uct_ccbuf_link_iface_init_cq(uct_ccbuf_link_iface_t *iface)
{
    const uct_ccbuf_link_params_t *params = &iface->params;
    unsigned reserved                     = params->dgram_rx_length +
                        (params->max_links * params->ops->min_receives);
    unsigned common = uct_ccbuf_link_iface_is_scarce(iface) ?
                              (UCT_CCBUF_LINK_BUSY_LINKS * params->rx_length) :
                              0;
    ucs_status_t status;

    if (params->srq_length != 0) {
        reserved = params->dgram_rx_length;
        common   = params->srq_length;
    }

    status = uct_ccbuf_cq_init(&iface->cq, &iface->port, params->backend,
                               params->use_blueflame, UCT_CCBUF_LINK_TX_CREDITS,
                               reserved + common);

    iface->receives.budget = (uct_ccbuf_budget_t){
            .total = iface->cq.size - UCT_CCBUF_LINK_TX_CREDITS - reserved,
            .min   = params->ops->min_receives,
            .max   = params->rx_length};
    return status;
}

/* Also after a failure of the buffers */
static void uct_ccbuf_link_iface_cleanup_nic(uct_ccbuf_link_iface_t *iface)
{
    if (uct_ccbuf_link_iface_has_nic(iface)) {
        uct_ccbuf_buffers_cleanup(iface);
        uct_ccbuf_cq_cleanup(&iface->cq);
    }
}

static ucs_status_t uct_ccbuf_link_iface_init_nic(uct_ccbuf_link_iface_t *iface)
{
    ucs_status_t status;

    if (!uct_ccbuf_link_iface_has_nic(iface)) {
        iface->cq.tx_credits = 1;
        return UCS_OK;
    }

    status = uct_ccbuf_link_iface_init_cq(iface);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_buffers_init(iface, UCT_CCBUF_LINK_TX_CREDITS);
    if (status != UCS_OK) {
        uct_ccbuf_link_iface_cleanup_nic(iface);
    }

    return status;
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
    ucs_list_head_init(&iface->stopping);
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

    status = uct_ccbuf_link_iface_init_nic(iface);
    if (status != UCS_OK) {
        goto err_close_timer;
    }

    status = uct_ccbuf_dgram_init(iface);
    if (status != UCS_OK) {
        goto err_cleanup_nic;
    }

    status = params->ops->iface_open(iface);
    if (status != UCS_OK) {
        goto err_cleanup_dgram;
    }

    return UCS_OK;

err_cleanup_dgram:
    uct_ccbuf_dgram_cleanup(iface);
err_cleanup_nic:
    uct_ccbuf_link_iface_cleanup_nic(iface);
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

    uct_ccbuf_dgram_cleanup(iface);
    uct_ccbuf_link_iface_cleanup_nic(iface);
    close(iface->alarm.fd);
    uct_ccbuf_link_iface_cleanup_sealing(iface);
}

void uct_ccbuf_link_iface_maintain(uct_ccbuf_link_iface_t *iface)
{
    uct_ccbuf_health_check(iface);
    uct_ccbuf_spares_maintain(iface);
    uct_ccbuf_buffers_maintain(iface);
}

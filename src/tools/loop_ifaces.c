/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "loop_ifaces.h"

#include <stdlib.h>
#include <string.h>

static ucs_status_t
info_pair_on_error(void *arg, uct_ep_h ep, ucs_status_t status)
{
    ((info_pair_t *)arg)->ep_status = status;

    /* An error that is left unhandled is logged, with its cause */
    return status;
}

static ucs_status_t info_pair_open_md(info_pair_t *pair, const char *device)
{
    uct_md_config_t *config;
    ucs_status_t status;

    status = uct_md_config_read(pair->component, NULL, NULL, &config);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_md_open(pair->component, device, config, &pair->md);
    uct_config_release(config);
    return status;
}

static ucs_status_t info_pair_open_iface(info_pair_t *pair, const char *port,
                                         const char *transport,
                                         uct_iface_h *iface_p)
{
    uct_iface_params_t params = {
            .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                          UCT_IFACE_PARAM_FIELD_DEVICE |
                          UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                          UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG,
            .open_mode       = UCT_IFACE_OPEN_MODE_DEVICE,
            .mode.device     = {.tl_name = transport, .dev_name = port},
            .err_handler     = info_pair_on_error,
            .err_handler_arg = pair};
    uct_iface_config_t *config;
    ucs_status_t status;

    status = uct_md_iface_config_read(pair->md, transport, NULL, NULL, &config);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_iface_open(pair->md, pair->worker, &params, config, iface_p);
    uct_config_release(config);
    if (status != UCS_OK) {
        return status;
    }

    uct_iface_progress_enable(*iface_p, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    return uct_iface_query(*iface_p, &pair->attr);
}

static ucs_status_t info_pair_connect(info_pair_t *pair)
{
    uct_device_addr_t *device_addr = malloc(pair->attr.device_addr_len);
    uct_iface_addr_t *iface_addr   = malloc(pair->attr.iface_addr_len);
    uct_ep_params_t params         = {.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                                    UCT_EP_PARAM_FIELD_DEV_ADDR |
                                                    UCT_EP_PARAM_FIELD_IFACE_ADDR,
                                      .iface      = pair->initiator,
                                      .dev_addr   = device_addr,
                                      .iface_addr = iface_addr};
    ucs_status_t status            = UCS_ERR_NO_MEMORY;

    if ((device_addr != NULL) && (iface_addr != NULL)) {
        status = uct_iface_get_device_address(pair->target, device_addr);
    }

    if (status == UCS_OK) {
        status = uct_iface_get_address(pair->target, iface_addr);
    }

    if (status == UCS_OK) {
        status = uct_ep_create(&params, &pair->ep);
    }

    free(iface_addr);
    free(device_addr);
    return status;
}

ucs_status_t info_pair_open(info_pair_t *pair, uct_component_h component,
                            const char *device, const char *port,
                            const char *transport)
{
    ucs_status_t status;

    memset(pair, 0, sizeof(*pair));
    pair->component = component;

    status = info_pair_open_md(pair, device);
    if (status != UCS_OK) {
        return status;
    }

    status = ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                      &pair->async);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_worker_create(pair->async, UCS_THREAD_MODE_SINGLE,
                               &pair->worker);
    if (status != UCS_OK) {
        return status;
    }

    status = info_pair_open_iface(pair, port, transport, &pair->initiator);
    if (status != UCS_OK) {
        return status;
    }

    status = info_pair_open_iface(pair, port, transport, &pair->target);
    if (status != UCS_OK) {
        return status;
    }

    return info_pair_connect(pair);
}

void info_pair_disconnect(info_pair_t *pair)
{
    if (pair->ep != NULL) {
        uct_ep_destroy(pair->ep);
    }

    if (pair->initiator != NULL) {
        uct_iface_close(pair->initiator);
    }

    if (pair->target != NULL) {
        uct_iface_close(pair->target);
    }
}

void info_pair_close(info_pair_t *pair)
{
    if (pair->worker != NULL) {
        uct_worker_destroy(pair->worker);
    }

    if (pair->async != NULL) {
        ucs_async_context_destroy(pair->async);
    }

    if (pair->md != NULL) {
        uct_md_close(pair->md);
    }
}

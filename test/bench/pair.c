/* SPDX-License-Identifier: BSD-3-Clause */

#include "pair.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* UCP packs an address's length in one byte */
#define MAX_ADDRESS 256

typedef struct {
    char device[MAX_ADDRESS];
    char target[MAX_ADDRESS]; /* Of the iface or of the endpoint */
} address_t;

void pair_fail(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    exit(EXIT_FAILURE);
}

void pair_check(const char *what, ucs_status_t status)
{
    if (status != UCS_OK) {
        pair_fail(what, ucs_status_string(status));
    }
}

static int md_offers(uct_md_h md, const char *transport, const char *device)
{
    uct_tl_resource_desc_t *resources;
    unsigned count, i;
    int found = 0;

    CHECK(uct_md_query_tl_resources(md, &resources, &count));
    for (i = 0; i < count; ++i) {
        found |= (strcmp(resources[i].tl_name, transport) == 0) &&
                 (strcmp(resources[i].dev_name, device) == 0);
    }

    uct_release_tl_resource_list(resources);
    return found;
}

/* Returns NULL if none of the component's domains has the transport */
static uct_md_h component_open_md(uct_component_h component,
                                  const char *transport, const char *device)
{
    uct_component_attr_t attr = {
            .field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    uct_md_h md = NULL;
    uct_md_config_t *config;
    unsigned i;

    CHECK(uct_component_query(component, &attr));
    attr.field_mask   = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    attr.md_resources = calloc(attr.md_resource_count + 1,
                               sizeof(*attr.md_resources));
    if (attr.md_resources == NULL) {
        pair_fail("listing memory domains", "out of memory");
    }

    CHECK(uct_component_query(component, &attr));
    CHECK(uct_md_config_read(component, NULL, NULL, &config));
    for (i = 0; (i < attr.md_resource_count) && (md == NULL); ++i) {
        if (uct_md_open(component, attr.md_resources[i].md_name, config, &md) !=
            UCS_OK) {
            md = NULL;
        } else if (!md_offers(md, transport, device)) {
            uct_md_close(md);
            md = NULL;
        }
    }

    uct_config_release(config);
    free(attr.md_resources);
    return md;
}

static uct_md_h open_md(const char *transport, const char *device)
{
    uct_md_h md = NULL;
    uct_component_h *components;
    unsigned count, i;

    CHECK(uct_query_components(&components, &count));
    for (i = 0; (i < count) && (md == NULL); ++i) {
        md = component_open_md(components[i], transport, device);
    }

    uct_release_component_list(components);
    if (md == NULL) {
        pair_fail(transport, "UCX does not list it on this device");
    }

    return md;
}

static int connects_to_iface(const side_t *side)
{
    return !!(side->attr.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_IFACE);
}

static void side_open(const pair_t *pair, const char *transport,
                      const char *device, side_t *side, address_t *address)
{
    uct_iface_params_t params = {
            .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                          UCT_IFACE_PARAM_FIELD_DEVICE,
            .open_mode   = UCT_IFACE_OPEN_MODE_DEVICE,
            .mode.device = {.tl_name = transport, .dev_name = device},
    };
    uct_ep_params_t ep_params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE};
    uct_iface_config_t *config;

    CHECK(uct_worker_create(pair->async, UCS_THREAD_MODE_SINGLE,
                            &side->worker));
    CHECK(uct_md_iface_config_read(pair->md, transport, NULL, NULL, &config));
    CHECK(uct_iface_open(pair->md, side->worker, &params, config,
                         &side->iface));
    uct_config_release(config);
    uct_iface_progress_enable(side->iface,
                              UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);

    CHECK(uct_iface_query(side->iface, &side->attr));
    CHECK(uct_iface_get_device_address(side->iface, (void *)address->device));
    if (connects_to_iface(side)) {
        CHECK(uct_iface_get_address(side->iface, (void *)address->target));
    } else {
        ep_params.iface = side->iface;
        CHECK(uct_ep_create(&ep_params, &side->ep));
        CHECK(uct_ep_get_address(side->ep, (void *)address->target));
    }
}

static void side_connect(side_t *side, const address_t *peer)
{
    uct_ep_params_t params = {
            .field_mask = UCT_EP_PARAM_FIELD_IFACE |
                          UCT_EP_PARAM_FIELD_DEV_ADDR |
                          UCT_EP_PARAM_FIELD_IFACE_ADDR,
            .iface      = side->iface,
            .dev_addr   = (const void *)peer->device,
            .iface_addr = (const void *)peer->target,
    };

    if (connects_to_iface(side)) {
        CHECK(uct_ep_create(&params, &side->ep));
    } else {
        CHECK(uct_ep_connect_to_ep(side->ep, params.dev_addr,
                                   (const void *)peer->target));
    }
}

static void side_close(side_t *side)
{
    uct_ep_destroy(side->ep);
    uct_iface_close(side->iface);
    uct_worker_destroy(side->worker);
}

void pair_open(const char *transport, const char *device, pair_t *pair)
{
    address_t sender, receiver;

    CHECK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                   &pair->async));
    pair->md = open_md(transport, device);
    side_open(pair, transport, device, &pair->sender, &sender);
    side_open(pair, transport, device, &pair->receiver, &receiver);
    side_connect(&pair->sender, &receiver);
    side_connect(&pair->receiver, &sender);
}

void pair_close(pair_t *pair)
{
    side_close(&pair->sender);
    side_close(&pair->receiver);
    uct_md_close(pair->md);
    ucs_async_context_destroy(pair->async);
}

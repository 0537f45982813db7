/* SPDX-License-Identifier: BSD-3-Clause */

#include "uct_ifaces.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROBE_POLL_USEC 20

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

void pin_to_cpu(const char *number)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(strtoul(number, NULL, 10), &set);
    pair_expect("pinning", sched_setaffinity(0, sizeof(set), &set) == 0);
}

int64_t clock_nsec(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (now.tv_sec * INT64_C(1000000000)) + now.tv_nsec;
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

static uct_md_h
open_md(const char *transport, const char *device, uct_component_h *component_p)
{
    uct_md_h md = NULL;
    uct_component_h *components;
    unsigned count, i;

    /* In a guest, ccbuf lists its own names only when they are asked for */
    setenv("UCX_TLS", transport, 0);

    CHECK(uct_query_components(&components, &count));
    for (i = 0; (i < count) && (md == NULL); ++i) {
        md           = component_open_md(components[i], transport, device);
        *component_p = components[i];
    }

    uct_release_component_list(components);
    if (md == NULL) {
        pair_fail(transport, "UCX does not list it on this device");
    }

    return md;
}

void domain_open(const char *transport, const char *device, domain_t *domain)
{
    CHECK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                   &domain->async));
    domain->transport = transport;
    domain->device    = device;
    domain->md        = open_md(transport, device, &domain->component);
}

void domain_close(domain_t *domain)
{
    uct_md_close(domain->md);
    ucs_async_context_destroy(domain->async);
}

static int connects_to_iface(const side_t *side)
{
    return !!(side->attr.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_IFACE);
}

void side_open(const domain_t *domain, side_t *side, address_t *address)
{
    uct_iface_params_t params = {
            .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                          UCT_IFACE_PARAM_FIELD_DEVICE,
            .open_mode   = UCT_IFACE_OPEN_MODE_DEVICE,
            .mode.device = {.tl_name  = domain->transport,
                            .dev_name = domain->device},
    };
    uct_ep_params_t ep_params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE};
    uct_iface_config_t *config;

    *side = (side_t){0};
    CHECK(uct_worker_create(domain->async, UCS_THREAD_MODE_SINGLE,
                            &side->worker));
    CHECK(uct_md_iface_config_read(domain->md, domain->transport, NULL, NULL,
                                   &config));
    CHECK(uct_iface_open(domain->md, side->worker, &params, config,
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

static ucs_status_t
count_message(void *arg, void *data, size_t length, unsigned flags)
{
    ++((side_t *)arg)->received;
    return UCS_OK;
}

void side_count_messages(side_t *side)
{
    CHECK(uct_iface_set_am_handler(side->iface, COUNTED_AM_ID, count_message,
                                   side, 0));
}

uct_ep_h side_reach(const side_t *side, const address_t *peer)
{
    uct_ep_params_t params = {
            .field_mask = UCT_EP_PARAM_FIELD_IFACE |
                          UCT_EP_PARAM_FIELD_DEV_ADDR |
                          UCT_EP_PARAM_FIELD_IFACE_ADDR,
            .iface      = side->iface,
            .dev_addr   = (const void *)peer->device,
            .iface_addr = (const void *)peer->target,
    };
    uct_ep_h ep;

    CHECK(uct_ep_create(&params, &ep));
    return ep;
}

void side_connect(side_t *side, const address_t *peer)
{
    if (connects_to_iface(side)) {
        side->ep = side_reach(side, peer);
    } else {
        CHECK(uct_ep_connect_to_ep(side->ep, (const void *)peer->device,
                                   (const void *)peer->target));
    }
}

void side_close(side_t *side)
{
    if (side->ep != NULL) {
        uct_ep_destroy(side->ep);
    }

    uct_iface_close(side->iface);
    uct_worker_destroy(side->worker);
}

void pair_open(const char *transport, const char *device, pair_t *pair)
{
    address_t sender, receiver;

    domain_open(transport, device, &pair->domain);
    side_open(&pair->domain, &pair->sender, &sender);
    side_open(&pair->domain, &pair->receiver, &receiver);
    side_connect(&pair->sender, &receiver);
    side_connect(&pair->receiver, &sender);
}

static void probe_poll(const pair_t *probe)
{
    usleep(PROBE_POLL_USEC);
    uct_worker_progress(probe->sender.worker);
    uct_worker_progress(probe->receiver.worker);
}

/*
 * The NIC serves doorbells in passes, and a pass that delivers the first probe
 * may have begun too early. The pass that delivers the second began later, but
 * may not be over.
 */
void pair_settle(pair_t *probe)
{
    ucs_status_t status;
    uint64_t before;
    int i;

    side_count_messages(&probe->receiver);
    for (i = 0; i < 3; ++i) {
        before = probe->receiver.received;
        while ((status = uct_ep_am_short(probe->sender.ep, COUNTED_AM_ID, 0,
                                         NULL, 0)) == UCS_ERR_NO_RESOURCE) {
            probe_poll(probe);
        }

        pair_check("sending a probe", status);
        while (probe->receiver.received == before) {
            probe_poll(probe);
        }
    }
}

void pair_close(pair_t *pair)
{
    side_close(&pair->sender);
    side_close(&pair->receiver);
    domain_close(&pair->domain);
}

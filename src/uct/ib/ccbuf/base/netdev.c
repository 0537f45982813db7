/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "netdev.h"

#include <ucs/sys/math.h>

#include <ifaddrs.h>
#include <net/if.h>
#include <pthread.h>

#define UCT_CCBUF_NETDEV_RX_BUFFERS 64
#define UCT_CCBUF_NETDEV_WINDOW     16
#define UCT_CCBUF_NETDEV_LATENCY    100e-6
#define UCT_CCBUF_NETDEV_BANDWIDTH  1e7


static pthread_mutex_t uct_ccbuf_netdev_lock = PTHREAD_MUTEX_INITIALIZER;
static char uct_ccbuf_netdev_host[IBV_SYSFS_NAME_MAX];


void uct_ccbuf_netdev_set_host(const char *device_name)
{
    pthread_mutex_lock(&uct_ccbuf_netdev_lock);
    snprintf(uct_ccbuf_netdev_host, sizeof(uct_ccbuf_netdev_host), "%s",
             device_name);
    pthread_mutex_unlock(&uct_ccbuf_netdev_lock);
}

static int uct_ccbuf_netdev_is_host(const uct_ccbuf_md_t *md)
{
    int is_host;

    pthread_mutex_lock(&uct_ccbuf_netdev_lock);
    is_host = strcmp(uct_ccbuf_netdev_host, md->device->name) == 0;
    pthread_mutex_unlock(&uct_ccbuf_netdev_lock);

    return is_host;
}

static int uct_ccbuf_netdev_is_named(const uct_ccbuf_md_t *md, const char *name)
{
    return ucs_config_names_search(&md->config.cm_devices, name) >= 0;
}

static int uct_ccbuf_netdev_is_among(const uct_ccbuf_abi_device_t *devices,
                                     unsigned count, const char *name)
{
    for (; (count > 0) && (strcmp(devices->name, name) != 0);
         --count, ++devices) {
    }

    return count > 0;
}

unsigned
uct_ccbuf_netdev_list(const uct_ccbuf_md_t *md, uct_ccbuf_abi_device_t *devices)
{
    int takes_all = uct_ccbuf_role_takes_all_netdevs(&md->role, &md->config);
    struct ifaddrs *list, *entry;
    unsigned count = 0;

    if (!uct_ccbuf_netdev_is_host(md)) {
        return 0;
    }

    if (getifaddrs(&list) != 0) {
        ucs_diag("getifaddrs() failed: %m");
        return 0;
    }

    for (entry = list; (entry != NULL) && (count < UCT_CCBUF_MAX_NETDEVS);
         entry = entry->ifa_next) {
        if ((entry->ifa_addr != NULL) && (entry->ifa_flags & IFF_UP) &&
            ((entry->ifa_addr->sa_family == AF_INET) ||
             (entry->ifa_addr->sa_family == AF_INET6)) &&
            (takes_all || uct_ccbuf_netdev_is_named(md, entry->ifa_name)) &&
            !uct_ccbuf_netdev_is_among(devices, count, entry->ifa_name)) {
            snprintf(devices[count].name, sizeof(devices[count].name), "%s",
                     entry->ifa_name);
            devices[count].type         = UCT_DEVICE_TYPE_NET;
            devices[count++].sys_device = UCS_SYS_DEVICE_ID_UNKNOWN;
        }
    }

    freeifaddrs(list);
    return count;
}

int uct_ccbuf_netdev_is_listed(const uct_ccbuf_md_t *md, const char *name)
{
    uct_ccbuf_abi_device_t devices[UCT_CCBUF_MAX_NETDEVS];

    return uct_ccbuf_netdev_is_among(devices,
                                     uct_ccbuf_netdev_list(md, devices), name);
}

ucs_status_t uct_ccbuf_netdev_resolve(const uct_ccbuf_iface_config_t *config,
                                      uct_ccbuf_link_params_t *link_params,
                                      uct_ccbuf_iface_params_t *params)
{
    uct_ccbuf_ud_config_t small = {.super      = *config,
                                   .rx_buffers = UCT_CCBUF_NETDEV_RX_BUFFERS,
                                   .timeout    = config->connect_timeout};

    small.super.rx_queue_len = UCT_CCBUF_NETDEV_WINDOW;
    return uct_ccbuf_config_resolve_ud(&small.super.super, link_params, params);
}

void uct_ccbuf_netdev_limit(uct_iface_attr_t *attr)
{
    attr->cap.flags &= ~(UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_PUT_BCOPY |
                         UCT_IFACE_FLAG_PUT_ZCOPY | UCT_IFACE_FLAG_GET_SHORT |
                         UCT_IFACE_FLAG_GET_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY |
                         UCT_IFACE_FLAG_ATOMIC_CPU);
    memset(&attr->cap.atomic32, 0, sizeof(attr->cap.atomic32));
    memset(&attr->cap.atomic64, 0, sizeof(attr->cap.atomic64));
    attr->iface_addr_len      = sizeof(uct_ccbuf_netdev_addr_t);
    attr->latency.c           = UCT_CCBUF_NETDEV_LATENCY;
    attr->bandwidth.dedicated = UCT_CCBUF_NETDEV_BANDWIDTH;
    attr->bandwidth.shared    = 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */

/* Makes a fabric: its devices, its files, and the sysfs tree that shows it. */

#include "core/fabric.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>


#define SIMNIC_UAR_SIZE ((off_t)4096) /* of BAR 0, for each doorbell page */


static int simnic_make_parents(char *path)
{
    char *slash;
    int ret;

    for (slash = strchr(path + 1, '/'); slash != NULL;
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        ret    = (access(path, F_OK) == 0) ? 0 : mkdir(path, 0700);
        *slash = '/';
        if (ret != 0) {
            return -1;
        }
    }

    return 0;
}

static int simnic_make_file(char *path, const char *text, off_t sparse_size)
{
    int fd, ret;

    if (simnic_make_parents(path) != 0) {
        return -1;
    }

    fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) {
        return -1;
    }

    ret = (text != NULL) ? dprintf(fd, "%s\n", text) :
                           ftruncate(fd, sparse_size);
    close(fd);
    return (ret < 0) ? -1 : 0;
}

static int simnic_make_link(char *path, const char *target)
{
    return (simnic_make_parents(path) == 0) ? symlink(target, path) : -1;
}

static int
simnic_make_pkeys(const char *ib, unsigned number, const simnic_port_t *port)
{
    char path[PATH_MAX], text[8];
    unsigned i;

    for (i = 0; i < port->num_pkeys; ++i) {
        snprintf(text, sizeof(text), "0x%04x", port->pkeys[i]);
        simnic_path(path, "%s/ports/%u/pkeys/%u", ib, number, i);
        if (simnic_make_file(path, text, 0) != 0) {
            return -1;
        }
    }

    return 0;
}

static int simnic_make_gid(const char *ib, unsigned number, unsigned index,
                           const simnic_gid_t *entry)
{
    char path[PATH_MAX], text[INET6_ADDRSTRLEN], netdev[IF_NAMESIZE];
    const char *const files[][2] = {
            {"gids", text},
            {"gid_attrs/types",
             (entry->type == IBV_GID_TYPE_ROCE_V2) ? "RoCE v2" : "IB/RoCE v1"},
            {"gid_attrs/ndevs", if_indextoname(entry->ifindex, netdev)}};
    size_t i;

    for (i = 0; i < 8; ++i) {
        snprintf(text + (5 * i), 6, "%02x%02x%s", entry->gid.raw[2 * i],
                 entry->gid.raw[(2 * i) + 1], (i < 7) ? ":" : "");
    }

    for (i = 0; i < sizeof(files) / sizeof(files[0]); ++i) {
        simnic_path(path, "%s/ports/%u/%s/%u", ib, number, files[i][0], index);
        if ((files[i][1] != NULL) &&
            (simnic_make_file(path, files[i][1], 0) != 0)) {
            return -1;
        }
    }

    return 0;
}

static int
simnic_make_port(const char *ib, unsigned number, const simnic_port_t *port)
{
    unsigned i;

    for (i = 0; i < port->gids_used; ++i) {
        if (port->gids[i].valid &&
            (simnic_make_gid(ib, number, i, &port->gids[i]) != 0)) {
            return -1;
        }
    }

    return simnic_make_pkeys(ib, number, port);
}

/* UCX follows the class link to a PCI function, so the shape must be real. */
static int simnic_make_sysfs(const simnic_device_t *device, unsigned index)
{
    const char *name         = device->name;
    const char *driver       = device->is_efa ? "sys/bus/pci/drivers/efa" :
                                                "sys/bus/pci/drivers/mlx5_core";
    const unsigned vendor_id = device->is_efa ? SIMNIC_EFA_VENDOR_ID :
                                                SIMNIC_VENDOR_ID;
    const unsigned part_id   = device->is_efa ? SIMNIC_EFA_PART_ID :
                                                SIMNIC_PART_ID;
    char pci[64], ib[96], verbs[64], guid[24], vendor[8], part[8];
    char modalias[64], path[PATH_MAX], target[PATH_MAX];
    const char *const files[][3] = {
            {pci, "vendor", vendor},
            {pci, "device", part},
            {pci, "modalias", modalias},
            {pci, "numa_node", "-1"},
            {pci, "current_link_width", "16"},
            {pci, "current_link_speed", "16.0 GT/s PCIe"},
            {ib, "node_type", device->is_efa ? "7: unspecified" : "1: CA"},
            {ib, "node_guid", guid},
            {ib, "board_id", "simnic"},
            {verbs, "ibdev", name},
            {verbs, "abi_version", "1"},
            {verbs, "dev", "1:5"} /* /dev/zero stands in for the node */
    };
    unsigned i;

    snprintf(pci, sizeof(pci), "sys/devices/pci0000:50/0000:%02x:00.0",
             0x51 + index);
    snprintf(ib, sizeof(ib), "%s/infiniband/%s", pci, name);
    snprintf(verbs, sizeof(verbs), "sys/class/infiniband_verbs/uverbs%u",
             index);
    snprintf(vendor, sizeof(vendor), "%#x", vendor_id);
    snprintf(part, sizeof(part), "%#x", part_id);
    snprintf(modalias, sizeof(modalias), "pci:v%08Xd%08Xsv0sd0bc02sc07i00",
             vendor_id, part_id);
    snprintf(guid, sizeof(guid), "%04hx:%04hx:%04hx:%04hx",
             (uint16_t)(device->guid >> 48), (uint16_t)(device->guid >> 32),
             (uint16_t)(device->guid >> 16), (uint16_t)device->guid);

    for (i = 0; i < sizeof(files) / sizeof(files[0]); ++i) {
        simnic_path(path, "%s/%s", files[i][0], files[i][1]);
        if (simnic_make_file(path, files[i][2], 0) != 0) {
            return -1;
        }
    }

    if (simnic_make_file(simnic_path(path, "%s/resource0", pci), NULL,
                         SIMNIC_UAR_SIZE * ((device->max_uars != 0) ?
                                                    device->max_uars :
                                                    SIMNIC_MAX_SLOTS)) != 0) {
        return -1;
    }

    for (i = 1; i <= device->num_ports; ++i) {
        if (simnic_make_port(ib, i, &device->ports[i - 1]) != 0) {
            return -1;
        }
    }

    if ((simnic_make_link(simnic_path(path, "%s/device", ib),
                          simnic_path(target, "%s", pci)) != 0) ||
        (simnic_make_file(simnic_path(path, "%s/uevent", driver), "", 0) != 0 &&
         (errno != EEXIST)) ||
        (simnic_make_link(simnic_path(path, "%s/driver", pci),
                          simnic_path(target, "%s", driver)) != 0)) {
        return -1;
    }

    return simnic_make_link(simnic_path(path, "sys/class/infiniband/%s", name),
                            simnic_path(target, "%s", ib));
}

int simnic_fabric_publish(const simnic_fabric_t *fabric)
{
    unsigned i;

    for (i = 0; i < fabric->num_devices; ++i) {
        if (simnic_make_sysfs(&fabric->devices[i], i) != 0) {
            return -1;
        }
    }

    return 0;
}

simnic_fabric_t *simnic_fabric_create(void)
{
    simnic_fabric_t *fabric;
    char path[PATH_MAX];

    if (simnic_make_file(simnic_path(path, "fabric"), NULL, sizeof(*fabric)) ||
        simnic_make_file(simnic_path(path, "uar"), NULL, SIMNIC_FILE_SIZE) ||
        simnic_make_parents(simnic_path(path, "heap/")) ||
        simnic_make_parents(simnic_path(path, "events/")) ||
        simnic_make_file(simnic_path(path,
                                     "sys/class/infiniband_verbs/abi_version"),
                         "6", 0)) {
        return NULL;
    }

    fabric = simnic_fabric_map();
    if (fabric != NULL) {
        fabric->size = sizeof(*fabric);
        simnic_robust_mutex_init(&fabric->lock);
    }

    return fabric;
}

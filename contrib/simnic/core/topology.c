/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads the description of a fabric's devices and ports. */

#include "core/fabric.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SIMNIC_GUID_BASE      0x0002c90300510000ull
#define SIMNIC_DEFAULT_SUBNET 0xfe80000000000000ull
#define SIMNIC_DEFAULT_PKEY   0xffff


/* Steps over a prefix, if the text has it. */
static bool simnic_take_text(const char **text, const char *prefix)
{
    bool found = strncmp(*text, prefix, strlen(prefix)) == 0;

    *text += found ? strlen(prefix) : 0;
    return found;
}

static bool simnic_take_number(const char **text, uint32_t max, uint32_t *value)
{
    unsigned long long number;
    char *end;

    if (!isdigit((unsigned char)**text)) {
        return false;
    }

    number = strtoull(*text, &end, 0);
    *value = number;
    *text  = end;
    return number <= max;
}

static bool simnic_take_address(const char **text, union ibv_gid *gid)
{
    const size_t length = strcspn(*text, ",");
    char address[64];

    snprintf(address, sizeof(address), "%s%.*s",
             (memchr(*text, ':', length) == NULL) ? "::ffff:" : "", (int)length,
             *text);
    *text += length;
    return inet_pton(AF_INET6, address, gid->raw) == 1;
}

bool simnic_port_parse_gid(simnic_port_t *port, const char *text)
{
    simnic_gid_t entry = {0};
    uint32_t index;

    if (!port->ethernet ||
        !simnic_take_number(&text, SIMNIC_MAX_GIDS - 1, &index)) {
        return false;
    }

    if (*text != '\0') {
        if (simnic_take_text(&text, ",v1,")) {
            entry.type = IBV_GID_TYPE_ROCE_V1;
        } else if (simnic_take_text(&text, ",v2,")) {
            entry.type = IBV_GID_TYPE_ROCE_V2;
        } else {
            return false;
        }

        entry.valid = true;
        if (!simnic_take_address(&text, &entry.gid) ||
            (simnic_take_text(&text, ",") &&
             !simnic_take_number(&text, INT32_MAX, &entry.ifindex)) ||
            (*text != '\0')) {
            return false;
        }
    }

    port->gids[index] = entry;
    port->gids_used = (index < port->gids_used) ? port->gids_used : (index + 1);
    return true;
}

static bool simnic_port_parse_pkeys(simnic_port_t *port, const char *text)
{
    uint32_t pkey;

    port->num_pkeys = 0;
    do {
        if ((port->num_pkeys == SIMNIC_MAX_PKEYS) ||
            !simnic_take_number(&text, UINT16_MAX, &pkey)) {
            return false;
        }

        port->pkeys[port->num_pkeys++] = pkey;
    } while (simnic_take_text(&text, ","));

    return *text == '\0';
}

static bool simnic_port_parse_mtu(simnic_port_t *port, const char *text)
{
    uint32_t bytes;

    if (!simnic_take_number(&text, SIMNIC_MAX_MTU, &bytes) || (*text != '\0') ||
        (bytes < 256) || (__builtin_popcount(bytes) != 1)) {
        return false;
    }

    port->mtu = IBV_MTU_256 + __builtin_ctz(bytes / 256);
    return true;
}

/* Returns NULL, or what was expected. */
static const char *simnic_port_parse(simnic_port_t *port, const char *word)
{
    union ibv_gid subnet;

    if (simnic_take_text(&word, "mtu=")) {
        return simnic_port_parse_mtu(port, word) ?
                       NULL :
                       "256, 512, 1024, 2048 or 4096";
    }

    if (port->ethernet) {
        return (simnic_take_text(&word, "gid=") &&
                simnic_port_parse_gid(port, word)) ?
                       NULL :
                       "mtu= or gid=INDEX,v1|v2,ADDRESS[,IFINDEX]";
    }

    if (simnic_take_text(&word, "pkeys=")) {
        return simnic_port_parse_pkeys(port, word) ? NULL :
                                                     "up to 16 keys of 16 bits";
    }

    if (simnic_take_text(&word, "subnet=")) {
        if (!simnic_take_address(&word, &subnet) || (*word != '\0') ||
            (subnet.global.interface_id != 0)) {
            return "a prefix of 64 bits, such as fe80::";
        }

        port->gids[0].gid.global.subnet_prefix = subnet.global.subnet_prefix;
        return NULL;
    }

    port->needs_grh = strcmp(word, "grh") == 0;
    return port->needs_grh ? NULL : "mtu=, pkeys=, subnet= or grh";
}

/* Returns whether the word is an option of the device's PCI function. */
static bool simnic_device_parse(simnic_device_t *device, const char *word,
                                const char **expected_p)
{
    if (strcmp(word, "smi") == 0) {
        device->is_smi = true;
        return true;
    }

    if (!simnic_take_text(&word, "uars=")) {
        return false;
    }

    if (!simnic_take_number(&word, SIMNIC_MAX_SLOTS, &device->max_uars) ||
        (*word != '\0') || (device->max_uars == 0)) {
        *expected_p = "1 to 16384 doorbell pages";
    }

    return true;
}

/* NULL unless the name is that of the last device's next port, or of the next
 * device's first. */
static simnic_port_t *
simnic_port_add(simnic_fabric_t *fabric, const char *name, bool ethernet)
{
    simnic_device_t *device;
    uint32_t index, number;
    simnic_port_t *port;

    if (!simnic_take_number(&name, SIMNIC_MAX_DEVICES - 1, &index) ||
        !simnic_take_text(&name, ":") ||
        !simnic_take_number(&name, SIMNIC_MAX_PORTS, &number) ||
        (*name != '\0') || (index + (number != 1) != fabric->num_devices) ||
        (number != fabric->devices[index].num_ports + 1u) ||
        fabric->devices[index].is_efa) {
        return NULL;
    }

    fabric->num_devices = index + 1;
    device              = &fabric->devices[index];
    device->guid      = SIMNIC_GUID_BASE + ((uint64_t)index * SIMNIC_MAX_PORTS);
    device->num_ports = number;
    snprintf(device->name, sizeof(device->name), "mlx5_%u",
             index % SIMNIC_MAX_DEVICES);

    port            = &device->ports[number - 1];
    port->ethernet  = ethernet;
    port->mtu       = IBV_MTU_4096;
    port->num_pkeys = 1;
    port->pkeys[0]  = SIMNIC_DEFAULT_PKEY;
    if (ethernet) {
        port->mac = (simnic_mac_t){{0x02, 0, 0, 0x51, index, number}};
        return port;
    }

    port->lid           = (index * SIMNIC_MAX_PORTS) + number;
    port->gids_used     = 1;
    port->gids[0].valid = true;
    port->gids[0].type  = IBV_GID_TYPE_IB;
    port->gids[0].gid.global.subnet_prefix = htobe64(SIMNIC_DEFAULT_SUBNET);
    port->gids[0].gid.global.interface_id  = htobe64(device->guid + number - 1);
    return port;
}

/* An EFA has one port, with a GID and no LID. */
static simnic_port_t *simnic_efa_add(simnic_fabric_t *fabric, const char *name)
{
    const uint32_t index = fabric->num_devices;
    simnic_port_t *port  = simnic_port_add(fabric, name, false);
    simnic_device_t *device;

    if ((port == NULL) || (fabric->num_devices == index)) {
        return NULL;
    }

    device         = &fabric->devices[index];
    device->is_efa = true;
    device->guid   = 0;
    port->lid      = 0;
    snprintf(device->name, sizeof(device->name), "efa_%u",
             index % SIMNIC_MAX_DEVICES);
    return port;
}

void simnic_topology_default(simnic_fabric_t *fabric, bool is_efa)
{
    if (is_efa) {
        simnic_efa_add(fabric, "0:1");
    } else {
        simnic_port_add(fabric, "0:1", false);
    }
}

/* Returns NULL, or what was expected in place of the word. */
static const char *simnic_topology_parse(simnic_fabric_t *fabric, char *line,
                                         simnic_port_t **port_p,
                                         const char **word_p)
{
    static const char blanks[] = " \t\r\n";
    const char *expected       = NULL;
    const char *word, *link;
    char *rest;

    *strchrnul(line, '#') = '\0';
    for (word = strtok_r(line, blanks, &rest);
         (word != NULL) && (expected == NULL);
         word = strtok_r(NULL, blanks, &rest)) {
        *word_p = word;
        if (simnic_take_text(&word, "efa_")) {
            *port_p  = simnic_efa_add(fabric, word);
            expected = (*port_p != NULL) ? NULL : "the next device's port 1";
            continue;
        }

        if ((*port_p != NULL) &&
            fabric->devices[fabric->num_devices - 1].is_efa &&
            (strncmp(word, "mlx5_", strlen("mlx5_")) != 0)) {
            return "the next device, since an EFA has no options";
        }

        if ((*port_p != NULL) &&
            simnic_device_parse(&fabric->devices[fabric->num_devices - 1], word,
                                &expected)) {
            continue;
        }

        if ((*port_p != NULL) && (strcmp(word, "plain") == 0)) {
            fabric->devices[fabric->num_devices - 1].is_plain = true;
            continue;
        }

        if (!simnic_take_text(&word, "mlx5_")) {
            expected = (*port_p != NULL) ? simnic_port_parse(*port_p, word) :
                                           "mlx5_0:1";
            continue;
        }

        link = strtok_r(NULL, blanks, &rest);
        if ((link == NULL) ||
            ((strcmp(link, "ib") != 0) && (strcmp(link, "ethernet") != 0))) {
            return "ib or ethernet after it";
        }

        *port_p  = simnic_port_add(fabric, word, strcmp(link, "ib") != 0);
        expected = (*port_p != NULL) ?
                           NULL :
                           "the next port in order, of 32 devices with 2 each";
    }

    return expected;
}

bool simnic_topology_read(simnic_fabric_t *fabric, const char *path)
{
    const char *expected = NULL, *word = NULL;
    simnic_port_t *port = NULL;
    unsigned number     = 0;
    char *line          = NULL;
    size_t size         = 0;
    FILE *file;

    file = fopen(path, "re");
    if (file == NULL) {
        fprintf(stderr, "simnic: cannot read %s: %s\n", path, strerror(errno));
        return false;
    }

    while ((expected == NULL) && (getline(&line, &size, file) >= 0)) {
        expected = simnic_topology_parse(fabric, line, &port, &word);
        ++number;
    }

    if (expected != NULL) {
        fprintf(stderr, "simnic: %s:%u: %s: expected %s\n", path, number, word,
                expected);
    } else if (port == NULL) {
        fprintf(stderr, "simnic: %s describes no port\n", path);
    }

    free(line);
    fclose(file);
    return (expected == NULL) && (port != NULL);
}

/* SPDX-License-Identifier: BSD-3-Clause */

/* Each device and port: what it is, and whether data crosses it */

#include "config.h"

#include "check.h"

#include "findings.h"
#include "loopback.h"
#include "output.h"

#include <uct/ib/ccbuf/hw/reach.h>

#define INFO_MAX_DEVICES 64


typedef struct {
    unsigned count;
    struct {
        char name[IBV_SYSFS_NAME_MAX];
        int is_bounce;
    } entries[INFO_MAX_DEVICES];
} info_devices_t;


/* A fault stops no job that has other lanes of ours, and not this one */
static void info_devices_weigh(const info_check_t *check, unsigned mark,
                               const char *transport, const char *device)
{
    if (info_job_uses(&check->job, NULL, NULL) &&
        !info_job_uses(&check->job, transport, device)) {
        info_findings_excuse(mark);
    }
}

/* This and those that call it return how many transfers passed */
static unsigned info_devices_transfer(const info_check_t *check,
                                      const uct_ccbuf_port_t *port,
                                      const char *transport)
{
    unsigned mark = info_findings_mark();
    size_t checked;

    info_output_object(NULL, transport);
    checked = info_loopback_run(check->module.component, port->device->name,
                                port->name, transport, check->timeout);
    info_output_string("loopback", (checked > 0) ? "passed" : "failed");
    info_output_size("data_checked", checked);
    info_output_close();
    info_devices_weigh(check, mark, transport, port->name);
    return checked > 0;
}

static unsigned info_devices_show_port(const info_check_t *check,
                                       uct_ccbuf_device_t *device,
                                       unsigned number)
{
    unsigned mark   = info_findings_mark();
    unsigned passed = 0;
    char address[UCT_CCBUF_ADDR_STRING_SIZE];
    uct_ccbuf_port_t port;
    ucs_status_t status;

    status = uct_ccbuf_port_init(&port, device, number, UCS_LOG_LEVEL_ERROR);
    info_devices_weigh(check, mark, NULL, port.name);

    info_output_object(NULL, port.name);
    info_output_flag("usable", status == UCS_OK);
    if (status == UCS_OK) {
        info_output_string("fabric", "%s",
                           device->is_efa ? "EFA" :
                           (port.addr.fabric == UCT_CCBUF_FABRIC_IB) ?
                                            "InfiniBand" :
                           (port.addr.fabric == UCT_CCBUF_FABRIC_ROCE_V1) ?
                                            "RoCE v1" :
                                            "RoCE v2");
        info_output_string("address", "%s",
                           uct_ccbuf_port_addr_string(&port.addr, 1, address,
                                                      sizeof(address)));
        info_output_number("mtu", UCS_BIT(port.addr.log_mtu));
    }

    info_output_list("transports");
    if ((status == UCS_OK) && (check->module.component != NULL)) {
        passed += info_devices_transfer(check, &port,
                                        device->is_efa ? UCT_CCBUF_SRD_NAME :
                                                         UCT_CCBUF_RC_NAME);
        if (port.device->has_ud) {
            passed += info_devices_transfer(check, &port, UCT_CCBUF_UD_NAME);
        }
    }

    info_output_close();
    info_output_close();
    return passed;
}

static unsigned
info_devices_show_open(const info_check_t *check, uct_ccbuf_device_t *device)
{
    uct_ccbuf_backend_t backend = uct_ccbuf_config_backend(&check->site->md,
                                                           device);
    unsigned passed             = 0;
    unsigned number;

    if (device->is_efa) {
        info_output_string("back_end", "efa");
        info_output_flag("rdma_read", device->efa.has_read);
        info_output_flag("rdma_write", device->efa.has_write);
    } else {
        info_output_string("back_end", (backend == UCT_CCBUF_BACKEND_MLX5) ?
                                               "mlx5" :
                                               "verbs");
        info_output_flag("datagrams", device->has_ud);
        info_output_flag("compare_swap", device->has_compare_swap);
        info_output_flag("out_of_order", device->max_ooo_receives != 0);
        info_output_flag("shared_receive_queue", device->has_srq);
        info_output_flag("own_allocator", device->has_allocator);
        info_output_flag("checked_poller", device->has_checked_poller);
        info_output_flag("relaxed_keys_only", device->is_relaxed_only);
    }

    info_output_number("max_queue_pairs", device->attr.max_qp);
    info_output_number("max_completions", device->attr.max_cqe);
    info_output_number("max_memory_keys", device->attr.max_mr);
    info_output_size("device_memory", device->max_dm_size);

    device->addressing = check->site->md.addressing;
    info_output_list("ports");
    for (number = 1; number <= device->attr.phys_port_cnt; ++number) {
        passed += info_devices_show_port(check, device, number);
    }

    info_output_close();
    return passed;
}

static unsigned
info_devices_show(const info_check_t *check, const char *name, int is_bounce)
{
    unsigned mark   = info_findings_mark();
    unsigned passed = 0;
    uct_ccbuf_device_t *device;
    ucs_status_t status;

    status = uct_ccbuf_device_open(name, UCS_LOG_LEVEL_ERROR, &device);
    info_devices_weigh(check, mark, NULL, name);

    info_output_object(NULL, name);
    info_output_flag("bounce", is_bounce);
    info_output_string("heap",
                       !is_bounce ? "not needed" :
                       ((status == UCS_OK) || (status == UCS_ERR_UNSUPPORTED)) ?
                                    UCT_CCBUF_HEAP_NODE :
                                    "not reached");
    if (status == UCS_OK) {
        passed = info_devices_show_open(check, device);
        uct_ccbuf_device_put(device);
    }

    info_output_close();
    return passed;
}

static void info_devices_add(const char *name, int is_bounce, void *arg)
{
    info_devices_t *devices = arg;

    if (devices->count < INFO_MAX_DEVICES) {
        snprintf(devices->entries[devices->count].name, IBV_SYSFS_NAME_MAX,
                 "%s", name);
        devices->entries[devices->count++].is_bounce = is_bounce;
    }
}

void info_check_devices(const info_check_t *check)
{
    unsigned mark          = info_findings_mark();
    info_devices_t devices = {0};
    unsigned passed        = 0;
    unsigned i;

    /* The module passes over a device that does not open with a quiet line */
    info_findings_take_diag(1);
    uct_ccbuf_device_for_each(info_devices_add, &devices);
    info_findings_take_diag(0);

    if (devices.count == 0) {
        info_error("no InfiniBand or RoCE device opens; give the guest a NIC, "
                   "load its driver and ib_uverbs, install rdma-core's "
                   "providers, and pass /dev/infiniband into the container");
    }

    info_output_list("devices");
    for (i = 0; i < devices.count; ++i) {
        passed += info_devices_show(check, devices.entries[i].name,
                                    devices.entries[i].is_bounce);
    }

    info_output_close();

    /* With a port that works, it is the settings that keep a job off ccbuf */
    if ((passed > 0) && !info_job_uses(&check->job, NULL, NULL)) {
        info_findings_excuse(mark);
    }
}

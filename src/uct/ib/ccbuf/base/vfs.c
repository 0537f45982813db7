/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "vfs.h"

#include "mem_device.h"

#include <uct/ib/ccbuf/proto/describe.h>
#include <uct/ib/ccbuf/proto/holders.h>
#include <ucs/vfs/base/vfs_obj.h>

#include <inttypes.h>
#include <unistd.h>


static int
uct_ccbuf_vfs_lock(uct_ccbuf_iface_t *iface, ucs_string_buffer_t *text)
{
    if (uct_ccbuf_lock_or_give_up(&iface->super.lock)) {
        return 1;
    }

    ucs_string_buffer_appendf(text, "%s %s: a thread keeps the iface locked\n",
                              iface->super.name, iface->super.port.name);
    return 0;
}

/* What the settings and the device have come to */
static void uct_ccbuf_vfs_features(const uct_ccbuf_iface_t *iface,
                                   ucs_string_buffer_t *text)
{
    static const char *const backends[]   = {[UCT_CCBUF_BACKEND_MLX5]  = "mlx5",
                                             [UCT_CCBUF_BACKEND_VERBS] = "verbs",
                                             [UCT_CCBUF_BACKEND_EFA]   = "efa",
                                             [UCT_CCBUF_BACKEND_SOCKET] =
                                                     "socket"};
    const uct_ccbuf_link_params_t *params = &iface->super.params;
    const uct_ccbuf_md_t *md              = uct_ccbuf_md(iface->super.super.md);
    int has_nic  = uct_ccbuf_link_iface_has_nic(&iface->super);
    int has_rdma = (params->caps &
                    (UCT_CCBUF_CAP_READ | UCT_CCBUF_CAP_WRITE)) != 0;
    const struct {
        const char *name;
        int is_used;
    } features[] = {
            {"rdma_read", params->caps & UCT_CCBUF_CAP_READ},
            {"rdma_write", params->caps & UCT_CCBUF_CAP_WRITE},
            {"out_of_order", params->has_ooo},
            {"shared_receive_queue", params->srq_length != 0},
            {"direct_registration", has_rdma && (md->max_pinned > 0)},
            {"device_memory",
             has_rdma && (uct_ccbuf_mem_device_obstacle(md) == NULL)},
            {"huge_pages", md->device->slabs.huge_page != 0},
            {"udp_handshake", has_nic && params->has_socket},
    };
    const char *separator = "";
    unsigned i;

    /* Only what goes by RDMA is staged, and so copied by threads */
    ucs_string_buffer_appendf(
            text, "  iface %" PRIu64 ": back_end=%s copy_threads=%u features=",
            iface->number, backends[params->backend],
            has_rdma ? uct_ccbuf_copy_queue_max_threads(iface->copies.queue) :
                       0);
    for (i = 0; i < ucs_static_array_size(features); ++i) {
        if (features[i].is_used) {
            ucs_string_buffer_appendf(text, "%s%s", separator,
                                      features[i].name);
            separator = ",";
        }
    }

    ucs_string_buffer_appendf(text, "%s\n", (*separator == '\0') ? "none" : "");
}

void uct_ccbuf_vfs_state(uct_ccbuf_iface_t *iface, ucs_string_buffer_t *text)
{
    if (uct_ccbuf_vfs_lock(iface, text)) {
        uct_ccbuf_describe_iface(iface, text);
        uct_ccbuf_vfs_features(iface, text);
        uct_ccbuf_holders_describe_budgets(iface, text);
        uct_ccbuf_describe_peers(iface, text);
        uct_ccbuf_iface_unlock(iface);
    }
}

static void uct_ccbuf_vfs_read_state(void *obj, ucs_string_buffer_t *text,
                                     void *arg, uint64_t index)
{
    uct_ccbuf_vfs_state(uct_ccbuf_iface(obj), text);
}

static void uct_ccbuf_vfs_read_counter(void *obj, ucs_string_buffer_t *text,
                                       void *arg, uint64_t index)
{
    uct_ccbuf_counter_t counters[UCT_CCBUF_NUM_COUNTERS];
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(obj);

    if (uct_ccbuf_vfs_lock(iface, text)) {
        uct_ccbuf_describe_counters(iface, counters);
        uct_ccbuf_iface_unlock(iface);
        ucs_string_buffer_appendf(text, "%" PRIu64 "\n", counters[index].value);
    }
}

/* UCX calls this again after each new endpoint, and keeps the files it has */
void uct_ccbuf_vfs_refresh(uct_iface_h tl_iface)
{
    uct_ccbuf_counter_t counters[UCT_CCBUF_NUM_COUNTERS];
    uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_iface);
    unsigned i;

    if (!uct_ccbuf_iface_lock(iface)) {
        return;
    }

    uct_ccbuf_describe_counters(iface, counters);
    uct_ccbuf_iface_unlock(iface);

    ucs_vfs_obj_add_ro_file(tl_iface, uct_ccbuf_vfs_read_state, NULL, 0,
                            "ccbuf/state");
    for (i = 0; i < UCT_CCBUF_NUM_COUNTERS; ++i) {
        ucs_vfs_obj_add_ro_file(tl_iface, uct_ccbuf_vfs_read_counter, NULL, i,
                                "ccbuf/%s", counters[i].name);
    }
}

void uct_ccbuf_vfs_summary(uct_ccbuf_iface_t *iface)
{
    ucs_string_buffer_t text;
    char buffer[1024];

    ucs_string_buffer_init_fixed(&text, buffer, sizeof(buffer));
    uct_ccbuf_describe_iface(iface, &text);
    fprintf(stderr, "ccbuf: %s", ucs_string_buffer_cstr(&text));
}

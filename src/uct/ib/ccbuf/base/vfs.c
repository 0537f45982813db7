/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "vfs.h"

#include <uct/ib/ccbuf/proto/describe.h>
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

void uct_ccbuf_vfs_state(uct_ccbuf_iface_t *iface, ucs_string_buffer_t *text)
{
    if (uct_ccbuf_vfs_lock(iface, text)) {
        uct_ccbuf_describe_iface(iface, 1, text);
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
    uct_ccbuf_describe_iface(iface, 0, &text);
    fprintf(stderr, "ccbuf: %s", ucs_string_buffer_cstr(&text));
}

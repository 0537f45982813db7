/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "report.h"

#include <uct/ib/ccbuf/proto/describe.h>
#include <ucs/vfs/base/vfs_obj.h>

#include <inttypes.h>
#include <unistd.h>


static int
uct_ccbuf_report_lock(uct_ccbuf_engine_t *engine, ucs_string_buffer_t *text)
{
    if (uct_ccbuf_engine_lock_or_give_up(engine)) {
        return 1;
    }

    ucs_string_buffer_appendf(text, "%s %s: a thread keeps the iface locked\n",
                              engine->hub.name, engine->hub.port.name);
    return 0;
}

void uct_ccbuf_report_state(uct_ccbuf_iface_t *iface, ucs_string_buffer_t *text)
{
    if (uct_ccbuf_report_lock(&iface->engine, text)) {
        uct_ccbuf_describe_engine(&iface->engine, 1, text);
        uct_ccbuf_engine_unlock(&iface->engine);
    }
}

static void uct_ccbuf_report_read_state(void *obj, ucs_string_buffer_t *text,
                                        void *arg, uint64_t index)
{
    uct_ccbuf_report_state(uct_ccbuf_iface(obj), text);
}

static void uct_ccbuf_report_read_counter(void *obj, ucs_string_buffer_t *text,
                                          void *arg, uint64_t index)
{
    uct_ccbuf_counter_t counters[UCT_CCBUF_NUM_COUNTERS];
    uct_ccbuf_engine_t *engine = uct_ccbuf_engine(obj);

    if (uct_ccbuf_report_lock(engine, text)) {
        uct_ccbuf_describe_counters(engine, counters);
        uct_ccbuf_engine_unlock(engine);
        ucs_string_buffer_appendf(text, "%" PRIu64 "\n", counters[index].value);
    }
}

/* UCX calls this again after each new endpoint, and keeps the files it has */
void uct_ccbuf_report_vfs_refresh(uct_iface_h tl_iface)
{
    uct_ccbuf_counter_t counters[UCT_CCBUF_NUM_COUNTERS];
    uct_ccbuf_engine_t *engine = uct_ccbuf_engine(tl_iface);
    unsigned i;

    if (!uct_ccbuf_engine_lock(engine)) {
        return;
    }

    uct_ccbuf_describe_counters(engine, counters);
    uct_ccbuf_engine_unlock(engine);

    ucs_vfs_obj_add_ro_file(tl_iface, uct_ccbuf_report_read_state, NULL, 0,
                            "ccbuf/state");
    for (i = 0; i < UCT_CCBUF_NUM_COUNTERS; ++i) {
        ucs_vfs_obj_add_ro_file(tl_iface, uct_ccbuf_report_read_counter, NULL,
                                i, "ccbuf/%s", counters[i].name);
    }
}

void uct_ccbuf_report_summary(uct_ccbuf_iface_t *iface)
{
    ucs_string_buffer_t text;
    char buffer[1024];

    ucs_string_buffer_init_fixed(&text, buffer, sizeof(buffer));
    uct_ccbuf_describe_engine(&iface->engine, 0, &text);
    fprintf(stderr, "ccbuf: %s", ucs_string_buffer_cstr(&text));
}

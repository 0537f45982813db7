/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "abi.h"

#include "library.h"

#include <ucs/sys/stubs.h>

#include <dlfcn.h>
#include <string.h>

#define UCT_CCBUF_ABI_FIRST_MINOR 22
#define UCT_CCBUF_ABI_LAST_MINOR  23


extern ucs_class_t uct_base_iface_t_class;

/* The last two arguments exist in builds with statistics; others ignore them */
ucs_status_t
uct_base_iface_t_init(uct_ccbuf_abi_iface_t *self, ucs_class_t *cls,
                      int *init_count, uct_iface_ops_t *ops,
                      uct_ccbuf_abi_iface_ops_t *internal_ops, uct_md_h md,
                      uct_worker_h worker, const uct_iface_params_t *params,
                      const uct_iface_config_t *config, void *stats_parent,
                      const char *name);

/* Weak, so that an older UCX gets our message and not the loader's */
#pragma weak uct_iface_base_query_v2


void uct_ccbuf_abi_observe(uct_ccbuf_abi_facts_t *facts)
{
    const void *libucs = uct_ccbuf_library_at(ucs_status_string(UCS_OK));
    void (*get_version)(unsigned *, unsigned *, unsigned *) = NULL;
    const ucs_config_field_t *field;
    unsigned release;
    void *libucp;

    memset(facts, 0, sizeof(*facts));
    facts->has_base_query_v2 = uct_iface_base_query_v2 != NULL;
    facts->base_iface_size   = uct_base_iface_t_class.size;

    for (field = uct_iface_config_table; field->name != NULL; ++field) {
        if (strcmp(field->name, "MAX_NUM_EPS") == 0) {
            facts->max_num_eps_offset = field->offset;
        }
    }

    /* libucp may be outside the global scope, and another UCX inside it */
    libucp = uct_ccbuf_library_open(libucs, "libucp");
    if ((UCX_SUFFIX[0] == '\0') &&
        uct_ccbuf_library_uses(RTLD_DEFAULT, libucs)) {
        get_version = dlsym(RTLD_DEFAULT, "ucp_get_version");
    }

    if ((get_version == NULL) && (libucp != NULL)) {
        get_version = dlsym(libucp, "ucp_get_version");
    }

    if (get_version != NULL) {
        get_version(&facts->major, &facts->minor, &release);
    }

    if (libucp != NULL) {
        dlclose(libucp);
    }
}

ucs_status_t uct_ccbuf_abi_check(const uct_ccbuf_abi_facts_t *facts)
{
    const size_t size = sizeof(uct_ccbuf_abi_iface_t);
    char cause[80];

    if ((facts->major != 0) &&
        ((facts->major != 1) || (facts->minor < UCT_CCBUF_ABI_FIRST_MINOR) ||
         (facts->minor > UCT_CCBUF_ABI_LAST_MINOR))) {
        snprintf(cause, sizeof(cause), "this is UCX %u.%u", facts->major,
                 facts->minor);
    } else if (!facts->has_base_query_v2) {
        snprintf(cause, sizeof(cause), "this UCX is older");
    } else if ((facts->base_iface_size != size) &&
               (facts->base_iface_size != (size - sizeof(void *)))) {
        snprintf(cause, sizeof(cause), "this UCX's base iface has %zu bytes",
                 facts->base_iface_size);
    } else if (facts->max_num_eps_offset !=
               offsetof(uct_iface_config_t, max_num_eps)) {
        snprintf(cause, sizeof(cause), "this UCX's iface settings differ");
    } else {
        return UCS_OK;
    }

    ucs_warn(
            "ccbuf stays out: it knows the private layout of UCX 1.%d to 1.%d, "
            "and %s; install a ccbuf release made for it",
            UCT_CCBUF_ABI_FIRST_MINOR, UCT_CCBUF_ABI_LAST_MINOR, cause);
    return UCS_ERR_UNSUPPORTED;
}

void uct_ccbuf_abi_fill_ops(void *ops, size_t size)
{
    const uct_ccbuf_abi_unused_func_t unsupported =
            ucs_empty_function_return_unsupported;
    uct_ccbuf_abi_unused_func_t slot;
    size_t offset;

    for (offset = 0; offset < size; offset += sizeof(slot)) {
        memcpy(&slot, UCS_PTR_BYTE_OFFSET(ops, offset), sizeof(slot));
        if (slot == NULL) {
            memcpy(UCS_PTR_BYTE_OFFSET(ops, offset), &unsupported,
                   sizeof(slot));
        }
    }
}

ucs_status_t
uct_ccbuf_abi_iface_init(uct_ccbuf_abi_iface_t *iface, uct_iface_ops_t *ops,
                         uct_ccbuf_abi_iface_ops_t *internal_ops, uct_md_h md,
                         uct_worker_h worker, const uct_iface_params_t *params,
                         const uct_iface_config_t *config)
{
    const unsigned last_id          = UCT_AM_ID_MAX - 1;
    uct_error_handler_t err_handler = NULL;
    void *stats_root                = NULL;
    int init_count                  = 1;
    ucs_status_t status;

    if (params->field_mask & UCT_IFACE_PARAM_FIELD_STATS_ROOT) {
        stats_root = params->stats_root;
    }

    if (params->field_mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER) {
        err_handler = params->err_handler;
    }

    status = uct_base_iface_t_init(iface, &uct_base_iface_t_class, &init_count,
                                   ops, internal_ops, md, worker, params,
                                   config, stats_root,
                                   params->mode.device.dev_name);
    if (status != UCS_OK) {
        ucs_class_call_cleanup_chain(&uct_base_iface_t_class, iface,
                                     init_count);
        return status;
    }

    /* UCX's placeholder handlers take their own id as their argument */
    if ((iface->internal_ops != internal_ops) || (iface->md != md) ||
        (iface->worker != worker) || (iface->err_handler != err_handler) ||
        ((uintptr_t)iface->am[last_id].arg != last_id)) {
        ucs_error("this UCX's base iface is not laid out as ccbuf expects; "
                  "install a ccbuf release made for it");
        uct_ccbuf_abi_iface_cleanup(iface);
        return UCS_ERR_UNSUPPORTED;
    }

    return UCS_OK;
}

void uct_ccbuf_abi_iface_cleanup(uct_ccbuf_abi_iface_t *iface)
{
    ucs_class_call_cleanup_chain(&uct_base_iface_t_class, iface, -1);
}

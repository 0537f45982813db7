/* SPDX-License-Identifier: BSD-3-Clause */

/* The module's entry point, and the component that lists our devices */

#include "config.h"

#include "rkey.h"
#include "iface.h"
#include "netdev.h"
#include "process.h"

#include <ucs/sys/stubs.h>

#define UCT_CCBUF_MAX_DEVICES 64


typedef struct {
    int takes_ordinary;
    unsigned count;
    uct_md_resource_desc_t *resources;
} uct_ccbuf_listing_t;


/* The one symbol that the module exports */
__attribute__((visibility("default"))) ucs_status_t
ucs_module_global_init(void);


static void
uct_ccbuf_component_list_device(const char *name, int is_bounce, void *arg)
{
    uct_ccbuf_listing_t *listing = arg;

    if (!is_bounce && !listing->takes_ordinary) {
        return;
    }

    if ((strlen(name) >= UCT_MD_NAME_MAX) ||
        (listing->count == UCT_CCBUF_MAX_DEVICES)) {
        ucs_warn("%s: left out, since UCX allows %d characters in a name and "
                 "ccbuf lists %d devices",
                 name, UCT_MD_NAME_MAX - 1, UCT_CCBUF_MAX_DEVICES);
        return;
    }

    if (listing->count == 0) {
        uct_ccbuf_netdev_set_host(name);
    }

    snprintf(listing->resources[listing->count++].md_name, UCT_MD_NAME_MAX,
             "%s", name);
}

static ucs_status_t
uct_ccbuf_component_query(uct_component_h component,
                          uct_md_resource_desc_t **resources_p,
                          unsigned *num_resources_p)
{
    uct_ccbuf_listing_t listing = {0};
    uct_ccbuf_md_config_t config;
    ucs_status_t status;

    status = ucs_config_parser_fill_opts(&config, &component->md_config, "UCX_",
                                         0);
    if (status != UCS_OK) {
        return status;
    }

    listing.resources = ucs_calloc(UCT_CCBUF_MAX_DEVICES,
                                   sizeof(*listing.resources), "ccbuf devices");
    if (listing.resources == NULL) {
        ucs_error("failed to allocate the list of ccbuf devices");
        status = UCS_ERR_NO_MEMORY;
        goto out_release_config;
    }

    if (config.enable != UCS_NO) {
        listing.takes_ordinary = (config.enable != UCS_AUTO) ||
                                 uct_ccbuf_config_read_tls().names_ccbuf;
        uct_ccbuf_device_for_each(uct_ccbuf_component_list_device, &listing);
    }

    *resources_p     = listing.resources;
    *num_resources_p = listing.count;

out_release_config:
    ucs_config_parser_release_opts(&config, uct_ccbuf_md_config_table);
    return status;
}

static void uct_ccbuf_md_vfs_init(uct_md_h md)
{
}

static struct uct_component uct_ccbuf_component = {
        .name               = "ccbuf",
        .query_md_resources = uct_ccbuf_component_query,
        .md_open            = uct_ccbuf_md_open,
        .cm_open            = ucs_empty_function_return_unsupported,
        .rkey_unpack        = uct_ccbuf_rkey_unpack,
        .rkey_ptr           = ucs_empty_function_return_unsupported,
        .rkey_release       = uct_ccbuf_rkey_release,
        .rkey_compare       = uct_ccbuf_rkey_compare,
        .md_config          = {.name   = "ccbuf memory domain",
                               .prefix = "CCBUF_",
                               .table  = uct_ccbuf_md_config_table,
                               .size   = sizeof(uct_ccbuf_md_config_t)},
        .cm_config          = UCS_CONFIG_EMPTY_GLOBAL_LIST_ENTRY,
        .tl_list            = UCS_LIST_INITIALIZER(&uct_ccbuf_component.tl_list,
                                                   &uct_ccbuf_component.tl_list),
        .md_vfs_init        = uct_ccbuf_md_vfs_init,
};


#define UCT_CCBUF_TL(_name, _prefix, _table, _type) \
    { \
        .name = {_name}, .query_devices = uct_ccbuf_iface_query_devices, \
        .iface_open = uct_ccbuf_iface_open, .config = { \
            .name   = _name " transport", \
            .prefix = (_prefix), \
            .table  = (_table), \
            .size   = sizeof(_type) \
        } \
    }

static uct_ccbuf_abi_tl_t uct_ccbuf_tls[] = {
        UCT_CCBUF_TL(UCT_CCBUF_RC_NAME, "RC_CCBUF_", uct_ccbuf_rc_config_table,
                     uct_ccbuf_rc_config_t),
        UCT_CCBUF_TL(UCT_CCBUF_UD_NAME, "UD_CCBUF_", uct_ccbuf_ud_config_table,
                     uct_ccbuf_ud_config_t),
};


static int uct_ccbuf_is_registered = 0;


/* UCX unloads the module if this fails, so nothing is registered before */
ucs_status_t ucs_module_global_init(void)
{
    uct_ccbuf_abi_facts_t facts;
    uct_ccbuf_abi_tl_t *tl;
    ucs_status_t status;

    uct_ccbuf_abi_observe(&facts);
    status = uct_ccbuf_abi_check(&facts);
    if (status != UCS_OK) {
        return status;
    }

    /* An installed copy and one on UCX_PLUGIN_PATH may both be found */
    if (uct_ccbuf_abi_has_component(uct_ccbuf_component.name)) {
        return UCS_ERR_ALREADY_EXISTS;
    }

    status = uct_ccbuf_process_init();
    if (status != UCS_OK) {
        return status;
    }

    uct_component_register(&uct_ccbuf_component);
    ucs_carray_for_each(tl, uct_ccbuf_tls, ucs_static_array_size(uct_ccbuf_tls))
    {
        uct_tl_register(&uct_ccbuf_component, tl);
    }

    uct_ccbuf_is_registered = 1;
    return UCS_OK;
}

static void UCS_F_DTOR uct_ccbuf_module_cleanup(void)
{
    uct_ccbuf_abi_tl_t *tl;

    if (!uct_ccbuf_is_registered) {
        return;
    }

    ucs_carray_for_each(tl, uct_ccbuf_tls, ucs_static_array_size(uct_ccbuf_tls))
    {
        uct_tl_unregister(tl);
    }

    uct_component_unregister(&uct_ccbuf_component);
}

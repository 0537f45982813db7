/* SPDX-License-Identifier: BSD-3-Clause */

/* The module's entry point, and the component that lists our devices */

#include "config.h"

#include "rkey_table.h"
#include "iface_open.h"
#include "md_open.h"
#include "netdev.h"
#include "open_mpi.h"
#include "process.h"
#include "startup.h"
#include "stock.h"
#include <uct/ib/ccbuf/abi/bind.h>
#include <uct/ib/ccbuf/abi/library.h>
#include <uct/ib/ccbuf/abi/neighbours.h>

#include <ucs/memory/guard.h>
#include <ucs/sys/stubs.h>

#include <dlfcn.h>

#define UCT_CCBUF_MAX_DEVICES 64


typedef struct {
    unsigned wanted; /* As in the role */
    unsigned count;
    uct_md_resource_desc_t *resources;
} uct_ccbuf_listing_t;


/* All that the module exports: for UCX, and for another instance of itself */
__attribute__((visibility("default"))) ucs_status_t
ucs_module_global_init(void);

__attribute__((visibility("default"))) ucs_status_t
uct_ccbuf_module_init(const void *libucs, ucs_guard_instance_t *guard);


static void
uct_ccbuf_component_list_device(const char *name, int is_bounce, void *arg)
{
    uct_ccbuf_listing_t *listing = arg;

    if (!is_bounce && !(listing->wanted & uct_ccbuf_role_own_names(name))) {
        return;
    }

    if ((strlen(name) >= UCT_MD_NAME_MAX) ||
        (listing->count == UCT_CCBUF_MAX_DEVICES)) {
        ucs_warn("%s: left out, since UCX allows %d characters in a name and "
                 "ccbuf lists %d devices",
                 name, UCT_MD_NAME_MAX - 1, UCT_CCBUF_MAX_DEVICES);
        return;
    }


    snprintf(listing->resources[listing->count++].md_name, UCT_MD_NAME_MAX,
             "%s", name);
}

static ucs_status_t
uct_ccbuf_component_list(uct_component_h component,
                         const uct_ccbuf_md_config_t *config,
                         uct_ccbuf_listing_t *listing)
{
    uct_ccbuf_role_t role = uct_ccbuf_role_of(config);
    uct_ccbuf_netdev_t netdevs[UCT_CCBUF_MAX_NETDEVS];
    ucs_status_t status;
    int has_sockets;

    listing->resources = ucs_calloc(UCT_CCBUF_MAX_DEVICES + 1,
                                    sizeof(*listing->resources),
                                    "ccbuf devices");
    if (listing->resources == NULL) {
        ucs_error("failed to allocate the list of ccbuf devices");
        return UCS_ERR_NO_MEMORY;
    }

    if (config->enable != UCS_NO) {
        listing->wanted = role.wanted;
        uct_ccbuf_device_for_each(uct_ccbuf_component_list_device, listing);
    }

    if (role.guards || ((role.in_use != 0) && (config->stand_in != UCS_NO))) {
        uct_ccbuf_open_mpi_steer(&role);
    }

    has_sockets = ((listing->count > 0) || role.is_required) &&
                  (uct_ccbuf_netdev_list(&role, config, netdevs) > 0);
    status = uct_ccbuf_startup_check(component, config, &role,
                                     listing->resources, &listing->count,
                                     has_sockets);
    if (has_sockets) {
        snprintf(listing->resources[listing->count++].md_name, UCT_MD_NAME_MAX,
                 "%.15s", uct_ccbuf_socket_device()->name);
    }

    return status;
}

static ucs_status_t
uct_ccbuf_component_query(uct_component_h component,
                          uct_md_resource_desc_t **resources_p,
                          unsigned *num_resources_p)
{
    uct_ccbuf_listing_t listing = {0};
    uct_ccbuf_md_config_t config;
    ucs_status_t status;

    /* What was loaded after us is queried after us too */
    uct_ccbuf_stock_filter();
    uct_ccbuf_ucx_tls_watch();

    status = ucs_config_parser_fill_opts(&config, &component->md_config, "UCX_",
                                         0);
    if (status == UCS_OK) {
        status = uct_ccbuf_component_list(component, &config, &listing);
        ucs_config_parser_release_opts(&config, uct_ccbuf_md_config_table);
    }

    if (status != UCS_OK) {
        ucs_free(listing.resources);
        uct_ccbuf_open_mpi_stop();
        return status;
    }

    *resources_p     = listing.resources;
    *num_resources_p = listing.count;
    return UCS_OK;
}

static void uct_ccbuf_md_vfs_init(uct_md_h md)
{
}

static struct uct_component uct_ccbuf_component = {
        .name               = "ccbuf",
        .query_md_resources = uct_ccbuf_component_query,
        .md_open            = uct_ccbuf_md_open,
        .cm_open            = (void *)ucs_empty_function_return_unsupported,
        .rkey_unpack        = uct_ccbuf_rkey_table_unpack,
        .rkey_ptr           = ucs_empty_function_return_unsupported,
        .rkey_release       = uct_ccbuf_rkey_table_release,
        .rkey_compare       = uct_ccbuf_rkey_table_compare,
        .md_config          = {.name   = "ccbuf memory domain",
                               .prefix = "CCBUF_",
                               .table  = uct_ccbuf_md_config_table,
                               .size   = sizeof(uct_ccbuf_md_config_t)},
        .cm_config          = UCS_CONFIG_EMPTY_GLOBAL_LIST_ENTRY,
        .tl_list            = UCS_LIST_INITIALIZER(&uct_ccbuf_component.tl_list,
                                                   &uct_ccbuf_component.tl_list),
        .md_vfs_init        = uct_ccbuf_md_vfs_init,
};


/* clang-format off */
#define UCT_CCBUF_PREFIX_rc "RC_CCBUF_"
#define UCT_CCBUF_PREFIX_ud "UD_CCBUF_"
#define UCT_CCBUF_PREFIX_srd "SRD_CCBUF_"

/* UCT does not tell this call which transport it is made for */
#define UCT_CCBUF_TL_QUERY(_name, ...) \
    static ucs_status_t uct_ccbuf_##_name##_query_devices( \
            uct_md_h md, uct_ccbuf_abi_device_t **devices_p, unsigned *count_p) \
    { \
        return uct_ccbuf_iface_query_devices(md, UCT_CCBUF_NAME_##_name, \
                                             devices_p, count_p); \
    }

#define UCT_CCBUF_TL(_name, _transport, ...) \
    {.name          = {#_name}, \
     .query_devices = uct_ccbuf_##_name##_query_devices, \
     .iface_open    = uct_ccbuf_iface_open, \
     .config        = {.name   = #_transport "_ccbuf transport", \
                       .prefix = UCT_CCBUF_PREFIX_##_transport, \
                       .table  = uct_ccbuf_##_transport##_config_table, \
                       .size   = sizeof(uct_ccbuf_##_transport##_config_t)}},

UCT_CCBUF_FOR_EACH_NAME(UCT_CCBUF_TL_QUERY)

static uct_ccbuf_abi_tl_t uct_ccbuf_tls[] = {
    UCT_CCBUF_FOR_EACH_NAME(UCT_CCBUF_TL)
};
/* clang-format on */


static int uct_ccbuf_is_registered = 0;


/* UCX unloads the module if this fails, so nothing is registered before */
static ucs_status_t uct_ccbuf_module_register(void)
{
    uct_ccbuf_abi_facts_t facts;
    uct_ccbuf_name_t name;
    ucs_status_t status;

    uct_ccbuf_abi_observe(&facts);
    status = uct_ccbuf_abi_check(&facts);
    if (status != UCS_OK) {
        uct_ccbuf_startup_abandon();
        return status;
    }

    /* An installed copy and one on UCX_PLUGIN_PATH may both be found */
    if (uct_ccbuf_abi_find_component(uct_ccbuf_component.name) != NULL) {
        return UCS_ERR_ALREADY_EXISTS;
    }

    status = uct_ccbuf_process_init();
    if (status != UCS_OK) {
        uct_ccbuf_startup_abandon();
        return status;
    }

    /* A transport's settings are shown once, under its own name */
    uct_component_register(&uct_ccbuf_component);
    for (name = 0; name < UCT_CCBUF_NAME_LAST; ++name) {
        if (UCS_BIT(name) & UCT_CCBUF_NAMES_OWN) {
            uct_tl_register(&uct_ccbuf_component, &uct_ccbuf_tls[name]);
        } else {
            ucs_list_add_tail(&uct_ccbuf_component.tl_list,
                              &uct_ccbuf_tls[name].list);
        }
    }

    uct_ccbuf_stock_filter();
    uct_ccbuf_ucx_tls_watch();
    uct_ccbuf_is_registered = 1;
    return UCS_OK;
}

/* The module's variables are part of one UCX's lists, so each further copy of
 * UCX in the process gets an instance of its own, which stays loaded */
static ucs_status_t uct_ccbuf_module_init_again(const void *libucs)
{
    void *instance = uct_ccbuf_bind_load_again();
    typeof(uct_ccbuf_module_init) *init;

    init = (instance != NULL) ? dlsym(instance, "uct_ccbuf_module_init") : NULL;
    if (init == NULL) {
        uct_ccbuf_startup_abandon();
        return UCS_ERR_UNSUPPORTED;
    }

    return init(libucs, ucs_guard_instance());
}

/* Static, so that no other instance's function is called in its place */
static ucs_status_t uct_ccbuf_module_start(const void *libucs)
{
    const char *missing;

    if (!uct_ccbuf_bind(libucs, &missing)) {
        return uct_ccbuf_module_init_again(libucs);
    }

    if (missing != NULL) {
        ucs_warn("ccbuf stays out: this UCX lacks %s; install a ccbuf release "
                 "made for it",
                 missing);
        uct_ccbuf_startup_abandon();
        return UCS_ERR_UNSUPPORTED;
    }

    return uct_ccbuf_module_register();
}

ucs_status_t
uct_ccbuf_module_init(const void *libucs, ucs_guard_instance_t *guard)
{
    ucs_guard_join(guard);
    return uct_ccbuf_module_start(libucs);
}

/* The caller is libucs, which is the only sign of whose module this is */
ucs_status_t ucs_module_global_init(void)
{
    return uct_ccbuf_module_start(
            uct_ccbuf_library_at(__builtin_return_address(0)));
}

static void UCS_F_DTOR uct_ccbuf_module_cleanup(void)
{
    if (!uct_ccbuf_is_registered) {
        return;
    }

    uct_tl_unregister(&uct_ccbuf_tls[UCT_CCBUF_NAME_rc_ccbuf]);
    uct_tl_unregister(&uct_ccbuf_tls[UCT_CCBUF_NAME_ud_ccbuf]);
    uct_tl_unregister(&uct_ccbuf_tls[UCT_CCBUF_NAME_srd_ccbuf]);
    uct_component_unregister(&uct_ccbuf_component);
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "module.h"

#include "findings.h"
#include "output.h"

#include <ucp/api/ucp.h>
#include <ucs/config/global_opts.h>
#include <ucs/config/parser.h>

#include <dlfcn.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define INFO_MODULE_NAME "ccbuf"
#define INFO_MODULE_FILE "libuct_" INFO_MODULE_NAME UCX_SUFFIX ".so.0"


static uct_component_h info_module_find_component(void)
{
    uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    uct_component_h found     = NULL;
    uct_component_h *components;
    unsigned count, i;

    if (uct_query_components(&components, &count) != UCS_OK) {
        return NULL;
    }

    for (i = 0; i < count; ++i) {
        if ((uct_component_query(components[i], &attr) == UCS_OK) &&
            (strcmp(attr.name, INFO_MODULE_NAME) == 0)) {
            found = components[i];
        }
    }

    uct_release_component_list(components);
    return found;
}

/* Takes base/below as the module's folder, if the file is there */
static int
info_module_try(info_module_t *module, const char *base, const char *below)
{
    char path[PATH_MAX], folder[PATH_MAX];

    if (((size_t)snprintf(path, sizeof(path), "%s/%s/" INFO_MODULE_FILE, base,
                          below) >= sizeof(path)) ||
        (access(path, F_OK) != 0) ||
        (realpath(dirname(path), folder) == NULL)) {
        return 0;
    }

    memcpy(module->folder, folder, sizeof(folder));
    return 1;
}

/* The same, from the folder of the library that holds an address */
static int info_module_try_beside(info_module_t *module, const void *address,
                                  const char *below)
{
    char path[PATH_MAX];
    Dl_info library;

    if (dladdr(address, &library) == 0) {
        return 0;
    }

    snprintf(path, sizeof(path), "%s", library.dli_fname);
    return info_module_try(module, dirname(path), below);
}

/* Looks where UCX does, in its order */
static int info_module_search_as_ucx(info_module_t *module)
{
    unsigned i;

    for (i = 0; i < ucs_global_opts.plugin_path.count; ++i) {
        if (info_module_try(module, ucs_global_opts.plugin_path.names[i], "")) {
            module->needs_plugin_path = 1;
            return 1;
        }
    }

    /* libucs's variables may have been copied into this program */
    return info_module_try_beside(module, ucs_status_string(UCS_OK), "ucx") ||
           info_module_try(module, ucs_global_opts.module_dir, "");
}

/* The prefix may have been moved since it was configured */
static int info_module_search_installed(info_module_t *module)
{
    char path[PATH_MAX];
    const char *bin;

    if (realpath("/proc/self/exe", path) != NULL) {
        bin = dirname(path);
        if (info_module_try(module, bin, "../lib/ucx") ||
            info_module_try(module, bin, "../lib64/ucx")) {
            return 1;
        }
    }

    return info_module_try(module, CCBUF_MODULE_DIR, "");
}

static int info_module_is_enabled(void)
{
    const ucs_config_allow_list_t *modules = &ucs_global_opts.modules;

    return (modules->mode == UCS_CONFIG_ALLOW_LIST_ALLOW_ALL) ||
           ((ucs_config_names_search(&modules->array, INFO_MODULE_NAME) >= 0) ==
            (modules->mode == UCS_CONFIG_ALLOW_LIST_ALLOW));
}

/* UCX gives the loader's reason only at its trace level */
static void info_module_explain_refusal(const info_module_t *module)
{
    char path[PATH_MAX + sizeof(INFO_MODULE_FILE)];
    void *library;

    if (!info_module_is_enabled()) {
        info_error("UCX_MODULES leaves the module out; let it allow '%s'",
                   INFO_MODULE_NAME);
        return;
    }

    snprintf(path, sizeof(path), "%s/" INFO_MODULE_FILE, module->folder);
    library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (library == NULL) {
        info_error("the module cannot be loaded: %s; install ccbuf again, for "
                   "this UCX and rdma-core",
                   dlerror());
        return;
    }

    dlclose(library);
    info_error("%s does not register with UCX %s; install a ccbuf release made "
               "for it",
               path, ucp_get_version_string());
}

void info_module_load(info_module_t *module)
{
    int is_in_sight;

    memset(module, 0, sizeof(*module));
    module->component = info_module_find_component();
    is_in_sight       = info_module_search_as_ucx(module);

    if (module->component != NULL) {
        info_module_try_beside(module, module->component, "");
    } else if (is_in_sight) {
        info_module_explain_refusal(module);
    } else if (info_module_search_installed(module)) {
        module->needs_plugin_path = 1;
        module->is_out_of_sight   = 1;
        info_error("UCX does not look where the module is installed; put this "
                   "in the environment or in ucx.conf: UCX_PLUGIN_PATH=%s",
                   module->folder);
    } else {
        info_error(INFO_MODULE_FILE
                   " is neither where UCX looks nor in %s; install ccbuf, or "
                   "name the file's folder in UCX_PLUGIN_PATH",
                   CCBUF_MODULE_DIR);
    }
}

void info_module_folder_alone(const info_module_t *module, char *folder,
                              size_t size)
{
    struct stat status;

    snprintf(folder, size, "%s/" INFO_MODULE_NAME, module->folder);
    if ((stat(folder, &status) != 0) || !S_ISDIR(status.st_mode)) {
        snprintf(folder, size, "%s", module->folder);
    }
}

void info_module_show(const info_module_t *module)
{
    info_output_object("ucx", NULL);
    info_output_string("version", "%s", ucp_get_version_string());
    if (module->folder[0] != '\0') {
        info_output_string("module", "%s/" INFO_MODULE_FILE, module->folder);
    }

    info_output_flag("module_loaded", module->component != NULL);
    info_output_close();
}

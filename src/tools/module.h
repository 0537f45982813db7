/* SPDX-License-Identifier: BSD-3-Clause */

/* The module as UCX loads it, or why UCX does not */

#ifndef INFO_MODULE_H_
#define INFO_MODULE_H_

#include <uct/api/uct.h>

#include <limits.h>

typedef struct {
    uct_component_h component; /* NULL unless it is loaded */
    char folder[PATH_MAX]; /* Empty if the file was not found */
    int needs_plugin_path; /* That is not one of UCX's own folders */
    int is_out_of_sight; /* Nor is it on UCX_PLUGIN_PATH now */
} info_module_t;


/* It is an error if the module is not loaded */
void info_module_load(info_module_t *module);


/* The folder to name in the UCX_PLUGIN_PATH of another UCX, such as a wheel's:
 * it holds our module and none of this UCX's own */
void info_module_folder_alone(const info_module_t *module, char *folder,
                              size_t size);


/* Writes UCX's version, and where the module is */
void info_module_show(const info_module_t *module);

#endif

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


/* Writes UCX's version, and where the module is */
void info_module_show(const info_module_t *module);

#endif

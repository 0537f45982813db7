/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "neighbours.h"

#include <string.h>


uct_component_h uct_ccbuf_abi_find_component(const char *name)
{
    uct_component_h component;

    ucs_list_for_each(component, &uct_components_list, list) {
        if (strcmp(component->name, name) == 0) {
            return component;
        }
    }

    return NULL;
}

ucs_config_parser_t *uct_ccbuf_abi_ucp_parser(const char *setting)
{
    ucs_config_global_list_entry_t *entry;
    ucs_config_field_t *field;

    ucs_list_for_each(entry, &ucs_config_global_list, list) {
        if (strcmp(entry->name, "UCP context") != 0) {
            continue;
        }

        for (field = entry->table; field->name != NULL; ++field) {
            if (strcmp(field->name, setting) == 0) {
                return &field->parser;
            }
        }
    }

    return NULL;
}

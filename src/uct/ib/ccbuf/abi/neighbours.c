/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "neighbours.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>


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

void uct_ccbuf_abi_for_each_component(void (*visit)(uct_component_h component))
{
    uct_component_h component;

    ucs_list_for_each(component, &uct_components_list, list) {
        visit(component);
    }
}

/*
 * A UCX that is loaded while another is in the global scope runs that one's
 * constructors once more. Each built-in transport then follows itself in its
 * list, and the next ucp_init() allocates without end. To mend the lists would
 * not do: libucs has been reset under its users too, and so has its log.
 */
void uct_ccbuf_abi_check_copies(void)
{
    uct_component_h self = uct_ccbuf_abi_find_component("self");
    Dl_info first        = {.dli_fname = "another"};

    if ((self == NULL) || ucs_list_is_empty(&self->tl_list) ||
        (self->tl_list.next->next != self->tl_list.next)) {
        return;
    }

    dladdr(self, &first);
    fprintf(stderr,
            "ccbuf ends this process, which would allocate without end: a "
            "second UCX was loaded while %s was in the global scope, and has "
            "damaged it; load the wheel's UCX first, or build both users on "
            "one UCX\n",
            first.dli_fname);
    _exit(EXIT_FAILURE);
}

ucs_config_field_t *
uct_ccbuf_abi_find_setting(ucs_config_field_t *table, const char *name)
{
    for (; table->name != NULL; ++table) {
        if (strcmp(table->name, name) == 0) {
            return table;
        }
    }

    return NULL;
}

ucs_config_parser_t *uct_ccbuf_abi_ucp_parser(const char *setting)
{
    ucs_config_global_list_entry_t *entry;
    ucs_config_field_t *field;

    ucs_list_for_each(entry, &ucs_config_global_list, list) {
        field = (strcmp(entry->name, "UCP context") == 0) ?
                        uct_ccbuf_abi_find_setting(entry->table, setting) :
                        NULL;
        if (field != NULL) {
            return &field->parser;
        }
    }

    return NULL;
}

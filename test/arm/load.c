/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * load LIBUCT: loads a UCX outside the global scope, as Python does, and has
 * each of its components list its domains.
 */

#include <uct/api/uct.h>

#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <unistd.h>

#define CALL(_name, ...) ((typeof(_name) *)dlsym(libuct, #_name))(__VA_ARGS__)


int main(int argc, char **argv)
{
    uct_component_attr_t attr = {
            .field_mask = UCT_COMPONENT_ATTR_FIELD_NAME |
                          UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    void *libuct = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    uct_component_h *components;
    unsigned count, i;

    if ((libuct == NULL) ||
        (CALL(uct_query_components, &components, &count) != UCS_OK)) {
        errx(1, "%s does not load", argv[1]);
    }

    printf("pages of %d bytes\n", getpagesize());
    for (i = 0; i < count; ++i) {
        if (CALL(uct_component_query, components[i], &attr) != UCS_OK) {
            errx(1, "a component does not answer");
        }

        printf("%s has %u domains\n", attr.name, attr.md_resource_count);
    }

    return 0;
}

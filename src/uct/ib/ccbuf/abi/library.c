/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const char *name;
    unsigned skip; /* Matches to pass over */
    char path[PATH_MAX];
} uct_ccbuf_library_search_t;


const void *uct_ccbuf_library_at(const void *address)
{
    Dl_info info;

    return (dladdr(address, &info) != 0) ? info.dli_fbase : NULL;
}

int uct_ccbuf_library_uses(void *handle, const void *libucs)
{
    return uct_ccbuf_library_at(dlsym(handle, "ucs_load_modules")) == libucs;
}

/* A hash or a suffix starts with a dash; a module's name goes on with _ */
static int
uct_ccbuf_library_match(struct dl_phdr_info *info, size_t size, void *arg)
{
    uct_ccbuf_library_search_t *search = arg;
    const char *file                   = basename(info->dlpi_name);
    size_t length                      = strlen(search->name);

    if ((strncmp(file, search->name, length) != 0) ||
        ((file[length] != '.') && (file[length] != '-')) ||
        (search->skip-- > 0)) {
        return 0;
    }

    snprintf(search->path, sizeof(search->path), "%s", info->dlpi_name);
    return 1;
}

/* One walk for each candidate, since dlopen() inside a walk may deadlock */
void *uct_ccbuf_library_open(const void *libucs, const char *name)
{
    uct_ccbuf_library_search_t search = {.name = name};
    unsigned tried                    = 0;
    void *handle;

    while (dl_iterate_phdr(uct_ccbuf_library_match, &search)) {
        handle = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        if (handle != NULL) {
            if (uct_ccbuf_library_uses(handle, libucs)) {
                return handle;
            }

            dlclose(handle);
        }

        search.skip = ++tried;
    }

    return NULL;
}

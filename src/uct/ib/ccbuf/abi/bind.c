/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "bind.h"

#include "library.h"

#include <ucs/debug/log_def.h>

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define UCT_CCBUF_BIND_COPY_STEP (1 << 30)


/* The module, as it lies in memory */
typedef struct {
    char *base;
    const Elf64_Dyn *dynamic;
    char *relro; /* The pages that the dynamic linker has made read-only */
    size_t relro_size;
} uct_ccbuf_image_t;


typedef struct {
    void *libuct; /* Its scope holds libucs and libucm too */

    /* There the dynamic linker is right, and knows better: it sees variables
     * that were copied into the program, and preloaded functions */
    int ucs_is_global;
    int uct_is_global;

    const char *missing;
} uct_ccbuf_binding_t;


static struct {
    pthread_mutex_t lock;
    const void *libucs;
    const char *missing;
    char path[PATH_MAX]; /* Of the module; the working folder may change */
} uct_ccbuf_bound = {.lock = PTHREAD_MUTEX_INITIALIZER};


static void uct_ccbuf_image_init(uct_ccbuf_image_t *image, char *base)
{
    const Elf64_Ehdr *header  = (const Elf64_Ehdr *)base;
    const Elf64_Phdr *segment = (const Elf64_Phdr *)(base + header->e_phoff);
    const size_t page_mask    = -(size_t)getpagesize();
    size_t start;
    unsigned i;

    *image = (uct_ccbuf_image_t){.base = base, .relro = base};
    for (i = 0; i < header->e_phnum; ++i, ++segment) {
        if (segment->p_type == PT_DYNAMIC) {
            image->dynamic = (const Elf64_Dyn *)(base + segment->p_vaddr);
        } else if (segment->p_type == PT_GNU_RELRO) {
            start             = segment->p_vaddr & page_mask;
            image->relro      = base + start;
            image->relro_size = ((segment->p_vaddr + segment->p_memsz) &
                                 page_mask) -
                                start;
        }
    }
}

/* 0 if there is no such entry */
static size_t uct_ccbuf_image_value(const uct_ccbuf_image_t *image, int tag)
{
    const Elf64_Dyn *entry;

    for (entry = image->dynamic; (entry != NULL) && (entry->d_tag != DT_NULL);
         ++entry) {
        if (entry->d_tag == tag) {
            return entry->d_un.d_val;
        }
    }

    return 0;
}

/* glibc adds the base to such an entry, unless the section is read-only */
static const void *
uct_ccbuf_image_table(const uct_ccbuf_image_t *image, int tag)
{
    size_t value = uct_ccbuf_image_value(image, tag);
    size_t base  = (uintptr_t)image->base;

    return image->base + ((value >= base) ? (value - base) : value);
}

/* Without UCX there is no log, and no telling whether plaintext would follow */
static void uct_ccbuf_image_protect(const uct_ccbuf_image_t *image, int access)
{
    if ((image->relro_size > 0) &&
        (mprotect(image->relro, image->relro_size, access) != 0)) {
        fprintf(stderr,
                "ccbuf ends this process, since it cannot bind to its UCX: "
                "mprotect() failed: %m; to run without it and in plaintext, "
                "set UCX_MODULES=^ccbuf\n");
        _exit(EXIT_FAILURE);
    }
}

/* On each processor that we build for, a relocation that names a symbol of UCX
 * is one word: the symbol's address plus the addend */
static void uct_ccbuf_bind_table(uct_ccbuf_binding_t *binding,
                                 const uct_ccbuf_image_t *image, int table_tag,
                                 int size_tag)
{
    const Elf64_Rela *entry  = uct_ccbuf_image_table(image, table_tag);
    const Elf64_Sym *symbols = uct_ccbuf_image_table(image, DT_SYMTAB);
    const char *names        = uct_ccbuf_image_table(image, DT_STRTAB);
    size_t count = uct_ccbuf_image_value(image, size_tag) / sizeof(*entry);
    const Elf64_Sym *symbol;
    const char *name;
    char *address;
    int is_uct;

    for (; count > 0; --count, ++entry) {
        symbol = &symbols[ELF64_R_SYM(entry->r_info)];
        name   = names + symbol->st_name;
        is_uct = strncmp(name, "uct_", 4) == 0;
        if ((symbol->st_shndx != SHN_UNDEF) ||
            (!is_uct && (strncmp(name, "ucs_", 4) != 0) &&
             (strncmp(name, "ucm_", 4) != 0))) {
            continue;
        }

        address = dlsym(binding->libuct, name);
        if (address == NULL) {
            binding->missing = name;
        } else if (!(is_uct ? binding->uct_is_global :
                              binding->ucs_is_global)) {
            *(char **)(image->base + entry->r_offset) = address +
                                                        entry->r_addend;
        }
    }
}

/* libuct stays open: UCX never unloads a module, whose threads may call it */
static const char *uct_ccbuf_bind_imports(const void *libucs, char *base)
{
    static const char uct_symbol[] = "uct_component_register";
    uct_ccbuf_binding_t binding    = {0};
    uct_ccbuf_image_t image;
    Dl_info caller;

    binding.libuct = uct_ccbuf_library_open(libucs, "libuct");
    if ((binding.libuct == NULL) && (dladdr(libucs, &caller) != 0)) {
        /* Enough to say what is missing */
        binding.libuct = dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    }

    binding.ucs_is_global = uct_ccbuf_library_uses(RTLD_DEFAULT, libucs);
    binding.uct_is_global = dlsym(RTLD_DEFAULT, uct_symbol) ==
                            dlsym(binding.libuct, uct_symbol);

    uct_ccbuf_image_init(&image, base);
    if (binding.ucs_is_global && binding.uct_is_global) {
        image.relro_size = 0; /* Nothing will be written */
    }

    uct_ccbuf_image_protect(&image, PROT_READ | PROT_WRITE);
    uct_ccbuf_bind_table(&binding, &image, DT_RELA, DT_RELASZ);
    uct_ccbuf_bind_table(&binding, &image, DT_JMPREL, DT_PLTRELSZ);
    uct_ccbuf_image_protect(&image, PROT_READ);
    return binding.missing;
}

int uct_ccbuf_bind(const void *libucs, const char **missing_p)
{
    Dl_info self;

    pthread_mutex_lock(&uct_ccbuf_bound.lock);
    if ((uct_ccbuf_bound.libucs == NULL) &&
        (dladdr(&uct_ccbuf_bound, &self) != 0)) {
        if (realpath(self.dli_fname, uct_ccbuf_bound.path) == NULL) {
            snprintf(uct_ccbuf_bound.path, sizeof(uct_ccbuf_bound.path), "%s",
                     self.dli_fname);
        }

        uct_ccbuf_bound.missing = uct_ccbuf_bind_imports(libucs,
                                                         self.dli_fbase);
        uct_ccbuf_bound.libucs  = libucs;
    }

    pthread_mutex_unlock(&uct_ccbuf_bound.lock);
    *missing_p = uct_ccbuf_bound.missing;
    return uct_ccbuf_bound.libucs == libucs;
}

/* Returns a file in memory, or -1 with errno set */
static int uct_ccbuf_bind_copy_file(const char *path)
{
    int source = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t sent;
    int copy;

    if (source < 0) {
        return -1;
    }

    copy = memfd_create(basename(path), MFD_CLOEXEC);
    if (copy >= 0) {
        do {
            sent = sendfile(copy, source, NULL, UCT_CCBUF_BIND_COPY_STEP);
        } while (sent > 0);

        if (sent < 0) {
            close(copy);
            copy = -1;
        }
    }

    close(source);
    return copy;
}

/* The dynamic linker loads a file only once, and knows it by its name too. So
 * the descriptor stays open, and no later file gets that name. */
void *uct_ccbuf_bind_load_again(void)
{
    int copy     = uct_ccbuf_bind_copy_file(uct_ccbuf_bound.path);
    void *handle = NULL;
    const char *cause;
    char path[32];

    if (copy < 0) {
        cause = strerror(errno);
    } else {
        snprintf(path, sizeof(path), "/proc/self/fd/%d", copy);
        handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
        if (handle != NULL) {
            return handle;
        }

        cause = dlerror();
        close(copy);
    }

    ucs_warn("ccbuf stays out of this process's second UCX, since a copy of %s "
             "cannot be loaded from memory: %s; put a copy of that file in the "
             "ucx folder of each UCX, and unset UCX_PLUGIN_PATH",
             uct_ccbuf_bound.path, cause);
    return NULL;
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "silent.h"

#include <ucs/datastruct/khash.h>
#include <ucs/sys/compiler_def.h>

#define UCT_CCBUF_SILENT_SLOTS 1024


/* All is atomic. A slot has the hash of a name, or 0. */
static struct {
    uct_ccbuf_time_t added_at;
    uint64_t slots[UCT_CCBUF_SILENT_SLOTS];
} uct_ccbuf_silent;


static uint64_t uct_ccbuf_silent_hash(const char *name)
{
    return UCS_BIT(32) | kh_str_hash_func(name);
}

static uint64_t *uct_ccbuf_silent_slot(const char *name)
{
    return &uct_ccbuf_silent.slots[uct_ccbuf_silent_hash(name) %
                                   UCT_CCBUF_SILENT_SLOTS];
}

void uct_ccbuf_silent_add(const char *name)
{
    __atomic_store_n(&uct_ccbuf_silent.added_at, uct_ccbuf_now(),
                     __ATOMIC_RELAXED);
    __atomic_store_n(uct_ccbuf_silent_slot(name), uct_ccbuf_silent_hash(name),
                     __ATOMIC_RELAXED);
}

void uct_ccbuf_silent_remove(const char *name)
{
    __atomic_store_n(uct_ccbuf_silent_slot(name), 0, __ATOMIC_RELAXED);
}

int uct_ccbuf_silent_has(const char *name)
{
    return __atomic_load_n(uct_ccbuf_silent_slot(name), __ATOMIC_RELAXED) ==
           uct_ccbuf_silent_hash(name);
}

void uct_ccbuf_silent_expire(uct_ccbuf_time_t age)
{
    unsigned i;

    if (uct_ccbuf_now() >
        (__atomic_load_n(&uct_ccbuf_silent.added_at, __ATOMIC_RELAXED) + age)) {
        for (i = 0; i < UCT_CCBUF_SILENT_SLOTS; ++i) {
            __atomic_store_n(&uct_ccbuf_silent.slots[i], 0, __ATOMIC_RELAXED);
        }
    }
}

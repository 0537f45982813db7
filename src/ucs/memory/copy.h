/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Copies into and out of shared memory. The other side of that memory may
 * change it at any moment, so a copy out must really happen, and happen once.
 */

#ifndef UCS_CCBUF_COPY_H_
#define UCS_CCBUF_COPY_H_

#include <ucs/sys/compiler_def.h>

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* memcpy, with the shortest messages kept out of libc's size dispatch */
static UCS_F_ALWAYS_INLINE void
ucs_copy(void *dest, const void *source, size_t length)
{
    const char *from = (const char *)source;
    char *to         = (char *)dest;

    if ((length - 8) <= 8) {
        memcpy(to, from, 8);
        memcpy(to + length - 8, from + length - 8, 8);
    } else if ((length - 16) <= 16) {
        memcpy(to, from, 16);
        memcpy(to + length - 16, from + length - 16, 16);
    } else if (length > 0) {
        memcpy(to, from, length);
    }
}

/* The barrier stops the compiler from reading the source in the copy's place */
static UCS_F_ALWAYS_INLINE void
ucs_copy_from_shared(void *dest, const void *shared, size_t length)
{
    ucs_copy(dest, shared, length);
    __asm__ volatile("" : : "r"(dest) : "memory");
}

#endif

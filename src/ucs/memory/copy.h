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

/* libc copies this much with vector instructions, and not with rep movsb */
#define UCS_COPY_VECTOR_MAX 2048


/*
 * On AMD's Zen 3 and 4, rep movsb is several times slower if the destination is
 * a few bytes further into its page than the source. That is just how a large
 * malloc lies against our page-aligned staging. On Intel's cores it is the
 * other way round, and the pieces would halve the bandwidth.
 */
static inline void ucs_copy_long(char *to, const char *from, size_t length)
{
#ifdef __x86_64__
    if ((((((uintptr_t)to - (uintptr_t)from) % 4096) - 1) < 63) &&
        __builtin_cpu_is("amd")) {
        for (; length > UCS_COPY_VECTOR_MAX; length -= UCS_COPY_VECTOR_MAX) {
            size_t piece = UCS_COPY_VECTOR_MAX;

            /* The compiler would turn a known length into rep movs itself */
            __asm__("" : "+r"(piece));
            memcpy(to, from, piece);
            to += piece;
            from += piece;
        }
    }
#endif

    memcpy(to, from, length);
}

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
    } else if (length > UCS_COPY_VECTOR_MAX) {
        ucs_copy_long(to, from, length);
    } else if (length > 0) {
        memcpy(to, from, length);
    }
}

/* Up to 64 bytes, with no call, so that the caller need save no registers */
static UCS_F_ALWAYS_INLINE void
ucs_copy_tiny(void *dest, const void *source, size_t length)
{
    const char *from = (const char *)source;
    char *to         = (char *)dest;

    if (length == 0) {
        return;
    }

    if (length > 32) {
        memcpy(to, from, 32);
        memcpy(to + length - 32, from + length - 32, 32);
    } else if (length > 16) {
        memcpy(to, from, 16);
        memcpy(to + length - 16, from + length - 16, 16);
    } else if (length >= 8) {
        memcpy(to, from, 8);
        memcpy(to + length - 8, from + length - 8, 8);
    } else if (length >= 4) {
        memcpy(to, from, 4);
        memcpy(to + length - 4, from + length - 4, 4);
    } else {
        to[0]          = from[0];
        to[length / 2] = from[length / 2];
        to[length - 1] = from[length - 1];
    }
}

/*
 * Into memory that its owner may be watching. Copies may write some bytes
 * twice, and undo the change of an owner that has already seen a flag. So what
 * has the size of a flag is one store.
 */
static inline void
ucs_copy_to_watched(void *dest, const void *source, size_t length)
{
    switch (length) {
    case sizeof(uint8_t):
        memcpy(dest, source, sizeof(uint8_t));
        break;
    case sizeof(uint16_t):
        memcpy(dest, source, sizeof(uint16_t));
        break;
    case sizeof(uint32_t):
        memcpy(dest, source, sizeof(uint32_t));
        break;
    case sizeof(uint64_t):
        memcpy(dest, source, sizeof(uint64_t));
        break;
    default:
        ucs_copy(dest, source, length);
        break;
    }
}

#ifdef __x86_64__
/* In whole cache lines of the destination, and in rising order */
static inline __attribute__((target("avx512f"))) void
ucs_copy_lines(char *to, const char *from, size_t length)
{
    typedef char __attribute__((vector_size(64))) line_t;
    size_t head = -(uintptr_t)to % sizeof(line_t);
    line_t first, second;

    ucs_copy_tiny(to, from, head);
    for (to += head, from += head, length -= head;
         length >= (2 * sizeof(line_t)); length -= 2 * sizeof(line_t)) {
        memcpy(&first, from, sizeof(line_t));
        memcpy(&second, from + sizeof(line_t), sizeof(line_t));

        /* The compiler would turn the loop into a call of memcpy */
        __asm__("" : "+v"(first), "+v"(second));
        memcpy(to, &first, sizeof(line_t));
        memcpy(to + sizeof(line_t), &second, sizeof(line_t));
        to += 2 * sizeof(line_t);
        from += 2 * sizeof(line_t);
    }

    ucs_copy(to, from, length);
}
#endif

/*
 * For a tile, and for a chunk that comes from the NIC. There AMD's cores with
 * 64-byte vectors do better with a loop than with rep movsb, most of all if a
 * side is not in the cache. Stores that bypass the cache cost a tile a third of
 * its rate, so none is used. It may also stand for ucs_copy_to_watched() and
 * ucs_copy_from_shared().
 */
static inline void ucs_copy_bulk(void *dest, const void *source, size_t length)
{
#ifdef __x86_64__
    if ((length > UCS_COPY_VECTOR_MAX) && __builtin_cpu_is("amd") &&
        __builtin_cpu_supports("avx512f")) {
        ucs_copy_lines((char *)dest, (const char *)source, length);
    } else
#endif
    {
        ucs_copy_to_watched(dest, source, length);
    }

    __asm__ volatile("" : : "r"(dest) : "memory");
}

/*
 * Before other work, for a copy that follows it. The processor's own prefetcher
 * stops at the end of a page, so this starts it on each one. To ask for every
 * line would take as long as the copy.
 */
static inline void ucs_copy_prefetch(const void *address, size_t length)
{
    const size_t page = 4096, line = 64, lines = 8;
    size_t offset, i;

    for (i = 0; i < (lines * line); i += line) {
        for (offset = i; offset < length; offset += page) {
            __builtin_prefetch((const char *)address + offset, 0, 2);
        }
    }
}

/* Into or out of shared memory. A short sealed packet has 33 to 64 bytes. */
static UCS_F_ALWAYS_INLINE void
ucs_copy_packet(void *dest, const void *source, size_t length)
{
    if ((length - 33) < 32) {
        ucs_copy_tiny(dest, source, length);
    } else {
        ucs_copy(dest, source, length);
    }

    __asm__ volatile("" : : "r"(dest) : "memory");
}

/* The barrier stops the compiler from reading the source in the copy's place */
static UCS_F_ALWAYS_INLINE void
ucs_copy_from_shared(void *dest, const void *shared, size_t length)
{
    ucs_copy(dest, shared, length);
    __asm__ volatile("" : : "r"(dest) : "memory");
}

#endif

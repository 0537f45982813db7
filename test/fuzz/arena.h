/* SPDX-License-Identifier: BSD-3-Clause */

/* Private buffers between guards, some of them registered with a domain */

#ifndef FUZZ_ARENA_H_
#define FUZZ_ARENA_H_

#include <uct/api/uct.h>

#define ARENA_BUFFER_SIZE (40ul << 10)

typedef enum {
    ARENA_OPEN, /* Peers may do anything to it */
    ARENA_READ_ONLY, /* They may only get; it is also the source of sends */
    ARENA_LOCAL, /* They may do nothing; it is the target of gets */
    ARENA_BUFFERS
} arena_role_t;

typedef struct {
    char *address;
    uct_mem_h memh;
    uct_rkey_t rkey;
    uint64_t token;
} arena_buffer_t;

typedef struct {
    arena_buffer_t buffers[ARENA_BUFFERS];
} arena_t;

void arena_init(arena_t *arena, uct_md_h md);

/* Only this much of the open buffer and of the local one may have changed */
void arena_check(arena_t *arena, size_t open_length, size_t local_length);

#endif

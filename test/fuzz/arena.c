/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "arena.h"

#include <uct/ib/ccbuf/base/md.h>
#include "node.h"

#define GUARD_SIZE 4096ul
#define FILL       0xa5

void arena_init(arena_t *arena, uct_md_h md)
{
    static const unsigned access[ARENA_BUFFERS] = {
            [ARENA_OPEN]      = UCT_MD_MEM_ACCESS_ALL,
            [ARENA_READ_ONLY] = UCT_MD_MEM_ACCESS_LOCAL_READ |
                                UCT_MD_MEM_ACCESS_REMOTE_GET,
            [ARENA_LOCAL] = UCT_MD_MEM_ACCESS_LOCAL_READ |
                            UCT_MD_MEM_ACCESS_LOCAL_WRITE};
    size_t size = GUARD_SIZE + ARENA_BUFFER_SIZE + GUARD_SIZE;
    const uct_ccbuf_memh_t *memh;
    arena_buffer_t *buffer;
    unsigned role;
    char *memory;

    for (role = 0; role < ARENA_BUFFERS; ++role) {
        memory = malloc(size);
        REQUIRE(memory != NULL);
        buffer          = &arena->buffers[role];
        buffer->address = (char *)memset(memory, FILL, size) + GUARD_SIZE;
        CHECK(uct_md_mem_reg(md, buffer->address, ARENA_BUFFER_SIZE,
                             access[role], &buffer->memh));

        /* An unpacked key is the address of just such a structure */
        memh          = buffer->memh;
        buffer->rkey  = (uct_rkey_t)&memh->key;
        buffer->token = memh->key.region.token;
    }
}

/* The bytes are all equal if they match themselves one further on */
static int is_untouched(const char *start, size_t length)
{
    return ((uint8_t)*start == FILL) && !memcmp(start, start + 1, length - 1);
}

void arena_check(arena_t *arena, size_t open_length, size_t local_length)
{
    const size_t writable[ARENA_BUFFERS] = {
            [ARENA_OPEN] = open_length, [ARENA_LOCAL] = local_length};
    unsigned role;
    char *address;

    for (role = 0; role < ARENA_BUFFERS; ++role) {
        address = arena->buffers[role].address;
        REQUIRE(is_untouched(address - GUARD_SIZE, GUARD_SIZE));
        REQUIRE(is_untouched(address + writable[role],
                             ARENA_BUFFER_SIZE - writable[role] + GUARD_SIZE));
        memset(address, FILL, writable[role]);
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "limit.h"
#include "bare_cipher.h"
#include "threads.h"
#include "timed_stream.h"
#include "uct_ifaces.h"
#include "work_clock.h"

#include <ucs/memory/copy.h>
#include <ucs/sys/math.h>

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#define CHUNK          (128ul << 10)
#define SLOTS          4 /* Twice what a 400 Gb/s link has in flight */
#define LEAST_TILE     (8ul << 10)
#define LIBRARY_TRIALS 8
#define NIC_PAUSE_USEC 20
#define LINE           _Alignas(128)

typedef void (*copy_t)(char *to, const char *from, size_t length);

typedef struct {
    _Alignas(4096) char data[CHUNK];
    uint8_t tags[CHUNK / LEAST_TILE][BARE_TAG_SIZE];
} chunk_t;

/* Staging, and how many chunks each of the three parties has finished */
typedef struct {
    chunk_t out[SLOTS], in[SLOTS];
    LINE atomic_ulong filled;
    LINE atomic_ulong moved;
    LINE atomic_ulong emptied;
    LINE atomic_int is_over;
} wire_t;

typedef struct {
    size_t tile;
    copy_t copy_out; /* To staging, or to the user */
} way_t;

static _Alignas(4096) char tile[CHUNK];
static pthread_t nic;
static const way_t *way;
static wire_t *wire;
static bare_cipher_t cipher;
static bare_nonce_t nonce;
static int is_sender, is_sealed;

static void copy_cached(char *to, const char *from, size_t length)
{
    ucs_copy_from_shared(to, from, length);
}

#ifdef __x86_64__
static __attribute__((target("avx"))) void
copy_streaming(char *to, const char *from, size_t length)
{
    size_t offset = ucs_min(-(uintptr_t)to % sizeof(__m256i), length);

    memcpy(to, from, offset);
    for (; (offset + sizeof(__m256i)) <= length; offset += sizeof(__m256i)) {
        _mm256_stream_si256((void *)(to + offset),
                            _mm256_loadu_si256((const void *)(from + offset)));
    }

    memcpy(to + offset, from + offset, length - offset);
}
#endif

static void send_chunk(chunk_t *chunk, const char *data, size_t length)
{
    size_t offset, part;

    for (offset = 0; offset < length; offset += part) {
        part = ucs_min(length - offset, way->tile);
        if (is_sealed) {
            nonce += BARE_NONCE_STEP;
            pair_expect("sealing",
                        cipher.seal(&nonce, tile, data + offset, part,
                                    chunk->tags[offset / way->tile]));
        }

        way->copy_out(chunk->data + offset, is_sealed ? tile : (data + offset),
                      part);
    }
}

static void receive_chunk(chunk_t *chunk, char *data, size_t length)
{
    size_t offset, part;

    for (offset = 0; offset < length; offset += part) {
        part = ucs_min(length - offset, way->tile);
        if (is_sealed) {
            copy_cached(tile, chunk->data + offset, part);
            nonce += BARE_NONCE_STEP;
            pair_expect("opening",
                        cipher.open(&nonce, tile, part,
                                    chunk->tags[offset / way->tile]));
        }

        way->copy_out(data + offset, is_sealed ? tile : (chunk->data + offset),
                      part);
    }
}

static void move(char *buffer, size_t size, uint64_t count)
{
    atomic_ulong *done = is_sender ? &wire->filled : &wire->emptied;
    size_t offset, length;

    for (; count > 0; --count) {
        for (offset = 0; offset < size; offset += length) {
            while (*done == (wire->moved + (is_sender ? SLOTS : 0))) {
                stream_poll();
            }

            work_clock_busy();
            length = ucs_min(size - offset, CHUNK);
            if (is_sender) {
                send_chunk(&wire->out[*done % SLOTS], buffer + offset, length);
            } else {
                receive_chunk(&wire->in[*done % SLOTS], buffer + offset,
                              length);
            }

            /* A locked instruction, which also drains streaming stores */
            ++*done;
        }
    }
}

static void *run_nic(void *arg)
{
    uint64_t next;

    prctl(PR_SET_TIMERSLACK, 1000);
    while (!wire->is_over) {
        next = wire->moved;
        if ((next < wire->filled) && (next < (wire->emptied + SLOTS))) {
            memcpy(&wire->in[next % SLOTS], &wire->out[next % SLOTS],
                   sizeof(chunk_t));
            ++wire->moved;
        } else {
            usleep(NIC_PAUSE_USEC);
        }
    }

    return NULL;
}

static void choose(void *arg)
{
    way = arg;
}

static void add_ways(const char *name, copy_t copy_out)
{
    static const size_t tiles[] = {CHUNK, 32 << 10, 16 << 10, LEAST_TILE};
    static way_t ways[STREAM_MAX_WAYS], *next = ways;
    stream_way_t added = {.move = move, .choose = choose};
    size_t i;

    for (i = 0; i < (is_sealed ? ucs_static_array_size(tiles) : 1); ++i) {
        *next     = (way_t){tiles[i], copy_out};
        added.arg = next++;
        snprintf(added.name, sizeof(added.name), "limit_%s_%zuk", name,
                 tiles[i] >> 10);
        stream_add(&added);
    }
}

static void find_fastest_library(const char *name)
{
    bare_cipher_t libraries[BARE_MAX_LIBRARIES];
    unsigned count = bare_cipher_list(name, libraries);
    double least   = INFINITY, nsec;
    unsigned i;

    for (i = 0; i < (LIBRARY_TRIALS * count); ++i) {
        nsec = bare_cipher_time(&libraries[i % count], 2 * LEAST_TILE);
        if (nsec < least) {
            least  = nsec;
            cipher = libraries[i % count];
        }
    }
}

void limit_init(const char *mode)
{
    wire      = stream_share(sizeof(*wire));
    is_sealed = strcmp(mode, "open") != 0;
    if (is_sealed) {
        find_fastest_library(mode);
    }
}

void limit_start(int sends)
{
    is_sender = sends;
    add_ways("cached", copy_cached);
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx")) {
        add_ways("streaming", copy_streaming);
    }
#endif

    pair_expect("starting the NIC's thread",
                !is_sender || (!pthread_create(&nic, NULL, run_nic, NULL) &&
                               !pthread_setname_np(nic, THREAD_SIMULATOR)));
}

void limit_stop(void)
{
    if (is_sender) {
        wire->is_over = 1;
        pthread_join(nic, NULL);
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One copy between the user's memory and staging, with its cipher. A job holds
 * all that the copy needs, its nonces included, so any thread may run it.
 *
 * A sealed chunk is cut into tiles that stay in the first-level cache, each
 * with a tag of its own. The cipher sees private memory only. A tile that goes
 * out is encrypted into a scratch buffer and copied from there. One that comes
 * in is copied to the scratch buffer, and reaches the user only once its tag is
 * verified.
 *
 * GPU memory takes one copy for the whole chunk. If that is sealed, the copy
 * goes to or from a private buffer, which takes the place of the user's memory.
 */

#ifndef UCT_CCBUF_COPY_JOB_H_
#define UCT_CCBUF_COPY_JOB_H_

#include "gpu.h"

#include <ucs/datastruct/list.h>
#include <ucs/memory/region.h>

/* Both ends must cut a chunk alike, so these are part of the wire format */
#define UCT_CCBUF_MAX_TILES 16
#define UCT_CCBUF_MIN_TILE  (16ul << 10)
#define UCT_CCBUF_MAX_TILE  (1ul << 20)

#define UCT_CCBUF_MAX_CHUNK (UCT_CCBUF_MAX_TILES * UCT_CCBUF_MAX_TILE)

/* The counter, and the longest tag for each tile */
#define UCT_CCBUF_MAX_CHUNK_SEAL (8 + (UCT_CCBUF_MAX_TILES * 32))

/* Of the pool */
#define UCT_CCBUF_MAX_COPY_THREADS 32


/* Who runs a job. The cipher keeps a context for each, so that it stays in that
 * core's cache. */
enum {
    UCT_CCBUF_RUNNER_LOCKED = 0, /* Whoever holds the iface's lock */
    UCT_CCBUF_RUNNER_HELPER = 1, /* Owner or progress thread, without it */
    UCT_CCBUF_RUNNER_POOL   = UCT_CCBUF_RUNNER_HELPER + 2,
    UCT_CCBUF_RUNNER_LAST   = UCT_CCBUF_RUNNER_POOL + UCT_CCBUF_MAX_COPY_THREADS
};


typedef struct uct_ccbuf_copy_job uct_ccbuf_copy_job_t;


/* A job on its way through the cipher */
typedef struct {
    const uct_ccbuf_copy_job_t *job;
    void *context; /* The cipher's own */
    void *scratch; /* Private; holds UCT_CCBUF_MAX_TILE bytes */
    unsigned index; /* Of the tile */
    size_t length; /* Of the tile */
    void *user; /* The tile's place in the user's memory */
    int is_sealed; /* Whether the cipher succeeded on the tile */
} uct_ccbuf_tile_t;


/* How the layer above lends its cipher to a job */
typedef struct {
    /* Sets context and scratch. Returns whether it succeeded. */
    int (*begin)(uct_ccbuf_tile_t *tile, unsigned runner);

    /* Encrypts a tile from the user's memory to scratch, and sets is_sealed. It
     * keeps to the rules of guard.h. */
    ucs_guard_func_t seal;

    /* Decrypts a tile in scratch. Returns whether it is authentic. */
    int (*open)(const uct_ccbuf_tile_t *tile);

    /* After every begin, even one that failed */
    void (*end)(uct_ccbuf_tile_t *tile, int is_whole);
} uct_ccbuf_copy_cipher_t;


/* Its maker sets the first two groups of fields, and zeros the rest */
struct uct_ccbuf_copy_job {
    void *user;
    void *staging;
    size_t length; /* At most UCT_CCBUF_MAX_CHUNK, if there is a cipher */
    int is_to_user;
    int is_on_gpu; /* The user's memory */
    uct_ccbuf_gpu_t *gpu; /* Then its domain's, or NULL if that has none */

    /* Set if a peer named the user's memory, so that access must be checked */
    ucs_region_table_t *regions;
    uint64_t token;
    size_t checked_length; /* From user on; at least length */

    /* Set by crypto/channel.h on a sealed link */
    const uct_ccbuf_copy_cipher_t *cipher;
    void *stream;
    uint64_t counter;
    void *seal;

    /* The outcome, once it is done. After a refusal or a forgery the user's
     * memory may hold the first tiles, which were authentic. */
    ucs_region_result_t result; /* Of the checked access, or the GPU's copy */
    int is_forged;

    int is_done; /* Atomic */
    int is_waiting; /* In a queue, under that queue's lock */
    ucs_list_link_t in_queue;
};


/* Runs the job on this thread, and marks it done */
void uct_ccbuf_copy_job_run(uct_ccbuf_copy_job_t *job, unsigned runner);


/* Once this is true, no other thread touches the job again */
static inline int uct_ccbuf_copy_job_is_done(const uct_ccbuf_copy_job_t *job)
{
    return __atomic_load_n(&job->is_done, __ATOMIC_ACQUIRE);
}

/* Of all but the last tile of a chunk: the least power of two that will do */
static inline size_t uct_ccbuf_tile_size(size_t chunk_length)
{
    size_t size = UCT_CCBUF_MIN_TILE;

    while ((size * UCT_CCBUF_MAX_TILES) < chunk_length) {
        size *= 2;
    }

    return size;
}

/* An empty chunk has one tile, so that it too has a tag */
static inline unsigned uct_ccbuf_tile_count(size_t chunk_length)
{
    return (chunk_length == 0) ?
                   1 :
                   (((chunk_length - 1) / uct_ccbuf_tile_size(chunk_length)) +
                    1);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The cipher contexts that an iface lends to the threads that run its copy
 * jobs. They lie in its secret pages, so a pool thread owns no key: all are
 * wiped with the iface, and a link's key as soon as the link closes.
 *
 * Each runner has one of its own, made at its first job. If that fails it
 * shares another's, and the first always exists.
 */

#ifndef UCT_CCBUF_CHUNK_CONTEXTS_H_
#define UCT_CCBUF_CHUNK_CONTEXTS_H_

#include "cipher.h"

#include <uct/ib/ccbuf/mem/copy_job.h>
#include <ucs/memory/spin.h>


/* Each has cache lines of its own */
typedef struct __attribute__((aligned(64))) {
    ucs_spin_t lock; /* Of the other fields; held for a whole job */
    int was_tried; /* Making it, which is done once */
    void *scratch; /* For one tile. NULL until the context is made. */
    const void *stream; /* Atomic. Whose key aead holds, or NULL. */
    uint64_t epoch; /* Of that key */
    uint8_t key[UCT_CCBUF_CIPHER_KEY_SIZE]; /* On its way into aead */
    uct_ccbuf_aead_t aead;
} uct_ccbuf_chunk_context_t;


typedef struct {
    uct_ccbuf_cipher_t cipher;
    uct_ccbuf_chunk_context_t of_runner[UCT_CCBUF_RUNNER_LAST];
} uct_ccbuf_chunk_contexts_t;


/* On zeros. Logs why it fails; cleanup must still follow. */
ucs_status_t uct_ccbuf_chunk_contexts_init(uct_ccbuf_chunk_contexts_t *contexts,
                                           uct_ccbuf_cipher_t cipher);


void uct_ccbuf_chunk_contexts_cleanup(uct_ccbuf_chunk_contexts_t *contexts);


/* From any thread. The caller must put its own stream's key in, or wipe the one
 * that is there, before it releases the context's lock. */
uct_ccbuf_chunk_context_t *
uct_ccbuf_chunk_contexts_take(uct_ccbuf_chunk_contexts_t *contexts,
                              unsigned runner);


void uct_ccbuf_chunk_context_wipe(uct_ccbuf_chunk_context_t *context);


/* Wipes the keys of a stream that has no more jobs */
void uct_ccbuf_chunk_contexts_forget(uct_ccbuf_chunk_contexts_t *contexts,
                                     const void *stream);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "chunk_contexts.h"

#include <ucs/debug/log_def.h>

#include <string.h>
#include <sys/mman.h>


/* Only the pages that tiles reach take memory: four, with the usual chunks */
static ucs_status_t
uct_ccbuf_chunk_context_make(uct_ccbuf_chunk_context_t *context,
                             uct_ccbuf_cipher_t cipher)
{
    void *scratch = mmap(NULL, UCT_CCBUF_MAX_TILE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ucs_status_t status;

    context->was_tried = 1;
    if (scratch == MAP_FAILED) {
        ucs_error("mmap() of a buffer for the cipher failed: %m");
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_ccbuf_aead_init(&context->aead, cipher);
    if (status != UCS_OK) {
        munmap(scratch, UCT_CCBUF_MAX_TILE);
        return status;
    }

    /* Neighbours would merge into one huge page */
    madvise(scratch, UCT_CCBUF_MAX_TILE, MADV_NOHUGEPAGE);
    context->scratch = scratch;
    return UCS_OK;
}

ucs_status_t uct_ccbuf_chunk_contexts_init(uct_ccbuf_chunk_contexts_t *contexts,
                                           uct_ccbuf_cipher_t cipher)
{
    contexts->cipher = cipher;
    return uct_ccbuf_chunk_context_make(&contexts->of_runner[0], cipher);
}

void uct_ccbuf_chunk_contexts_cleanup(uct_ccbuf_chunk_contexts_t *contexts)
{
    uct_ccbuf_chunk_context_t *context;

    ucs_carray_for_each(context, contexts->of_runner, UCT_CCBUF_RUNNER_LAST)
    {
        if (context->scratch != NULL) {
            munmap(context->scratch, UCT_CCBUF_MAX_TILE);
            uct_ccbuf_aead_cleanup(&context->aead);
            explicit_bzero(context, sizeof(*context));
        }
    }
}

uct_ccbuf_chunk_context_t *
uct_ccbuf_chunk_contexts_take(uct_ccbuf_chunk_contexts_t *contexts,
                              unsigned runner)
{
    uct_ccbuf_chunk_context_t *context;
    unsigned turns = 0;
    unsigned tries;

    for (tries = 0;; ++tries) {
        context =
                &contexts->of_runner[(runner + tries) % UCT_CCBUF_RUNNER_LAST];
        if (!ucs_spin_try(&context->lock)) {
            ucs_spin_wait(&turns);
        } else if ((context->scratch != NULL) ||
                   ((tries == 0) && !context->was_tried &&
                    (uct_ccbuf_chunk_context_make(context, contexts->cipher) ==
                     UCS_OK))) {
            return context;
        } else {
            ucs_spin_release(&context->lock);
        }
    }
}

void uct_ccbuf_chunk_context_wipe(uct_ccbuf_chunk_context_t *context)
{
    explicit_bzero(context->key, sizeof(context->key));
    uct_ccbuf_aead_set_key(&context->aead, context->key);
    __atomic_store_n(&context->stream, NULL, __ATOMIC_RELAXED);
}

void uct_ccbuf_chunk_contexts_forget(uct_ccbuf_chunk_contexts_t *contexts,
                                     const void *stream)
{
    uct_ccbuf_chunk_context_t *context;
    unsigned turns = 0;

    /* If another stream's job has the context, it is about to replace the key
     */
    ucs_carray_for_each(context, contexts->of_runner, UCT_CCBUF_RUNNER_LAST)
    {
        while (__atomic_load_n(&context->stream, __ATOMIC_RELAXED) == stream) {
            if (!ucs_spin_try(&context->lock)) {
                ucs_spin_wait(&turns);
                continue;
            }

            if (context->stream == stream) {
                uct_ccbuf_chunk_context_wipe(context);
            }

            ucs_spin_release(&context->lock);
        }
    }
}

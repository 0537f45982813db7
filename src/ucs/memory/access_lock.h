/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A lock for many readers and a rare writer. Readers on different cores mostly
 * count themselves in different cache lines, so they do not slow each other.
 * A waiting writer keeps new readers out, so a reader must not take it twice.
 * Zeros are a free lock.
 */

#ifndef UCS_CCBUF_ACCESS_LOCK_H_
#define UCS_CCBUF_ACCESS_LOCK_H_

#include "spin.h"

#include <stdint.h>

#define UCS_ACCESS_LOCK_COUNTS 16

/* What glibc leaves between two stacks, on Arm whatever the size of a page */
#ifdef __x86_64__
#define UCS_ACCESS_LOCK_GUARD 4096
#else
#define UCS_ACCESS_LOCK_GUARD 65536
#endif


/* Two lines apart, since processors fetch them in pairs */
typedef struct {
    int readers;
    char padding[128 - sizeof(int)];
} ucs_access_count_t;


/* A reader counts itself and then looks for a writer, and a writer shows itself
 * and then looks for readers. So one sees the other. */
typedef struct {
    ucs_access_count_t counts[UCS_ACCESS_LOCK_COUNTS];
    int has_writer;
} ucs_access_lock_t;


/* Returns what the release needs, or NULL if there is a writer */
static UCS_F_ALWAYS_INLINE ucs_access_count_t *
ucs_access_lock_try_read(ucs_access_lock_t *lock)
{
    /* Threads' stacks, with their variables, lie an odd number of guards apart
     */
    static __thread char anchor __attribute__((tls_model("initial-exec")));
    ucs_access_count_t *count =
            &lock->counts[((uintptr_t)&anchor / UCS_ACCESS_LOCK_GUARD) %
                          UCS_ACCESS_LOCK_COUNTS];

    __atomic_add_fetch(&count->readers, 1, __ATOMIC_SEQ_CST);
    if (ucs_likely(!__atomic_load_n(&lock->has_writer, __ATOMIC_SEQ_CST))) {
        return count;
    }

    __atomic_sub_fetch(&count->readers, 1, __ATOMIC_RELAXED);
    return NULL;
}

static UCS_F_ALWAYS_INLINE void
ucs_access_lock_await_writer(const ucs_access_lock_t *lock)
{
    unsigned turns = 0;

    while (__atomic_load_n(&lock->has_writer, __ATOMIC_RELAXED)) {
        ucs_spin_wait(&turns);
    }
}

static UCS_F_ALWAYS_INLINE ucs_access_count_t *
ucs_access_lock_read(ucs_access_lock_t *lock)
{
    ucs_access_count_t *count;

    while ((count = ucs_access_lock_try_read(lock)) == NULL) {
        ucs_access_lock_await_writer(lock);
    }

    return count;
}

static UCS_F_ALWAYS_INLINE void
ucs_access_lock_end_read(ucs_access_count_t *count)
{
    __atomic_sub_fetch(&count->readers, 1, __ATOMIC_RELEASE);
}

static UCS_F_ALWAYS_INLINE void ucs_access_lock_write(ucs_access_lock_t *lock)
{
    unsigned turns = 0;
    unsigned i;

    while (__atomic_exchange_n(&lock->has_writer, 1, __ATOMIC_SEQ_CST)) {
        ucs_access_lock_await_writer(lock);
    }

    for (i = 0; i < UCS_ACCESS_LOCK_COUNTS; ++i) {
        while (__atomic_load_n(&lock->counts[i].readers, __ATOMIC_SEQ_CST) !=
               0) {
            ucs_spin_wait(&turns);
        }
    }
}

static UCS_F_ALWAYS_INLINE void
ucs_access_lock_end_write(ucs_access_lock_t *lock)
{
    __atomic_store_n(&lock->has_writer, 0, __ATOMIC_RELEASE);
}

#endif

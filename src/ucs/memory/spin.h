/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Waiting for another thread that needs only microseconds, unless it has lost
 * its core. Nothing here allocates or needs setting up: zeros are a free lock.
 */

#ifndef UCS_CCBUF_SPIN_H_
#define UCS_CCBUF_SPIN_H_

#include <ucs/sys/compiler_def.h>

#include <sched.h>
#include <unistd.h>

#define UCS_SPIN_PAUSES 128
#define UCS_SPIN_YIELDS 1024


typedef struct {
    int is_held;
} ucs_spin_t;


static UCS_F_ALWAYS_INLINE void ucs_spin_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* "yield" takes no time on a core without SMT */
#endif
}

/* One turn of a wait, counted from 0. In the end it sleeps, since a yield does
 * nothing for a thread of lower priority. */
static UCS_F_ALWAYS_INLINE void ucs_spin_wait(unsigned *turns)
{
    if (*turns >= (UCS_SPIN_PAUSES + UCS_SPIN_YIELDS)) {
        usleep(50);
    } else if ((*turns)++ >= UCS_SPIN_PAUSES) {
        sched_yield();
    } else {
        ucs_spin_pause();
    }
}

static inline int ucs_spin_try(ucs_spin_t *lock)
{
    return !__atomic_load_n(&lock->is_held, __ATOMIC_RELAXED) &&
           !__atomic_exchange_n(&lock->is_held, 1, __ATOMIC_ACQUIRE);
}

static inline void ucs_spin_take(ucs_spin_t *lock)
{
    unsigned turns = 0;

    while (!ucs_spin_try(lock)) {
        ucs_spin_wait(&turns);
    }
}

static inline void ucs_spin_release(ucs_spin_t *lock)
{
    __atomic_store_n(&lock->is_held, 0, __ATOMIC_RELEASE);
}

#endif

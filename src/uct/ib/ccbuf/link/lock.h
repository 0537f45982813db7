/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An iface's lock, which its owner and the progress thread share. It spins, so
 * nothing slow may run under it: a function that reads a file, converts pages
 * or sends the kernel a command gives the lock up meanwhile, and says so.
 */

#ifndef UCT_CCBUF_LOCK_H_
#define UCT_CCBUF_LOCK_H_

#include <ucs/sys/compiler_def.h>

#include <assert.h>

typedef struct {
    int is_held;
    int is_inherited; /* By a forked child; it is then held for ever */
} uct_ccbuf_lock_t;


int uct_ccbuf_lock_slow(uct_ccbuf_lock_t *lock);


/* For a caller that must not wait for an owner that is stuck. Returns whether
 * it has the lock. */
int uct_ccbuf_lock_or_give_up(uct_ccbuf_lock_t *lock);


static UCS_F_ALWAYS_INLINE int uct_ccbuf_try_lock(uct_ccbuf_lock_t *lock)
{
    return !__atomic_exchange_n(&lock->is_held, 1, __ATOMIC_ACQUIRE);
}

/* Returns 0, without the lock, in a forked child. Only progress can get here in
 * one. */
static UCS_F_ALWAYS_INLINE int uct_ccbuf_lock(uct_ccbuf_lock_t *lock)
{
    return ucs_likely(uct_ccbuf_try_lock(lock)) || uct_ccbuf_lock_slow(lock);
}

static UCS_F_ALWAYS_INLINE void uct_ccbuf_unlock(uct_ccbuf_lock_t *lock)
{
    assert(__atomic_load_n(&lock->is_held, __ATOMIC_RELAXED));
    __atomic_store_n(&lock->is_held, 0, __ATOMIC_RELEASE);
}

#endif

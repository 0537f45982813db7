/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "lock.h"

#include <sched.h>
#include <unistd.h>

#define UCT_CCBUF_LOCK_SPINS 128
#define UCT_CCBUF_LOCK_TRIES 2000
#define UCT_CCBUF_LOCK_USEC  100


int uct_ccbuf_lock_slow(uct_ccbuf_lock_t *lock)
{
    unsigned spins = 0;

    if (lock->is_inherited) {
        return 0;
    }

    /* The holder is often bound to this very core */
    do {
        while (__atomic_load_n(&lock->is_held, __ATOMIC_RELAXED)) {
            if (++spins > UCT_CCBUF_LOCK_SPINS) {
                sched_yield();
            }
        }
    } while (!uct_ccbuf_try_lock(lock));

    return 1;
}

int uct_ccbuf_lock_or_give_up(uct_ccbuf_lock_t *lock)
{
    unsigned tries;

    for (tries = 0; tries < UCT_CCBUF_LOCK_TRIES; ++tries) {
        if (uct_ccbuf_try_lock(lock)) {
            return 1;
        }

        usleep(UCT_CCBUF_LOCK_USEC);
    }

    return 0;
}

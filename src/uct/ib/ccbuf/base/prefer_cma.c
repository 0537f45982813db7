/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "prefer_cma.h"

#include <ucs/sys/uid.h>
#include <uct/api/uct.h>

#include <pthread.h>
#include <sys/stat.h>

static uint32_t uct_ccbuf_prefer_cma_neighbourhood;


/* cma's reach: one kernel, and one PID namespace. A collision costs only speed.
 */
static void uct_ccbuf_prefer_cma_locate(void)
{
    struct stat pids;
    uint64_t id = ucs_get_system_id();

    if (stat("/proc/self/ns/pid", &pids) == 0) {
        id ^= pids.st_ino;
    }

    uct_ccbuf_prefer_cma_neighbourhood = ((id * 0x9e3779b97f4a7c15ul) >> 32) |
                                         1;
}

/* Never 0, which an unmarked key has */
static uint32_t uct_ccbuf_prefer_cma_here(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_ccbuf_prefer_cma_locate);
    return uct_ccbuf_prefer_cma_neighbourhood;
}

/*
 * A caller that hides errors can do without the key. One with the atomic right
 * is never marked: UCP's stand-in for atomics is not atomic with the NIC's.
 */
void uct_ccbuf_prefer_cma_mark(uct_ccbuf_rkey_t *key, uint64_t flags)
{
    if (!uct_ccbuf_rkey_nic_reaches(key) &&
        (flags & UCT_MD_MEM_FLAG_HIDE_ERRORS) &&
        !(flags & UCT_MD_MEM_ACCESS_REMOTE_ATOMIC)) {
        key->neighbourhood = uct_ccbuf_prefer_cma_here();
    }
}

int uct_ccbuf_prefer_cma_applies(const uct_ccbuf_rkey_t *key)
{
    return !uct_ccbuf_rkey_nic_reaches(key) && (key->neighbourhood != 0) &&
           (key->neighbourhood == uct_ccbuf_prefer_cma_here());
}

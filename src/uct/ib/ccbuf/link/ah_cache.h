/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Address handles, shared by all links to one port. A RoCE handle holds the MAC
 * address of its day, and a peer may come back with another behind the same IP
 * address. So new links get a fresh one now and then, and each renewal destroys
 * the old ones that no link and no send uses.
 */

#ifndef UCT_CCBUF_AH_CACHE_H_
#define UCT_CCBUF_AH_CACHE_H_

#include "lock.h"

#include <uct/ib/ccbuf/hw/queue.h>
#include <ucs/datastruct/khash.h>


typedef struct {
    uct_ccbuf_ah_t ah;
    ucs_list_link_t in_retired;
    uint64_t made_at;
    unsigned users;
    unsigned controls; /* On SRD: control datagrams that are with the NIC */
    uint16_t last_signal; /* The queue pair's next, as of the last use */
} uct_ccbuf_ah_entry_t;


KHASH_DECLARE(uct_ccbuf_ah_cache, uct_ccbuf_port_addr_t, uct_ccbuf_ah_entry_t *)


typedef struct {
    const uct_ccbuf_qp_t *qp; /* That sends on them */
    unsigned log_size; /* Of the peers' receive buffers; 0 for their MTU */
    khash_t(uct_ccbuf_ah_cache) latest;
    ucs_list_link_t retired;
} uct_ccbuf_ah_cache_t;


void uct_ccbuf_ah_cache_init(uct_ccbuf_ah_cache_t *cache,
                             const uct_ccbuf_qp_t *qp, unsigned log_size);

/* After the queue pair */
void uct_ccbuf_ah_cache_cleanup(uct_ccbuf_ah_cache_t *cache);

/* It gives the lock up if it must make a handle. now is in nanoseconds. */
ucs_status_t
uct_ccbuf_ah_cache_get(uct_ccbuf_ah_cache_t *cache, uct_ccbuf_lock_t *lock,
                       const uct_ccbuf_port_addr_t *port, uint64_t now,
                       ucs_log_level_t level, uct_ccbuf_ah_entry_t **entry_p);

void uct_ccbuf_ah_cache_put(uct_ccbuf_ah_cache_t *cache,
                            uct_ccbuf_ah_entry_t *entry);


/* Sends complete in order, so a later one's completion covers an entry's last.
 * head and tail are the queue pair's counts of signals, which wrap. */
static inline int uct_ccbuf_ah_entry_is_idle(const uct_ccbuf_ah_entry_t *entry,
                                             uint16_t head, uint16_t tail)
{
    return (entry->users == 0) &&
           ((uint16_t)(entry->last_signal - head) > (uint16_t)(tail - head));
}

static inline int uct_ccbuf_ah_cache_has(const uct_ccbuf_ah_cache_t *cache,
                                         const uct_ccbuf_port_addr_t *port)
{
    return kh_get(uct_ccbuf_ah_cache, &cache->latest, *port) !=
           kh_end(&cache->latest);
}

#endif

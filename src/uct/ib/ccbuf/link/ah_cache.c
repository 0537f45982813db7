/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "ah_cache.h"

#include <ucs/algorithm/crc.h>

#define UCT_CCBUF_AH_MAX_AGE 5000000000ul

#define uct_ccbuf_port_hash(_port)   ucs_crc32(0, &(_port), sizeof(_port))
#define uct_ccbuf_port_equal(_a, _b) (memcmp(&(_a), &(_b), sizeof(_a)) == 0)


__KHASH_IMPL(uct_ccbuf_ah_cache, , uct_ccbuf_port_addr_t,
             uct_ccbuf_ah_entry_t *, 1, uct_ccbuf_port_hash,
             uct_ccbuf_port_equal)


void uct_ccbuf_ah_cache_init(uct_ccbuf_ah_cache_t *cache,
                             const uct_ccbuf_qp_t *qp, unsigned log_size)
{
    cache->qp       = qp;
    cache->log_size = log_size;
    kh_init_inplace(uct_ccbuf_ah_cache, &cache->latest);
    ucs_list_head_init(&cache->retired);
}

static void uct_ccbuf_ah_entry_destroy(uct_ccbuf_ah_entry_t *entry)
{
    uct_ccbuf_ah_cleanup(&entry->ah);
    free(entry);
}

void uct_ccbuf_ah_cache_cleanup(uct_ccbuf_ah_cache_t *cache)
{
    uct_ccbuf_ah_entry_t *entry, *next;

    kh_foreach_value(&cache->latest, entry, uct_ccbuf_ah_entry_destroy(entry));
    kh_destroy_inplace(uct_ccbuf_ah_cache, &cache->latest);
    ucs_list_for_each_safe(entry, next, &cache->retired, in_retired) {
        uct_ccbuf_ah_entry_destroy(entry);
    }
}

static void uct_ccbuf_ah_cache_sweep(uct_ccbuf_ah_cache_t *cache, uint16_t head,
                                     uint16_t tail)
{
    uct_ccbuf_ah_entry_t *entry, *next;

    ucs_list_for_each_safe(entry, next, &cache->retired, in_retired) {
        if (uct_ccbuf_ah_entry_is_idle(entry, head, tail)) {
            ucs_list_del(&entry->in_retired);
            uct_ccbuf_ah_entry_destroy(entry);
        }
    }
}

static ucs_status_t
uct_ccbuf_ah_cache_renew(uct_ccbuf_ah_cache_t *cache,
                         const uct_ccbuf_port_addr_t *port, uint64_t now,
                         ucs_log_level_t level, uct_ccbuf_ah_entry_t **entry_p)
{
    const uct_ccbuf_cq_t *cq    = cache->qp->cq;
    uct_ccbuf_ah_entry_t *entry = calloc(1, sizeof(*entry));
    ucs_status_t status;
    khiter_t iter;
    int ret;

    if (entry == NULL) {
        return uct_ccbuf_device_error(cq->port->device,
                                      "allocating an address handle");
    }

    status = uct_ccbuf_ah_init(&entry->ah, cq, port,
                               UCT_CCBUF_QKEY((cache->log_size != 0) ?
                                                      cache->log_size :
                                                      port->log_mtu),
                               level);
    if (status != UCS_OK) {
        free(entry);
        return status;
    }

    iter = kh_put(uct_ccbuf_ah_cache, &cache->latest, *port, &ret);
    if (ret == UCS_KH_PUT_FAILED) {
        uct_ccbuf_ah_entry_destroy(entry);
        return uct_ccbuf_device_log_error(cq->port->device, UCS_LOG_LEVEL_ERROR,
                                          "listing an address handle", ENOMEM);
    }

    if (ret == UCS_KH_PUT_KEY_PRESENT) {
        ucs_list_add_tail(&cache->retired,
                          &kh_value(&cache->latest, iter)->in_retired);
    }

    entry->made_at                 = now;
    kh_value(&cache->latest, iter) = entry;
    *entry_p                       = entry;
    return UCS_OK;
}

ucs_status_t
uct_ccbuf_ah_cache_get(uct_ccbuf_ah_cache_t *cache, uct_ccbuf_lock_t *lock,
                       const uct_ccbuf_port_addr_t *port, uint64_t now,
                       ucs_log_level_t level, uct_ccbuf_ah_entry_t **entry_p)
{
    khiter_t iter = kh_get(uct_ccbuf_ah_cache, &cache->latest, *port);
    uct_ccbuf_ah_entry_t *entry = (iter == kh_end(&cache->latest)) ?
                                          NULL :
                                          kh_value(&cache->latest, iter);
    uint16_t head               = cache->qp->tx.head;
    uint16_t tail               = cache->qp->tx.tail;
    ucs_status_t status;

    if ((entry == NULL) || ((port->fabric != UCT_CCBUF_FABRIC_IB) &&
                            (port->fabric != UCT_CCBUF_FABRIC_EFA) &&
                            ((now - entry->made_at) > UCT_CCBUF_AH_MAX_AGE))) {
        uct_ccbuf_unlock(lock);
        uct_ccbuf_ah_cache_sweep(cache, head, tail);
        status = uct_ccbuf_ah_cache_renew(cache, port, now, level, &entry);
        uct_ccbuf_lock(lock);
        if (status != UCS_OK) {
            return status;
        }
    }

    ++entry->users;
    *entry_p = entry;
    return UCS_OK;
}

void uct_ccbuf_ah_cache_put(uct_ccbuf_ah_cache_t *cache,
                            uct_ccbuf_ah_entry_t *entry)
{
    --entry->users;
    entry->last_signal = cache->qp->tx.tail;
}

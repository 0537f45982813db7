/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "region.h"

#include <ucs/datastruct/khash.h>
#include <ucs/debug/log_def.h>

#include <pthread.h>
#include <sys/random.h>

/* One system call then serves many registrations */
#define UCS_REGION_TOKEN_BATCH 32


KHASH_MAP_INIT_INT64(ucs_region, const ucs_region_t *)


struct ucs_region_table {
    pthread_rwlock_t lock; /* Held for reading during each access */
    khash_t(ucs_region) regions;
    uint64_t tokens[UCS_REGION_TOKEN_BATCH];
    unsigned num_tokens;
};


ucs_status_t ucs_region_table_create(ucs_region_table_t **table_p)
{
    ucs_region_table_t *table = calloc(1, sizeof(*table));
    pthread_rwlockattr_t attr;

    if (table == NULL) {
        ucs_error("failed to allocate the table of registered memory");
        return UCS_ERR_NO_MEMORY;
    }

    /* A stream of accesses must not hold up a registration for ever */
    pthread_rwlockattr_init(&attr);
    pthread_rwlockattr_setkind_np(&attr,
                                  PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&table->lock, &attr);
    pthread_rwlockattr_destroy(&attr);

    kh_init_inplace(ucs_region, &table->regions);
    *table_p = table;
    return UCS_OK;
}

void ucs_region_table_destroy(ucs_region_table_t *table)
{
    kh_destroy_inplace(ucs_region, &table->regions);
    pthread_rwlock_destroy(&table->lock);
    free(table);
}

static ucs_status_t
ucs_region_insert(ucs_region_table_t *table, ucs_region_t *region)
{
    khiter_t iter;
    int ret;

    do {
        if (table->num_tokens == 0) {
            if (getentropy(table->tokens, sizeof(table->tokens)) != 0) {
                ucs_error("getentropy() failed: %m");
                return UCS_ERR_IO_ERROR;
            }

            table->num_tokens = UCS_REGION_TOKEN_BATCH;
        }

        region->token = table->tokens[--table->num_tokens];
        iter = kh_put(ucs_region, &table->regions, region->token, &ret);
    } while (ret == UCS_KH_PUT_KEY_PRESENT);

    if (ret == UCS_KH_PUT_FAILED) {
        ucs_error("failed to grow the table of registered memory");
        return UCS_ERR_NO_MEMORY;
    }

    kh_value(&table->regions, iter) = region;
    return UCS_OK;
}

ucs_status_t ucs_region_add(ucs_region_table_t *table, ucs_region_t *region)
{
    ucs_status_t status;

    pthread_rwlock_wrlock(&table->lock);
    status = ucs_region_insert(table, region);
    pthread_rwlock_unlock(&table->lock);

    return status;
}

void ucs_region_remove(ucs_region_table_t *table, const ucs_region_t *region)
{
    pthread_rwlock_wrlock(&table->lock);
    kh_del(ucs_region, &table->regions,
           kh_get(ucs_region, &table->regions, region->token));
    pthread_rwlock_unlock(&table->lock);
}

ucs_region_verdict_t ucs_region_enter(ucs_region_table_t *table, uint64_t token,
                                      uint64_t address, uint64_t length,
                                      unsigned right)
{
    ucs_region_verdict_t verdict = UCS_REGION_BAD_TOKEN;
    khiter_t iter;

    pthread_rwlock_rdlock(&table->lock);

    iter = kh_get(ucs_region, &table->regions, token);
    if (iter != kh_end(&table->regions)) {
        verdict = ucs_region_check(kh_value(&table->regions, iter), address,
                                   length, right);
    }

    if (verdict != UCS_REGION_OK) {
        pthread_rwlock_unlock(&table->lock);
    }

    return verdict;
}

void ucs_region_leave(ucs_region_table_t *table)
{
    pthread_rwlock_unlock(&table->lock);
}

const char *ucs_region_verdict_string(ucs_region_verdict_t verdict)
{
    switch (verdict) {
    case UCS_REGION_OK:
        return "allowed";
    case UCS_REGION_BAD_TOKEN:
        return "the remote key is unknown, or its memory was deregistered";
    case UCS_REGION_BAD_RANGE:
        return "the range is outside the bounds of the remote key";
    case UCS_REGION_BAD_RIGHTS:
        return "the remote key lacks the access rights for it";
    case UCS_REGION_BAD_ALIGNMENT:
        return "the address is not aligned to the atomic's width";
    default:
        return "unknown verdict";
    }
}

/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "rkey_table.h"
#include "prefer_cma.h"

#include <ucs/debug/log_def.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define UCT_CCBUF_RKEY_BLOCK_SLOTS 64


typedef struct uct_ccbuf_rkey_block {
    struct uct_ccbuf_rkey_block *next;
    uct_ccbuf_rkey_slot_t slots[UCT_CCBUF_RKEY_BLOCK_SLOTS];
} uct_ccbuf_rkey_block_t;


static struct {
    pthread_mutex_t lock;
    uct_ccbuf_rkey_block_t
            *blocks; /* For leak checkers, which cannot read a handle */
    /* First in, first out, so that a generation takes long to come round */
    uct_ccbuf_rkey_slot_t *first_free, *last_free;
    int is_reported; /* The use of a released key, since the last release */
} uct_ccbuf_rkeys = {.lock = PTHREAD_MUTEX_INITIALIZER};


static void uct_ccbuf_rkey_put_slot(uct_ccbuf_rkey_slot_t *slot)
{
    slot->next = NULL;
    if (uct_ccbuf_rkeys.first_free == NULL) {
        uct_ccbuf_rkeys.first_free = slot;
    } else {
        uct_ccbuf_rkeys.last_free->next = slot;
    }

    uct_ccbuf_rkeys.last_free = slot;
}

static uct_ccbuf_rkey_slot_t *uct_ccbuf_rkey_get_slot(void)
{
    uct_ccbuf_rkey_block_t *block;
    uct_ccbuf_rkey_slot_t *slot;

    if (uct_ccbuf_rkeys.first_free == NULL) {
        block = malloc(sizeof(*block));
        if (block == NULL) {
            return NULL;
        }

        block->next            = uct_ccbuf_rkeys.blocks;
        uct_ccbuf_rkeys.blocks = block;
        ucs_carray_for_each(slot, block->slots, UCT_CCBUF_RKEY_BLOCK_SLOTS)
        {
            slot->handle = (uintptr_t)slot;
            uct_ccbuf_rkey_put_slot(slot);
        }
    }

    slot                       = uct_ccbuf_rkeys.first_free;
    uct_ccbuf_rkeys.first_free = slot->next;
    return slot;
}

ucs_status_t uct_ccbuf_rkey_table_unpack(uct_component_h component,
                                         const void *buffer, const void *params,
                                         uct_rkey_t *rkey_p, void **handle_p)
{
    uct_ccbuf_rkey_slot_t *slot;
    uct_ccbuf_rkey_t key;
    const char *fault;

    fault = uct_ccbuf_rkey_unpack(buffer, &key);
    if (fault != NULL) {
        ucs_error("cannot unpack a ccbuf remote key: %s", fault);
        return UCS_ERR_INVALID_PARAM;
    }

    if (uct_ccbuf_prefer_cma_applies(&key)) {
        return UCS_ERR_UNREACHABLE;
    }

    pthread_mutex_lock(&uct_ccbuf_rkeys.lock);
    slot = uct_ccbuf_rkey_get_slot();
    pthread_mutex_unlock(&uct_ccbuf_rkeys.lock);
    if (slot == NULL) {
        ucs_error("failed to allocate a ccbuf remote key");
        return UCS_ERR_NO_MEMORY;
    }

    slot->key       = key;
    slot->nic_words = (uct_ccbuf_rkey_nic_serves(&key, UCS_REGION_ATOMIC) &&
                       (key.region.rights & UCS_REGION_ATOMIC) &&
                       (key.region.length >= sizeof(uint64_t))) ?
                              (key.region.length - (sizeof(uint64_t) - 1)) :
                              0;
    *rkey_p         = slot->handle;
    *handle_p       = NULL;
    return UCS_OK;
}

ucs_status_t uct_ccbuf_rkey_table_release(uct_component_h component,
                                          uct_rkey_t rkey, void *handle)
{
    uct_ccbuf_rkey_slot_t *slot = uct_ccbuf_rkey_slot(rkey);

    if (!uct_ccbuf_rkey_is_live(rkey)) {
        ucs_error("cannot release a ccbuf remote key that is not held");
        return UCS_ERR_INVALID_PARAM;
    }

    __atomic_store_n(&uct_ccbuf_rkeys.is_reported, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->handle, rkey + UCS_BIT(UCT_CCBUF_RKEY_ADDRESS_BITS),
                     __ATOMIC_RELAXED);
    pthread_mutex_lock(&uct_ccbuf_rkeys.lock);
    uct_ccbuf_rkey_put_slot(slot);
    pthread_mutex_unlock(&uct_ccbuf_rkeys.lock);
    return UCS_OK;
}

ucs_status_t uct_ccbuf_rkey_table_compare(uct_component_h component,
                                          uct_rkey_t rkey1, uct_rkey_t rkey2,
                                          const uct_ccbuf_abi_params_t *params,
                                          int *result_p)
{
    uct_ccbuf_packed_rkey_t packed1, packed2;

    if ((params->field_mask != 0) || (result_p == NULL) ||
        !uct_ccbuf_rkey_is_live(rkey1) || !uct_ccbuf_rkey_is_live(rkey2)) {
        return UCS_ERR_INVALID_PARAM;
    }

    uct_ccbuf_rkey_pack(&uct_ccbuf_rkey_slot(rkey1)->key, &packed1);
    uct_ccbuf_rkey_pack(&uct_ccbuf_rkey_slot(rkey2)->key, &packed2);
    *result_p = memcmp(&packed1, &packed2, sizeof(packed1));
    return UCS_OK;
}

int uct_ccbuf_rkey_table_should_report(void)
{
    return !__atomic_exchange_n(&uct_ccbuf_rkeys.is_reported, 1,
                                __ATOMIC_RELAXED);
}

void uct_ccbuf_rkey_table_disown(void)
{
    /* Another thread may have been changing the list */
    pthread_mutex_init(&uct_ccbuf_rkeys.lock, NULL);
    uct_ccbuf_rkeys.first_free = NULL;
}

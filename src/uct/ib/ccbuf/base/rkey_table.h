/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Remote keys as UCT holds them. UCP may pass one after it has released it, for
 * a request that was still queued; with the stock transports a key is a plain
 * number. So ours live in slots that are never freed, and a handle carries the
 * slot's generation beside its address.
 */

#ifndef UCT_CCBUF_RKEY_TABLE_H_
#define UCT_CCBUF_RKEY_TABLE_H_

#include <uct/ib/ccbuf/abi/abi.h>
#include <uct/ib/ccbuf/wire/rkey.h>

/* What the kernel hands out unless it is asked for more */
#define UCT_CCBUF_RKEY_ADDRESS_BITS 48


typedef struct uct_ccbuf_rkey_slot {
    uct_ccbuf_rkey_t key;
    uint64_t nic_words; /* Offsets below this start a 64-bit word for the NIC's
                           atomics */
    uct_rkey_t handle; /* The only one that is good; atomic */
    struct uct_ccbuf_rkey_slot *next; /* While it is free */
} uct_ccbuf_rkey_slot_t;


/* The component's operations */
ucs_status_t uct_ccbuf_rkey_table_unpack(uct_component_h component,
                                         const void *buffer, const void *params,
                                         uct_rkey_t *rkey_p, void **handle_p);


ucs_status_t uct_ccbuf_rkey_table_release(uct_component_h component,
                                          uct_rkey_t rkey, void *handle);


ucs_status_t uct_ccbuf_rkey_table_compare(uct_component_h component,
                                          uct_rkey_t rkey1, uct_rkey_t rkey2,
                                          const uct_ccbuf_abi_params_t *params,
                                          int *result_p);


/* True for the first caller since a key was last released. An aborted batch
 * leaves thousands of requests with such keys, and one line will do for all. */
int uct_ccbuf_rkey_table_should_report(void);


/* In a forked child */
void uct_ccbuf_rkey_table_disown(void);


static UCS_F_ALWAYS_INLINE uct_ccbuf_rkey_slot_t *
uct_ccbuf_rkey_slot(uct_rkey_t rkey)
{
    return (uct_ccbuf_rkey_slot_t *)(rkey &
                                     UCS_MASK(UCT_CCBUF_RKEY_ADDRESS_BITS));
}

/* UCP passes 0 or UCT_INVALID_RKEY where it has none; adding 1 tests for both
 * at once */
static UCS_F_ALWAYS_INLINE int uct_ccbuf_rkey_is_given(uct_rkey_t rkey)
{
    return (rkey + 1) > 1;
}

static UCS_F_ALWAYS_INLINE int uct_ccbuf_rkey_is_live(uct_rkey_t rkey)
{
    return uct_ccbuf_rkey_is_given(rkey) &&
           (__atomic_load_n(&uct_ccbuf_rkey_slot(rkey)->handle,
                            __ATOMIC_RELAXED) == rkey);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/* The ifaces of a process, read back from the text of its dump */

#ifndef INFO_STATE_H_
#define INFO_STATE_H_

#include <uct/api/uct.h>

/* In the order of the dump */
typedef enum {
    INFO_COUNTER_CONNECTIONS,
    INFO_COUNTER_IN_FRAMES,
    INFO_COUNTER_SHARED_SHARED,
    INFO_COUNTER_PRIVATE_SHARED,
    INFO_COUNTER_SHARED_PRIVATE,
    INFO_COUNTER_PRIVATE_PRIVATE,
    INFO_COUNTER_RETRANSMISSIONS,
    INFO_COUNTER_CREDIT_STALLS,
    INFO_COUNTER_REJECTED,
    INFO_COUNTER_SHARED_MEMORY,
    INFO_COUNTER_LAST
} info_counter_t;


typedef enum {
    INFO_BUDGET_MESSAGE_CREDIT,
    INFO_BUDGET_RECEIVES,
    INFO_BUDGET_LEASES,
    INFO_BUDGET_SHARED_MEMORY,
    INFO_BUDGET_LAST
} info_budget_t;


typedef struct {
    uint64_t number; /* No other iface of the process has ever had it */
    char transport[UCT_TL_NAME_MAX];
    char device[UCT_DEVICE_NAME_MAX];
    int is_sealed;
    char back_end[16];
    uint64_t copy_threads;
    char features[256]; /* With commas */
    uint64_t counters[INFO_COUNTER_LAST];
    struct {
        int is_present;
        uint64_t held, free, holders;
    } budgets[INFO_BUDGET_LAST];
} info_iface_t;


/* It starts as zeros */
typedef struct {
    info_iface_t *ifaces;
    unsigned count;
} info_state_t;


/* The text may hold anything, and is cut up. Lines that are not understood are
 * passed over; returns 0 if one of those stood for an iface. */
int info_state_parse(info_state_t *state, char *text);


/* Of the ifaces that this process has open */
void info_state_read_own(info_state_t *state);


void info_state_cleanup(info_state_t *state);


/* Otherwise it is a UDP socket */
int info_iface_has_nic(const info_iface_t *iface);


/* The payload that it has sent or fetched, by all routes */
uint64_t info_iface_bytes(const info_iface_t *iface);

#endif

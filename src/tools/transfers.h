/* SPDX-License-Identifier: BSD-3-Clause */

/* What the two ends of a test send each other, from and to malloc'ed memory.
 * Both make the same calls in the same order. */

#ifndef INFO_TRANSFERS_H_
#define INFO_TRANSFERS_H_

#include "session.h"

/* It starts as zeros. Each result stays 0 until its step has passed. */
typedef struct {
    uint8_t *out, *in;
    uint8_t *window; /* The waiting end's, for the caller's puts and gets */
    uint64_t *round_trips; /* Nanoseconds */
    ucp_mem_h memh;
    ucp_rkey_h rkey;
    uint64_t remote_window;

    uint64_t checked; /* Bytes that this end has compared */
    uint64_t latency, latency_99; /* One way, in nanoseconds */
    uint64_t send_rate, receive_rate; /* Bytes a second */
} info_transfers_t;


/* The first exchange, which shows that each end reaches the other */
int info_transfers_open(info_transfers_t *transfers, info_session_t *session);


/* Checks data, and then measures latency and each direction's bandwidth for so
 * many seconds each */
int info_transfers_run(info_transfers_t *transfers, info_session_t *session,
                       unsigned seconds);


/* As for info_session_close(), and before it */
void info_transfers_close(info_transfers_t *transfers, info_session_t *session);

#endif

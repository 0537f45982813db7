/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Two processes with a UCP worker each, and a socket between them for addresses
 * and barriers. Any failure ends both.
 */

#ifndef UCP_PEERS_H_
#define UCP_PEERS_H_

#include <ucp/api/ucp.h>

#define ARRAY_SIZE(_array) (sizeof(_array) / sizeof((_array)[0]))

#define pair_check(_call) pair_check_status(#_call, _call)

/* The same for a call that returns a request */
#define pair_complete(_call) pair_check_status(#_call, pair_wait(_call))

typedef struct {
    int rank; /* 0 or 1 */
    ucp_context_h context;
    ucp_worker_h worker;
    size_t checked; /* Bytes from the other side that were as expected */
    int ends_in_kill; /* Set before pair_run(), to allow pair_kill_other() */
} pair_t;

extern pair_t pair;

/* Runs side() in both processes, and returns an exit status */
int pair_run(void (*side)(void));

void pair_fail(const char *format, ...)
        __attribute__((noreturn, format(printf, 1, 2)));

void pair_check_status(const char *what, ucs_status_t status);

void pair_open(const ucp_config_t *config, uint64_t features,
               ucs_thread_mode_t thread_mode);

void pair_open_with(const ucp_config_t *config, const ucp_params_t *params,
                    ucs_thread_mode_t thread_mode);

/* Prints this side's totals, and closes what pair_open() opened */
void pair_close(void);

/* Progresses the worker, and gives up the CPU if there was nothing to do */
void pair_progress(void);

ucs_status_t pair_wait(ucs_status_ptr_t request);

/* Returns what the other side passed, for the caller to free */
void *pair_exchange(const void *data, size_t length);

void pair_barrier(void);

/* A barrier that makes no UCP call */
void pair_sleep(void);

/* Side 0 kills side 1 */
void pair_kill_other(void);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Two connected ifaces of any UCT transport, in one process, each with its own
 * worker. Every failure ends the program with a message.
 */

#ifndef BENCH_PAIR_H_
#define BENCH_PAIR_H_

#include <uct/api/uct.h>

#define CHECK(_call) pair_check(#_call, _call)

typedef struct {
    uct_worker_h worker;
    uct_iface_h iface;
    uct_iface_attr_t attr;
    uct_ep_h ep;
} side_t;

typedef struct {
    ucs_async_context_t *async;
    uct_md_h md;
    side_t sender;
    side_t receiver;
} pair_t;

void pair_fail(const char *what, const char *why) __attribute__((noreturn));

void pair_check(const char *what, ucs_status_t status);

void pair_open(const char *transport, const char *device, pair_t *pair);

void pair_close(pair_t *pair);

#endif

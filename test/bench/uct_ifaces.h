/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Ifaces of any UCT transport, each with its own worker, and a connected pair
 * of them in one process. Every failure ends the program with a message.
 */

#ifndef BENCH_UCT_IFACES_H_
#define BENCH_UCT_IFACES_H_

#include <uct/api/uct.h>

#include <time.h>

#define CHECK(_call) pair_check(#_call, _call)

/* For the functions named counted_*, which callgrind must find */
#define COUNTED __attribute__((noinline, noclone))

#define COUNTED_AM_ID 0

/* UCP packs an address's length in one byte */
#define MAX_ADDRESS 256

typedef struct {
    char device[MAX_ADDRESS];
    char target[MAX_ADDRESS]; /* Of the iface or of the endpoint */
} address_t;

typedef struct {
    const char *transport;
    const char *device;
    ucs_async_context_t *async;
    uct_component_h component;
    uct_md_h md;
} domain_t;

typedef struct {
    uct_worker_h worker;
    uct_iface_h iface;
    uct_iface_attr_t attr;
    uct_ep_h ep;
    uint64_t received;
} side_t;

typedef struct {
    domain_t domain;
    side_t sender;
    side_t receiver;
} pair_t;

void pair_fail(const char *what, const char *why) __attribute__((noreturn));

void pair_check(const char *what, ucs_status_t status);

static inline void pair_expect(const char *what, int is_fine)
{
    if (!is_fine) {
        pair_fail(what, "failed");
    }
}

/* Keeps the calling thread, and those that it starts later, on one CPU */
void pin_to_cpu(const char *number);

int64_t clock_nsec(clockid_t clock);

void domain_open(const char *transport, const char *device, domain_t *domain);

void domain_close(domain_t *domain);

void side_open(const domain_t *domain, side_t *side, address_t *address);

/* From now on, side->received counts the messages to COUNTED_AM_ID */
void side_count_messages(side_t *side);

/* A new endpoint, on a transport that connects to ifaces */
uct_ep_h side_reach(const side_t *side, const address_t *peer);

/* Gives side->ep its peer, on any transport */
void side_connect(side_t *side, const address_t *peer);

void side_close(side_t *side);

void pair_open(const char *transport, const char *device, pair_t *pair);

/*
 * Returns once the NIC has done all that the process posted before. It sends
 * messages over a pair that serves nothing else.
 */
void pair_settle(pair_t *probe);

void pair_close(pair_t *pair);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * ucp_work burst|trips: counts what UCP operations on malloc'ed memory make the
 * simulated NIC do. One thread polls both sides.
 *
 * burst: the work requests of both sides for each of 10,000 puts, or tag
 * messages, of 8 bytes. All are started before the first progress call.
 *
 * trips: the round trips of a transfer of 256 KiB, when it is the first on its
 * connection, when the connection has been quiet, and straight after another.
 * It needs the trap engine, where work is done by the time that it is posted.
 */

#include "samples.h"
#include "ucp_pair.h"

#include <simnic.h>

#include <stdio.h>
#include <string.h>

#define BURST       10000
#define TRIPS_SIZE  (256ul << 10)
#define TRIALS      3
#define QUIET_NSEC  150000000L /* Far longer than a lease is kept */
#define SETTLE_NSEC 200000L
#define TAG         1

/* Starts a transfer at an offset of both buffers, with up to two requests */
typedef void (*start_t)(size_t offset, size_t size, ucs_status_ptr_t *requests);

static const ucp_request_param_t no_param;
static rank_t initiator, target;

static simnic_counters_t counters(void)
{
    simnic_counters_t now;

    simnic_counters_get(&now);
    return now;
}

static void start_tag(size_t offset, size_t size, ucs_status_ptr_t *requests)
{
    requests[0] = ucp_tag_recv_nbx(target.worker, target.buffer + offset, size,
                                   TAG, UINT64_MAX, &no_param);
    requests[1] = ucp_tag_send_nbx(initiator.ep, initiator.buffer + offset,
                                   size, TAG, &no_param);
}

static void start_put(size_t offset, size_t size, ucs_status_ptr_t *requests)
{
    requests[0] = ucp_put_nbx(initiator.ep, initiator.buffer + offset, size,
                              initiator.remote + offset, initiator.rkey,
                              &no_param);
    requests[1] = NULL;
}

static void
start_flushed_put(size_t offset, size_t size, ucs_status_ptr_t *requests)
{
    start_put(offset, size, requests);
    requests[1] = ucp_ep_flush_nbx(initiator.ep, &no_param);
}

static void start_get(size_t offset, size_t size, ucs_status_ptr_t *requests)
{
    requests[0] = ucp_get_nbx(initiator.ep, initiator.buffer + offset, size,
                              initiator.remote + offset, initiator.rkey,
                              &no_param);
    requests[1] = NULL;
}

static void buffers_fill(size_t size)
{
    size_t i;

    for (i = 0; i < size; ++i) {
        initiator.buffer[i] = (char)(i % 113);
        target.buffer[i]    = -1;
    }
}

static void buffers_check(size_t size)
{
    pair_expect("checking the data",
                memcmp(initiator.buffer, target.buffer, size) == 0);
}

static void burst(const char *name, start_t start)
{
    static ucs_status_ptr_t requests[BURST][2];
    uint64_t before = counters().work_requests;
    size_t i;

    buffers_fill(BURST * sizeof(uint64_t));
    for (i = 0; i < BURST; ++i) {
        start(i * sizeof(uint64_t), sizeof(uint64_t), requests[i]);
    }

    ucp_pair_wait(&initiator, &target,
                  ucp_ep_flush_nbx(initiator.ep, &no_param));
    for (i = 0; i < BURST; ++i) {
        ucp_pair_wait(&initiator, &target, requests[i][0]);
        ucp_pair_wait(&initiator, &target, requests[i][1]);
    }

    buffers_check(BURST * sizeof(uint64_t));
    printf("%s %.4f\n", name,
           (double)(counters().work_requests - before) / BURST);
}

/* Polls until the side has found nothing for that long */
static void settle(const rank_t *side)
{
    int64_t end = clock_nsec(CLOCK_MONOTONIC) + SETTLE_NSEC;

    while (ucp_worker_progress(side->worker) != 0 ||
           (clock_nsec(CLOCK_MONOTONIC) < end)) {
    }
}

/*
 * The sides take turns, each until it has nothing left to do. A turn that posts
 * anything costs half a round trip, unless the transfer ends in it, or the peer
 * has posted nothing since this side's last. Its RDMA reads cost a whole one.
 */
static double count_trips(start_t start)
{
    const rank_t *side = &initiator, *last_to_post = NULL;
    simnic_counters_t before, after;
    ucs_status_ptr_t requests[2];
    double trips = 0;

    buffers_fill(TRIPS_SIZE);
    before = counters();
    start(0, TRIPS_SIZE, requests);
    for (;; before = after, side = (side == &target) ? &initiator : &target) {
        settle(side);
        after = counters();
        trips += after.rdma_reads != before.rdma_reads;
        if (!request_is_running(requests[0]) &&
            !request_is_running(requests[1])) {
            break;
        }

        if ((after.work_requests != before.work_requests) &&
            (side != last_to_post)) {
            trips += 0.5;
            last_to_post = side;
        }
    }

    request_end(requests[0]);
    request_end(requests[1]);
    buffers_check(TRIPS_SIZE);
    return trips;
}

static void stay_quiet(int64_t nsec)
{
    int64_t end = clock_nsec(CLOCK_MONOTONIC) + nsec;

    do {
        settle(&target);
        settle(&initiator);
    } while (clock_nsec(CLOCK_MONOTONIC) < end);
}

static void trips(const char *name, start_t start)
{
    samples_t warm = {0};
    int i;

    ucp_pair_open(TRIPS_SIZE, &initiator, &target);
    stay_quiet(0);
    printf("%s.first %.1f\n", name, count_trips(start));
    for (i = 0; i < TRIALS; ++i) {
        stay_quiet(0);
        samples_add(&warm, count_trips(start));
    }

    stay_quiet(QUIET_NSEC);
    printf("%s.quiet %.1f\n", name, count_trips(start));
    printf("%s.warm %.1f\n", name, samples_median(&warm));
    ucp_pair_close(&initiator, &target);
}

int main(int argc, char **argv)
{
    pair_expect("finding the simulated NIC", simnic_counters_get != NULL);
    if ((argc == 2) && (strcmp(argv[1], "burst") == 0)) {
        ucp_pair_open(BURST * sizeof(uint64_t), &initiator, &target);
        burst("put", start_put);
        burst("tag", start_tag);
        ucp_pair_close(&initiator, &target);
    } else if ((argc == 2) && (strcmp(argv[1], "trips") == 0)) {
        trips("put", start_flushed_put);
        trips("get", start_get);
        trips("tag", start_tag);
    } else {
        pair_fail("Usage", "ucp_work burst|trips");
    }

    return EXIT_SUCCESS;
}

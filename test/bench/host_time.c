/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * host_time TRANSPORT DEVICE CPU OTHER_CPU MSEC SIZE...: prints each SIZE that
 * fits an active message, and the nanoseconds that the host spends on one: the
 * send, and its share of the progress calls on both sides.
 *
 * Messages go in bursts, which spreads the cost of reading the clock. The NIC
 * is left to finish between a burst's sends and its progress calls, untimed.
 * Every other thread, the simulated NIC's included, runs on OTHER_CPU.
 */

#include "pair.h"
#include "samples.h"

#include <ucs/sys/math.h>

#include <stdio.h>
#include <string.h>

#define MAX_SIZE        65536
#define BURST           16ul
#define BURST_BYTES     16384
#define SAMPLE_MESSAGES 128 /* Enough to hold credits and send completions */

static char payload[MAX_SIZE];

static size_t pack(void *dest, void *size)
{
    memcpy(dest, payload, *(size_t *)size);
    return *(size_t *)size;
}

static int try_send(const side_t *side, size_t size)
{
    ssize_t result;

    if (size <= side->attr.cap.am.max_short) {
        result = uct_ep_am_short(side->ep, COUNTED_AM_ID, 0, payload,
                                 size - sizeof(uint64_t));
    } else {
        result = uct_ep_am_bcopy(side->ep, COUNTED_AM_ID, pack, &size, 0);
    }

    if ((result < 0) && (result != UCS_ERR_NO_RESOURCE)) {
        pair_check("sending", (ucs_status_t)result);
    }

    return result >= 0;
}

static double time_sample(pair_t *pair, pair_t *probe, size_t size)
{
    size_t burst  = ucs_max(ucs_min(BURST_BYTES / size, BURST), 1);
    uint64_t sent = 0;
    int64_t nsec  = 0;
    size_t i;

    pair->receiver.received = 0;
    while (pair->receiver.received < SAMPLE_MESSAGES) {
        nsec -= clock_nsec(CLOCK_MONOTONIC);
        for (i = 0; (i < burst) && (sent < SAMPLE_MESSAGES) &&
                    try_send(&pair->sender, size);
             ++i) {
            ++sent;
        }
        nsec += clock_nsec(CLOCK_MONOTONIC);

        pair_settle(probe);

        nsec -= clock_nsec(CLOCK_MONOTONIC);
        uct_worker_progress(pair->sender.worker);
        while ((uct_worker_progress(pair->receiver.worker) != 0) &&
               (pair->receiver.received < sent)) {
        }
        nsec += clock_nsec(CLOCK_MONOTONIC);
    }

    return (double)nsec / SAMPLE_MESSAGES;
}

static void measure(pair_t *pair, pair_t *probe, size_t size, int64_t nsec)
{
    samples_t samples = {0};
    int64_t end;

    time_sample(pair, probe, size);
    end = clock_nsec(CLOCK_MONOTONIC) + nsec;
    while (samples_add(&samples, time_sample(pair, probe, size)) &&
           (clock_nsec(CLOCK_MONOTONIC) < end)) {
    }

    printf("%zu %.1f\n", size, samples_median(&samples));
}

int main(int argc, char **argv)
{
    pair_t pair, probe;
    size_t size;
    int i;

    if (argc < 7) {
        pair_fail("Usage",
                  "host_time TRANSPORT DEVICE CPU OTHER_CPU MSEC SIZE...");
    }

    pin_to_cpu(argv[4]);
    pair_open(argv[1], argv[2], &pair);
    pair_open(argv[1], argv[2], &probe);
    pair_settle(&pair);
    pin_to_cpu(argv[3]);

    for (i = 6; i < argc; ++i) {
        size = strtoul(argv[i], NULL, 10);
        if ((size < sizeof(uint64_t)) || (size > MAX_SIZE)) {
            pair_fail(argv[i], "a size is 8 to 65536");
        }

        if (size <= pair.sender.attr.cap.am.max_bcopy) {
            measure(&pair, &probe, size, strtol(argv[5], NULL, 10) * 1000000);
        }
    }

    pair_close(&probe);
    pair_close(&pair);
    return EXIT_SUCCESS;
}

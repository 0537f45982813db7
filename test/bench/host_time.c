/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * host_time TRANSPORT DEVICE CPU OTHER_CPU MSEC SIZE...: prints each SIZE that
 * fits an active message, and the nanoseconds that the host spends on one: the
 * send, and its share of the progress calls on both sides.
 * Every other thread, the simulated NIC's included, runs on OTHER_CPU.
 */

#include "burst.h"
#include "samples.h"

#include <stdio.h>

static void measure(pair_t *pair, pair_t *probe, size_t size, int64_t nsec)
{
    samples_t samples = {0};
    int64_t end;

    burst_time(pair, probe, size);
    end = clock_nsec(CLOCK_MONOTONIC) + nsec;
    while (samples_add(&samples, burst_time(pair, probe, size)) &&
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
        if ((size < sizeof(uint64_t)) || (size > BURST_MAX_SIZE)) {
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

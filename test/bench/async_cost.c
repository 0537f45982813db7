/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * async_cost TRANSPORT DEVICE idle|busy: what the progress thread costs a
 * process with two connected ifaces, whose owner sleeps or plays ping-pong.
 * Prints the percentage of a core that the process and that thread used, and
 * the thread's wake-ups per second.
 */

#include "threads.h"
#include "uct_ifaces.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NSEC_PER_SEC 1000000000
#define SECONDS      2

typedef struct {
    int64_t wall, process, thread; /* Nanoseconds */
    int64_t wakeups;
} sample_t;

static sample_t take_sample(void)
{
    thread_usage_t usage = threads_usage(THREAD_PROGRESS);

    if (usage.turns == 0) {
        pair_fail("the progress thread", "the kernel has no statistics of it");
    }

    return (sample_t){clock_nsec(CLOCK_MONOTONIC),
                      clock_nsec(CLOCK_PROCESS_CPUTIME_ID), usage.nsec,
                      usage.turns};
}

static void send_one(const side_t *from, const side_t *to)
{
    uint64_t expected   = to->received + 1;
    ucs_status_t status = UCS_ERR_NO_RESOURCE;

    while (to->received != expected) {
        if (status == UCS_ERR_NO_RESOURCE) {
            status = uct_ep_am_short(from->ep, COUNTED_AM_ID, 0, NULL, 0);
        } else {
            pair_check("sending", status);
        }

        uct_worker_progress(from->worker);
        uct_worker_progress(to->worker);
    }
}

static void ping_pong(pair_t *pair, int64_t nsec)
{
    int64_t end = clock_nsec(CLOCK_MONOTONIC) + nsec;

    while (clock_nsec(CLOCK_MONOTONIC) < end) {
        send_one(&pair->sender, &pair->receiver);
        send_one(&pair->receiver, &pair->sender);
    }
}

int main(int argc, char **argv)
{

    sample_t before, after;
    double wall;
    pair_t pair;

    if ((argc != 4) ||
        ((strcmp(argv[3], "idle") != 0) && (strcmp(argv[3], "busy") != 0))) {
        pair_fail("Usage", "async_cost TRANSPORT DEVICE idle|busy");
    }

    pair_open(argv[1], argv[2], &pair);
    side_count_messages(&pair.sender);
    side_count_messages(&pair.receiver);
    ping_pong(&pair, NSEC_PER_SEC / 10);

    before = take_sample();
    if (strcmp(argv[3], "busy") == 0) {
        ping_pong(&pair, (int64_t)SECONDS * NSEC_PER_SEC);
    } else {
        sleep(SECONDS);
    }

    after = take_sample();
    wall  = (double)(after.wall - before.wall);
    printf("%.3f %.3f %.0f\n",
           100 * (double)(after.process - before.process) / wall,
           100 * (double)(after.thread - before.thread) / wall,
           NSEC_PER_SEC * (double)(after.wakeups - before.wakeups) / wall);


    pair_close(&pair);
    return EXIT_SUCCESS;
}

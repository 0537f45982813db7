/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * async_cost TRANSPORT DEVICE idle|busy: what UCX's async thread costs a
 * process with two connected ifaces, whose owner sleeps or plays ping-pong.
 * Prints the percentage of a core that the process and that thread used, and
 * the thread's wake-ups per second.
 */

#include "pair.h"

#include <ucs/async/async_fwd.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#define NSEC_PER_SEC 1000000000
#define SECONDS      2

typedef struct {
    int64_t wall, process, thread; /* Nanoseconds */
    int64_t wakeups;
} sample_t;

/* Takes samples on the async thread, which alone can read its own usage */
typedef struct {
    int request_fd, reply_fd;
    sample_t sample;
} probe_t;

static void probe_handler(int fd, ucs_event_set_types_t events, void *arg)
{
    probe_t *probe = arg;
    struct rusage usage;
    eventfd_t value;

    eventfd_read(fd, &value);
    getrusage(RUSAGE_THREAD, &usage);
    probe->sample = (sample_t){clock_nsec(CLOCK_MONOTONIC),
                               clock_nsec(CLOCK_PROCESS_CPUTIME_ID),
                               clock_nsec(CLOCK_THREAD_CPUTIME_ID),
                               usage.ru_nvcsw};
    eventfd_write(probe->reply_fd, 1);
}

static sample_t probe_sample(probe_t *probe)
{
    eventfd_t value;

    if ((eventfd_write(probe->request_fd, 1) != 0) ||
        (eventfd_read(probe->reply_fd, &value) != 0)) {
        pair_fail("sampling the async thread", "an eventfd failed");
    }

    return probe->sample;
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
    probe_t probe = {.request_fd = eventfd(0, 0), .reply_fd = eventfd(0, 0)};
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
    CHECK(ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                      probe.request_fd, UCS_EVENT_SET_EVREAD,
                                      probe_handler, &probe, NULL));
    ping_pong(&pair, NSEC_PER_SEC / 10);

    before = probe_sample(&probe);
    if (strcmp(argv[3], "busy") == 0) {
        ping_pong(&pair, (int64_t)SECONDS * NSEC_PER_SEC);
    } else {
        sleep(SECONDS);
    }

    after = probe_sample(&probe);
    wall  = (double)(after.wall - before.wall);
    printf("%.3f %.3f %.0f\n",
           100 * (double)(after.process - before.process) / wall,
           100 * (double)(after.thread - before.thread) / wall,
           NSEC_PER_SEC * (double)(after.wakeups - before.wakeups) / wall);

    CHECK(ucs_async_remove_handler(probe.request_fd, 1));
    pair_close(&pair);
    return EXIT_SUCCESS;
}

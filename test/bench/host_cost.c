/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * host_cost TRANSPORT DEVICE COUNT: sends 8-byte active messages, for callgrind
 * to count the instructions in the functions named counted_*.
 *
 * Each message is one send and one progress call on each side. The NIC is left
 * to finish in between, outside the count, so no counted call spins and the
 * total repeats. Credits, receive buffers and completions are paid for in
 * whichever of those calls the transport handles them.
 */

#include "pair.h"

#include <valgrind/callgrind.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AM_ID         0
#define WARM_UP_COUNT 512
#define OPEN_POLLS    64
#define POLL_USEC     20

/* Numbered messages over one pair */
typedef struct {
    pair_t pair;
    uint64_t sent;
    uint64_t received;
} stream_t;

static COUNTED ucs_status_t counted_send(uct_ep_h ep, uint64_t number)
{
    return uct_ep_am_short(ep, AM_ID, number, NULL, 0);
}

static COUNTED void counted_progress(const pair_t *pair)
{
    uct_worker_progress(pair->sender.worker);
    uct_worker_progress(pair->receiver.worker);
}

static ucs_status_t
stream_receive(void *arg, void *data, size_t length, unsigned flags)
{
    stream_t *stream = arg;

    if ((length != sizeof(stream->received)) ||
        (memcmp(data, &stream->received, sizeof(stream->received)) != 0)) {
        pair_fail("receiving", "wrong message");
    }

    ++stream->received;
    return UCS_OK;
}

static void stream_poll(const stream_t *stream)
{
    usleep(POLL_USEC);
    uct_worker_progress(stream->pair.sender.worker);
    uct_worker_progress(stream->pair.receiver.worker);
}

/* Sends one message, uncounted, and waits until it has arrived */
static void stream_deliver(stream_t *stream)
{
    ucs_status_t status;

    while ((status = uct_ep_am_short(stream->pair.sender.ep, AM_ID,
                                     stream->sent, NULL, 0)) ==
           UCS_ERR_NO_RESOURCE) {
        stream_poll(stream);
    }

    pair_check("sending", status);
    ++stream->sent;
    while (stream->received != stream->sent) {
        stream_poll(stream);
    }
}

static void
stream_open(const char *transport, const char *device, stream_t *stream)
{
    int i;

    *stream = (stream_t){0};
    pair_open(transport, device, &stream->pair);
    CHECK(uct_iface_set_am_handler(stream->pair.receiver.iface, AM_ID,
                                   stream_receive, stream, 0));

    /* A transport with a helper thread must see that the owners are polling */
    for (i = 0; i < OPEN_POLLS; ++i) {
        stream_poll(stream);
    }

    /* A congestion window must open before sends can be sure to succeed */
    for (i = 0; i < WARM_UP_COUNT; ++i) {
        stream_deliver(stream);
    }
}

/*
 * Returns once the NIC has done all that was posted before. It serves doorbells
 * in passes, and a pass that delivers the first probe may have begun too early.
 * The pass that delivers the second began later, but may not be over.
 */
static void nic_settle(stream_t *probe)
{
    stream_deliver(probe);
    stream_deliver(probe);
    stream_deliver(probe);
}

static void send_counted(stream_t *stream, stream_t *probe, uint64_t count)
{
    for (; count > 0; --count) {
        CHECK(counted_send(stream->pair.sender.ep, stream->sent++));
        nic_settle(probe);
        counted_progress(&stream->pair);
        if (stream->received != stream->sent) {
            pair_fail("receiving", "a message needed a second progress call");
        }
    }
}

int main(int argc, char **argv)
{
    stream_t stream, probe;

    if (argc != 4) {
        pair_fail("Usage", "host_cost TRANSPORT DEVICE COUNT");
    }

    stream_open(argv[1], argv[2], &stream);
    stream_open(argv[1], argv[2], &probe);
    send_counted(&stream, &probe, WARM_UP_COUNT);

    CALLGRIND_START_INSTRUMENTATION;
    send_counted(&stream, &probe, strtoul(argv[3], NULL, 10));
    CALLGRIND_DUMP_STATS;
    CALLGRIND_STOP_INSTRUMENTATION;

    pair_close(&probe.pair);
    pair_close(&stream.pair);
    return EXIT_SUCCESS;
}
